"""Sparse rows: the one matrix format that kernels take."""

from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs, Mask
from corate.imports import IMPORT_LOCK
from corate.kernels import pool
from corate.kernels.counting import Keyed, count_keys, sort_by_key
from corate.kernels.jit import kernel

_BLOCK_ENTRIES = 1 << 18


def for_kernel(values: Any, dtype: Any) -> np.ndarray:
    """Return a contiguous, writable array of one type, copying only if need be."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()


class Rows(NamedTuple):
    """Compressed sparse rows. Every array is contiguous and writable, so each kernel compiles once."""

    indptr: Longs
    indices: Ints
    values: Floats
    width: int

    @staticmethod
    def of(indptr: Any, indices: Any, values: Any, width: int) -> "Rows":
        """Build rows from any arrays, copying only those of another type or layout."""
        return Rows(
            for_kernel(indptr, np.int64), for_kernel(indices, np.int32), for_kernel(values, np.float32), int(width)
        )

    @staticmethod
    def empty(height: int, width: int) -> "Rows":
        return Rows(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), int(width))

    @staticmethod
    def stack(parts: "list[Rows]") -> "Rows":
        if len(parts) == 1:
            return parts[0]
        indptr = starts_of(np.concatenate([part.lengths for part in parts]))
        indices, values = np.concatenate([p.indices for p in parts]), np.concatenate([p.values for p in parts])
        return Rows(indptr, indices, values, parts[0].width)

    @staticmethod
    def side_by_side(parts: "list[Rows]") -> "Rows":
        """Join the columns of matrices of one height."""
        if len(parts) == 1:
            return parts[0]
        indptr, width = starts_of(np.sum([part.lengths for part in parts], axis=0)), 0
        indices, values, ends = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), indptr[:-1].copy()
        for part in parts:
            places = np.arange(part.size) + np.repeat(ends - part.indptr[:-1], part.lengths)
            indices[places], values[places] = part.indices + width, part.values
            ends += part.lengths
            width += part.width
        return Rows(indptr, indices, values, width)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def size(self) -> int:
        return len(self.indices)

    @property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    def row_numbers(self) -> Ints:
        """Return the row of each entry."""
        return np.arange(self.height, dtype=np.int32).repeat(self.lengths)

    def places(self) -> Longs:
        """Return the place of each entry in its row."""
        return np.arange(self.size) - self.indptr[:-1].repeat(self.lengths)

    def with_values(self, values: np.ndarray) -> "Rows":
        return Rows(self.indptr, self.indices, for_kernel(values, np.float32), self.width)

    def slice(self, start: int, stop: int) -> "Rows":
        """Return consecutive rows as a view."""
        indptr = self.indptr[start : stop + 1]
        first, last = indptr[0], indptr[-1]
        return Rows(indptr - first, self.indices[first:last], self.values[first:last], self.width)

    def entries_of(self, rows: np.ndarray) -> tuple[Longs, Longs]:
        """Return the indptr of the given rows put together, and the position of each of their entries."""
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = starts_of(lengths)
        return indptr, np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], lengths)

    def take(self, rows: np.ndarray) -> "Rows":
        indptr, entries = self.entries_of(rows)
        return Rows(indptr, self.indices[entries], self.values[entries], self.width)

    def keep(self, entries: Mask) -> "Rows":
        """Return the same rows with only the marked entries."""
        [kept] = entries.nonzero()
        return Rows(kept.searchsorted(self.indptr), self.indices[kept], self.values[kept], self.width)

    def sums(self, row_shift: Doubles | None = None, column_shift: Doubles | None = None) -> tuple[Doubles, Doubles]:
        """Return each row's Σd and Σd², where d is a value less its row's and its column's shift."""
        none = np.empty(0)
        shifts = (none if row_shift is None else row_shift, none if column_shift is None else column_shift)
        totals, squared = np.empty(self.height), np.empty(self.height)
        pool.run(lambda start, stop: _sum_rows(self, *shifts, start, stop, totals, squared), self.blocks())
        return totals, squared

    def column_lengths(self) -> Longs:
        return count_keys(Keyed(self.indptr, np.arange(self.height, dtype=np.int32), self.indices, self.width))

    def used_columns(self) -> Ints:
        """Return the columns that have an entry."""
        return self.indices if self.height == 1 else np.flatnonzero(self.column_lengths()).astype(np.int32)

    def blocks(self, entries: int = _BLOCK_ENTRIES) -> list[pool.Block]:
        return [(0, 1)] if len(self.indptr) == 2 else pool.balanced(self.indptr, entries)

    def transpose(self, rows: Ints | None = None) -> "Rows":
        """Swap the axes. Given `rows`, only they are taken, numbered by their place in it."""
        chosen = np.arange(self.height, dtype=np.int32) if rows is None else rows
        keyed = Keyed(self.indptr, chosen, self.indices, self.width)
        indptr, indices, values = sort_by_key(keyed, self.values.view(np.int32), by_row=True)
        return Rows(indptr, indices, values.view(np.float32), len(chosen))

    def to_scipy(self) -> Any:
        """Return a SciPy view of the same entries."""
        with IMPORT_LOCK:
            from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32) if self.size < 2**31 else self.indptr
        return csr_array((self.values, self.indices, indptr), shape=(self.height, self.width))

    def to_dense(self) -> Floats:
        dense = np.zeros((self.height, self.width), np.float32)
        dense[self.row_numbers(), self.indices] = self.values
        return dense


def spread(rows: Rows, numbers: np.ndarray, height: int) -> Rows:
    """Put the rows at rising `numbers` among `height` rows, of which the others are empty."""
    return rows._replace(indptr=rows.indptr[np.searchsorted(numbers, np.arange(height + 1))])


def first_columns(rows: Rows, count: int) -> Rows:
    """Return the rows with `count` columns."""
    if rows.size and rows.indices.max() >= count:
        rows = rows.keep(rows.indices < count)
    return Rows(rows.indptr, rows.indices, rows.values, count)


def joined_rows(tables: list[Rows], width: int) -> Rows:
    """Return each row's entries from tables of one height, in which a column may then recur."""
    filled = [table for table in tables if table.size] or tables[:1]
    joined = filled[0] if len(filled) == 1 else Rows.side_by_side([table._replace(width=0) for table in filled])
    return Rows(joined.indptr, joined.indices, joined.values, width)


def starts_of(lengths: np.ndarray) -> Longs:
    """Return the indptr of rows with these lengths."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=indptr[1:])
    return indptr


@kernel
def _sum_rows(
    rows: Rows, row_shift: Doubles, column_shift: Doubles, start: int, stop: int, totals: Doubles, squared: Doubles
) -> None:
    for row in range(start, stop):
        shift = row_shift[row] if len(row_shift) else 0.0
        total = squares = 0.0
        for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            gap = rows.values[at] - shift
            if len(column_shift):
                gap -= column_shift[np.uint32(rows.indices[at])]
            total += gap
            squares += gap * gap
        totals[row], squared[row] = total, squares
