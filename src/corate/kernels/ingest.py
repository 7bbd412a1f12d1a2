"""Kernels that turn rows in any order into sparse rows."""

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.kernels import pool
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows, starts_of

_BLOCK = 1 << 19


def _shares(count: int, least: int) -> list[pool.Block]:
    """Cut 0..count into one block for each thread, where each needs a table of `least` entries."""
    return pool.blocks(count, max(count // pool.threads() + 1, least, _BLOCK))


def tally(keys: Ints, size: int) -> Longs:
    """Count each key, in a row for each thread's share of them."""
    spans = _shares(len(keys), size)
    counts = np.zeros((len(spans), size), np.int64)
    pool.run(lambda part, _: _count(keys[slice(*spans[part])], counts[part]), pool.blocks(len(spans), 1))
    return counts


def renumber(keys: Ints, numbers: Ints) -> None:
    """Replace each key by `numbers[key]`, in place."""
    pool.run(lambda start, stop: _look_up(numbers, keys[start:stop], keys[start:stop]), pool.blocks(len(keys), _BLOCK))


def gather(values: np.ndarray, places: Ints, out: np.ndarray) -> np.ndarray:
    """Fill `out`, which may share the memory of `places`, with `values[places]`."""
    same = np.int32 if values.itemsize == 4 else np.int64
    table, into = values.view(same), out.view(same)
    pool.run(lambda start, stop: _look_up(table, places[start:stop], into[start:stop]), pool.blocks(len(out), _BLOCK))
    return out


def group(keys: Ints, others: Ints, height: int, width: int) -> Rows:
    """Return a row for each key, in the given order. Each value holds the bits of the entry's position."""
    spans, cursors = _shares(len(keys), height), tally(keys, height)
    indptr = starts_of(cursors.sum(axis=0))
    cursors = np.cumsum(cursors, axis=0) - cursors + indptr[:-1]
    indices, places = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    pool.run(
        lambda part, _: _deal(keys, others, *spans[part], cursors[part], indices, places), pool.blocks(len(spans), 1)
    )
    return Rows(indptr, indices, places.view(np.float32), width)


def find_repeats(rows: Rows) -> Longs:
    """Return the entries that have the same row and column as the one before."""

    def same_column(start: int, stop: int) -> Longs:
        columns = rows.indices[start : stop + 1]
        return np.flatnonzero(columns[1:] == columns[:-1]) + start + 1

    found = np.concatenate(pool.run(same_column, pool.blocks(rows.size, _BLOCK)))
    return found[rows.indptr[np.searchsorted(rows.indptr, found)] != found]


def coarse_histogram(values: Floats) -> tuple[Floats, Longs]:
    """Return the distinct values, cut to 8 significant bits, in rising order (NaN last) with their counts."""
    bits = values.view(np.int32)
    parts = pool.run(lambda start, stop: _count_leading(bits[start:stop]), _shares(len(bits), 0))
    counts = np.sum(parts, axis=0) if parts else np.zeros(1 << 16, np.int64)
    counts[0], counts[1 << 15] = counts[0] + counts[1 << 15], 0  # -0 is 0
    found = np.flatnonzero(counts)
    levels = (found.astype(np.uint32) << 16).view(np.float32)
    order = np.argsort(levels)
    return levels[order], counts[found[order]]


@kernel
def _count(keys: Ints, counts: Longs) -> None:
    for at in range(len(keys)):
        counts[np.uint32(keys[at])] += 1


@kernel
def _count_leading(bits: Ints) -> Longs:
    counts = np.zeros(1 << 16, np.int64)
    for at in range(len(bits)):
        counts[np.uint32(bits[at]) >> np.uint32(16)] += 1
    return counts


@kernel
def _look_up(table: np.ndarray, places: Ints, out: np.ndarray) -> None:
    for at in range(len(places)):
        out[at] = table[np.uint32(places[at])]


@kernel
def _deal(keys: Ints, others: Ints, start: int, stop: int, cursors: Longs, indices: Ints, places: Ints) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        key = np.uint32(keys[at])
        to = np.uint64(cursors[key])
        cursors[key] += 1
        indices[to], places[to] = others[at], at


@kernel
def find_text(texts: bytes, starts: Longs, wanted: bytes) -> int:
    """Return the place of `wanted` among rising texts laid end to end, or -1."""
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        start, length = starts[middle], starts[middle + 1] - starts[middle]
        order = length - len(wanted)
        for at in range(min(length, len(wanted))):
            if texts[start + at] != wanted[at]:
                order = 1 if texts[start + at] > wanted[at] else -1
                break
        if order == 0:
            return middle
        if order < 0:
            low = middle + 1
        else:
            high = middle
    return -1
