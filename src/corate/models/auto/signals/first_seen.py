"""How long ago an item was first shown or had its first event. It is live."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal
from corate.models.live.counts import FadingCounts
from corate.models.live.showings import Showings
from corate.models.live.traffic import Traffic
from corate.models.state import require

_LEAST_AGE = 1e-3  # units


@dataclass(frozen=True, eq=False)
class FirstSeen(Signal):
    name = "first seen"

    origin: int
    unit: float
    firsts: FadingCounts  # they never fade: 1 for an item that has been seen, and when, in units after the origin

    def check(self, n_items: int) -> None:
        require(self.unit > 0 and len(self.firsts.lifetimes) == 2, self.name)

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.encoding.impression_norms is None or known.encoding.unit is None or known.traffic is None:
            return None
        empty = cls(known.now, known.encoding.unit, FadingCounts(np.full(2, np.inf)))
        return empty.with_showings(known.showings, known.traffic)

    def with_showings(self, showings: Showings, traffic: Traffic) -> Self:
        items, places = np.unique(np.append(traffic.items, showings.items), return_inverse=True)
        times = np.full(len(items), np.inf)
        np.minimum.at(times, places, self._in_units(np.append(traffic.times, showings.times)))
        is_new = self.firsts.at(items)[:, 0] == 0
        firsts = np.column_stack([np.ones(len(items)), times]).astype(np.float32)
        return replace(self, firsts=self.firsts.added(0, items[is_new], firsts[is_new], 0))

    def _in_units(self, times: np.ndarray) -> np.ndarray:
        return (times - self.origin) / self.unit

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature("age", is_loose=True), Feature("since the user's last event"), Feature("never")]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        is_seen, firsts = self.firsts.of_candidates(candidates.items, batch.scratch.places).T
        events, last_times = batch.profiles.events, np.full(batch.height, -np.inf)
        if events is not None and events.times is not None:
            last_times[events.lengths > 0] = self._in_units(events.times[events.indptr[1:][events.lengths > 0] - 1])
        last_times = candidates.of_histories(last_times)
        now = last_times if batch.now is None else self._in_units(np.array(batch.now))
        ages = np.where(is_seen > 0, np.maximum(now - firsts, 0), 0)
        columns = [np.log(ages + _LEAST_AGE), (firsts > last_times) | (is_seen == 0), is_seen == 0]
        return np.column_stack(columns).astype(np.float32)
