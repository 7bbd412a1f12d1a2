"""How much an item has lately been shown, and how often it was then clicked, allowing for position. It is live."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from corate.arrays import Floats, Ints
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal, log_shares
from corate.models.live.counts import FadingCounts
from corate.models.live.showings import Showings
from corate.models.live.traffic import Traffic, faded_amounts
from corate.models.state import require, require_indices, require_shape

# Steps from the shortest of the encoding's lifetimes. Impressions are many, and allow a shorter one.
_SPANS = [-1, 0, 1, 2, 3, 5, 7]
_PROPOSING_SPAN = -1
_PRIOR_CLICKS = np.float32(1)
_BEST_ITEMS = 32


def _lifts(counts: Floats) -> Floats:
    """Return (clicks + 1) / (expected clicks + 1) for each span. It is 1 for an item that has not been shown."""
    expected, clicks = np.hsplit(counts, 2)
    return (clicks + _PRIOR_CLICKS) / (expected + _PRIOR_CLICKS)


@dataclass(frozen=True, eq=False)
class ClickRate(Signal):
    name = "click rate"

    slot_rates: Floats
    counts: FadingCounts  # for each span, the clicks that a usual item would have had; then the item's own
    totals: Floats  # of the former
    best: Ints  # the items with the greatest lifts

    def check(self, n_items: int) -> None:
        require_shape(self.totals, (len(_SPANS),), "totals")
        require(len(self.counts.lifetimes) == 2 * len(_SPANS), "counts")
        require_indices(self.best, self.counts.width, "best")

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        norms = known.encoding.impression_norms
        if norms is None or known.traffic is None:
            return None
        shortest, second = known.encoding.lifetimes[:2]
        counts = FadingCounts(np.tile(shortest * (second / shortest) ** np.array(_SPANS), 2))
        empty = cls(norms.slot_rates, counts, np.zeros(len(_SPANS), np.float32), np.empty(0, np.int32))
        return empty.with_showings(known.showings, known.traffic)

    def with_showings(self, showings: Showings, traffic: Traffic) -> Self:
        lifetimes, is_click = self.counts.lifetimes[: len(_SPANS)], showings.is_click[:, None]
        ages = traffic.ages_at(showings.times) + showings.lateness
        amounts = faded_amounts(showings.weights, showings.gaps, ages, lifetimes)
        expected = amounts * self.slot_rates[showings.slots, None] * ~is_click
        counts = self.counts.added(0, showings.items, np.hstack([expected, amounts * is_click]), traffic.elapsed)
        totals = self.totals * np.exp(-traffic.elapsed / lifetimes) + expected.sum(axis=0, dtype=np.float64)
        rivals = np.union1d(self.best, showings.items)
        lifts = _lifts(counts.at(rivals))[:, _PROPOSING_SPAN]
        best = rivals[np.argsort(-lifts, kind="stable")[:_BEST_ITEMS]]
        return replace(self, counts=counts, totals=totals.astype(np.float32), best=best)

    def features(self, encoding: Encoding) -> list[Feature]:
        shown = [Feature(f"shown in span {span}", is_loose=True) for span in _SPANS]
        lifts = [Feature(f"lift in span {span}", is_loose=True) for span in _SPANS]
        return [*shown, *lifts[:-1], lifts[-1]._replace(usual_weight=1)]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        counts = self.counts.of_candidates(candidates.items, batch.scratch.places)
        return np.hstack([log_shares(counts[:, : len(_SPANS)], self.totals), np.log(_lifts(counts))])

    @cached_property
    def _proposal(self) -> tuple[Ints, Floats]:
        lifts = _lifts(self.counts.at(self.best))[:, _PROPOSING_SPAN]
        return self.best[lifts > 1], (1 - 1 / lifts[lifts > 1]).astype(np.float32)

    def propose(self, batch: Batch) -> list[Rows]:
        items, values = self._proposal
        indptr = np.arange(batch.height + 1) * len(items)
        return [Rows(indptr, np.tile(items, batch.height), np.tile(values, batch.height), self.counts.width)]
