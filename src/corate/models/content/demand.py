"""How many users an item can expect from its tokens alone, whoever they are."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.imports import IMPORT_LOCK
from corate.kernels.rows import Rows
from corate.models.content.training import only_columns

_PENALTY, _STEPS = 20.0, 30
_MOST_TOKENS = 500_000
_FOLDS = 5
_LEAST = 0.3


class Demand(NamedTuple):
    """A ridge regression of √users, as a multiple of its mean, on which tokens an item has.

    The features' values are ignored, because they measure how well a token tells users apart.
    """

    effects: Floats  # of each token

    @staticmethod
    def learn(features: Rows, counts: Longs, items: Ints) -> "Demand":
        """Learn from some items with events, or from evenly spaced ones among very many."""
        with IMPORT_LOCK:
            from scipy.sparse.linalg import lsqr

        effects = np.zeros(features.width, np.float32)
        if not len(items):
            return Demand(effects)
        items = items[:: features.lengths[items].sum() // _MOST_TOKENS + 1]
        tokens, roots = features.take(items), np.sqrt(counts[items])
        used = np.unique(tokens.indices)
        table = only_columns(tokens.with_values(np.ones(tokens.size)), used).to_scipy()
        effects[used] = lsqr(table, roots / roots.mean() - 1, _PENALTY**0.5, iter_lim=_STEPS)[0]
        return Demand(effects)

    def of(self, features: Rows) -> Floats:
        """Return the log of each row's estimate, which is at least 0.3."""
        sums = features.with_values(self.effects[features.indices]).sums()[0]
        return np.log(np.maximum(1 + sums, _LEAST)).astype(np.float32)


def unseen_demand(features: Rows, counts: Longs, items: Ints) -> Floats:
    """Return each item's demand by a regression that did not see it. `items` have events, and the others get 0."""
    demand = np.zeros(len(counts), np.float32)
    for fold in range(_FOLDS):
        held = np.arange(len(items)) % _FOLDS == fold
        demand[items[held]] = Demand.learn(features, counts, items[~held]).of(features.take(items[held]))
    return demand
