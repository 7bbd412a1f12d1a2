"""How popular an item is now, over spans from the last hundred events to a third of the log. It is live."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known, Part
from corate.models.auto.signals.base import Feature, Signal, log_shares
from corate.models.live.counts import FadingCounts
from corate.models.live.traffic import Traffic
from corate.models.state import require_indices, require_shape

_HOT_ITEMS, _HOT_EVENTS = 96, 2000
_CHANCE_COUNT = 2.0
# An item is half proposed with so many more events than that, plus this share of all traffic.
_HALF_HOT_COUNT, _HALF_HOT_SHARE = 30, 0.005
_LOOSE = (3, 5)


def _faded_counts(part: Part) -> Doubles:
    """Return lifetimes × items."""
    traffic = part.traffic
    assert traffic is not None
    worthy = traffic._replace(weights=traffic.weights * part.worth[traffic.positions])
    items, lifetimes = traffic.items, part.encoding.lifetimes
    return np.array([np.bincount(items, worthy.amounts(each)[:, 0], part.events.width) for each in lifetimes[:, None]])


@dataclass(frozen=True, eq=False)
class Popularity(Signal):
    name = "popularity"

    counts: FadingCounts
    totals: Floats  # of all items
    hot_lifetime: int  # the one by which items are hot
    hot: Ints

    def check(self, n_items: int) -> None:
        require_shape(self.totals, self.counts.lifetimes.shape, "totals")
        require_indices(np.array(self.hot_lifetime), len(self.totals), "hot_lifetime")
        require_indices(self.hot, self.counts.width, "hot")

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.traffic is None or known.meter is None:
            return None
        lifetimes = known.encoding.lifetimes
        events_a_lifetime = lifetimes * known.meter.weight_a_unit
        hot_events = min(_HOT_EVENTS, known.meter.weight_a_unit)
        hot_lifetime = int(np.abs(np.log(events_a_lifetime / hot_events)).argmin())
        nothing = np.zeros(len(lifetimes), np.float32)
        empty = cls(FadingCounts(lifetimes), nothing, hot_lifetime, np.empty(0, np.int32))
        counts = known.total(_faded_counts).T.astype(np.float32)
        items = np.flatnonzero(counts.any(axis=1)).astype(np.int32)
        return empty._added(items, counts[items], known.traffic.elapsed)

    def update(self, traffic: Traffic, worth: Floats) -> Self:
        amounts = traffic.amounts(self.counts.lifetimes) * worth[traffic.positions, None]
        return self._added(traffic.items, amounts, traffic.elapsed)

    def _added(self, items: Ints, amounts: Floats, elapsed: float) -> Self:
        """All counts fade alike, so only an item with a later event can become hot."""
        counts = self.counts.added(0, items, amounts, elapsed)
        totals = self.totals * np.exp(-elapsed / counts.lifetimes) + amounts.sum(axis=0, dtype=np.float64)
        rivals = np.union1d(self.hot, items)
        heat = counts.at(rivals)[:, self.hot_lifetime]
        hot = rivals[np.argsort(-heat, kind="stable")[:_HOT_ITEMS]]
        return replace(self, counts=counts, totals=totals.astype(np.float32), hot=hot)

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature(f"span {span}", is_loose=span in _LOOSE) for span in range(len(self.totals))]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return log_shares(self.counts.of_candidates(candidates.items, batch.scratch.places), self.totals)

    @cached_property
    def _proposal(self) -> Rows:
        heat = self.counts.at(self.hot)[:, self.hot_lifetime]
        is_hot = heat > _CHANCE_COUNT
        excess = heat[is_hot] - _CHANCE_COUNT
        half_hot = _HALF_HOT_COUNT + _HALF_HOT_SHARE * self.totals[self.hot_lifetime]
        return Rows.of([0, len(excess)], self.hot[is_hot], excess / (excess + half_hot), self.counts.width)

    def propose(self, batch: Batch) -> list[Rows]:
        return [Rows.stack([self._proposal] * batch.height)] if batch.height else []
