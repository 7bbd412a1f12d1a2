"""The one shape that every source takes: columns by position, read in batches that know their lines."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Longs, Mask
from corate.errors import CorateError
from corate.reading.infer.names import NO_ID
from corate.wording import counted, shown

SAMPLE_ROWS = 1000
_ENOUGH_ROWS = 1 << 22
_HEADER_CHECKED = 8  # columns that tell a repeated header
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def on_all_cores(column: pl.Series, change: pl.Expr) -> pl.Series:
    """Apply an expression to a column. Polars shares out the rows of a query, but not those of a column's method."""
    return column.to_frame().lazy().select(change).collect().to_series()


def joined(parts: list[np.ndarray], dtype: type) -> np.ndarray:
    """Return the batches of a column as one array, and empty their list to free them."""
    whole: np.ndarray = np.concatenate([np.empty(0, dtype), *parts], dtype=dtype, casting="unsafe")
    parts.clear()
    return whole


class RowBatch(NamedTuple):
    columns: list[pl.Series]
    lines: int | Longs  # the line of the first row, if the others follow it one by one; else that of each

    def lines_of(self, rows: Longs) -> Longs:
        return rows + self.lines if isinstance(self.lines, int) else self.lines[rows]

    def line(self, row: int) -> int:
        return int(self.lines_of(np.array([row]))[0])

    def keep(self, rows: Mask) -> "RowBatch":
        return RowBatch([column.filter(rows) for column in self.columns], self.lines_of(np.flatnonzero(rows)))


class Lines:
    """The line of each row that was read, kept without a number for each."""

    def __init__(self) -> None:
        self.rows = 0
        self._starts: list[int] = []
        self._batches: list[RowBatch] = []

    def add(self, batch: RowBatch) -> None:
        self._starts.append(self.rows)
        self._batches.append(RowBatch([], batch.lines))
        self.rows += len(batch.columns[0])

    def of(self, row: int) -> int:
        part = bisect_right(self._starts, row) - 1
        return self._batches[part].line(row - self._starts[part])


class Table(ABC):
    """Rows from any source. Before they are read, the header and a sample say what the columns hold."""

    name: str
    header: list[str] | None
    sample: list[pl.Series]  # the first rows of each column; an empty cell is null
    header_line = 0  # where the header had to be looked for
    expected_rows = 0
    row_ids: pl.Series | None = None  # of a frame that keeps them beside its columns
    zoned_columns: tuple[int, ...] = ()  # typed columns of times that had a zone, and are now in UTC
    unit = "line"
    odd_shape = ""  # what is wrong with the table as a whole; an error in one row then gives this as its advice
    textual = True  # the source has no types, so a column of plain integers is integer
    escaped = False  # it may carry the apostrophes that keep a spreadsheet from running text
    date_digits: int | None = None  # of dates with no separators, if that was settled for a larger table

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: list[str] = []  # about the source as a whole
        self._skipped: dict[str, tuple[int, int]] = {}

    @property
    @abstractmethod
    def form(self) -> str:
        """How the source was understood, in a few words."""

    @property
    def names(self) -> list[str]:
        """The header, unless it only numbers the columns, as pandas does where it has no names."""
        header = self.header or []
        return [] if header == list(map(str, range(len(header)))) else header

    @abstractmethod
    def _read(self, wanted: list[int], types: dict[int, pl.DataType]) -> Iterator[RowBatch]:
        """Yield the wanted columns. `types` says which may be parsed as numbers; a signed integer is an id."""

    def batches(self, wanted: list[int], types: dict[int, pl.DataType] | None = None) -> Iterator[RowBatch]:
        """Yield the wanted columns, without empty rows and without repeats of the header."""
        self._skipped = {}
        for batch in self._read(wanted, types or {}):
            if all(column.has_nulls() for column in batch.columns):
                empty = np.logical_and.reduce([column.is_null().to_numpy() for column in batch.columns])
                batch = self.skip(batch, empty, "empty row")
            if self.textual and self.header and len(wanted) > 1 and all(c.dtype == pl.String for c in batch.columns):
                batch = self._skip_headers(batch, self.header, wanted)
            if len(batch.columns[0]):
                yield batch

    @property
    def outgrows_sample(self) -> bool:
        return self.expected_rows > len(self.sample[0]) + 1

    def fullness(self, column: int) -> float:
        """Return the share of a column's cells that are filled, in the first few million rows."""
        rows = blanks = 0
        for batch in self._read([column], {}):
            cells = batch.columns[0]
            is_text = cells.dtype == pl.String
            blank = cells.str.to_lowercase().is_in(list(NO_ID)).fill_null(True) if is_text else cells.is_null()
            rows, blanks = rows + len(cells), blanks + int(blank.sum())
            if rows > _ENOUGH_ROWS:
                break
        return 1 - blanks / max(rows, 1)

    def skip(self, batch: RowBatch, rows: Mask, what: str) -> RowBatch:
        if not rows.any():
            return batch
        count, line = self._skipped.get(what, (0, batch.line(int(rows.argmax()))))
        self._skipped[what] = (count + int(rows.sum()), line)
        return batch.keep(~rows)

    def _skip_headers(self, batch: RowBatch, header: list[str], wanted: list[int]) -> RowBatch:
        named = [(column, header[at]) for column, at in zip(batch.columns, wanted, strict=True) if header[at]]
        named = named[:_HEADER_CHECKED]
        if len(named) < 2:
            return batch
        spellings = {each for name in header[:100] for each in (name, name.lower(), name.upper(), name.title())}
        spellings |= {name for _, name in named}
        rows = named[0][0].is_in(list(spellings)).fill_null(False).arg_true().to_numpy()
        same, similar = np.ones((2, len(rows)), bool)
        for column, name in named if len(rows) else []:
            same &= column.gather(rows).str.to_lowercase().eq_missing(name.lower()).to_numpy()
            similar &= column.gather(rows).is_in(list(spellings)).fill_null(False).to_numpy()
        if (moved := rows[similar & ~same]).size and len({column[int(moved[0])] for column, _ in named}) == len(named):
            raise self.error(batch.line(int(moved[0])), "the header is repeated with its columns in another order.")
        repeats = np.zeros(len(batch.columns[0]), bool)
        repeats[rows[same]] = True
        return self.skip(batch, repeats, "repeated header")

    @property
    def skipped(self) -> Counter[str]:
        return Counter({what: count for what, (count, _) in self._skipped.items()})

    @property
    def findings(self) -> list[str]:
        """What reading passed over."""
        skipped = [f"Skipped {counted(n, what)} ({self.first(line, n)})." for what, (n, line) in self._skipped.items()]
        return self.notes + skipped

    def place(self, line: int) -> str:
        return f"{self.unit} {line}"

    def first(self, line: int, count: int) -> str:
        return f"first at {self.place(line)}" if count > 1 else self.place(line)

    def error(self, line: int, problem: str) -> CorateError:
        return CorateError(f"{self.name}, {self.place(line)}: {problem}")

    def label(self, column: int) -> str:
        """Name a column in a message."""
        return shown(self.header[column]) if self.header and self.header[column] else f"column {column + 1}"

    def labels(self, columns: list[int]) -> str:
        """Name the first few of some columns."""
        return ", ".join(map(self.label, columns[:4])) + (f" and {len(columns) - 4} more" if len(columns) > 4 else "")
