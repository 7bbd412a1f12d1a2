"""How well a rare candidate matches a history by its attributes, and any candidate the history's rare items."""

from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal


class Attributes(Signal):
    name = "attributes"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        return cls() if known.has_attributes else None

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature("to a rare item", is_sum=True), Feature("from rare items", is_sum=True)]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        assert batch.matches is not None
        tables = batch.matches.inward, batch.matches.outward
        return np.array([batch.values_at(table, candidates.items) for table in tables]).T

    def propose(self, batch: Batch) -> list[Rows]:
        assert batch.matches is not None
        return [batch.matches.outward]
