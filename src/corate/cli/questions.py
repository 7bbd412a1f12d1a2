"""`corate predict`, `explain`, `rank`, `audience`, `similar`, `vectors` and `search`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from corate.cli.asking import (
    Boost,
    Context,
    Count,
    FilterOptions,
    History,
    IncludeSeen,
    Item,
    Mode,
    Offset,
    Rated,
    Time,
    User,
    Visit,
    Weigh,
    Where,
    announce,
    parse_history,
    parse_rated,
    split_items,
)
from corate.cli.options import ReadOptions, RunOptions, Source, Spec, WriteOptions, text
from corate.errors import CorateError
from corate.progress import log

if TYPE_CHECKING:
    import polars as pl

_VECTORS_AT_ONCE = 1 << 14


def predict(
    source: Source,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    user: User = None,
    rated: Rated = None,
    history: History = None,
    item: Item = None,
    time: Time = None,
    context: Context = None,
    pairs: Annotated[str | None, text("FILE", "A file of user and item pairs.")] = None,
    model: Spec = None,
) -> None:
    """Predict the rating of one pair, or of each pair in a file."""
    askers = [asker for asker in (user, rated or None, pairs) if asker is not None]
    if len(askers) > 1 or not (askers or history):
        raise CorateError("Give one of --user, --rated, --history, --pairs.")
    if (item is None) == (pairs is None) or (pairs and (history or time or context)):
        raise CorateError("Give --user with --item, or --pairs alone.")

    def rows() -> "Iterator[pl.DataFrame]":
        from corate.reading.reader import read_pairs

        wanted = None if pairs is None else read_pairs(pairs, encoding=reading.encoding)
        recommender = reading.recommender(source, model, running.seed)
        if wanted is not None:
            yield recommender.predict_pairs(wanted)
            return
        ratings, recent = parse_rated(rated, recommender), parse_history(history, recommender)
        yield recommender.prediction(
            user, announce(item, recommender), rated=ratings, history=recent, time=time, context=context
        )

    writing.write(rows(), inputs=(source, reading.users, reading.items, pairs))


def explain(
    source: Source,
    visit: Visit,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    item: Annotated[str, text("ID|TITLE", "The item whose score to explain.")],
    user: User = None,
    mode: Mode = "for-you",
    time: Time = None,
    context: Context = None,
    include_seen: IncludeSeen = False,
    model: Spec = None,
) -> None:
    """Split an item's score into what each item of the history adds."""
    visit.require_one(mode, context, user=user)

    def rows() -> "Iterator[pl.DataFrame]":
        recommender = reading.recommender(source, model, running.seed, times=True)
        asked = announce(item, recommender)
        terms = recommender.explain(
            user, asked, mode=mode, time=time, context=context, include_seen=include_seen, **visit.keywords(recommender)
        )
        log.info("The score is %.4f, the sum of these contributions.", terms["contribution"].sum())
        yield terms

    writing.write(rows(), inputs=(source, reading.users, reading.items))


def rank(
    source: Source,
    visit: Visit,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    item: Annotated[list[str], text("ID|TITLE", "The candidates.")],
    user: User = None,
    mode: Annotated[
        Literal["for-you", "next", "again", "trending"] | None,
        Option(show_default=False, help="As for recommend. Default: next, where the data has order."),
    ] = None,
    time: Time = None,
    context: Context = None,
    boost: Boost = None,
    weigh: Weigh = None,
    model: Spec = None,
) -> None:
    """Order given items for one person, keeping every one."""
    visit.require_one(mode or "", context, user=user)

    def rows() -> "Iterator[pl.DataFrame]":
        recommender = reading.recommender(source, model, running.seed, times=True)
        items = split_items(item, recommender)
        yield recommender.rank(
            user, items, mode=mode, time=time, context=context, boost=boost, weigh=weigh, **visit.keywords(recommender)
        )

    writing.write(rows(), inputs=(source, reading.users, reading.items))


def audience(
    source: Source,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    item: Annotated[str, text("ID|TITLE", "The item to find users for.")],
    n: Count = 10,
    offset: Offset = 0,
    mode: Mode = "for-you",
    time: Time = None,
    context: Context = None,
    include_seen: IncludeSeen = False,
    model: Spec = None,
) -> None:
    """List the users most likely to want an item."""

    def rows() -> "Iterator[pl.DataFrame]":
        recommender = reading.recommender(source, model, running.seed, times=mode != "for-you")
        yield recommender.audience(
            announce(item, recommender),
            n,
            offset=offset,
            mode=mode,
            time=time,
            context=context,
            include_seen=include_seen,
        )

    writing.write(rows(), inputs=(source, reading.users, reading.items))


def similar(
    source: Source,
    filters: FilterOptions,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    item: Item = None,
    user: Annotated[str | None, text("ID", "A known user. With --item, leave out this user's own items.")] = None,
    everything: Annotated[bool, Option("--all", help="List for every item.")] = False,
    relation: Annotated[
        Literal["alike", "together", "after"], Option(help="Items that are alike, share a basket, or come after.")
    ] = "alike",
    time: Time = None,
    context: Context = None,
    n: Count = 10,
    offset: Offset = 0,
    model: Spec = None,
) -> None:
    """List the items most related to an item, or the users most like a user."""
    if everything == (item is not None or user is not None):
        raise CorateError("Give one of --item, --user, --all.")
    if everything and offset:
        raise CorateError("--offset pages through one list. With --all, raise -n.")
    options: dict[str, Any] = filters.keywords(n, reading.encoding) | {
        "relation": relation,
        "time": time,
        "context": context,
    }

    def rows() -> "Iterator[pl.DataFrame]":
        recommender = reading.recommender(source, model, running.seed)
        if everything:
            yield from recommender.similar_batches(**options)
            return
        found = recommender.similar(announce(item, recommender), user=user, offset=offset, **options)
        if item is None and not len(found):
            log.warning("Nothing has a positive similarity to %r.", user)
        yield found

    writing.write(rows(), inputs=(source, reading.users, reading.items, filters.only))


def vectors(
    source: Source, writing: WriteOptions, running: RunOptions, reading: ReadOptions, model: Spec = None
) -> None:
    """Write a vector for each item, for a vector database."""

    def rows() -> "Iterator[pl.DataFrame]":
        import polars as pl

        table = reading.recommender(source, model, running.seed).vectors()
        suffix = writing.output.suffix.lower() if writing.output else ""
        if suffix not in (".parquet", ".json", ".jsonl") and (writing.format != "json" or suffix in (".csv", ".tsv")):
            numbers = pl.col("vector").cast(pl.List(pl.String)).list.join(",")
            for some in table.iter_slices(_VECTORS_AT_ONCE):
                yield some.with_columns(vector=pl.format("[{}]", numbers))
        else:
            yield table

    writing.write(rows(), inputs=(source, reading.users, reading.items))


def search(
    source: Source,
    words: Annotated[list[str], Argument(metavar="WORDS...", help="What to look for in titles and attributes.")],
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    n: Count = 10,
    offset: Offset = 0,
    where: Where = None,
) -> None:
    """Find items by title or attribute, ignoring accents and allowing a typo."""
    from corate.storage.container import is_model_file

    def rows() -> "Iterator[pl.DataFrame]":
        recommender = reading.recommender(source, None if is_model_file(source) else "popular", running.seed)
        found = recommender.search(" ".join(words), n, offset=offset, where=where)
        if not len(found):
            log.warning("Nothing matches %r.", " ".join(words))
        yield found

    writing.write(rows(), inputs=(source, reading.users, reading.items))
