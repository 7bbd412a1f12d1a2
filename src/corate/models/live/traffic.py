"""What each event counts for in a live count, so that no user and no flock of new accounts steers it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Longs, Mask
from corate.data.clock import Clock, bounded_size, start_of_latest
from corate.data.events import Events
from corate.data.interactions import Interactions
from corate.data.later import EARLIER_EVENTS, LaterEvents
from corate.kernels import pool
from corate.kernels.rows import Rows, for_kernel
from corate.kernels.signals.recency import add_recent, count_bursts
from corate.models.state import State, require

_BURST_UNITS = 0.05
_USUAL_BURST = 30  # events
# Accounts with no past count in full where they bring this share of the latest traffic.
_TRUSTED_SHARE, _LEAST_TRUST = 0.15, 0.02
_FEWEST_TO_JUDGE, _MOST_TO_JUDGE = 200, 2000  # events
_NEVER = 1e6  # units
_PACE_EVENTS = 4096


class Pace(NamedTuple):
    """How far the clock of a log's traffic had ticked at some of its times."""

    times: Longs
    ticks: Doubles


class Traffic(NamedTuple):
    """Some events of a log, by rising time. Their clock ticks with their weight, by 1 in a usual unit of time.

    Counts that fade by this clock keep their meaning through a quiet night, or after an export that is a week old.
    """

    events: Events
    positions: Longs  # in `events`
    weights: Floats
    gaps: Floats  # in units, since the user last did the same
    ticks: Doubles  # the clock at each event
    start: float
    end: float

    @property
    def items(self) -> np.ndarray:
        return self.events.items[self.positions]

    @property
    def times(self) -> Longs:
        assert self.events.times is not None
        return self.events.times[self.positions]

    @property
    def elapsed(self) -> float:
        return self.end - self.start

    def times_at(self, shares: np.ndarray) -> Longs:
        """Return the times by which some shares of the ticks had passed."""
        places = self.ticks.searchsorted(self.start + shares * self.elapsed)
        return self.times[places.clip(max=len(self.ticks) - 1)]

    def keep(self, chosen: np.ndarray | slice) -> "Traffic":
        return self._replace(
            positions=self.positions[chosen],
            weights=self.weights[chosen],
            gaps=self.gaps[chosen],
            ticks=self.ticks[chosen],
        )

    def between(self, first: int, stop: int) -> "Traffic":
        """Return some successive events, and the ticks that they took."""
        start = self.ticks[first - 1] if first else self.start
        end = self.ticks[stop - 1] if stop > first else start
        return self.keep(slice(first, stop))._replace(start=float(start), end=float(end))

    def ages_at(self, times: Longs) -> Doubles:
        """Return the ticks from some times to the end."""
        ticks = np.maximum(np.append(self.start, self.ticks), self.start)
        return self.end - ticks[self.times.searchsorted(times, "right")]

    def pace(self) -> Pace:
        """Return the clock at events that lie ever closer together towards the end, where counts fade soonest."""
        from_the_end = np.unique(np.geomspace(1, len(self.ticks), _PACE_EVENTS).round().astype(np.int64))
        chosen = self.keep(len(self.ticks) - from_the_end[::-1])
        return Pace(chosen.times, chosen.ticks)

    def at_pace(self, pace: Pace) -> "Traffic":
        """Return some users' traffic by the clock of everyone's."""
        return self._replace(ticks=np.interp(self.times, *pace), end=float(pace.ticks[-1]))

    def amounts(self, lifetimes: Doubles) -> Floats:
        return faded_amounts(self.weights, self.gaps, self.end - self.ticks, lifetimes)


def faded_amounts(weights: Floats, gaps: Floats, ages: Doubles, lifetimes: Doubles) -> Floats:
    """Return events × lifetimes: weight · (1 − exp(−gap / τ)) · exp(−age / τ).

    A repeat only makes up for what has faded, so one user's count of an item stays near 1.
    """
    rates = (-1 / lifetimes).astype(np.float32)
    # Smaller numbers would be subnormal, and slow.
    left = np.exp(np.maximum(np.outer(ages.astype(np.float32), rates), -40))
    renewed = 1 - np.exp(np.maximum(np.outer(gaps, rates), -40))
    return weights[:, None] * renewed * left


def _is_first_visit(events: Events, window: int) -> Mask:
    assert events.times is not None
    firsts = events.times[events.indptr[:-1].repeat(events.lengths)]
    return events.times <= firsts + window


def repeat_gaps(events: Events, times: Longs, unit: float) -> Floats:
    """Return the units since each event's user last had its item. Mere interest is counted apart."""
    keys = 2 * events.items + events.has_role("interest")
    order, starts, _ = events._replace(items=keys.astype(np.int32)).pairs()
    gaps = np.diff(times[order], prepend=0) / unit
    gaps[starts] = _NEVER
    in_place = np.empty(events.size, np.float32)
    in_place[order] = gaps
    return in_place


@dataclass(frozen=True, eq=False)
class TrafficMeter(State):
    """An event weighs trust · min(1, 30 / n), where its user has had n events in the last twentieth of a unit.

    Past 1,000 such events it weighs nothing. Trust is 1, except in a user's first twentieth of a unit. There it is
    (such newcomers' share of the latest traffic / 15%)², from 0.02 to 1, since little is lost where they are few.
    """

    clock: Clock
    newcomer_share: float = 1.0  # of the latest traffic
    weight_a_unit: float = 1.0  # of the users whom it measured
    sampled_share: float = 1.0  # of all users

    def check(self, n_items: int) -> None:
        require(self.clock.unit > 0 and self.weight_a_unit > 0, "the clock")

    @staticmethod
    def of(events: Events, sampled_share: float = 1.0) -> "TrafficMeter":
        """Measure a log, or the users who make up `sampled_share` of one."""
        assert events.times is not None
        meter = TrafficMeter(Clock.of(events), sampled_share=sampled_share)
        judged_share = min(_MOST_TO_JUDGE / bounded_size(events), 0.1)
        total, newcomers = meter._all_and_newcomers(events, events.times >= start_of_latest(events, judged_share))
        if total >= _FEWEST_TO_JUDGE:
            meter = replace(meter, newcomer_share=newcomers / total)
        in_last_unit = events.times >= meter.clock.now - meter.clock.unit
        return replace(meter, weight_a_unit=max(float(meter.weights(events)[in_last_unit].sum()), 1.0))

    def _all_and_newcomers(self, events: Events, counted: Mask) -> tuple[float, float]:
        """Return the weight of some events if all were trusted, and the part of it that newcomers bring."""
        weights = replace(self, newcomer_share=1.0).weights(events)
        is_newcomers = counted & _is_first_visit(events, self.window)
        return float(weights[counted].sum()), float(weights[is_newcomers].sum())

    @property
    def newcomer_trust(self) -> float:
        return min(max((self.newcomer_share / _TRUSTED_SHARE) ** 2, _LEAST_TRUST), 1.0)

    @property
    def window(self) -> int:
        return int(_BURST_UNITS * self.clock.unit)

    def weights(self, events: Events) -> Floats:
        assert events.times is not None
        times = np.minimum(events.times, self.clock.now)
        bursts = np.empty(events.size, np.int32)
        count_bursts(for_kernel(events.indptr, np.int64), times, self.window, bursts)
        weights = np.minimum(np.float32(_USUAL_BURST) / bursts.astype(np.float32), 1)
        weights[bursts > EARLIER_EVENTS] = 0
        return weights * self.trusts(events._replace(times=times))

    def trusts(self, events: Events) -> Floats:
        trusts = np.ones(events.size, np.float32)
        if self.newcomer_trust < 1:
            trusts[_is_first_visit(events, self.window)] = self.newcomer_trust
        return trusts

    def traffic(
        self, events: Events, counted: Mask | None = None, since: int | None = None, share: float = 1
    ) -> Traffic:
        """Weigh the `counted` events, or all, at a `share` of their weight. Those from before `since` have faded."""
        assert events.times is not None
        all_times = np.minimum(events.times, self.clock.now)
        positions = np.arange(events.size) if counted is None else np.flatnonzero(counted)
        positions = positions[np.argsort(all_times[positions], kind="stable")]
        times = all_times[positions]
        weights = self.weights(events)[positions] * np.float32(share)
        lateness = np.zeros(len(times)) if since is None else np.maximum(since - times, 0) / self.clock.unit

        clock = np.cumsum(weights * (lateness <= _BURST_UNITS), dtype=np.float64) / self.weight_a_unit
        last_of_tie = times.searchsorted(times, "right") - 1
        gaps = repeat_gaps(events, all_times, self.clock.unit)[positions]
        end = float(clock[-1]) if len(clock) else 0.0
        return Traffic(events, positions, weights, gaps, clock[last_of_tie] - lateness, 0.0, end)

    def after(self, later: LaterEvents) -> tuple["TrafficMeter", Traffic]:
        """Return the meter once some later events have happened, and their traffic. Undated ones happen now.

        They are of all users, so they are scaled down to the sample that was measured.
        """
        meter = replace(self, clock=self.clock.advanced(later))
        events = later.histories
        if events.times is None:
            events = events._replace(times=np.full(events.size, self.clock.now))
        total, newcomers = meter._all_and_newcomers(events, later.is_later)
        earlier = min(max(self.weight_a_unit, _FEWEST_TO_JUDGE), _MOST_TO_JUDGE)
        meter = replace(meter, newcomer_share=(self.newcomer_share * earlier + newcomers) / (earlier + total))
        traffic = meter.traffic(events, later.is_later, since=self.clock.now, share=self.sampled_share)
        return meter, traffic


def recent_users(part: Interactions, meter: TrafficMeter, half_life: float, by_liking: bool) -> tuple[Doubles, Doubles]:
    """Count each item's users, each once and by the weight of their last event with it: faded by age, and not."""
    events, sums = part.log, []

    def scratch() -> tuple[Longs, Doubles]:
        own = np.zeros((2, part.n_items))
        sums.append(own)
        return np.zeros(part.n_items, np.int64), own

    def work(start: int, stop: int, latest: Longs, own: Doubles) -> None:
        pairs, some = part.by_user.slice(start, stop), events.slice(start, stop)
        values = part.scale.preference(pairs.values).clip(0, 1) if by_liking else np.ones(pairs.size)
        weighed = Rows(some.indptr, some.items, meter.weights(some), some.width)
        assert some.times is not None
        add_recent(pairs.with_values(values), weighed, some.times, meter.clock.now, half_life, latest, *own)

    pool.run(work, part.by_user.blocks(), scratch=scratch)
    faded, totals = sum(sums, np.zeros((2, part.n_items)))
    return faded, totals
