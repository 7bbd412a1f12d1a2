"""Training data as partitions of users, so that one fitting loop serves a machine and a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from corate.arrays import Ints, Longs
from corate.data.interactions import Interactions
from corate.data.scale import Scale
from corate.kernels.rows import Rows

Sum = TypeVar("Sum")
# Takes users × some items, and those items' numbers, rising. Returns each one's best positive scores among the others.
Find = Callable[[Rows, Ints], Rows]


class Shards(ABC):
    """Each partition is an `Interactions` with some of the users, all of the items and the global scale."""

    n_users: int
    n_items: int
    size: int
    scale: Scale

    @abstractmethod
    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """Add up `function(partition, *arguments)` over the partitions.

        It returns something that can be added, or a tuple of such. It and its arguments may be sent to another
        process, so it lives at module level and they are no larger than the item side.
        """

    @abstractmethod
    def links(self, encode: Callable[[Interactions], Rows], find: Find, counts: Longs, keep: int) -> Rows:
        """Return each item's best `keep` links, as `find` gives them for all the users' encoded rows.

        A cluster shows `find` two blocks of items at a time, which it balances by their `counts` of entries.
        """

    @abstractmethod
    def sample(self, most_users: int, seed: int) -> Interactions:
        """Return the users of `sampled_users`, with all the items, in this process."""


def added(first: Any, second: Any) -> Any:
    return tuple(map(added, first, second)) if isinstance(first, tuple) else first + second


def sampled_users(n_users: int, most_users: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(n_users, min(most_users, n_users), replace=False))


class Local(Shards):
    """All the data as one partition."""

    def __init__(self, data: Interactions) -> None:
        self.data = data
        self.n_users, self.n_items, self.size, self.scale = data.n_users, data.n_items, data.size, data.scale

    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        return function(self.data, *arguments)

    def links(self, encode: Callable[[Interactions], Rows], find: Find, counts: Longs, keep: int) -> Rows:
        return find(encode(self.data), np.arange(len(counts), dtype=np.int32))

    def sample(self, most_users: int, seed: int) -> Interactions:
        if self.n_users <= most_users:
            return self.data
        chosen = self.data.profiles.take(sampled_users(self.n_users, most_users, seed))
        return Interactions(chosen.rows, self.scale, chosen.events, impressions=chosen.impressions)
