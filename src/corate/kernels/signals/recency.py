"""Kernels for counts that fade."""

from typing import Any

import numpy as np

from corate.arrays import Doubles, FloatMatrix, Floats, Ints, LongMatrix, Longs
from corate.kernels.jit import inline, kernel
from corate.kernels.rows import Rows

_FORGOTTEN = 30  # half-lives


@kernel
def count_bursts(indptr: Longs, times: Longs, window: int, counts: Ints) -> None:
    """Count, for each event, its user's events from `window` before it up to its own time."""
    for user in range(len(indptr) - 1):
        first = stop = indptr[user]
        for at in range(indptr[user], indptr[user + 1]):
            while first < at and times[first] < times[at] - window:
                first += 1
            while stop < indptr[user + 1] and times[stop] <= times[at]:
                stop += 1
            counts[at] = stop - first


@kernel
def add_recent(
    pairs: Rows,
    events: Rows,
    times: Longs,
    now: int,
    half_life: float,
    latest: Longs,
    faded: Doubles,
    totals: Doubles,
) -> None:
    """Add each pair's value times its last event's to `totals`, and that · 2^(−age / half_life) to `faded`."""
    for user in range(len(events.indptr) - 1):
        for at in range(events.indptr[user], events.indptr[user + 1]):
            latest[events.indices[at]] = at
        for at in range(pairs.indptr[user], pairs.indptr[user + 1]):
            item = pairs.indices[at]
            weight = pairs.values[at] * events.values[latest[item]]
            halvings = max(np.float64(now) - times[latest[item]], 0.0) / half_life
            totals[item] += weight
            if halvings < _FORGOTTEN:
                faded[item] += weight * np.exp2(-halvings)


@inline
def _first_from(keys: Longs, start: Any, stop: Any, key: Any) -> Any:
    """Return the first place from `start` to `stop` whose key is not below one."""
    while start < stop:
        middle = (start + stop) >> 1
        is_below = keys[middle] < key
        start = middle + 1 if is_below else start
        stop = stop if is_below else middle
    return start


@kernel
def find_rows(keys: Longs, sources: Longs, bounds: LongMatrix) -> None:
    """Write where the keys of each source start and stop."""
    for row in range(len(sources)):
        bounds[row, 0] = _first_from(keys, np.int64(0), len(keys), sources[row] << 32)
        bounds[row, 1] = _first_from(keys, bounds[row, 0], len(keys), (sources[row] + 1) << 32)


@kernel
def copy_rows(
    keys: Longs, counts: FloatMatrix, column: int, factor: float, bounds: LongMatrix, ends: Longs, table: Rows
) -> None:
    """Append the items within each row's bounds, with one column of their counts, at that row's end."""
    for row in range(len(bounds)):
        for at in range(bounds[row, 0], bounds[row, 1]):
            table.indices[ends[row]] = keys[at] & 0xFFFFFFFF
            table.values[ends[row]] = factor * counts[at, column]
            ends[row] += 1


@kernel
def add_counts(
    keys: Longs,
    counts: FloatMatrix,
    fading: Floats,
    sources: Rows,
    groups: Ints,
    candidates: Rows,
    places: Ints,
    out: FloatMatrix,
) -> None:
    """Add weight · fading · counts[source, candidate], for each of a row's sources, to the columns of its group.

    `places` is as wide as the catalogue, and all zeros before and after.
    """
    width = len(fading)
    for row in range(len(sources.indptr) - 1):
        first_pair, last_pair = candidates.indptr[row], candidates.indptr[row + 1]
        for pair in range(first_pair, last_pair):
            places[candidates.indices[pair]] = pair + 1
        for entry in range(sources.indptr[row], sources.indptr[row + 1]):
            source = np.int64(sources.indices[entry])
            start = _first_from(keys, np.int64(0), len(keys), source << 32)
            stop = _first_from(keys, start, len(keys), (source + 1) << 32)
            weight, first_column = sources.values[entry], groups[entry] * width
            # A short row is walked, and a long one is searched.
            is_short = stop - start <= 8 * (last_pair - first_pair)
            for step in range(stop - start if is_short else last_pair - first_pair):
                if is_short:
                    at = start + step
                    pair = places[keys[at] & 0xFFFFFFFF] - 1
                else:
                    pair = first_pair + step
                    item = candidates.indices[pair]
                    key = source << 32 | item
                    # An item's place is its number, less those that the row lacks.
                    lacking = (keys[stop - 1] & 0xFFFFFFFF) + 1 - (stop - start)
                    at = _first_from(keys, start + max(item - lacking, 0), min(start + item, stop), key)
                    pair = pair if at < stop and keys[at] == key else -1
                if pair >= 0:
                    for column in range(width):
                        out[pair, first_column + column] += weight * fading[column] * counts[at, column]
        for pair in range(first_pair, last_pair):
            places[candidates.indices[pair]] = 0
