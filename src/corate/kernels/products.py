"""Sparse rows times a dense matrix, on all cores."""

import numpy as np

from corate.arrays import Floats
from corate.kernels import pool, simd
from corate.kernels.jit import inline, kernel
from corate.kernels.rows import Rows

# Values in a cache line. Dense rows that are a whole number of lines are read fastest.
LINE = 16
_WIDE, _NARROW = 4 * LINE, 2 * LINE
_BLOCK_PRODUCTS = 1 << 23
_AHEAD = 8


def whole_lines(count: int) -> int:
    return -(-count // LINE) * LINE


def aligned(height: int, width: int) -> Floats:
    """Return an unfilled matrix that starts on a cache line."""
    room = np.empty(height * width + LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % LINE
    return room[start : start + height * width].reshape(height, width)


def multiply(rows: Rows, dense: np.ndarray) -> Floats:
    """Return rows · dense in single precision. The result does not depend on the number of threads."""
    height, width = dense.shape
    if height != rows.width:
        raise ValueError(f"cannot multiply {rows.width} columns by {height} rows")
    lines = whole_lines(width)
    if lines == width:
        padded = np.require(dense, np.float32, "CWE")
    else:
        padded = aligned(height, lines)
        padded[:, :width], padded[:, width:] = dense, 0
    product = aligned(rows.height, lines)
    spans = rows.blocks(_BLOCK_PRODUCTS // max(lines, LINE))
    pool.run(lambda start, stop: _multiply(rows, padded, start, stop, product), spans)
    return product if lines == width else np.ascontiguousarray(product[:, :width])


@inline
def _add_up(rows: Rows, first: int, last: int, dense: Floats, column: int, lanes: int, product: Floats, to: int) -> int:
    """Fill `lanes` columns of one row of the product, and return the next column."""
    width, final = dense.shape[1], len(rows.indices) - 1
    sums = simd.zeros(dense, lanes)
    for at in range(first, last):
        coming = rows.indices[np.uint64(min(at + _AHEAD, final))] * width + column
        for line in range(0, lanes, LINE):
            simd.prefetch(dense, coming + line)
        sums += simd.load(dense, rows.indices[np.uint64(at)] * width + column, lanes) * rows.values[np.uint64(at)]
    simd.store(product, to + column, sums)
    return column + lanes


@kernel
def _multiply(rows: Rows, dense: Floats, start: int, stop: int, product: Floats) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        first, last, to = rows.indptr[row], rows.indptr[row + 1], row * width
        column = np.int64(0)
        while column + _WIDE <= width:
            column = _add_up(rows, first, last, dense, column, _WIDE, product, to)
        if column + _NARROW <= width:
            column = _add_up(rows, first, last, dense, column, _NARROW, product, to)
        if column < width:
            _add_up(rows, first, last, dense, column, LINE, product, to)
