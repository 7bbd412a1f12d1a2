"""`baseline`: the global mean with a bias for each user and item."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.feedback import Feedback, Profiles, only_rated
from corate.kernels.rows import Rows
from corate.models.base import Estimates, Fitted, Model, Scores, Terms

SWEEPS = 10
ITEM_DAMPING = 10
USER_DAMPING = 15


@dataclass(frozen=True, kw_only=True)
class Baseline(Model):
    """μ + b_u + b_i, by ten sweeps from zero, items first. An unknown user or item has a bias of 0.

    b_i = Σ(r − μ − b_u) / (10 + n_i) and b_u = Σ(r − μ − b_i) / (15 + n_u).
    """

    name: ClassVar[str] = "baseline"

    def fit(self, data: Feedback, seed: int = 0) -> "FittedBaseline":
        return FittedBaseline(self, data, seed)


def damped_means(rows: Rows, expected: Doubles, damping: float) -> Doubles:
    """Σ(r − its column's expected value) / (damping + n) for each row."""
    return rows.sums(column_shift=expected)[0] / (damping + rows.lengths)


class FittedBaseline(Fitted[Baseline]):
    learned = ("item_bias",)
    dense_width = 0

    @cached_property
    def item_bias(self) -> Doubles:
        rated, mean = self.data.rated, self.data.scale.mean
        item_bias = damped_means(rated.by_item, np.full(rated.n_users, mean), ITEM_DAMPING)
        for _ in range(SWEEPS - 1):
            user_bias = damped_means(rated.by_user, mean + item_bias, USER_DAMPING)
            item_bias = damped_means(rated.by_item, mean + user_bias, ITEM_DAMPING)
        return item_bias

    @cached_property
    def item_level(self) -> Doubles:
        """μ + b_i."""
        return self.data.scale.mean + self.item_bias

    @cached_property
    def _ranking(self) -> tuple[Ints, Floats]:
        scores = self.item_bias.astype(np.float32)
        return np.argsort(-scores, kind="stable").astype(np.int32), scores

    def user_bias(self, rows: Rows) -> Doubles:
        return damped_means(only_rated(rows), self.item_level, USER_DAMPING)

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(common=self._ranking, offset=self.data.scale.mean + self.user_bias(profiles.rows))

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        """Also takes -1 for an unknown item, since this model is every other's fallback."""
        level = np.where(items >= 0, self.item_level[items], self.data.scale.mean)
        return Estimates(level + self.user_bias(profiles.rows)[rows])

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        return Terms(self.estimates(profiles, rows, items).values, Rows.empty(len(rows), self.data.n_items))
