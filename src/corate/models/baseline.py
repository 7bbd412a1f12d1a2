"""`baseline`: the global mean with a bias for each user and item."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.interactions import Axis, Interactions, Profiles, only_rated
from corate.kernels.linear.biases import item_residuals
from corate.kernels.rows import Rows
from corate.models.base import Estimates, Fitted, Model, Scores, Terms
from corate.models.state import State, require_shape

SWEEPS = 10
ITEM_DAMPING = 10
USER_DAMPING = 15


@dataclass(frozen=True, kw_only=True)
class Baseline(Model):
    """μ + b_u + b_i, by ten sweeps from zero, items first. An unknown user or item has a bias of 0.

    b_i = Σ(r − μ − b_u) / (10 + n_i) and b_u = Σ(r − μ − b_i) / (15 + n_u).
    """

    name: ClassVar[str] = "baseline"

    def fit(self, data: Interactions, seed: int = 0) -> "FittedBaseline":
        return FittedBaseline(self, data, seed)


def _user_bias(rated: Rows, item_level: Doubles, damping: float = USER_DAMPING) -> Doubles:
    return rated.sums(column_shift=item_level)[0] / (damping + rated.lengths)


def rated_counts(part: Interactions) -> Longs:
    """Return each item's number of ratings."""
    return part.rated.by_user.column_lengths()


def _item_residuals(part: Interactions, item_level: Doubles) -> Doubles:
    return item_residuals(part.rated.by_user, part.scale.mean, item_level, float(USER_DAMPING))


@dataclass(frozen=True, eq=False)
class BaselineState(State):
    item_bias: Doubles
    user_damping: float = USER_DAMPING

    def check(self, n_items: int) -> None:
        require_shape(self.item_bias, (n_items,), "item_bias")


class FittedBaseline(Fitted[Baseline, BaselineState]):
    dense_width = 0

    def learn(self) -> BaselineState:
        counts, item_level = self.shards.total(rated_counts), np.empty(0)
        for _ in range(SWEEPS):
            item_bias = self.shards.total(_item_residuals, item_level) / (ITEM_DAMPING + counts)
            item_level = self.data.scale.mean + item_bias
        return BaselineState(item_bias)

    @cached_property
    def item_level(self) -> Doubles:
        """μ + b_i."""
        return self.data.scale.mean + self.state.item_bias

    @cached_property
    def _ranking(self) -> tuple[Ints, Floats]:
        scores = self.state.item_bias.astype(np.float32)
        return np.argsort(-scores, kind="stable").astype(np.int32), scores

    def user_bias(self, rows: Rows) -> Doubles:
        return _user_bias(only_rated(rows), self.item_level, self.state.user_damping)

    def levels(self, axis: Axis, rows: Rows) -> Doubles:
        """Return μ + the bias of each row: all the items, or any users."""
        return self.item_level if axis == "item" else self.data.scale.mean + self.user_bias(rows)

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(common=self._ranking, offset=self.levels("user", profiles.rows))

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        """Also takes -1 for an unknown item, since this model is every other's fallback."""
        level = np.where(items >= 0, self.item_level[items], self.data.scale.mean)
        return Estimates(level + self.user_bias(profiles.rows)[rows])

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        return Terms(self.estimates(profiles, rows, items).values, Rows.empty(len(rows), self.data.n_items))
