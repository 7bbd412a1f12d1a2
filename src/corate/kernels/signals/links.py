"""Kernels that count which items occur near which in users' histories."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import FloatCube, FloatMatrix, Floats, IntMatrix, Ints, Longs
from corate.kernels import simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.lists.select import BestLists, clear, consider, finish
from corate.kernels.products import LINE
from corate.kernels.rows import Rows

CHANNELS = 8
REACH = 128  # events; a wholesale order must not take time by its square
# The last two channels go by time. The others go by steps and by the kind of the other event.
CLOSE, LATELY = 6, 7
_BY_CLOSENESS, _BY_RECENCY = np.eye(CHANNELS, dtype=np.float32)[[CLOSE, LATELY]]


class LinkEvents(NamedTuple):
    """Events as the counting reads them."""

    indptr: Longs
    items: Ints
    weights: Floats
    steps: Ints
    classes: NDArray[np.uint8]
    moments: Floats  # times, in the unit at which closeness halves
    recency: Floats


class Occurrences(NamedTuple):
    """For each item, the users and the positions of its events."""

    indptr: Longs
    users: Ints
    positions: Ints


@inline
def _add_window(
    log: LinkEvents, user: int, own: int, window: int, by_step: FloatCube, sums: FloatMatrix, touched: Ints, count: Any
) -> Any:
    """Add the events around one, and return the new number of touched items."""
    furthest = by_step.shape[1] // 2
    close, lately = simd.load(_BY_CLOSENESS, 0, CHANNELS), simd.load(_BY_RECENCY, 0, CHANNELS)
    for at in range(max(log.indptr[user], own - window), min(log.indptr[user + 1], own + window + 1)):
        other = np.uint64(at)
        item, weight = np.int64(log.items[other]), log.weights[own] * log.weights[other]
        ahead = min(max(log.steps[other] - log.steps[own], -furthest), furthest) + furthest
        shares = simd.load(by_step, (log.classes[other] * by_step.shape[1] + ahead) * CHANNELS, CHANNELS)
        shares += close * (np.float32(1) / (np.float32(1) + abs(log.moments[other] - log.moments[own])))
        shares += lately * log.recency[other]
        touched[np.uint64(count)] = item
        count += sums[np.uint64(item), 0] == 0
        simd.store(sums, item * CHANNELS, simd.load(sums, item * CHANNELS, CHANNELS) + shares * weight)
    return count


@kernel
def count_links(
    log: LinkEvents,
    occurrences: Occurrences,
    window: int,
    by_step: FloatCube,
    mix: Floats,
    norms: Floats,
    start: int,
    stop: int,
    chosen: IntMatrix,
    values: FloatCube,
    best: BestLists,
    sums: FloatMatrix,
    touched: Ints,
) -> None:
    """Keep each item's strongest links, by Σ mix · sums · norms.

    `by_step` is classes × steps ahead × CHANNELS. Its channel 0 and the weights must be above 0.
    """
    for item in range(start, stop):
        count = np.int64(0)
        for at in range(occurrences.indptr[item], occurrences.indptr[item + 1]):
            ahead = max(occurrences.positions[min(at + 2, len(occurrences.positions) - 1)] - window, 0)
            for line in range(ahead, ahead + 2 * window + LINE, LINE):
                simd.prefetch(log.items, line)
                simd.prefetch(log.weights, line)
                simd.prefetch(log.steps, line)
                simd.prefetch(log.moments, line)
                simd.prefetch(log.recency, line)
            user, own = occurrences.users[at], occurrences.positions[at]
            count = _add_window(log, user, own, window, by_step, sums, touched, count)
        clear(best)
        for at in range(count):
            other = touched[at]
            if other != item:
                found = simd.load(sums, other * CHANNELS, CHANNELS)
                consider(best, simd.total(found * simd.load(mix, 0, CHANNELS)) * norms[other], np.int64(other))
        for place in range(finish(best, chosen[item - start])):
            other = chosen[item - start, place]
            for channel in range(CHANNELS):
                values[item - start, place, channel] = sums[other, channel] * norms[other] * norms[item]
        for at in range(count):
            simd.store(sums, touched[at] * CHANNELS, simd.zeros(sums, CHANNELS))


@helper
def keep_best(
    item: int, count: Any, chosen: Ints, values: Floats, best: BestLists, sums: Floats, touched: Ints
) -> None:
    """Write out the other items with the largest positive sums, and clear the sums."""
    clear(best)
    for at in range(count):
        if touched[at] != item:
            consider(best, sums[touched[at]], np.int64(touched[at]))
    for place in range(finish(best, chosen)):
        values[place] = sums[chosen[place]]
    for at in range(count):
        sums[touched[at]] = 0


@kernel
def best_products(
    left: Rows,
    right: Rows,
    first: int,
    start: int,
    chosen: IntMatrix,
    values: FloatMatrix,
    best: BestLists,
    sums: Floats,
    touched: Ints,
) -> None:
    for item in range(start, start + len(chosen)):
        count = np.int64(0)
        for one in range(left.indptr[item], min(left.indptr[item] + first, left.indptr[item + 1])):
            middle = left.indices[one]
            for two in range(right.indptr[middle], min(right.indptr[middle] + first, right.indptr[middle + 1])):
                other = np.uint32(right.indices[two])
                touched[count] = other
                count += sums[other] == 0
                sums[other] += left.values[one] * right.values[two] + np.float32(1e-20)
        keep_best(item, count, chosen[item - start], values[item - start], best, sums, touched)


@kernel
def associate(
    indptr: Longs,
    items: Ints,
    steps: Ints,
    occurrences: Occurrences,
    reach: int,
    doubted: int,
    shares: Floats,
    start: int,
    chosen: IntMatrix,
    values: FloatMatrix,
    best: BestLists,
    sums: Floats,
    touched: Ints,
    counted_for: Ints,
) -> None:
    """Count the users who have another item within `reach` steps of one, less `doubted`, and keep the best by G."""
    for item in range(start, start + len(chosen)):
        count, total = np.int64(0), 0
        for at in range(occurrences.indptr[item], occurrences.indptr[item + 1]):
            user, own = occurrences.users[at], occurrences.positions[at]
            first, last = own, min(own + REACH, indptr[user + 1])
            while first > max(own - REACH, indptr[user]) and steps[own] - steps[first - 1] <= reach:
                first -= 1
            for event in range(first, last):
                other = items[event]
                if steps[event] - steps[own] > reach:
                    break
                if other != item and (sums[other] == 0 or counted_for[other] != user):
                    touched[count] = other
                    count += sums[other] == 0
                    sums[other] += 1
                    counted_for[other], total = user, total + 1
        for at in range(count):
            other = touched[at]
            seen, expected = sums[other] - doubted, total * shares[other]
            sums[other] = seen * np.log(seen / expected) - (seen - expected) if seen > expected else 0
        keep_best(item, count, chosen[item - start], values[item - start], best, sums, touched)
