"""Moments in the past of a log: what was known at each, and which examples a request then would have met."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from corate.arrays import Longs, Mask
from corate.data import splits
from corate.data.events import Events
from corate.data.scale import Scale
from corate.kernels import pool
from corate.models.auto.batch import Scratch
from corate.models.auto.encoding import GOAL, Encoding
from corate.models.auto.linear.ranker import LinearRanker
from corate.models.auto.ranker.examples import ExampleLog, Examples, usable
from corate.models.auto.ranker.ranker import Question, Split
from corate.models.auto.signal_set import SignalSet
from corate.models.auto.snapshot import Snapshot
from corate.models.content.matches import Matcher
from corate.models.live.showings import Showings
from corate.models.live.traffic import TrafficMeter
from corate.models.state import Lazy

_HELD_SHARES = (0.22, 0.4)
_ENOUGH_RETURNING, _FEWEST_RETURNING = 200, 30
_PERIODS, _MOMENTS_A_PERIOD = 8, 6
# Each fit of the signals counts the links again, so a larger log gets fewer.
_REFITTED_EVENTS, _MOST_FOLDS = 3_000_000, 3
_HELD_STEPS, _MOST_HELD_STEPS = 16, 32_000
_WORK = 6_400_000  # events in the histories of one question's examples
_TURNS = 6  # a returning user is an example at one in so many moments
_MOST_STEPS_A_USER = 8  # at one moment
_CARTS_A_BASKET = 4  # each is another random part of it


class Learners(Protocol):
    """Learns the parts of a snapshot from some of the events."""

    def linear_on(self, events: Events) -> LinearRanker: ...

    def matcher_on(self, events: Events) -> Matcher | None: ...

    def signals_on(self, events: Events, meter: TrafficMeter | None, showings: Showings | None) -> SignalSet: ...


class Lesson(NamedTuple):
    """Some examples, to be made when they are needed, and what may be known for them."""

    snapshot: Snapshot
    now: int | None  # None for each history's last event
    examples: Callable[[np.random.Generator], Examples]


class Past(Protocol):
    split: Split

    def lessons(self, question: Question) -> list[Lesson]: ...


def _snapshots(learners: Learners, knowns: list[tuple[Events, TrafficMeter | None, Showings | None]]) -> list[Snapshot]:
    """Learn the signals of each log. They share the costlier parts, which are learned from the first."""
    first = knowns[0][0]
    jobs = [lambda known=known: learners.signals_on(*known) for known in knowns]
    linear, matcher, *signals = pool.each(lambda: learners.linear_on(first), lambda: learners.matcher_on(first), *jobs)
    spare_scratch: list[Scratch] = []
    return [Snapshot(each, linear, matcher, spare_scratch) for each in signals]


def _steps(log: ExampleLog, question: Question, cuts: Longs, work: float, random: np.random.Generator) -> Examples:
    if question == "cart":
        return log.rest_of_cart(log.within(np.tile(log.of_carts(cuts), _CARTS_A_BASKET), work), random)
    return log.next_step(log.within(log.with_a_past(cuts), work))


def _few_of_each_user(log: ExampleLog, cuts: Longs) -> Longs:
    order = np.argsort(log.users[cuts], kind="stable")
    users = log.users[cuts[order]]
    earlier_ones = np.arange(len(users)) - users.searchsorted(users)
    return cuts[np.sort(order[earlier_ones < _MOST_STEPS_A_USER])]


class Replay:
    """The latest part of a log, played again. At each moment, the live signals have seen every earlier event."""

    split: Split = "time"

    def __init__(self, events: Events, encoding: Encoding, scale: Scale, learners: Learners) -> None:
        self._log, self._learners = ExampleLog(events, encoding, scale), learners
        self._worth = encoding.in_counts(events, scale)
        self._meter = TrafficMeter.of(events)
        self._traffic = self._meter.traffic(events)
        self._times = self._traffic.times
        self._showings: Showings | None = None
        for held_share in _HELD_SHARES:
            moments = np.linspace(1 - held_share, 1, _PERIODS * _MOMENTS_A_PERIOD, endpoint=False)
            self.moments = np.unique(self._traffic.times_at(moments))
            self._n_returning = len(self._returning(int(self.moments[0])))
            if self._n_returning >= _ENOUGH_RETURNING:
                break
        self.moments = self.moments[self.moments < self._meter.clock.now]
        # How many events are known at each moment, and at the end.
        self._counts = np.append(self._times.searchsorted(self.moments, "right"), len(self._times))
        self._snapshots = Lazy(self._replay)

    def _returning(self, now: int) -> Longs:
        """Return the cut of each user who has events both up to a moment and after it."""
        events = self._log.events
        assert events.times is not None
        known = np.add.reduceat(events.times <= now, events.indptr[:-1], dtype=np.int64)
        return (events.indptr[:-1] + known)[(known > 0) & (known < events.lengths)]

    def _meter_at(self, now: int) -> TrafficMeter:
        return replace(self._meter, clock=self._meter.clock._replace(now=now))

    def _shown(self, since: int | None, now: int) -> Showings | None:
        return self._showings and self._showings.during(since, now)

    def _advanced(self, snapshot: Snapshot, since: int, now: int) -> Snapshot:
        """Return a snapshot once its live signals have seen what came after one moment, up to another."""
        traffic = self._traffic.between(*self._times.searchsorted([since, now], "right"))
        signals = snapshot.signals.updated(traffic, self._worth, self._meter_at(now), self._shown(since, now))
        return snapshot.with_signals(signals)

    def _log_for(self, question: Question) -> ExampleLog:
        return self._log

    def _replay(self) -> list[Snapshot]:
        events, moments = self._log.events, self.moments.tolist()
        assert events.times is not None
        n_fits = int(np.clip(_REFITTED_EVENTS // events.size, 2, _PERIODS))
        stride = _MOMENTS_A_PERIOD * -(-_PERIODS // n_fits)
        knowns = [
            (events.keep(events.times <= now), self._meter_at(now), self._shown(None, now)) for now in moments[::stride]
        ]
        fitted = _snapshots(self._learners, knowns)  # type: ignore[arg-type]

        def replayed(first: int, stop: int) -> list[Snapshot]:
            found = [fitted[first // stride]]
            for number in range(first + 1, stop):
                found.append(self._advanced(found[-1], moments[number - 1], moments[number]))
            return found

        return [snapshot for some in pool.run(replayed, pool.blocks(len(moments), stride)) for snapshot in some]

    def lessons(self, question: Question) -> list[Lesson]:
        """`for-you` wants all that users went on to, if enough return. Other questions want the steps that follow."""
        log, moments = self._log_for(question), self.moments.tolist()

        def all_later(number: int, random: np.random.Generator) -> Examples:
            cuts = random.permutation(self._returning(moments[number]))
            return log.all_later(log.within(cuts[: len(cuts) // _TURNS + 1], _WORK / len(moments)))

        def following_steps(number: int, random: np.random.Generator) -> Examples:
            following = self._traffic.positions[self._counts[number] : self._counts[number + 1]]
            cuts = _few_of_each_user(log, following[log.is_step_start[following]])
            return _steps(log, question, cuts, _WORK / len(moments), random)

        is_long_term = question == "for-you" and self._n_returning >= _FEWEST_RETURNING
        cut = all_later if is_long_term else following_steps

        def lesson(number: int) -> Lesson:
            now = moments[number]
            return Lesson(self._snapshots.get()[number], now, lambda random: usable(cut(number, random), now, random))

        return [lesson(number) for number in range(len(moments))]


class LastSteps:
    """A log without its users' last steps. As in the papers' protocol, other users' later events are known."""

    split: Split = "last steps"

    def __init__(self, events: Events, encoding: Encoding, scale: Scale, learners: Learners, seed: int) -> None:
        self._log, self._learners, self._seed = ExampleLog(events, encoding, scale), learners, seed
        self._meter = TrafficMeter.of(events) if encoding.unit else None
        only_carts_are_lone = encoding.has_baskets and self._meter is None
        random = np.random.default_rng([seed, 10])
        self._is_held = splits.last_steps(events, _HELD_STEPS, _MOST_HELD_STEPS, only_carts_are_lone, random)
        self._snapshot = Lazy(self._learn_snapshot)

    def _learn_snapshot(self) -> Snapshot:
        return _snapshots(self._learners, [(self._log.events.keep(~self._is_held), self._meter, None)])[0]

    def lessons(self, question: Question) -> list[Lesson]:
        log, now = self._log, self._meter.clock.now if self._meter else None
        if self._is_held.all():
            return []

        def examples(random: np.random.Generator) -> Examples:
            cuts = random.permutation(np.flatnonzero(self._is_held & log.is_step_start))
            if question == "for-you":
                return usable(log.all_later(log.within(log.with_a_past(cuts), _WORK)), now, random)
            return usable(_steps(log, question, cuts, _WORK, random), now, random)

        return [Lesson(self._snapshot.get(), None, examples)]


class HeldGoals:
    """A log with kinds but no order, without one goal of each user."""

    split: Split = "goals"

    def __init__(self, events: Events, encoding: Encoding, scale: Scale, learners: Learners, seed: int) -> None:
        self._events, self._encoding, self._scale = events, encoding, scale
        self._learners, self._seed = learners, seed

    def _lesson(self, snapshot: Snapshot, is_held: Mask) -> Lesson:
        def examples(random: np.random.Generator) -> Examples:
            events = self._events
            order = np.lexsort((is_held, events.users()))
            log = ExampleLog(events.at(events.indptr, order), self._encoding, self._scale)
            n_held = np.add.reduceat(is_held, events.indptr[:-1], dtype=np.int64)
            cuts = log.with_a_past((events.indptr[1:] - n_held)[n_held > 0])
            return usable(log.all_later(log.within(random.permutation(cuts), _WORK)), None, random)

        return Lesson(snapshot, None, examples)

    def lessons(self, question: Question) -> list[Lesson]:
        events = self._events
        is_goal = self._encoding.classes(events, self._scale) == GOAL
        n_folds = int(np.clip(_REFITTED_EVENTS // events.size, 2, _MOST_FOLDS))
        folds = splits.one_goal_each(events, is_goal, n_folds, np.random.default_rng([self._seed, 5]))
        held = [is_held for is_known, is_held in folds if is_known.any()]
        # A linear ranker that had seen a fold's goals would give them away, so the folds share nothing.
        jobs = [lambda each=each: _snapshots(self._learners, [(events.keep(~each), None, None)])[0] for each in held]
        return [self._lesson(snapshot, is_held) for snapshot, is_held in zip(pool.each(*jobs), held, strict=True)]
