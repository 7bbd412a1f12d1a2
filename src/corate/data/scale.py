"""What the values of a data set mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from corate.arrays import Floats, Longs, Mask
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.logs.events import AGAINST, INTEREST
from corate.kernels.logs.values import first_above, moments, preferences
from corate.kernels.rows import for_kernel

Kind = Literal["ratings", "counts", "events"]

# How far above the mean, in standard deviations, a rating must be to count as liked.
CLEARLY_ABOVE = 0.1
_BLOCK = 1 << 20
_UNCUT_SHARE = 0.99
_LEAST_STRENGTH = 1e-3


def as_written(value: float) -> float:
    """Undo single precision: 0.1, not 0.10000000149."""
    return float(str(np.float32(value)))


def usual_value(levels: Floats, counts: Longs) -> float:
    """Return the mean of a histogram's positive values, with the top 1% cut down. Someone always leaves a tab open."""
    levels, counts = levels[levels > 0], counts[levels > 0]
    if not len(levels):
        return 1.0
    top = levels[np.searchsorted(np.cumsum(counts), int(_UNCUT_SHARE * counts.sum()))]
    return float(np.average(np.minimum(levels, top), weights=counts))


@dataclass(frozen=True)
class Scale:
    """The kind and range of the values. Among ratings, NaN marks an item that was seen but not rated."""

    kind: Kind
    low: float
    high: float
    mean: float
    spread: float
    like: float
    unrated_preference: float = 0.25  # choosing an item is mild evidence of taste, even with no rating
    # Where counts are durations or graded weights: the usual one, which has a strength of 1. Otherwise 0.
    unit: float = 0.0
    graded_kinds: bool = False  # such counts come with kinds of event

    @staticmethod
    def measure(kind: Kind, values: Floats, like: float | None = None, kinds: bool = False, unit: float = 0) -> "Scale":
        """Measure the scale. `like` defaults to the first rating clearly above the mean, else the highest.

        Every count or event is liked, except that with `kinds` of event only goals are, if there are any.
        With a `unit`, half of that is.
        """
        spans = pool.blocks(len(values), _BLOCK)

        def each(look: Callable[[Floats], Any]) -> list[Any]:
            return pool.run(lambda start, stop: look(values[start:stop]), spans)

        return Scale.over(kind, each, like, kinds, unit)

    @staticmethod
    def over(
        kind: Kind,
        each: Callable[[Callable[[Floats], Any]], list[Any]],
        like: float | None = None,
        kinds: bool = False,
        unit: float = 0,
    ) -> "Scale":
        """Measure values that are held in parts. `each(look)` returns `look(values)` for every part."""
        sums = np.array(each(_moments)).reshape(-1, 5)
        count, total, squares = sums[:, :3].sum(axis=0)
        if not count:
            raise CorateError("There are no ratings to learn from.")
        low, high, mean = float(sums[:, 3].min()), float(sums[:, 4].max()), float(total / count)
        spread = float(np.sqrt(max(squares / count - mean**2, 0.0))) if high > low else 0.0
        if like is None and kind == "ratings":
            bar = mean + CLEARLY_ABOVE * spread
            like = min(high, *each(partial(_first_above, bar=bar)))
        elif like is None and unit:
            like = min(unit / 2, high)
        elif like is None and (kinds or kind == "events" or low < 0):
            like = min(1.0, max(high, INTEREST))
        like = low if like is None else float(np.float32(like))
        return Scale(kind, low, high, mean, spread, like, unit=float(unit), graded_kinds=bool(unit and kinds))

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The lowest and highest value, as they were written."""
        return as_written(self.low), as_written(self.high)

    @property
    def neutral(self) -> float:
        """The rating that counts neither for nor against: halfway from the lowest to the liked level."""
        return (self.low + min(self.like, self.high)) / 2

    def liked(self, values: Floats) -> Mask:
        return values >= np.float32(self.like)

    @property
    def has_kinds(self) -> bool:
        """Whether some values may stand for mere interest, or for turning against an item."""
        if self.unit:
            return self.graded_kinds
        return self.kind != "ratings" and self.low in (INTEREST, AGAINST) and self.low < self.like

    def strength(self, values: Floats) -> Floats:
        """2v² / (v² + unit²) for durations and weights. A tenth of the usual counts for 0.02, and none for over 2."""
        squares = np.square(np.minimum(values / np.float32(self.unit), np.float32(1e4)))
        return np.maximum(2 * squares / (squares + 1), np.float32(_LEAST_STRENGTH))

    def approval(self, values: Floats) -> Floats:
        """1 for what is liked, INTEREST and AGAINST as they are, and 0 for the rest. A strength counts up to 1."""
        if self.unit:
            return np.minimum(self.preference(values), 1)
        liked = self.liked(values).astype(np.float32)
        return np.where((values == INTEREST) | (values == AGAINST), values, liked) if self.has_kinds else liked

    def preference(self, values: Floats) -> Floats:
        """(r − neutral) / (high − neutral) for ratings, or 1 where all are equal; log₂(1 + count) otherwise.

        For durations and weights it is their `strength`, with INTEREST and AGAINST as they are.
        """
        if self.unit:
            is_role = self.graded_kinds & ((values == INTEREST) | (values == AGAINST))
            return np.where(is_role, values, self.strength(values))
        if self.kind != "ratings":
            return np.copysign(np.log2(np.abs(values) + np.float32(1)), values)
        reach = self.high - self.neutral
        tastes = np.empty(len(values), np.float32)
        preferences(for_kernel(values, np.float32), self.neutral, reach, self.unrated_preference, tastes)
        return tastes


def _moments(values: Floats) -> Any:
    """This and the next wrap a kernel, since one that is sent to another process would be compiled again."""
    return moments(values)


def _first_above(values: Floats, bar: float) -> float:
    return first_above(values, bar)
