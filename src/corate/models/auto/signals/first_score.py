"""The score that made an item a candidate, and its parts."""

from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal


class FirstScore(Signal):
    name = "first score"

    @classmethod
    def fit(cls, known: Known) -> Self:
        return cls()

    def features(self, encoding: Encoding) -> list[Feature]:
        # Where there are impressions, much of the first score is owed to what was shown.
        usual_weight = 0.3 if encoding.impression_norms else 1
        return [
            Feature("log", is_loose=True, usual_weight=usual_weight),
            Feature("linear", is_sum=True),
            Feature("linked", is_sum=True),
            Feature("own", is_sum=True, is_loose=True),
            Feature("popular", is_sum=True),
            Feature("proposed", is_sum=True),
            Feature("raw linear", is_sum=True),
        ]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return np.concatenate([np.log(candidates.items.values)[:, None], candidates.parts], axis=1)
