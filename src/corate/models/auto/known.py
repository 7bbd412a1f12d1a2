"""What signals learn from: a sample of users that is at hand, and sums over every event of the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.clock import latest_of_each, most_for_one_user
from corate.data.events import Events
from corate.data.interactions import Interactions
from corate.data.scale import Scale
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.models.auto.encoding import Encoding
from corate.models.live.showings import Showings
from corate.models.live.traffic import Pace, Traffic, TrafficMeter
from corate.models.shards import Shards, Sum, added

_BLOCK_EVENTS = 1 << 20


class Pairs(NamedTuple):
    """A log's events, grouped by user and item."""

    order: Longs
    starts: Longs
    sizes: Longs

    @property
    def firsts(self) -> Longs:
        """The position of each pair's first event."""
        return self.order[self.starts]

    @property
    def lasts(self) -> Longs:
        return self.order[self.starts + self.sizes - 1]


class Scaling(NamedTuple):
    """How the whole log is brought to the size of its sample, so that features mean what they did in training."""

    share: float  # the sample's, of all events
    mean_weight: float
    most_events: int  # of one user
    pace: Pace | None


@dataclass(frozen=True, eq=False)
class Part:
    """Some users' events. They have one more item than the log, which stands for any unknown one."""

    events: Events
    encoding: Encoding
    scale: Scale
    meter: TrafficMeter | None  # where users share a clock
    scaling: Scaling | None = field(default=None, kw_only=True)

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
    def worth(self) -> Floats:
        """What each event's kind and strength make it worth to its item's popularity."""
        return self.encoding.in_counts(self.events, self.scale)

    @cached_property
    def traffic(self) -> Traffic | None:
        if self.meter is None:
            return None
        if self.scaling is None or self.scaling.pace is None:
            return self.meter.traffic(self.events)
        return self.meter.traffic(self.events, share=self.scaling.share).at_pace(self.scaling.pace)

    @cached_property
    def ages(self) -> Floats | None:
        """How long ago each event was, in the clock's unit."""
        if self.encoding.unit is None or self.events.times is None:
            return None
        return (np.maximum(self.now - self.events.times, 0) / self.encoding.unit).astype(np.float32)

    def _raw_weights(self) -> Floats:
        lengths = self.events.lengths
        weights = self.worth * self.repeats**-0.5
        weights *= (np.maximum(lengths, 1) ** -0.25).astype(np.float32).repeat(lengths)
        if self.meter is not None:
            # A burst counts more here than in a live count, as these spans are long. Trust counts in full.
            weights *= np.sqrt(self.meter.weights(self.events) * self.trusts)
        return weights

    @cached_property
    def weights(self) -> Floats:
        """What each event is worth to its item's popularity, with a mean of 1. Repeats and heavy users count less."""
        weights = self._raw_weights()
        mean = weights.mean() if self.scaling is None else self.scaling.mean_weight
        return weights / np.float32(max(mean, 1e-9))

    def sums(self, cells: np.ndarray, values: np.ndarray | None, width: int) -> Doubles:
        """Add up values by cell, at the size of the sample."""
        totals: Doubles = np.bincount(cells, values, width).astype(np.float64, copy=False)
        return totals * (self.scaling.share if self.scaling else 1.0)

    def item_sums(self, values: np.ndarray | None, events: np.ndarray | slice = slice(None)) -> Doubles:
        """Add up a value for each of some events, by item."""
        return self.sums(self.events.items[events], values, self.events.width)

    def item_means(self, values: np.ndarray, events: np.ndarray | slice = slice(None)) -> "Means":
        return Means(self.item_sums(values, events), self.item_sums(None, events))

    def in_blocks(self, function: Callable[..., Sum], *arguments: Any) -> Iterator[Sum]:
        """Yield `function(block, *arguments)` for blocks of users in turn, so that their arrays stay small."""
        if self.scaling is None:
            return iter([function(self, *arguments)])

        def work(start: int, stop: int) -> Sum:
            events = self.encoding.in_order(self.events.slice(start, stop))
            return function(replace(self, events=events), *arguments)

        return pool.stream(work, pool.balanced(self.events.indptr, _BLOCK_EVENTS))


@dataclass(frozen=True, eq=False)
class Means:
    """Each item's mean of some value."""

    sums: Doubles
    counts: Doubles

    def __add__(self, other: "Means") -> "Means":
        return Means(self.sums + other.sums, self.counts + other.counts)

    def shrunk(self, more: float) -> Doubles:
        """Return the means, as if each item had `more` values at the mean of all."""
        usual = self.sums.sum() / max(self.counts.sum(), 1e-9)
        return (self.sums + more * usual) / (self.counts + more)


def _over_blocks(part: Part, function: Callable[..., Sum], *arguments: Any) -> Sum:
    return reduce(added, part.in_blocks(function, *arguments))


def _on_partition(data: Interactions, blank: Part, function: Callable[..., Sum], *arguments: Any) -> Sum:
    assert blank.scaling is not None
    events = latest_of_each(data.log, blank.scaling.most_events)
    return function(replace(blank, events=events._replace(width=blank.events.width)), *arguments)


def _count_audiences(part: Part) -> Doubles:
    lasts = part.pairs.lasts
    return part.item_sums(part.trusts[lasts], lasts)


@dataclass(frozen=True, eq=False)
class Known(Part):
    """What is known at one moment. In a large log, its own events are a sample, and `total` reaches them all."""

    alike: Rows  # each item's nearest by attributes
    families: Ints | None  # of like products, where there are baskets
    has_attributes: bool
    trend: float  # the setting
    seed: int
    showings: Showings = field(default_factory=Showings.none)
    whole_log: Shards | None = None
    sampled_share: float = 1.0

    @cached_property
    def _blank(self) -> Part:
        """All that a partition needs but its events."""
        scaling = Scaling(
            share=self.sampled_share,
            mean_weight=float(self._raw_weights().mean()),
            most_events=most_for_one_user(self.events.size, self.events.height),
            pace=self.traffic and self.traffic.pace(),
        )
        return Part(Events.empty(0, self.events.width), self.encoding, self.scale, self.meter, scaling=scaling)

    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """Add up `function(part, *arguments)` over all users, as `Shards.total` does."""
        return self.total_of_partitions(_over_blocks, function, *arguments)

    def total_of_partitions(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """Like `total`, with parts as large as they can be: on one machine, the whole log."""
        if self.whole_log is None:
            return function(self, *arguments)
        return self.whole_log.total(_on_partition, self._blank, function, *arguments)

    @cached_property
    def audiences(self) -> Doubles:
        """How many users each item has, as far as they are trusted."""
        return self.total(_count_audiences)
