"""A column of times, read a batch at a time. The whole column settles the order of day, month and year."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from corate.arrays import Doubles, Longs
from corate.errors import CorateError
from corate.reading.options import Options
from corate.reading.parse import dates
from corate.reading.table import TEXT_TYPES, RowBatch, Table, on_all_cores
from corate.wording import shown

_FEW_UNREADABLE = 0.1  # of the rows; with more, the others are not to be trusted either
_HOPELESS = 1000  # rows that one order fails on and another reads
_MANY_CLOCKS = 10
_YEAR = 365 * dates.DAY
_NO_ROWS = np.zeros(0, np.int64)


class Times(NamedTuple):
    seconds: Doubles | None  # NaN where a row has no time; None if the column cannot be read
    order: str = "dmy"
    unreadable: str = ""  # names the first cell that is no time
    unreadable_rows: Longs = _NO_ROWS
    ambiguity: str = ""  # names a date whose day and month could be swapped
    swapped: Doubles | None = None  # the seconds if they were


@dataclass
class _Attempt:
    """The column so far, in one order of day, month and year. Attempts share the parts on which they agree."""

    order: str
    parts: list[np.ndarray] = field(default_factory=list)
    failed_rows: list[Longs] = field(default_factory=list)
    first_failure: str = ""

    @property
    def failures(self) -> int:
        return sum(map(len, self.failed_rows))

    def agrees_with(self, other: "_Attempt") -> bool:
        pairs = zip(self.parts, other.parts, strict=True)
        return all(own is theirs or np.array_equal(own, theirs, equal_nan=True) for own, theirs in pairs)

    def seconds(self) -> Doubles:
        seconds = np.concatenate(self.parts or [_NO_ROWS], dtype=np.float64)
        dates.clear_placeholders(seconds)
        return seconds

    def ends(self) -> tuple[float, float]:
        """Return the first and the last time, leaving aside a few that may be slips."""
        first, last = np.nanquantile(self.seconds(), [0.02, 0.98], method="nearest")
        return first, last


def _is_a_few_days(month_first: _Attempt, day_first: _Attempt) -> bool:
    """A log with many times of day is more likely of days in a row than of the same day in each month."""
    start, end = month_first.ends()
    usual_start, usual_end = day_first.ends()
    if 10 * (end - start) >= usual_end - usual_start:
        return False
    return len(np.unique(month_first.seconds() % dates.DAY)) >= _MANY_CLOCKS


def _are_seconds(numbers: pl.Series) -> bool:
    """Say whether integers lie between the days of 20240131 and the milliseconds, where nothing else could."""
    low, high = cast(tuple[int, int], (numbers.min(), numbers.max()))
    return low >= 21010000 and high <= dates.LATEST


class TimeColumn:
    def __init__(self, table: Table, column: int, options: Options) -> None:
        self._table = table
        self._name = table.header[column] if table.header else ""
        settled = table.date_digits
        self.date_digits = dates.packed_digits(table.sample[column], self._name) if settled is None else settled
        self._attempts = [_Attempt(order) for order in ([options.dates] if options.dates else dates.ORDERS)]
        self._rows = 0
        self._example = ""  # a date that the orders read differently

    def add(self, batch: RowBatch, column: pl.Series) -> None:
        if column.dtype in (pl.Date, pl.Datetime):
            self._add_seconds(column.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6)
        elif self.date_digits:
            self._add_text(batch, column.cast(pl.String))
        elif column.dtype.is_integer() and not column.has_nulls() and _are_seconds(column):
            self._add_seconds(column.to_numpy())
        elif column.dtype.is_numeric() or column.dtype == pl.Null:
            self._add_seconds(dates.from_numbers(column.cast(pl.Float64).to_numpy(), self._name))
        elif column.dtype in TEXT_TYPES:
            self._add_text(batch, column.cast(pl.String))
        else:
            self._add_seconds(np.full(len(column), np.nan))
            for attempt in self._attempts:
                self._fail(attempt, batch, column, np.arange(len(column)))
        self._rows += len(column)
        fewest = min(attempt.failures for attempt in self._attempts)
        self._attempts = [attempt for attempt in self._attempts if attempt.failures <= fewest + _HOPELESS]

    def _add_seconds(self, seconds: np.ndarray) -> None:
        for attempt in self._attempts:
            attempt.parts.append(seconds)

    def _add_text(self, batch: RowBatch, column: pl.Series) -> None:
        """The lines of an order share their time, so each run of equal cells is read once."""
        starts = np.append(0, 1 + np.flatnonzero(column[1:].ne_missing(column[:-1]).to_numpy()))
        lengths = np.diff(starts, append=len(column))
        texts = on_all_cores(column[starts], pl.first().str.strip_chars().str.replace_all("[\u00a0\u202f]", " "))
        if self.date_digits:
            texts = dates.unpacked(texts, self.date_digits)
        numbers = texts.cast(pl.Float64, strict=False)
        of_numbers = dates.from_numbers(numbers.to_numpy(), self._name)
        is_worded = numbers.is_null() & texts.is_not_null()
        worded, texts = np.flatnonzero(is_worded.to_numpy()), texts.filter(is_worded)

        waiting = self._attempts
        while waiting:
            order = waiting[0].order
            parsed = dates.parse_dates(texts, order)
            seconds = of_numbers.copy()
            seconds[worded] = parsed.seconds
            seconds = seconds.repeat(lengths)
            unread = np.flatnonzero(np.isnan(parsed.seconds))
            failed = np.zeros(len(starts), bool)
            failed[worded[unread]] = ~dates.says_no_date(texts[unread]).to_numpy()
            failed_rows = np.flatnonzero(failed.repeat(lengths)) if len(unread) else _NO_ROWS
            alike = [attempt for attempt in waiting if parsed.holds_for(order, attempt.order)]
            waiting = [attempt for attempt in waiting if not parsed.holds_for(order, attempt.order)]
            for attempt in alike:
                attempt.parts.append(seconds)
                self._fail(attempt, batch, column, failed_rows)
        self._find_example(batch, column)

    def _cell(self, batch: RowBatch, column: pl.Series, row: int) -> str:
        value = column[row].strip() if column.dtype == pl.String else column[row]
        return f"{shown(value)} ({self._table.place(batch.line(row))})"

    def _fail(self, attempt: _Attempt, batch: RowBatch, column: pl.Series, rows: Longs) -> None:
        if len(rows):
            attempt.failed_rows.append(self._rows + rows)
            attempt.first_failure = attempt.first_failure or self._cell(batch, column, int(rows[0]))

    def _find_example(self, batch: RowBatch, column: pl.Series) -> None:
        first, *others = (attempt.parts[-1] for attempt in self._attempts)
        for other in others:
            if not self._example and other is not first and (differs := np.abs(first - other) > 0).any():
                self._example = self._cell(batch, column, int(differs.argmax()))

    def _is_readable(self, attempt: _Attempt) -> bool:
        few = max(_FEW_UNREADABLE * self._rows, 1)
        return attempt.failures <= few and 2 * attempt.failures < max(self._rows, 1)

    def _has_year_first(self, year_first: _Attempt, year_last: _Attempt) -> bool:
        """Tell 24-01-31 from 31-01-24. Read the wrong way round, a log's days become years, some of them to come."""
        if not self._is_readable(year_first) or year_first.agrees_with(year_last):
            return False
        if not self._is_readable(year_last):
            return True
        start, end = year_first.ends()
        usual_start, usual_end = year_last.ends()
        span, usual_span = end - start, usual_end - usual_start
        if span <= usual_span and end < time.time() + _YEAR < usual_end:
            return True
        if 2 * span < usual_span and usual_span > _YEAR:
            problem = f"{self._table.name}: Dates such as {self._example} could have the year first or last"
            raise CorateError(f"{problem}. Give --dates ymd or --dates {year_last.order}.")
        return False

    def _best_attempts(self) -> list[_Attempt]:
        """Return the attempts that fail on the fewest rows, the day first before the month first."""
        *others, last = self._attempts
        if not others:
            return [last]
        year_last = others if last.order == "ymd" else self._attempts
        fewest = min(attempt.failures for attempt in year_last)
        best = [attempt for attempt in year_last if attempt.failures == fewest]
        return [last] if last.order == "ymd" and self._has_year_first(last, best[0]) else best

    def finish(self) -> Times:
        best, *rivals = self._best_attempts()
        unreadable = ""
        if best.failures:
            unreadable = f"The time {best.first_failure} is not a number or a date like the others"
        if not self._is_readable(best):
            unreadable = f"The time {best.first_failure} is not a number or a date such as 2024-01-31 15:04:00"
            return Times(None, best.order, unreadable)
        times = Times(best.seconds(), best.order, unreadable, np.concatenate([_NO_ROWS, *best.failed_rows]))
        if not rivals or best.agrees_with(rivals[0]):
            return times
        ambiguity = f"Dates such as {self._example} could have the day or the month first"
        times = times._replace(ambiguity=ambiguity, swapped=rivals[0].seconds())
        if _is_a_few_days(rivals[0], best):
            return times._replace(seconds=times.swapped, swapped=times.seconds, order=rivals[0].order)
        return times
