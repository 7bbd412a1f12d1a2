"""`repeat`: each user's own items, the most bought lately first."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs, Mask
from corate.data.events import Events
from corate.data.interactions import Interactions, Mode, Profiles
from corate.data.later import LaterEvents
from corate.kernels import pool
from corate.kernels.lists.topn import sparse_terms
from corate.kernels.rows import Rows
from corate.models.base import Fitted, Model, Scores, Terms, setting
from corate.models.state import State, require_shape
from corate.models.trending import DAY, clock_sample

_HALF_LIFE_DAYS, _HALF_LIFE_STEPS = 120, 20
_MOST_HALVINGS = 60  # keeps the oldest item's score above 0
# An item's rate starts from the overall rate, as if that many users had shown it.
_PRIOR_USERS = 5
_LEAST_RATE = 0.001


@dataclass(frozen=True, kw_only=True)
class Repeat(Model):
    """Ranks a user's own items by Σ weight · 2^(−age / half_life) over their events, once for each basket.

    Age runs back from the user's last event, in days or, without dates, in steps. A view or a cart weighs the
    item's conversion rate. A goal weighs the overall repeat rate, raised a little for items that people buy again.
    """

    name: ClassVar[str] = "repeat"
    predicts: ClassVar[bool] = False
    uses_times: ClassVar[bool] = True

    half_life: float | Literal["auto"] = setting("auto", 0.001, 10**9)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedRepeat":
        return FittedRepeat(self, data, seed)


def _counted(events: Events, order: Longs, starts: Longs, marked: Mask) -> Mask:
    """Mark, in the order of the pairs, the marked events that are their item's first in a step."""
    chosen = np.flatnonzero(marked[order])
    counted = np.zeros(events.size, bool)
    counted[chosen] = True
    if events.baskets is not None:
        steps, pairs = np.cumsum(events.step_starts())[order[chosen]], np.searchsorted(starts, chosen, "right")
        counted[chosen[1:]] = (np.diff(steps) != 0) | (np.diff(pairs) != 0)
    return counted


def _outcomes(part: Interactions) -> Longs:
    """Count each item's users who bought it, bought it again, showed interest, and did both."""

    def work(start: int, stop: int) -> list[Ints]:
        events = part.log.slice(start, stop)
        if not events.size:
            return [events.items] * 4
        order, starts, _ = events.pairs()
        goals = np.add.reduceat(_counted(events, order, starts, events.has_role("goal")), starts, dtype=np.int32)
        browsed = np.logical_or.reduceat(events.has_role("interest")[order], starts)
        items = events.items[order[starts]]
        return [items[goals > 0], items[goals > 1], items[browsed], items[browsed & (goals > 0)]]

    counts = np.zeros((4, part.n_items), np.int64)
    for found in pool.stream(work, part.by_user.blocks()):
        for outcome, items in zip(counts, found, strict=True):
            outcome += np.bincount(items, minlength=part.n_items)
    return counts


def _rates(successes: Longs, trials: Longs) -> tuple[float, Doubles]:
    overall = max(successes.sum() / max(trials.sum(), 1), _LEAST_RATE)
    return overall, (successes + _PRIOR_USERS * overall) / (trials + _PRIOR_USERS)


@dataclass(frozen=True, eq=False)
class RepeatState(State):
    version: ClassVar[int] = 2

    dated: bool
    weights: Floats  # what a goal weighs for each item, and below that what interest weighs
    half_life_days: float = _HALF_LIFE_DAYS
    half_life_steps: float = _HALF_LIFE_STEPS
    later_items: int = 0  # those that have had events only since the fit; they have the mean weights

    @classmethod
    def upgraded(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        return saved | {"later_items": 0}

    def check(self, n_items: int) -> None:
        require_shape(self.weights, (2, n_items), "weights")


class FittedRepeat(Fitted[Repeat, RepeatState]):
    dense_width = 0

    def learn(self) -> RepeatState:
        bought, rebought, browsed, converted = self.shards.total(_outcomes)
        overall, repeat_rates = _rates(rebought, bought)
        _, conversion_rates = _rates(converted, browsed)
        weights = np.array([overall * (repeat_rates / overall) ** 0.25, conversion_rates], np.float32)
        return RepeatState(clock_sample(self.shards).shape.clock == "dates", weights)

    def with_events(self, later: LaterEvents) -> "FittedRepeat":
        """Scores come from each user's own history, so all that is new here is items."""
        later_items = later.histories.width - self.data.n_items
        if later_items <= self.state.later_items:
            return self
        return self.with_state(replace(self.state, later_items=later_items))

    @property
    def n_items(self) -> int:
        return self.data.n_items + (self.state.later_items if self.is_learned else 0)

    @cached_property
    def _weights(self) -> Floats:
        return np.pad(self.state.weights, ((0, 0), (0, self.state.later_items)), mode="mean")

    @cached_property
    def _identity(self) -> Rows:
        width = self.n_items
        return Rows.of(np.arange(width + 1), np.arange(width), np.ones(width), width)

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("for-you", "next", "again")

    def _decay(self, events: Events) -> Doubles:
        if events.times is None and events.baskets is None and self.data.shape.clock == "none":
            return np.ones(events.size)  # such a file may be sorted by item or kind, so its order says nothing
        if self.state.dated and events.times is not None:
            clock, usual = events.times / DAY, self.state.half_life_days
        else:
            clock, usual = np.cumsum(events.step_starts(), dtype=np.float64), self.state.half_life_steps
        ages = np.repeat(clock[events.indptr[1:] - 1], events.lengths) - clock
        half_life = usual if self.model.half_life == "auto" else self.model.half_life
        return np.exp2(-np.clip(ages / half_life, 0, _MOST_HALVINGS))

    def own_scores(self, profiles: Profiles) -> Rows:
        """Score each profile's own items. Those that it disliked or returned are left out."""
        rows, events, scale = profiles.rows, profiles.events, self.data.scale
        liking = scale.preference(rows.values)
        goal_weights, interest_weights = self._weights
        if events is None or not events.size:
            return rows.with_values(liking * goal_weights[rows.indices]).keep(liking > 0)
        order, starts, _ = events.pairs()
        goals = _counted(events, order, starts, events.has_role("goal")) * goal_weights[events.items[order]]
        if scale.kind == "counts" and events.values is not None and events.baskets is None:
            goals *= scale.preference(events.values[order])
        interest = _counted(events, order, starts, events.has_role("interest")) * interest_weights[events.items[order]]
        decay = self._decay(events)[order]
        totals = np.add.reduceat((goals + interest) * decay, starts)
        return rows.with_values(totals * liking if scale.kind == "ratings" else totals).keep(liking > 0)

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(inputs=self.own_scores(profiles), weights=self._identity)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        return Terms(np.zeros(len(rows)), sparse_terms(self.own_scores(profiles), self._identity, rows, items))
