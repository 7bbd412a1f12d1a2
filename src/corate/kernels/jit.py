"""The decorators that compile kernels.

Numba's cache notices edits only to a kernel's own file. After changing a function that other
files call, run `make clean`.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, TypeVar

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from corate.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that loops vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}, "no_cfunc_wrapper": True}
# The two classes below rely on Numba's internals, so other versions take the usual way.
_CHECKED_VERSIONS = {(0, 68)}


class _CacheFiles(caching.IndexDataCacheFile):
    """Names each file by its signature. Numba numbers them, so two processes could give two signatures one file."""

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(zlib.crc32(repr(key).encode()))
        with suppress(OSError):  # a full disk only means that the next process compiles again
            self._save_data(name, data)
            self._save_index(self._load_index() | {key: name})


class _QuickCache(caching.FunctionCache):
    """Loads a kernel without first importing all that the compiler would need, which takes 0.2 s a process."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CacheFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable cache folder: compile in each process
        if numba.version_info.short in _CHECKED_VERSIONS:
            compiled._cache = _QuickCache(function)
        else:
            compiled.enable_caching()
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate, which spares it reference counting."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Compile a helper that belongs inside its caller's loop."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


class _Compiling(event.Listener):
    """Announces compilation, and times it. Numba compiles one function at a time, with its callees inside it."""

    said, depth, began, seconds = False, 0, 0.0, 0.0

    def on_start(self, compilation: Any) -> None:
        self.began, self.depth = self.began if self.depth else perf_counter(), self.depth + 1
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("corate."):
            self.said = True
            log.info("Compiling kernels for this machine. Later runs reuse them.")

    def on_end(self, compilation: Any) -> None:
        self.depth -= 1
        self.seconds += 0 if self.depth else perf_counter() - self.began


_compiling = _Compiling()
event.register("numba:compile", _compiling)


def working_clock() -> float:
    """Return seconds on a clock that leaves out compilation, so that a first run's timings mean something."""
    return perf_counter() - _compiling.seconds
