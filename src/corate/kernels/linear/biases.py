"""A sweep of the users' and items' biases, in one pass over the users."""

import numpy as np

from corate.arrays import Doubles
from corate.kernels import pool
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows

_LEAST_BLOCK, _ENTRIES_AN_ITEM = 1 << 18, 8  # each block has a sum for every item


def item_residuals(by_user: Rows, mean: float, item_level: Doubles, damping: float) -> Doubles:
    """Return each item's Σ(r − mean − b_u), where b_u = Σ(r − item_level) / (damping + n_u), or 0 with no levels."""

    def work(start: int, stop: int) -> Doubles:
        _add_residuals(by_user, mean, item_level, damping, start, stop, sums := np.zeros(by_user.width))
        return sums

    blocks = by_user.blocks(max(_LEAST_BLOCK, _ENTRIES_AN_ITEM * by_user.width))
    return sum(pool.run(work, blocks), np.zeros(by_user.width))


@kernel
def _add_residuals(
    rows: Rows, mean: float, item_level: Doubles, damping: float, start: int, stop: int, sums: Doubles
) -> None:
    for user in range(start, stop):
        first, last = np.uint64(rows.indptr[user]), np.uint64(rows.indptr[user + 1])
        total = 0.0
        for at in range(first, last if len(item_level) else first):
            total += rows.values[at] - item_level[np.uint32(rows.indices[at])]
        level = mean + total / (damping + (last - first))
        for at in range(first, last):
            sums[np.uint32(rows.indices[at])] += rows.values[at] - level
