"""Training data as partitions of users, so that one fitting loop serves a machine and a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from corate.data.feedback import Feedback
from corate.data.scale import Scale

Sum = TypeVar("Sum")


class Shards(ABC):
    """Each partition is a `Feedback` with some of the users, all of the items and the global scale."""

    n_users: int
    n_items: int
    size: int
    scale: Scale

    @abstractmethod
    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """Add up `function(partition, *arguments)` over the partitions.

        It returns a number, an array or a tuple of those. It and its arguments may be sent to another
        process, so it lives at module level and they are no larger than the item side.
        """

    @abstractmethod
    def sample(self, most_users: int, seed: int) -> Feedback:
        """Return the users of `sampled_users`, with all the items, in this process."""


def sampled_users(n_users: int, most_users: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(n_users, min(most_users, n_users), replace=False))


class Local(Shards):
    """All the data as one partition."""

    def __init__(self, data: Feedback) -> None:
        self.data = data
        self.n_users, self.n_items, self.size, self.scale = data.n_users, data.n_items, data.size, data.scale

    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        return function(self.data, *arguments)

    def sample(self, most_users: int, seed: int) -> Feedback:
        if self.n_users <= most_users:
            return self.data
        chosen = self.data.profiles.take(sampled_users(self.n_users, most_users, seed))
        return Feedback(chosen.rows, self.scale, chosen.times)
