"""Kernels that draw held-out rows and compare answers with them."""

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Ints, Longs, Mask
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows


@kernel
def shuffle_groups(labels: NDArray[np.int16], groups: Longs, draws: Doubles) -> None:
    for group in range(len(groups) - 1):
        start = groups[group]
        for at in range(start + 1, groups[group + 1]):
            other = start + np.int64(draws[at] * (at - start + 1))
            labels[at], labels[other] = labels[other], labels[at]


def holds(matrix: Rows, rows: Ints, columns: Ints) -> Mask:
    """Mark the (row, column) pairs that have an entry. Row or column -1 has none."""
    _look_up_pairs(matrix, rows, columns, found := np.empty(len(rows), np.bool_))
    return found


@kernel
def _look_up_pairs(matrix: Rows, rows: Ints, columns: Ints, found: Mask) -> None:
    for pair in range(len(rows)):
        low, end = matrix.indptr[max(rows[pair], 0)], matrix.indptr[rows[pair] + 1]
        high = end
        while low < high:
            middle = (low + high) // 2
            if matrix.indices[middle] < columns[pair]:
                low = middle + 1
            else:
                high = middle
        found[pair] = low < end and matrix.indices[low] == columns[pair]


def error_sums(truth: Rows, predicted: Doubles) -> tuple[Doubles, Doubles]:
    """Return each row's Σe² and Σ|e|."""
    squares, sizes = np.empty(truth.height), np.empty(truth.height)
    _sum_errors(truth, predicted, squares, sizes)
    return squares, sizes


@kernel
def _sum_errors(truth: Rows, predicted: Doubles, squares: Doubles, sizes: Doubles) -> None:
    for row in range(len(squares)):
        square = size = 0.0
        for at in range(np.uint64(truth.indptr[row]), np.uint64(truth.indptr[row + 1])):
            error = predicted[at] - truth.values[at]
            square, size = square + error * error, size + abs(error)
        squares[row], sizes[row] = square, size
