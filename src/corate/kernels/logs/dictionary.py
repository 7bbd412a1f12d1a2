"""A hash table that numbers texts by their hashes."""

from corate.arrays import Ints, Longs, Mask
from corate.kernels.jit import inline, kernel
from corate.kernels.simd import prefetch

_AHEAD = 16
_NUMBER = (1 << 32) - 1


@inline
def _find(slots: Longs, first: int, second: int) -> int:
    """Return the slot that holds these hashes, or the free one where they belong."""
    mask = len(slots) - 2
    at = first & mask
    while slots[at + 1] and (slots[at] != first or (slots[at + 1] ^ second) >> 32):
        at = (at + 2) & mask
    return at


@kernel
def enter(
    first: Longs, second: Longs, start: int, stop: int, slots: Longs, size: int, numbers: Ints, is_new: Mask
) -> int:
    for row in range(start, stop):
        prefetch(slots, first[min(row + _AHEAD, stop - 1)] & (len(slots) - 2))
        at = _find(slots, first[row], second[row])
        if not slots[at + 1]:
            size += 1
            slots[at], slots[at + 1], is_new[row] = first[row], (second[row] & ~_NUMBER) | size, True
        numbers[row] = (slots[at + 1] & _NUMBER) - 1
    return size


@kernel
def rehash(slots: Longs, more: Longs) -> None:
    for old in range(0, len(slots), 2):
        if slots[old + 1]:
            at = _find(more, slots[old], slots[old + 1])
            more[at], more[at + 1] = slots[old], slots[old + 1]
