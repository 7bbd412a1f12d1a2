"""`corate recommend`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from corate.cli.asking import Context, Count, FilterOptions, IncludeSeen, Mode, Offset, Slot, Time, Visit, Why
from corate.cli.options import ReadOptions, RunOptions, Source, Spark, Spec, WriteOptions, protect, text
from corate.errors import CorateError

if TYPE_CHECKING:
    import polars as pl

# The sentence says the same, so a table for people leaves these out.
_FOR_PROGRAMS = ("because_kind", "because_item", "because_item2")


def recommend(
    source: Source,
    visit: Visit,
    filters: FilterOptions,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    user: Annotated[list[str] | None, text("ID", "A known user; may be given several times.")] = None,
    everyone: Annotated[bool, Option("--all", help="List for every user.")] = False,
    visitors: Annotated[str | None, text("FILE", "List for each user of this table of histories.")] = None,
    exclude_pairs: Annotated[
        list[str] | None, text("FILE", "Users and the items to leave out of their lists; may be given several times.")
    ] = None,
    n: Count = 10,
    offset: Offset = 0,
    mode: Mode = "for-you",
    time: Time = None,
    context: Context = None,
    slot: Slot = None,
    why: Why = False,
    predicted: Annotated[bool, Option("--predicted", help="With --all or --visitors, add predicted ratings.")] = False,
    include_seen: IncludeSeen = False,
    model: Spec = None,
    spark: Spark = None,
) -> None:
    """List the best items for users, for visitors or for everyone."""
    everyone = everyone and visitors is None  # all of the visitors
    visit.require_one(mode, context, user=user, all=everyone, visitors=visitors)
    streamed = everyone or visitors is not None
    if spark is not None and not everyone:
        raise CorateError("--spark goes with --all. For a few users, fit with --spark and then ask the model file.")
    if offset and streamed:
        raise CorateError("--offset pages through one list. With --all or --visitors, raise -n.")
    options: dict[str, Any] = filters.keywords(n, reading.encoding, slot=slot) | {
        "mode": mode,
        "time": time,
        "context": context,
        "include_seen": include_seen,
        "why": why or writing.is_table,
        "predicted": predicted or not streamed,
    }
    lists_of_items = (filters.only, *(exclude_pairs or ()))
    if exclude_pairs:
        options["exclude_pairs"] = _pairs_in(exclude_pairs, reading.encoding)
    if spark is not None:
        from corate.cli import spark as on_spark

        protect(writing.output, *lists_of_items)
        on_spark.recommend_all(spark, source, model, running.seed, reading, writing, options)
        return

    def lists() -> "Iterator[pl.DataFrame]":
        # Modes and unknown users need the times, whatever the model.
        recommender = reading.recommender(source, model, running.seed, times=not everyone or mode != "for-you")
        if streamed:
            for found in recommender.batches(visitors=visitors, **options):
                yield found.drop(_FOR_PROGRAMS) if writing.is_table else found
        else:
            found = recommender.recommend(users=user or None, offset=offset, **visit.keywords(recommender), **options)
            yield for_reading(found) if writing.is_table else found

    writing.write(lists(), inputs=(source, reading.items, reading.users, visitors, *lists_of_items))


def _pairs_in(files: list[str], encoding: str | None) -> "pl.DataFrame":
    import polars as pl

    from corate.reading.reader import read_pairs

    return pl.concat([read_pairs(file, encoding=encoding) for file in files], how="vertical_relaxed")


def for_reading(found: "pl.DataFrame") -> "pl.DataFrame":
    """Drop the columns that say the same in every row, to leave room for titles."""
    alike = {"user": found["user"].n_unique() < 2, "source": (found["source"] == "model").all()}
    return found.drop(*_FOR_PROGRAMS, *(name for name, same in alike.items() if same), strict=False)
