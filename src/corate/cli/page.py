"""`corate page`."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from corate.cli.asking import Context, Count, FilterOptions, Time, User, Visit, Why
from corate.cli.options import ReadOptions, RunOptions, Source, Spec, WriteOptions, text
from corate.cli.recommend import for_reading
from corate.errors import CorateError

if TYPE_CHECKING:
    import polars as pl

_EXAMPLE = """'{"mode": "again", "n": 4}'"""


def _parsed(row: str) -> Any:
    try:
        return json.loads(row)
    except ValueError:
        raise CorateError(f"--row takes a JSON object such as {_EXAMPLE}, not {row!r}.") from None


def page(
    source: Source,
    row: Annotated[list[str], text("JSON", f"""One list's options: {_EXAMPLE}, or '{{"similar": "ITEM"}}'.""")],
    visit: Visit,
    filters: FilterOptions,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    user: User = None,
    n: Count = 10,
    time: Time = None,
    context: Context = None,
    why: Why = False,
    model: Spec = None,
) -> None:
    """List several rows for one person, with no item twice."""
    rows = list(map(_parsed, row))
    options: dict[str, Any] = filters.keywords(n, reading.encoding)
    options |= {"time": time, "context": context, "why": why or writing.is_table}

    def lists() -> "Iterator[pl.DataFrame]":
        recommender = reading.recommender(source, model, running.seed, times=True)
        found = recommender.page(rows, user, **visit.keywords(recommender), **options)
        yield for_reading(found) if writing.is_table else found

    writing.write(lists(), inputs=(source, reading.items, filters.only))
