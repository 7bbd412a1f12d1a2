"""The decorators that compile kernels.

Numba's cache notices edits only to a kernel's own file. After changing a function that other
files call, run `make clean`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from corate.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that loops vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder: compile in each process
        return numba.njit(**_OPTIONS)(function)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate, which spares it reference counting."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Compile a helper that belongs inside its caller's loop."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("corate."):
            self.said = True
            log.info("Compiling kernels for this machine. Later runs reuse them.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
