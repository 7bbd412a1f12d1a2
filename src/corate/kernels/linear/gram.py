"""Sums of products of columns, and the item-to-item weights that come from them."""

from typing import Any

import numpy as np

from corate.arrays import FloatCube, FloatMatrix, Floats, IntMatrix, Ints
from corate.kernels import pool
from corate.kernels.jit import helper, kernel
from corate.kernels.lists.select import (
    POSITIVE,
    BestLists,
    clear,
    consider,
    finish,
    one_list,
    score_of,
)
from corate.kernels.products import fetch_ahead
from corate.kernels.rows import Rows, starts_of

_BLOCK_ENTRIES = 1 << 15
_BLOCK_ROWS = 64
_TILE = 32


def add_gram(rows: Rows, gram: Floats) -> None:
    """Add the lower triangle of rowsᵀ·rows to `gram`, leaving out the columns past its size."""
    size = len(gram)
    columns = rows.transpose().slice(0, size)
    # Transposing back sorts each row, so that the columns up to any one are a prefix of it.
    rising = columns.transpose()
    pool.run(lambda start, stop: _add_products(columns, rising, start, stop, gram), columns.blocks(_BLOCK_ENTRIES))


@kernel
def _add_products(columns: Rows, rows: Rows, start: int, stop: int, gram: FloatMatrix) -> None:
    for column in range(start, stop):
        sums = gram[column]
        for entry in range(columns.indptr[column], columns.indptr[column + 1]):
            fetch_ahead(columns, entry, rows)
            at, value = np.uint64(rows.indptr[np.uint32(columns.indices[entry])]), columns.values[entry]
            while True:  # the row holds this column, which ends the walk
                other = rows.indices[at]
                sums[np.uint32(other)] += value * rows.values[at]
                if other == column:
                    break
                at += np.uint64(1)


def mirror(square: Floats) -> None:
    """Copy the lower triangle to the upper one."""
    pool.run(lambda start, stop: _mirror(square, start, stop), pool.blocks(len(square), 8 * _TILE))


@kernel
def _mirror(square: FloatMatrix, start: int, stop: int) -> None:
    for first in range(0, stop, _TILE):
        for column in range(first, min(first + _TILE, stop)):
            for row in range(max(start, column + 1), stop):
                square[np.uint64(column), np.uint64(row)] = square[np.uint64(row), np.uint64(column)]


@helper
def _choose(row: Floats, scales: Floats, own: Any, signed: Any, best: BestLists, chosen: Ints) -> int:
    """Choose the columns, other than `own`, with the largest positive row × scales, or its size if `signed`."""
    clear(best)
    for column in range(len(row)):
        score = row[column] * scales[column]
        if column != own:
            consider(best, abs(score) if signed else score, column)
    return finish(best, chosen)


def _ragged(chosen: Ints, values: Floats, width: int) -> Rows:
    """Turn rows of equal length into sparse rows, without their zeros."""
    kept = values != 0
    return Rows(starts_of(kept.sum(axis=1)), chosen[kept], values[kept], width)


def largest(matrix: Floats, keep: int) -> Rows:
    """Keep the `keep` entries of each row that are furthest from 0."""
    scales = np.ones(matrix.shape[1], np.float32)

    def work(start: int, stop: int, best: BestLists) -> Rows:
        chosen, values = np.zeros((stop - start, keep), np.int32), np.zeros((stop - start, keep), np.float32)
        _keep_largest(matrix[start:stop], scales, best, chosen, values)
        return _ragged(chosen, values, matrix.shape[1])

    return Rows.stack(pool.run(work, pool.blocks(len(matrix), _BLOCK_ROWS), scratch=lambda: (one_list(keep),)))


@kernel
def _keep_largest(matrix: FloatMatrix, scales: Floats, best: BestLists, chosen: IntMatrix, values: FloatMatrix) -> None:
    for row in range(len(matrix)):
        for place in range(_choose(matrix[row], scales, np.int64(-1), np.bool_(True), best, chosen[row])):
            values[row, place] = matrix[row, chosen[row, place]]


def regress(gram: Floats, keep: int, penalties: tuple[float, ...], sweeps: int) -> list[Rows]:
    """Regress each column on its `keep` closest others, with weights of at least 0; once for each ridge penalty.

    Row i of a result minimises ‖x_i − Σ w_j·x_j‖² + penalty·‖w‖², by coordinate descent. Closeness is
    gram[i, j] / √(gram[j, j] + the first penalty).
    """
    size, ridges = len(gram), np.array(penalties, np.float32)
    scales = 1 / np.sqrt(gram.diagonal() + ridges[0])
    chosen, weights = np.zeros((size, keep), np.int32), np.zeros((len(ridges), size, keep), np.float32)

    def work(start: int, stop: int, *scratch: Any) -> None:
        _regress(gram, scales, ridges, sweeps, start, stop, chosen, weights, *scratch)

    pool.run(
        work, pool.blocks(size, _BLOCK_ROWS), scratch=lambda: (one_list(keep), np.zeros((keep + 3, keep), np.float32))
    )
    return [_ragged(chosen, each, size) for each in weights]


@kernel
def _regress(
    gram: FloatMatrix,
    scales: Floats,
    ridges: Floats,
    sweeps: int,
    start: int,
    stop: int,
    chosen: IntMatrix,
    weights: FloatCube,
    best: BestLists,
    room: FloatMatrix,
) -> None:
    slopes, steps, fetched = room[-1], room[-2], room[-3]
    for target in range(start, stop):
        near = chosen[target]
        count = _choose(gram[target], scales, target, np.bool_(False), best, near)
        for one in range(count):
            fetched[one] = 0
        for fit in range(len(ridges)):
            found, ridge = weights[fit, target], ridges[fit]
            for one in range(count):
                slopes[one], steps[one] = gram[target, near[one]], 1 / (gram[near[one], near[one]] + ridge)
            for _ in range(sweeps):
                for one in range(count):
                    change = max((slopes[one] - ridge * found[one]) * steps[one], -found[one])
                    if change != 0:
                        products = room[one]
                        if not fetched[one]:  # many weights stay at 0, and their rows are never needed
                            fetched[one], source = 1, gram[near[one]]
                            for other in range(count):
                                products[other] = source[np.uint32(near[other])]
                        found[one] += change
                        for other in range(len(slopes)):
                            slopes[other] -= change * products[other]


def closest(rows: Rows, first: int, keep: int, chance: Floats, scales: Floats, label: str = "") -> Rows:
    """For each column i from `first` on, return the closeness of its `keep` closest other columns j.

    Closeness is (product − chance[i]·chance[j])·scales[j], and must be positive.
    """
    columns = rows.keep(rows.indices >= first).transpose()
    chosen, closeness = np.zeros((rows.width, keep), np.int32), np.zeros((rows.width, keep), np.float32)

    def work(start: int, stop: int, *scratch: Any) -> None:
        _find_closest(columns, rows, chance, scales, start, stop, chosen, closeness, *scratch)

    def scratch() -> tuple[BestLists, Floats, Ints]:
        return one_list(keep), np.zeros(rows.width, np.float32), np.empty(rows.width + 1, np.int32)

    pool.run(work, columns.blocks(_BLOCK_ENTRIES // 8), label, scratch)
    return _ragged(chosen, closeness, rows.width)


@kernel
def _find_closest(
    columns: Rows,
    rows: Rows,
    chance: Floats,
    scales: Floats,
    start: int,
    stop: int,
    chosen: IntMatrix,
    closeness: FloatMatrix,
    best: BestLists,
    sums: Floats,
    touched: Ints,
) -> None:
    for column in range(start, stop):
        count = np.uint64(0)
        for entry in range(columns.indptr[column], columns.indptr[column + 1]):
            fetch_ahead(columns, entry, rows)
            row, value = columns.indices[entry], columns.values[entry]
            for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
                other = np.uint32(rows.indices[at])
                before = sums[other]
                after = before + value * rows.values[at]
                touched[count] = other
                count += np.uint64(before == 0)
                sums[other] = after if after != 0 else -POSITIVE  # 0 is kept to mean untouched
        clear(best)
        for at in range(count):
            other = np.uint32(touched[at])
            if other != column:
                consider(best, (sums[other] - chance[column] * chance[other]) * scales[other], np.int64(other))
        for place in range(finish(best, chosen[column])):
            closeness[column, place] = score_of(best.keys[place])
        for at in range(count):
            sums[np.uint32(touched[at])] = 0
