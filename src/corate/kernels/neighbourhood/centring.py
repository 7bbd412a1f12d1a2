"""What `knn` does to values before and after it compares rows."""

import numpy as np

from corate.arrays import Doubles, Floats
from corate.kernels import pool
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows


def subtract(rows: Rows, row_shift: Doubles, column_shift: Doubles) -> Rows:
    """Subtract each value's row and column shift."""
    shifted = rows.with_values(np.empty_like(rows.values))
    pool.run(lambda start, stop: _subtract(rows, row_shift, column_shift, start, stop, shifted), rows.blocks())
    return shifted


@kernel
def _subtract(rows: Rows, row_shift: Doubles, column_shift: Doubles, start: int, stop: int, out: Rows) -> None:
    for row in range(start, stop):
        for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            gap = rows.values[at] - row_shift[row] - column_shift[np.uint32(rows.indices[at])]
            # A rating equal to its mean must give exactly 0, or its rounding error would have a direction.
            out.values[at] = gap if abs(gap) > 1e-7 * abs(rows.values[at]) else 0.0


def silence_opponents(neighbours: Rows, own: Rows, everyone: Rows) -> None:
    """Set to 0 the similarity of each neighbour whose preferences, on balance, oppose the profile's: Σp·q < 0."""

    def work(start: int, stop: int, tastes: Floats) -> None:
        _silence_opponents(neighbours, own, everyone, start, stop, tastes)

    pool.run(work, neighbours.blocks(1 << 13), scratch=lambda: (np.zeros(own.width, np.float32),))


@kernel
def _silence_opponents(neighbours: Rows, own: Rows, everyone: Rows, start: int, stop: int, tastes: Floats) -> None:
    for row in range(start, stop):
        for at in range(own.indptr[row], own.indptr[row + 1]):
            tastes[own.indices[at]] = own.values[at]
        for entry in range(neighbours.indptr[row], neighbours.indptr[row + 1]):
            other, agreement = neighbours.indices[entry], np.float32(0)
            for at in range(np.uint64(everyone.indptr[other]), np.uint64(everyone.indptr[other + 1])):
                agreement += tastes[np.uint32(everyone.indices[at])] * everyone.values[at]
            if agreement < -1e-5:
                neighbours.values[entry] = 0
        for at in range(own.indptr[row], own.indptr[row + 1]):
            tastes[own.indices[at]] = 0
