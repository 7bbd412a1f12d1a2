"""A posted event counts until the source has a row for it. That row then counts instead, whatever it says.

A row is an event's own if it has the same item and family of kinds, and either the same basket, or the same user at
about the same time. Rows that the source had before the post cannot be its own by their time, so each post records
as `known` how much of the item the model already had.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.data.kinds import EventKind, family_of, place_kind
from corate.data.ratings import Ratings
from corate.service.state.timing import CLOCK_DRIFT, Timing

_ACT = ["item", "family"]
_USERS_ACT = ["user", *_ACT]
_ROW = [*_USERS_ACT, "amount", "time", "basket", "is_guest", "is_undone"]
_NOTHING = 1e-6


class SourceRows(NamedTuple):
    """Each table has user, item, amount, time and basket."""

    counted: pl.DataFrame  # with `event`, a place in the vocabulary
    hidden: pl.DataFrame  # likewise; a deletion or an erasure keeps these out of the model
    cancelled: pl.DataFrame  # with `is_guest`


def _families(vocabulary: Sequence[EventKind]) -> np.ndarray:
    """Number each kind by the first of its family."""
    names = [family_of(kind) for kind in vocabulary]
    return np.array([names.index(name) for name in names], np.uint8)


def known_amount(
    ratings: Ratings, timing: Timing, user: str, item: str, kind: EventKind, time: int, dated: bool
) -> float:
    """Return how much of an item the model has for a user around a time, in events of one kind's family.

    If the post `dated` the event itself and there is a row at that very second, the site is posting what it has
    already exported. The rows around it may then be those of its other posts, so none is counted.
    """
    if timing.window is not None and timing.latest is not None and time - timing.window > timing.latest:
        return 0.0
    if not ratings.feedback.has_histories or (row := ratings.users.find(user)) < 0:
        return 0.0
    log = ratings.feedback.log
    start, stop = log.indptr[row : row + 2].tolist()
    places = start + np.flatnonzero(log.items[start:stop] == ratings.items.find(item))
    if not len(places):
        return 0.0
    if log.kinds is not None:
        is_akin = np.array([family_of(each) == family_of(kind) for each in log.vocabulary])
        places = places[is_akin[log.kinds[places]]]
    elif kind.role != "goal":
        return 0.0
    if timing.window is not None and log.times is not None:
        gaps = np.abs(log.times[places] - time)
        if dated and not gaps.all():
            return 0.0
        places = places[gaps <= timing.window]
    if ratings.feedback.scale.kind == "counts" and log.values is not None:
        return float(log.values[places].sum())
    return float(len(places))


def not_arrived(posts: pl.DataFrame, source: SourceRows, vocabulary: list[EventKind], timing: Timing) -> pl.DataFrame:
    """Return the posted events that the source lacks, with what is left of their `amount`.

    `posts` has the columns of the source's counted rows, `known`, and its order in `index`.
    """
    if posts.is_empty():
        return posts
    columns = posts.columns
    posts = posts.with_columns(family=pl.Series(_families(vocabulary)).gather(posts["event"]))
    rows = _rows(source, posts, vocabulary)
    has_baskets = rows["basket"].count() > 0
    source_users = rows["user"].unique().implode()
    posts, rows = _match_baskets(posts, rows)
    posts = _match_times(posts, rows.filter(~pl.col("is_undone")), _USERS_ACT, timing.window)
    if timing.has_dates:
        # The model has no record of which of these rows are old, so they need a date and no other basket.
        has_other_basket = pl.col("basket").is_not_null() & has_baskets
        settled = posts.filter(has_other_basket)
        posts = posts.filter(~has_other_basket).with_columns(known=pl.lit(0, pl.Float32))
        posts = _match_times(posts, rows.filter("is_undone"), _USERS_ACT, timing.window)
        is_stranger = ~pl.col("user").is_in(source_users)
        visits = _match_times(posts.filter(is_stranger), rows.filter("is_guest"), _ACT, CLOCK_DRIFT)
        posts = pl.concat([settled, posts.filter(~is_stranger), visits])
    return posts.filter(pl.col("amount") > _NOTHING).select(columns)


def _rows(source: SourceRows, posts: pl.DataFrame, vocabulary: list[EventKind]) -> pl.DataFrame:
    """Return the rows that posts may have become. A cancelled or refunded order's row is a purchase, undone."""
    vocabulary = list(vocabulary)
    purchase = place_kind(vocabulary, None, "goal")
    families = pl.Series(_families(vocabulary))
    returns = [place for place, kind in enumerate(vocabulary) if family_of(kind) == "return"]
    # A hidden row still stands for a visit's post in its basket, but not for what its own user has posted since.
    hidden = source.hidden.drop_nulls("basket").join(posts, on=["user", "basket"], how="anti")
    hidden = hidden.with_columns(user=None, time=None).cast(source.counted.schema)
    rows = pl.concat([source.counted, hidden])
    rows = rows.with_columns(family=families.gather(rows["event"]), is_guest=pl.col("user").is_null(), is_undone=False)
    undone = [
        part.with_columns(family=pl.lit(families[purchase], pl.UInt8), is_undone=True)
        for part in (source.cancelled, rows.filter(pl.col("event").is_in(returns)))
    ]
    return pl.concat([part.select(_ROW) for part in (rows, *undone)])


def _match_baskets(posts: pl.DataFrame, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Set the amount of each post to 0 if its basket has a row of its item, and leave out those rows.

    A basket's id names it whoever its user is, unless the source gives that id to several users.
    """
    in_posted_baskets = rows.join(posts, on="basket", how="semi")
    owners = in_posted_baskets.group_by("basket").agg(owners=pl.col("user").drop_nulls().n_unique())
    shared_ids = owners.filter(pl.col("owners") > 1)["basket"].implode()
    owner = pl.when(pl.col("basket").is_in(shared_ids)).then("user")
    keys = [*_ACT, "basket", "owner"]
    posts, rows = posts.with_columns(owner=owner), rows.with_columns(owner=owner)
    found = in_posted_baskets.with_columns(owner=owner).join(posts, on=keys, how="semi", nulls_equal=True)
    arrived = posts.join(found, on=keys, how="semi", nulls_equal=True)
    waiting = posts.join(found, on=keys, how="anti", nulls_equal=True)
    posts = pl.concat([arrived.with_columns(amount=pl.lit(0, pl.Float32)), waiting])
    return posts.drop("owner"), rows.join(found, on=keys, how="anti", nulls_equal=True).drop("owner")


def _match_times(posts: pl.DataFrame, rows: pl.DataFrame, keys: list[str], window: int | None) -> pl.DataFrame:
    """Take the amounts of new rows off the posts that share their keys and are near in time, the earliest first."""
    rows = rows.join(posts, on=keys, how="semi")
    if rows.is_empty():
        return posts
    doubtful = _in_runs(posts.join(rows, on=keys, how="semi"), keys, window)
    arrived = _arrived_in_runs(doubtful, rows, keys, window)
    doubtful = doubtful.join(arrived, on="run", how="left", maintain_order="left")
    posted_so_far = pl.col("amount").cast(pl.Float64).cum_sum().over("run")
    left = (posted_so_far - pl.col("arrived").fill_null(0)).clip(0, pl.col("amount"))
    doubtful = doubtful.with_columns(amount=left.cast(pl.Float32))
    return pl.concat([posts.join(rows, on=keys, how="anti"), doubtful.select(posts.columns)])


def _in_runs(posts: pl.DataFrame, keys: list[str], window: int | None) -> pl.DataFrame:
    """Sort posts, and number each `run` of those that are close enough to be mistaken for each other."""
    starts_run = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()))
    if window is not None:
        starts_run |= pl.col("time").diff() > 2 * window
    return posts.sort(*keys, "time", "index").with_columns(run=starts_run.cum_sum())


def _arrived_in_runs(posts: pl.DataFrame, rows: pl.DataFrame, keys: list[str], window: int | None) -> pl.DataFrame:
    """Return the amount that has `arrived` for each run: its rows', less what was known at its first post."""
    runs = posts.group_by("run").agg(
        pl.col(keys).first(),
        start=pl.col("time").min() - (window or 0),
        end=pl.col("time").max() + (window or 0),
        known=pl.col("known").sort_by("index").first(),
    )
    if window is None:
        near = rows.join(runs, on=keys)
    else:
        rows, runs = rows.drop_nulls("time").sort("time"), runs.sort("start")
        near = rows.join_asof(runs, left_on="time", right_on="start", by=keys, check_sortedness=False)
        near = near.filter(pl.col("time") <= pl.col("end"))
    arrived = pl.col("amount").cast(pl.Float64).sum() - pl.col("known").first()
    return near.group_by("run").agg(arrived=arrived.clip(0))
