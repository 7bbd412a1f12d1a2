"""Collect a table's rows as numbers, a batch at a time, so that its text is never held whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corate import limits
from corate.arrays import Ints, Mask
from corate.data.ids import Ids, as_ids, plain_integers
from corate.data.kinds import MOST_KINDS
from corate.data.log import Log
from corate.errors import CorateError
from corate.kernels import pool
from corate.reading.infer import names
from corate.reading.options import Options
from corate.reading.parse.dates import with_clock
from corate.reading.parse.ids import IdColumn
from corate.reading.parse.lists import list_numbers, positions
from corate.reading.parse.numbers import check_points, read_values
from corate.reading.parse.times import TimeColumn, Times
from corate.reading.rows.accounts import join_visitors
from corate.reading.rows.orders import REVERSALS, complete_orders, with_reversals
from corate.reading.rows.titles import count_titles, join_counts
from corate.reading.table import Lines, RowBatch, Table, joined
from corate.reading.users import cell_texts

_ID_ROLES = ("user", "item", "event", "basket", "session", "visitor")
_FEW_ROWS = 10_000
_BYTES_A_ROW = 22  # at the peak of sorting, with a user, an item and a value
_BYTES_A_FURTHER_CELL = 8


@dataclass
class Entries:
    """A table's rows in their own order, and what their numbers stand for."""

    lines: Lines
    log: Log
    users: Ids
    items: Ids
    kind_names: list[str]  # "" for a blank
    times: Times  # without the seconds, which are in the log
    baskets: Ids | None = None
    sessions: Ids | None = None
    titles: pl.DataFrame | None = None  # how many rows have each item and title
    context: list[pl.Series] = field(default_factory=list)


def _number_types(table: Table, columns: dict[str, int], options: Options) -> dict[int, pl.DataType]:
    """Return the type to try for each column whose sample is plain numbers."""
    types: dict[int, pl.DataType] = {}
    for role, at in columns.items() if table.textual else ():
        sample = table.sample[at].drop_nulls()
        if sample.dtype != pl.String or role in ("list", "position"):
            continue
        if role == "rating":
            if options.decimal != "comma" and not sample.cast(pl.Float32, strict=False).has_nulls():
                types[at] = pl.Float32()
        elif role == "time":
            if not sample.cast(pl.UInt64, strict=False).has_nulls():
                types[at] = pl.UInt64()
        elif not plain_integers(sample).has_nulls():
            types[at] = pl.Int64() if (sample.str.len_bytes() > 8).any() else pl.Int32()
    return types


def _is_blank(column: pl.Series) -> Mask:
    ids = as_ids(column)
    return (ids.fill_null("") == "" if ids.dtype == pl.String else ids.is_null()).to_numpy()


def is_log(table: Table, columns: dict[str, int]) -> bool:
    """A log of orders or visits has guests, and rows that are about no item. Elsewhere, a blank id is a fault."""
    if {"event", "basket", "visitor", *REVERSALS} & set(columns):
        return True
    if "session" in columns and columns["session"] != columns.get("user"):
        return True
    value_name = table.header[columns["rating"]] if table.header and "rating" in columns else ""
    return names.says_kind(value_name) == "counts" and "time" in columns


def _kinds(table: Table, found: Ids, numbers: Ints) -> tuple[list[str], NDArray[np.uint8]]:
    """Return the kinds' names, with "" last for a blank, and each row's place among them."""
    if len(found) >= MOST_KINDS:
        raise CorateError(f"{table.name} has over {MOST_KINDS - 1} kinds of event. Give --columns event=none.")
    numbers[numbers < 0] = len(found)
    return [*found.values.cast(pl.String), ""], numbers.astype(np.uint8)


def _without_footer(table: Table, batch: RowBatch) -> RowBatch:
    """Skip a last line of totals, or one that has a word in its first column and nothing else."""
    first = batch.columns[0][-1]
    alone = all(column[-1] is None for column in batch.columns[1:])
    is_footer = isinstance(first, str) and (alone or first.lower() in names.TOTALS)
    rows = len(batch.columns[0])
    return table.skip(batch, np.arange(rows) == rows - 1, "footer") if is_footer else batch


def _do_all(jobs: Sequence[Callable[[], None]], side_by_side: bool) -> None:
    """Columns of text are slow enough to get a thread each. The first one's error is raised, whichever came first."""

    def attempt(start: int, stop: int) -> CorateError | None:
        try:
            for job in jobs[start:stop]:
                job()
        except CorateError as error:
            return error
        return None

    jobs_a_thread = 1 if side_by_side else len(jobs)
    for error in pool.run(attempt, pool.blocks(len(jobs), jobs_a_thread)):
        if error:
            raise error


class _Collector:
    """The columns that have a role, as far as they have been read."""

    def __init__(
        self, table: Table, columns: dict[str, int], options: Options, of_log: bool, context: dict[str, int]
    ) -> None:
        self._table, self._columns, self._options, self._of_log = table, columns, options, of_log
        self.wanted = sorted({*columns.values(), *context.values()})
        self._context_columns = context
        self._context: dict[str, list[pl.Series]] = {name: [] for name in context}
        self._has_reversals = bool(set(REVERSALS) & set(columns))
        self._allows_blanks = of_log and options.blank_ids != "error"
        # An order or a visit may stand for the user, and its column is then read once.
        self._like_user = [
            role for role in ("basket", "session") if role in columns and columns[role] == columns.get("user")
        ]
        self._ids = {
            role: IdColumn(table, role, options, may_be_blank=self._allows_blanks or role not in ("user", "item"))
            for role in _ID_ROLES
            if (role in columns and role not in self._like_user) or (role == "event" and self._has_reversals)
        }
        self._values: list[np.ndarray] = []
        self._lists: list[np.ndarray] = []
        self._positions: list[np.ndarray] = []
        self._times = TimeColumn(table, columns["time"], options) if "time" in columns else None
        self._titles: list[pl.DataFrame] = []
        self._lines = Lines()
        self._rows_with_room = 0

    def add(self, batch: RowBatch) -> None:
        batch = self._without_skipped_rows(batch)
        if not (size := len(batch.columns[0])):
            return
        self._lines.add(batch)
        self._check_size()
        cells = self._cells_by_role(batch)
        if self._has_reversals:
            cells["event"] = with_reversals(cells, self._options)
        if "clock" in cells:
            cells["time"] = with_clock(cells["time"], cells["clock"])
        roles = [role for role in (*self._ids, "rating", "time", "list", "position", "title") if role in cells]
        has_text = any(column.dtype == pl.String for column in batch.columns)
        _do_all([partial(self._add_column, role, batch, cells) for role in roles], has_text and size > _FEW_ROWS)
        for name, at in self._context_columns.items():
            texts = cell_texts(batch.columns[self.wanted.index(at)], self._table)
            self._context[name].append(texts.cast(pl.Categorical))

    def _cells_by_role(self, batch: RowBatch) -> dict[str, pl.Series]:
        return {role: batch.columns[self.wanted.index(at)] for role, at in self._columns.items()}

    def _without_skipped_rows(self, batch: RowBatch) -> RowBatch:
        if self._options.blank_ids == "drop" and not self._allows_blanks and "user" in self._columns:
            cells = self._cells_by_role(batch)
            return self._table.skip(batch, _is_blank(cells["user"]) | _is_blank(cells["item"]), "blank-id row")
        if self._of_log and self._table.textual and self.wanted[0] == 0:
            return _without_footer(self._table, batch)
        return batch

    def _check_size(self) -> None:
        name, rows_read = self._table.name, self._lines.rows
        if rows_read > limits.MOST_ROWS:
            raise CorateError(f"{name} has more rows than the limit of {limits.MOST_ROWS:,}.")
        rows = max(rows_read, self._table.expected_rows)
        if rows > self._rows_with_room:
            self._rows_with_room = rows + rows // 8
            further_cells = (self._times is not None) + len(self._ids) - 2
            row_bytes = _BYTES_A_ROW + _BYTES_A_FURTHER_CELL * further_cells
            needed = self._rows_with_room * row_bytes - rows_read * row_bytes // 2
            limits.ensure_memory(needed, f"Reading {name}", "Use a part of it, or a machine with more memory.")

    def _add_column(self, role: str, batch: RowBatch, cells: dict[str, pl.Series]) -> None:
        if role in self._ids:
            self._ids[role].add(batch, cells[role])
        elif role == "rating":
            advice = "" if self._table.header else " If the column holds no ratings, give --columns rating=none."
            self._values.append(read_values(self._table, batch, cells[role], self._options, advice))
        elif role == "time" and self._times is not None:
            self._times.add(batch, cells[role])
        elif role == "list":
            self._lists.append(list_numbers(cells[role]))
        elif role == "position":
            self._positions.append(positions(cells[role]))
        else:
            self._titles.append(count_titles(cells["item"], cells[role]))

    def finish(self) -> Entries:
        lines = self._lines
        found = {role: column.finish(lines) for role, column in self._ids.items()}
        users, user_of_row = found.get("user") or (Ids(pl.Series(["visitor"])), np.zeros(lines.rows, np.int32))
        items, item_of_row = found["item"]
        times = Times(None) if self._times is None else self._times.finish()
        self._times = None  # and with it, its parts
        values = joined(self._values, np.float32) if "rating" in self._columns else None
        log = Log(user_of_row, item_of_row, values, times.seconds)
        log.lists = joined(self._lists, np.int32) if self._lists else None
        log.positions = joined(self._positions, np.float32) if self._positions else None
        entries = Entries(lines, log, users, items, [], times._replace(seconds=None))
        if not lines.rows:
            return entries

        entries.context = [pl.concat(parts, rechunk=True).alias(name) for name, parts in self._context.items()]
        found |= {role: (users, user_of_row.copy()) for role in self._like_user}
        if "basket" in found:
            entries.baskets, log.baskets = found["basket"]
            log.named_baskets = len(entries.baskets)
        if "session" in found:
            entries.sessions, log.sessions = found["session"]
        if "event" in found:
            entries.kind_names, log.kinds = _kinds(self._table, *found["event"])
        if "visitor" in found:
            entries.users = join_visitors(log, users, *found["visitor"])
        complete_orders(log, entries.kind_names)
        if log.kinds is not None and log.kinds.max() < len(entries.kind_names) - 1:
            entries.kind_names.pop()  # no blank is left
        if self._titles:
            entries.titles = join_counts(self._titles)
        return entries


def collect(
    table: Table, columns: dict[str, int], options: Options, of_log: bool, context: dict[str, int] | None = None
) -> Entries:
    """Read the columns that have a role. With no user column, all rows are one visitor's."""
    if "rating" in columns:
        check_points(table, table.sample[columns["rating"]], options)
        if table.names and names.is_duration(table.names[columns["rating"]]):
            options = replace(options, strengths=True)
    collector = _Collector(table, columns, options, of_log, context or {})
    for batch in table.batches(collector.wanted, _number_types(table, columns, options)):
        collector.add(batch)
    return collector.finish()
