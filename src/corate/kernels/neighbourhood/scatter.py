"""A *scatter* walks one target's columns and adds to the sums of the rows found there: best where it is sparse."""

from typing import Any

import numpy as np

from corate.arrays import FloatMatrix, Floats, Ints
from corate.kernels import simd
from corate.kernels.jit import helper, kernel
from corate.kernels.lists.select import BestLists, offer, pack, trim
from corate.kernels.neighbourhood.scan import BATCH, LANES, Members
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
    SUMS,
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
from corate.kernels.products import fetch_ahead
from corate.kernels.rows import Rows

# A scatter waits mostly for memory, so the usual measures keep a row's facts beside its sums: Σxy and 1/‖row‖ for
# PRODUCTS, and n, Σxy, the row's count and 1/‖row‖ for COUNTS.
_PRODUCT_CELLS, _COUNT_CELLS = 2, 4
_HUGE_PAGE = 1 << 19  # values
# The bits of 2⁻³² and of just over 1, between which a floor is sought.
_LEAST_FLOOR, _MOST_FLOOR = 0x2F800000, 0x3F800001
_BISECTIONS = 14


def scatter_cells(others: Members, needs: int, dtype: Any) -> np.ndarray:
    """Return the `sums` that `scan_scatter` starts from, and leaves as they were."""
    width = {PRODUCTS: _PRODUCT_CELLS, COUNTS: _COUNT_CELLS}.get(needs, SUMS)
    size = len(others.numbers) * width
    # NumPy asks for huge pages only in a large array, and gets them only some way into it.
    skip = 0 if size < _HUGE_PAGE // 4 else _HUGE_PAGE
    cells = simd.aligned(size + 2 * skip, dtype)[skip : skip + size].reshape(-1, width)
    if width < SUMS:
        cells[:, width // 2 :] = others.facts[:, -width // 2 :]
    return cells.ravel()


@helper
def _scatter_sums(rows: Rows, row: int, columns: Rows, needs: int, sums: Sums, touched: Ints) -> int:
    """Add up one row's sums with every member of `columns`; return how many of `touched` say where to look."""
    count: Any = 0
    one = sums.dtype.type(1)
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        fetch_ahead(rows, entry, columns)
        column, value = np.uint32(rows.indices[entry]), sums.dtype.type(rows.values[entry])
        start, stop = np.uint64(columns.indptr[column]), np.uint64(columns.indptr[column + np.uint32(1)])
        noted = count + np.int64(stop - start) < len(touched)
        spot, step = np.uint64(count if noted else 0), np.uint64(noted)
        count = count + np.int64(stop - start) if noted else len(touched)
        if needs == PRODUCTS:
            for at in range(start, stop):
                other = columns.indices[at]
                touched[spot] = other
                spot += step
                sums[np.uint64(other) * np.uint64(_PRODUCT_CELLS)] += value * columns.values[at]
            continue
        if needs == COUNTS:
            for at in range(start, stop):
                other = columns.indices[at]
                touched[spot] = other
                spot += step
                base = np.uint64(other) * np.uint64(_COUNT_CELLS)
                sums[base + np.uint64(N)] += one
                sums[base + np.uint64(XY)] += value * columns.values[at]
            continue
        for at in range(start, stop):
            other = columns.indices[at]
            touched[spot] = other
            spot += step
            base, theirs = np.uint64(other) * np.uint64(SUMS), sums.dtype.type(columns.values[at])
            xy, x, y, xx, yy = moments(value, theirs, one)
            sums[base + np.uint64(N)] += one
            sums[base + np.uint64(XY)] += xy
            if needs & MOMENTS:
                sums[base + np.uint64(X)] += x
                sums[base + np.uint64(Y)] += y
                sums[base + np.uint64(XX)] += xx
                sums[base + np.uint64(YY)] += yy
            if needs & GAPS:
                squared, gap = gaps(value, theirs, one)
                sums[base + np.uint64(SQUARED_GAP)] += squared
                sums[base + np.uint64(GAP)] += gap
    if count == len(touched):  # too many to note: look everywhere
        for other in range(count):
            touched[other] = other
    return count


@helper
def _gather_batch(
    others: Members, needs: int, sums: Sums, touched: Ints, start: int, stop: int, pairs: Pairs, found: int
) -> Any:
    """Move the sums of the touched rows into a batch, leaving zeros, so that a row noted twice counts once.

    The batch's rows are written back into `touched`, after the `found` of earlier batches.
    """
    count, first = np.uint64(0), np.uint64(found)
    if needs == PRODUCTS:
        for at in range(np.uint64(start), np.uint64(stop)):
            other = np.uint32(touched[at])
            base = np.uint64(other) * np.uint64(_PRODUCT_CELLS)
            total = sums[base]
            sums[base] = 0
            touched[first + count], pairs[XY, count] = other, total
            pairs[INVERSE_NORMS, count] = sums[base + np.uint64(1)]
            count += np.uint64(total != 0)
        return np.int64(count)
    for at in range(np.uint64(start), np.uint64(stop)):
        other = np.uint32(touched[at])
        if needs == COUNTS:
            base = np.uint64(other) * np.uint64(_COUNT_CELLS)
            shared = pairs[N, count] = sums[base + np.uint64(N)]
            pairs[XY, count] = sums[base + np.uint64(XY)]
            pairs[N_B, count], pairs[INVERSE_NORMS, count] = sums[base + np.uint64(2)], sums[base + np.uint64(3)]
            simd.store(sums, base, simd.zeros(sums, 2))
        else:
            base = np.uint64(other) * np.uint64(SUMS)
            shared = sums[base + np.uint64(N)]
            for fact in range(SUMS):
                pairs[fact, count] = sums[base + np.uint64(fact)]
            pairs[N_B, count], pairs[INVERSE_NORMS, count] = others.facts[other, 0], others.facts[other, 1]
            simd.store(sums, base, simd.zeros(sums, SUMS))
        touched[first + count] = other
        count += np.uint64(shared != 0)
    return np.int64(count)


@helper
def _floor_for(scores: Floats, count: int, keep: int, floor: np.float32) -> np.float32:
    """Raise a floor by bisection until hardly more than `keep` scores reach it. That is cheaper than selecting."""
    low, high, reaching = _LEAST_FLOOR, _MOST_FLOOR, count
    for _ in range(_BISECTIONS):
        if reaching <= keep + 2:
            break
        middle = (low + high) >> 1
        trial, passed = simd.bits_float(np.int32(middle)), 0
        for at in range(0, count, LANES):
            passed += simd.count_bits(simd.at_least(simd.load(scores, at, LANES), trial))
        if passed >= keep:
            low, reaching, floor = middle, passed, max(floor, trial)
        else:
            high = middle
    return floor


@kernel
def scan_scatter(
    target_rows: Rows,
    targets: Members,
    columns: Rows,
    others: Members,
    measures: Measures,
    own: BestLists,
    sums: Sums,
    touched: Ints,
    pairs: Pairs,
    out: FloatMatrix,
) -> None:
    """Compare targets with the others, whose transpose is `columns`. Results go as in `scan_panel`.

    The others are named by their numbers. `out` has a row for each measure, with room for them all and LANES more.
    """
    count = len(targets.numbers)
    for target in range(count):
        noted = _scatter_sums(target_rows, targets.numbers[target], columns, measures.needs, sums, touched)
        found: Any = np.int64(0)
        for start in range(0, noted, BATCH):
            size = _gather_batch(others, measures.needs, sums, touched, start, min(start + BATCH, noted), pairs, found)
            row_count, inverse_norm = targets.facts[target, 0], targets.facts[target, 1]
            for slot in range(size):
                pairs[N_A, slot] = row_count
                pairs[INVERSE_NORMS, slot] *= inverse_norm
            for which in range(len(measures.codes)):
                similarities(measures, which, pairs, size, out[which, found:])
            found += size
        for which in range(len(measures.codes)):
            scores, number = out[which], which * count + target
            simd.store(scores, found, simd.zeros(scores, LANES))
            floor = _floor_for(scores, found, own.keep + 1, own.floors[number])  # one may be the target itself
            for slot in range(0, found, LANES):
                passed = simd.at_least(simd.load(scores, slot, LANES), floor)
                while passed:
                    at = np.uint64(slot + simd.lowest_bit(passed))
                    passed &= passed - 1
                    if touched[at] != targets.names[target]:
                        offer(own, number, pack(scores[at], touched[at]))
            trim(own, number)
