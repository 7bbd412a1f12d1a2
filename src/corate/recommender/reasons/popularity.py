"""What can truly be said of an item when nothing in a history is the reason for it."""

from functools import cached_property

import numpy as np

from corate.arrays import Floats, Ints, Mask
from corate.models.trending import FittedTrending
from corate.recommender.ranking.modes import Models

_HEAD_SHARE = 2 / 3
_FEW_LIKES = 2
_RISE = 2  # an item's share of the recent likes, over its share of all


def _head(counts: Floats, order: Ints, n_items: int) -> Mask:
    """Mark the first items of an order, which between them hold two thirds of the counts."""
    held = np.cumsum(counts[order], dtype=np.float64)
    least = counts[order[held.searchsorted(_HEAD_SHARE * held[-1])]]
    return np.pad((counts >= least) & (counts > 0), (0, n_items - len(counts)))


class Popularity:
    """One user's choice makes nothing popular, and two make no trend."""

    def __init__(self, models: Models) -> None:
        self._models = models

    @cached_property
    def _overall(self) -> Mask:
        order, likes = self._models.popularity
        return _head(likes, order, self._models.n_items) & (likes > 1)

    @cached_property
    def _now(self) -> tuple[Mask, Mask]:
        """Mark the items that are popular now, and those that are rising."""
        models = self._models
        trending = models.scorer("trending").fitted if "trending" in models.modes else None
        if not isinstance(trending, FittedTrending) or trending.state.decay is None:
            return np.zeros(models.n_items, bool), np.zeros(models.n_items, bool)
        heat, (_, likes) = np.pad(trending.heat, (0, models.n_items - trending.n_items)), models.popularity
        is_popular = _head(trending.heat, trending.order, models.n_items) & ((heat > _FEW_LIKES) | self._overall)
        return is_popular, heat * likes.sum() >= _RISE * likes * heat.sum()

    def reasons(self, items: Ints, by_trend: Mask) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's sentence and kind, or None. One that is both is "popular now" if rising or `by_trend`."""
        has_ratings = self._models.data.scale.kind == "ratings"
        overall = "liked by many other users" if has_ratings else "popular with other users"
        texts = np.array([None, overall, "popular now"], object)
        kinds = np.array([None, "popular", "trending"], object)
        cases = self._overall[items].astype(np.intp)
        is_popular, is_rising = self._now
        cases[is_popular[items] & (by_trend | is_rising[items] | (cases == 0))] = 2
        return texts[cases], kinds[cases]
