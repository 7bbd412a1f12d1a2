"""From scores to lists: the one place that applies exclusions, ties and the popularity top-up."""

from typing import Any, NamedTuple

import numpy as np

from corate.arrays import FloatMatrix, Floats, IntMatrix, Ints, Longs, Mask
from corate.kernels import pool, simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.lists.select import (
    NO_KEY,
    ONLY,
    BestLists,
    index_of,
    offer,
    one_list,
    pack,
    score_of,
    sort_best_first,
    trim,
)
from corate.kernels.products import add_products
from corate.kernels.rows import Rows, for_kernel, starts_of

_LANES = 2 * simd.WIDTH
_FEW_SPARE = 5  # keys that are sooner sorted than selected away
_BLOCK_UPDATES = 1 << 22
_NO_ROWS = Rows.empty(0, 0)
_NO_DENSE = np.empty((0, 0), np.float32)
_NO_ITEMS = np.empty(0, np.int32)
_NO_MASK = np.empty(0, np.bool_)


class Top(NamedTuple):
    """One row of `n` places per profile, best first. Unused places hold item -1."""

    items: Ints
    scores: Floats  # 0 marks a top-up


class _Room(NamedTuple):
    """One thread's scratch. The scores in it are 0 between profiles, and fill whole vectors."""

    totals: Floats  # of each item
    moved: Floats  # the same side by side, where they are few
    names: Ints  # the items of `moved`
    peaks: Floats

    @staticmethod
    def of(width: int) -> "_Room":
        few = width // 8 // _LANES * _LANES
        totals, moved = np.zeros(-(-width // _LANES) * _LANES, np.float32), np.zeros(few, np.float32)
        return _Room(totals, moved, np.empty(few, np.int32), np.empty(_LANES, np.float32))


def top_n(
    n: int,
    seen: Rows,
    dense: Floats | None = None,
    dense_items: Ints | None = None,
    inputs: Rows | None = None,
    weights: Rows | None = None,
    allowed: Mask | None = None,
    top_up: Ints | None = None,
) -> Top:
    """List each profile's best `n` allowed, unseen items by dense + inputs · weights.

    Positive scores come first, then the items of `top_up` that score 0, then negative scores.
    """
    height = seen.height
    top = Top(np.empty((height, n), np.int32), np.empty((height, n), np.float32))
    parts = (
        _NO_DENSE if dense is None else for_kernel(dense, np.float32),
        _NO_ITEMS if dense_items is None else dense_items,
        _NO_ROWS if inputs is None else inputs,
        _NO_ROWS if weights is None else weights,
        seen,
        _NO_MASK if allowed is None else allowed,
        _NO_ITEMS if top_up is None else top_up,
    )

    def scratch() -> tuple[_Room, BestLists]:
        return _Room.of(seen.width), one_list(n)

    if height == 1:
        _list_best(*parts, 0, 1, *top, *scratch())
        return top
    work = np.arange(height + 1) * (parts[0].shape[1] // 4 + 20 * n)
    if inputs is not None and weights is not None:
        work += inputs.indptr * (weights.size // max(weights.height, 1) + 1)
    spans = pool.balanced(work, min(_BLOCK_UPDATES, max(work[-1] / (4 * pool.threads()), _BLOCK_UPDATES / 16)))
    pool.run(lambda start, stop, *own: _list_best(*parts, start, stop, *top, *own), spans, scratch=scratch)
    return top


@helper
def _add_scores(dense: FloatMatrix, dense_items: Ints, inputs: Rows, weights: Rows, row: int, totals: Floats) -> int:
    """Add one profile's scores to `totals`, and return the number of additions."""
    work = dense.shape[1]
    if len(dense_items):
        for at in range(work):
            totals[np.uint32(dense_items[at])] += dense[row, at]
    else:
        for at in range(work):
            totals[at] += dense[row, at]
    if len(inputs.indptr) > 1:
        work += add_products(inputs, weights, row, totals)
    return work


@helper
def _retrace(dense_items: Ints, inputs: Rows, weights: Rows, row: int, room: _Room) -> int:
    """Move the totals that one profile added to into `moved`, and count them. An item that recurs then has 0."""
    totals, moved, names = room.totals, room.moved, room.names
    count: Any = np.uint64(0)
    for place in range(len(dense_items)):
        item = np.uint32(dense_items[place])
        moved[count], names[count], totals[item] = totals[item], item, 0
        count += np.uint64(1)
    if len(inputs.indptr) > 1:
        for entry in range(inputs.indptr[row], inputs.indptr[row + 1]):
            source = inputs.indices[entry]
            if source >= len(weights.indptr) - 1:  # `add_products` leaves it out too
                continue
            for at in range(np.uint64(weights.indptr[source]), np.uint64(weights.indptr[source + 1])):
                item = np.uint32(weights.indices[at])
                moved[count], names[count], totals[item] = totals[item], item, 0
                count += np.uint64(1)
    return np.int64(count)  # type: ignore[return-value]


@inline
def _sure_floor(scores: Floats, count: int, n: int, peaks: Floats) -> np.float32:
    """Return a positive score that n reach, or else −∞: the n-th largest of the peaks of a vector's lanes."""
    highest = simd.zeros(scores, _LANES)
    for start in range(0, count, _LANES):
        highest = simd.larger(highest, simd.load(scores, start, _LANES))
    simd.store(peaks, 0, highest)
    floor = np.float32(0)
    for lane in range(_LANES):
        floor = max(floor, peaks[lane] if simd.count_bits(simd.at_least(highest, peaks[lane])) >= n else np.float32(0))
    return floor if floor > 0 else np.float32(-np.inf)


@helper
def _collect(
    dense_items: Ints, inputs: Rows, weights: Rows, row: int, sweep: bool, allowed: Mask, room: _Room, best: BestLists
) -> None:
    """Offer every total and reset it, by a sweep of the catalogue or by retracing the additions."""
    scores = room.totals if sweep else room.moved
    count = len(scores) if sweep else _retrace(dense_items, inputs, weights, row, room)
    if not len(allowed) and best.keep <= _LANES:
        best.floors[0] = max(best.floors[0], _sure_floor(scores, count, best.keep, room.peaks))
    for start in range(0, count, _LANES):
        passed = simd.at_least(simd.load(scores, start, _LANES), best.floors[0])
        while passed:
            at = start + simd.lowest_bit(passed)
            passed &= passed - 1
            score, item = scores[np.uint64(at)], at if sweep else np.int64(room.names[np.uint64(at)])
            if score != 0 and (len(allowed) == 0 or allowed[np.uint64(item)]):
                offer(best, ONLY, pack(score, item))
        simd.store(scores, start, simd.zeros(scores, _LANES))


@inline
def _mark(seen: Rows, row: int, totals: Floats, value: float) -> None:
    for at in range(seen.indptr[row], seen.indptr[row + 1]):
        totals[np.uint32(seen.indices[at])] = value


@kernel
def _list_best(
    dense: FloatMatrix,
    dense_items: Ints,
    inputs: Rows,
    weights: Rows,
    seen: Rows,
    allowed: Mask,
    top_up: Ints,
    start: int,
    stop: int,
    items: IntMatrix,
    scores: FloatMatrix,
    room: _Room,
    best: BestLists,
) -> None:
    n, keys, totals = items.shape[1], best.keys, room.totals
    unnamed = dense.shape[1] > len(dense_items)
    for row in range(start, stop):
        best.ends[0], best.least[0], best.floors[0] = 0, NO_KEY, -np.inf
        sweep = _add_scores(dense, dense_items, inputs, weights, row, totals) > len(room.names) or unnamed
        _mark(seen, row, totals, np.nan)  # fails every comparison
        _collect(dense_items, inputs, weights, row, sweep, allowed, room, best)
        if best.ends[0] > n + _FEW_SPARE:
            trim(best, ONLY)
        sort_best_first(keys, best.starts[0], best.ends[0])
        found, taken = min(best.ends[0], n), 0
        while taken < found and keys[taken] > 0:
            items[row, taken], scores[row, taken] = index_of(keys[taken]), score_of(keys[taken])
            taken += 1
        place = taken
        if place < n:  # rare, so add the scores again to see which items have none
            _add_scores(dense, dense_items, inputs, weights, row, totals)
            _mark(seen, row, totals, np.nan)
            for at in range(len(top_up)):
                if (len(allowed) == 0 or allowed[np.uint32(top_up[at])]) and totals[top_up[at]] == 0:
                    items[row, place], scores[row, place] = top_up[at], 0
                    place += 1
                    if place == n:
                        break
            best.floors[0] = np.inf
            _collect(dense_items, inputs, weights, row, sweep, allowed, room, best)
        while place < n:
            items[row, place] = index_of(keys[taken]) if taken < found else -1
            scores[row, place] = score_of(keys[taken]) if taken < found else 0
            place, taken = place + 1, taken + 1
        _mark(seen, row, totals, 0.0)


def sparse_terms(inputs: Rows, weights: Rows, rows: Ints, items: Ints) -> Rows:
    """Split (inputs · weights)[row, item] into one term per entry of the row of inputs, for each pair."""
    indptr = starts_of(inputs.indptr[rows + 1] - inputs.indptr[rows])
    terms = Rows(indptr, np.empty(indptr[-1], np.int32), np.zeros(indptr[-1], np.float32), inputs.width)

    def work(start: int, stop: int, pair_of: Longs) -> None:
        _find_terms(inputs, weights, rows, items, start, stop, pair_of, terms)

    pool.run(work, terms.blocks(), scratch=lambda: (np.zeros(weights.width, np.int64),))
    return terms


@kernel
def _find_terms(
    inputs: Rows, weights: Rows, rows: Ints, items: Ints, start: int, stop: int, pair_of: Longs, terms: Rows
) -> None:
    while start < stop:
        # One walk over a profile's weights serves all its consecutive pairs.
        row, end = rows[start], start
        while end < stop and rows[end] == row and pair_of[items[end]] == 0:
            pair_of[items[end]] = end + 1
            end += 1
        first = inputs.indptr[row]
        for place in range(inputs.indptr[row + 1] - first):
            source = inputs.indices[first + place]
            for pair in range(start, end):
                terms.indices[terms.indptr[pair] + place] = source
            for at in range(np.uint64(weights.indptr[source]), np.uint64(weights.indptr[source + 1])):
                pair = pair_of[np.uint32(weights.indices[at])]
                if pair:
                    terms.values[terms.indptr[pair - 1] + place] += inputs.values[first + place] * weights.values[at]
        for pair in range(start, end):
            pair_of[items[pair]] = 0
        start = end
