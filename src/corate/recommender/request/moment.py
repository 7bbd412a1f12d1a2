"""Times as people write them."""

import math
from contextlib import suppress
from datetime import date, datetime
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from corate.data.cells import as_date
from corate.errors import CorateError
from corate.wording import shown

When = datetime | date | np.datetime64 | str | float
_LARGEST = 9e18  # times are kept in 64 bits


class Time(NamedTuple):
    """A number on the log's clock, whose unit is not yet known, or a date in epoch seconds."""

    number: float
    is_date: bool


def _parsed(given: Any) -> Time | None:
    time = Time(math.nan, False)
    if isinstance(given, date | np.datetime64 | str):
        time = Time(as_date(str(given).strip()), True)
    if isinstance(given, Real | str) and not isinstance(given, bool):
        with suppress(ValueError, OverflowError):
            time = Time(float(given), False)
    return time if abs(time.number) < _LARGEST else None


def read_time(given: Any) -> Time:
    """Read the time of an event."""
    if (time := _parsed(given)) is None:
        raise CorateError(f"A time must be a number or a date such as 2024-01-31T12:00:00, not {shown(given)}.")
    return time


def read_moment(given: When | None) -> Time | Literal["last"] | None:
    """Read the moment of a question. None is the present, and "last" is each history's own last event."""
    if given is None:
        return None
    if isinstance(given, str) and given.strip().casefold() == "last":
        return "last"
    if (time := _parsed(given)) is None:
        raise CorateError(
            f"time must be last, a date such as 2024-01-31T12:00:00, or a number on the log's clock, "
            f"not {shown(given)}. Leave it out for the present."
        )
    return time
