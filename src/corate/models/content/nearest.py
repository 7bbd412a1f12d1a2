"""Each item's nearest items by the product of sparse vectors, with bounded work for each."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints
from corate.kernels.rows import Rows
from corate.kernels.signals import content

# A token leads to at most `depth` items. It is set so that a search for every item takes about this many steps.
_STEPS, _STEPS_AN_ITEM = 300_000_000, 600
_LEAST_DEPTH, _MOST_DEPTH = 32, 4096


class Neighbours(NamedTuple):
    """One row for each query, best first. Unused places hold item -1 and product 0."""

    items: Ints
    products: Floats

    def rows(self, width: int) -> Rows:
        height, keep = self.items.shape
        rows = Rows.of(np.arange(height + 1) * keep, self.items.ravel(), self.products.ravel(), width)
        return rows.keep(rows.indices >= 0)


def search_depth(features: Rows) -> int:
    """Return how many items a token may lead to, if every item is to be searched for."""
    counts, depth = features.column_lengths(), _MOST_DEPTH
    while depth > _LEAST_DEPTH and counts @ np.minimum(counts, depth) > _STEPS + _STEPS_AN_ITEM * features.height:
        depth //= 2
    return depth


class Index:
    """An inverted index of some items. A common token leads only to its first items, so put the popular first."""

    def __init__(self, features: Rows, items: Ints, depth: int) -> None:
        self.features, self.items, self.depth = features, items, depth
        self._holders = features.transpose(items)

    def nearest(self, queries: Rows, selves: Ints, keep: int, exact: bool = True) -> Neighbours:
        """Return the `keep` items with the largest positive products, never the query's own item in `selves`.

        With `exact`, products include the common tokens that did not lead to the item.
        """
        return Neighbours(
            *content.nearest(queries, selves, self._holders, self.items, self.features, self.depth, keep, exact)
        )


def nearest_items(features: Rows, keep: int, order: Ints | None = None) -> Rows:
    """Return each item's `keep` nearest others and their cosines, among the items of `order` or else all."""
    every = np.arange(features.height, dtype=np.int32)
    index = Index(features, every if order is None else order, search_depth(features))
    return index.nearest(features, every, keep).rows(features.height)
