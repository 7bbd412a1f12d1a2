"""Every user's list, made by the ordinary recommender on each partition."""

import atexit
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from pyspark import RDD, Broadcast, SparkContext, SparkFiles
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from corate import output
from corate.data.events import Events, LogShape
from corate.errors import CorateError, unknown
from corate.files import Location
from corate.kernels import pool
from corate.models.base import Model
from corate.progress import log
from corate.reading.items.catalog import report
from corate.reading.reader import read_catalog, read_pairs
from corate.recommender import Query, Recommender, load, pipeline_of
from corate.recommender.histories.people import People
from corate.recommender.ranking.diversity import RANK as DIVERSITY_RANK
from corate.recommender.request.options import ListOptions, takes
from corate.spark.cluster import plain_errors
from corate.spark.facts import with_facts
from corate.spark.fitting import (
    ABOUT_ITEMS,
    READING,
    items_file_of,
    learn,
    options_of,
    partitioned,
    supported,
    without_histories,
)
from corate.spark.parts import Part
from corate.spark.reading import deal
from corate.spark.source import Given, active_session, on_shared_disk
from corate.spark.tasks import each, partition_count, per_partition
from corate.storage.container import SUFFIX, is_model_file
from corate.wording import counted


@cache
def _outbox() -> Path:
    """Spark serves a shipped file for as long as it runs, to any executor that joins."""
    folder = tempfile.mkdtemp(prefix="corate-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _ship(recommender: Recommender, context: SparkContext) -> str:
    """Send a model once to each executor, whose workers all map the one file. Return its name there."""
    path = _outbox() / f"{secrets.token_hex(8)}{SUFFIX}"
    recommender.save(path)
    context.addFile(path.as_uri())
    return path.name


def _list(
    name: str, options: dict[str, Any], has_events: bool, spectra: Broadcast, _: int, parts: Iterator[Part]
) -> Iterator[pl.DataFrame]:
    for part in parts:
        if named := part.users.count():  # guests come last, and get no list
            recommender = load(SparkFiles.get(name))
            pipeline_of(recommender).models.spectra = spectra.value
            yield from recommender.batches(
                visitors=People(part.users[:named], part.profiles(has_events).slice(0, named)), **options
            )


def _stored_parts(recommender: Recommender, context: SparkContext) -> RDD:
    """Hand out a model's own histories. Each range is its own broadcast, which only its task fetches."""
    data = recommender.ratings.feedback
    if not data.has_histories:
        raise CorateError("This model was saved without histories. Give the ratings too, with the file as the model.")
    users, profiles = pipeline_of(recommender).people.everyone()
    events = Events.of_rows(profiles.rows) if profiles.events is None else profiles.events
    ranges = [context.emptyRDD()]
    for start, stop in pool.balanced(events.indptr, events.size / partition_count(context, events.size)):
        part = Part.of(users[start:stop], events.slice(start, stop), data.scale.kind, profiles.events is not None)
        some = profiles.slice(start, stop)
        part = part._replace(impressions=some.impressions, own_facts=some.facts)
        ranges.append(context.parallelize([0], 1).map(partial(lambda shared, _: shared.value, context.broadcast(part))))
    return context.union(ranges[1:] or ranges)


def _current_parts(recommender: Recommender, source: Any, reading: dict[str, Any], stack: ExitStack) -> tuple[RDD, Any]:
    """Read histories for a model that is already fitted, without the items that it does not know."""
    known, width = recommender.ratings, recommender.n_items
    options, shape = options_of(reading | {"kind": known.feedback.scale.kind}), known.feedback.shape
    options = replace(options, events=(*options.events, *known.event_roles, *shape.vocabulary))
    given, in_order = Given(options, items_file_of(reading), known.facts), shape != LogShape()
    dealt = deal(source, given, shape.clock != "none", stack, in_order)
    numbers = recommender.items.find_all(dealt.dealing.items.values)
    numbers[numbers >= width] = -1
    if (numbers < 0).all():
        raise CorateError(f"The model knows none of the items in {dealt.dealing.name}.")
    report(dealt.findings)
    if strangers := int((numbers < 0).sum()):
        log.warning("Left out the ratings of %s that the model does not know.", counted(strangers, "item"))
    parts = with_facts(dealt.parts, known.facts, in_order) if known.facts.columns else dealt.parts
    parts = each(parts, lambda part: part.renumbered(numbers, width).in_vocabulary(shape.vocabulary))
    return parts, dealt.dealing.cuts.clear()


def _check_fitted(recommender: Recommender, has_ratings: bool, reading: dict[str, Any]) -> None:
    """Refuse the keywords of `corate.read` that the fit has settled, or that have no ratings to apply to."""
    settled = {"like"} | ({"kind"} if reading.get("kind") != recommender.ratings.feedback.scale.kind else set())
    if not has_ratings:
        settled = set(READING) - {"users"} - set(ABOUT_ITEMS if reading.get("items") is not None else ())
        settled |= {"columns"} if options_of(reading).columns else set()
    if fixed := [key.replace("_", "-") for key in reading if key in settled]:
        raise CorateError(f"--{fixed[0]} cannot change a model that is already fitted. Give it to corate fit.")


def check(
    model: str | Model | Recommender, has_ratings: bool, options: dict[str, Any], reading: dict[str, Any]
) -> None:
    """Refuse, before any work, the keywords that would be ignored or whose answers would differ from one machine's.

    `options` are those of `Recommender.batches`, and `reading` those of `corate.read`.
    """
    if "visitors" in reading:
        raise CorateError("On Spark, give the visitors' table as the ratings, and a fitted model as the model.")
    for key in reading.keys() - READING:
        raise unknown("option", key, [*ListOptions.__annotations__, *READING])
    options_of(reading)
    Query.of(**options)
    if isinstance(model, Recommender):
        _check_fitted(model, has_ratings, reading)
        model = model.model
    model = supported(model)
    if options.get("predicted") and model.name == "knn":
        raise CorateError("knn predicts from all the histories, which no executor has. Leave predicted out.")


def batches(
    ratings: Any, model: Any, seed: int, options: dict[str, Any], reading: dict[str, Any], stack: ExitStack
) -> tuple[RDD, pl.DataFrame]:
    """Return the lists as Polars frames in order of user, and an empty frame with their columns."""
    reading = {key: value for key, value in reading.items() if value is not None}
    ratings, model = (load(each) if is_model_file(each) else each for each in (ratings, model))
    if isinstance(ratings, Recommender):  # the model came first, with or without other ratings
        if isinstance(model, Model | Recommender):
            raise CorateError("Give one model, and ratings to go with it.")
        ratings, model = model, ratings
    model = model or "auto"
    check(model, ratings is not None, options, reading)
    if isinstance(pairs := options.get("exclude_pairs"), str | os.PathLike):  # executors may not see the file
        options = options | {"exclude_pairs": read_pairs(pairs)}
    if isinstance(model, Recommender):
        if reading.get("items") is not None:
            table = read_catalog(
                reading["items"],
                columns=reading.get("columns"),
                encoding=reading.get("encoding"),
                known=model.ratings.items,
            )
            model = model.with_items(table)
        if reading.get("users") is not None:
            model = model.with_users(reading["users"], encoding=reading.get("encoding"))
        recommender, has_events = model, model.ratings.feedback.shape != LogShape()
        if ratings is None:
            parts = _stored_parts(model, active_session().sparkContext)
            users = pipeline_of(model).stored.named()[0].clear()
        else:
            parts, users = _current_parts(model, ratings, reading, stack)
    else:
        chosen = supported(model)
        times = chosen.uses_times or options.get("mode", "for-you") != "for-you"
        known, shards = partitioned(ratings, reading, times, stack)
        recommender = learn(known, shards, chosen, seed, predicts=bool(options.get("predicted")))
        parts, users, has_events = shards.parts, known.users.values, shards.whole.has_events
    if options.get("diversity") and (recommender.ratings.feedback.has_histories or recommender is not model):
        pipeline_of(recommender).models.coordinates(DIVERSITY_RANK)  # from all the histories, which no executor has
    spectra, recommender = (
        parts.context.broadcast(pipeline_of(recommender).models.spectra),
        without_histories(recommender),
    )
    # Listing for nobody checks the options here, before any task can fail on them.
    empty = next(recommender.batches(visitors=People(users, recommender.ratings.feedback.profiles), **options))
    name = _ship(recommender, parts.context)
    return per_partition(parts, partial(_list, name, options, has_events, spectra)), empty


def as_table(frames: RDD, empty: pl.DataFrame) -> DataFrame:
    # Spark has no unsigned integers.
    signed = {name: pl.Int64 for name, dtype in empty.schema.items() if dtype.is_unsigned_integer()}
    schema = from_arrow_schema(empty.cast(signed).to_arrow(compat_level=pl.CompatLevel.oldest()).schema)  # type: ignore[arg-type]

    def encode(frame: pl.DataFrame) -> tuple[bytes]:
        return (frame.cast(signed).write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue(),)  # type: ignore[arg-type]

    def decode(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa
        from pyspark.sql.pandas.types import to_arrow_schema

        for batch in batches:
            for stream in batch[0]:
                yield from pa.ipc.open_stream(stream.as_buffer()).read_all().cast(to_arrow_schema(schema)).to_batches()

    return active_session().createDataFrame(frames.map(encode), "stream binary").mapInArrow(decode, schema)


def _write_part(folder: Path, index: int, frames: Iterator[pl.DataFrame]) -> list[None]:
    if (first := next(frames, None)) is not None:
        output.write(chain([first], frames), folder / f"part-{index:05}.parquet")
    return []


def _write(frames: RDD, target: Path) -> None:
    """Write a file for each partition into a draft folder, which gets its name once they are all whole."""
    draft = target.with_name(f".corate-{secrets.token_hex(6)}")
    try:
        draft.mkdir()
        per_partition(frames, partial(_write_part, draft)).collect()
        for unfinished in draft.glob(".*"):  # left by an executor that was lost
            unfinished.unlink()
        draft.rename(target)
    except OSError as error:
        raise CorateError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def ensure_new(folder: str) -> None:
    if os.path.lexists(folder):
        raise CorateError(f"{folder} exists. Spark writes a new folder, so remove it or choose another name.")


def _apart(n: int, keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options of the lists, and those of `corate.read`."""
    options = {name: value for name, value in keywords.items() if name in ListOptions.__annotations__}
    reading = {name: value for name, value in keywords.items() if name not in options}
    return options | {"n": n}, reading


@takes(ListOptions, others_too=True)
def write_all(
    ratings: Any,
    model: Any = None,
    n: int = 10,
    *,
    to: Location,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Write the lists of `recommend_all` to a new folder of Parquet files. On a shared disk they bypass Java."""
    options, reading = _apart(n, keywords)
    folder = os.path.expanduser(to)
    with plain_errors(), ExitStack() as stack:
        if direct := on_shared_disk(folder):
            ensure_new(folder)
            if not os.path.isdir(os.path.dirname(os.path.abspath(folder))):
                raise CorateError(f"Cannot write {folder}: its folder does not exist.")
        frames, empty = batches(ratings, model, seed, options, reading, stack)
        if direct:
            _write(frames, Path(folder).absolute())
        else:
            as_table(frames, empty).write.parquet(folder)


@takes(ListOptions, others_too=True)
def recommend_all(
    ratings: Any,
    model: Any = None,
    n: int = 10,
    *,
    seed: int = 0,
    **keywords: Any,
) -> DataFrame:
    """List the best `n` items for every user, as a Spark DataFrame.

    `ratings` is a DataFrame or a path, and `model` a spec to fit first, a recommender or a model file. A fitted
    model may also come alone, to list for its own histories. It also takes the keywords of `corate.read`.
    """
    options, reading = _apart(n, keywords)
    # The result is lazy, so its partitions stay cached until Spark finds that nothing refers to them.
    with plain_errors(), ExitStack() as stack:
        table = as_table(*batches(ratings, model, seed, options, reading, stack))
        stack.pop_all()
    return table
