"""Gather the running sums of pairs of rows in panels, and offer their similarities to lists.

A *panel* holds a few target rows densely, side by side. Walking another row against it updates every
target's sums with one vector instruction, in registers: best where the targets are well filled.
"""

from typing import Any, NamedTuple

import numpy as np

from corate.arrays import FloatMatrix, Floats, Ints
from corate.kernels import simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.lists.select import BestLists, offer, pack, trim
from corate.kernels.neighbourhood.similarity import (
    COUNTS,
    GAP,
    GAPS,
    INVERSE_NORMS,
    MOMENTS,
    N_A,
    N_B,
    PRODUCTS,
    SQUARED_GAP,
    XX,
    XY,
    YY,
    Measures,
    N,
    Pairs,
    Sums,
    X,
    Y,
    gaps,
    moments,
    similarities,
)
from corate.kernels.rows import Rows

LANES = 2 * simd.WIDTH
BATCH = 512  # pairs whose sums fit the first-level cache
_AHEAD = 16


class Members(NamedTuple):
    """Rows in the order of a scan."""

    numbers: Ints  # where each is in its Rows
    names: Ints  # what lists call it; a target is never offered a row of its own name
    facts: FloatMatrix  # its count and 1/‖row‖

    def slice(self, start: int, stop: int) -> "Members":
        return Members(self.numbers[start:stop], self.names[start:stop], self.facts[start:stop])


@inline
def _column(panel: Sums, rows: Rows, at: Any) -> simd.Vector:
    if at + np.uint64(_AHEAD) < np.uint64(len(rows.indices)):
        ahead = np.int64(rows.indices[at + np.uint64(_AHEAD)]) * LANES
        for line in range(0, LANES, 16):
            simd.prefetch(panel, ahead + line)
    return simd.load(panel, np.int64(rows.indices[at]) * LANES, LANES)


@helper
def _panel_sums(panel: Sums, rows: Rows, row: int, needs: int, pairs: Pairs, slot: int) -> None:
    start, stop = np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])
    zero, one = simd.zeros(panel, LANES), np.uint64(1)
    if needs == PRODUCTS:
        even = odd = zero  # two chains hide the latency of an addition
        while start + one < stop:
            even += _column(panel, rows, start) * rows.values[start]
            odd += _column(panel, rows, start + one) * rows.values[start + one]
            start += one + one
        if start < stop:
            even += _column(panel, rows, start) * rows.values[start]
        simd.store(pairs, XY * BATCH + slot, even + odd)
        return
    if needs & MOMENTS:
        n = sum_xy = sum_x = sum_y = sum_xx = sum_yy = zero
        for at in range(start, stop):
            column = _column(panel, rows, at)
            both = simd.present(column)
            xy, x, y, xx, yy = moments(column, pairs.dtype.type(rows.values[at]), both)
            n, sum_xy, sum_x, sum_y = n + both, sum_xy + xy, sum_x + x, sum_y + y
            sum_xx, sum_yy = sum_xx + xx, sum_yy + yy
        simd.store(pairs, XY * BATCH + slot, sum_xy)
        simd.store(pairs, X * BATCH + slot, sum_x)
        simd.store(pairs, Y * BATCH + slot, sum_y)
        simd.store(pairs, XX * BATCH + slot, sum_xx)
        simd.store(pairs, YY * BATCH + slot, sum_yy)
    elif needs & COUNTS:
        n = sum_xy = zero
        for at in range(start, stop):
            column = _column(panel, rows, at)
            n, sum_xy = n + simd.present(column), sum_xy + column * rows.values[at]
        simd.store(pairs, XY * BATCH + slot, sum_xy)
    if needs & GAPS:
        n = sum_squared = sum_gap = zero
        for at in range(start, stop):
            column = _column(panel, rows, at)
            both = simd.present(column)
            squared, gap = gaps(column, rows.values[at], both)
            n, sum_squared, sum_gap = n + both, sum_squared + squared, sum_gap + gap
        simd.store(pairs, SQUARED_GAP * BATCH + slot, sum_squared)
        simd.store(pairs, GAP * BATCH + slot, sum_gap)
    simd.store(pairs, N * BATCH + slot, n)


@helper
def _fill_panel(panel: Sums, rows: Rows, targets: Members, clear: np.bool_) -> None:
    for lane in range(len(targets.numbers)):
        row = targets.numbers[lane]
        for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            # -0.0 marks a missing value; adding 0 turns a real one into +0.0.
            value = np.float32(-0.0) if clear else rows.values[at] + np.float32(0)
            panel[np.uint64(np.int64(rows.indices[at]) * LANES + lane)] = value


@inline
def _lock(locks: Ints, number: int) -> None:
    while simd.exchange(locks, number, np.int32(1)):
        pass


@kernel
def scan_panel(
    target_rows: Rows,
    targets: Members,
    rows: Rows,
    others: Members,
    measures: Measures,
    own: BestLists,
    panel: Sums,
    pairs: Pairs,
    out: Floats,
    shared: BestLists,
    locks: Ints,
    first: int,
) -> None:
    """Compare up to LANES targets with the others. List `measure · targets + target` of `own` gets the results.

    With `locks`, the scan is one of several over a triangle: the targets are also the leading others,
    each later other is offered its similarities too, and all goes into `shared` from list `first` on.
    """
    count = len(targets.numbers)
    _fill_panel(panel, target_rows, targets, np.bool_(False))
    for slot in range(BATCH):
        lane = min(slot % LANES, count - 1)
        pairs[N_A, slot] = targets.facts[lane, 0]
        pairs[INVERSE_NORMS, slot] = targets.facts[lane, 1]
    inverse_norms, zero = simd.load(pairs, INVERSE_NORMS * BATCH, LANES), simd.zeros(pairs, LANES)
    batches = (len(others.numbers) * LANES + BATCH - 1) // BATCH
    for batch in range(batches):
        start = (batches - 1 - batch if measures.favour_rare else batch) * (BATCH // LANES)
        stop = min(start + BATCH // LANES, len(others.numbers))
        for other in range(start, stop):
            slot = (other - start) * LANES
            following = rows.indptr[others.numbers[min(other + 1, len(others.numbers) - 1)]]
            for line in range(0, 64, 16):
                simd.prefetch(rows.indices, following + line)
                simd.prefetch(rows.values, following + line)
            _panel_sums(panel, rows, others.numbers[other], measures.needs, pairs, slot)
            simd.store(pairs, N_B * BATCH + slot, zero + others.facts[other, 0])
            simd.store(pairs, INVERSE_NORMS * BATCH + slot, inverse_norms * others.facts[other, 1])
        for which in range(len(measures.codes)):
            similarities(measures, which, pairs, (stop - start) * LANES, out)
            for other in range(start, stop):
                slot, name = (other - start) * LANES, others.names[other]
                found = simd.load(out, slot, LANES)
                passed = simd.at_least(found, simd.load(own.floors, which * count, LANES)) & ((1 << count) - 1)
                while passed:
                    lane = simd.lowest_bit(passed)
                    passed &= passed - 1
                    if targets.names[lane] != name:
                        offer(own, which * count + lane, pack(out[slot + lane], name))
                if len(locks) and other >= count:
                    passed = simd.at_least(found, shared.floors[first + other]) & ((1 << count) - 1)
                    if passed:
                        _lock(locks, first + other)
                        while passed:
                            lane = simd.lowest_bit(passed)
                            passed &= passed - 1
                            offer(shared, first + other, pack(out[slot + lane], targets.names[lane]))
                        simd.exchange(locks, first + other, np.int32(0))
    _fill_panel(panel, target_rows, targets, np.bool_(True))
    for number in range(len(own.ends)):
        trim(own, number)
        if len(locks):
            _lock(locks, first + number)
            for at in range(own.starts[number], own.ends[number]):
                offer(shared, first + number, own.keys[at])
            simd.exchange(locks, first + number, np.int32(0))
