"""The five ways to turn neighbours' ratings into an estimate: an offset and a scale around one weighted mean."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.interactions import Axis, Interactions, Profiles, only_rated
from corate.kernels import pool
from corate.kernels.neighbourhood.estimate import Means, weighted_means
from corate.kernels.rows import Rows, starts_of
from corate.limits import ensure_memory
from corate.models.base import Estimates
from corate.models.baseline import FittedBaseline
from corate.models.neighbours.comparison import row_means

PredictorName = Literal["mean", "weighted", "centered", "zscore", "baseline"]
# Takes some of the targets, by place, and their neighbours as keys, starts and ends, each list in rising order.
UseNeighbours = Callable[[Ints, Longs, Longs, Longs], None]
FindNeighbours = Callable[[Profiles, Ints, UseNeighbours], None]


class Predictor:
    """offset + scale · Σw·(r − the neighbour's centre)/its scale / Σw; with no neighbour, the offset.

    | name     | offset            | centre   | scale | w          |
    | mean     | μ                 | μ        | 1     | 1          |
    | weighted | μ                 | μ        | 1     | similarity |
    | centered | the row's mean    | the same | 1     | similarity |
    | zscore   | the row's mean    | the same | its σ | similarity |
    | baseline | μ + the row's bias | the same | 1     | similarity |

    The column's bias is in both baselines and cancels, so it shows only when there is no neighbour.
    """

    def __init__(
        self, name: PredictorName, data: Interactions, axis: Axis, baseline: Callable[[], FittedBaseline]
    ) -> None:
        self.name, self._data, self._axis, self._baseline = name, data, axis, baseline

    def _describe(self, rows: Rows) -> tuple[Doubles, Doubles]:
        scale, ones = self._data.scale, np.ones(rows.height)
        if self.name in ("mean", "weighted"):
            return scale.mean * ones, ones
        if self.name == "baseline":
            return self._baseline().levels(self._axis, rows), ones
        means = row_means(rows, empty=scale.mean)
        if self.name == "centered":
            return means, ones
        deviations = np.sqrt(rows.sums(row_shift=means)[1] / np.maximum(rows.lengths, 1))
        return means, np.where(deviations > 1e-7 * scale.spread, deviations, scale.spread or 1.0)

    @cached_property
    def members(self) -> tuple[Doubles, Doubles]:
        """The centre and scale of every row of the axis."""
        return self._describe(self._data.rated.along(self._axis))

    def targets(self, profiles: Profiles, rows: Ints, items: Ints) -> tuple[Doubles, Doubles]:
        """Return the offset and scale of each pair."""
        centres, scales = self.members if self._axis == "item" else self._describe(only_rated(profiles.rows))
        which = items if self._axis == "item" else rows
        return centres[which], scales[which]

    def finish(self, means: Floats, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        offsets, scales = self.targets(profiles, rows, items)
        alone = np.isnan(means)
        values = offsets + scales * means
        if not alone.any():
            return Estimates(values)
        if self.name == "baseline":
            values[alone] = self._baseline().estimates(profiles, rows[alone], items[alone]).values
            return Estimates(values, alone, "baseline")
        fallback = "global-mean" if self.name in ("mean", "weighted") else f"{self._axis}-mean"
        return Estimates(np.where(alone, offsets, values), alone, fallback)


class Cut(NamedTuple):
    k: int
    fixed: bool


class Estimator:
    """Estimates pairs under several measures, predictors and cuts, from one ordering of each target's neighbours."""

    def __init__(
        self, data: Interactions, axis: Axis, measures: int, predictors: list[Predictor], cuts: list[Cut]
    ) -> None:
        self._data, self._axis, self._predictors, self._cuts = data, axis, predictors, sorted(cuts)
        self._shape = (measures, len(predictors), len(cuts))
        self._means = Means(
            np.array([predictor.members[0] for predictor in predictors]),
            1 / np.array([predictor.members[1] for predictor in predictors]),
            np.array([predictor.name == "mean" for predictor in predictors]),
            np.array([cut.k for cut in self._cuts], np.int64),
            np.array([cut.fixed for cut in self._cuts]),
        )
        self._spare_marks: list[Ints] = []

    def columns(self, profiles: Profiles) -> Rows:
        """Return the rows that hold the neighbours' ratings for a query."""
        return only_rated(profiles.rows) if self._axis == "item" else self._data.rated.by_item

    def estimate(
        self, find: FindNeighbours, wanted: list[tuple[int, int, Cut]], profiles: Profiles, rows: Ints, items: Ints
    ) -> Iterator[Estimates]:
        """Yield the estimates of each wanted (measure, predictor, cut)."""
        ensure_memory(4 * len(rows) * math.prod(self._shape), "This sweep", "Sweep fewer settings at a time.")
        targets, sought = (items, rows) if self._axis == "item" else (rows, items)
        columns, out = self.columns(profiles), np.empty((len(rows), *self._shape), np.float32)
        places = np.argsort(targets.astype(np.uint16) if self._narrow(profiles) else targets, kind="stable")
        ordered = targets[places]
        firsts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
        indptr = np.concatenate(([0], firsts, [len(rows)])) if len(rows) else starts_of(firsts)
        queries = Rows(indptr, sought[places], columns.values[:0], columns.height)

        def use(some: Ints, keys: Longs, starts: Longs, ends: Longs) -> None:
            marks = pool.take_spare(self._spare_marks, lambda: np.zeros(columns.width, np.int32))
            weighted_means(keys, starts, ends, some, queries, places, columns, self._means, marks, out)
            self._spare_marks.append(marks)

        if len(rows):
            find(profiles, ordered[indptr[:-1]], use)
        for measure, predictor, cut in wanted:
            means = out[:, measure, predictor, self._cuts.index(cut)]
            yield self._predictors[predictor].finish(means, profiles, rows, items)

    def _narrow(self, profiles: Profiles) -> bool:
        """Whether targets fit 16 bits, which NumPy sorts by radix."""
        return (self._data.n_items if self._axis == "item" else profiles.rows.height) <= 1 << 16
