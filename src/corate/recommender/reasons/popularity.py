"""What can truly be said of an item when nothing in a history is the reason for it."""

from functools import cached_property

import numpy as np

from corate.arrays import Floats, Ints, Mask
from corate.models.trending import FittedTrending
from corate.recommender.ranking.modes import Models

_HEAD_SHARE = 2 / 3


def _head(counts: Floats, order: Ints, n_items: int) -> Mask:
    """Mark the first items of an order, which between them hold two thirds of the counts."""
    held = np.cumsum(counts[order], dtype=np.float64)
    least = counts[order[held.searchsorted(_HEAD_SHARE * held[-1])]]
    return np.pad((counts >= least) & (counts > 0), (0, n_items - len(counts)))


class Popularity:
    """One user's choice makes nothing popular."""

    def __init__(self, models: Models) -> None:
        self._models = models

    @cached_property
    def _overall(self) -> Mask:
        order, likes = self._models.popularity
        return _head(likes, order, self._models.n_items) & (likes > 1)

    @cached_property
    def _now(self) -> Mask:
        models = self._models
        trending = models.scorer("trending").fitted if "trending" in models.modes else None
        if not isinstance(trending, FittedTrending) or trending.state.decay is None:
            return np.zeros(models.n_items, bool)
        has_several = np.pad(trending.heat > 1, (0, models.n_items - trending.n_items))
        return _head(trending.heat, trending.order, models.n_items) & (has_several | self._overall)

    def reasons(self, items: Ints, by_trend: Mask) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's sentence and kind, or None. Of one that is both, `by_trend` says "popular now"."""
        has_ratings = self._models.data.scale.kind == "ratings"
        overall = "liked by many other users" if has_ratings else "popular with other users"
        texts = np.array([None, overall, "popular now"], object)
        kinds = np.array([None, "popular", "trending"], object)
        cases = self._overall[items].astype(np.intp)
        if (may_be_trend := by_trend | (cases == 0)).any():
            cases[may_be_trend & self._now[items]] = 2
        return texts[cases], kinds[cases]
