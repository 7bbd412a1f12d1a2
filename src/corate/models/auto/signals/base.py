"""What a signal is, and what it learns from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.events import Events
from corate.data.scale import Scale
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.live.showings import Showings
from corate.models.live.traffic import Traffic, TrafficMeter
from corate.models.state import Named, require_shape


class Feature(NamedTuple):
    name: str
    is_sum: bool = False  # it has a long tail, so the ranker takes its logarithm
    is_loose: bool = False  # even a few examples may move its weight far
    usual_weight: float = 0.0  # in the log of a score, before any example
    cart_weight: float = 0.0  # added to that when a cart is to be completed


class Pairs(NamedTuple):
    """A log's events, grouped by user and item."""

    order: Longs
    starts: Longs
    sizes: Longs

    @property
    def firsts(self) -> Longs:
        """The position of each pair's first event."""
        return self.order[self.starts]


@dataclass(frozen=True, eq=False)
class Known:
    """What is known at one moment. The events have one more item than the log, which stands for any unknown one."""

    events: Events
    encoding: Encoding
    scale: Scale
    meter: TrafficMeter | None  # where users share a clock
    alike: Rows  # each item's nearest by attributes
    families: Ints | None  # of like products, where there are baskets
    has_attributes: bool
    trend: float  # the setting
    seed: int
    showings: Showings = field(default_factory=Showings.none)

    @property
    def now(self) -> int:
        return self.meter.clock.now if self.meter else 0

    @cached_property
    def classes(self) -> np.ndarray:
        return self.encoding.classes(self.events, self.scale)

    @cached_property
    def pairs(self) -> Pairs:
        order, starts, _ = self.events.pairs()
        return Pairs(order, starts, np.diff(starts, append=self.events.size))

    @cached_property
    def repeats(self) -> Floats:
        """For each event, how many its user has with its item."""
        repeats = np.empty(self.events.size, np.float32)
        repeats[self.pairs.order] = self.pairs.sizes.repeat(self.pairs.sizes)
        return repeats

    @cached_property
    def trusts(self) -> Floats:
        """For each event, how far its account is trusted."""
        return self.meter.trusts(self.events) if self.meter else np.ones(self.events.size, np.float32)

    @cached_property
    def audiences(self) -> Doubles:
        """How many users each item has, as far as they are trusted."""
        lasts = self.pairs.order[self.pairs.starts + self.pairs.sizes - 1]
        return self.item_sums(self.trusts[lasts], lasts)

    @cached_property
    def traffic(self) -> Traffic | None:
        return self.meter.traffic(self.events) if self.meter else None

    @cached_property
    def ages(self) -> Floats | None:
        """How long ago each event was, in the clock's unit."""
        if self.encoding.unit is None or self.events.times is None:
            return None
        return (np.maximum(self.now - self.events.times, 0) / self.encoding.unit).astype(np.float32)

    @cached_property
    def weights(self) -> Floats:
        """What each event is worth to its item's popularity, with a mean of 1. Repeats and heavy users count less."""
        lengths = self.events.lengths
        weights = self.encoding.in_counts(self.events, self.scale) * self.repeats**-0.5
        weights *= (np.maximum(lengths, 1) ** -0.25).astype(np.float32).repeat(lengths)
        if self.traffic is not None:
            # A burst counts more here than in a live count, as these spans are long. Trust counts in full.
            weights[self.traffic.positions] *= np.sqrt(self.traffic.weights)
            weights *= np.sqrt(self.trusts)
        return (weights / max(weights.mean(), 1e-9)).astype(np.float32)

    def item_sums(self, values: np.ndarray | None, events: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Add up a value for each of some events, by item."""
        return np.bincount(self.events.items[events], values, self.events.width)

    def item_means(self, values: np.ndarray, added: float, events: np.ndarray | slice = slice(None)) -> Doubles:
        """Return each item's mean value, as if it had `added` more at the mean of all."""
        usual = values.mean(dtype=np.float64) if len(values) else 0.0
        return (self.item_sums(values, events) + added * usual) / (self.item_sums(None, events) + added)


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
