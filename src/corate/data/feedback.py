"""Who rated what, by number: all that a model sees."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from corate.arrays import Ints, Longs
from corate.data.scale import Scale
from corate.kernels.rows import Rows

Axis = Literal["item", "user"]


def only_rated(rows: Rows) -> Rows:
    """Drop the entries that were seen but not rated."""
    return rows.keep(~np.isnan(rows.values)) if rows.size and np.isnan(rows.values.min()) else rows


class Profiles(NamedTuple):
    """A batch of users' histories. A known user and a visitor differ only in where the row came from."""

    rows: Rows  # items in rising order, with values in the data's own scale
    users: Ints  # each row's number in the training data, or -1
    times: Longs | None = None  # of each entry, in epoch seconds
    stored: bool = False  # every row is exactly as it was in training

    def slice(self, start: int, stop: int) -> "Profiles":
        times = None if self.times is None else self.times[self.rows.indptr[start] : self.rows.indptr[stop]]
        return Profiles(self.rows.slice(start, stop), self.users[start:stop], times, self.stored)

    def take(self, rows: np.ndarray) -> "Profiles":
        if len(rows) == 1:
            return self.slice(int(rows[0]), int(rows[0]) + 1)
        indptr, entries = self.rows.entries_of(rows)
        taken = Rows(indptr, self.rows.indices[entries], self.rows.values[entries], self.rows.width)
        return Profiles(taken, self.users[rows], None if self.times is None else self.times[entries], self.stored)


class Feedback:
    """The user × item matrix, given in one orientation; the other is made when first needed."""

    def __init__(self, rows: Rows, scale: Scale, times: Longs | None = None, axis: Axis = "user") -> None:
        """`rows` holds one row per member of `axis`, with rising indices. `times` follow `by_user`."""
        self.scale, self.times, self.size = scale, times, rows.size
        self.given: Axis = axis
        if axis == "user":
            self.by_user, self.n_users, self.n_items = rows, rows.height, rows.width
        else:
            self.by_item, self.n_items, self.n_users = rows, rows.height, rows.width

    @cached_property
    def by_user(self) -> Rows:
        return self.by_item.transpose()

    @cached_property
    def by_item(self) -> Rows:
        return self.by_user.transpose()

    @cached_property
    def profiles(self) -> Profiles:
        return Profiles(self.by_user, np.arange(self.n_users, dtype=np.int32), self.times, stored=True)

    @cached_property
    def rated(self) -> "Feedback":
        """The same data without the entries that were seen but not rated."""
        values = self.along(self.given).values
        if not self.size or not np.isnan(values.min()):
            return self
        known = ~np.isnan(self.by_user.values)
        return Feedback(self.by_user.keep(known), self.scale, None if self.times is None else self.times[known])

    def along(self, axis: Axis) -> Rows:
        return self.by_user if axis == "user" else self.by_item
