"""Ratings from factors, and what a user's errors on similar items add to them."""

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.kernels import simd
from corate.kernels.jit import inline, kernel
from corate.kernels.products import LINE
from corate.kernels.rows import Rows

# Added to the neighbours' total weight, so that a few weak ones say little.
DAMPING = 1.5
_TARGETS = 2 * LINE


@inline
def _dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(np.uint64(len(left))):
        total += left[at] * right[at]
    return total


@inline
def _cosines(places: Floats, item: int, targets: Floats, first: int, last: int) -> simd.Vector:
    """Return twice the positive part of an item's product with each target, over columns first..last."""
    a = b = c = d = simd.zeros(targets, _TARGETS)
    place = places[item]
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
    users: Floats,
    factors: Floats,
    places: Floats,
    split: int,
    rows: Ints,
    items: Ints,
    parts: Doubles,
) -> None:
    """Write [p·q, Σk·e / (DAMPING + Σk)] for each pair, in standard units. Pairs of one row come together.

    The sums run over the profile's ratings; e is a rating less its own p·q. k is the square of
    the product of two cosines between the items' `places`, before and after column `split`, where
    both are positive. `places` without columns leave the second part 0. Item -1 is the last of `factors`.
    """
    width = places.shape[1]
    room = np.zeros((width + 3) * _TARGETS, np.float32)
    skip = -np.int64(room.ctypes.data // 4) % LINE
    targets, totals = room[skip:], room[skip + width * _TARGETS :]
    first = 0
    while first < len(rows):
        row, last = rows[first], first
        while last < min(first + _TARGETS, len(rows)) and rows[last] == row:
            parts[last, 0], parts[last, 1] = _dot(users[row], factors[items[last]]), 0
            for column in range(width):
                targets[column * _TARGETS + last - first] = places[items[last], column]
            last += 1
        if width:
            pulls = weights = simd.zeros(targets, _TARGETS)
            for at in range(profiles.indptr[row], profiles.indptr[row + 1]):
                item = profiles.indices[at]
                error = (profiles.values[at] - mean) * per_spread - _dot(users[row], factors[item])
                if error == error:
                    both = _cosines(places, item, targets, 0, split) * _cosines(places, item, targets, split, width)
                    pulls += both * both * error
                    weights += both * both
            simd.store(totals, 0, pulls)
            simd.store(totals, _TARGETS, weights)
            for lane in range(last - first):
                parts[first + lane, 1] = totals[lane] / (16 * DAMPING + totals[_TARGETS + lane])
        first = last
