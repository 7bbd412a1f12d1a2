"""Lists for some people, or for everyone."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from corate.limits import ensure_memory
from corate.progress import log
from corate.recommender.answers.tables import lists_table, stacked
from corate.recommender.catalog.exclusions import Exclusions
from corate.recommender.histories.people import People
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.modes import union
from corate.recommender.ranking.ranked import RankedList
from corate.recommender.request.query import Query
from corate.recommender.request.request import Request, item_rows

_ROW_BYTES = 24


def say_why_empty(reason: str, verb: str = "recommend") -> None:
    log.warning("Nothing to %s: %s", verb, reason if reason.endswith("?") else f"{reason}.")


def ensure_table_fits(lists: int, n: int, advice: str) -> None:
    ensure_memory(_ROW_BYTES * lists * n, f"A table of {lists * n:,} rows", f"Lower n, or stream it with {advice}.")


def excluding(request: Request, items: list[int], n_items: int) -> Request:
    """Leave more items out of a request for one list. For a few, that is cheaper than a mask of the catalogue."""
    more = item_rows([items], n_items)
    if more is None:
        return request
    return request._replace(excluded=more if request.excluded is None else union(request.excluded, more))


def request_for(pipeline: Pipeline, who: People, query: Query, options: Mapping[str, Any]) -> Request:
    """Look up the items that the options name."""
    catalog, exclusions = pipeline.catalog, Exclusions.of(options)
    excluded = exclusions.rows(who.ids, catalog, pipeline.n_items)
    if exclusions.for_all is None or len(who.ids) != 1:
        return Request(who.profiles, query, catalog.allowed(exclusions.for_all, options.get("only")), excluded)
    request = Request(who.profiles, query, catalog.allowed(only=options.get("only")), excluded)
    return excluding(request, catalog.find_listed(exclusions.for_all, "the exclusions").tolist(), pipeline.n_items)


def recommend(pipeline: Pipeline, who: People, query: Query, options: Mapping[str, Any]) -> pl.DataFrame:
    if len(who.ids) != 1:
        return stacked(batches(pipeline, who, query, options))
    request = request_for(pipeline, who, query, options)
    ranked = pipeline.ranked(request)
    if not len(ranked.items):
        say_why_empty(pipeline.why_empty(request))
    return lists_table(pipeline, who.ids, ranked)


def batches(pipeline: Pipeline, who: People, query: Query, options: Mapping[str, Any]) -> Iterator[pl.DataFrame]:
    request = request_for(pipeline, who, query, options)

    def table_of(first: int, ranked: RankedList) -> pl.DataFrame:
        return lists_table(pipeline, who.ids.slice(first, ranked.height), ranked)

    def tables() -> Iterator[pl.DataFrame]:
        rows = 0
        for table in pipeline.in_batches(request, table_of):
            rows += len(table)
            yield table
        if not rows and len(who.ids) and (reason := pipeline.why_no_item_passes(query, request.allowed)):
            say_why_empty(reason)

    return tables()
