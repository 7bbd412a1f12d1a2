"""Compile kernels before anything calls them. Numba uses one core, so more cores take more processes."""

import atexit
import gc
import inspect
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import numba
import numpy as np

from corate.errors import CorateError
from corate.kernels import cache, jit, pool
from corate.limits import available_memory
from corate.progress import task

_MOST_PROCESSES = 7
_PROCESS_BYTES = 1 << 30


def modules() -> list[str]:
    """Name each module of this package as it is imported, such as `lists.topn`."""
    here = Path(__file__).parent
    return sorted(".".join(path.relative_to(here).with_suffix("").parts) for path in here.rglob("[a-z]*.py"))


def kernels_in(names: Iterable[str]) -> list[Any]:
    found = [import_module(f"corate.kernels.{name}").__name__ for name in names]
    return [kernel for module in found for kernel in jit.KERNELS if kernel.__module__ == module]


def _example(annotation: Any, choice: int, axes: int = 1) -> Any:
    """Make a value of an annotated type. A type variable stands for its constraint number `choice`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _example(arguments[0], choice, arguments[1])
    if origin is np.ndarray:
        [element] = get_args(arguments[1])
        return np.empty((0,) * axes, element.__constraints__[choice] if isinstance(element, TypeVar) else element)
    if origin is tuple:
        return tuple(_example(each, choice) for each in arguments)
    if issubclass(annotation, tuple):
        return annotation(
            *(_example(each, choice) for each in get_type_hints(annotation, include_extras=True).values())
        )
    return annotation()


def signatures(kernel: Any) -> set[tuple[Any, ...]]:
    """Return the types of argument that a kernel's annotations declare."""
    parameters = inspect.signature(kernel.py_func).parameters.values()
    return {tuple(numba.typeof(_example(each.annotation, choice)) for each in parameters) for choice in (0, -1)}


def _compile(kernel: Any) -> None:
    for signature in signatures(kernel):
        kernel.compile(signature)


def compile_beside(names: Sequence[str]) -> None:
    """Have the idle cores compile the kernels of some modules into the cache, until this process ends."""
    count = min(pool.threads() - 1, available_memory() // _PROCESS_BYTES - 1, _MOST_PROCESSES)
    for number in range(count):
        command, silent = [sys.executable, "-P", "-m", __name__, *names[number::count]], subprocess.DEVNULL
        try:
            beside = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent)
        except OSError:  # the command compiles what it needs by itself
            return
        atexit.register(beside.wait)
        atexit.register(beside.kill)  # which runs first


def compile_all() -> None:
    """Fill the cache. One that is full already need not be writable."""
    kernels, writable = kernels_in(modules()), cache.is_writable()
    with task("Compiling", len(kernels)) as advance:
        for kernel in kernels:
            _compile(kernel)
            if kernel.stats.cache_misses and not writable:
                raise CorateError(
                    f"Cannot write {cache.folder()}. Set NUMBA_CACHE_DIR to a folder that can be written."
                )
            advance(1)


if __name__ == "__main__":
    gc.disable()
    if hasattr(os, "nice"):
        os.nice(19)
    for module in sys.argv[1:]:
        # The command itself starts from the other end, so the two seldom compile one kernel at once.
        for waiting in reversed(kernels_in([module])):
            _compile(waiting)
