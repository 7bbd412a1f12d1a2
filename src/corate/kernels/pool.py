"""Run kernels over short blocks on all cores, with progress and a prompt stop on Ctrl-C."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import pairwise, starmap
from typing import Any, TypeVar

import numpy as np

from corate.errors import CorateError
from corate.imports import IMPORT_LOCK
from corate.limits import usable_cores
from corate.progress import Advance, task

Block = tuple[int, int]
Scratch = TypeVar("Scratch")
MOST_THREADS = 1024
_WAKE_EVERY = 0.05  # seconds; Ctrl-C does not end a wait without a limit, on Windows or once Polars is loaded

_threads = usable_cores()


class _Worker(threading.local):
    stops: tuple[threading.Event, ...] = ()  # of the runs that this thread works for, from the outermost in


_worker = _Worker()
# One entry for each thread that is at work for a run. Appending and popping need no lock.
_busy: list[None] = []


def threads() -> int:
    return _threads


def set_threads(count: int) -> None:
    """Use `count` threads for kernels and linear algebra in this process. The default is every usable core."""
    with IMPORT_LOCK:
        import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    global _threads
    if not isinstance(count, int) or not 1 <= count <= MOST_THREADS:
        raise CorateError(f"threads must be from 1 to {MOST_THREADS}, not {count!r}.")
    _threads = count
    threadpool_limits(count)
    release_blas()


def release_blas() -> None:
    """Follow each change of BLAS's threads with this. Until then, threadpoolctl ignores other threads' changes."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread()


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="corate")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)
    os.register_at_fork(after_in_child=_busy.clear)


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


class _Cancelled(Exception):
    """Ends a worker's part of a run that has been given up."""


def _check(stops: tuple[threading.Event, ...]) -> None:
    if any(stop.is_set() for stop in stops):
        raise _Cancelled


def checkpoint() -> None:
    """End this thread's job if its run has been given up. A long serial loop calls this, as it has no blocks."""
    _check(_worker.stops)


@contextmanager
def _working_for(stops: tuple[threading.Event, ...]) -> Iterator[None]:
    outer = _worker.stops
    _worker.stops = stops
    if not outer:
        _busy.append(None)
    try:
        yield
    finally:
        _worker.stops = outer
        if not outer:
            _busy.pop()


@contextmanager
def _idle() -> Iterator[None]:
    """Lend this thread's core to other runs while it waits."""
    if working := _worker.stops:
        _busy.pop()
    try:
        yield
    finally:
        if working:
            _busy.append(None)


@contextmanager
def holding(lock: "threading.RLock") -> Iterator[None]:
    """Hold a lock that another thread may keep for long."""
    with _idle():
        while not lock.acquire(timeout=_WAKE_EVERY):
            checkpoint()
    try:
        yield
    finally:
        lock.release()


def run(
    work: Callable[..., Any],
    spans: Sequence[Block],
    label: str = "",
    scratch: Callable[[], tuple[Any, ...]] = tuple,
) -> list[Any]:
    """Return `work(start, stop, *scratch())` for each block, in order; each thread makes its scratch once.

    The caller works too, so Ctrl-C lands between blocks. Other threads join in while there are free cores, so runs
    may nest or overlap.
    """
    if len(spans) == 1:
        return [work(*spans[0], *scratch())]
    results: list[Any] = [None] * len(spans)
    waiting = deque(enumerate(spans))
    helpers: list[Future[None]] = []
    stop = threading.Event()
    stops = (*_worker.stops, stop)

    def drain(advance: Advance, goes_on: Callable[[], bool]) -> None:
        own_scratch = None
        while waiting and goes_on():
            _check(stops)
            try:
                position, span = waiting.popleft()
            except IndexError:
                return
            own_scratch = own_scratch or scratch()
            results[position] = work(*span, *own_scratch)
            advance(1)

    def assist(advance: Advance) -> None:
        _worker.stops = stops
        try:
            drain(advance, lambda: len(_busy) <= _threads)
        except BaseException:
            stop.set()
            raise
        finally:
            _worker.stops = ()
            _busy.pop()

    def recruit() -> bool:
        """Start a helper on each free core, leaving one block for the caller."""
        free_cores = _threads - len(_busy)
        for _ in range(min(free_cores, len(waiting) - 1)):
            _busy.append(None)
            helpers.append(_executor().submit(assist, advance))
        return True

    with task(label, len(spans)) as advance, _working_for(stops):
        try:
            drain(advance, recruit)
            with _idle():
                while helpers and wait(helpers, _WAKE_EVERY).not_done:
                    pass
        except BaseException as error:
            stop.set()
            wait(helpers)
            if isinstance(error, _Cancelled):
                _raise_failure(helpers)
            raise
    _raise_failure(helpers)
    return results


def _raise_failure(helpers: list[Future[None]]) -> None:
    """Raise what stopped a helper, and rather the cause than the cancellation that it led to."""
    errors = [error for helper in helpers if (error := helper.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, _Cancelled))


def each(*jobs: Callable[[], Any]) -> list[Any]:
    """Return the results of independent jobs. While one is in a serial part, the others keep the cores at work."""
    return run(lambda number, _: jobs[number](), blocks(len(jobs), 1))


def stream(work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], at_once: int = 0) -> Iterator[Any]:
    """Yield `work(*job)` for each job in order, while the next are worked on: one for each thread, or `at_once`."""
    workers = at_once or _threads
    if _threads == 1:
        yield from starmap(work, jobs)
        return
    running: deque[Future[Any]] = deque()
    stop = threading.Event()
    stops = (*_worker.stops, stop)

    def run_job(job: tuple[Any, ...]) -> Any:
        _check(stops)
        with _working_for(stops):
            return work(*job)

    with ThreadPoolExecutor(workers, thread_name_prefix="corate") as executor:
        try:
            for job in jobs:
                running.append(executor.submit(run_job, job))
                if len(running) > workers + _threads:  # so that a thread that ends a job finds the next one waiting
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            stop.set()


def take_spare(spares: list[Scratch], make: Callable[[], Scratch]) -> Scratch:
    """Take scratch that an earlier call has put back clean, or make some. Threads may share the list."""
    try:
        return spares.pop()
    except IndexError:
        return make()
