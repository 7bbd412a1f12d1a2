"""What hits are worth, and how lists are weighed to raise that."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles
from corate.evaluation.splits import Split
from corate.recommender.ranking.weighing import item_values
from corate.recommender.request.merchandising import Weight, Weights, read_weights


class Worth(NamedTuple):
    column: str | None = None  # of the items file
    weigh: tuple[Weight, ...] = ()

    @staticmethod
    def of(value: str | None, weigh: Weights | None) -> "Worth":
        """Without `value`, hits are worth the first column that weighs."""
        weights = read_weights(weigh)
        return Worth(value or (weights[0].column if weights else None), weights)

    def values(self, split: Split) -> Doubles | None:
        """Return each test item's value. One that the items file lacks has the median."""
        if self.column is None:
            return None
        values = item_values(split.train.all_items(), self.column)
        return np.append(values, np.median(values))[split.items]


NO_WORTH = Worth()
