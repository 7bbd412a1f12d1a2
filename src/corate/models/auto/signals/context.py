"""How much more often a candidate is chosen under the facts of the request. It is live."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from corate.arrays import Codes, Floats, Mask
from corate.data.facts import latest_known
from corate.data.interactions import Profiles
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal
from corate.models.context.lifts import Lifts, first_choices
from corate.models.live.traffic import Traffic

_LONG_LIFETIME = np.array([1e3])  # in units; over so long, a repeat adds next to nothing
_PROPOSED = 48
_CHANGED = 2  # among the features


@dataclass(frozen=True, eq=False)
class Context(Signal):
    name = "context"

    lifts: Lifts

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if not known.encoding.facts:
            return None
        return cls(Lifts.empty(known.encoding.facts).added(known.events, *first_choices(known.events, known.scale)))

    def update(self, traffic: Traffic, worth: Floats) -> Self:
        amounts = traffic.amounts(_LONG_LIFETIME)[:, 0] * worth[traffic.positions]
        return replace(self, lifts=self.lifts.added(traffic.events, traffic.positions, amounts))

    def features(self, encoding: Encoding) -> list[Feature]:
        """A history already says much of what a fact does, unless that has just changed."""
        return [Feature("lasting"), Feature("passing", is_loose=True), Feature("changed", is_loose=True)]

    @cached_property
    def _lasts(self) -> Mask:
        return np.array([column.lasts for column in self.lifts.columns])

    @cached_property
    def _weights(self) -> Floats:
        """Each column's weight in each feature."""
        weights = np.array([column.weight for column in self.lifts.columns], np.float32)
        return np.column_stack([weights * self._lasts, weights * ~self._lasts, weights])

    def _facts(self, profiles: Profiles) -> tuple[Codes, Mask]:
        """Return each request's facts, and mark those that differ from its user's latest.

        A lasting fact that is not given is the user's latest.
        """
        events = profiles.events
        given = latest = np.zeros((profiles.rows.height, len(self._lasts)), np.uint16)
        if profiles.facts is not None:
            given = self.lifts.codes(profiles.facts)
        if events is not None and events.facts is not None:
            latest = latest_known(self.lifts.codes(events.facts), events.indptr)
        has_changed = (given > 0) & (latest > 0) & (given != latest)
        return np.where(given > 0, given, latest * self._lasts), has_changed

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        codes, has_changed = self._facts(batch.profiles)
        lifts = self.lifts.of_candidates(codes, candidates.items, batch.scratch.places)
        features = lifts @ self._weights
        features[:, _CHANGED] = (lifts * candidates.of_histories(has_changed)) @ self._weights[:, _CHANGED]
        return features

    def propose(self, batch: Batch) -> list[Rows]:
        """The history of someone who has just come to another store does not lead to that store's items."""
        if batch.profiles.facts is None:
            return []
        codes, has_changed = self._facts(batch.profiles)
        tables = []
        for number in np.flatnonzero(has_changed.any(axis=0)).tolist():
            distinct, rows = np.unique(codes[:, number] * has_changed[:, number], return_inverse=True)
            favourites = [self.lifts.favourites(number, code, _PROPOSED) for code in distinct.tolist()]
            tables.append(Rows.stack(favourites).take(rows))
        return tables
