"""Tables whose columns have types: data frames, Python rows, Parquet and JSON."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import polars as pl

from corate import limits
from corate.data.ids import id_text, valid_text
from corate.errors import CorateError
from corate.reading.formats.streams import Stream
from corate.reading.formats.text import Parsed, Text, occurrences
from corate.reading.infer import names
from corate.reading.table import SAMPLE_ROWS, RowBatch, Table, first_line
from corate.wording import shown

_BATCH_ROWS = 1 << 20
_KEYS_LOOKED_AT = 30
_VALUE_KEY = r'(?i)"\w*(rating|score|stars|overall|quantity|qty|count|plays)"\s*:'


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a parser's failure as the source's fault."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise CorateError(f"Cannot read {name}: {first_line(error)}") from error


def _zoned_columns(frame: pl.DataFrame | pl.LazyFrame) -> dict[int, pl.Datetime]:
    dtypes = enumerate(frame.collect_schema().dtypes())
    return {at: dtype for at, dtype in dtypes if isinstance(dtype, pl.Datetime) and dtype.time_zone}


def _in_utc(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
    zoned = [pl.nth(at).to_physical().cast(pl.Datetime(dtype.time_unit)) for at, dtype in _zoned_columns(frame).items()]
    return frame.with_columns(zoned) if zoned else frame


class Frame(Table):
    unit, textual = "row", False

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, name: str, form: str, header: list[str] | None) -> None:
        super().__init__(name)
        with reading(name):
            # Columns go by number, since Polars takes a name such as ^size$ for a pattern.
            numbers = {old: str(at) for at, old in enumerate(frame.collect_schema())}
            self.zoned_columns = tuple(_zoned_columns(frame))
            self._frame = frame = _in_utc(frame.rename(numbers))
            self._form, self.header = form, header
            self.sample = frame.head(SAMPLE_ROWS).lazy().collect().get_columns()
            self.expected_rows = frame.lazy().select(pl.len()).collect().item()

    @property
    def form(self) -> str:
        return self._form

    @staticmethod
    def of(frame: pl.DataFrame | pl.LazyFrame, name: str, form: str) -> "Frame":
        with reading(name):
            header = frame.collect_schema().names()
        unnamed = header == [f"column_{at}" for at in range(len(header))]
        return Frame(frame, name, form, None if unnamed else header)

    @staticmethod
    def of_columns(columns: Iterable[pl.Series], name: str, form: str, header: list[str] | None) -> "Frame":
        return Frame(pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)]), name, form, header)

    def _read(self, wanted: list[int], types: dict[int, pl.DataType]) -> Iterator[RowBatch]:
        chosen, row = self._frame.select(pl.nth(wanted)), 1
        with reading(self.name):
            lazy = isinstance(chosen, pl.LazyFrame) and self.expected_rows > _BATCH_ROWS
            parts = (
                chosen.lazy().collect_batches(chunk_size=_BATCH_ROWS)
                if lazy
                else chosen.lazy().collect().iter_slices(_BATCH_ROWS)
            )
            for part in parts:
                yield RowBatch(part.get_columns(), row)
                row += len(part)


def _plain_number(value: Decimal) -> int | float:
    """A database's decimals may have more digits than Polars holds, or be NaN."""
    return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)


def series_of(values: Any) -> pl.Series:
    """Make a column of Python values. Where their types are mixed it is text."""
    if isinstance(next((value for value in values if value is not None), None), Decimal):
        values = [_plain_number(value) if isinstance(value, Decimal) else value for value in values]
    for dtype in (None, pl.Float64):
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            exact = dtype is None or all(isinstance(v, float | None) or abs(v) < 2**53 for v in values)
            if exact and (column := pl.Series(values=values, dtype=dtype)).dtype != pl.Object:
                return column
    texts = [None if value is None or value != value else id_text(value) for value in values]
    return pl.Series([text and valid_text(text) for text in texts], dtype=pl.String)


def _from_pandas(frame: Any) -> Frame:
    def convert(column: Any) -> pl.Series:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
            return pl.Series(column.to_numpy(), nan_to_null=True)
        with suppress(
            ImportError, TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError
        ):
            if column.dtype != object:
                return pl.Series(pl.from_pandas(column))
        return series_of(column.astype(object).where(column.notna(), None).tolist())

    header = [str(name[-1] if isinstance(name, tuple) else name) for name in frame.columns]
    columns = [convert(frame.iloc[:, at]) for at in range(len(header))]
    index = frame.index
    # An index holds ids if it has a name or is not row numbers; a pivot names the axis of its columns.
    if any(index.names) or frame.columns.name or (index.nlevels == 1 and index.dtype.kind == "O"):
        header = [str(name or "") for name in index.names] + header
        columns = [convert(index.get_level_values(at).to_series()) for at in range(index.nlevels)] + columns
        table = Frame.of_columns(columns, "the data frame", "pandas", header)
    else:
        table = Frame.of_columns(columns, "the data frame", "pandas", header)
        table.row_ids = convert(index.to_series()) if index.nlevels == 1 else None
    return table


def _from_rows(rows: list[Any], name: str) -> Frame:
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        columns = (series_of([row.get(key) for row in rows]) for key in keys)
        return Frame.of_columns(columns, name, "records with keys", list(map(str, keys)))
    rows = [row if isinstance(row, tuple | list | np.ndarray) else (row,) for row in rows]
    fields = list(getattr(rows[0], "_fields", ())) if rows else []
    return Frame.of_columns((series_of(list(column)) for column in zip_longest(*rows)), name, "rows", fields or None)


def _names_ids(keys: Iterable[Any]) -> bool:
    """Say whether keys are those of a user and an item column, and not ids themselves."""
    return {"user", "item"} <= set().union(*(names.roles_of(str(key), 1) for key in islice(keys, _KEYS_LOOKED_AT)))


def _tables_in(source: Mapping[Any, Any]) -> list[list[Any]]:
    return [each for each in source.values() if isinstance(each, list) and each and isinstance(each[0], Mapping)]


def _from_mapping(source: Mapping[Any, Any], name: str) -> Frame:
    if len(tables := _tables_in(source)) == 1 and not _names_ids(source):  # the answer of a web service
        return _from_rows(tables[0], name)
    if all(isinstance(each, Mapping) for each in source.values()):
        if _names_ids(source):  # pandas writes {column: {row: value}}
            labels = dict.fromkeys(label for column in source.values() for label in column)
            return _from_mapping({key: list(map(column.get, labels)) for key, column in source.items()}, name)
        if _names_ids(next(iter(source.values()), ())):
            return _from_rows(list(source.values()), name)
        rows = [(user, item, rating) for user, rated in source.items() for item, rating in rated.items()]
        return _from_rows(rows, name)
    if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in source.values()):
        raise CorateError(f"{name} must hold a list for each column, or {{item: rating}} for each user.")
    columns = [series_of(each if isinstance(each, np.ndarray) else list(each)) for each in source.values()]
    if len({len(column) for column in columns}) > 1:
        raise CorateError(f"The columns of {name} differ in length.")
    return Frame.of_columns(columns, name, "columns", list(map(str, source)))


def from_object(source: Any, name: str = "the data") -> Table:
    library = type(source).__module__.partition(".")[0]
    if isinstance(source, pl.DataFrame | pl.LazyFrame | pl.Series):
        return Frame.of(source.to_frame() if isinstance(source, pl.Series) else source, "the data frame", "Polars")
    if library == "pandas":
        return _from_pandas(source.to_frame() if source.ndim == 1 else source)
    if library == "pyspark":
        raise CorateError("A Spark data frame is read by corate.spark. To read it here, call its toArrow().")
    if hasattr(source, "__arrow_c_stream__") or (isinstance(source, np.ndarray) and source.dtype.names):
        with reading("the table"):
            return Frame.of(pl.DataFrame(source), "the table", "NumPy" if library == "numpy" else "Arrow")
    if isinstance(source, Mapping):
        return _from_mapping(source, name)
    if isinstance(source, Iterable) and not isinstance(source, str) and getattr(source, "shape", None) != ():
        return _from_rows(source.tolist() if isinstance(source, np.ndarray) else list(source), name)
    raise CorateError(f"Cannot read a table from a value of type {type(source).__name__}.")


def _is_row(line: bytes) -> bool:
    """Tell the first of JSON Lines from a whole document on one line, which holds its rows or its columns."""
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return False
    wraps_rows = not _names_ids(found) and any(_names_ids(table[0]) for table in _tables_in(found))
    return not wraps_rows and not all(isinstance(value, dict | list) for value in found.values())


def from_json(stream: Stream, encoding: str | None) -> Table:
    """Read JSON Lines, or one JSON document."""
    text = Text(stream, encoding)
    with stream.open() as file:
        is_one_long_line = len(file.readline(limits.LONGEST_ROW)) == limits.LONGEST_ROW
    opening = stream.head(1 << 16).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    if opening.startswith(b"{") and not is_one_long_line:
        first = next(text.blocks(size=1 << 17)).strip().split(b"\n")
        if _is_row(first[0]):
            return JsonLines(text, first)
    data = stream.whole()
    limits.ensure_memory(12 * len(data), f"Reading {stream.name}", "JSON Lines, CSV and Parquet need far less.")
    try:
        table = from_object(json.loads(data.decode(text.encoding) if text.encoding else data), stream.name)
    except (ValueError, RecursionError) as error:
        raise CorateError(f"{stream.name} is not valid JSON: {first_line(error)}.") from None
    table.textual = True
    return table


def _late_value_keys(text: Text) -> Iterator[str]:
    """Yield the key of a rating or a count from anywhere in JSON Lines, whose first lines may all be without one."""
    for block in text.blocks():
        found = pl.Series([block.decode()]).str.extract_all(_VALUE_KEY)[0].unique(maintain_order=True)
        if keys := [key for each in found if names.says_kind(key := each.split('"')[1])]:
            yield from keys
            return


class JsonLines(Table):
    form = "JSON Lines"

    def __init__(self, text: Text, first_lines: list[bytes]) -> None:
        super().__init__(text.stream.name)
        self._text = text
        keys: dict[str, None] = {}
        for line in islice(first_lines, SAMPLE_ROWS):
            with suppress(ValueError, TypeError, RecursionError):  # named with its line when it is parsed
                keys |= dict.fromkeys(json.loads(line).keys() if line.lstrip().startswith(b"{") else ())
        if not any(names.roles_of(key, 2) & {"rating"} for key in keys):
            keys |= dict.fromkeys(_late_value_keys(text))
        self.header = [valid_text(key) for key in keys]
        self._keys = self.header
        block = next(text.blocks(size=1 << 17))
        (first,) = self._batches([block], list(range(len(keys))))
        self.sample = [column.head(SAMPLE_ROWS) for column in first.columns]
        self.expected_rows = text.stream.size * len(first_lines) // len(block)

    def _batches(self, blocks: Iterable[bytes], wanted: list[int]) -> Iterator[RowBatch]:
        keys = [self._keys[at] for at in wanted]
        return self._text.parse(blocks, 1, partial(self._parse, keys), partial(self._parse_slowly, keys))

    @staticmethod
    def _parse(keys: list[str], block: bytes) -> Parsed:
        count = occurrences(block, "\n")
        with suppress(pl.exceptions.PolarsError, OSError):
            if len(frame := pl.read_ndjson(block, schema=dict.fromkeys(keys, pl.String))) == count:
                return count, frame.get_columns()
        return count, None

    def _parse_slowly(self, keys: list[str], block: bytes, line: int) -> RowBatch:
        numbered = [(number, each) for number, each in enumerate(block.split(b"\n"), line) if each.strip()]
        rows = [self._object(*each) for each in numbered]
        columns = [series_of([row.get(key) for row in rows]) for key in keys]
        return RowBatch(columns, np.array([number for number, _ in numbered], np.int64))

    def _object(self, number: int, line: bytes) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line), dict):
                return row
        raise self.error(number, f"{shown(line.decode())} is not a JSON object.")

    def _read(self, wanted: list[int], types: dict[int, pl.DataType]) -> Iterator[RowBatch]:
        return self._batches(self._text.blocks(), wanted)
