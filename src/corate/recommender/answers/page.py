"""Several lists for one person, with no item twice."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.errors import CorateError, unknown
from corate.recommender.answers.lists import excluding, request_for, say_why_empty
from corate.recommender.answers.similar import RelatedItems
from corate.recommender.answers.tables import frame_of, lists_table
from corate.recommender.histories.people import People
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.modes import union
from corate.recommender.ranking.ranked import RankedList
from corate.recommender.request.options import PageOptions
from corate.recommender.request.query import Query
from corate.recommender.request.request import Request
from corate.wording import shown

MOST_PAGE_ROWS = 20
_ROW_FIELDS = ("n", "offset", "similar", "relation", *PageOptions.__annotations__)
_ADDED = ("where", "cap", "boost")  # a row's own go with the page's, where any other option replaces the page's


class _Row(NamedTuple):
    who: People
    request: Request
    similar: int | None
    relation: str


@contextmanager
def _in_row(number: int) -> Iterator[None]:
    try:
        yield
    except CorateError as error:
        raise CorateError(f"Row {number}: {error}") from None


def check_row(number: int, row: Any) -> None:
    with _in_row(number):
        _check_names(row)


def _check_names(row: Any) -> None:
    if not isinstance(row, Mapping):
        raise CorateError(f'It must be a dict such as {{"mode": "again", "n": 4}}, not {shown(row)}.')
    if "user" in row:
        raise CorateError("A page is for one person, so give user beside the rows.")
    for name in row:
        if name not in _ROW_FIELDS:
            raise unknown("option", name, _ROW_FIELDS)
    misplaced = ["relation"] if row.get("similar") is None else ["mode", "slot"]
    for name in misplaced:
        if row.get(name):
            raise CorateError(f"{name} goes only in a row {'with' if name == 'relation' else 'without'} similar.")


def _query(shared: Mapping[str, Any], row: Mapping[str, Any]) -> Query:
    page, query = Query.of(**shared), Query.of(**{**shared, **row})
    added: dict[str, Any] = {name: getattr(page, name) + getattr(query, name) for name in _ADDED if name in row}
    return query._replace(**added)


def _read_row(pipeline: Pipeline, user: Any, shared: Mapping[str, Any], row: Mapping[str, Any]) -> _Row:
    query, options = _query(shared, row), {**shared, **row}
    if user is None and all(options.get(name) is None for name in ("rated", "history", "cart")):
        options["rated"] = []
    who = pipeline.people.one(user, options, pipeline.times.moment(query.time))
    request = request_for(pipeline, who, query, {**options, "exclude": shared.get("exclude")})
    if (own := request_for(pipeline, who, query, {"exclude": row.get("exclude")}).excluded) is not None:
        request = excluding(request, own.indices.tolist(), pipeline.n_items)
    similar = None if row.get("similar") is None else pipeline.catalog.require(row["similar"])
    return _Row(who, request, similar, row.get("relation") or "alike")


def _related(pipeline: Pipeline, row: _Row, request: Request) -> RankedList:
    profile, query = request.profiles, request.query
    hidden = profile.in_cart() if query.include_seen else profile.owned()
    if request.excluded is not None:
        hidden = union(request.excluded, hidden)
    related = RelatedItems(pipeline, query._replace(slot=()), row.relation, request.allowed, hidden, profile)
    return related.ranked(np.array([row.similar], np.int32))


def _joined(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """A column that only some lists have, such as their reasons, is null in the others."""
    schema: dict[str, pl.DataType] = {}
    for table in sorted(tables, key=lambda table: -table.width):
        schema |= table.schema

    def column(table: pl.DataFrame, name: str) -> pl.Series:
        return table[name] if name in table else pl.Series(name, [None] * len(table), schema[name])

    return frame_of([pl.concat([column(table, name) for table in tables]) for name in schema])


def page(pipeline: Pipeline, user: Any, rows: Any, shared: Mapping[str, Any]) -> pl.DataFrame:
    """An item goes to the first row that wants it. The items that rows are `similar` to are in none."""
    if isinstance(rows, str) or not isinstance(rows, Sequence) or not 1 <= len(rows) <= MOST_PAGE_ROWS:
        raise CorateError(f'A page is a list of 1 to {MOST_PAGE_ROWS} rows, such as [{{"mode": "again"}}, {{"n": 4}}].')
    checked = []
    for number, row in enumerate(rows, 1):
        check_row(number, row)
        with _in_row(number):
            checked.append(_read_row(pipeline, user, shared, row))

    taken = [row.similar for row in checked if row.similar is not None]
    tables = []
    for number, row in enumerate(checked, 1):
        request = excluding(row.request, taken, pipeline.n_items)
        with _in_row(number):
            ranked = pipeline.ranked(request) if row.similar is None else _related(pipeline, row, request)
        if not len(ranked.items) and (reason := pipeline.why_no_item_passes(request.query, request.allowed)):
            say_why_empty(reason, f"list in row {number}")
        taken += ranked.items.tolist()
        table = lists_table(pipeline, row.who.ids, ranked)
        tables.append(frame_of([pl.Series("row", [number] * len(table), pl.Int32), *table]))
    return _joined(tables)
