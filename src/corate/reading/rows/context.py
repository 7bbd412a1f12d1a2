"""From the cells of a log's context to its columns of facts, by counts that add up over different users."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Ints, Longs
from corate.data.events import Events
from corate.data.facts import Facts, users_by_value
from corate.reading.infer.names import is_context
from corate.reading.options import Options

_NEARLY_ALWAYS = 0.95


def _agreement(codes: np.ndarray, keys: Ints) -> Longs:
    """Set one row of each key aside. Return how many of the others have its code, and how many there are."""
    one_code = np.zeros(keys.max(initial=0) + 1, codes.dtype)
    one_code[keys] = codes
    n_keys = np.count_nonzero(np.bincount(keys))
    return np.array([np.count_nonzero(one_code[keys] == codes), len(keys)]) - n_keys


class ContextTally(NamedTuple):
    name: str
    users: pl.DataFrame  # as `users_by_value` counts them
    agreement: Longs  # `_agreement` within items, and within users

    @staticmethod
    def of_each(context: Iterable[pl.Series], events: Events) -> "list[ContextTally]":
        """Count some columns that have a cell for each event."""
        tallies = []
        for cells in context:
            codes, owners = cells.to_physical().fill_null(0).to_numpy(), events.users()
            agreement = np.array([_agreement(codes, events.items), _agreement(codes, owners)])
            tallies.append(ContextTally(cells.name, users_by_value(cells, owners), agreement))
        return tallies

    def join(self, other: "ContextTally") -> "ContextTally":
        users = pl.concat([self.users, other.users]).group_by("value").sum()
        return ContextTally(self.name, users, self.agreement + other.agreement)

    @property
    def is_about_items(self) -> bool:
        """Whether an item nearly always has the same value, and a user does not."""
        within_items, within_users = self.agreement[:, 0] / np.maximum(self.agreement[:, 1], 1)
        return bool(within_items > _NEARLY_ALWAYS > within_users)


def facts_of(tallies: list[ContextTally], options: Options) -> Facts:
    """A column that was only guessed to be context may prove to be about the items, and is then left out."""
    if options.context is None:
        tallies = [each for each in tallies if is_context(each.name) or not each.is_about_items]
    return Facts().with_tallies((each.name, each.users) for each in tallies)
