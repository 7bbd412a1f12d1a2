"""Run kernels over short blocks on all cores, with progress and a prompt stop on Ctrl-C."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from corate.errors import CorateError
from corate.progress import task

Block = tuple[int, int]
MOST_THREADS = 1024

_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    return _threads


def set_threads(count: int) -> None:
    """Use `count` threads for kernels and linear algebra in this process. The default is every core."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    global _threads
    if not 1 <= count <= MOST_THREADS:
        raise CorateError(f"threads must be from 1 to {MOST_THREADS}, not {count}.")
    _threads = count
    threadpool_limits(count)


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="corate")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


def blocks(count: int, size: int) -> list[Block]:
    """Cut 0..count into blocks of `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def balanced(cumulative: np.ndarray, work: float) -> list[Block]:
    """Cut rows into blocks of about `work` each, given their cumulative work (an indptr, say)."""
    count = len(cumulative) - 1
    if cumulative[-1] - cumulative[0] <= work:
        return [(0, count)] if count else []
    cuts = np.searchsorted(cumulative, np.arange(cumulative[0] + work, cumulative[-1], work))
    return list(pairwise(sorted({0, *cuts.tolist(), count})))


def run(
    work: Callable[..., Any],
    spans: Sequence[Block],
    label: str = "",
    scratch: Callable[[], tuple[Any, ...]] = tuple,
) -> list[Any]:
    """Return `work(start, stop, *scratch())` for each block, in order; each thread makes its scratch once.

    The caller works too, so nested and concurrent runs cannot starve, and Ctrl-C lands between blocks.
    """
    if len(spans) == 1:
        return [work(*spans[0], *scratch())]
    results: list[Any] = [None] * len(spans)
    waiting = deque(enumerate(spans))

    def drain() -> None:
        try:
            own = scratch()
            while True:
                try:
                    position, span = waiting.popleft()
                except IndexError:
                    return
                results[position] = work(*span, *own)
                advance(1)
        finally:
            waiting.clear()

    with task(label, len(spans)) as advance:
        others = [_executor().submit(drain) for _ in range(min(_threads, len(spans)) - 1)]
        try:
            drain()
        finally:
            wait(others)
    for other in others:
        other.result()
    return results
