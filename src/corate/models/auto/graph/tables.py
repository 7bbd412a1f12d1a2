"""Building item-to-item tables that keep only each row's best entries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.events import Events
from corate.kernels import pool
from corate.kernels.counting import Keyed, sort_by_key
from corate.kernels.lists.select import one_list
from corate.kernels.rows import Rows, for_kernel, starts_of
from corate.kernels.signals import links as kernels

_BLOCK_WORK, _LEAST_WORK = 1 << 14, 8
_MOST_COMMON = 1 << 14


def occurrences_of(events: Events) -> kernels.Occurrences:
    everyone, positions = np.arange(events.height, dtype=np.int32), np.arange(events.size, dtype=np.int32)
    keyed = Keyed(for_kernel(events.indptr, np.int64), everyone, for_kernel(events.items, np.int32), events.width)
    return kernels.Occurrences(*sort_by_key(keyed, positions, by_row=True))


def slots_of_common(counts: Longs | Doubles) -> Ints:
    """Number the commonest items from 1, for a table that has a row of zeros for all the others."""
    n_common = min(int(np.count_nonzero(counts > 1)), _MOST_COMMON)
    common = np.sort(np.argsort(-counts, kind="stable")[:n_common])
    slots = np.zeros(len(counts), np.int32)
    slots[common] = np.arange(1, n_common + 1)
    return slots


def row_blocks(work: Longs) -> list[pool.Block]:
    return pool.balanced(starts_of(work + _LEAST_WORK), _BLOCK_WORK)


def best_of_rows(
    fill: Callable[..., None], work: Longs, keep: int, more: Callable[[], tuple[Any, ...]] = tuple
) -> Rows:
    """Return a square table, best first, from `fill(start, stop, chosen, values, best, sums, touched, *more())`."""
    width = len(work)

    def block(start: int, stop: int, *scratch: Any) -> Rows:
        chosen, values = np.full((stop - start, keep), -1, np.int32), np.empty((stop - start, keep), np.float32)
        fill(start, stop, chosen, values, *scratch)
        kept = chosen >= 0
        return Rows(starts_of(kept.sum(axis=1)), chosen[kept], values[kept], width)

    def scratch() -> tuple[Any, ...]:
        return one_list(keep), np.zeros(width, np.float32), np.empty(width + 1, np.int32), *more()

    return Rows.stack(pool.run(block, row_blocks(work), scratch=scratch))


def best_products(left: Rows, right: Rows, first: int, keep: int) -> Rows:
    """Return the largest entries of left · right off the diagonal, using the `first` entries of each one's rows."""

    def fill(start: int, stop: int, chosen: Ints, values: Floats, *scratch: Any) -> None:
        kernels.best_products(left, right, first, start, chosen, values, *scratch)

    return best_of_rows(fill, np.minimum(left.lengths, first), keep)


def with_usual_best(table: Rows, best: float) -> Rows:
    """Scale a table whose rows are best first, so that their first entries have the mean `best`."""
    firsts = table.values[table.indptr[:-1][table.lengths > 0]]
    return table.with_values(table.values * np.float32(best / firsts.mean())) if len(firsts) else table
