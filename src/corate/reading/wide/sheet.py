"""A wide sheet, read as the long table that it stands for."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from corate.arrays import Longs
from corate.data.ids import plain_integers
from corate.reading.infer.names import TOTALS, YES_OR_NO
from corate.reading.options import Options
from corate.reading.parse.numbers import is_missing, read_values, zero_is_unrated
from corate.reading.table import RowBatch, Table
from corate.wording import counted, shown

_MOST_CELLS = 1 << 22  # at a time
_TICKS = " If it is a tick, --layout wide --kind events reads each filled cell as an event."


class Sheet(Table):
    """Yields user, item and rating for each cell that holds a rating."""

    def __init__(
        self, table: Table, options: Options, header: list[str] | None, used: list[int], labelled: bool, by_item: bool
    ) -> None:
        """The first of the `used` columns holds ids if the sheet is `labelled`. Without ids, it is numbered."""
        super().__init__(table.name)
        self._table, self._options, self._labelled, self._by_item = table, options, labelled, by_item
        self._columns, kept = used, set(used)
        if labelled and (unused := [at for at, column in enumerate(table.sample) if at not in kept and column.count()]):
            self.notes.append(f"Left out {counted(len(unused), 'column')} before the ratings: {table.labels(unused)}.")
        while header and len(self._columns) > 2 and header[self._columns[-1]].lower() in TOTALS:
            self.notes.append(f"Skipped the column {shown(header[self._columns.pop()])}.")
        self._header_is_a_row = header is not None and table.header is None
        self.unit, self.textual, self.escaped = table.unit, table.textual, table.escaped
        self.header, self.sample = ["", "", ""], [pl.Series(dtype=pl.Null)] * 3
        cells = self._columns[labelled:]
        titles = [header[at] or None for at in cells] if header else map(str, range(len(cells)))
        self._titles = pl.Series(titles, dtype=pl.String)
        if (numbers := plain_integers(self._titles)).count() == self._titles.count():
            self._titles = numbers

    @property
    def form(self) -> str:
        rows, columns = ("item", "user") if self._by_item else ("user", "item")
        numbered = "" if self._labelled or self._table.row_ids is not None else ", numbered from 0,"
        shape = f"a sheet with a row for each {rows}{numbered} and a column for each {columns}"
        ids = f"; {rows}={self._table.label(self._columns[0])}" if self._options.columns else ""
        return f"{self._table.form}; {shape}{ids}"

    def _parts(self) -> Iterator[tuple[pl.Series, list[pl.Series], Longs]]:
        """Yield the ids, cells and lines of a few rows at a time."""
        skip, before = int(self._header_is_a_row), 0
        step = max(_MOST_CELLS // len(self._columns), 1)
        for batch in self._table.batches(self._columns):
            if self._labelled and batch.columns[0].dtype == pl.String:
                totals = batch.columns[0].str.to_lowercase().is_in(TOTALS).fill_null(False).to_numpy(writable=True)
                totals[:skip] = False
                batch = self.skip(batch, totals, "totals row")
            for start in range(skip, len(batch.columns[0]), step):
                columns = [column.slice(start, step) for column in batch.columns]
                lines = batch.lines_of(start + np.arange(len(columns[0])))
                if self._labelled:
                    labels = columns.pop(0)
                elif self._table.row_ids is not None:
                    labels = self._table.row_ids.gather(lines - 1)
                else:
                    labels = pl.Series(before + np.arange(len(lines)) if self.textual else lines - 1)
                before += len(lines)
                yield labels, columns, lines
            skip = 0

    def _ticks(self, cells: pl.Series) -> pl.Series:
        """Any mark is a 1, though 0, no and the markers of a missing value keep their meaning."""
        texts = cells.str.strip_chars().str.to_lowercase()
        numbers = texts.replace(YES_OR_NO).str.replace(",", ".").cast(pl.Float32, strict=False)
        return numbers.fill_null(1).set(is_missing(texts, self._options), None)

    def _read(self, wanted: list[int], types: dict[int, pl.DataType]) -> Iterator[RowBatch]:
        zeros, zero_line = 0, 0
        for labels, columns, lines in self._parts():
            numeric = all(each.dtype.is_numeric() or each.dtype == pl.Boolean for each in columns)
            common = pl.Float32 if numeric else pl.String
            cells = pl.concat([each if each.dtype == common else each.cast(common) for each in columns], rechunk=True)
            row, column = np.nonzero(cells.is_not_null().to_numpy().reshape(len(columns), -1).T)
            cells = cells.gather(column * len(lines) + row)
            if self._options.kind == "events" and not numeric:
                cells = self._ticks(cells)
            values = read_values(self, RowBatch([], lines[row]), cells, self._options, _TICKS)
            rated = ~np.isnan(values)
            if zero_is_unrated(self._options) and (zero := values == 0).any():
                zeros, zero_line = zeros + int(zero.sum()), zero_line or int(lines[row[zero.argmax()]])
                rated &= ~zero
            row, column = row[rated], column[rated]
            titles = self._titles.gather(column)
            if titles.has_nulls():
                at = titles.is_null().arg_true()[0]
                unnamed = self._columns[self._labelled + column[at]] + 1
                raise self.error(int(lines[row[at]]), f"column {unnamed} has a rating, and no name above it.")
            ids = [labels.gather(row), titles]
            triple = [*(reversed(ids) if self._by_item else ids), pl.Series(values[rated])]
            yield RowBatch([triple[at] for at in wanted], lines[row])
        self.notes[:0] = self._table.findings
        if zeros:
            where = f"{counted(zeros, 'cell')} ({self.first(zero_line, zeros)})"
            self.notes.append(f"0 is taken as not rated in {where}; --zero rating overrides.")
