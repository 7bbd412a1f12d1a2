"""Which items meet a condition. Values are only ever compared, never run as code or SQL."""

import math
import re
from difflib import get_close_matches

import numpy as np

from corate.arrays import Mask
from corate.data.cells import as_date, as_number
from corate.data.items import Attribute, Items
from corate.errors import CorateError
from corate.recommender.catalog.relative_dates import DAY, relative_span
from corate.recommender.request.conditions import Condition
from corate.wording import shown

_YEAR_OR_MONTH = re.compile(r"([0-9]{4})(?:-([0-9]{2}))?")
_MOST_SUGGESTED_FROM = 10_000
_OR = re.compile(r" or ", re.IGNORECASE)
_JOINED_CONDITION = re.compile(r"(?:\b(?:and|or)\s|&)\s*\w+(?:[<>=]|\s*(?:[<>!]?=|[<>]\s*[-0-9]))", re.IGNORECASE)


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    """Return the items in two masks, where None is every item."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def _date_span(attribute: Attribute, value: str, now: float) -> tuple[float, float]:
    """A day, a month or a year stands for all of it."""
    if len(attribute.parsers) > 1:
        raise CorateError(
            f"The dates in {attribute.name} could have the day or the month first. Write them as 2024-01-31."
        )
    if span := relative_span(value, now, attribute.has_whole_days):
        return span
    if found := _YEAR_OR_MONTH.fullmatch(value):
        year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
        return as_date(f"{year:04}-{first:02}-01"), as_date(f"{year + last // 12:04}-{last % 12 + 1:02}-01")
    start = attribute.parsers[0](value)
    return start, math.nextafter(start, math.inf) if ":" in value else start + DAY


def _span(attribute: Attribute, value: str, now: float) -> tuple[float, float] | None:
    """Return the numbers that a value stands for, without the upper end, or None if it is not one of the column's."""
    if attribute.type == "date":
        low, high = _date_span(attribute, value, now)
    elif attribute.type == "number":
        # A point is a decimal point, however the column writes its own.
        low = attribute.parsers[0](value) if "," in value else as_number(value)
        high = math.nextafter(low, math.inf)
    else:
        return None
    return (low, high) if low < high else None


def _any_of(attribute: Attribute, values: tuple[str, ...], now: float) -> Mask:
    spans = [_span(attribute, value, now) for value in values]
    texts = [value for value, span in zip(values, spans, strict=True) if span is None]
    masks = [attribute.between(*span) for span in spans if span is not None]
    if texts or not masks:
        masks.append(attribute.having(texts))
        garbled = [value for value in texts if value.startswith(("<", ">", "=", "!"))]
        if garbled and attribute.type in ("number", "date") and not masks[-1].any():
            raise CorateError(f"Write a comparison as text such as {attribute.name}<=5, not as {shown(garbled[0])}.")
    marked = masks[0]
    for mask in masks[1:]:
        marked |= mask
    return marked


def _joins_conditions(items: Items, attribute: Attribute, value: str) -> bool:
    """Say whether a value goes on to another condition or value, as `Acme and price<2` and `Acme or Best` do."""
    if _JOINED_CONDITION.search(value):
        return True
    if any(sign in value for sign in "<>="):
        names = "|".join(map(re.escape, ["item", "title", *items.columns]))
        return re.search(rf"(?<!\w)(?:{names})(?:[<>]|\s*[<>!]?=)", value, re.IGNORECASE) is not None
    choices = _OR.split(value)
    return len(choices) > 1 and all(attribute.having([choice]).any() for choice in choices)


def _refuse_joined(items: Items, attribute: Attribute, condition: Condition) -> None:
    """Such a value would match nothing, and nobody would see why. One that some item has is what it says."""
    for value in condition.values:
        if _joins_conditions(items, attribute, value) and not attribute.having([value]).any():
            raise CorateError(
                f"{shown(condition)} holds more than one condition. Give each by itself, and all must hold: repeat "
                'the option, or in Python and JSON give a list such as ["brand=Acme", "price<2"]. '
                "For any of several values, write brand=Acme|Best."
            )


def matching(items: Items, condition: Condition, now: float) -> Mask:
    """Mark the items that meet a condition, in a new array. A blank cell meets `!=` and no comparison.

    Dates such as -7d count from `now`, in epoch seconds.
    """
    attribute, operator = items.attribute(condition.column), condition.operator
    _refuse_joined(items, attribute, condition)
    if operator == "=":
        return _any_of(attribute, condition.values, now)
    if operator == "!=":
        marked = _any_of(attribute, condition.values, now)
        return np.logical_not(marked, out=marked)
    if len(attribute.cells) == 1:  # every cell is blank
        return np.zeros(len(items), bool)
    if attribute.type not in ("number", "date"):
        raise CorateError(f"{shown(condition)} needs a column of numbers or dates, and {attribute.name} holds text.")
    if (span := _span(attribute, condition.values[0], now)) is None:
        wanted = "a date such as 2024-01-31, now or -7d" if attribute.type == "date" else "a number"
        raise CorateError(f"{attribute.name} must be compared with {wanted}, not with {shown(condition.values[0])}.")
    low, high = span
    if operator[0] == "<":
        return attribute.between(-math.inf, high if operator == "<=" else low)
    return attribute.between(low if operator == ">=" else high, math.inf)


def passing(items: Items, where: tuple[Condition, ...], count: int, now: float) -> Mask | None:
    """Mark those of the first `count` items that meet every condition."""
    marked = None
    for condition in where:
        mask = matching(items, condition, now)[:count]
        marked = mask if marked is None else np.logical_and(marked, mask, out=marked)
    return marked


def unmet(items: Items, where: tuple[Condition, ...], count: int, now: float) -> str | None:
    """Say which condition no item meets, offering the nearest value; or return None if some item meets them all."""
    for condition in where:
        if not matching(items, condition, now)[:count].any():
            attribute, hint = items.attribute(condition.column), ""
            if condition.operator == "=" and condition.values and attribute.type in ("category", "tags"):
                nearest = get_close_matches(condition.values[0][:100], attribute.values[:_MOST_SUGGESTED_FROM], n=1)
                hint = f". Did you mean {shown(nearest[0])}?" if nearest and nearest[0] not in condition.values else ""
            return f"no item matches {shown(condition)}{hint}"
    marked = passing(items, where, count, now)
    return None if marked is None or marked.any() else "no item meets all the conditions at once"
