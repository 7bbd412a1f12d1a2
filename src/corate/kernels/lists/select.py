"""Keep the best few of many scores.

A score and its index are packed into one integer key, so a single comparison orders by score and
breaks ties by the lower index. A list gathers keys above a floor; when it is full, a selection keeps
the best and raises the floor. That is several times cheaper than a heap.
"""

from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.kernels import simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.rows import Rows, starts_of

_INDEX = 0x7FFFFFFF
# The number of the list in `one_list`. A helper is compiled again for each Python constant, but not for NumPy's.
ONLY: Any = np.int64(0)
NO_KEY = np.iinfo(np.int64).min
# The floor that admits every positive score.
POSITIVE = np.finfo(np.float32).tiny


@inline
def pack(score: np.float32, index: Any) -> Any:
    bits = np.int64(simd.float_bits(score))
    return ((bits ^ ((bits >> 31) & _INDEX)) << 32) | (_INDEX - np.int64(index))


@inline
def score_of(key: int) -> np.float32:
    bits = key >> 32
    return simd.bits_float(np.int32(bits ^ ((bits >> 31) & _INDEX)))


@inline
def index_of(key: int) -> int:
    return _INDEX - (key & _INDEX)


def unpack(keys: Longs) -> tuple[Ints, Floats]:
    """Return the indices and scores of keys whose scores are positive."""
    return (_INDEX - (keys & _INDEX)).astype(np.int32), (keys >> 32).astype(np.int32).view(np.float32)


def pack_all(indices: Ints, scores: Floats) -> Longs:
    """Return the keys of scores that are positive or 0."""
    return (scores.view(np.int32).astype(np.int64) << 32) | (_INDEX - indices)


@helper
def keep_best(keys: Longs, start: int, stop: int, keep: int) -> None:
    """Move the `keep` largest of keys[start:stop] to its front, with the least of them last."""
    low, high, wanted = start, stop - 1, start + keep - 1
    while low < high:
        first, middle, last = keys[low], keys[(low + high) >> 1], keys[high]
        pivot = max(min(first, middle), min(max(first, middle), last))
        keys[low if pivot == first else (low + high) >> 1 if pivot == middle else high] = last
        split = np.uint64(low)
        for at in range(np.uint64(low), np.uint64(high)):  # no branch to mispredict
            key = keys[at]
            keys[at] = keys[split]
            keys[split] = key
            split += np.uint64(key > pivot)
        keys[high] = keys[split]
        keys[split] = pivot
        place: Any = np.int64(split)
        if place >= wanted:
            high = place - 1
        if place <= wanted:
            low = place + 1


@helper
def sort_best_first(keys: Longs, start: int, stop: int) -> None:
    """Shell sort: lists here are short, and it compiles in no time."""
    gap = stop - start
    while gap > 1:
        gap = 1 if gap < 16 else (gap * 3 // 8) | 1
        for at in range(start + gap, stop):
            key, hole = keys[at], at
            while hole - gap >= start and keys[hole - gap] < key:
                keys[hole] = keys[hole - gap]
                hole -= gap
            keys[hole] = key


class BestLists(NamedTuple):
    """Many lists, each to hold the best `keep` keys offered to it. List i is keys[starts[i]:ends[i]]."""

    keys: Longs
    starts: Longs
    ends: Longs
    least: Longs  # a key must beat this
    floors: Floats  # the score of `least`, for a quick test; padded so that a vector can be read anywhere
    keep: int

    @staticmethod
    def of(room: np.ndarray, keep: int) -> "BestLists":
        """Make lists of positive scores. Each one's room exceeds `keep`, or the number of offers it will get."""
        starts = starts_of(room)
        floors = np.full(len(room) + 2 * simd.WIDTH, POSITIVE)
        return BestLists(
            np.empty(starts[-1], np.int64), starts, starts[:-1].copy(), np.zeros_like(starts), floors, keep
        )

    def get(self, number: int) -> Longs:
        return self.keys[self.starts[number] : self.ends[number]]


@inline
def offer(lists: BestLists, number: int, key: int) -> None:
    own = np.uint64(number)
    if key > lists.least[own]:
        end = lists.ends[own]
        lists.keys[np.uint64(end)] = key
        lists.ends[own] = end + 1
        if end + 1 == lists.starts[own + np.uint64(1)]:
            trim(lists, number)


@inline
def trim(lists: BestLists, number: int) -> None:
    """Cut a list down to its best `keep`."""
    start = lists.starts[number]
    if lists.ends[number] > start + lists.keep:
        keep_best(lists.keys, start, lists.ends[number], lists.keep)
        lists.ends[number] = start + lists.keep
        lists.least[number] = lists.keys[start + lists.keep - 1]
        lists.floors[number] = score_of(lists.least[number])


def one_list(keep: int) -> BestLists:
    """Make a list that must be cleared before each use."""
    room, ends, least = 2 * keep + 8, np.empty(1, np.int64), np.empty(1, np.int64)
    return BestLists(np.empty(room, np.int64), np.array([0, room]), ends, least, np.empty(1, np.float32), keep)


@inline
def clear(best: BestLists) -> None:
    best.ends[0], best.least[0], best.floors[0] = 0, 0, POSITIVE


@inline
def consider(best: BestLists, score: np.float32, index: Any) -> None:
    if score >= best.floors[0]:
        offer(best, ONLY, pack(score, index))


@helper
def finish(best: BestLists, chosen: Ints) -> int:
    """Write the list's indices into `chosen`, best first, and return how many there are."""
    trim(best, ONLY)
    sort_best_first(best.keys, best.starts[0], best.ends[0])
    for place in range(best.ends[0]):
        chosen[place] = index_of(best.keys[place])
    return best.ends[0]


@kernel
def sort_lists(lists: BestLists) -> None:
    for number in range(len(lists.ends)):
        sort_best_first(lists.keys, lists.starts[number], lists.ends[number])


@kernel
def offer_all(rows: Rows, lists: BestLists) -> None:
    for row in range(len(rows.indptr) - 1):
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            offer(lists, row, pack(rows.values[at], rows.indices[at]))
        trim(lists, row)
