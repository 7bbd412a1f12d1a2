"""The event log: each user's rows in time order, with repeats kept."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Codes, Floats, Ints, Longs, Mask
from corate.data.kinds import EventKind, Role
from corate.data.scale import Kind, Scale
from corate.kernels import pool
from corate.kernels.logs import events as kernels
from corate.kernels.logs import ingest
from corate.kernels.logs.events import AGAINST, INTEREST
from corate.kernels.rows import Rows, for_kernel, starts_of

__all__ = ["AGAINST", "INTEREST", "EventKind", "Events", "LogShape", "LogTally", "Role"]

BLOCK_EVENTS = 1 << 17
FEW_REPEATS = 0.01  # where a smaller share of events are repeats, people do not come back to an item
_LONE_REPEATERS, _MANY_USERS = 3, 100
FIRST_DATE = 10**8  # 1973; smaller times have no known unit
# Baskets that are numbered from their ids start here. Such a basket can go on in a later table or post.
NAMED_BASKETS = 1 << 30
_COLUMNS = ("items", "values", "times", "kinds", "baskets", "facts")
_RULES = {"ratings": kernels.LATEST, "counts": kernels.TOTAL, "events": kernels.ONCE}
_ROLES = {"goal": kernels.IS_GOAL, "interest": kernels.IS_INTEREST, "against": kernels.IS_AGAINST}


def or_empty(column: np.ndarray | None, dtype: type) -> np.ndarray:
    """Return a column as kernels take it."""
    return np.empty(0, dtype) if column is None else for_kernel(column, dtype)


def named_basket(name: str) -> int:
    """Return the number that a basket's id always gets."""
    return NAMED_BASKETS + crc32(name.encode()) % NAMED_BASKETS


@dataclass(frozen=True)
class LogShape:
    """What a log can tell a model. It outlives the events in a model without histories."""

    # "order" only orders each user's own events. "timeline" is one clock for all users, and "dates" is in seconds.
    clock: Literal["none", "order", "timeline", "dates"] = "none"
    baskets: bool = False
    repeats: float = 0.0  # the share of events that are of an item which their user had in an earlier step
    vocabulary: tuple[EventKind, ...] = ()


class LogTally(NamedTuple):
    """The counts behind a log's shape. Those of different users' events can be joined."""

    goals: int = 0
    repeats: int = 0
    repeaters: int = 0
    active_users: int = 0
    longest: int = 0
    users: int = 0  # from here on, of events with times
    dated: int = 0  # users whose first time could be a date
    earliest: float = np.inf
    latest: float = -np.inf
    starters: tuple[int, int] = (0, 0)  # users whose first time is the earliest, and the one after

    def join(self, other: "LogTally") -> "LogTally":
        first, second = sorted((self, other), key=lambda tally: tally.earliest)
        gap = second.earliest - first.earliest if second.users else np.inf
        at_earliest, one_after = first.starters
        if gap == 0:
            at_earliest += second.starters[0]
            one_after += second.starters[1]
        elif gap == 1:
            one_after += second.starters[0]
        return LogTally(
            goals=self.goals + other.goals,
            repeats=self.repeats + other.repeats,
            repeaters=self.repeaters + other.repeaters,
            active_users=self.active_users + other.active_users,
            longest=max(self.longest, other.longest),
            users=self.users + other.users,
            dated=self.dated + other.dated,
            earliest=first.earliest,
            latest=max(self.latest, other.latest),
            starters=(at_earliest, one_after),
        )

    def shape(self, baskets: bool, vocabulary: tuple[EventKind, ...]) -> LogShape:
        repeats = self.repeats / max(self.goals, 1)
        if (
            self.repeaters <= _LONE_REPEATERS and self.active_users >= _MANY_USERS
        ):  # a crawler shows no habit of people's
            repeats = min(repeats, FEW_REPEATS / 2)
        return LogShape(self._clock(), baskets, repeats, vocabulary)

    def _clock(self) -> Literal["none", "order", "timeline", "dates"]:
        if self.latest <= self.earliest:
            return "none"
        # Positions start alike for nearly everyone, and span no more than the longest history.
        if sum(self.starters) > 0.9 * self.users and self.latest - self.earliest <= 2 * self.longest:
            return "order"
        return "dates" if 2 * self.dated >= self.users else "timeline"


class Events(NamedTuple):
    """User u's events are indptr[u]:indptr[u + 1], oldest first. A column that the data lacks is None."""

    indptr: Longs
    items: Ints
    width: int
    values: Floats | None = None  # ratings or counts
    times: Longs | None = None
    kinds: NDArray[np.uint8] | None = None  # places in `vocabulary`; without them, every event is a goal
    baskets: Ints | None = None  # one basket's events are adjacent and share a number, which means nothing else
    vocabulary: tuple[EventKind, ...] = ()
    facts: Codes | None = None  # events × columns: each one's context and its user's facts; see data/facts.py

    @staticmethod
    def of_rows(rows: Rows, times: Longs | None = None) -> "Events":
        """Take each entry as one event. Without times, the arrays are shared."""
        events = Events(rows.indptr, rows.indices, rows.width, rows.values, times)
        return events if times is None else events.at(rows.indptr, np.lexsort((times, rows.row_numbers())))

    @staticmethod
    def empty(height: int, width: int) -> "Events":
        return Events(np.zeros(height + 1, np.int64), np.zeros(0, np.int32), width)

    @staticmethod
    def stack(parts: "list[Events]") -> "Events":
        """Put together different users' events, which have the same columns."""
        if len(parts) == 1:
            return parts[0]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].columns()
        }
        return parts[0]._replace(indptr=starts_of(np.concatenate([part.lengths for part in parts])), **columns)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def size(self) -> int:
        return len(self.items)

    @property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def is_bare(self) -> bool:
        """Whether these have no times, kinds or baskets."""
        return self.times is None and self.kinds is None and self.baskets is None

    def users(self) -> Ints:
        """Return the user of each event."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def at(self, indptr: Longs, positions: np.ndarray | slice) -> "Events":
        """Return the events at some positions, shared out among users by `indptr`."""
        return Events(
            indptr,
            self.items[positions],
            self.width,
            None if self.values is None else self.values[positions],
            None if self.times is None else self.times[positions],
            None if self.kinds is None else self.kinds[positions],
            None if self.baskets is None else self.baskets[positions],
            self.vocabulary,
            None if self.facts is None else self.facts[positions],
        )

    def slice(self, start: int, stop: int) -> "Events":
        """Return consecutive users' events as a view."""
        indptr = self.indptr[start : stop + 1]
        return self.at(indptr - indptr[0], np.s_[indptr[0] : indptr[-1]])

    def take(self, users: np.ndarray) -> "Events":
        return self.spans(self.indptr[users], self.indptr[users + 1])

    def spans(self, starts: Longs, stops: Longs) -> "Events":
        """Return a row for each range of positions."""
        indptr = starts_of(stops - starts)
        return self.at(indptr, np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], stops - starts))

    def keep(self, marked: Mask) -> "Events":
        """Return the same users with only the marked events."""
        kept = np.flatnonzero(marked)
        return self.at(np.searchsorted(kept, self.indptr), kept)

    def followed_by(self, more: "Events") -> "Events":
        """Return each user's events, and then their `more`. This is the one way in which a history grows.

        The longer vocabulary must start with the shorter. Where only one side has a column, the other's events count
        as 1, are of the first goal, and are each a step. Times are kept only if every event has one.
        """
        vocabulary = max(self.vocabulary, more.vocabulary, key=len)
        first_goal = next((place for place, kind in enumerate(vocabulary) if kind.role == "goal"), 0)

        def joined(name: str, default: float, dtype: type) -> Any:
            sides = [(getattr(side, name), side.size) for side in (self, more)]
            if all(column is None for column, _ in sides):
                return None
            filled: list[np.ndarray] = [
                np.full(size, default, dtype) if column is None else column for column, size in sides
            ]
            return np.concatenate(filled, dtype=dtype)

        all_timed = all(side.times is not None or not side.size for side in (self, more))
        baskets = None
        if self.baskets is not None or more.baskets is not None:
            baskets = np.concatenate([self._basket_numbers(0), more._basket_numbers(self.size)])
        facts = None
        if widths := [side.facts.shape[1] for side in (self, more) if side.facts is not None]:
            facts = np.concatenate([side.facts_or_blanks(widths[0]) for side in (self, more)])
        events = Events(
            self.indptr + more.indptr,
            joined("items", 0, np.int32),
            max(self.width, more.width),
            joined("values", 1, np.float32),
            joined("times", 0, np.int64) if all_timed else None,
            joined("kinds", first_goal, np.uint8),
            baskets,
            vocabulary,
            facts,
        )
        if self.height == 1 or not self.size:
            return events
        owners = np.concatenate([self.users(), more.users()])
        return events.at(events.indptr, np.argsort(owners, kind="stable"))

    def facts_or_blanks(self, width: int) -> Codes:
        return np.zeros((self.size, width), np.uint16) if self.facts is None else self.facts

    def _basket_numbers(self, after: int) -> Ints:
        """Give each step a number of its own above `after`. A named basket keeps its number."""
        steps = np.cumsum(self.step_starts(), dtype=np.int32) + np.int32(after)
        return steps if self.baskets is None else np.where(self.baskets >= NAMED_BASKETS, self.baskets, steps)

    def order(self) -> Longs:
        """Return the positions by user and time, with ties as they are. A basket stands where its first event does."""
        users, order = self.users(), np.arange(self.size)
        goes_back = False
        if self.times is not None:
            is_same_user = users[1:] == users[:-1]
            goes_back = bool((is_same_user & (self.times[1:] < self.times[:-1])).any())
        if goes_back:
            order = np.lexsort((self.times, users))  # type: ignore[arg-type]
        if self.baskets is not None and (goes_back or (self.baskets >= NAMED_BASKETS).any()):
            keys = users.astype(np.int64) << 32 | self.baskets[order].astype(np.uint32)
            _, firsts, basket_of = np.unique(keys, return_index=True, return_inverse=True)
            order = order[np.argsort(firsts[basket_of], kind="stable")]
        return order

    def in_order(self) -> "Events":
        return self.at(self.indptr, self.order())

    def places(self) -> Longs:
        """Return each event's place among its user's, from 0."""
        return np.arange(self.size) - self.indptr[:-1].repeat(self.lengths)

    def has_role(self, role: Role) -> Mask:
        if self.kinds is None:
            return np.full(self.size, role == "goal")
        return np.array([kind.role == role for kind in self.vocabulary])[self.kinds]

    def liking(self, scale: Scale) -> Floats:
        """Return how far each event speaks for its item, from 0 to 1."""
        if scale.kind == "ratings" and self.values is not None:
            return scale.preference(self.values).clip(0, 1)
        goals = np.minimum(scale.strength(self.values), 1) if scale.unit and self.values is not None else 1
        return (goals * self.has_role("goal") + INTEREST * self.has_role("interest")).astype(np.float32)

    def step_starts(self) -> Mask:
        """Mark the events that begin a step: a basket, or without baskets one event."""
        starts = np.ones(self.size, bool)
        if self.baskets is not None and self.size:
            starts[1:] = self.baskets[1:] != self.baskets[:-1]
            starts[self.indptr[:-1][self.lengths > 0]] = True
        return starts

    def _for_kernel(self) -> tuple[Longs, Ints]:
        return for_kernel(self.indptr, np.int64), for_kernel(self.items, np.int32)

    def _blocks(self) -> list[pool.Block]:
        return [(0, self.height)] if self.size <= BLOCK_EVENTS else pool.balanced(self.indptr, BLOCK_EVENTS)

    def pairs(self) -> tuple[Longs, Longs, Longs]:
        """Group by user and item. Return the positions in that order, each pair's start, and the pairs' indptr."""
        order, plain = np.empty(self.size, np.int64), self._for_kernel()
        pool.run(lambda start, stop: kernels.order_by_item(*plain, start, stop, order), self._blocks())
        items, first = self.items[order], np.ones(self.size, bool)
        first[1:] = items[1:] != items[:-1]
        first[self.indptr[:-1][self.lengths > 0]] = True
        starts = np.flatnonzero(first)
        return order, starts, np.searchsorted(starts, self.indptr)

    def latest_times(self) -> Longs | None:
        """Return the time of each pair's last event, in the order of the aggregate."""
        if self.times is None or not self.size:
            return self.times
        order, starts, _ = self.pairs()
        return np.maximum.reduceat(self.times[order], starts)

    def has_rival_ratings(self) -> bool:
        """Say whether a user gave one item different values."""
        if self.values is None or not self.size:
            return False
        order, starts, _ = self.pairs()
        values = self.values[order]
        return bool((np.fmax.reduceat(values, starts) > np.fmin.reduceat(values, starts)).any())

    def aggregate(self, kind: Kind) -> Rows:
        """Merge each pair's events: the latest rating wins, counts add up, and an event counts once.

        With kinds, only goals count so, less what was returned, and for at least 1. A pair with no goal is INTEREST.
        It is AGAINST if the events against it weigh as much as the goals, unless times show that a goal came last.
        """
        (indptr, own), blocks = self._for_kernel(), self._blocks()
        given = or_empty(None if kind == "events" else self.values, np.float32)
        if len(blocks) > 1 and self.kinds is None:
            rows = Rows(indptr, own, np.ones(self.size, np.float32) if not len(given) else given, self.width)
            if ingest.check(rows.slice(*blocks[0])) == ingest.SOUND == ingest.check(rows):
                return rows  # nothing to merge or move, so the arrays are shared
            del rows
        roles = np.array([_ROLES[each.role] for each in self.vocabulary], np.uint8)
        timed = self.times is not None
        merging = kernels.Merging(indptr, own, given, or_empty(self.kinds, np.uint8), roles, _RULES[kind], timed)
        starts = np.zeros(self.height + 1, np.int64)
        items, values = np.empty(self.size, np.int32), np.empty(self.size, np.float32)
        ends = pool.run(lambda start, stop: kernels.merge(merging, start, stop, starts[1:], items, values), blocks)
        size = int(starts.cumsum(out=starts)[-1])
        if size < self.size:
            parts = [slice(indptr[start], end) for (start, _), end in zip(blocks, ends, strict=True)]
            items = np.concatenate([items[part] for part in parts])
            values = np.concatenate([values[part] for part in parts])
        return Rows(starts, items, values, self.width)

    def owned(self) -> Rows:
        """Return the items with a goal or an event against them, which a list of new things leaves out."""
        decided = self if self.kinds is None else self.keep(~self.has_role("interest"))
        return decided._replace(values=None, kinds=None).aggregate("events")

    def shape(self) -> LogShape:
        return self.tally().shape(self.baskets is not None, self.vocabulary)

    def tally(self) -> LogTally:
        """Repeats are counted among goals, so that a view followed by its purchase is none."""
        if not self.size:
            return LogTally()
        goals = self if self.kinds is None else self._replace(values=None, times=None).keep(self.has_role("goal"))
        columns = *goals._for_kernel(), or_empty(goals.baskets, np.int32)
        counts = pool.run(
            lambda start, stop, last_step: kernels.count_repeats(*columns, start, stop, last_step),
            goals._blocks(),
            scratch=lambda: (np.full(self.width, -1, np.int64),),
        )
        lengths = self.lengths
        repeats, repeaters = np.sum(counts, axis=0).tolist()
        tally = LogTally(goals.size, repeats, repeaters, int(np.count_nonzero(lengths)), int(lengths.max()))
        if self.times is None:
            return tally
        firsts = self.times[self.indptr[:-1][lengths > 0]]
        earliest = int(firsts.min())
        return tally._replace(
            users=len(firsts),
            dated=int((firsts >= FIRST_DATE).sum()),
            earliest=earliest,
            latest=int(self.times.max()),
            starters=(int((firsts == earliest).sum()), int((firsts == earliest + 1).sum())),
        )
