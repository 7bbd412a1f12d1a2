"""Sparse rows times a dense matrix, on all cores."""

from typing import Any

import numpy as np

from corate.arrays import Floats
from corate.kernels import pool, simd
from corate.kernels.jit import inline, kernel
from corate.kernels.rows import Rows, for_kernel

# Values in a cache line. Dense rows that are a whole number of lines are read fastest.
LINE = 16
_WIDE, _NARROW = 4 * LINE, 2 * LINE
_BLOCK_PRODUCTS = 1 << 23
_AHEAD = 8


def whole_lines(count: int) -> int:
    return -(-count // LINE) * LINE


def aligned(height: int, width: int) -> Floats:
    """Return a matrix of zeros that starts on a cache line."""
    if height == 1:  # finding the address would cost more than it saves
        return np.zeros((1, width), np.float32)
    return simd.aligned(height * width, np.float32).reshape(height, width)


def multiply(rows: Rows, dense: np.ndarray, pattern: bool = False) -> Floats:
    """Return rows · dense in single precision, the same for any number of threads.

    With `pattern`, every entry of `rows` counts as 1.
    """
    height, width = dense.shape
    if height != rows.width:
        raise ValueError(f"cannot multiply {rows.width} columns by {height} rows")
    lines = whole_lines(width)
    if lines == width:
        padded = for_kernel(dense, np.float32)
    else:
        padded = aligned(height, lines)
        padded[:, :width] = dense
    product = aligned(rows.height, lines)
    spans = rows.blocks(_BLOCK_PRODUCTS // max(lines, LINE))
    pool.run(lambda start, stop: _multiply(rows, pattern, padded, start, stop, product), spans)
    return product if lines == width else np.ascontiguousarray(product[:, :width])


@inline
def _add_up(rows: Rows, pattern: bool, row: int, dense: Floats, column: int, lanes: int, product: Floats) -> int:
    """Fill `lanes` columns of one row of the product, and return the next column."""
    width, final = dense.shape[1], len(rows.indices) - 1
    sums = simd.zeros(dense, lanes)
    for at in range(rows.indptr[row], rows.indptr[row + 1]):
        coming = rows.indices[np.uint64(min(at + _AHEAD, final))] * width + column
        for line in range(0, lanes, LINE):
            simd.prefetch(dense, coming + line)
        value = np.float32(1) if pattern else rows.values[np.uint64(at)]
        sums += simd.load(dense, rows.indices[np.uint64(at)] * width + column, lanes) * value
    simd.store(product, row * width + column, sums)
    return column + lanes


@kernel
def _multiply(rows: Rows, pattern: bool, dense: Floats, start: int, stop: int, product: Floats) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        column: Any = np.int64(0)  # not a literal, which would compile the helper twice
        while column + _WIDE <= width:
            column = _add_up(rows, pattern, row, dense, column, _WIDE, product)
        if column + _NARROW <= width:
            column = _add_up(rows, pattern, row, dense, column, _NARROW, product)
        if column < width:
            _add_up(rows, pattern, row, dense, column, LINE, product)
