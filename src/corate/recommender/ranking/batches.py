"""Cut work on many profiles into batches of bounded memory, and run them side by side."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from corate.data.interactions import Profiles
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.progress import task

Result = TypeVar("Result")

# A wide catalogue needs several profiles to repay each pass over it.
_BATCH_SCORES, _FEW_PROFILES, _MOST_SCORES = 1 << 21, 64, 1 << 22
_BATCH_PLACES = 1 << 15
_BATCH_ENTRIES = 3 << 16


def batches_of(profiles: Profiles, dense_width: int, depth: int) -> list[pool.Block]:
    """Each profile takes `dense_width` scores and `depth` places, beside its own entries."""
    height = profiles.rows.height
    if height <= 1:
        return [(0, height)]
    # What share of a batch one profile takes.
    for_scores = max(min(dense_width / _BATCH_SCORES, 1 / _FEW_PROFILES), dense_width / _MOST_SCORES)
    share = max(for_scores, depth / _BATCH_PLACES)
    entries = profiles.rows.indptr if profiles.events is None else profiles.events.indptr
    return pool.balanced(np.arange(height + 1) * share + entries / _BATCH_ENTRIES, 1)


def in_parallel(
    work: Callable[[int, int], Result], spans: list[pool.Block], label: str, first: int = 0
) -> Iterator[Result]:
    """Yield `work(start, stop)` for each span in order, with a span for each thread."""
    if len(spans) == 1:
        yield work(*spans[0])
        return

    def serial(start: int, stop: int) -> Result:
        with serial_blas():
            return work(start, stop)

    work(first, first + 1)  # a first question makes a lazy model learn, on every thread
    with task(label, len(spans)) as advance:
        for result in pool.stream(serial, spans):
            yield result
            advance(1)
