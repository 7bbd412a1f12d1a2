"""Times as epoch numbers or as dates. A date with no zone is taken as UTC."""

import re
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from corate.arrays import Doubles
from corate.reading.infer import names
from corate.reading.options import Options
from corate.reading.parse.growing import Growing
from corate.reading.table import TEXT_TYPES, RowBatch, Table, on_all_cores
from corate.wording import shown

_CLOCK = re.compile(
    r"\d\d?:\d\d(?P<seconds>:\d\d)?(?P<part>\.\d+)?(?P<half> ?[AP]M)?(?P<zone> ?(Z|[+-]\d\d(:?\d\d)?))?", re.I
)
# How a date looks, and its format; {0} and {1} are the day and the month in an order that is not known.
_DATES = [
    (re.compile(pattern), format)
    for pattern, format in (
        (r"^\d{4}([-/.])\d\d?\1\d\d?", r"%Y\1%m\1%d"),
        (r"^\d{4}年\d\d?月\d\d?日", "%Y年%m月%d日"),
        (r"^\d\d?\.\d\d?\.\d{4}", "%d.%m.%Y"),
        (r"^\d\d?\.\d\d?\.\d\d", "%d.%m.%y"),
        (r"^\d\d?([-/])\d\d?\1\d{4}", r"{0}\1{1}\1%Y"),
        (r"^\d\d?([-/])\d\d?\1\d\d", r"{0}\1{1}\1%y"),
        (r"^\d\d?([ -])[A-Za-z]{3,9}\1\d{4}", r"%d\1%B\1%Y"),
        (r"^\d\d?([ -])[A-Za-z]{3,9}\1\d\d", r"%d\1%B\1%y"),
        (r"^[A-Za-z]{3,9} \d\d?(,?) \d{4}", r"%B %d\1 %Y"),
    )
]
_ORDERS = {"dmy": ("%d", "%m"), "mdy": ("%m", "%d")}
_DIGITS = {1: "%Y%m%d", 10**4: "%Y%m%d%H%M", 10**6: "%Y%m%d%H%M%S"}
_MOST_FORMATS = 20
_LATEST = 1e11  # seconds, in the year 5138; a larger number is in a smaller unit
_SPREADSHEET_1970 = 25569


def _format_of(text: str) -> str | None:
    def clock(found: re.Match[str]) -> str:
        half = re.sub(r"\S+", "%p", found["half"] or "")  # any space before it stays
        zone = re.sub(r"\S+", "%#z", found["zone"] or "")
        seconds, part = ":%S" if found["seconds"] else "", "%.f" if found["part"] else ""
        return f"{'%I' if half else '%H'}:%M{seconds}{part}{half}{zone}"

    for pattern, format in _DATES:
        if found := pattern.match(text):
            rest = text[found.end() :]
            if re.fullmatch(r"(,? +|T)?", _CLOCK.sub("", rest).removesuffix(" UTC")):
                return found.expand(format) + _CLOCK.sub(clock, rest)
    return None


def _parse_dates(texts: pl.Series, order: str) -> tuple[Doubles, bool]:
    """Return seconds, NaN where a text is not a date, and whether the order of day and month played a part."""
    seconds, ordered = np.full(len(texts), np.nan), False
    rows = np.arange(len(texts))
    for _ in range(_MOST_FORMATS):
        if not len(rows) or (format := _format_of(texts[0])) is None:
            break
        ordered |= "{" in format
        moments = pl.first().str.to_datetime(format.format(*_ORDERS[order]), time_unit="us", strict=False, cache=False)
        parsed = on_all_cores(texts, moments.dt.epoch("us").cast(pl.Float64)).to_numpy() / 1e6
        failed = ~(parsed > -3e10)  # %Y also takes two digits, as a year before 1000
        seconds[rows[~failed]] = parsed[~failed]
        if failed[0]:
            break
        rows, texts = rows[failed], texts.filter(failed)
    return seconds, ordered


def with_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """Join a column of dates to one of times of day. A workbook gives each the other part too, as a filler."""
    day = pl.nth(0).cast(pl.String).str.strip_chars().str.replace(names.MIDNIGHT, "")
    clock = pl.nth(1).cast(pl.String).str.extract(names.CLOCK)
    return pl.DataFrame({"day": dates, "clock": clocks}).select(pl.coalesce(day + " " + clock, day)).to_series()


def _from_numbers(numbers: Doubles, name: str) -> Doubles:
    """Return seconds from seconds, milli-, micro- or nanoseconds, 20240131[1504[00]], or a spreadsheet's days."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    for scale, format in _DIGITS.items():
        if low >= 19000101 * scale and high < 21010000 * scale:
            digits = pl.Series(numbers, nan_to_null=True).cast(pl.Int64).cast(pl.String)
            if (moments := digits.str.to_datetime(format, strict=False)).null_count() == digits.null_count():
                return moments.dt.epoch("s").cast(pl.Float64).to_numpy()
    if low >= 20000 and high <= 80000 and ("date" in name.lower() or (numbers % 1 > 0).any()):
        return np.round((numbers - _SPREADSHEET_1970) * 86400)
    for _ in range(3 if max(high, -low) > _LATEST else 0):
        numbers = np.where(np.abs(numbers) > _LATEST, numbers / 1000, numbers)
    return np.where(np.abs(numbers) > _LATEST, np.nan, numbers) if max(high, -low) > _LATEST else numbers


def _are_seconds(numbers: pl.Series) -> bool:
    """Say whether integers lie between the days of 20240131 and the milliseconds, where nothing else could."""
    low, high = cast(tuple[int, int], (numbers.min(), numbers.max()))
    return low >= 21010000 and high <= _LATEST


class Times(NamedTuple):
    seconds: Doubles | None  # NaN where a row has no time; None if the column cannot be read
    doubt: str = ""  # why the times are not sure
    other: Doubles | None = None  # the other reading, where day and month could be swapped


class TimeColumn:
    """Reads batches with the day first and with the month first, for as long as both fit."""

    def __init__(self, table: Table, column: int, options: Options) -> None:
        self._table, self._name = table, table.header[column] if table.header else ""
        # Both orders share one array until a date tells them apart.
        orders = [options.dates] if options.dates else list(_ORDERS)
        self._readings = dict.fromkeys(orders, Growing(np.float64, table.expected_rows))
        self._failure = self._example = ""

    def add(self, batch: RowBatch, column: pl.Series) -> None:
        if not self._readings:
            return
        if column.dtype in (pl.Date, pl.Datetime):
            seconds = column.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
        elif column.dtype.is_integer() and not column.has_nulls() and _are_seconds(column):
            for chunk in column.get_chunks():  # the usual case, whose conversion waits for all threads
                self._keep(dict.fromkeys(self._readings, chunk.to_numpy()))
            return
        elif column.dtype.is_numeric() or column.dtype == pl.Null:
            seconds = _from_numbers(column.cast(pl.Float64).to_numpy(), self._name)
        elif column.dtype in TEXT_TYPES:
            self._add_text(batch, column.cast(pl.String))
            return
        else:
            self._fail(list(self._readings), batch, 0, column[0])
            return
        self._keep(dict.fromkeys(self._readings, seconds))

    def _keep(self, parts: dict[str, Doubles]) -> None:
        if len(parts) == 2 and parts["dmy"] is not parts["mdy"] and self._readings["dmy"] is self._readings["mdy"]:
            self._readings["mdy"] = Growing(np.float64, self._table.expected_rows)
            self._readings["mdy"].add(self._readings["dmy"].held)
        for reading, seconds in {self._readings[order]: seconds for order, seconds in parts.items()}.items():
            reading.add(seconds)

    def _add_text(self, batch: RowBatch, column: pl.Series) -> None:
        """The lines of an order share their time, so each run of equal cells is read once."""
        starts = np.append(0, 1 + np.flatnonzero(column[1:].ne_missing(column[:-1]).to_numpy()))
        runs = np.diff(starts, append=len(column))
        texts = on_all_cores(column[starts], pl.first().str.strip_chars().str.replace_all("[\u00a0\u202f]", " "))
        numbers = texts.cast(pl.Float64, strict=False)
        is_date = numbers.is_null() & texts.is_not_null()
        if (is_date & (texts.str.len_bytes() < 6)).any():
            is_date &= ~texts.str.to_lowercase().is_in([*names.MISSING, "nat"])
        rows, dates = np.flatnonzero(is_date.to_numpy()), texts.filter(is_date)
        plain, ordered, parts = _from_numbers(numbers.to_numpy(), self._name), True, {}
        for order in list(self._readings):
            if ordered:
                seconds = plain.copy()
                seconds[rows], ordered = _parse_dates(dates, order)
                failed, of_rows = rows[np.isnan(seconds[rows])], seconds.repeat(runs)
            if failed.size:
                self._fail([order], batch, int(starts[failed[0]]), texts[int(failed[0])])
            else:
                parts[order] = of_rows
        self._keep(parts)
        if len(parts) == 2 and ordered and not self._example:
            row = int((np.nan_to_num(parts["dmy"] - parts["mdy"]) != 0).argmax())
            self._example = f"{shown(column[row].strip())} ({self._table.place(batch.line(row))})"

    def _fail(self, orders: list[str], batch: RowBatch, row: int, value: object) -> None:
        self._failure = (
            f"The time {shown(value)} ({self._table.place(batch.line(row))}) is not a number or a date like the others"
        )
        for order in orders:
            del self._readings[order]

    def finish(self) -> Times:
        if not self._readings:
            return Times(None, self._failure)
        seconds, *others = (reading.held for reading in self._readings.values())
        other = others[0] if others and self._example else None
        if other is None or np.array_equal(other, seconds, equal_nan=True):
            return Times(seconds)
        return Times(seconds, f"Dates such as {self._example} could have the day or the month first", other)
