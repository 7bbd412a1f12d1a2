"""Ratings from factors, and what a user's errors on similar items add to them."""

from typing import Any

import numpy as np

from corate.arrays import DoubleMatrix, FloatMatrix, Floats, Ints
from corate.kernels import simd
from corate.kernels.jit import inline, kernel
from corate.kernels.products import LINE, aligned, fetch_row
from corate.kernels.rows import Rows

_TARGETS = 2 * LINE
_AHEAD = 3


@inline
def _dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(np.uint64(len(left))):
        total += left[at] * right[at]
    return total


@inline
def _cosines(places: FloatMatrix, slot: int, targets: FloatMatrix, first: Any, last: int) -> simd.Vector:
    """Return twice the positive part of an item's product with each target, over columns first..last."""
    a = b = c = d = simd.zeros(targets, _TARGETS)
    place = places[slot]
    for at in range(first, last, 4):
        a += simd.load(targets, at * _TARGETS, _TARGETS) * place[np.uint64(at)]
        b += simd.load(targets, (at + 1) * _TARGETS, _TARGETS) * place[np.uint64(at + 1)]
        c += simd.load(targets, (at + 2) * _TARGETS, _TARGETS) * place[np.uint64(at + 2)]
        d += simd.load(targets, (at + 3) * _TARGETS, _TARGETS) * place[np.uint64(at + 3)]
    total = (a + b) + (c + d)
    return total + abs(total)


@kernel
def estimate(
    profiles: Rows,
    mean: float,
    per_spread: float,
    users: FloatMatrix,
    factors: FloatMatrix,
    places: FloatMatrix,
    slots: Ints,
    split: int,
    damping: float,
    rows: Ints,
    items: Ints,
    parts: DoubleMatrix,
    targets: FloatMatrix,
) -> None:
    """Write [p·q, Σk·e / (damping + Σk)] for each pair, in standard units. Pairs of one row come together.

    The sums run over the profile's ratings; e is a rating less its own p·q. k is the square of
    the product of two cosines between the `places` in the items' `slots`, before and after column `split`, where
    both are positive. `places` without columns leave the second part 0. Item -1 is the last of `factors`.
    """
    width, first = places.shape[1], 0
    while first < len(rows):
        row, last = rows[first], first
        while last < min(first + _TARGETS, len(rows)) and rows[last] == row:
            parts[last, 0] = _dot(users[row], factors[items[last]])
            for column in range(width):
                targets[column, last - first] = places[slots[items[last]], column]
            last += 1
        pulls = weights = simd.zeros(targets, _TARGETS)
        for at in range(profiles.indptr[row], profiles.indptr[row + 1] if width else 0):
            item, coming = profiles.indices[at], profiles.indices[min(at + _AHEAD, len(profiles.indices) - 1)]
            fetch_row(places, slots[coming])
            fetch_row(factors, coming)
            error = (profiles.values[at] - mean) * per_spread - _dot(users[row], factors[item])
            if error == error:
                start = np.int64(0)  # not a literal, which would compile the helper twice
                both = _cosines(places, slots[item], targets, start, split)
                both *= _cosines(places, slots[item], targets, split, width)
                pulls += both * both * error
                weights += both * both
        simd.store(targets, width * _TARGETS, pulls)
        simd.store(targets, (width + 1) * _TARGETS, weights)
        for pair in range(first, last):
            parts[pair, 1] = targets[width, pair - first] / (16 * damping + targets[width + 1, pair - first])
        first = last


def room_for_targets(places: Floats) -> Floats:
    """Return the `targets` that `estimate` works in: a column for each item, with its place and then two sums."""
    return aligned(places.shape[1] + 2, _TARGETS)
