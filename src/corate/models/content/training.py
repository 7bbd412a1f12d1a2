"""What learning from attributes practises on: a batch of items is treated as new, and their users must be found."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.interactions import Interactions
from corate.kernels.products import multiply
from corate.kernels.rows import Rows

# With fewer likes than this to learn from, defaults are used.
FEWEST_LIKES = 300
_BATCH = 64
_BATCH_USERS = 1000
# A user of n likes weighs n to this power in each of them, so that heavy users do not speak for everyone.
_ACTIVITY_POWER = -0.5


def likes_of(data: Interactions) -> Rows:
    """Return users × items, with 1 where the preference is above 0."""
    rows = data.by_user.keep(data.scale.preference(data.by_user.values) > 0)
    return rows.with_values(np.ones(rows.size))


def only_columns(rows: Rows, columns: np.ndarray) -> Rows:
    """Keep some columns, numbered by their place among them."""
    places = np.full(rows.width, -1, np.int32)
    places[columns] = np.arange(len(columns))
    rows = Rows(rows.indptr, places[rows.indices], rows.values, len(columns))
    return rows.keep(rows.indices >= 0)


def batches_of(count: int) -> list[slice]:
    """Cut items into equal batches. A batch is hidden from the histories, so it is at most a quarter of them."""
    size = min(_BATCH, count // 4)
    return [slice(start, start + size) for start in range(0, count - size + 1, size)] if size > 1 else []


class Outcome(NamedTuple):
    gain: float  # the mean log-likelihood of a like, above what the priors alone give
    by_links: Floats  # the gradient of the mean loss: sources × targets
    by_floor: float  # the same, by the log of the floor


class TargetBatch(NamedTuple):
    """Some target items, and the users who liked any of them."""

    histories: Rows  # users × sources, without the targets
    holders: Rows  # the transpose
    wanted: Floats  # users × targets: each like's weight; they add up to 1
    reach: Floats  # √(the length of each user's history), as a column

    @staticmethod
    def of(likes: Rows, fans: Rows, targets: Ints, sources: Ints, random: np.random.Generator) -> "TargetBatch":
        """`fans` is the transpose of `likes`."""
        users = np.sort(random.permutation(np.unique(fans.take(targets).indices))[:_BATCH_USERS])
        own = likes.take(users)
        lengths = own.lengths[:, None].astype(np.float32)
        wanted = only_columns(own, targets).to_dense() * lengths**_ACTIVITY_POWER
        histories = only_columns(own, sources)
        histories = histories.keep(~np.isin(sources, targets)[histories.indices])
        return TargetBatch(histories, histories.transpose(), wanted / wanted.sum(), np.sqrt(lengths))

    def outcome(self, links: Floats, floor: float, priors: Floats) -> Outcome:
        """A user picks among the targets with chances in proportion to prior × (Σ links + floor × reach)²."""
        floors = np.float32(floor) * self.reach
        sums = multiply(self.histories, links) + floors
        chances = priors * sums**2
        chances /= chances.sum(axis=1, keepdims=True)
        by_sums = 2 * (chances * self.wanted.sum(axis=1, keepdims=True) - self.wanted) / sums
        gain = np.sum(self.wanted * np.log(chances * (priors.sum() / priors)))
        return Outcome(float(gain), multiply(self.holders, by_sums), float(np.sum(by_sums * floors)))
