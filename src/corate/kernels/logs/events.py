"""Kernels that put each user's events in order, and merge them into one entry for each item.

A column that the events lack is passed as an empty array.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.kernels.jit import helper, kernel

# A pair's value in the aggregate, where the user only showed interest in the item or turned against it.
INTEREST, AGAINST = 0.5, -1.0
LATEST, TOTAL, ONCE = range(3)  # what becomes of a pair's values
IS_GOAL, IS_INTEREST, IS_AGAINST = range(3)

_FEW = 40  # keys that are quicker sorted by insertion
_DIGITS = 256
_TICKS = 2.0**20  # in a second, so that fractions of one still order events
_LARGEST = float(np.finfo(np.float32).max)


class Sorter(NamedTuple):
    """Room for sorting one user's events."""

    keys: Longs
    order: Ints
    spare: Ints
    counts: Ints

    @staticmethod
    def of(indptr: Longs, start: int, stop: int) -> "Sorter":
        """Make room for the longest of some users' histories."""
        longest = indptr[stop] - indptr[start] if stop - start <= 1 else np.diff(indptr[start : stop + 1]).max()
        keys, order, spare = np.empty(longest, np.int64), np.empty(longest, np.int32), np.empty(longest, np.int32)
        return Sorter(keys, order, spare, np.empty(_DIGITS, np.int32))


@helper
def _sort(sorter: Sorter, size: int) -> bool:
    """Fill `order` with the places of the keys in rising order, keeping ties in place. Say whether any moved."""
    keys, order, spare, counts = sorter
    unsorted, least = False, keys[0] if size else 0
    for at in range(size):
        order[at], least = at, min(least, keys[at])
    for at in range(1, size):
        unsorted |= keys[at] < keys[at - 1]
    if not unsorted:
        return False
    if size <= _FEW:
        for at in range(1, size):
            hole = at
            while hole and keys[np.uint32(order[hole - 1])] > keys[at]:
                order[hole] = order[hole - 1]
                hole -= 1
            order[hole] = at
        return True
    differing, shift = 0, 0
    for at in range(size):
        keys[at] -= least
        differing |= keys[at]
    while differing > 0:  # a radix sort, by only the bits that differ
        while not differing & 1:
            differing, shift = differing >> 1, shift + 1
        for digit in range(_DIGITS):
            counts[digit] = 0
        for at in range(size):
            counts[np.uint8(keys[at] >> shift)] += 1
            spare[at] = order[at]
        before = 0
        for digit in range(_DIGITS):
            counts[digit], before = before, before + counts[digit]
        for at in range(size):
            byte = np.uint8(keys[np.uint32(spare[at])] >> shift)
            order[np.uint32(counts[byte])] = spare[at]
            counts[byte] += 1
        differing, shift = differing >> 8, shift + 8
    return True


@helper
def _rearrange(sorter: Sorter, first: int, size: int, column: Ints) -> None:
    for at in range(size):
        sorter.spare[at] = column[np.uint64(first + sorter.order[at])]
    for at in range(size):
        column[np.uint64(first + at)] = sorter.spare[at]


def put_in_order(
    indptr: Longs, seconds: Doubles, baskets: Ints, start: int, stop: int, rows: Ints, items: Ints, times: Longs
) -> None:
    """Sort each user's `rows` of a table, and their `items`, by time. A basket then stands where its first row does."""
    sorter = Sorter.of(indptr, start, stop)
    if len(seconds):
        _order_by_time(indptr, seconds, start, stop, rows, items, times, sorter)
    if len(baskets):
        _join_baskets(indptr, baskets, start, stop, rows, items, sorter)
        if len(seconds):
            own = slice(indptr[start], indptr[stop])
            times[own] = np.floor(seconds[rows[own]])


@kernel
def _order_by_time(
    indptr: Longs, seconds: Doubles, start: int, stop: int, rows: Ints, items: Ints, times: Longs, sorter: Sorter
) -> None:
    for user in range(start, stop):
        first, size = indptr[user], indptr[user + 1] - indptr[user]
        for at in range(size):
            sorter.keys[at] = seconds[np.uint32(rows[first + at])] * _TICKS
        if _sort(sorter, size):
            _rearrange(sorter, first, size, rows)
            _rearrange(sorter, first, size, items)
        for at in range(first, first + size):
            times[at] = np.floor(seconds[np.uint32(rows[at])])


@kernel
def _join_baskets(indptr: Longs, baskets: Ints, start: int, stop: int, rows: Ints, items: Ints, sorter: Sorter) -> None:
    keys, order = sorter.keys, sorter.order
    for user in range(start, stop):
        first, size = indptr[user], indptr[user + 1] - indptr[user]
        for at in range(size):
            keys[at] = baskets[np.uint32(rows[first + at])]
        if _sort(sorter, size):
            basket = opening = 0
            for at in range(size):
                if not at or keys[order[at]] != basket:
                    basket, opening = keys[order[at]], order[at]
                keys[order[at]] = opening
            if _sort(sorter, size):
                _rearrange(sorter, first, size, rows)
                _rearrange(sorter, first, size, items)


def order_by_item(indptr: Longs, items: Ints, start: int, stop: int, positions: Longs) -> None:
    _order_by_item(indptr, items, start, stop, positions, Sorter.of(indptr, start, stop))


@kernel
def _order_by_item(indptr: Longs, items: Ints, start: int, stop: int, positions: Longs, sorter: Sorter) -> None:
    for user in range(start, stop):
        first, size = indptr[user], indptr[user + 1] - indptr[user]
        for at in range(size):
            sorter.keys[at] = items[first + at]
        _sort(sorter, size)
        for at in range(size):
            positions[first + at] = first + sorter.order[at]


class Merging(NamedTuple):
    """Events, and how to merge those of one user and item."""

    indptr: Longs
    items: Ints
    values: Floats
    kinds: NDArray[np.uint8]
    roles: NDArray[np.uint8]  # of each kind
    rule: int
    timed: bool


@helper
def _merged(events: Merging, first: int, order: Ints, start: Any, stop: Any) -> float:
    """Return the value of one pair, whose events are at first + order[start:stop]."""
    latest, goals, against, turned = np.nan, 0.0, 0.0, False
    for place in range(start, stop):
        at = first + order[place]
        value = events.values[at] if len(events.values) and events.rule != ONCE else 1.0
        role = events.roles[events.kinds[at]] if len(events.kinds) and events.rule != LATEST else IS_GOAL
        if role == IS_AGAINST:
            against, turned = against + value, True
        elif role == IS_GOAL and value == value:  # seeing an item again does not undo its rating
            goals, latest, turned = goals + value, value, False
    if events.rule == LATEST:
        return latest
    if against and against >= goals and (turned or not events.timed):
        return AGAINST
    if latest != latest:
        return INTEREST
    if events.rule == ONCE:
        return 1.0
    total = min(goals - against if goals > against else latest, _LARGEST)
    return max(total, 1.0) if len(events.kinds) else total


def merge(events: Merging, start: int, stop: int, lengths: Longs, items: Ints, values: Floats) -> int:
    """Write some users' pairs from the position of their first event on, and return the position after the last."""
    return _merge(events, start, stop, lengths, items, values, Sorter.of(events.indptr, start, stop))


@kernel
def _merge(events: Merging, start: int, stop: int, lengths: Longs, items: Ints, values: Floats, sorter: Sorter) -> int:
    order, to = sorter.order, events.indptr[start]
    plain = len(events.values) > 0 and not len(events.kinds) and events.rule != ONCE
    for user in range(start, stop):
        first, size = events.indptr[user], events.indptr[user + 1] - events.indptr[user]
        for at in range(size):
            sorter.keys[at] = events.items[np.uint64(first + at)]
        _sort(sorter, size)
        place, opening = np.int64(0), to
        while place < size:
            item, end = events.items[np.uint64(first + order[place])], place + 1
            while end < size and events.items[np.uint64(first + order[end])] == item:
                end += 1
            items[to] = item
            if plain and end == place + 1:
                values[to] = events.values[first + order[place]]
            else:
                values[to] = _merged(events, first, order, place, end)
            place, to = end, to + 1
        lengths[user] = to - opening
    return to


@kernel
def count_repeats(
    indptr: Longs, items: Ints, baskets: Ints, start: int, stop: int, last_step: Longs
) -> tuple[int, int]:
    """Count the events of an item that their user had in an earlier step, and the users who have such an event.

    `last_step` starts as -1 for each item.
    """
    repeats = repeaters = 0
    for user in range(start, stop):
        earlier_repeats = repeats
        step = first = indptr[user]
        for at in range(first, indptr[user + 1]):
            if not len(baskets) or baskets[at] != baskets[step]:
                step = at
            item = np.uint32(items[at])
            repeats += first <= last_step[item] < step
            last_step[item] = step
        repeaters += repeats > earlier_repeats
    return repeats, repeaters
