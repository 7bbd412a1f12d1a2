"""What a signal is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from corate.arrays import Floats
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.live.showings import Showings
from corate.models.live.traffic import Traffic
from corate.models.state import Named, require_shape


class Feature(NamedTuple):
    name: str
    is_sum: bool = False  # it has a long tail, so the ranker takes its logarithm
    is_loose: bool = False  # even a few examples may move its weight far
    usual_weight: float = 0.0  # in the log of a score, before any example
    cart_weight: float = 0.0  # added to that when a cart is to be completed


def log_shares(sums: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    """Return the log of each sum's parts in 10,000, as if it were a little larger."""
    return np.log((sums + np.float32(0.3)) * (1e4 / (total + 1)))


@dataclass(frozen=True, eq=False)
class Signal(Named, ABC):
    """Some named features of a history's candidates. Its fields are saved with the model."""

    @classmethod
    @abstractmethod
    def fit(cls, known: Known) -> Self | None:
        """Learn from a log, or return None if this kind of log has no such signal."""

    @abstractmethod
    def features(self, encoding: Encoding) -> list[Feature]: ...

    @abstractmethod
    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        """Return candidates × features."""

    def update(self, traffic: Traffic, worth: Floats) -> Self:
        """Return the signal after some later events, which are `worth` so much to their items' popularity."""
        return self

    def with_showings(self, showings: Showings, traffic: Traffic) -> Self:
        """Return the signal after the impressions that came with some traffic, in a log that has enough of them."""
        return self

    def propose(self, batch: Batch) -> list[Rows]:
        """Return tables of histories × items that raise those items as candidates. A sum of 1 is the most."""
        return []

    def factors(self, batch: Batch, candidates: Candidates, features: Floats) -> Floats | None:
        """Return what each score is multiplied by, for a rule that is not left to training. `features` are its own."""
        return None


@dataclass(frozen=True, eq=False)
class ItemSignal(Signal):
    """Features of an item by itself."""

    names: tuple[str, ...]
    values: Floats  # items × features

    @classmethod
    def of(cls, columns: dict[str, np.ndarray]) -> Self:
        return cls(tuple(columns), np.column_stack(list(columns.values())).astype(np.float32))

    def check(self, n_items: int) -> None:
        require_shape(self.values, (n_items + 1, len(self.names)), self.name)

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature(name) for name in self.names]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return self.values.take(candidates.fitted_items, axis=0)


@dataclass(frozen=True, eq=False)
class ItemFactor(Signal):
    """A rule with no features, which multiplies each item's scores."""

    values: Floats

    def check(self, n_items: int) -> None:
        require_shape(self.values, (n_items + 1,), self.name)

    def features(self, encoding: Encoding) -> list[Feature]:
        return []

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return np.empty((candidates.size, 0), np.float32)

    def factors(self, batch: Batch, candidates: Candidates, features: Floats) -> Floats:
        return self.values[candidates.fitted_items]
