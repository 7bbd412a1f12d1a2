"""The small network that turns a candidate's features into its score, and how it is trained."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Floats, Longs, Mask
from corate.kernels.rows import starts_of
from corate.kernels.signals.features import UNITS, prepare, score_rows
from corate.models.adam import Adam
from corate.models.state import State, require

_HIDDEN = UNITS - 1  # the last unit is linear
_LEAST_VALUES = np.array([0] * _HIDDEN + [-np.inf], np.float32)
_MOST_STEPS, _LEAST_STEPS, _RATE = 700, 60, 0.005
_PASSES, _LEAST_PASSES = 12, 4
_BATCH_LISTS = 64
_STEPPED_ROWS = 2_000_000  # short lists are quicker, and get more steps
# The precision of the prior on each weight. A few weights may move freely, so that little data can set them.
_PRECISION, _LOOSE_PRECISION = 25.0, 1.0
_FEW_LISTS = 2000  # fewer are mostly of the same users and items, and say less than their number suggests
# Pulls each whole list's scores towards a sum of 1, so that they can be compared between users.
_NORMALISING = 0.1
_SAMPLED_ROWS = 30_000
_BOUND_SPREADS = 1.0  # how far past the values of training a feature may go
_HALF_STEP = 1 << 15

Halves = NDArray[np.uint16]


def packed(features: Floats) -> Halves:
    """Round to bfloat16, the upper half of a float. Training's lists are most of a fit's memory."""
    return ((features.view(np.uint32) + _HALF_STEP) >> 16).astype(np.uint16)


def unpacked(features: Halves) -> Floats:
    return np.left_shift(features, 16, dtype=np.uint32).view(np.float32)


class Lists(NamedTuple):
    """Some lists of candidates, each of which holds a wanted item."""

    indptr: Longs
    features: Halves
    gains: Floats  # what finding each candidate adds to its list's nDCG
    offsets: Floats  # the log of how many unwanted candidates each stands for
    is_whole: Mask  # for each list, whether it stands for all items, and not only for those that were shown

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @staticmethod
    def stack(parts: "list[Lists]") -> "Lists":
        indptrs, *columns = zip(*parts, strict=True)
        indptr = starts_of(np.concatenate([np.diff(each) for each in indptrs]))
        return Lists._make([indptr, *map(np.concatenate, columns)])

    def slice(self, start: int, stop: int) -> "Lists":
        first, last = self.indptr[start], self.indptr[stop]
        features = self.features[first:last].copy()  # so that lists that are dropped free their memory
        indptr = self.indptr[start : stop + 1] - first
        return Lists(indptr, features, self.gains[first:last], self.offsets[first:last], self.is_whole[start:stop])


class Preparation(NamedTuple):
    """A feature x with a scale becomes ± log₂(1 + scale·|x|). Then each is kept near the values of training."""

    scales: Floats
    lows: Floats
    highs: Floats

    @staticmethod
    def unbounded(scales: Floats) -> "Preparation":
        infinite = np.full(len(scales), np.inf, np.float32)
        return Preparation(scales, -infinite, infinite)

    def apply(self, features: Floats) -> None:
        prepare(features, *self)


@dataclass(frozen=True, eq=False)
class Network(State):
    """score = exp(outer · max(x·inner + biases, least)), where the last unit has no least value and so is linear."""

    preparation: Preparation
    inner: Floats
    biases: Floats
    outer: Floats
    lists: int  # how many it learned from
    tenth_score: float  # in a usual one of those

    def check(self, n_items: int) -> None:
        require(self.inner.shape[1:] == self.biases.shape == self.outer.shape == (UNITS,), "the network")
        require(all(part.shape == (len(self.inner),) for part in self.preparation), "scales")

    def scores(self, features: Floats) -> Floats:
        """Score features, which are prepared in place."""
        self.preparation.apply(features)
        scores = np.empty(len(features), np.float32)
        score_rows(features, self.inner, self.biases, _LEAST_VALUES, self.outer, scores)
        return scores


def _rectified(sums: Floats, biases: Floats) -> Floats:
    sums += biases
    return np.maximum(sums, _LEAST_VALUES, out=sums)


def _standardise(pieces: list[Lists], is_sum: Mask) -> tuple[Preparation, Floats, Floats]:
    """Prepare and standardise the features in place. Return how, with their means and inverse spreads."""
    stride = sum(len(piece.gains) for piece in pieces) // _SAMPLED_ROWS + 1
    sample = unpacked(np.concatenate([piece.features[::stride] for piece in pieces]))
    inverse_sizes = np.count_nonzero(sample, axis=0) / (np.abs(sample).sum(axis=0) + 1e-9)
    compressing = Preparation.unbounded((inverse_sizes * is_sum).astype(np.float32))
    compressing.apply(sample)
    means = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    spreads = (sample - means).std(axis=0)
    margins = _BOUND_SPREADS * spreads
    preparation = Preparation(compressing.scales, sample.min(axis=0) - margins, sample.max(axis=0) + margins)
    # A feature that never varies here gets no weight, whatever it may be later.
    factors = np.where(spreads > 1e-4, 1 / (spreads + 0.05), 0).astype(np.float32)
    for piece in pieces:
        features = unpacked(piece.features)
        preparation.apply(features)
        piece.features[:] = packed((features - means) * factors)
    return preparation, means, factors


def _by_logs(batch: Lists, logs: Floats) -> Floats:
    """Return the gradient of Σ gain · −log softmax, plus the normalising term, by each log of a score."""
    starts, lengths = batch.indptr[:-1], np.diff(batch.indptr)
    peaks = np.maximum.reduceat(logs, starts)
    scores = np.exp(logs - peaks.repeat(lengths))
    totals = np.add.reduceat(scores, starts)
    log_totals = np.clip(peaks + np.log(totals), -3, 3)
    pulls = np.add.reduceat(batch.gains, starts) * (1 + _NORMALISING * log_totals * batch.is_whole)
    return scores * (pulls / totals).repeat(lengths) - batch.gains


def _batches(pieces: list[Lists], random: np.random.Generator) -> Iterator[Lists]:
    """Go through the pieces without end, a few at a time, in a new order on each pass."""
    while True:
        order = random.permutation(len(pieces))
        for chosen in np.array_split(order, _count_batches(pieces)):
            yield Lists.stack([pieces[number] for number in chosen])


def _count_batches(pieces: list[Lists]) -> int:
    n_lists = sum(piece.height for piece in pieces)
    return min(math.ceil(n_lists / _BATCH_LISTS), len(pieces))


def _tenth_score(batches: Iterable[Lists], inner: Floats, biases: Floats, outer: Floats) -> float:
    tenths = []
    for batch in islice(batches, 8):
        logs = _rectified(unpacked(batch.features) @ inner, biases) @ outer
        tenths += [np.sort(own)[-10:][0] for own in np.split(logs, batch.indptr[1:-1])]
    return float(np.exp(np.median(tenths)))


def train(
    pieces: list[Lists], is_sum: Mask, is_loose: Mask, usual_weights: Floats, seed: int, overlap: float = 1
) -> Network:
    """Learn a network that starts as linear with the `usual_weights`, which is all that it is without lists.

    `overlap` lists say as much as one that is independent of the others.
    """
    width = len(is_sum)
    start = np.zeros((width, _HIDDEN + 1), np.float32)
    biases, outer = np.zeros((2, _HIDDEN + 1), np.float32)
    start[:, -1], outer[-1] = usual_weights, 1
    if not pieces:
        return Network(Preparation.unbounded(np.zeros(width, np.float32)), start, biases - 3, outer, 0, 0.02)

    preparation, means, factors = _standardise(pieces, is_sum)
    random = np.random.default_rng(seed)
    start[:, -1] /= np.where(factors > 0, factors, 1)
    biases[-1] = -5
    inner = start.copy()
    inner[:, :-1] = random.standard_normal((width, _HIDDEN)) * 0.5 / np.sqrt(width)
    outer[:-1] = random.standard_normal(_HIDDEN) * 0.05
    n_lists = sum(piece.height for piece in pieces)
    caution = (overlap + (_FEW_LISTS / n_lists) ** 2) / n_lists
    precisions = np.full(inner.shape, _PRECISION * caution, np.float32)
    precisions[is_loose, -1] = _LOOSE_PRECISION * caution

    n_batches = _count_batches(pieces)
    batch_rows = sum(len(piece.gains) for piece in pieces) / n_batches
    most_steps = max(_MOST_STEPS, _LEAST_PASSES * n_batches, _STEPPED_ROWS / batch_rows)
    steps = int(np.clip(_PASSES * n_batches, _LEAST_STEPS, most_steps))
    per_gain = n_batches / sum(piece.gains.sum() for piece in pieces)
    adam = Adam([inner, biases, outer[:-1]], _RATE, steps)
    batches = _batches(pieces, random)
    for batch in islice(batches, steps):
        features = unpacked(batch.features)
        hidden = _rectified(features @ inner, biases)
        by_logs = _by_logs(batch, hidden @ outer + batch.offsets) * per_gain
        by_outer = by_logs @ hidden[:, :-1] + _PRECISION * caution * outer[:-1]
        by_sums = (hidden > 0).astype(np.float32)
        by_sums[:, -1] = 1
        by_sums *= by_logs[:, None]
        by_inner = features.T @ by_sums * outer + precisions * (inner - start)
        adam.step([by_inner, by_sums.sum(axis=0) * outer, by_outer])

    tenth_score = _tenth_score(batches, inner, biases, outer)
    inner *= factors[:, None]
    return Network(preparation, inner, biases - means @ inner, outer, n_lists, tenth_score)
