"""`trending`: what is popular now, the same for everyone."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.clock import bounded_size, latest_moments_share, start_of_latest
from corate.data.events import Events
from corate.data.interactions import Interactions, Mode, Profiles
from corate.data.later import LaterEvents
from corate.kernels.rows import Rows
from corate.models.base import Fitted, Model, Scores, Terms, setting
from corate.models.live.counts import FadingCounts
from corate.models.live.traffic import TrafficMeter, recent_users
from corate.models.popular import Popular
from corate.models.shards import Shards
from corate.models.state import State, require_order, require_shape

DAY = 86_400
_SAMPLED_ENTRIES = 300_000
# Old events keep this weight, so that they order the items which nobody has chosen lately.
_FLOOR = 0.001
_MOST_LIFETIMES = 40  # what the fit counted never fades to nothing, for the same reason


@dataclass(frozen=True, kw_only=True)
class Trending(Model):
    """Ranks by Σ liking · 2^(−age / half_life) over users. Where users share no clock, it is `popular`.

    `half_life` is in days, or in the data's own unit if its times are not dates.
    """

    name: ClassVar[str] = "trending"
    predicts: ClassVar[bool] = False
    uses_times: ClassVar[bool] = True

    half_life: float | Literal["auto"] = setting("auto", 0.001, 10**9)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedTrending":
        return FittedTrending(self, data, seed)


def clock_sample(shards: Shards) -> Interactions:
    """Return enough users to show what the log's times are like."""
    return shards.sample(max(1000, _SAMPLED_ENTRIES * shards.n_users // max(shards.size, 1)), seed=0)


def _usual_half_life(events: Events, now: int, sampled_share: float) -> float:
    """Return the time that the latest events took, so that a busy site forgets sooner than a quiet one."""
    assert events.times is not None
    ages = now - events.times.astype(np.float64)
    if ages.max() <= 0:
        return 1.0
    share = latest_moments_share(bounded_size(events) / sampled_share)
    one_tick = ages[ages > 0].min()
    latest = max(now - start_of_latest(events, share), one_tick)
    return float(min(latest, ages.max() / 10))


class Decay(NamedTuple):
    now: int
    half_life: float
    unit: int  # of the setting, in the data's own


@dataclass(frozen=True, eq=False)
class TrendingState(State):
    version: ClassVar[int] = 2

    decay: Decay | None  # None where users share no clock
    heat: Floats  # at the fit
    order: Ints  # the items, hottest first
    meter: TrafficMeter | None
    later: FadingCounts | None = None  # the heat of events since the fit

    @classmethod
    def upgraded(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        return saved | {"meter": None, "later": None}

    def check(self, n_items: int) -> None:
        require_shape(self.heat, (n_items,), "heat")
        require_order(self.order, n_items)


class FittedTrending(Fitted[Trending, TrendingState]):
    dense_width = 0

    def learn(self) -> TrendingState:
        sample = clock_sample(self.shards)
        if sample.clock is None:
            likes = self.part(Popular()).likes
            return TrendingState(None, likes, _hottest_first(likes), None)

        sampled_share = sample.n_users / self.shards.n_users
        meter = TrafficMeter.of(sample.log, sampled_share)
        unit = DAY if sample.shape.clock == "dates" else 1
        if self.model.half_life == "auto":
            half_life = _usual_half_life(sample.log, meter.clock.now, sampled_share)
        else:
            half_life = self.model.half_life * unit
        faded, totals = self.shards.total(recent_users, meter, half_life, True)
        heat = (faded + _FLOOR * totals).astype(np.float32)
        return TrendingState(Decay(meter.clock.now, half_life, unit), heat, _hottest_first(heat), meter)

    def with_events(self, later: LaterEvents) -> "FittedTrending":
        """With `half_life=auto`, heat fades as traffic comes, at the pace of the fit. Otherwise it fades by time."""
        state, before = self.state, self.state.meter
        if before is None and self.data.clock is not None:
            before = TrafficMeter.of(self.data.log)  # a file of 0.2.0 has none
        if state.decay is None or before is None:
            return self
        meter, traffic = before.after(later)
        unit = meter.clock.unit
        if self.model.half_life != "auto":
            ticks = (np.minimum(traffic.times, meter.clock.now) - before.clock.now) / unit
            traffic = traffic._replace(ticks=ticks, end=(meter.clock.now - before.clock.now) / unit)
        counts = state.later or FadingCounts(np.array([state.decay.half_life / math.log(2) / unit]))
        liking = traffic.events.liking(self.data.scale)[traffic.positions]
        liking /= np.float32(meter.sampled_share)  # the heat is of all users
        amounts = traffic.amounts(counts.lifetimes) * liking[:, None]
        counts = counts.added(0, traffic.items, amounts, traffic.elapsed)
        return self.with_state(replace(state, meter=meter, later=counts))

    @property
    def n_items(self) -> int:
        return max(self.data.n_items, self.state.later.width if self.state.later else 0)

    @cached_property
    def heat(self) -> Floats:
        state, later = self.state, self.state.later
        if later is None:
            return state.heat
        heat = np.zeros(self.n_items, np.float32)
        heat[: len(state.heat)] = state.heat * math.exp(-min(later.tick / later.lifetimes[0], _MOST_LIFETIMES))
        added = later.rows(np.zeros(1, np.int32), lifetime=0)
        np.add.at(heat, added.indices, added.values)
        return heat

    @cached_property
    def order(self) -> Ints:
        if self.state.later is None:
            return self.state.order
        # Most items keep their order, which a stable sort is quick to find.
        order = np.append(self.state.order, np.arange(len(self.state.order), self.n_items, dtype=np.int32))
        return order[_hottest_first(self.heat[order])]

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("for-you", "trending")

    def choices(self) -> dict[str, Any]:
        decay = self.state.decay
        if decay is None or self.model.half_life != "auto":
            return {}
        return {"half_life": float(f"{decay.half_life / decay.unit:.3g}")}

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(common=(self.order, self.heat))

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        return Terms(self.heat[items].astype(np.float64), Rows.empty(len(rows), self.n_items))


def _hottest_first(heat: Floats) -> Ints:
    return np.argsort(-heat, kind="stable").astype(np.int32)
