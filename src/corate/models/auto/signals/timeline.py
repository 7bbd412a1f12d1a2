"""How popular an item was around a past moment: the one that is asked about, or else the history's last event."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.kernels.rows import for_kernel
from corate.kernels.signals.features import PERIODS, weigh_periods
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph.tables import slots_of_common
from corate.models.auto.known import Known, Part
from corate.models.auto.signals.base import Feature, Signal
from corate.models.state import require, require_indices, require_shape


def _count_by_period(part: Part, slots: Ints, period_ends: Longs) -> Doubles:
    assert part.events.times is not None
    cells = slots[part.events.items].astype(np.int64) * PERIODS + period_ends.searchsorted(part.events.times)
    return part.sums(cells, part.weights, (slots.max() + 1) * PERIODS)


@dataclass(frozen=True, eq=False)
class Timeline(Signal):
    name = "timeline"

    period_ends: Longs  # periods have equal traffic
    slots: Ints  # each item's row of `counts`, of which row 0 is zeros
    counts: Floats
    spreads: tuple[float, ...] = (0.3, 1.5, 5, 15)  # in periods, how far popularity near a moment reaches

    def check(self, n_items: int) -> None:
        require(self.counts.shape[1:] == (PERIODS,) and len(self.period_ends) < PERIODS, "timeline")
        require_shape(self.slots, (n_items + 1,), "slots")
        require_indices(self.slots, len(self.counts), "slots")

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        events, traffic = known.events, known.traffic
        if traffic is None or events.times is None:
            return None
        period_ends = traffic.times_at(np.arange(1, PERIODS) / PERIODS)
        slots = slots_of_common(known.item_sums(None))
        counts = known.total(_count_by_period, slots, period_ends).reshape(-1, PERIODS)
        counts[0] = 0
        return cls(period_ends, slots, (counts * (2e5 / events.size)).astype(np.float32))

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature(f"within {spread:g} periods") for spread in self.spreads]

    @cached_property
    def _nearness(self) -> Floats:
        """For each period and spread, weights of all periods that fade with their distance from it."""
        periods = np.arange(PERIODS)
        distances = np.abs(periods[:, None] - periods)[:, None, :]
        weights = np.exp(-np.minimum(distances / np.array(self.spreads, float)[:, None], 30))
        return for_kernel(weights / weights.sum(axis=2, keepdims=True), np.float32)

    def _periods(self, batch: Batch) -> np.ndarray:
        events, time = batch.profiles.events, batch.profiles.time
        if isinstance(time, int):
            return np.full(batch.height, self.period_ends.searchsorted(time))
        if events is None or events.times is None or not events.size:
            return np.full(batch.height, len(self.period_ends))
        return self.period_ends.searchsorted(events.times[events.indptr[1:] - 1])

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        features = np.empty((candidates.size, len(self.spreads)), np.float32)
        nearness = self._nearness[self._periods(batch)]
        weigh_periods(self.counts, self.slots[candidates.fitted_items], nearness, candidates.items, features)
        return features
