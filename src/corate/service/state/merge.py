"""Fit on a source together with what a store holds."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from corate.data.ids import Ids, plain_integers
from corate.data.items import Items
from corate.data.kinds import EventKind, place_kind
from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.files import Readers
from corate.fitting import fit
from corate.models.base import Model
from corate.progress import log
from corate.recommender import Recommender
from corate.service.state.arrivals import Timing, not_arrived
from corate.service.state.changes import PURCHASE, SPREADSHEET_NUMBER, user_keys
from corate.service.state.store import Facts, Store
from corate.wording import counted

NO_HISTORIES = "This model was saved without its users' histories, so it cannot be refitted from its file."
_PAIR = ["user", "item"]
_NEVER = np.iinfo(np.int64).min


def mark(store: Store, sequence: int) -> dict[str, Any]:
    """Return the note by which a model file says how much of a store it holds."""
    return {"store": {"identity": store.identity, "sequence": sequence}}


def merged_until(recommender: Recommender, store: Store) -> int:
    """Return the sequence up to which a model holds this store's changes."""
    note = recommender.notes.get("store", {})
    return note["sequence"] if note.get("identity") == store.identity else 0


def fit_with_store(
    ratings: Ratings, model: str | Model, seed: int, store: Store, after: int = 0, until: int | None = None
) -> Recommender:
    """Fit with the changes numbered above `after` and up to `until`, which defaults to the latest."""
    if not ratings.feedback.has_histories:
        raise CorateError(NO_HISTORIES)
    until = store.state().sequence if until is None else max(after, until)
    recommender = fit(merge(ratings, store, after, until), model, seed=seed)
    recommender.notes |= mark(store, until)
    return recommender


def merge(ratings: Ratings, store: Store, after: int, until: int) -> Ratings:
    """Apply a store's changes. If `ratings` hold those up to `after`, all their rows are older than the rest."""
    ratings = _with_items(ratings, store.items(after))
    changes, erasures = store.changes(after, until), store.erasures(after)
    if changes.is_empty() and not erasures:
        return ratings
    log.info("Applying %s from the store %s.", counted(len(changes) + len(erasures), "change"), store.name)
    kind, timing, vocabulary = ratings.feedback.scale.kind, Timing.of(ratings), vocabulary_of(ratings)
    by_date = timing.window is not None and not after
    source = _source_rows(ratings, _erased_until(ratings, store.identity, erasures), by_date)
    posted, replaced = _standing(_in_source_terms(changes, ratings, vocabulary))
    del changes
    for name in _PAIR:
        dtype = _common_type(posted[name], source[name].dtype)
        source, posted = source.cast({name: dtype}), posted.cast({name: dtype})
        if dtype != pl.String:
            replaced = replaced.with_columns(plain_integers(replaced[name], dtype))
    if len(replaced):
        newer = pl.col("time") > pl.col("until") if by_date else pl.lit(False)
        source = source.join(replaced, on=_PAIR, how="left", maintain_order="left")
        source = source.filter(pl.col("until").is_null() | newer).drop("until")
    if kind != "ratings" and not after:
        added = pl.col("action") == "add"
        posted = pl.concat([posted.filter(~added), not_arrived(posted.filter(added), source, timing)]).sort("index")
    frame = _together(source, posted.with_columns(time=timing.placed(posted["time"].to_numpy())), ratings)
    if frame.is_empty():
        raise CorateError("Every rating has been deleted, so there is nothing to learn from.")
    if "event" in frame:
        frame = frame.with_columns(event=pl.Series([each.name for each in vocabulary]).gather(frame["event"]))
    new = Ratings.from_frame(
        frame,
        kind=kind,
        catalog=ratings.catalog,
        like=ratings.like,
        vocabulary=tuple(vocabulary) if "event" in frame else (),
    )
    # A finding may quote a deleted user, and only its owner may read a store.
    ratings = replace(ratings, findings=(), readers=Readers())
    return replace(ratings, users=new.users, items=new.items, feedback=new.feedback, catalog=new.catalog)


def vocabulary_of(ratings: Ratings) -> list[EventKind]:
    return list(ratings.feedback.shape.vocabulary) or [PURCHASE]


def _with_items(ratings: Ratings, posted: dict[str, Facts]) -> Ratings:
    """A cell that was posted as null goes back to the items file."""
    if not posted:
        return ratings
    rows = [
        {name: cell for name, cell in facts.items() if cell is not None} | {"item": item}
        for item, facts in posted.items()
    ]
    items = Items(ratings.items, ratings.catalog)
    return replace(ratings, catalog=items.with_table(items.completed(rows))[0].table)


def _erased_until(ratings: Ratings, identity: str, erasures: dict[int, int]) -> np.ndarray:
    """Return, for each user, the time up to which their rows are erased."""
    until = np.full(len(ratings.users), _NEVER)
    if erasures:
        keys = user_keys(identity, ratings.users)
        erased = np.flatnonzero(np.isin(keys, list(erasures)))
        until[erased] = [erasures[key] for key in keys[erased].tolist()]
    return until


def _source_rows(ratings: Ratings, erased: np.ndarray, by_date: bool) -> pl.DataFrame:
    """Return the events that are not erased: user, item, event, amount, basket (its id), step, and any time."""
    events, frame = ratings.feedback.log, ratings.to_events().rename({"basket": "step"}, strict=False)
    basket: Any = pl.lit(None, pl.String)
    if events.baskets is not None and ratings.basket_ids is not None:
        basket = ratings.basket_ids.gather(events.baskets)
    frame = frame.with_columns(
        event=pl.lit(0, pl.UInt8) if events.kinds is None else pl.Series(events.kinds),
        amount=pl.col("rating") if "rating" in frame else pl.lit(1, pl.Float32),
        basket=basket,
        step=pl.col("step") if "step" in frame else pl.lit(None, pl.Int64),
    ).drop("rating", strict=False)
    if (erased == _NEVER).all():
        return frame
    until = erased[events.users()]
    return frame.filter(events.times > until if by_date else until == _NEVER)


def _in_source_terms(changes: pl.DataFrame, ratings: Ratings, vocabulary: list[EventKind]) -> pl.DataFrame:
    """Spell ids as the source does, number the kinds, and give each change its amount."""

    def spelled(name: str, ids: Ids) -> pl.Expr:
        integers = ids.values.dtype.is_integer()
        return pl.col(name).str.replace(SPREADSHEET_NUMBER.pattern, "${1}") if integers else pl.col(name)

    kinds = changes.select("event", "role").unique(maintain_order=True)
    places = [place_kind(vocabulary, name, role or "goal") for name, role in kinds.rows()]
    kinds = kinds.with_columns(kind=pl.Series(places, dtype=pl.UInt8))
    amounts = {
        "ratings": pl.when(pl.col("action") == "set").then("value").otherwise(np.nan),  # seen, but not rated
        "counts": pl.col("value"),
        "events": pl.lit(1),
    }
    changes = changes.join(kinds, on=["event", "role"], how="left", nulls_equal=True, maintain_order="left")
    return changes.with_row_index().select(
        "index",
        "action",
        spelled("user", ratings.users),
        spelled("item", ratings.items),
        "time",
        "basket",
        "known",
        event="kind",
        amount=amounts[ratings.feedback.scale.kind].cast(pl.Float32),
    )


def _standing(changes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the changes that no later one has replaced, and the time `until` which each pair is replaced."""
    replacing = changes.filter(pl.col("action") != "add")
    replaced = replacing.group_by(_PAIR).agg(last=pl.col("index").max(), until=pl.col("time").max())
    if len(replaced):
        changes = changes.join(replaced.drop("until"), on=_PAIR, how="left", maintain_order="left")
        changes = changes.filter(pl.col("index") >= pl.col("last").fill_null(0), pl.col("action") != "delete")
    return changes.drop("last", strict=False), replaced.drop("last")


def _common_type(posted: pl.Series, source: pl.DataType) -> Any:
    """Integer ids stay integers unless a new id is text."""
    distinct = posted.unique()
    candidates = (source, pl.Int64) if source.is_integer() else ()
    return next((dtype for dtype in candidates if not plain_integers(distinct, dtype).has_nulls()), pl.String)


def _together(source: pl.DataFrame, posted: pl.DataFrame, ratings: Ratings) -> pl.DataFrame:
    """Return the columns for `Ratings.from_frame`. Posted kinds and baskets count even if the source has none."""
    events = ratings.feedback.log
    posted = posted.with_columns(step=-pl.col("basket").rank("dense").cast(pl.Int64))
    columns = ["user", "item", "amount"]
    if events.times is not None:
        columns.append("time")
    if events.kinds is not None or (posted["event"] > 0).any():
        columns.append("event")
    if events.baskets is not None or posted["basket"].count():
        columns.append("step")
    frame = pl.concat([source.select(columns), posted.select(columns)])
    return frame.rename({"amount": "rating", "step": "basket"}, strict=False)
