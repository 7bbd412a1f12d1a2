"""Scores times a number of each item's, so that a list goes by expected revenue or margin."""

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.items import Items
from corate.errors import CorateError
from corate.kernels.rows import Rows
from corate.models.base import Scores
from corate.recommender.request.merchandising import Weight

# A model that cuts candidates is asked for this many, so that a dear item can come up from far down its list.
WEIGHED_DEPTH = 1000
_MOST_FACTOR = 1e12


def item_values(items: Items, column: str) -> Doubles:
    """Return each item's number in a column. An item with none has the column's median."""
    attribute = items.attribute(column)
    numbers = attribute.numbers if attribute.type == "number" else np.zeros(0)
    is_known = np.isfinite(numbers)
    if not is_known.any():
        raise CorateError(
            f"Weights and values need a column of numbers, such as a price, and {attribute.name} is not one."
        )
    return np.where(is_known, numbers, np.median(numbers[is_known]))


def item_factors(items: Items, weights: tuple[Weight, ...]) -> Floats:
    """Return Π value^power for each item. A value that is not above 0 gives 0, unless its power is 0."""
    factors = np.ones(len(items))
    for column, power in weights:
        values = item_values(items, column)
        if power:
            with np.errstate(over="ignore"):
                powers = np.power(values, power, out=np.zeros(len(values)), where=values > 0)
            factors *= np.minimum(powers, _MOST_FACTOR)
    return np.minimum(factors, _MOST_FACTOR).astype(np.float32)


class Weigher:
    def __init__(self, factors: Floats, popularity: tuple[Ints, Floats]) -> None:
        self._factors = factors
        self.popularity = self._reordered(*popularity)
        self._latest_common = popularity, self.popularity

    def _reordered(self, order: Ints, scores: Floats) -> tuple[Ints, Floats]:
        weighed = scores * self._factors[: len(scores)]
        return order[np.argsort(-weighed[order], kind="stable")], weighed

    def _common(self, common: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
        known, weighed = self._latest_common
        if known[1] is not common[1]:  # it is the same one nearly every time
            weighed = self._reordered(*common)
            self._latest_common = common, weighed
        return weighed

    def _rows(self, rows: Rows) -> Rows:
        return rows.with_values(rows.values * self._factors[rows.indices])

    def weighed(self, scores: Scores) -> Scores:
        """Multiply every part but the offset."""
        if scores.common is not None:
            return scores._replace(common=self._common(scores.common))
        if scores.dense is not None and scores.dense.size:
            columns = slice(scores.dense.shape[1]) if scores.dense_items is None else scores.dense_items
            scores = scores._replace(dense=scores.dense * self._factors[columns])
        if scores.inputs is not None and scores.weights is not None:
            # Only the rows of the weights that these profiles use are copied.
            used, places = np.unique(scores.inputs.indices, return_inverse=True)
            inputs = Rows.of(scores.inputs.indptr, places, scores.inputs.values, len(used))
            scores = scores._replace(inputs=inputs, weights=self._rows(scores.weights.take(used)))
        if scores.from_attributes is not None:
            scores = scores._replace(from_attributes=self._rows(scores.from_attributes))
        return scores
