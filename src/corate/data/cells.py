"""What the text cells of an items file mean: numbers, dates, lists of tags, and the type of a whole column."""

import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Literal

ColumnType = Literal["number", "date", "category", "tags", "text", "vector"]
# Returns NaN for a cell that it cannot read.
Parser = Callable[[str], float]

NO_VALUE = frozenset(["", "-", "?", "na", "n/a", "nan", "none", "null"])
_CURRENCY = "$€£¥₹₩₽% \N{NO-BREAK SPACE}"
# A leading zero marks a code, and more than 15 digits are an id that a float would round.
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,14}|[1-9]\d{0,2}(,\d{3}){1,4})(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?")
_POINTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MONEY_SIGN = re.compile(r"[$€£¥₹₩₽]")
_IN_THOUSANDTHS = frozenset(["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"])  # currencies with three decimals
_SWAP_MARKS = str.maketrans(".,", ",.")
_YEAR_FIRST = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_FORMATS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S")
_CURRENCY_CODE = re.compile(
    r"^([A-Z]{3}(?=\s[\d.,]+$|\d+[.,]\d\d$)|[A-Z]{1,2}\$)"  # USD 3, USD3.00, R$3
    r"|((?<=\d\s)|(?<=[.,]\d\d))([A-Z]{3}|kr\.?|zł|Kč|Ft|lei)$"  # 3 USD, 3.00USD
)
_PATH_STEP = re.compile(r"\s*(?:>+|[»›]|::)\s*")
_ANY_PATH_STEP = re.compile(r"\s*(?:>+|[»›/\\]|::|(?<=[a-z])\.(?=[a-z]))\s*")
_OF_PATHS = re.compile(r"(?i)[ck]ategor|path|breadcrumb|taxonom|department|section|product.?type")
_SEPARATORS = re.compile(r"[|,;]")
_DEEPEST = 20  # steps of a path
_INTEGER_LIST = re.compile(r"\d+(, ?\d+)+")
_VECTOR_SEPARATORS = re.compile(r"[|,;\s]+")


def as_number(cell: str, decimal_comma: bool = False) -> float:
    """Read 2.50, $1,299 or, with a decimal comma, 1.299,50."""
    digits = cell.strip(_CURRENCY)
    if decimal_comma:
        digits = digits.translate(_SWAP_MARKS)
    return float(digits.replace(",", "")) if _NUMBER.fullmatch(digits) else math.nan


def as_date(cell: str, layout: str = "") -> float:
    """Return epoch seconds, from a `strptime` layout or else ISO 8601. A date with no zone is in UTC."""
    try:
        if _YEAR_FIRST.match(cell):
            moment = datetime.fromisoformat(cell)
        else:
            moment = datetime.strptime(cell, layout + _CLOCKS[min(cell.count(":"), 2)])
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if cell else math.nan
    except (ValueError, OverflowError):
        return math.nan


def _readable(parse: Parser, cells: list[str]) -> int:
    return sum(not math.isnan(parse(cell)) for cell in cells)


def _currency_of(sample: list[str]) -> str:
    """Return the letters of a column's one currency, as in 3.00 USD. Amounts in several cannot be compared."""
    codes = {found[0] for cell in sample if (found := _CURRENCY_CODE.search(cell))}
    return codes.pop() if len(codes) == 1 else ""


def _amount_of(cell: str, currency: str) -> str:
    return cell.removeprefix(currency).removesuffix(currency).strip(_CURRENCY)


def pointed_thousands(sample: list[str]) -> str | None:
    """Return a cell such as 1.205 if its point groups thousands, in a column with no commas to show it.

    Three digits must follow every point. The column must also be of money, or have whole numbers in the hundreds.
    """
    currency = _currency_of(sample)
    pointed = [cell for cell in sample if "." in _amount_of(cell, currency)]
    if not pointed or not all(_POINTED_THOUSANDS.fullmatch(_amount_of(cell, currency)) for cell in pointed):
        return None
    is_money = bool(currency or _MONEY_SIGN.search(pointed[0])) and currency not in _IN_THOUSANDTHS
    has_hundreds = any(100 <= as_number(cell) < 1000 for cell in sample if "." not in cell)
    return pointed[0] if is_money or has_hundreds else None


def has_decimal_comma(sample: list[str]) -> bool:
    """Go by the mark that makes more cells numbers. A cell such as 1.205 is one with either."""
    currency = _currency_of(sample)
    amounts = [_amount_of(cell, currency) for cell in sample]
    with_comma = _readable(partial(as_number, decimal_comma=True), amounts)
    with_point = _readable(as_number, amounts)
    if with_comma == with_point:
        return pointed_thousands(sample) is not None
    return with_comma > with_point


def number_parser(sample: list[str]) -> Parser:
    """Read cells with the decimal mark that most have, or with the other where only that makes a number."""
    currency = _currency_of(sample)
    comma = has_decimal_comma(sample)

    def parse(cell: str) -> float:
        amount = _amount_of(cell, currency)
        number = as_number(amount, comma)
        return as_number(amount, not comma) if math.isnan(number) else number

    return parse


def date_parsers(sample: list[str]) -> list[Parser]:
    """Return the ways to read most of the dates. There are two where day and month could be in either order."""
    spelled = [cell for cell in set(sample) if len(cell) <= 32 and not _YEAR_FIRST.match(cell)]
    some = spelled[:: len(spelled) // 20 + 1]
    parsers: list[Parser] = [partial(as_date, layout=layout) for layout in _DATE_FORMATS]
    parsers = [parse for parse in parsers if _readable(parse, some)]
    counts = [_readable(parse, spelled) for parse in parsers]
    return [parse for parse, count in zip(parsers, counts, strict=True) if count == max(counts)] or [as_date]


def parts_of(cell: str) -> list[str]:
    """Split a list such as "Action|Comedy" or "['a', 'b']". The comma in 1,299 separates nothing."""
    if not _SEPARATORS.search(cell) and not cell.startswith("["):
        return [cell]
    if not math.isnan(as_number(cell)):
        return [cell]
    edges = " []'\"" if cell.startswith("[") else None
    return [part for each in _SEPARATORS.split(cell) if (part := each.strip(edges))]


def ancestors_of(value: str, column: str) -> list[str]:
    """Return A and "A > B" for "A > B > C". A slash or a dot is a step only in a column named like a category."""
    steps = _ANY_PATH_STEP if _OF_PATHS.search(column) else _PATH_STEP
    return [value[: step.start()] for step in islice(steps.finditer(value), _DEEPEST) if step.start()]


def spaces_separate(sample: list[str]) -> bool:
    """Spaces separate tags only where few words recur in many combinations."""
    cells = set(sample)
    words = {word for cell in cells for word in cell.split()}
    return 2 * len(words) < len(cells) and not any(map(_SEPARATORS.search, cells))


def _is_vector(sample: list[str]) -> bool:
    lengths: Counter[int] = Counter()
    measured = False
    some = sample[:: len(sample) // 50 + 1]
    for cell in some:
        try:
            values = [float(part) for part in _VECTOR_SEPARATORS.split(cell.strip("[]() "))]
        except ValueError:
            continue
        lengths[len(values)] += 1
        # A list of whole numbers, each given once, is a list of tags.
        measured = measured or len(set(values)) < len(values) or not all(value.is_integer() for value in values)
    length, count = lengths.most_common(1)[0] if lengths else (0, 0)
    return measured and length > 1 and count > 0.7 * len(some)


def _is_number(sample: list[str]) -> bool:
    parse = number_parser(sample)
    unread = [cell for cell in sample if math.isnan(parse(cell))]
    lists = sum("|" in cell or ";" in cell or bool(_INTEGER_LIST.fullmatch(cell)) for cell in unread)
    return 2 * len(unread) < len(sample) and lists <= len(sample) // 100


def _is_tags(sample: list[str]) -> bool:
    if sum("|" in cell for cell in sample) > len(sample) // 20:
        return True
    lists = [parts for cell in set(sample) if len(parts := parts_of(cell)) > 1]
    if not lists:
        return spaces_separate(sample)
    parts = [part for cell in set(sample) for part in parts_of(cell)]
    parts_are_short = sum(len(part.split()) <= 3 for part in parts) > 0.8 * len(parts)
    parts_recur = len(set(parts)) < 0.9 * len(parts)
    lists_are_common = 5 * len(lists) > len(set(sample))
    return parts_are_short and parts_recur and lists_are_common


def type_of(name: str, sample: list[str]) -> ColumnType:
    """Tell a column's type from some of its cells. Most cells decide, so that a broken one changes nothing."""
    if name == "title":
        return "text"
    sample = [cell for cell in sample if cell.lower() not in NO_VALUE]
    if not sample:
        return "category"
    if _is_number(sample):
        return "number"
    if 2 * _readable(date_parsers(sample)[0], sample) > len(sample):
        return "date"
    if _is_vector(sample):
        return "vector"
    if _is_tags(sample):
        return "tags"
    brief = sum(len(cell) <= 30 and len(cell.split()) <= 3 for cell in sample) > 0.8 * len(sample)
    return "category" if brief or 2 * len(set(sample)) <= len(sample) else "text"
