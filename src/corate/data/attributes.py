"""One typed column of the items, indexed so that a filter costs one pass over small integers.

It is plain Python and NumPy, since Polars' threads do not survive a fork.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from math import isnan

import numpy as np
import polars as pl

from corate.arrays import Doubles, Ints, Longs, Mask
from corate.data import cells as cell_text
from corate.data.cells import ColumnType, Parser
from corate.kernels.rows import Rows, starts_of

_SAMPLE = 2000
_DAY = 86_400
# A value that this share of the items have keeps its mask. There can be few such values, and the rest are quick.
_COMMON = 1 / 128
_POINTED = r"^([+-]?[0-9]+)\.([0-9]+)$"
_POINT_AND_THREE_DIGITS = r"\d\.\d{3}(\D|$)"
_DECIMAL_COMMA = r"\d,\d\d?(\D|$)"


def _spread(count: int) -> Ints:
    """Return up to `_SAMPLE` places among `count`, the same ones each time."""
    if count <= _SAMPLE:
        return np.arange(count, dtype=np.int32)
    return np.sort(np.random.default_rng(0).choice(count, _SAMPLE, replace=False)).astype(np.int32)


def _sample_of(cells: pl.Series) -> list[str]:
    filled = cells.drop_nulls()
    return [cell.strip() for cell in filled[_spread(len(filled))].to_list()]


def column_type(cells: pl.Series) -> ColumnType:
    """Tell the type of a text column from a sample, without indexing it."""
    return cell_text.type_of(cells.name, _sample_of(cells))


def pointed_thousands_in(column: pl.Series) -> str | None:
    """Return a cell such as 1.205 that is read as 1205, in a column where no comma says so."""
    cells = column.alias("cells")  # Polars would take a name such as ^size$ for a pattern
    if not cells.str.contains(_POINT_AND_THREE_DIGITS).any() or cells.str.contains(_DECIMAL_COMMA).any():
        return None
    sample = _sample_of(column)
    cell = cell_text.pointed_thousands(sample)
    return cell if cell and cell_text.type_of(column.name, sample) == "number" else None


def with_decimal_mark_of(column: pl.Series, cells: pl.Series) -> pl.Series:
    """Respell new cells for a column with decimal commas, in which 1.299 would be over a thousand."""
    if not cells.str.contains(_POINTED).any():
        return cells
    if not column.str.contains(",", literal=True).any() and not pointed_thousands_in(column):
        return cells
    sample = _sample_of(column)
    if not cell_text.has_decimal_comma(sample) or cell_text.has_decimal_comma(_sample_of(cells)):
        return cells
    return cells.str.replace(_POINTED, "$1,$2") if cell_text.type_of(column.name, sample) == "number" else cells


class Groups:
    """Items grouped by the values that their cells hold, in any letter case."""

    def __init__(self, cells: list[str], codes: Ints, values_of: Callable[[str], Iterable[str]]) -> None:
        self.number_of: dict[str, int] = {}
        self.names: list[str] = []  # each value as it was first spelled
        indices, indptr = [], [0, 0]
        for cell in cells[1:]:
            own = set()
            for value in values_of(cell):
                number = self.number_of.setdefault(value.casefold(), len(self.names))
                if number == len(self.names):
                    self.names.append(value)
                own.add(number)
            indices += sorted(own)
            indptr.append(len(indices))
        self.rows = Rows.of(indptr, indices, np.ones(len(indices)), len(self.names)).take(codes)
        self._masks: dict[int, Mask] = {}

    @cached_property
    def _by_value(self) -> tuple[Longs, np.ndarray]:
        rows = self.rows
        items = rows.row_numbers()[np.argsort(rows.indices, kind="stable")].astype(np.intp)
        return starts_of(np.bincount(rows.indices, minlength=rows.width)), items

    def members(self, values: Iterable[int]) -> Mask:
        """Mark the items that have any of some values, in a new array."""
        indptr, items = self._by_value
        marked = np.zeros(self.rows.height, bool)
        for value in values:
            holders = items[indptr[value] : indptr[value + 1]]
            if len(holders) <= _COMMON * len(marked):
                marked[holders] = True
                continue
            if value not in self._masks:
                mask = np.zeros(len(marked), bool)
                mask[holders] = True
                self._masks[value] = mask
            marked |= self._masks[value]
        return marked


class Attribute:
    """Each distinct cell is read once. `codes` gives each item's cell, and cell 0 is blank."""

    def __init__(self, name: str, code_of: dict[str, int], codes: Ints) -> None:
        self.name, self.codes, self._code_of = name, codes, code_of
        self.cells = list(code_of)

    @staticmethod
    def of(cells: pl.Series) -> "Attribute":
        code_of = {"": 0}
        return Attribute(cells.name, code_of, _encode(cells.to_list(), code_of))

    def changed(self, size: int, items: Ints, cells: list[str | None]) -> "Attribute":
        """Return the column for `size` items, of which some have new cells."""
        code_of, codes = dict(self._code_of), np.pad(self.codes, (0, size - len(self.codes)))
        codes[items] = _encode(cells, code_of)
        return Attribute(self.name, code_of, codes)

    @cached_property
    def _sample(self) -> list[str]:
        filled = self.codes[self.codes > 0]
        return [self.cells[code] for code in filled[_spread(len(filled))].tolist()]

    @cached_property
    def type(self) -> ColumnType:
        return cell_text.type_of(self.name, self._sample)

    @cached_property
    def parsers(self) -> list[Parser]:
        """The ways to read a cell as a number. There are two for dates whose day and month could be swapped."""
        return cell_text.date_parsers(self._sample) if self.type == "date" else [cell_text.number_parser(self._sample)]

    @cached_property
    def _cell_numbers(self) -> Doubles:
        return np.fromiter(map(self.parsers[0], self.cells), np.float64, len(self.cells))

    @property
    def numbers(self) -> Doubles:
        """Each item's number, or its date in epoch seconds. A blank or broken cell is NaN."""
        return self._cell_numbers[self.codes]

    @cached_property
    def has_whole_days(self) -> bool:
        """Whether a column of dates has no time of day."""
        return not (self._cell_numbers % _DAY > 0).any()

    @cached_property
    def _ranked(self) -> tuple[Doubles, np.ndarray]:
        """The distinct numbers in rising order, and each item's place among them. NaN comes after the last."""
        levels = np.unique(self._cell_numbers[~np.isnan(self._cell_numbers)])
        places = np.searchsorted(levels, self._cell_numbers).astype(np.min_scalar_type(len(levels) + 1))
        return levels, places[self.codes]

    def between(self, low: float, high: float) -> Mask:
        """Mark the items whose number is at least `low` and below `high`."""
        levels, places = self._ranked
        first, stop = levels.searchsorted((low, high)).tolist()
        if first == 0:
            return places < stop
        if stop == first + 1:
            return places == first
        marked = places >= first
        if stop < len(levels) or self._lacks_numbers:
            marked &= places < stop
        return marked

    @cached_property
    def _lacks_numbers(self) -> bool:
        levels, places = self._ranked
        return bool((places == len(levels)).any())

    def _parts(self) -> Callable[[str], list[str]]:
        if self.type in ("number", "date", "vector"):
            return lambda cell: [cell]
        return str.split if self.type == "tags" and cell_text.spaces_separate(self._sample) else cell_text.parts_of

    @cached_property
    def groups(self) -> Groups:
        """The items by their tags, or for another type by their one cell."""
        if self.type != "number":
            return Groups(self.cells, self.codes, self._parts() if self.type == "tags" else lambda cell: [cell])
        # 2.5 and 2.50 are one value.
        numbers = dict(zip(self.cells, self._cell_numbers.tolist(), strict=True))
        return Groups(self.cells, self.codes, lambda cell: [cell if isnan(numbers[cell]) else f"{numbers[cell]:.15g}"])

    @property
    def tags(self) -> Rows:
        """Item × value. A blank cell has no value."""
        return self.groups.rows

    @property
    def values(self) -> list[str]:
        """The names of the columns of `tags`."""
        return self.groups.names

    @cached_property
    def _mentions(self) -> Groups:
        parts = self._parts()

        def mentioned(cell: str) -> list[str]:
            values = [cell, *parts(cell)]
            return [*values, *(above for value in values for above in cell_text.ancestors_of(value, self.name))]

        return Groups(self.cells, self.codes, mentioned)

    def having(self, values: list[str]) -> Mask:
        """Mark the items whose cell is, lists or lies under one of some values, in any letter case. "" is a blank."""
        number_of = self._mentions.number_of
        marked = self._mentions.members([number_of[key] for key in map(str.casefold, values) if key in number_of])
        if "" in values:
            marked |= self.codes == 0
        return marked

    def where_cell(self, test: Callable[[str], bool]) -> Mask:
        """Mark the items whose cell passes a test."""
        return np.fromiter(map(test, self.cells), bool, len(self.cells))[self.codes]


def _encode(cells: list[str | None], code_of: dict[str, int]) -> Ints:
    """Return each cell's code, adding new cells to `code_of`."""
    codes = [code_of.setdefault(cell.strip(), len(code_of)) if cell else 0 for cell in cells]
    return np.array(codes, np.int32)
