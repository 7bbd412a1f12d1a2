"""The decorators that compile kernels."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

import numba
from numba.core import event

from corate.imports import IMPORT_LOCK
from corate.kernels import cache
from corate.progress import before_compiling, log

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that loops vectorise; NaN and infinity keep their meaning. Compiled code
# does not allocate, which spares it reference counting.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

KERNELS: list[Any] = []


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = cache.KernelCache(function)
    KERNELS.append(compiled)
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Compile a helper that belongs inside its caller's loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def _announce() -> None:
    if cache.is_writable():
        log.info("Compiling kernels for this machine. Later runs reuse them.")
        for listener in before_compiling:
            listener()
        cache.prune()
    else:
        log.warning(
            "Compiling kernels, as every run will, since %s cannot be written. Set NUMBA_CACHE_DIR to a folder that "
            "can be, or to one that `corate compile` has filled.",
            cache.folder(),
        )


class _Compiling(event.Listener):
    """Announces compilation, and times it. Numba compiles one function at a time, with its callees inside it."""

    said, depth, began, seconds = False, 0, 0.0, 0.0

    def on_start(self, compilation: Any) -> None:
        with IMPORT_LOCK:
            import scipy.linalg  # noqa: F401  (or Numba would, without the lock)
        self.began, self.depth = self.began if self.depth else perf_counter(), self.depth + 1
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("corate."):
            self.said = True
            _announce()

    def on_end(self, compilation: Any) -> None:
        self.depth -= 1
        self.seconds += 0 if self.depth else perf_counter() - self.began


_compiling = _Compiling()
event.register("numba:compile", _compiling)


def working_clock() -> float:
    """Return seconds on a clock that leaves out compilation, so that a first run's timings mean something."""
    return perf_counter() - _compiling.seconds
