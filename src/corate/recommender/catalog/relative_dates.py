"""Dates in conditions that count from the moment of the question: now, today, -7d and now+12h."""

import math
import re

DAY = 86_400
_SECONDS = {"h": 3600, "d": DAY, "w": 7 * DAY}
_RELATIVE = re.compile(r"(now|today)?\s*(?:([+-]?)\s*([0-9]{1,6}(?:\.[0-9]+)?)\s*([hdw]))?", re.IGNORECASE)


def relative_span(value: str, now: float, whole_days: bool) -> tuple[float, float] | None:
    """Return the seconds that a value stands for, without the upper end, or None if it is not relative.

    Among cells that are `whole_days` it stands for its whole day, so an offer holds through the day that it ends.
    """
    found = _RELATIVE.fullmatch(value)
    if not value or found is None:
        return None
    anchor, sign, amount, unit = found.groups()
    moment = now if amount is None else now + float(sign + amount) * _SECONDS[unit.lower()]
    if whole_days or (anchor or "").lower() == "today":
        midnight = moment // DAY * DAY
        return midnight, midnight + DAY
    return moment, math.nextafter(moment, math.inf)
