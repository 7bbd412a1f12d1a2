"""The kernel that picks each history's candidates, by a fixed mix of cheap scores."""

from typing import Any, NamedTuple

import numpy as np

from corate.arrays import FloatMatrix, Floats, Ints, Mask
from corate.kernels import simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.lists.select import BestLists, clear, consider, finish
from corate.kernels.products import fetch_entries
from corate.kernels.rows import Rows
from corate.kernels.signals.history import WeightedHistories

# The parts of a candidate's first score, each from 0 to 1. The first three are shares of the history's best.
LINEAR, LINKED, OWN, POPULAR, PROPOSED = range(5)
MIXED_PARTS = 5
RAW_LINEAR, PARTS = 5, 6
# An item's sums are its first three parts, and how often it was added to.
_VISITS, SUMS = 3, 4
_HIDDEN = np.float32(-np.inf)  # as visits
_AHEAD = 2
_ZERO, _ONE = np.float32(0), np.float32(1)
_FAINT = np.float32(0.02)
_LEAST = np.float32(1e-9)


class Linear(NamedTuple):
    """Scores that are dense + inputs · weights."""

    dense: FloatMatrix
    dense_items: Ints
    inputs: Rows
    weights: Rows


class Sources(NamedTuple):
    """What leads to candidates. Each table ends in a row for any item that the fit did not know."""

    links: Rows
    hops: Rows
    alike: Rows
    popularity: Floats
    order: Ints  # by falling popularity


class ItemSums(NamedTuple):
    """One history's sums for each item. They are left as they were found: all zeros."""

    sums: FloatMatrix  # items × SUMS
    proposed: Floats
    touched: Ints
    per_best: Floats


@inline
def _add(sums: FloatMatrix, touched: Ints, count: Any, item: int, part: Any, value: np.float32) -> Any:
    """Return the new number of touched items."""
    own = np.uint32(item)
    visits = sums[own, _VISITS]
    touched[np.uint64(count)] = item
    sums[own, _VISITS] = visits + _ONE
    sums[own, np.uint32(part)] += value
    return count + (visits == 0)


@inline
def _add_row(
    sums: FloatMatrix, touched: Ints, count: Any, table: Rows, source: int, part: Any, weight: np.float32
) -> Any:
    for at in range(np.uint64(table.indptr[source]), np.uint64(table.indptr[source + 1])):
        count = _add(sums, touched, count, table.indices[at], part, weight * table.values[at])
    return count


@helper
def _gather(histories: WeightedHistories, linear: Linear, sources: Sources, row: int, tally: ItemSums) -> Any:
    """Add up one history's linear scores, links and own items, and return the number of touched items."""
    sums, _, touched, per_best = tally
    # NumPy's integers, since a helper is compiled again for each Python constant.
    count, linear_part, linked_part, own_part = np.int64(0), np.int64(LINEAR), np.int64(LINKED), np.int64(OWN)
    for place in range(len(linear.dense_items)):
        count = _add(sums, touched, count, linear.dense_items[place], linear_part, linear.dense[row, place])
    for at in range(linear.inputs.indptr[row], linear.inputs.indptr[row + 1]):
        source, weight = linear.inputs.indices[at], linear.inputs.values[at]
        count = _add_row(sums, touched, count, linear.weights, source, linear_part, weight)

    n_weightings = histories.weights.shape[1]
    for at in range(histories.starts[row], histories.stops[row]):
        freshness = 0.2 + 1 / (1 + 0.7 * histories.ages[at] + 0.05 * histories.steps_back[at])
        is_against = histories.weights[at, 0] < 0
        count = _add(
            sums, touched, count, histories.items[at], own_part, np.float32(_LEAST if is_against else freshness)
        )
        if at < histories.recent[row]:
            continue
        coming = np.int64(histories.fitted_items[min(at + _AHEAD, len(histories.items) - 1)])
        fetch_entries(sources.links, coming)
        fetch_entries(sources.hops, coming)
        fetch_entries(sources.alike, coming)
        weight = _ZERO
        for column in range(n_weightings):
            weight += histories.weights[at, column] * histories.scales[row, column]
        if abs(weight) > _FAINT * n_weightings:
            source = histories.fitted_items[at]
            count = _add_row(sums, touched, count, sources.links, source, linked_part, weight)
            count = _add_row(sums, touched, count, sources.hops, source, linked_part, weight)
            count = _add_row(sums, touched, count, sources.alike, source, linked_part, weight)

    linear_best = linked_best = own_best = _LEAST
    for at in range(count):
        other = np.uint32(touched[at])
        own_best = max(own_best, sums[other, OWN])
        if sums[other, OWN] == 0:
            linear_best = max(linear_best, abs(sums[other, LINEAR]))
            linked_best = max(linked_best, abs(sums[other, LINKED]))
    per_best[LINEAR] = 1 / linear_best
    per_best[LINKED] = 1 / linked_best
    per_best[OWN] = 1 / own_best
    return count


@inline
def _share(total: np.float32, per_best: np.float32) -> np.float32:
    return min(max(total * per_best, _ZERO), _ONE)


@kernel
def pick(
    histories: WeightedHistories,
    linear: Linear,
    sources: Sources,
    proposals: Rows,
    mix: Floats,
    hidden: Rows,
    allowed: Mask,
    given: bool,
    candidates: Rows,
    parts: FloatMatrix,
    best: BestLists,
    tally: ItemSums,
) -> None:
    """Fill each row of `candidates` with its best open items, unless they are `given`, and set their `parts`.

    `proposals` is several tables, one below another, each with a row for each history.
    """
    sums, proposed, touched, per_best = tally
    height, unknown = len(histories.starts), np.uint32(len(sources.popularity) - 1)
    for row in range(height):
        first, last = candidates.indptr[row], candidates.indptr[row + 1]
        count = _gather(histories, linear, sources, row, tally)
        for own in range(row, len(proposals.indptr) - 1, height):
            for at in range(proposals.indptr[own], proposals.indptr[own + 1]):
                count = _add(sums, touched, count, proposals.indices[at], np.int64(OWN), _ZERO)
                proposed[proposals.indices[at]] += proposals.values[at]
        per_linear, per_linked, per_own = per_best[LINEAR], per_best[LINKED], per_best[OWN]

        if not given:
            for at in range(hidden.indptr[row], hidden.indptr[row + 1]):
                count = _add(sums, touched, count, hidden.indices[at], np.int64(_VISITS), _HIDDEN)
            missing = last - first
            for place in range(len(sources.order)):  # no less popular item can get in without other evidence
                item = sources.order[place]
                if (len(allowed) == 0 or allowed[np.uint32(item)]) and sums[item, _VISITS] >= 0:
                    count = _add(sums, touched, count, item, np.int64(OWN), _ZERO)
                    missing -= 1
                    if missing <= 0:
                        break
            clear(best)
            for at in range(count):
                other = np.uint32(touched[at])
                score = mix[LINEAR] * _share(sums[other, LINEAR], per_linear)
                score += mix[LINKED] * _share(sums[other, LINKED], per_linked)
                score += mix[OWN] * np.sqrt(sums[other, OWN] * per_own)
                score += mix[POPULAR] * sources.popularity[min(other, unknown)]
                score += mix[PROPOSED] * _share(proposed[other], _ONE)
                if score >= best.floors[0] and sums[other, _VISITS] > 0 and (len(allowed) == 0 or allowed[other]):
                    consider(best, score, np.int64(other))
            last = first + finish(best, candidates.indices[first:last])

        for at in range(first, last):
            item = candidates.indices[at]
            parts[at, LINEAR] = _share(sums[item, LINEAR], per_linear)
            parts[at, LINKED] = _share(sums[item, LINKED], per_linked)
            parts[at, OWN] = np.sqrt(sums[item, OWN] * per_own)
            parts[at, POPULAR] = sources.popularity[min(np.uint32(item), unknown)]
            parts[at, PROPOSED] = _share(proposed[item], _ONE)
            parts[at, RAW_LINEAR] = sums[item, LINEAR]
        for at in range(count):
            simd.store(sums, touched[at] * SUMS, simd.zeros(sums, SUMS))
            proposed[touched[at]] = 0
