"""Collect a table's rows as numbers, a batch at a time, so that its text is never held whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corate import limits
from corate.arrays import Ints, Mask
from corate.data.ids import Ids, as_ids, plain_integers
from corate.data.kinds import MOST_KINDS, role_of
from corate.data.log import Log
from corate.errors import CorateError
from corate.kernels import pool
from corate.reading.infer import names
from corate.reading.options import Options
from corate.reading.parse.dates import with_clock
from corate.reading.parse.growing import Growing
from corate.reading.parse.ids import IdColumn
from corate.reading.parse.numbers import check_points, read_values
from corate.reading.parse.times import TimeColumn, Times
from corate.reading.rows.titles import count_titles, join_counts
from corate.reading.table import Lines, RowBatch, Table

REVERSALS = ("status", "returned", "cancelled")  # roles of columns that may undo an order
_NO = ("0", "0.0", "n", "no", "false")
_FEW_ROWS = 10_000
_BYTES_A_ROW = 22  # at the peak of sorting, without times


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
    titles: pl.DataFrame | None = None  # how many rows have each item and title


def _number_types(table: Table, columns: dict[str, int], options: Options) -> dict[int, pl.DataType]:
    """Return the type to try for each column whose sample is plain numbers."""
    types: dict[int, pl.DataType] = {}
    for role, at in columns.items() if table.textual else ():
        sample = table.sample[at].drop_nulls()
        if sample.dtype != pl.String:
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
    value = table.header[columns["rating"]] if table.header and "rating" in columns else ""
    counts = names.says_kind(value) == "counts"
    return bool({"event", "basket", *REVERSALS} & set(columns)) or (counts and "time" in columns)


def _kinds(table: Table, found: Ids, numbers: Ints) -> tuple[list[str], NDArray[np.uint8]]:
    """Return the kinds' names, with "" last for a blank, and each row's place among them."""
    if len(found) >= MOST_KINDS:
        raise CorateError(f"{table.name} has over {MOST_KINDS - 1} kinds of event. Give --columns event=none.")
    numbers[numbers < 0] = len(found)
    return [*found.values.cast(pl.String), ""], numbers.astype(np.uint8)


def _with_reversals(cells: dict[str, pl.Series], options: Options) -> pl.Series:
    """Return each row's status, replaced by another column's if only that tells of a return or a cancellation."""

    def undoes(kinds: pl.Series) -> pl.Series:
        found = [each for each in kinds.unique().drop_nulls() if role_of(each, options.events) in ("against", "ignore")]
        return kinds.is_in(found).fill_null(False)

    texts = {role: cells[role].cast(pl.String).str.strip_chars() for role in ("event", *REVERSALS) if role in cells}
    kinds = texts.pop("event") if "event" in texts else pl.repeat("purchase", len(cells["item"]), eager=True)
    for role, other in texts.items():
        if role == "status":
            marked = undoes(other)
        else:
            marked = ~other.str.to_lowercase().is_in([*names.MISSING, *_NO]).fill_null(True)
            other = pl.repeat(role, len(other), eager=True)
        kinds = other.zip_with(marked & ~undoes(kinds), kinds)
    return kinds


def _without_footer(table: Table, batch: RowBatch) -> RowBatch:
    """Skip a last line of totals, or one that has a word in its first column and nothing else."""
    first = batch.columns[0][-1]
    alone = all(column[-1] is None for column in batch.columns[1:])
    is_footer = isinstance(first, str) and (alone or first.lower() in names.TOTALS)
    rows = len(batch.columns[0])
    return table.skip(batch, np.arange(rows) == rows - 1, "footer") if is_footer else batch


def complete_orders(log: Log, kind_names: list[str]) -> None:
    """An order's customer, time and status, given on one of its lines, cover the others."""
    if log.baskets is None:
        return
    _fill_from_basket(log.users, log.users < 0, log.baskets)
    if log.seconds is not None:
        _fill_from_basket(log.seconds, np.isnan(log.seconds), log.baskets, must_agree=False)
    if log.kinds is not None and "" in kind_names:
        _fill_from_basket(log.kinds, log.kinds == kind_names.index(""), log.baskets)


def _fill_from_basket(column: np.ndarray, blank: Mask, baskets: Ints, must_agree: bool = True) -> None:
    """Fill each blank cell from the first row of its basket that has one, if the column is a fact about baskets."""
    if not blank.any():
        return
    donors = np.full(max(baskets.max(), 0) + 2, -1)
    filled = np.flatnonzero(~blank & (baskets >= 0))[::-1]
    donors[baskets[filled]] = filled
    if not must_agree or (column[filled] != column[donors[baskets[filled]]]).sum() <= 0.1 * len(filled):
        rows = np.flatnonzero(blank & (donors[baskets] >= 0))
        column[rows] = column[donors[baskets[rows]]]


def _do_all(jobs: Sequence[Callable[[], None]], side_by_side: bool) -> None:
    """Columns of text are slow enough to get a thread each. The first one's error is raised, whichever came first."""

    def attempt(start: int, stop: int) -> CorateError | None:
        try:
            for job in jobs[start:stop]:
                job()
        except CorateError as error:
            return error
        return None

    for error in filter(None, pool.run(attempt, pool.blocks(len(jobs), 1 if side_by_side else len(jobs)))):
        raise error


def collect(table: Table, columns: dict[str, int], options: Options, of_log: bool) -> Entries:
    """Read the columns that have a role. With no user column, all rows are one visitor's."""
    if "rating" in columns:
        check_points(table, table.sample[columns["rating"]], options)
    lines = Lines()
    named = [role for role in ("user", "item", "event", "basket") if role in columns]
    if reversed_by := set(REVERSALS) & set(columns):
        named = list(dict.fromkeys([*named, "event"]))
    if "user" in columns and columns.get("basket") == columns["user"]:
        named.remove("basket")
    strict = () if of_log and options.blank_ids != "error" else ("user", "item")
    ids = {role: IdColumn(table, role, options, may_be_blank=role not in strict) for role in named}
    titles: list[pl.DataFrame] = []
    values = Growing(np.float32, table.expected_rows) if "rating" in columns else None
    times = TimeColumn(table, columns["time"], options) if "time" in columns else None
    advice = "" if table.header else " If the column holds no ratings, give --columns rating=none."
    row_bytes, checked = _BYTES_A_ROW + 8 * (times is not None) + 8 * (len(ids) - 2), 0

    def add(role: str, batch: RowBatch, cells: dict[str, pl.Series]) -> None:
        if role in ids:
            ids[role].add(batch, cells[role])
        elif role == "rating" and values is not None:
            values.add(read_values(table, batch, cells[role], options, advice))
        elif role == "time" and times is not None:
            times.add(batch, cells[role])
        else:
            titles.append(count_titles(cells["item"], cells[role]))

    wanted = sorted(set(columns.values()))
    for batch in table.batches(wanted, _number_types(table, columns, options)):
        if options.blank_ids == "drop" and strict and "user" in columns:
            blank = [_is_blank(batch.columns[wanted.index(columns[role])]) for role in ("user", "item")]
            batch = table.skip(batch, blank[0] | blank[1], "blank-id row")
        elif of_log and table.textual and wanted[0] == 0:
            batch = _without_footer(table, batch)
        if not len(batch.columns[0]):
            continue
        lines.add(batch)
        if lines.rows > limits.MOST_ROWS:
            raise CorateError(f"{table.name} has more rows than the limit of {limits.MOST_ROWS:,}.")
        if (rows := max(lines.rows, table.expected_rows)) > checked:
            checked = rows + rows // 8
            needed = checked * row_bytes - lines.rows * row_bytes // 2
            limits.ensure_memory(needed, f"Reading {table.name}", "Use a part of it, or a machine with more memory.")
        cells = {role: batch.columns[wanted.index(at)] for role, at in columns.items()}
        if reversed_by:
            cells["event"] = _with_reversals(cells, options)
        if "clock" in cells:
            cells["time"] = with_clock(cells["time"], cells["clock"])
        jobs = [partial(add, role, batch, cells) for role in (*ids, "rating", "time", "title") if role in cells]
        has_text = any(column.dtype == pl.String for column in batch.columns)
        _do_all(jobs, side_by_side=has_text and len(batch.columns[0]) > _FEW_ROWS)
    found = {role: column.finish(lines) for role, column in ids.items()}
    if "user" not in found:
        found["user"] = Ids(pl.Series(["visitor"])), np.zeros(lines.rows, np.int32)
    read_times = Times(None) if times is None else times.finish()
    log = Log(found["user"][1], found["item"][1], None if values is None else values.held, read_times.seconds)
    entries = Entries(lines, log, found["user"][0], found["item"][0], [], read_times._replace(seconds=None))
    if "basket" in columns and lines.rows:
        entries.baskets, log.baskets = found.get("basket") or (entries.users, log.users.copy())
        log.named_baskets = len(entries.baskets)
    if "event" in found and lines.rows:
        entries.kind_names, log.kinds = _kinds(table, *found["event"])
    complete_orders(log, entries.kind_names)
    if log.kinds is not None and log.kinds.max() < len(entries.kind_names) - 1:
        entries.kind_names.pop()
    entries.titles = join_counts(titles) if titles else None
    return entries
