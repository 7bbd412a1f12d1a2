"""How a log tells time, and when its present is."""

from functools import cached_property
from typing import Literal

from corate.data.clock import Clock
from corate.data.events import FIRST_DATE
from corate.data.interactions import Interactions, Moment
from corate.errors import CorateError
from corate.recommender.request.moment import Time

_LAST_SECOND = 10**11  # a later time is in milliseconds or finer


class LogTimes:
    def __init__(self, data: Interactions, later: Clock | None = None) -> None:
        """`later` is the data's clock after later events."""
        self._data, self._later = data, later

    @property
    def kind(self) -> str:
        """See `LogShape.clock`."""
        return self._data.shape.clock

    @property
    def is_shared(self) -> bool:
        """Whether one user's times can be compared with another's."""
        return self.kind in ("timeline", "dates")

    @cached_property
    def present(self) -> int | None:
        """When an event that has just happened is dated; None if the data has no times, or they are not at hand."""
        events = self._data.events
        if (clock := self._later or self._data.clock) is not None:
            return clock.now
        return None if events is None or events.times is None or not events.size else int(events.times[-1])

    def number(self, time: Time) -> float:
        """Return a time in the log's unit."""
        number = time.number
        while self.kind == "dates" and abs(number) > _LAST_SECOND:
            number /= 1000
        return number

    def moment(self, time: Time | Literal["last"] | None) -> Moment:
        """Return a question's moment as models take it. It means nothing where users share no clock."""
        if not isinstance(time, Time):
            return time
        if not self.is_shared:
            return None
        if time.is_date and self.kind != "dates":
            raise CorateError("The times in this log are not dates, so time must be a number like them.")
        if not time.is_date and self.kind == "dates" and time.number < FIRST_DATE:
            raise CorateError(
                f"The times in this log are dates, and time={time.number:.15g} is not one. "
                "Write it as 2024-01-31, or in seconds since 1970."
            )
        return int(self.number(time))
