"""A split of the training data, on which a model chooses its own settings."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Ints, Mask
from corate.data.interactions import Interactions, Profiles, among, entry_keys, pair_keys
from corate.data.splits import part_of_some_users
from corate.kernels.rows import Rows
from corate.models.cooccurrence import sample_of
from corate.models.shards import Shards

_MOST_RATINGS = 600_000
_MOST_USERS = 6000
_FEWEST_USERS = 30
_HELD_SHARE = 0.2


def _discounts(n: int) -> Doubles:
    return 1 / np.log2(np.arange(2, n + 2))


class Validation(NamedTuple):
    """A sample of users, less some of their ratings. Its items are numbered afresh."""

    train: Interactions
    profiles: Profiles  # what is left of the users who have a liked item to find
    wanted: Rows  # those items
    whole: bool  # the sample is all the data

    @staticmethod
    def split(shards: Shards, seed: int) -> "Validation | None":
        """Hold out a fifth of the ratings of some users; return None if they would be too few to tell anything."""
        sample, random = sample_of(shards, _MOST_RATINGS, seed), np.random.default_rng(seed)
        rows = sample.by_user
        present = rows.column_lengths() > 0
        rows = Rows.of(rows.indptr, (np.cumsum(present) - 1)[rows.indices], rows.values, present.sum())
        held = part_of_some_users(rows.lengths, _HELD_SHARE, _MOST_USERS, random)
        train = Interactions(rows.keep(~held), sample.scale)
        wanted = rows.keep(held & sample.scale.liked(rows.values))
        users = np.flatnonzero((wanted.lengths > 0) & (train.by_user.lengths > 0))
        if len(users) < _FEWEST_USERS:
            return None
        return Validation(train, train.profiles.take(users), wanted.take(users), sample.n_users == shards.n_users)

    def hits(self, lists: Ints) -> Mask:
        """Mark the wanted items in one list per profile; -1 is an empty place."""
        return among(pair_keys(np.arange(len(lists))[:, None], lists), entry_keys(self.wanted))

    def best_gains(self, n: int) -> Doubles:
        """Return each profile's discounted gain from a perfect list of `n`."""
        return np.cumsum(_discounts(n))[np.minimum(self.wanted.lengths, n) - 1]

    def ndcg(self, lists: Ints) -> Doubles:
        """Return the nDCG of each profile's list, at the lists' length."""
        n = lists.shape[1]
        return self.hits(lists) @ _discounts(n) / self.best_gains(n)
