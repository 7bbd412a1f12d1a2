"""Kernels that look over a table's text and numbers."""

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.kernels import pool
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows

_BLOCK = 1 << 19
SOUND, UNSORTED, BROKEN = range(3)
_RETURN, _NEWLINE, _SPACE, _TAB, _QUOTE, _PLUS, _MINUS, _ZERO, _NINE = np.frombuffer(b'\r\n \t"+-09', np.uint8)


def gather(values: np.ndarray, places: Ints, out: np.ndarray) -> np.ndarray:
    """Fill `out`, which may share the memory of `places`, with `values[places]`. All hold 32-bit numbers."""
    table, into = values.view(np.int32), out.view(np.int32)
    pool.run(lambda start, stop: _look_up(table, places[start:stop], into[start:stop]), pool.blocks(len(out), _BLOCK))
    return out


def take(column: np.ndarray, places: Ints) -> np.ndarray:
    """Return `column[places]`."""
    return gather(column, places, np.empty(len(places), column.dtype)) if column.itemsize == 4 else column[places]


def never_falls(numbers: Ints) -> bool:
    def rises(start: int, stop: int) -> bool:
        part = numbers[start : stop + 1]
        return not (part[1:] < part[:-1]).any()

    return rises(0, 1000) and all(pool.run(rises, pool.blocks(len(numbers), _BLOCK)))


def ends(values: np.ndarray) -> np.ndarray:
    """Return the lowest and the highest value that is not NaN, or NaN twice."""

    def look(start: int, stop: int) -> list[float]:
        return [np.fmin.reduce(values[start:stop]), np.fmax.reduce(values[start:stop])]

    found = np.array([[np.nan, np.nan], *pool.run(look, pool.blocks(len(values), _BLOCK))], values.dtype)
    return np.array([np.fmin.reduce(found[:, 0]), np.fmax.reduce(found[:, 1])])


def coarse_histogram(values: Floats) -> tuple[Floats, Longs]:
    """Return the distinct values, cut to 8 significant bits, in rising order (NaN last) with their counts."""
    bits = values.view(np.int32)

    def count(start: int, stop: int) -> Longs:
        _count_leading(bits[start:stop], counts := np.zeros(1 << 16, np.int64))
        return counts

    parts = pool.run(count, pool.blocks(len(bits), 4 * _BLOCK))
    counts = np.sum(parts, axis=0) if parts else np.zeros(1 << 16, np.int64)
    counts[0], counts[1 << 15] = counts[0] + counts[1 << 15], 0  # -0 is 0
    found = np.flatnonzero(counts)
    levels = (found.astype(np.uint32) << 16).view(np.float32)
    order = np.argsort(levels)
    return levels[order], counts[found[order]]


def check(rows: Rows) -> int:
    """Say whether rows from outside are SOUND, UNSORTED (or with repeats) within a row, or BROKEN."""
    if rows.indptr[0] or rows.indptr[-1] != rows.size or len(rows.values) != rows.size or (rows.lengths < 0).any():
        return BROKEN
    return max(pool.run(lambda start, stop: _check(rows, start, stop), rows.blocks(4 * _BLOCK)))


def survey(block: bytes, separator: int) -> tuple[int, bool, bool]:
    """Count a block's lines, and say whether any field has space around it, or starts like 007, +7 or -0.

    A number parser would read those as the plain integers, though as ids they are different.
    """
    start = _survey(b"\n\n" + block[:2], np.uint8(separator))
    lines, padded, respelled = _survey(block, np.uint8(separator))
    return lines + start[0], bool(padded or start[1]), bool(respelled or start[2])


@kernel
def _survey(text: bytes, separator: np.uint8) -> tuple[int, bool, bool]:
    """Look at each byte from the third on, with the two before it."""
    lines, padded, respelled = 0, False, False
    for start in range(2, len(text), 128):  # a byte can count so many lines, so all of the loop is in byte vectors
        count, pads, spellings = np.uint8(0), False, False
        for at in range(np.uint64(start), np.uint64(min(start + 128, len(text)))):
            far, near, here = text[at - np.uint64(2)], text[at - np.uint64(1)], text[at]
            far_ends = (far == separator) | (far == _NEWLINE) | (far == _QUOTE)
            near_ends = (near == separator) | (near == _NEWLINE) | (near == _QUOTE)
            here_ends = (here == separator) | (here == _NEWLINE) | (here == _QUOTE) | (here == _RETURN)
            near_blank = (near == _SPACE) | ((near == _TAB) & (separator != _TAB))
            here_blank = (here == _SPACE) | ((here == _TAB) & (separator != _TAB))
            count = np.uint8(count + np.uint8(here == _NEWLINE))
            pads |= (near_ends & here_blank) | (near_blank & here_ends)
            padded_number = ((near == _ZERO) & (here >= _ZERO) & (here <= _NINE)) | ((near == _MINUS) & (here == _ZERO))
            spellings |= (far_ends & padded_number) | (near_ends & (here == _PLUS))
        lines, padded, respelled = lines + np.int64(count), padded | pads, respelled | spellings  # type: ignore[assignment]
    return lines, padded, respelled


@kernel
def has_lone_return(text: bytes) -> bool:
    """Say whether a carriage return stands before anything but a line feed."""
    found = False
    for at in range(len(text) - 1):
        found |= (text[at] == _RETURN) & (text[at + 1] != _NEWLINE)
    return found


@kernel
def _check(rows: Rows, start: int, stop: int) -> int:
    outside = unsorted = False
    for row in range(start, stop):
        columns = rows.indices[rows.indptr[row] : rows.indptr[row + 1]]
        for at in range(len(columns)):
            outside |= (columns[at] < 0) | (columns[at] >= rows.width)
        for at in range(len(columns) - 1):
            unsorted |= columns[at + 1] <= columns[at]
    return BROKEN if outside else UNSORTED if unsorted else SOUND


@kernel
def _count_leading(bits: Ints, counts: Longs) -> None:
    for at in range(len(bits)):
        counts[np.uint32(bits[at]) >> np.uint32(16)] += 1


@kernel
def _look_up(table: Ints, places: Ints, out: Ints) -> None:
    for at in range(len(places)):
        out[at] = table[np.uint32(places[at])]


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
