"""What people have lately gone on to from a history's last items. It is live."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.kernels.rows import Rows, starts_of
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known, Part
from corate.models.auto.signals.base import Feature, Signal
from corate.models.live.counts import FadingCounts
from corate.models.live.traffic import Traffic

# There are four counts of a pair: "came next" and "came soon after", each over a short span and a long one.
_COUNTS = ("next, just now", "next, lately", "soon after, just now", "soon after, lately")
_NEXT_LATELY = 1
_SPANS = [2, 5, 2, 5]  # of the encoding's lifetimes
_SOON, _SOON_FADING = 4, 0.6
_KEPT_LIFETIMES = 4
_SOURCES = ("last item", "last but one", "earlier items")
_LAST_ITEMS, _EARLIER_FADING = 10, 0.8
_SURE_COUNT = 20  # so many users who went on to an item propose it fully


def _with_traffic(counts: FadingCounts, traffic: Traffic, worth: Floats) -> FadingCounts:
    events, positions = traffic.events, traffic.positions
    amounts = traffic.amounts(counts.lifetimes) * worth[positions, None]
    n_earlier = positions - events.indptr[events.indptr.searchsorted(positions, "right") - 1]
    later, steps = np.nonzero(n_earlier[:, None] > np.arange(_SOON))
    is_next, soon = steps == 0, _SOON_FADING**steps
    shares = np.column_stack([is_next, is_next, soon, soon]).astype(np.float32)
    sources = events.items[positions[later] - steps - 1]
    return counts.added(sources, traffic.items[later], amounts[later] * shares, traffic.elapsed)


def _count_latest(part: Part) -> FadingCounts:
    traffic, lifetimes = part.traffic, part.encoding.lifetimes[_SPANS]
    assert traffic is not None
    latest = traffic.keep(traffic.ticks > traffic.end - _KEPT_LIFETIMES * lifetimes.max())
    return _with_traffic(FadingCounts(lifetimes), latest, part.worth)


@dataclass(frozen=True, eq=False)
class Transitions(Signal):
    name = "transitions"

    counts: FadingCounts
    per_weight: float  # makes counts comparable between a log and a sample of it

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.meter is None or known.encoding.has_baskets:
            return None
        return cls(known.total(_count_latest), 1e4 / known.meter.weight_a_unit)

    def update(self, traffic: Traffic, worth: Floats) -> Self:
        return replace(self, counts=_with_traffic(self.counts, traffic, worth))

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature(f"{source}: {count}", is_sum=True) for source in _SOURCES for count in _COUNTS]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        histories = batch.histories
        lengths = np.minimum(histories.stops - histories.starts, _LAST_ITEMS)
        indptr = starts_of(lengths)
        steps_back = np.arange(indptr[-1]) - indptr[:-1].repeat(lengths)
        items = histories.items[histories.stops.repeat(lengths) - 1 - steps_back]
        weights = (self.per_weight * _EARLIER_FADING**steps_back).astype(np.float32)
        groups = np.minimum(steps_back, len(_SOURCES) - 1).astype(np.int32)
        sources = Rows(indptr, items, weights, self.counts.width)
        return self.counts.weighted_sums(sources, groups, len(_SOURCES), candidates.items, batch.scratch.places)

    def propose(self, batch: Batch) -> list[Rows]:
        histories = batch.histories
        if not len(histories.items):
            return []
        last_items = np.where(histories.stops > histories.starts, histories.items[histories.stops - 1], -1)
        return [self.counts.rows(last_items, _NEXT_LATELY, 1 / _SURE_COUNT)]
