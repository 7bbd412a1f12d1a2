"""The ratings and counts that a history may bring."""

import math
from typing import Any

import numpy as np

from corate.data.interactions import Interactions
from corate.data.scale import Scale
from corate.errors import CorateError

# With fewer ratings than this, the ends of the scale may simply not have come up.
_SETTLED = 1000
_USUAL_TOPS = (5, 10, 100)


def unstated_value(scale: Scale, role: str) -> float:
    """Return the value of an event that has none. Among ratings a view is unrated, and a dislike is the lowest."""
    if scale.kind != "ratings":
        return scale.unit or 1.0
    return {"goal": scale.high, "against": scale.low}.get(role, math.nan)


def _plausible_ratings(data: Interactions) -> tuple[float, float]:
    """Return the ends of the scale, widened where the data may not have shown all of it."""
    scale = data.scale
    span = scale.high - scale.low
    size = max(abs(scale.low), abs(scale.high))
    has_enough = data.size >= _SETTLED or not data.has_histories
    slack = 0 if has_enough and 2 * span >= size else max(span, size, 5)
    low, high = scale.low - slack, scale.high + slack
    if scale.low >= 0 and scale.high > 1:  # the usual scale around the ratings so far
        usual_tops = [top for top in _USUAL_TOPS if scale.high <= top < 2 * scale.high]
        low = min(low, 1 if float(scale.low).is_integer() else 0.5)
        high = max([high, *usual_tops[:1]])
    return low, high


def checked_value(data: Interactions, value: Any, item: Any) -> float:
    """Return a given rating as the number that models take. No rating means that the item was liked."""
    scale = data.scale
    if value is None:
        return unstated_value(scale, "goal")
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e18:
        raise CorateError(f"The rating of {item!r} must be a number, not {value!r}.")
    if scale.kind != "ratings":
        if number == 0 and scale.unit:  # they left at once
            return scale.unit / 1000
        if number <= 0:
            raise CorateError(f"This data holds {scale.kind}, so the value for {item!r} must be above 0, not {value}.")
        return number if scale.kind == "counts" else 1.0
    low, high = _plausible_ratings(data)
    if not low <= np.float32(number) <= high:
        raise CorateError(f"The rating {value} for {item!r} is off the scale of {scale.low:g} to {scale.high:g}.")
    return number
