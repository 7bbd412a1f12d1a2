"""How far attributes count before a log has shown how its new items fare."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats
from corate.data.interactions import Interactions
from corate.models.content.links import Linker

# Attributes count for an item until it has this many users.
RARE = 10
# A sum of links grows by about this power of the history's weight.
GROWTH = 0.6
# Behaviour scores rare items too, so attributes supply only this part of their chance.
_RARE_PART = 0.25
_STRONG_QUANTILE = 0.99
# A strong link has this part of the chance of a list's last item.
_USUAL_CHANCE = 0.25
# Where no new item has been tried, a good match has this many times that item's chance. It weighs as much as 3 items.
_UNTRIED_CHANCE, _UNTRIED_ITEMS = 2.0, 3
_MATCHED_USERS, _MATCHED_ITEMS, _LIST = 1000, 256, 10
_FEW_ITEMS = 20


def novelty(counts: np.ndarray) -> Floats:
    """Return how far items of so many users still stand on their attributes: (1 − n / 10)², and 0 from 10 on."""
    return (np.maximum(1 - counts / RARE, 0) ** 2).astype(np.float32)


class MatchWeights(NamedTuple):
    """An item's chance with a user, over that of a list's last item, is weight × match²."""

    new: float  # the weight of an item with no events
    rare: float
    pool: int  # how many such items share the attention that `new` stands for

    def new_among(self, eventless: int) -> float:
        """More new items share that attention, and do not add to it."""
        return self.new * min((self.pool + _FEW_ITEMS) / (eventless + _FEW_ITEMS), 1)


class Mixing(NamedTuple):
    growth: float = GROWTH
    outward: float = 2.0  # a rare item's best link scores this many times the end of a list, in a history of its own
    yielded: float = 0.8  # how much of its say behaviour yields in a history of nothing but new items


class Priors(NamedTuple):
    """Weights as in `MatchWeights`."""

    usual: float
    untried: float

    @staticmethod
    def of(linker: Linker, sample: Interactions, reliability: float) -> "Priors":
        """Judge by the links that some items would get if they were new.

        A good match is a strong link or, if more, the match that would put them in as many lists as the average item.
        """
        features, rows = linker.features, sample.by_user
        items = np.arange(0, features.height, features.height // _MATCHED_ITEMS + 1, dtype=np.int32)
        links = linker.link(features.take(items), items)
        strong = float(np.quantile(links.values, _STRONG_QUANTILE)) if links.values.any() else 1.0

        histories = rows.take(np.arange(0, rows.height, rows.height // _MATCHED_USERS + 1))
        tastes = sample.scale.preference(histories.values)
        weights = np.maximum(histories.with_values(np.abs(tastes)).sums()[0], 1)
        shares = histories.with_values(tastes / (weights**GROWTH).repeat(histories.lengths))
        matches = (shares.to_scipy() @ links.to_scipy().T).toarray()
        good = max(strong, float(np.quantile(matches, max(1 - _LIST / rows.width, 0.5))))
        usual = _USUAL_CHANCE / strong**2
        return Priors(usual, max(usual, reliability * _UNTRIED_CHANCE / good**2))

    def tempered(self, weight: float, items: int) -> float:
        """Shrink the weight that some items earned, since the fate of one or two says little about the next."""
        return float((items * weight + _UNTRIED_ITEMS * self.untried) / (items + _UNTRIED_ITEMS))

    def weights(self, eventless: int) -> MatchWeights:
        """Return the weights for lists that have no order to learn from."""
        return MatchWeights(self.tempered(self.usual, eventless), _RARE_PART * self.usual, pool=0)
