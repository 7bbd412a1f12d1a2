"""Conjugate gradients for the systems of implicit-feedback ALS.

Each row has a system (I + Σ |w|·y·yᵀ)·x = Σ pull(w)·y, summed over its entries w, where y is the entry's row of the
other side's factors. Those are whitened first, which is why the matrix starts with I and few steps are needed.
"""

import numpy as np

from corate.arrays import FloatMatrix, Floats
from corate.kernels import pool, simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.rows import Rows

# Factors come in whole vectors of this many.
LANES = 32
_USUAL = 2 * LANES
BLOCK_ENTRIES = 1 << 15
_BLOCK_ROWS = 2048
_AHEAD = 6
_ZERO, _ONE = np.float32(0), np.float32(1)
DISLIKE_TARGET = np.float32(-0.25)


@inline
def _pull(weight: np.float32, dislike: np.float32) -> np.float32:
    """Confidence × target: the confidence is 1 + |w|, and the target is 1 for w > 0, `dislike` for w < 0."""
    return _ONE + weight if weight > 0 else (_ONE - weight) * dislike * np.float32(weight < 0)


def pulls(weights: Floats, dislike: np.float32) -> Floats:
    _find_pulls(weights, dislike, found := np.empty_like(weights))
    return found


@kernel
def _find_pulls(weights: Floats, dislike: np.float32, found: Floats) -> None:
    for at in range(len(weights)):
        found[at] = _pull(weights[at], dislike)


@helper
def _sum_entries(
    rows: Rows, row: int, others: FloatMatrix, point: Floats, pulled: np.float32, dislike: np.float32, sums: Floats
) -> None:
    """Set sums = Σ (pulled·pull(w) − |w|·(y · point))·y."""
    width, last = len(point), len(rows.indices) - 1
    if width == _USUAL:  # the default, held in registers
        own, total = simd.load(point, 0, _USUAL), simd.zeros(point, _USUAL)
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            coming = rows.indices[np.uint64(min(at + _AHEAD, last))] * width
            for line in range(0, _USUAL, 16):
                simd.prefetch(others, coming + line)
            other, weight = simd.load(others, rows.indices[np.uint64(at)] * width, _USUAL), rows.values[np.uint64(at)]
            total += other * (pulled * _pull(weight, dislike) - abs(weight) * simd.total(other * own))
        simd.store(sums, 0, total)
        return
    for lane in range(0, width, LANES):
        simd.store(sums, lane, simd.zeros(sums, LANES))
    for at in range(rows.indptr[row], rows.indptr[row + 1]):
        start, weight, dots = rows.indices[np.uint64(at)] * width, rows.values[np.uint64(at)], simd.zeros(sums, LANES)
        for lane in range(0, width, LANES):
            dots += simd.load(others, start + lane, LANES) * simd.load(point, lane, LANES)
        factor = pulled * _pull(weight, dislike) - abs(weight) * simd.total(dots)
        for lane in range(0, width, LANES):
            simd.store(sums, lane, simd.load(sums, lane, LANES) + simd.load(others, start + lane, LANES) * factor)


@helper
def _advance(point: Floats, residual: Floats, direction: Floats, sums: Floats) -> np.float32:
    """Take one step, given −Σ |w|·y·yᵀ·direction as `sums`. Return the residual's squared norm."""
    before = curvature = after = _ZERO
    for at in range(len(point)):
        before += residual[at] * residual[at]
        curvature += direction[at] * (direction[at] - sums[at])
    if curvature <= 0 or before <= 0:
        return _ZERO
    step = before / curvature
    for at in range(len(point)):
        point[at] += step * direction[at]
        residual[at] -= step * (direction[at] - sums[at])
        after += residual[at] * residual[at]
    turn = after / before
    for at in range(len(point)):
        direction[at] = residual[at] + turn * direction[at]
    return after


def solve_rows(rows: Rows, others: Floats, dislike: np.float32, tolerance: float, given: bool, points: Floats) -> None:
    """Solve each row's system until its residual has shrunk to `tolerance`. If `given`, points hold the right sides."""
    _solve_rows(rows, others, dislike, tolerance, given, points, np.empty((3, points.shape[1]), np.float32))


@kernel
def _solve_rows(
    rows: Rows,
    others: FloatMatrix,
    dislike: np.float32,
    tolerance: float,
    given: bool,
    points: FloatMatrix,
    room: FloatMatrix,
) -> None:
    residual, direction, sums = room[0], room[1], room[2]
    for row in range(len(points)):
        point, size = points[row], _ZERO
        for at in range(len(point)):
            residual[at], point[at] = point[at], 0
        if not given:
            _sum_entries(rows, row, others, point, _ONE, dislike, residual)
        for at in range(len(point)):
            direction[at] = residual[at]
            size += residual[at] * residual[at]
        for _ in range(2 * len(point)):
            _sum_entries(rows, row, others, direction, _ZERO, dislike, sums)
            if _advance(point, residual, direction, sums) <= size * tolerance * tolerance:
                break


def entry_sums(rows: Rows, others: Floats, points: Floats, pulled: bool) -> Floats:
    """Return each row's −Σ |w|·(y · point)·y, plus its right side if `pulled`."""
    sums, factor = np.empty_like(points), np.float32(pulled)
    spans = rows.blocks(BLOCK_ENTRIES)
    pool.run(lambda start, stop: _entry_sums(rows, others, points, factor, start, stop, sums), spans)
    return sums


@kernel
def _entry_sums(
    rows: Rows, others: FloatMatrix, points: FloatMatrix, pulled: np.float32, start: int, stop: int, sums: FloatMatrix
) -> None:
    for row in range(start, stop):
        _sum_entries(rows, row, others, points[row], pulled, DISLIKE_TARGET, sums[row])


def begin(points: Floats, sums: Floats) -> Floats:
    """Turn the pulled `entry_sums` of the points into residuals, and return the first directions."""
    directions = np.empty_like(points)

    def work(start: int, stop: int) -> None:
        sums[start:stop] -= points[start:stop]
        directions[start:stop] = sums[start:stop]

    pool.run(work, pool.blocks(len(points), _BLOCK_ROWS))
    return directions


def advance(points: Floats, residuals: Floats, directions: Floats, sums: Floats) -> None:
    """Take one step in every row's system, given the `entry_sums` of the directions."""
    spans = pool.blocks(len(points), _BLOCK_ROWS)
    pool.run(lambda start, stop: _advance_rows(points, residuals, directions, sums, start, stop), spans)


@kernel
def _advance_rows(
    points: FloatMatrix, residuals: FloatMatrix, directions: FloatMatrix, sums: FloatMatrix, start: int, stop: int
) -> None:
    for row in range(start, stop):
        _advance(points[row], residuals[row], directions[row], sums[row])
