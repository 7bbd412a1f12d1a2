"""The events that came after a fit, and the ids that they brought.

Adding to them returns a new value and shares the old one's memory. Each is kept as a few runs of falling size, and a
run joins the one before once it is half as large. So adding k entries to n costs O(k log n), amortised.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from corate.arrays import Ints, Longs, Mask
from corate.data.clock import Clock
from corate.data.events import Events
from corate.data.interactions import Interactions
from corate.data.kinds import EventKind
from corate.data.later import EARLIER_EVENTS, LaterEvents

Part = TypeVar("Part")


def _appended(
    runs: tuple[Part, ...], run: Part, size: Callable[[Part], int], join: Callable[[Part, Part], Part]
) -> tuple[Part, ...]:
    while runs and 2 * size(run) >= size(runs[-1]):
        runs, run = runs[:-1], join(runs[-1], run)
    return (*runs, run)


class NewIds(NamedTuple):
    """Ids as text, numbered from `first` in the order in which they came. A guest has a number and no id."""

    first: int
    runs: tuple[dict[str | int, int], ...] = ()  # a guest's key is their number

    @property
    def stop(self) -> int:
        """The next number."""
        return self.first + sum(map(len, self.runs))

    def find(self, text: str) -> int:
        """Return an id's number, or -1."""
        return next((run[text] for run in self.runs if text in run), -1)

    def texts(self) -> list[str | None]:
        return [key if isinstance(key, str) else None for run in self.runs for key in run]

    def extended(self, texts: Iterable[str | None]) -> "NewIds":
        """Add ids that are distinct and new. None is a guest."""
        run = {number if text is None else text: number for number, text in enumerate(texts, self.stop)}
        return self._replace(runs=_appended(self.runs, run, len, lambda old, new: old | new)) if run else self


def _rows_or_empty(events: Events, rows: Longs, most: int | None) -> Events:
    """Return the latest `most` events of some rows; -1 gives an empty row."""
    found = rows >= 0
    starts, stops = events.indptr[rows] * found, events.indptr[rows + 1] * found
    return events.spans(starts if most is None else np.maximum(starts, stops - most), stops)


def _joined(parts: Iterable[Events | None]) -> Events | None:
    present = [part for part in parts if part is not None and part.size]
    return reduce(Events.followed_by, present) if present else None


def _by_time(impressions: Events) -> tuple[Events, Longs]:
    """Return impressions by rising time, and where each one stood."""
    order = impressions._replace(baskets=None).order()
    return impressions.at(impressions.indptr, order), order


class Run(NamedTuple):
    users: Ints  # rising, and never empty
    events: Events  # a row for each, in the order in which they came
    impressions: Events | None = None  # likewise

    @property
    def size(self) -> int:
        return self.events.size + (0 if self.impressions is None else self.impressions.size)

    def impressions_of(self, users: Ints, most: int | None) -> Events | None:
        if self.impressions is None or (rows := self.rows_of(users)).max(initial=-1) < 0:
            return None
        return _rows_or_empty(self.impressions, rows, most)

    def rows_of(self, users: Ints) -> Longs:
        """Return each user's row, or -1."""
        rows = np.minimum(self.users.searchsorted(users), len(self.users) - 1)
        return np.where(self.users[rows] == users, rows, -1)

    def join(self, later: "Run") -> "Run":
        users = np.union1d(self.users, later.users)
        first, second = (_rows_or_empty(run.events, run.rows_of(users), None) for run in (self, later))
        impressions = _joined(run.impressions_of(users, None) for run in (self, later))
        return Run(users, first.followed_by(second), impressions)


class LaterLog(NamedTuple):
    """Fitted users and items keep their numbers, and new ones take the next."""

    users: NewIds
    items: NewIds
    runs: tuple[Run, ...] = ()
    width: int = 0  # every item with a later event has a lower number
    vocabulary: tuple[EventKind, ...] = ()  # the data's kinds, and any that later events have added
    clock: Clock | None = None

    @property
    def size(self) -> int:
        return sum(run.events.size for run in self.runs)

    def as_one_run(self) -> Run | None:
        return reduce(Run.join, self.runs) if self.runs else None

    def has_any_of(self, users: Ints) -> bool:
        return any(run.rows_of(users).max(initial=-1) >= 0 for run in self.runs)

    def histories(self, data: Interactions, users: Ints) -> Events:
        """Return some users' fitted and later events, in order. User -1 has none."""
        return _in_order(data, self._earlier(data, users, None))[0]

    def impressions(self, data: Interactions, users: Ints, most: int | None = EARLIER_EVENTS) -> Events | None:
        """Return some users' latest fitted and later impressions by time, or None if they have none."""
        parts = [run.impressions_of(users, most) for run in self.runs]
        if data.impressions is not None:
            parts.insert(0, _rows_or_empty(data.impressions, np.where(users < data.n_users, users, -1), most))
        if (joined := _joined(parts)) is None:
            return None
        return _rows_or_empty(_by_time(joined)[0], np.arange(len(users)), most)

    def _later_impressions(self, data: Interactions, run: Run) -> tuple[Events | None, Mask | None]:
        earlier = self.impressions(data, run.users)
        if (joined := _joined([earlier, run.impressions])) is None:
            return None, None
        n_earlier = 0 if earlier is None else earlier.lengths.repeat(joined.lengths)
        impressions, order = _by_time(joined)
        return impressions, (joined.places() >= n_earlier)[order]

    def with_run(self, data: Interactions, run: Run) -> tuple["LaterLog", LaterEvents]:
        """Add events. Also return them as a model takes them in."""
        earlier = self._earlier(data, run.users, EARLIER_EVENTS)
        earlier = _rows_or_empty(earlier, np.arange(earlier.height), EARLIER_EVENTS)
        width = max(self.width, data.n_items, int(run.events.items.max(initial=0)) + 1)
        if run.impressions is not None:
            width = max(width, int(run.impressions.items.max()) + 1)
            run = run._replace(impressions=run.impressions._replace(width=width))
        run = run._replace(events=run.events._replace(width=width))
        joined = earlier.followed_by(run.events)._replace(width=width)
        is_later = joined.places() >= earlier.lengths.repeat(joined.lengths)
        histories, order = _in_order(data, joined)
        later = LaterEvents(run.users, histories, is_later[order], *self._later_impressions(data, run))

        clock = self.clock or data.clock
        if clock is not None:
            clock = clock.advanced(later)
        elif data.shape.clock in ("timeline", "dates") and histories.times is not None and histories.size:
            clock = Clock.of(histories)  # of a model without histories
        runs = _appended(self.runs, run, lambda each: each.size, Run.join)
        return self._replace(runs=runs, width=width, vocabulary=run.events.vocabulary, clock=clock), later

    def _earlier(self, data: Interactions, users: Ints, most: int | None) -> Events:
        """Return up to `most` of each user's events from the fit and from each run, in the order in which they came."""
        fitted = _rows_or_empty(data.log, np.where(users < data.n_users, users, -1), most)
        if data.scale.kind == "events":
            fitted = fitted._replace(values=None)
        parts = []
        for run in self.runs:
            if (rows := run.rows_of(users)).max(initial=-1) >= 0:
                parts.append(_rows_or_empty(run.events, rows, most))
        return fitted.followed_by(reduce(Events.followed_by, parts)) if parts else fitted


def _in_order(data: Interactions, events: Events) -> tuple[Events, Longs]:
    """Return events in order, and where each one stood. Times that only order a user's events are counted anew."""
    order = events.order()
    events = events.at(events.indptr, order)
    return (events._replace(times=events.places()) if data.shape.clock == "order" else events), order
