"""Ids as people write them, and the numbers that models use."""

from functools import cached_property

import numpy as np
import polars as pl

from corate.arrays import Ints


class Ids:
    """Distinct ids in rising order, so that breaking a tie by number breaks it by id."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _text(self) -> pl.Series:
        return self.values.cast(pl.String)

    def find(self, wanted: object) -> int:
        """Return an id's number, or -1. 7 and "7" are the same id; "007" is another."""
        return int(self.find_all(pl.Series([str(wanted)]))[0])

    def find_all(self, wanted: pl.Series) -> Ints:
        numbers = np.arange(len(self), dtype=np.int32)
        found = wanted.cast(pl.String).str.strip_chars().replace_strict(self._text, numbers, default=-1)
        return found.cast(pl.Int32).to_numpy(writable=True)

    def take(self, numbers: np.ndarray) -> pl.Series:
        return self.values.gather(numbers)
