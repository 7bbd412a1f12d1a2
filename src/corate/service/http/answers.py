"""The answers that the recommender gives as tables, with deleted users taken out."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import polars as pl

from corate.errors import CorateError
from corate.recommender import History, Pipeline, Query
from corate.service.http import asking
from corate.service.http.guard import Refusal
from corate.service.http.responses import EMPTY_REASON, SKIPPED
from corate.service.http.schemas import (
    AudienceQuery,
    ExplainBody,
    ExplainQuery,
    PairQuery,
    RankBody,
    RankQuery,
    SimilarQuery,
)
from corate.service.state.overlay import View

# Proxies refuse an answer whose headers pass a few kilobytes.
_LONGEST_HEADER = 1000
_PRINTABLE = "".join(map(chr, range(32, 127))).replace("%", "")


class Answer(NamedTuple):
    body: bytes
    headers: dict[str, str] | None = None


def notes(empty: str = "", skipped: Sequence[str] = ()) -> dict[str, str] | None:
    """Return the headers that say why a list is empty, and which of the given items were unknown."""
    if not empty and not skipped:
        return None
    headers = {}
    if empty:
        while len(encoded := quote(empty.strip(), _PRINTABLE)) > _LONGEST_HEADER:
            empty = empty[: len(empty) // 2]
        headers[EMPTY_REASON] = encoded
    if skipped:
        names = ",".join(quote(item, "") for item in dict.fromkeys(skipped)) + ","
        headers[SKIPPED] = names[:_LONGEST_HEADER].rpartition(",")[0]
    return headers


def as_json(frame: pl.DataFrame) -> bytes:
    columns = [each.cast(pl.String) if each.name in ("user", "item", "id") else each for each in frame]
    return pl.DataFrame(columns).write_json().encode()


def known(pipeline: Pipeline, item: str) -> int:
    if (number := pipeline.catalog.known(item)) < 0:
        raise Refusal(404, str(pipeline.catalog.missing(item)))
    return number


def _renumbered(frame: pl.DataFrame, offset: int, n: int) -> pl.DataFrame:
    return frame.with_columns(rank=pl.int_range(1, pl.len() + 1)).slice(offset, n)


def predict(view: View, stored: History, asked: PairQuery) -> Answer:
    return Answer(as_json(view.recommender.prediction(stored, asked.item, **asking.options(asked))))


def rank(view: View, stored: History | None, asked: RankQuery | RankBody) -> Answer:
    items = asked.items if isinstance(asked, RankBody) else asking.items(view.pipeline, asked.item + asked.items)
    if not items and isinstance(asked, RankQuery):
        raise CorateError("Say which items to rank, as in items=1,2,3.")
    person = asking.person(view.pipeline, asked, stored)
    ranked = view.recommender.rank(person, items, **asking.options(asked))
    return Answer(as_json(ranked), notes(skipped=person.skipped))


def similar_items(view: View, stored: History | None, asked: SimilarQuery) -> Answer:
    pipeline = view.pipeline
    known(pipeline, asked.item or "")
    options = asking.options(asked) | asking.filters(pipeline, asked)
    found = view.recommender.similar(asked.item, user=stored, relation=asked.relation, **options)
    if len(found):
        return Answer(as_json(found))
    reason = pipeline.why_no_item_passes(Query.of(**options), asking.allowed(pipeline, asked))
    return Answer(b"[]", notes(reason or "nothing that qualifies is related to this item"))


def similar_users(view: View, stored: History, asked: SimilarQuery) -> Answer:
    if misplaced := asked.model_fields_set - {"user", "n", "offset", "time", "context"}:
        raise CorateError(f"{min(misplaced)} applies to similar items, not to similar users. Give an item too.")
    if not len(stored.items):
        raise Refusal(404, f"User {stored.user!r} has no ratings.")
    depth = wanted = asked.offset + asked.n
    while True:
        found = view.recommender.similar(n=depth, user=stored)
        users = found["user"].cast(pl.String)
        kept = found.filter(~users.is_in(view.departed(users.to_list())))
        if len(kept) >= wanted or len(found) < depth:
            return Answer(as_json(_renumbered(kept, asked.offset, asked.n)))
        depth += 2 * (depth - len(kept))


async def audience(view: View, asked: AudienceQuery) -> Answer:
    """The model may be a moment behind. Those who have just taken the item, or been erased, are left out here."""
    item = await asyncio.to_thread(known, view.pipeline, asked.item)
    wanted, erased = asked.offset + asked.n, list(view.erased) or None

    def qualifies(history: History) -> bool:
        if not len(history.items):
            return False
        if asked.mode != "for-you" or asked.include_seen or item not in history.items:
            return True
        return item not in view.pipeline.histories.profiles([history]).owned().indices

    def best(n: int) -> pl.DataFrame:
        options: dict[str, Any] = asking.options(asked) | {"n": n, "offset": 0}
        return view.recommender.audience(asked.item, exclude_users=erased, **options)

    depth = 2 * wanted + 10
    while True:
        found = await asyncio.to_thread(best, depth)
        histories = await view.histories(found["user"].cast(pl.String).to_list())
        kept = found.filter(pl.Series(list(map(qualifies, histories)), dtype=pl.Boolean))
        if len(kept) >= wanted or len(found) < depth:
            return Answer(as_json(_renumbered(kept, asked.offset, asked.n)))
        depth *= 4


def explain(view: View, stored: History | None, asked: ExplainQuery | ExplainBody) -> Answer:
    """A deleted user's share goes to the offset, so that the rows still sum to the score."""
    known(view.pipeline, asked.item)
    person = asking.person(view.pipeline, asked, stored)
    terms = view.recommender.explain(person, asked.item, **asking.options(asked))
    if view.erased:
        gone = (pl.col("kind") == "user") & pl.col("id").cast(pl.String).is_in(list(view.erased))
        share = pl.col("contribution")
        with_theirs = pl.when(pl.col("kind") == "offset").then(share + share.filter(gone).sum()).otherwise(share)
        terms = terms.with_columns(contribution=with_theirs).filter(~gone)
    return Answer(as_json(terms), notes(skipped=person.skipped))
