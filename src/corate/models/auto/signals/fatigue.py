"""How often and how lately a user was shown a candidate and ignored it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corate.arrays import Doubles, Floats
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal
from corate.models.ignored import Ignored
from corate.models.state import require

_SPANS = [0, 2, 4, 6]  # of the encoding's lifetimes
_NEVER = 100.0  # units


@dataclass(frozen=True, eq=False)
class Fatigue(Signal):
    name = "fatigue"

    unit: float
    lifetimes: Doubles  # in units

    def check(self, n_items: int) -> None:
        require(self.unit > 0 and self.lifetimes.shape == (len(_SPANS),), self.name)

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        encoding = known.encoding
        if encoding.impression_norms is None or encoding.unit is None:
            return None
        return cls(encoding.unit, encoding.lifetimes[_SPANS])

    def features(self, encoding: Encoding) -> list[Feature]:
        counts = [Feature(f"ignored in span {span}", is_loose=True) for span in _SPANS]
        return [*counts, Feature("time since it was ignored")]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        ignored = Ignored.of(batch.profiles, candidates.items, batch.now)
        counts = [np.log1p(ignored.counts(lifetime * self.unit)) for lifetime in self.lifetimes]
        least_ages = np.full(candidates.size, _NEVER)
        np.minimum.at(least_ages, ignored.entries, ignored.ages / self.unit)
        return np.column_stack([*counts, np.log(least_ages + self.lifetimes[0] / 10)]).astype(np.float32)
