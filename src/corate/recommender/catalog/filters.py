"""Which items meet a condition. Values are only ever compared, never run as code or SQL."""

import math
import re
from difflib import get_close_matches

import numpy as np

from corate.arrays import Mask
from corate.data.cells import as_date, as_number
from corate.data.items import Attribute, Items
from corate.errors import CorateError
from corate.recommender.request.conditions import Condition
from corate.wording import shown

_DAY = 86_400
_YEAR_OR_MONTH = re.compile(r"([0-9]{4})(?:-([0-9]{2}))?")
_MOST_SUGGESTED_FROM = 10_000


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    """Return the items in two masks, where None is every item."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def _date_span(attribute: Attribute, value: str) -> tuple[float, float]:
    """A day, a month or a year stands for all of it."""
    if len(attribute.parsers) > 1:
        raise CorateError(
            f"The dates in {attribute.name} could have the day or the month first. Write them as 2024-01-31."
        )
    if found := _YEAR_OR_MONTH.fullmatch(value):
        year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
        return as_date(f"{year:04}-{first:02}-01"), as_date(f"{year + last // 12:04}-{last % 12 + 1:02}-01")
    start = attribute.parsers[0](value)
    return start, math.nextafter(start, math.inf) if ":" in value else start + _DAY


def _span(attribute: Attribute, value: str) -> tuple[float, float] | None:
    """Return the numbers that a value stands for, without the upper end, or None if it is not one of the column's."""
    if attribute.type == "date":
        low, high = _date_span(attribute, value)
    elif attribute.type == "number":
        # A point is a decimal point, however the column writes its own.
        low = attribute.parsers[0](value) if "," in value else as_number(value)
        high = math.nextafter(low, math.inf)
    else:
        return None
    return (low, high) if low < high else None


def _any_of(attribute: Attribute, values: tuple[str, ...]) -> Mask:
    spans = [_span(attribute, value) for value in values]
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


def matching(items: Items, condition: Condition) -> Mask:
    """Mark the items that meet a condition, in a new array. A blank cell meets `!=` and no comparison."""
    attribute, operator = items.attribute(condition.column), condition.operator
    if operator == "=":
        return _any_of(attribute, condition.values)
    if operator == "!=":
        marked = _any_of(attribute, condition.values)
        return np.logical_not(marked, out=marked)
    if len(attribute.cells) == 1:  # every cell is blank
        return np.zeros(len(items), bool)
    if attribute.type not in ("number", "date"):
        raise CorateError(f"{shown(condition)} needs a column of numbers or dates, and {attribute.name} holds text.")
    if (span := _span(attribute, condition.values[0])) is None:
        wanted = "a date such as 2024-01-31" if attribute.type == "date" else "a number"
        raise CorateError(f"{attribute.name} must be compared with {wanted}, not with {shown(condition.values[0])}.")
    low, high = span
    if operator[0] == "<":
        return attribute.between(-math.inf, high if operator == "<=" else low)
    return attribute.between(low if operator == ">=" else high, math.inf)


def passing(items: Items, where: tuple[Condition, ...], count: int) -> Mask | None:
    """Mark those of the first `count` items that meet every condition."""
    marked = None
    for condition in where:
        mask = matching(items, condition)[:count]
        marked = mask if marked is None else np.logical_and(marked, mask, out=marked)
    return marked


def unmet(items: Items, where: tuple[Condition, ...], count: int) -> str | None:
    """Say which condition no item meets, offering the nearest value; or return None if some item meets them all."""
    for condition in where:
        if not matching(items, condition)[:count].any():
            attribute, hint = items.attribute(condition.column), ""
            if condition.operator == "=" and condition.values and attribute.type in ("category", "tags"):
                nearest = get_close_matches(condition.values[0][:100], attribute.values[:_MOST_SUGGESTED_FROM], n=1)
                hint = f". Did you mean {shown(nearest[0])}?" if nearest and nearest[0] not in condition.values else ""
            return f"no item matches {shown(condition)}{hint}"
    marked = passing(items, where, count)
    return None if marked is None or marked.any() else "no item meets all the conditions at once"
