"""The most rated items' similarities, kept once worked out: they cost the most, and come up the most."""

from collections.abc import Callable

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.kernels import pool
from corate.kernels.neighbourhood.scan import LANES
from corate.kernels.products import aligned, whole_lines

_BLOCK_CELLS = 1 << 23


class SimilarityCache:
    """Row r of `table` is for the r-th most rated item. It takes memory only once it is filled."""

    def __init__(self, counts: Longs, most_items: int, most_bytes: int) -> None:
        self._width, stride = len(counts), whole_lines(len(counts))  # in any other layout, a product would copy it
        order = np.argsort(-counts, kind="stable").astype(np.int32)
        self._items = order[: min(most_items, most_bytes // (4 * stride))]
        self._slots = np.full(self._width, -1, np.int32)
        self._slots[self._items] = np.arange(len(self._items))
        self.table = aligned(len(self._items), stride)
        self._begun, self._filled = np.zeros((2, len(self._items) + 1), bool)
        self._begun[-1] = self._filled[-1] = True  # so that slot -1 is never missing

    def slots(self, items: Ints, similarity_rows: Callable[[Ints], Floats]) -> Ints:
        """Return the items' rows of the table, filled. An item that is not kept gets -1."""
        slots = self._slots[items]
        if not (filled := self._filled[slots]).all():
            missing = slots[~filled]
            # A scan takes a whole panel of items for the price of one.
            spare = np.setdiff1d(np.flatnonzero(~self._begun), missing)[: -len(missing) % LANES]
            self._fill(np.sort(np.append(missing, spare)), similarity_rows)
        return slots

    def _fill(self, slots: np.ndarray, similarity_rows: Callable[[Ints], Floats]) -> None:
        """Threads share the work without waiting: each does what none has begun, and then whatever is not done."""
        step = max(_BLOCK_CELLS // self._width // LANES, 1) * LANES
        for skipped in (self._begun, self._filled):
            for start, stop in pool.blocks(len(slots), step):
                if len(some := slots[start:stop][~skipped[slots[start:stop]]]):
                    self._begun[some] = True
                    self.table[some, : self._width] = similarity_rows(self._items[some])
                    self._filled[some] = True

    def cells(self, slots: Ints, items: Ints) -> Floats:
        """Return some rows' similarities to some items."""
        return self.table.take(slots[:, None] * self.table.shape[1] + items)
