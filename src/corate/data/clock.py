"""A log's present and its pace, which no single user and no mistyped date can move far."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Longs
from corate.data.events import Events
from corate.data.later import LaterEvents

# One user counts for at most this share of a stretch of the log, or for so many times the mean user's share.
_USER_SHARE, _TIMES_THE_MEAN = 0.02, 5
_WITNESSES = 3
_UNIT_SHARE = 0.1
# A log's latest moments hold this share of its events, or this many if that is more, but at most a quarter.
_MOMENT_SHARE, _MOMENT_EVENTS, _MOST_MOMENT_SHARE = 0.0125, 1000, 0.25


def most_for_one_user(count: float, n_users: int) -> int:
    """Return how many of `count` events may be one user's."""
    share = max(_USER_SHARE, _TIMES_THE_MEAN / max(n_users, 1))
    return max(int(count * share), 1)


def latest_of_each(events: Events, most: int) -> Events:
    """Keep each user's latest `most` events."""
    if events.size <= most or events.lengths.max() <= most:
        return events
    stops = events.indptr[1:]
    return events.spans(np.maximum(events.indptr[:-1], stops - most), stops)


def bounded_size(events: Events) -> int:
    """Count the events, without those by which a user exceeds their share of the rest."""
    lengths = events.lengths
    others = events.size - lengths.max()
    return int(np.minimum(lengths, most_for_one_user(others or events.size, events.height)).sum())


def start_of_latest(events: Events, share: float) -> int:
    """Return when the latest share of the events began, where no user fills more than their part of it."""
    count = max(int(share * bounded_size(events)), 1)
    times = latest_of_each(events, most_for_one_user(count, events.height)).times
    assert times is not None
    earlier = max(len(times) - count - 1, 0)
    return int(np.partition(times, earlier)[earlier])


def last_times(events: Events) -> Longs:
    """Return the time of the last event of each user who has any."""
    assert events.times is not None
    return events.times[events.indptr[1:][events.lengths > 0] - 1]


def latest_moments_share(n_events: float) -> float:
    return float(np.clip(_MOMENT_EVENTS / n_events, _MOMENT_SHARE, _MOST_MOMENT_SHARE))


class Clock(NamedTuple):
    """The present is the latest event, unless that lies further than `slack` past the last events of three users."""

    now: int
    unit: float  # the time that the latest tenth of the events took
    slack: int
    witnesses: tuple[tuple[int, int], ...]  # (time, user) of those seen last; the fit's users have negative numbers

    @staticmethod
    def of(events: Events) -> "Clock":
        """Among many users, a thousandth of them may have wrong dates too."""
        times, lasts = events.times, np.sort(last_times(events))
        assert times is not None
        needed = min(_WITNESSES + len(lasts) // 1000, (len(lasts) + 1) // 2)
        witnessed = int(lasts[-needed])
        slack = max(witnessed - start_of_latest(events, latest_moments_share(events.size)), 0)
        now = int(times.max(where=times <= witnessed + slack, initial=witnessed))
        unit = now - start_of_latest(events, _UNIT_SHARE)
        if unit <= 0:
            unit = max(int((now - int(times.min())) * _UNIT_SHARE), 1)
        return Clock(now, float(unit), slack, tuple((now, -1 - user) for user in range(_WITNESSES)))

    def advanced(self, later: LaterEvents) -> "Clock":
        """Return the clock after some later events."""
        events = later.histories
        if events.times is None or not events.size:
            return self
        lasts, users = last_times(events), later.users[events.lengths > 0]
        latest = np.argsort(lasts, kind="stable")[-_WITNESSES:]
        seen = sorted([*self.witnesses, *zip(lasts[latest].tolist(), users[latest].tolist(), strict=True)])
        last_seen = {user: time for time, user in seen}
        witnesses = sorted((time, user) for user, time in last_seen.items())[-_WITNESSES:]
        witnessed = witnesses[0][0]
        credible = [time for time, _ in witnesses if time <= witnessed + self.slack]
        return self._replace(now=max([self.now, *credible]), witnesses=tuple(witnesses))
