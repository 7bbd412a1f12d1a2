"""Passes over the values of a matrix."""

from typing import Any

import numpy as np

from corate.arrays import Floats, Longs
from corate.kernels import simd
from corate.kernels.jit import inline, kernel
from corate.kernels.rows import Rows


@kernel
def preferences(values: Floats, neutral: float, reach: float, unrated: float, tastes: Floats) -> None:
    for at in range(len(values)):
        taste = (values[at] - np.float32(neutral)) / np.float32(reach) if reach else np.float32(1)
        tastes[at] = taste if values[at] == values[at] else np.float32(unrated)


@inline
def _ordered(value: Any) -> Any:
    """Return an integer that sorts as the float does. A minimum of integers vectorises, and one of floats does not."""
    bits = simd.float_bits(value)
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inline
def _unordered(place: Any) -> Any:
    return np.float64(simd.bits_float(np.int32(place ^ ((place >> 31) & 0x7FFFFFFF)))) + 0.0  # -0 is 0


@kernel
def moments(values: Floats) -> tuple[float, float, float, float, float]:
    count = total = squares = 0.0
    low, high = _ordered(np.float32(np.inf)), _ordered(np.float32(-np.inf))
    top, bottom = low, high
    for at in range(len(values)):
        known, place = values[at] == values[at], _ordered(values[at])
        value = np.float64(values[at]) if known else 0.0
        count, total, squares = count + known, total + value, squares + value * value
        low, high = min(low, place if known else top), max(high, place if known else bottom)
    return count, total, squares, _unordered(low), _unordered(high)


@kernel
def first_above(values: Floats, bar: float) -> float:
    first = top = _ordered(np.float32(np.inf))
    for at in range(len(values)):
        first = min(first, _ordered(values[at]) if values[at] > bar else top)
    return _unordered(first)


@kernel
def count_likes(rows: Rows, start: int, stop: int, like: np.float32, counts: Longs) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        counts[np.uint32(rows.indices[at])] += rows.values[at] >= like
