"""Every item under one number: those with events first, then those that only a catalogue or a live change names."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data.attributes import Attribute, column_type, with_decimal_mark_of
from corate.data.ids import Ids, id_text, with_more_ids
from corate.data.later_log import NewIds
from corate.data.stock import AVAILABLE, StockColumn, is_understood, says_sold_out, stock_columns, waiver_of_amounts
from corate.errors import CorateError, unknown

__all__ = ["AVAILABLE", "Attribute", "Items", "column_type"]

_STOCK_SAMPLE = 50  # cells


class Items:
    """Ids, titles and typed attributes. It never changes; `with_table` returns another."""

    def __init__(self, rated: Ids, table: pl.DataFrame | None) -> None:
        """`table` has the text columns `item`, any `title`, and the rest. Row i describes item i."""
        self.rated, self.table = rated, table
        self._columns: dict[str, pl.Series] = {} if table is None else {column.name: column for column in table}
        self.titles = self._columns.get("title")
        self._attributes: dict[str, Attribute] = {}

    def __len__(self) -> int:
        return len(self.rated) if self.table is None else len(self.table)

    @property
    def columns(self) -> list[str]:
        """The names of the attributes, other than the id and the title."""
        return [name for name in self._columns if name not in ("item", "title")]

    @property
    def catalogued(self) -> "Items":
        """These items without those that only later events name."""
        return self

    def with_later(self, new: NewIds) -> "Items":
        """Return the catalogued items, followed by some that later events have brought."""
        return _WithLater(self.catalogued, new) if new.runs else self.catalogued

    @cached_property
    def _unrated(self) -> dict[str, int]:
        """The number of each item that has no events, by id."""
        first = len(self.rated)
        ids = self._columns["item"].slice(first).to_list() if len(self) > first else []
        return dict(zip(ids, range(first, len(self)), strict=True))

    def find(self, wanted: object) -> int:
        """Return an id's number, or -1."""
        number = self.rated.find(wanted)
        return number if number >= 0 else self._unrated.get(id_text(wanted), -1)

    def find_all(self, wanted: pl.Series) -> Ints:
        numbers = self.rated.find_all(wanted)
        if len(self) > len(self.rated) and (lost := np.flatnonzero(numbers < 0)).size:
            numbers[lost] = [self._unrated.get(id_text(one), -1) for one in wanted[lost].to_list()]
        return numbers

    def id_text(self, number: int) -> str:
        return str(self.rated.values[number]) if self.table is None else self._columns["item"][number]

    def title(self, number: int) -> str | None:
        return None if self.titles is None else self.titles[number]

    def label(self, number: int) -> str:
        """Return an item's title, or else its id."""
        return self.title(number) or self.id_text(number)

    @cached_property
    def ids(self) -> Ids:
        """Every item's id, for `take`. They have the type of the rated ids if they all can, and else are text."""
        if len(self) == len(self.rated):
            return self.rated
        if self.rated.values.dtype.is_integer():
            return Ids(with_more_ids(self.rated.values, list(self._unrated)))
        return Ids(self._columns["item"])

    def _spelled(self, name: str) -> str | None:
        """Return a column's name as the table spells it."""
        if name in self._columns:
            return name
        return next((each for each in self._columns if each.casefold() == name.casefold()), None)

    def attribute(self, name: str) -> Attribute:
        """Return a typed column, named in any letter case."""
        if name in self._attributes:
            return self._attributes[name]
        if self.table is None:
            raise CorateError("Filtering by a column needs an items file (--items).")
        if (spelled := self._spelled(name)) is None:
            raise CorateError(f"{unknown('item column', name, self._columns)} An items file (--items) can add more.")
        if spelled not in self._attributes:
            self._attributes[spelled] = Attribute.of(self._columns[spelled])
        return self._attributes[spelled]

    @cached_property
    def _stock_columns(self) -> list[StockColumn]:
        names = [name for name in self.columns if name.casefold() != AVAILABLE]
        return stock_columns((name, _first_cells(self._columns[name])) for name in names)

    def _sold_at_any_amount(self) -> Mask:
        """Mark the items whose stock is not counted, and those that can be ordered ahead of it."""
        marked = np.zeros(len(self), bool)
        for name in self.columns:
            if waives := waiver_of_amounts(name):
                attribute = self.attribute(name)
                marked |= np.where(attribute.codes > 0, attribute.where_cell(waives), waives(""))
        return marked

    def unknown_stock_cells(self) -> dict[str, list[str]]:
        """Return the values that are not understood, for each column that says outright what is in stock."""
        names = [column.name for column in self._stock_columns if not column.is_amount and not column.is_listing]
        names += [name for name in self.columns if name.casefold() == AVAILABLE]
        found = {name: [cell for cell in self.attribute(name).cells if not is_understood(cell)] for name in names}
        return {name: cells for name, cells in found.items() if cells}

    @cached_property
    def sold_out_by(self) -> dict[str, Mask]:
        """The items that each column about stock rules out, other than `available`."""
        marked = {}
        for column in self._stock_columns:
            attribute = self.attribute(column.name)
            sold_out = attribute.where_cell(column.rules_out)
            # A shop that does not keep such a column writes 0 or "draft" everywhere.
            is_everywhere = sold_out[attribute.codes > 0].all() and sold_out.mean() > 0.5
            if is_everywhere and (column.is_amount or column.is_listing):
                continue
            marked[column.name] = sold_out & ~self._sold_at_any_amount() if column.is_amount else sold_out
        return marked

    @cached_property
    def available(self) -> Mask | None:
        """The items that can be sold, or None if that is all of them. A filled `available` cell has the last word."""
        sold_out = np.zeros(len(self), bool)
        for mask in self.sold_out_by.values():
            sold_out |= mask
        if self._spelled(AVAILABLE) is not None:
            said = self.attribute(AVAILABLE)
            sold_out = np.where(said.codes > 0, said.where_cell(says_sold_out), sold_out)
        return ~sold_out if sold_out.any() else None

    def with_table(self, changes: pl.DataFrame) -> tuple["Items", dict[str, Ints]]:
        """Add and change items, given as text columns with distinct ids in `item`. Every item keeps its number.

        Columns and items that `changes` lacks stay as they are. Also return the changed items of each column.
        """
        columns = self._columns or {"item": self.ids.values.cast(pl.String).alias("item")}
        numbers = self.find_all(changes["item"])
        new = np.flatnonzero(numbers < 0)
        numbers[new] = len(self) + np.arange(len(new))
        size = len(self) + len(new)
        # Polars takes a name such as ^size$ for a pattern, so the cells go without their names here.
        columns = {name: cells.alias("") for name, cells in columns.items()}
        if len(new):
            columns = {name: cells.extend_constant(None, len(new)) for name, cells in columns.items()}
        changed: dict[str, Ints] = {}
        for given in changes:
            name = self._spelled(given.name) or given.name
            old = columns.setdefault(name, pl.Series([None], dtype=pl.String).new_from_index(0, size))
            cells = given.alias("") if name in ("item", "title") else with_decimal_mark_of(old, given.alias(""))
            places = new if name == "item" else np.flatnonzero(old[numbers].ne_missing(cells).to_numpy())
            if len(places):
                places = places[np.argsort(numbers[places])]
                changed[name] = numbers[places]
                columns[name] = old.clone().scatter(changed[name], cells[places])
        first = [name for name in ("item", "title") if name in columns]
        items = Items(self.rated, pl.DataFrame({name: columns[name].rechunk() for name in [*first, *columns]}))
        if "title" not in changed and not len(new):
            items.titles = self.titles
        items._inherit(self, changed)
        return items, changed

    def _inherit(self, old: "Items", changed: dict[str, Ints]) -> None:
        """Take over what was worked out for the items before a change, so that a small change costs little."""
        added = changed.get("item", np.zeros(0, np.int32))
        self._unrated = old._unrated
        if len(added):
            self._unrated = old._unrated | {self.id_text(number): number for number in added.tolist()}
        for name, attribute in list(old._attributes.items()):
            if name in changed or len(added):
                numbers = changed.get(name, added[:0])
                attribute = attribute.changed(len(self), numbers, self._columns[name][numbers].to_list())
            self._attributes[name] = attribute

    def completed(self, rows: list[dict[str, Any]]) -> pl.DataFrame:
        """Turn partial changes into a table for `with_table`. A key that is left out keeps its cell."""
        merged: dict[str, dict[str, str | None]] = {}
        for row in rows:
            if row.get("item") is None or not (item := id_text(row["item"])):
                raise CorateError("Each change of an item needs the item's id, as 'item'.")
            cells = {self._spelled(name) or name: as_cell(value) for name, value in row.items()}
            merged.setdefault(item, {}).update(cells | {"item": item})
        names = list(dict.fromkeys(["item", *(name for cells in merged.values() for name in cells)]))
        for item, cells in merged.items():
            if (number := self.find(item)) >= 0:
                cells |= {name: self._columns[name][number] for name in self._columns.keys() & names - cells.keys()}
        columns = {name: [cells.get(name) for cells in merged.values()] for name in names}
        return pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))


def _first_cells(column: pl.Series) -> list[str]:
    return [cell for cell in column.slice(0, _STOCK_SAMPLE).to_list() if cell]


class _WithLater(Items):
    """Items followed by some that have only an id. A column is extended when a question first needs it."""

    def __init__(self, catalogued: Items, new: NewIds) -> None:
        self.rated, self._catalogued, self._new = catalogued.rated, catalogued, new
        self._attributes = {}

    def __len__(self) -> int:
        return self._new.stop

    @property
    def catalogued(self) -> Items:
        return self._catalogued

    @cached_property
    def _new_ids(self) -> list[str]:
        return [text for text in self._new.texts() if text is not None]

    @cached_property
    def _columns(self) -> dict[str, pl.Series]:  # type: ignore[override]
        def extended(cells: pl.Series) -> pl.Series:
            more = self._new_ids if cells.name == "item" else [None] * len(self._new_ids)
            return pl.concat([cells, pl.Series(cells.name, more, pl.String)], rechunk=False)

        return {name: extended(cells) for name, cells in self._catalogued._columns.items()}

    @cached_property
    def table(self) -> pl.DataFrame | None:  # type: ignore[override]
        return pl.DataFrame(list(self._columns.values())) if self._columns else None

    @cached_property
    def titles(self) -> pl.Series | None:  # type: ignore[override]
        return self._columns.get("title")

    @cached_property
    def ids(self) -> Ids:
        return Ids(with_more_ids(self._catalogued.ids.values, self._new_ids))

    @cached_property
    def _unrated(self) -> dict[str, int]:
        return self._catalogued._unrated | dict(zip(self._new_ids, range(self._new.first, len(self)), strict=True))

    @cached_property
    def available(self) -> Mask | None:
        marked = self._catalogued.available
        return None if marked is None else np.pad(marked, (0, len(self) - len(marked)), constant_values=True)

    def find(self, wanted: object) -> int:
        number = self._catalogued.find(wanted)
        return number if number >= 0 else self._new.find(self.rated.spelling(wanted))

    def id_text(self, number: int) -> str:
        first = self._new.first
        return self._catalogued.id_text(number) if number < first else self._new_ids[number - first]

    def attribute(self, name: str) -> Attribute:
        known = self._catalogued.attribute(name)
        if known.name not in self._attributes:
            numbers = np.arange(self._new.first, len(self) if known.name == "item" else 0, dtype=np.int32)
            self._attributes[known.name] = known.changed(len(self), numbers, [*map(self.id_text, numbers.tolist())])
        return self._attributes[known.name]


def as_cell(value: Any) -> str | None:
    """Spell a value as an items file would."""
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(id_text, value)) or None
    return id_text(value) or None
