"""`popular`: the same list for everyone."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.data.interactions import Interactions, Profiles
from corate.kernels import pool
from corate.kernels.logs.values import count_likes
from corate.kernels.rows import Rows
from corate.models.base import Fitted, Model, Scores, Terms
from corate.models.state import State, require_order, require_shape


@dataclass(frozen=True, kw_only=True)
class Popular(Model):
    """Ranks by how many users liked an item. Without ratings, every row is a like."""

    name: ClassVar[str] = "popular"
    predicts: ClassVar[bool] = False

    def fit(self, data: Interactions, seed: int = 0) -> "FittedPopular":
        return FittedPopular(self, data, seed)


def _likes(part: Interactions) -> Longs:
    by_user, like = part.by_user, part.scale.like
    if part.scale.has_kinds or part.scale.unit:
        return np.bincount(by_user.indices, part.scale.approval(by_user.values), by_user.width)

    def count(start: int, stop: int) -> Longs:
        count_likes(by_user, start, stop, np.float32(like), counts := np.zeros(by_user.width, np.int64))
        return counts

    spans = pool.blocks(by_user.size, max(by_user.size // pool.threads() + 1, 1 << 18))
    return sum(pool.run(count, spans), np.zeros(by_user.width, np.int64))


@dataclass(frozen=True, eq=False)
class PopularState(State):
    likes: Floats
    order: Ints  # the items, most liked first

    def check(self, n_items: int) -> None:
        require_shape(self.likes, (n_items,), "likes")
        require_order(self.order, n_items)


class FittedPopular(Fitted[Popular, PopularState]):
    dense_width = 0

    def learn(self) -> PopularState:
        likes = self.shards.total(_likes).astype(np.float32)
        return PopularState(likes, np.argsort(-likes, kind="stable").astype(np.int32))

    @property
    def likes(self) -> Floats:
        return self.state.likes

    @property
    def order(self) -> Ints:
        return self.state.order

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(common=(self.order, self.likes))

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        return Terms(self.likes[items].astype(np.float64), Rows.empty(len(rows), self.data.n_items))
