"""Counts of (source, item) pairs that fade. Adding to them takes time by what is added, and leaves them unchanged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.kernels.rows import Rows, for_kernel, starts_of
from corate.kernels.signals.recency import add_counts, copy_rows, find_rows
from corate.models.state import State, require, require_indices

_GROWTH = 8  # each run is at least so many times as long as the next
_FORGOTTEN = 1e-3


class Run(NamedTuple):
    keys: Longs  # source << 32 | item, rising
    counts: Floats  # keys × lifetimes, as they stood at `tick`
    tick: float


def _summed(keys: Longs, counts: Floats, order: Longs, tick: float) -> Run:
    """Add up the counts of equal keys, which rise in that `order`, and forget those that have faded away."""
    if not len(keys):
        return Run(keys, counts, tick)
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    sums = np.add.reduceat(counts.take(order, axis=0), firsts)
    kept = sums.max(axis=1) > _FORGOTTEN
    return Run(keys[firsts][kept], for_kernel(sums[kept], np.float32), tick)


@dataclass(frozen=True, eq=False)
class FadingCounts(State):
    """Each pair has a count for each lifetime τ, which falls by exp(−ticks / τ).

    They are kept in a few sorted runs of falling length, as in a log-structured merge tree.
    """

    lifetimes: Doubles
    width: int = 0  # more than any item that has a count
    runs: tuple[Run, ...] = ()
    tick: float = 0.0

    def check(self, n_items: int) -> None:
        for keys, counts, _ in self.runs:
            require(counts.shape == (len(keys), len(self.lifetimes)), "counts")
            require_indices(keys & 0xFFFFFFFF, self.width, "keys")

    def _fading(self, run: Run) -> Floats:
        return np.exp((run.tick - self.tick) / self.lifetimes).astype(np.float32)

    @cached_property
    def _faded_runs(self) -> list[tuple[Run, Floats]]:
        return [(run, self._fading(run)) for run in self.runs]

    def added(self, sources: np.ndarray | int, items: Ints, amounts: Floats, ticks: float) -> "FadingCounts":
        """Return the counts `ticks` later, with some amounts as they stand then."""
        width = max(self.width, int(items.max(initial=-1)) + 1)
        later = replace(self, width=width, tick=self.tick + ticks)
        keys = np.asarray(sources, np.int64) << 32 | items
        latest = _summed(keys, amounts, keys.argsort(), later.tick)
        runs = list(self.runs)
        while runs and len(runs[-1].keys) < _GROWTH * len(latest.keys):
            earlier = runs.pop()
            keys = np.concatenate([earlier.keys, latest.keys])
            counts = np.concatenate([earlier.counts * later._fading(earlier), latest.counts])
            latest = _summed(keys, counts, keys.argsort(kind="stable"), later.tick)  # which merges two runs
        if len(latest.keys):
            runs.append(latest)
        return replace(later, runs=tuple(runs))

    def __add__(self, other: "FadingCounts") -> "FadingCounts":
        """Add the counts of other users at the same tick."""
        total = self
        for run, fading in other._faded_runs:
            sources, items = run.keys >> 32, (run.keys & 0xFFFFFFFF).astype(np.int32)
            total = total.added(sources, items, run.counts * fading, 0)
        return total

    def at(self, items: Ints, source: int = 0) -> Floats:
        """Return items × lifetimes: the counts of one source."""
        keys = source << 32 | items.astype(np.int64)
        found = np.zeros((len(items), len(self.lifetimes)), np.float32)
        for run, fading in self._faded_runs:
            places = run.keys.searchsorted(keys).clip(max=len(run.keys) - 1)
            found += run.counts[places] * fading * (run.keys[places] == keys)[:, None]
        return found

    def weighted_sums(self, sources: Rows, groups: Ints, n_groups: int, candidates: Rows, places: Ints) -> Floats:
        """Return candidates × (groups × lifetimes): Σ weight · count, over the sources of each row in each group."""
        sums = np.zeros((candidates.size, n_groups * len(self.lifetimes)), np.float32)
        for run, fading in self._faded_runs:
            add_counts(run.keys, run.counts, fading, sources, groups, candidates, places, sums)
        return sums

    def of_candidates(self, candidates: Rows, places: Ints) -> Floats:
        """Return `at` for the items of some rows, sooner."""
        height = candidates.height
        zeros = np.zeros(height, np.int32)
        source = Rows(np.arange(height + 1), zeros, np.ones(height, np.float32), 1)
        return self.weighted_sums(source, zeros, 1, candidates, places)

    def rows(self, sources: np.ndarray, lifetime: int, factor: float = 1.0) -> Rows:
        """Return sources × items: the counts of one lifetime, times a factor. An item may recur in a row."""
        sources = for_kernel(sources, np.int64)
        bounds = np.empty((len(self.runs), len(sources), 2), np.int64)
        for run, own in zip(self.runs, bounds, strict=True):
            find_rows(run.keys, sources, own)
        indptr = starts_of((bounds[:, :, 1] - bounds[:, :, 0]).sum(axis=0))
        table = Rows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), self.width)
        ends = indptr[:-1].copy()
        for (run, fading), own in zip(self._faded_runs, bounds, strict=True):
            copy_rows(run.keys, run.counts, lifetime, float(fading[lifetime]) * factor, own, ends, table)
        return table
