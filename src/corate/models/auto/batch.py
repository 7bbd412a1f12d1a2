"""What every signal is shown: a batch of histories at one moment, and their candidates."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Longs, Mask
from corate.data.interactions import Profiles
from corate.kernels.rows import Rows
from corate.kernels.signals.candidates import SUMS, ItemSums
from corate.kernels.signals.features import add_values
from corate.kernels.signals.history import WeightedHistories
from corate.models.auto.linear.ranker import LinearRanker
from corate.models.content.matches import Matches


class Scratch(NamedTuple):
    """Arrays at least as wide as the catalogue, which kernels leave as they found them."""

    sums: ItemSums
    places: Ints

    @staticmethod
    def of(width: int) -> "Scratch":
        sums = ItemSums(
            sums=np.zeros((width, SUMS), np.float32),
            proposed=np.zeros(width, np.float32),
            touched=np.empty(width + 1, np.int32),
            per_best=np.zeros(3, np.float32),
        )
        return Scratch(sums, np.zeros(width, np.int32))


class Batch(NamedTuple):
    profiles: Profiles
    histories: WeightedHistories
    linear: LinearRanker
    matches: Matches | None  # by attributes
    n_items: int
    scratch: Scratch
    now: int | None  # None for each history's last event

    @property
    def height(self) -> int:
        return len(self.histories.starts)

    def values_at(self, table: Rows, items: Rows) -> Floats:
        """Return what a table of histories × items holds for some items of each history."""
        found = np.zeros(items.size, np.float32)
        if table.size:
            add_values(table, items, self.scratch.places, found)
        return found


class Candidates(NamedTuple):
    items: Rows  # for each history; the values are first scores
    fitted_items: Ints  # each one's row in a table of the fit, whose last row is for any item that it lacks
    parts: Floats  # of the first scores

    @property
    def size(self) -> int:
        return self.items.size

    def keep(self, marked: Mask) -> "Candidates":
        return Candidates(self.items.keep(marked), self.fitted_items[marked], self.parts[marked])

    def followed_by(self, more: "Candidates") -> "tuple[Candidates, Longs]":
        """Return each history's candidates and then its `more`, and where each stood among all of both."""
        order = np.argsort(np.append(self.items.row_numbers(), more.items.row_numbers()), kind="stable")

        def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first, second])[order]

        items = Rows(
            self.items.indptr + more.items.indptr,
            joined(self.items.indices, more.items.indices),
            joined(self.items.values, more.items.values),
            more.items.width,
        )
        return Candidates(items, joined(self.fitted_items, more.fitted_items), joined(self.parts, more.parts)), order

    def of_histories(self, values: np.ndarray) -> np.ndarray:
        """Give each candidate its history's value."""
        return values.repeat(self.items.lengths, axis=0)
