"""Sparse rows times a matrix."""

from typing import Any

import numpy as np

from corate.arrays import FloatMatrix, Floats
from corate.kernels import pool, simd
from corate.kernels.jit import inline, kernel
from corate.kernels.rows import Rows, for_kernel

# Values in a cache line. Dense rows that are a whole number of lines are read fastest.
LINE = 16
_WIDE, _NARROW = 4 * LINE, 2 * LINE
_BLOCK_PRODUCTS, _BLOCK_INPUTS = 1 << 23, 1 << 14
_AHEAD = 8
_FETCHED = 12 * LINE  # entries; the processor foresees the rest of a longer row


def whole_lines(count: int) -> int:
    return -(-count // LINE) * LINE


def aligned(height: int, width: int) -> Floats:
    """Return a matrix of zeros that starts on a cache line."""
    if height == 1:  # finding the address would cost more than it saves
        return np.zeros((1, width), np.float32)
    return simd.aligned(height * width, np.float32).reshape(height, width)


def multiply(rows: Rows, dense: np.ndarray, pattern: bool = False) -> Floats:
    """Return rows · dense in single precision, the same for any number of threads.

    Columns past the last row of `dense` are left out. With `pattern`, every entry of `rows` counts as 1.
    """
    height, width = dense.shape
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
def _add_up(
    rows: Rows, pattern: bool, row: int, dense: FloatMatrix, column: int, lanes: int, product: FloatMatrix
) -> int:
    """Fill `lanes` columns of one row of the product, and return the next column."""
    width, final = dense.shape[1], len(rows.indices) - 1
    sums = simd.zeros(dense, lanes)
    for at in range(rows.indptr[row], rows.indptr[row + 1]):
        coming = rows.indices[np.uint64(min(at + _AHEAD, final))] * width + column
        for line in range(0, lanes, LINE):
            simd.prefetch(dense, coming + line)
        value = np.float32(1) if pattern else rows.values[np.uint64(at)]
        if rows.indices[np.uint64(at)] < len(dense):
            sums += simd.load(dense, rows.indices[np.uint64(at)] * width + column, lanes) * value
    simd.store(product, row * width + column, sums)
    return column + lanes


@kernel
def _multiply(rows: Rows, pattern: bool, dense: FloatMatrix, start: int, stop: int, product: FloatMatrix) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        column: Any = np.int64(0)  # not a literal, which would compile the helper twice
        while column + _WIDE <= width:
            column = _add_up(rows, pattern, row, dense, column, _WIDE, product)
        if column + _NARROW <= width:
            column = _add_up(rows, pattern, row, dense, column, _NARROW, product)
        if column < width:
            _add_up(rows, pattern, row, dense, column, LINE, product)


@inline
def fetch_row(matrix: FloatMatrix, row: int) -> None:
    for column in range(0, matrix.shape[1], LINE):
        simd.prefetch(matrix, row * matrix.shape[1] + column)


@inline
def fetch_entries(table: Rows, row: Any) -> None:
    first, end = table.indptr[np.uint64(row)], table.indptr[np.uint64(row + 1)]
    for line in range(first, min(end + LINE - 1, first + _FETCHED), LINE):
        simd.prefetch(table.indices, line)
        simd.prefetch(table.values, line)


@inline
def fetch_ahead(rows: Rows, entry: int, table: Rows) -> None:
    """In a walk over entries that name rows of a table, start fetching the rows that some later entries name."""
    last = len(rows.indices) - 1
    simd.prefetch(table.indptr, rows.indices[np.uint64(min(entry + 2 * _AHEAD, last))])
    fetch_entries(table, min(rows.indices[np.uint64(min(entry + _AHEAD, last))], len(table.indptr) - 2))


@inline
def add_products(inputs: Rows, weights: Rows, row: int, sums: Floats) -> int:
    """Add one row of inputs · weights, and count the additions. Columns past the weights' last row are left out."""
    count, height = 0, len(weights.indptr) - 1
    for entry in range(inputs.indptr[row], inputs.indptr[row + 1] if height else 0):
        fetch_ahead(inputs, entry, weights)
        source, strength = inputs.indices[entry], inputs.values[entry]
        if source < height:
            start, stop = weights.indptr[source], weights.indptr[source + 1]
            for at in range(np.uint64(start), np.uint64(stop)):
                sums[np.uint32(weights.indices[at])] += strength * weights.values[at]
            count += stop - start
    return count


def products_at(inputs: Rows, weights: Rows, chosen: Rows) -> Floats:
    """Return (inputs · weights)[row, column] for each entry of `chosen`."""
    found = np.empty(chosen.size, np.float32)

    def work(start: int, stop: int, sums: Floats) -> None:
        _find_products(inputs, weights, chosen, start, stop, sums, found)

    pool.run(work, inputs.blocks(_BLOCK_INPUTS), scratch=lambda: (np.zeros(chosen.width, np.float32),))
    return found


@kernel
def _find_products(
    inputs: Rows, weights: Rows, chosen: Rows, start: int, stop: int, sums: Floats, found: Floats
) -> None:
    for row in range(start, stop):
        for at in range(chosen.indptr[row], chosen.indptr[row + 1]):
            sums[chosen.indices[at]] = 0  # the others are never read
        add_products(inputs, weights, row, sums)
        for at in range(chosen.indptr[row], chosen.indptr[row + 1]):
            found[at] = sums[chosen.indices[at]]


def sparse_product(inputs: Rows, weights: Rows) -> Rows:
    """Return inputs · weights without its zeros, in no order. Columns past the weights' last row are left out."""
    room = _room_for_product(inputs, weights) + 1
    indptr = np.zeros(inputs.height + 1, np.int64)
    product = Rows(indptr, np.empty(room, np.int32), np.empty(room, np.float32), weights.width)
    if room > 1:
        _write_product(inputs, weights, np.zeros(weights.width, np.float32), product)
    return Rows(indptr, product.indices[: indptr[-1]], product.values[: indptr[-1]], weights.width)


@kernel
def _room_for_product(inputs: Rows, weights: Rows) -> int:
    room = 0
    for row in range(len(inputs.indptr) - 1):
        count = 0
        for entry in range(inputs.indptr[row], inputs.indptr[row + 1]):
            source = inputs.indices[entry]
            if source < len(weights.indptr) - 1:
                count += weights.indptr[source + 1] - weights.indptr[source]
        room += min(count, weights.width)
    return room


@inline
def _move(sums: Floats, column: Any, product: Rows, size: Any) -> Any:
    """Move one sum to the end of the product, and return the product's size. A 0 will be overwritten."""
    total = sums[column]
    product.indices[size] = column
    product.values[size] = total
    sums[column] = 0
    return size + np.uint64(total != 0)


@kernel
def _write_product(inputs: Rows, weights: Rows, sums: Floats, product: Rows) -> None:
    size = np.uint64(0)
    for row in range(len(inputs.indptr) - 1):
        if add_products(inputs, weights, row, sums) > weights.width:
            for column in range(weights.width):
                size = _move(sums, np.uint32(column), product, size)
        else:
            for entry in range(inputs.indptr[row], inputs.indptr[row + 1]):
                source = inputs.indices[entry]
                if source < len(weights.indptr) - 1:
                    for at in range(np.uint64(weights.indptr[source]), np.uint64(weights.indptr[source + 1])):
                        size = _move(sums, np.uint32(weights.indices[at]), product, size)
        product.indptr[row + 1] = size
