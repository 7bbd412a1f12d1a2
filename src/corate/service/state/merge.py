"""Fit on a source together with what a store holds."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from corate.data.facts import parsed_contexts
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
from corate.service.state import impressions
from corate.service.state.arrivals import SourceRows, not_arrived
from corate.service.state.changes import PURCHASE, SPREADSHEET_NUMBER, user_keys
from corate.service.state.recorded import KeyedUsers, recorded_impressions
from corate.service.state.retired import Retirements
from corate.service.state.store import Erasure, Facts, Store
from corate.service.state.timing import Timing
from corate.service.state.user_facts import with_posted_facts
from corate.wording import counted

NO_HISTORIES = "This model was saved without its users' histories, so it cannot be refitted from its file."
_MOST_LISTS = 100_000  # of the latest recorded ones
_PAIR = ["user", "item"]
_CANCELLED = {"user": pl.String, "item": pl.String, "amount": pl.Float32, "time": pl.Int64, "basket": pl.String}


def mark(store: Store, sequence: int) -> dict[str, Any]:
    """Return the note by which a model file says how much of a store it holds."""
    return {"store": {"identity": store.identity, "sequence": sequence}}


def merged_until(recommender: Recommender, store: Store) -> int:
    """Return the sequence up to which a model holds this store's changes."""
    note = recommender.notes.get("store", {})
    return note["sequence"] if note.get("identity") == store.identity else 0


def fit_with_store(
    ratings: Ratings,
    model: str | Model,
    seed: int,
    store: Store,
    after: int = 0,
    until: int | None = None,
    retirements: Retirements | None = None,
) -> Recommender:
    """Fit with the changes numbered above `after` and up to `until`, which defaults to the latest."""
    if not ratings.feedback.has_histories:
        raise CorateError(NO_HISTORIES)
    until = store.state().sequence if until is None else max(after, until)
    ratings = merge(ratings, store, after, until, retirements or Retirements(store))
    recommender = fit(with_posted_facts(ratings, store.user_facts(after)), model, seed=seed)
    recommender.notes |= mark(store, until)
    return recommender


def merge(ratings: Ratings, store: Store, after: int, until: int, retirements: Retirements) -> Ratings:
    """Apply a store's changes. If `ratings` hold those up to `after`, all their rows are older than the rest."""
    ratings = _with_items(ratings.with_later_merged(), store.items(after))
    changes, erasures = store.changes(after, until), store.erasures(after)
    recorded = _recorded(ratings, store, changes, after, until)
    folds = _folds(ratings, store, after)
    if changes.is_empty() and recorded.is_empty() and folds.is_empty() and not erasures:
        return ratings
    log.info("Applying %s from the store %s.", counted(len(changes) + len(erasures), "change"), store.name)
    timing, vocabulary = Timing.of(ratings), vocabulary_of(ratings)
    changes, shown = impressions.split_impressions(spelled_as_source(changes, ratings))
    posted, replaced = standing(in_source_terms(changes, ratings, vocabulary))
    places = changes.select("sequence", "place")
    shown = pl.concat([shown.select(impressions.COLUMNS), spelled_as_source(recorded, ratings)])
    del changes
    ratings = _without_erased_facts(ratings, store.identity, erasures)
    source = _source_rows(ratings)
    posted_ids = {"user": [posted["user"], shown["user"], folds["account"]], "item": [posted["item"], shown["item"]]}
    id_types: Any = {name: _common_type(pl.concat(ids), source[name].dtype) for name, ids in posted_ids.items()}
    folds = folds.cast(id_types["user"])
    as_account = pl.col("user").replace(folds["visit"], folds["account"])
    source, posted = source.cast(id_types), posted.cast(id_types)

    # A write hides the source's rows, unless their dates show that they came after it.
    is_later = pl.lit(False)
    if timing.has_dates and not after:
        is_later = timing.is_after(pl.col("time"), pl.col("until"))
    erased = _with_id_types(_erased_users(ratings.users, store.identity, erasures), id_types)
    source, erased_rows = _split_hidden(source, erased, is_later)
    source = source.with_columns(as_account)
    source, replaced_rows = _split_hidden(source, _with_id_types(replaced, id_types), is_later)

    if ratings.feedback.scale.kind != "ratings" and not after:
        is_event = pl.col("action") == "add"
        cancelled = _with_id_types(_cancelled_rows(ratings), id_types)
        hidden = pl.concat([erased_rows, replaced_rows])
        events, rows = posted.filter(is_event), SourceRows(source, hidden, cancelled)
        waiting = not_arrived(events, rows, vocabulary, timing)
        orders = pl.concat([part.select("user", "basket") for part in rows])
        waiting = retirements.settle(events.hstack(places[events["index"]]), waiting, orders)
        posted = pl.concat([posted.filter(~is_event), waiting]).sort("index")
    posted = posted.with_columns(time=timing.placed(posted["time"].to_numpy()))

    shown = shown.cast(id_types)
    if (source_shown := ratings.to_impressions()) is not None:
        source_shown, _ = _split_hidden(source_shown.cast(id_types), erased, is_later)
        source_shown = source_shown.with_columns(as_account)
        if not after:
            shown = impressions.not_exported(shown, source_shown, timing)
    all_shown = impressions.joined(source_shown, shown, timing)
    return _with_rows(ratings, _together(source, posted, ratings), vocabulary, all_shown)


def _folds(ratings: Ratings, store: Store, after: int) -> pl.DataFrame:
    """Return each folded `visit` that the source has as a user, and its `account`, as the source spells them."""
    users = ratings.users
    folds = [
        (users.spelling(visit), users.spelling(account))
        for visit, account in store.folds(after).items()
        if users.find(visit) >= 0
    ]
    return pl.DataFrame(folds, {"visit": pl.String, "account": pl.String}, orient="row")


def _recorded(ratings: Ratings, store: Store, changes: pl.DataFrame, after: int, until: int) -> pl.DataFrame:
    """Return the rows of recorded lists. To have been shown keeps no user or item in the model."""
    shown = recorded_impressions(store, KeyedUsers(ratings.users.values, store), after, until, _MOST_LISTS)
    if len(shown):
        items = pl.concat([ratings.all_items().ids.values.cast(pl.String), changes["item"].unique()])
        shown = shown.filter("is_known", pl.col("item").is_in(items.implode()))
    return shown.select(impressions.COLUMNS)


def _with_rows(
    ratings: Ratings, rows: pl.DataFrame, vocabulary: list[EventKind], shown: pl.DataFrame | None
) -> Ratings:
    if rows.is_empty():
        raise CorateError("Every rating has been deleted, so there is nothing to learn from.")
    if "event" in rows:
        rows = rows.with_columns(event=pl.Series([each.name for each in vocabulary]).gather(rows["event"]))
    new = Ratings.from_frame(
        rows,
        kind=ratings.feedback.scale.kind,
        catalog=ratings.catalog,
        like=ratings.like,
        vocabulary=tuple(vocabulary) if "event" in rows else (),
        impressions=shown,
        facts=ratings.facts,
        unit=ratings.feedback.scale.unit,
    )
    # A finding may quote a deleted user, and only its owner may read a store.
    ratings = replace(ratings, findings=(), cancelled=None, facts=new.facts, readers=Readers())
    return replace(ratings, users=new.users, items=new.items, feedback=new.feedback, catalog=new.catalog)


def vocabulary_of(ratings: Ratings) -> list[EventKind]:
    later_kinds = () if ratings.later is None else ratings.later.vocabulary
    return list(later_kinds or ratings.feedback.shape.vocabulary) or [PURCHASE]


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


def _erased_users(users: Ids, identity: str, erasures: dict[int, Erasure]) -> pl.DataFrame:
    """Return each erased `user` of the source, as text, and the time `until` which their rows are erased."""
    keys = user_keys(identity, users) if erasures else np.empty(0, np.int64)
    erased = np.flatnonzero(np.isin(keys, list(erasures)))
    until = pl.Series([erasures[key].until for key in keys[erased].tolist()], dtype=pl.Int64)
    return pl.DataFrame({"user": users.values.gather(erased).cast(pl.String), "until": until})


def _without_erased_facts(ratings: Ratings, identity: str, erasures: dict[int, Erasure]) -> Ratings:
    """A user may have facts and no event."""
    if not erasures or not ratings.facts.layers:
        return ratings
    erased = _erased_users(Ids(ratings.facts.user_ids().sort()), identity, erasures)
    return replace(ratings, facts=ratings.facts.without_users(erased["user"]))


def _with_id_types(frame: pl.DataFrame, id_types: dict[str, Any]) -> pl.DataFrame:
    """Turn text ids into integers where the source has those. Any other text becomes null, and joins nothing."""
    integers = {name: dtype for name, dtype in id_types.items() if name in frame and dtype != pl.String}
    return frame.with_columns(plain_integers(frame[name], dtype) for name, dtype in integers.items())


def _split_hidden(source: pl.DataFrame, writes: pl.DataFrame, is_later: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows that count, and those that writes to their user or pair hide up to a time, `until`."""
    if writes.is_empty():
        return source, source.clear()
    keys = [name for name in _PAIR if name in writes]
    source = source.join(writes, on=keys, how="left", maintain_order="left")
    counts = pl.col("until").is_null() | is_later
    return source.filter(counts).drop("until"), source.filter(~counts).drop("until")


def _source_rows(ratings: Ratings) -> pl.DataFrame:
    """Return the events as user, item, event, amount, time, basket (its id) and step. What they lack is null."""
    events, frame = ratings.feedback.log, ratings.to_events(context=True)
    basket_ids: Any = pl.lit(None, pl.String)
    if events.baskets is not None and ratings.basket_ids is not None:
        basket_ids = ratings.basket_ids.gather(events.baskets)
    return frame.select(
        *_PAIR,
        cs.by_name("context", require_all=False),
        event=pl.lit(0, pl.UInt8) if events.kinds is None else pl.Series(events.kinds),
        amount=pl.col("rating") if "rating" in frame else pl.lit(1, pl.Float32),
        time=pl.col("time") if "time" in frame else pl.lit(None, pl.Int64),
        basket=basket_ids,
        step=pl.col("basket") if "basket" in frame else pl.lit(None, pl.Int64),
    )


def _cancelled_rows(ratings: Ratings) -> pl.DataFrame:
    rows = pl.DataFrame(schema=_CANCELLED) if ratings.cancelled is None else ratings.cancelled
    amount = pl.col("amount") if ratings.feedback.scale.kind == "counts" else pl.lit(1, pl.Float32)
    return rows.with_columns(amount=amount, is_guest=pl.col("user").is_null())


def spelled_as_source(changes: pl.DataFrame, ratings: Ratings) -> pl.DataFrame:
    """Where the source's ids are integers, 7.0 is 7."""

    def spelled(name: str, ids: Ids) -> pl.Expr:
        integers = ids.values.dtype.is_integer()
        return pl.col(name).str.replace(SPREADSHEET_NUMBER.pattern, "${1}") if integers else pl.col(name)

    return changes.with_columns(spelled("user", ratings.users), spelled("item", ratings.items))


def in_source_terms(changes: pl.DataFrame, ratings: Ratings, vocabulary: list[EventKind]) -> pl.DataFrame:
    """Number the kinds, and give each change its amount."""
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
        "user",
        "item",
        "time",
        "basket",
        "known",
        "context",
        event="kind",
        amount=amounts[ratings.feedback.scale.kind].cast(pl.Float32),
    )


def standing(changes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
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
    source = source.select(*columns, cs.by_name("context", require_all=False))
    posted = posted.select(*columns, parsed_contexts(posted["context"]))
    frame = pl.concat([source, posted], how="diagonal_relaxed")
    return frame.rename({"amount": "rating", "step": "basket"}, strict=False)
