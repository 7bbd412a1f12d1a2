"""How a source tells time, and how its times compare with those of posts."""

import time
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Longs
from corate.data.events import FIRST_DATE
from corate.data.ratings import Ratings

# All in seconds.
_DAY = 86_400
_YEAR = 366 * _DAY  # a row that is further ahead has a wrong date
_FURTHEST_ZONE = 14 * 3600
_ZONE_STEP = 900  # every zone is a multiple of this from UTC
_AHEAD = 2 * _DAY  # more than any zone explains
CLOCK_DRIFT = 300  # between a site's clock and that of its export


class Timing(NamedTuple):
    latest: int | None  # the source's last time, a few in the future aside; None if it has no times
    window: int | None  # how far apart two records of one event may be; None if its times are not dates

    @staticmethod
    def of(ratings: Ratings) -> "Timing":
        events = ratings.with_later_merged().feedback.events
        if events is None or events.times is None or not events.size:
            return Timing(None, None)
        times = events.times
        is_past = times <= time.time() + _AHEAD
        if not is_past.all() and 2 * is_past.sum() > len(times):  # else the whole log is set in the future
            times = times[is_past]
        latest = int(times.max())
        if latest < FIRST_DATE:
            return Timing(latest, None)
        has_only_days = latest % _ZONE_STEP == 0 and not ((times - latest) % _DAY).any()
        if has_only_days:
            return Timing(latest, _DAY + _FURTHEST_ZONE)
        return Timing(latest, CLOCK_DRIFT if ratings.zoned_times else CLOCK_DRIFT + _FURTHEST_ZONE)

    @property
    def has_dates(self) -> bool:
        return self.window is not None

    @property
    def has_zone(self) -> bool:
        return self.window == CLOCK_DRIFT

    def horizon(self) -> int:
        """Return the latest time that an event can have just now."""
        return max(int(time.time()), self.latest or 0) + _AHEAD

    def is_after(self, row_time: pl.Expr, write_time: pl.Expr) -> pl.Expr:
        """Mark the source's rows that are later than a write, in whichever zone they are. A wild date is not."""
        lead = 0 if self.has_zone else _FURTHEST_ZONE
        is_wild = (row_time > write_time + _YEAR) & (row_time > self.horizon())
        return (row_time > write_time + lead) & ~is_wild

    def placed(self, times: Longs) -> Longs:
        """Put posted times on the source's clock. Where that has no dates, a date comes after all that it holds."""
        if self.has_dates or self.latest is None:
            return times
        return np.where(times >= FIRST_DATE, self.latest + 1, times)


def replaces_until(ratings: Ratings, timing: Timing, user: str) -> int:
    """Return the time up to which a write replaces a user's rows: now, or their last row if that is ahead."""
    now, events = int(time.time()), ratings.feedback.events
    if events is None or events.times is None or (row := ratings.users.find(user)) < 0:
        return now
    times = events.times[events.indptr[row] : events.indptr[row + 1]]
    return int(times.max(initial=now, where=times <= timing.horizon() + _YEAR))
