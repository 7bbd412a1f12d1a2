"""A Spark table or file as chunks that executors read with the ordinary reader."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pyspark import RDD
from pyspark.errors import AnalysisException, PySparkRuntimeError
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from corate.data.facts import Facts
from corate.errors import CorateError
from corate.kernels import pool
from corate.reading.formats.delimited import Delimited
from corate.reading.formats.frames import Frame, reading
from corate.reading.formats.sources import locate, partition_types
from corate.reading.formats.streams import Stream
from corate.reading.infer.context import find_context, known_context
from corate.reading.infer.layout import as_sheet
from corate.reading.items.file import ItemsFile
from corate.reading.options import Options
from corate.reading.parse.times import TimeColumn
from corate.reading.reader import choose_columns
from corate.reading.rows.entries import is_log
from corate.reading.table import SAMPLE_ROWS, RowBatch, Table, first_line
from corate.spark.cluster import require_arrow
from corate.spark.tasks import partition_count, per_partition

_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 1 << 20
_JSON = re.compile(rb'\s*[{\[]\s*["{\[]')


@dataclass(frozen=True)
class Layout:
    """How to read any chunk, as the first rows showed."""

    name: str
    roles: dict[str, int]
    options: Options
    is_log: bool
    context: dict[str, int]
    date_digits: int = 0
    header: bytes | None = None  # of delimited text: its first line, or b"" if that is data

    @property
    def wanted(self) -> list[int]:
        """The columns of the roles, and then those of the context."""
        return [*self.roles.values(), *self.context.values()]

    def selected(self) -> "Layout":
        """Return the layout of chunks that hold only the wanted columns."""
        roles = {role: at for at, role in enumerate(self.roles)}
        return replace(self, roles=roles, context={name: at for at, name in enumerate(self.context, len(roles))})

    def selected_names(self) -> list[str]:
        return [*self.roles, *(f"context{number}" for number in range(len(self.context)))]

    def table(self, frame: pl.DataFrame, partition: int, rows_before: int) -> Table | None:
        """Return a chunk's table, which names rows by their place in the partition. Blank lines give None."""

        def place(row: int) -> str:
            return f"{unit} {rows_before + row:,}" + (f" of partition {partition}" if partition else "")

        table: Table
        if self.header is None:
            table = Frame.of(frame, self.name, "Spark")
        else:
            lines = frame.to_series().rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
            if not (text := lines.buffers()[2].to_pybytes()).strip():
                return None
            table = _delimited(self.header + text, self.name, self.options)
            rows_before -= bool(self.header)
        table.date_digits = self.date_digits
        unit = table.unit  # if `place` held the table, its rows would last until garbage is collected
        table.place = place  # type: ignore[method-assign, assignment]
        return table


class Given(NamedTuple):
    """What is known of a source before it is read."""

    options: Options
    items: ItemsFile | None
    facts: Facts | None = None  # of a model that is already fitted, which settle the context


class Opened(NamedTuple):
    chunks: RDD
    layout: Layout
    sample: Table
    roles: dict[str, int]  # in the sample


def _delimited(text: bytes, name: str, options: Options) -> Delimited:
    table = Delimited(Stream.of_bytes(text, name), options)
    if table.notes:
        raise CorateError(f"{name} has lines that are not part of its table, and on Spark every line must be.")
    return table


def _frames(schema: bytes, _: int, batches: Iterator[bytes]) -> Iterator[pl.DataFrame]:
    for first in batches:
        stream, size = [schema, first], len(first)
        while size < _CHUNK_BYTES and (batch := next(batches, None)) is not None:
            stream.append(batch)
            size += len(batch)
        yield pl.read_ipc_stream(b"".join(stream))


def _chunks(frame: DataFrame) -> RDD:
    """Return the rows as Polars frames of bounded size.

    Java makes the Arrow batches as it does for `toArrow`. Through `mapInArrow` they would take several times as long.
    """
    spark = frame.sparkSession
    # As in `DataFrame.rdd`, this wrapper takes the session's SQL settings to the executors.
    with_settings = spark._jvm.org.apache.spark.sql.execution.SQLExecutionRDD  # type: ignore[union-attr]
    encoded = frame._jdf.toArrowBatchRdd(frame._jdf.queryExecution().executedPlan())
    batches = with_settings(encoded, spark._jsparkSession.sessionState().conf()).toJavaRDD()
    schema = frame.limit(0).toArrow().schema.serialize().to_pybytes()
    return per_partition(RDD(batches, spark.sparkContext, NoOpSerializer()), partial(_frames, schema))


def _order_of_dates(table: Table, column: int, options: Options) -> str:
    """Settle day and month once, since chunks that decided for themselves could disagree."""
    column_of_times = TimeColumn(table, column, options)
    column_of_times.add(RowBatch([], 1), table.sample[column])
    times = column_of_times.finish()
    if times.ambiguity:
        raise CorateError(f"Dates in {table.name} could have the day or the month first. Give --dates dmy or mdy.")
    return times.order


def _layout(table: Table, given: Given) -> Layout:
    options, items, fitted = given
    if not table.sample or not len(table.sample[0]):
        raise CorateError(f"{table.name} has no rows of data.")
    if table.odd_shape and not (options.layout or options.columns):
        raise CorateError(f"{table.name} is not a plain table. {table.odd_shape}")
    if as_sheet(table, options):
        raise CorateError(f"On Spark, {table.name} must have a row for each rating. If it has, give --layout long.")
    roles = choose_columns(table, options, items)
    if fitted is not None and options.context is None:
        options = replace(options, context=known_context(table, fitted))
    if "visitor" in roles:  # a visitor's rows may be in any chunk, far from their login
        problem = f"On Spark, the visitors of {table.name} cannot be joined to the accounts that they log in to"
        visitor, account = (table.label(roles[role]) for role in ("visitor", "user"))
        raise CorateError(f"{problem}. Join them first, or give --columns user=NAME as {visitor} or {account}.")
    if "time" in roles and not options.dates:
        options = replace(options, dates=_order_of_dates(table, roles["time"], options))
    date_digits = TimeColumn(table, roles["time"], options).date_digits if "time" in roles else 0
    return Layout(table.name, roles, options, is_log(table, roles), find_context(table, roles, options), date_digits)


def _of_table(frame: DataFrame, name: str, given: Given) -> Opened:
    header, numbered = frame.columns, frame.toDF(*map(str, range(len(frame.columns))))
    sample = pl.DataFrame(numbered.limit(SAMPLE_ROWS).toArrow()).get_columns()
    unnamed = all(re.fullmatch(r"_c?\d+", name) for name in header)
    table = Frame.of_columns(sample, name, "Spark", None if unnamed else header)
    layout = _layout(table, given)
    used = numbered.select(*map(str, layout.wanted)).toDF(*layout.selected_names())
    return Opened(_chunks(used), layout.selected(), table, layout.roles)


def _of_parquet(spark: SparkSession, path: str, given: Given) -> Opened:
    """Executors read files on a shared disk themselves, since Java hands columns over one value at a time."""
    context = spark.sparkContext
    if not os.path.exists(path) or not on_shared_disk(path):
        return _of_table(_opened(spark.read.parquet, path), path, given)
    with reading(path):
        keys = partition_types(list(Path(path).absolute().rglob("*=*/*.parquet"))) or None
        scan = pl.scan_parquet(os.path.abspath(path), glob=False, hidden_file_prefix=(".", "_"), hive_schema=keys)
    table = Frame.of(scan, path, "Parquet")
    layout, rows = _layout(table, given), table.expected_rows
    used = scan.select(pl.nth(at).alias(name) for at, name in zip(layout.wanted, layout.selected_names(), strict=True))
    spans = pool.blocks(rows, -(-rows // partition_count(context, rows)))

    def read(index: int, _: Any) -> Iterator[pl.DataFrame]:
        start, stop = spans[index]
        with reading(path):
            return used[start:stop].collect().iter_slices(_CHUNK_ROWS)

    return Opened(per_partition(context.parallelize([], len(spans)), read), layout.selected(), table, layout.roles)


def _of_text(lines: DataFrame, head: list[bytes], name: str, given: Given) -> Opened:
    """Spark only splits the file into lines, so that fields mean what they do on one machine."""
    encoding, text = given.options.encoding or "utf-8", b"".join(head)
    if encoding.startswith(("utf-16", "utf-32")) or _JSON.match(text):
        raise CorateError(f"Spark cannot read {name} as lines of CSV. Convert it to Parquet, or pass a DataFrame.")
    given = given._replace(options=replace(given.options, encoding=encoding))
    table = _delimited(text, name, given.options)
    layout = _layout(table, given)
    fixed = replace(layout.options, separator=table.separator, header="yes" if table.header else "no")
    layout = replace(layout, options=fixed, header=head[table.header_line - 1] if table.header else b"")
    return Opened(_chunks(lines), layout, table, layout.roles)


def open_source(source: Any, given: Given) -> Opened:
    """Open a Spark DataFrame, or the path of Parquet or delimited text in the active session."""
    require_arrow()
    if type(source).__module__.startswith("pyspark.sql.connect"):
        raise CorateError("corate needs a classic Spark session, not Spark Connect.")
    if isinstance(source, DataFrame):
        return _of_table(source, "the data frame", given)
    if not isinstance(source, str | os.PathLike):
        raise CorateError(f"Give a Spark DataFrame or a path, not a value of type {type(source).__name__}.")
    spark, path = active_session(), os.path.expanduser(source)
    if path.endswith(".parquet"):
        return _of_parquet(spark, path, given)
    line = sql.concat(sql.col("value").cast("binary"), sql.lit(b"\n"))
    lines = _opened(spark.read.text, path).select(line.alias("line"))
    _ensure_one_table(path, given.options)
    head = [bytes(row[0]) for row in lines.head(SAMPLE_ROWS)]
    if head and re.match(rb"PAR1\W", head[0]):
        return _of_parquet(spark, path, given)
    return _of_text(lines, head, path, given)


def _ensure_one_table(path: str, options: Options) -> None:
    """Spark takes all of a folder's files as parts of one table, where one machine may pick the ratings among them."""
    if not os.path.isdir(path):
        return
    try:
        table, items = locate(path, options)
    except CorateError:
        return
    if items or (isinstance(table, Delimited) and len([name for name in os.listdir(path) if name[0] not in "._"]) > 1):
        advice = ", and give the items file with --items" if items else ""
        raise CorateError(f"Spark would read every file in {path} as ratings. Name {table.name} itself{advice}.")


def _opened(read: Callable[[str], DataFrame], path: str) -> DataFrame:
    try:
        return read(path)
    except AnalysisException as error:
        raise CorateError(f"Cannot read {path} on Spark, which takes Parquet and CSV: {first_line(error)}") from error


def on_shared_disk(path: str) -> bool:
    """Whether Spark takes a path as an ordinary file's, which all machines must then see alike."""
    default = active_session().sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS")
    return default.startswith("file:") and not re.match(r"\w\w+:/", path)


def active_session() -> SparkSession:
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        raise CorateError("No Spark session is running. Start one, as with corate.spark.session('local[*]').") from None
