"""Dates and numbers as epoch seconds. A date with no zone, or with only a zone's letters, is taken as UTC."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Doubles
from corate.data.events import FIRST_DATE
from corate.kernels.logs import ingest
from corate.reading.infer import names
from corate.reading.table import on_all_cores

DAY = 86400
LATEST = 1e11  # seconds, in the year 5138; a larger number is in a smaller unit

_CLOCK = re.compile(
    r"\d\d?(?P<mark>[:.])\d\d(?P<seconds>(?P=mark)\d\d)?(?P<part>\.\d+)?"
    r"(?P<half> ?[AP]M)?(?P<zone> ?(Z|[+-]\d\d(:?\d\d)?))?",
    re.I,
)
_COMMA_FRACTION = r"(\d\d[:.]\d\d[:.]\d\d),(\d)"
_AROUND_A_CLOCK = re.compile(r"(,? +|[T:_-]| at | - )?( ?(UTC|[A-Z]{1,3}T|[A-Za-z]+(/[A-Za-z_]+)+))?")
_WEEKDAY = re.compile(r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*(?=,? )")
# How a date looks, and its format. A field in braces depends on the order of day, month and year.
_DATES = [
    (re.compile(pattern), format)
    for pattern, format in (
        (r"\d{4}([-/.])\d\d?\1\d\d?", r"%Y\1%m\1%d"),
        (r"\d{4}年\d\d?月\d\d?日", "%Y年%m月%d日"),
        (r"\d\d?\.\d\d?\.\d{4}", "%d.%m.%Y"),
        (r"\d\d?\.\d\d?\.\d\d", "{dotted[0]}.%m.{dotted[1]}"),
        (r"\d\d?([-/])\d\d?\1\d{4}", r"{long[0]}\1{long[1]}\1%Y"),
        (r"\d\d?([-/])\d\d?\1\d\d", r"{short[0]}\1{short[1]}\1{short[2]}"),
        (r"\d\d?([ /-]?)[A-Za-z]{3,9}\1\d{4}", r"%d\1%B\1%Y"),
        (r"\d\d?([ /-]?)[A-Za-z]{3,9}\1\d\d", r"%d\1%B\1%y"),
        (r"[A-Za-z]{3,9}([ -])\d\d?(,? |-)\d{4}", r"%B\1%d\2%Y"),
        (r"[A-Za-z]{3,9}-\d\d?-\d\d", "%B-%d-%y"),
    )
]
ORDERS = {
    "dmy": {"long": ("%d", "%m"), "short": ("%d", "%m", "%y"), "dotted": ("%d", "%y")},
    "mdy": {"long": ("%m", "%d"), "short": ("%m", "%d", "%y"), "dotted": ("%d", "%y")},
    "ymd": {"long": ("%d", "%m"), "short": ("%y", "%m", "%d"), "dotted": ("%y", "%d")},
}
_MOST_SHAPES = 200  # of the texts that a batch's first format does not read
_MOST_FORMATS = 20
_NO_DATE = r"^[01/.-]*000[01]([ T/.-]|$)"  # 0000-00-00 and 1/1/0001, which databases write for a blank
_DIGITS = {1: "%Y%m%d", 10**4: "%Y%m%d%H%M", 10**6: "%Y%m%d%H%M%S"}
_YEAR_AND_MONTH = r"^(19[7-9]|20[0-4])\d(0[1-9]|1[0-2])(\d\d)?$"  # 202401 and 20240131 keep their year in front
_OF_DATES = re.compile(r"(?i)date|day|datum|fecha|日期|created|_(dt|at|on)$")
_MANY_DAYS = 10
_SPREADSHEET_1970 = 25569
_YEAR_1901, _YEAR_2200 = -2.18e9, 7.26e9
_SMALL_NUMBER = 1e6


def _clock_format(found: re.Match[str]) -> str:
    hour = "%I" if found["half"] else "%H"
    mark = found["mark"]
    seconds = f"{mark}%S" if found["seconds"] else ""
    fraction = "%.f" if found["part"] else ""
    half = re.sub(r"\S+", "%p", found["half"] or "")  # any space before it stays
    zone = re.sub(r"\S+", "%#z", found["zone"] or "")
    return f"{hour}{mark}%M{seconds}{fraction}{half}{zone}"


def _format_of(text: str) -> str | None:
    weekday = ""
    if _WEEKDAY.match(text):
        name, text = text.split(" ", 1)
        weekday = "%A, " if name.endswith(",") else "%A "
    for pattern, format in _DATES:
        if found := pattern.match(text):
            rest = text[found.end() :]
            if _AROUND_A_CLOCK.fullmatch(_CLOCK.sub("", rest)):
                return weekday + found.expand(format) + _CLOCK.sub(_clock_format, rest)
    return None


def _formats_of(texts: pl.Series) -> list[str]:
    """Return the formats of some texts. Those that differ only in their digits share one."""
    shapes = texts.str.replace_all(r"\d", "0").unique(maintain_order=True).head(_MOST_SHAPES)
    formats = dict.fromkeys(filter(None, map(_format_of, shapes)))
    return list(formats)[:_MOST_FORMATS]


def _parse_as(texts: pl.Series, format: str) -> Doubles:
    moments = pl.first().str.to_datetime(format, time_unit="us", strict=False, cache=False)
    seconds = on_all_cores(texts, moments.dt.epoch("us").cast(pl.Float64)).to_numpy() / 1e6
    seconds[seconds < -3e10] = np.nan  # %Y also takes two digits, as a year before 1000
    return seconds


class Parsed(NamedTuple):
    seconds: Doubles  # NaN where a text is not a date
    formats: list[str]  # with their fields in braces

    def holds_for(self, order: str, other: str) -> bool:
        """Say whether texts that were read in one order would read the same in another."""
        return all(each.format(**ORDERS[order]) == each.format(**ORDERS[other]) for each in self.formats)


def parse_dates(texts: pl.Series, order: str) -> Parsed:
    """Most columns have one format, so that of the first text is tried before the others are looked at."""
    if texts.head(_MOST_SHAPES).str.contains(_COMMA_FRACTION).any():
        texts = texts.str.replace(_COMMA_FRACTION, "$1.$2")
    seconds = np.full(len(texts), np.nan)
    rows = np.arange(len(texts))
    tried: list[str] = []
    for looked_at in (1, len(texts)):
        for format in _formats_of(texts.head(looked_at)):
            if format in tried:
                continue
            tried.append(format)
            seconds[rows] = parsed = _parse_as(texts, format.format(**ORDERS[order]))
            failed = np.isnan(parsed)
            rows, texts = rows[failed], texts.filter(failed)
    return Parsed(seconds, tried)


def unpacked(texts: pl.Series, digits: int) -> pl.Series:
    """Spell dates of 6 or 8 digits, whose leading 0 may be lost, as 24-01-31 or 31-01-2024. Other cells stay."""
    whole = texts.str.strip_suffix(".0")
    is_packed = whole.str.contains(rf"^\d{{{digits - 1},{digits}}}$").fill_null(False)
    return whole.str.zfill(digits).str.replace(r"^(..)(..)", "$1-$2-").zip_with(is_packed, texts)


def packed_digits(sample: pl.Series, name: str) -> int:
    """Return 6 for a column of dates such as 240131 or 310124, 8 for 31012024, and otherwise 0.

    Nearly all must be dates in one order. Unless the name says so too, they must have gaps that a counter lacks.
    """
    if sample.dtype != pl.String and not sample.dtype.is_numeric():
        return 0
    texts = sample.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
    texts = texts.filter(texts.cast(pl.Int64, strict=False) > 0)
    numbers = texts.cast(pl.Int64).to_numpy()
    if 2 * len(texts) <= sample.count():
        return 0
    digits = int(np.quantile(texts.str.len_chars().to_numpy(), 0.95, method="lower"))
    distinct = len(np.unique(numbers))
    # A number has lost its leading 0. Unlike a spreadsheet's day numbers, such dates end in a few years.
    if digits in (5, 7) and distinct >= _MANY_DAYS and 3 * len(np.unique(numbers % 100)) <= min(distinct, 30):
        digits += 1
    if digits not in (6, 8) or texts.str.contains(_YEAR_AND_MONTH).sum() >= 0.9 * len(texts):
        return 0
    has_gaps = distinct >= _MANY_DAYS and np.ptp(numbers) > 2 * distinct
    if not has_gaps and not _OF_DATES.search(name):
        return 0
    for order in ORDERS:
        seconds = parse_dates(unpacked(texts, digits), order).seconds
        if np.mean((seconds > _YEAR_1901) & (seconds < _YEAR_2200)) >= 0.9:
            return digits
    return 0


def says_no_date(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().is_in([*names.NO_ID, "nat"]) | texts.str.contains(_NO_DATE)


def from_numbers(numbers: Doubles, name: str) -> Doubles:
    """Return seconds from seconds, milli-, micro- or nanoseconds, 20240131[1504[00]], or a spreadsheet's days."""
    positive = numbers[numbers > 0]  # 0 and -1 may stand for a blank
    if not len(positive):
        return numbers
    low, high = positive.min(), positive.max()
    middle = np.median(positive[:: len(positive) // 100 + 1])
    for scale, format in _DIGITS.items():
        if 19000101 * scale <= middle < 21010000 * scale:
            digits = pl.Series(numbers, nan_to_null=True).cast(pl.Int64, strict=False).cast(pl.String)
            moments = digits.str.to_datetime(format, strict=False)
            if 2 * moments.count() > len(positive):
                return moments.dt.epoch("s").cast(pl.Float64).to_numpy()
    if low >= 20000 and high <= 80000 and ("date" in name.lower() or (numbers % 1 > 0).any()):
        return np.where(numbers > 0, np.round((numbers - _SPREADSHEET_1970) * DAY), np.nan)
    if max(high, -np.fmin.reduce(numbers)) <= LATEST:
        return numbers
    for _ in ("milli", "micro", "nano"):
        numbers = np.where(np.abs(numbers) > LATEST, numbers / 1000, numbers)
    return np.where(np.abs(numbers) > LATEST, np.nan, numbers)


def clear_placeholders(seconds: Doubles) -> None:
    """Among dates, blank out what stands for none: 1900-01-01, 9999-12-31, 1970-01-01, and a small number."""
    earliest, latest = ingest.ends(seconds)
    if not latest > FIRST_DATE or (earliest > _SMALL_NUMBER and latest < _YEAR_2200):
        return
    placeholders = (seconds < _YEAR_1901) | (seconds > _YEAR_2200) | (np.abs(seconds) <= _SMALL_NUMBER)
    dated = np.count_nonzero((seconds > FIRST_DATE) & ~placeholders)
    # A clock with another start or unit passes through these values, where placeholders repeat a few of them.
    on_the_way = np.count_nonzero((seconds > _SMALL_NUMBER) & (seconds <= FIRST_DATE))
    distinct = len(np.unique(seconds[placeholders]))
    if dated > 10 * on_the_way and dated > distinct and distinct <= max(3, dated / 100):
        seconds[placeholders] = np.nan


def with_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """Join a column of dates to one of times of day. A workbook gives each the other part too, as a filler."""
    day = pl.nth(0).cast(pl.String).str.strip_chars().str.replace(names.MIDNIGHT, "")
    clock = pl.nth(1).cast(pl.String).str.extract(names.CLOCK)
    return pl.DataFrame({"day": dates, "clock": clocks}).select(pl.coalesce(day + " " + clock, day)).to_series()
