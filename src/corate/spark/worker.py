"""Settings of a Python worker that Polars reads only when it is imported."""

import os

from pyspark import TaskContext

_ALLOCATOR = "_RJEM_MALLOC_CONF"


def task_threads() -> int:
    context = TaskContext.get()
    return max(int(context.cpus()), 1) if context else 1


def configure() -> None:
    if TaskContext.get() is None:
        return
    os.environ.setdefault("POLARS_MAX_THREADS", str(task_threads()))
    # Polars' allocator would keep all that reading took, and later tasks would lack it under a memory limit.
    inherited = os.environ.get(_ALLOCATOR)  # a local driver's Polars has set it
    os.environ[_ALLOCATOR] = ",".join(filter(None, [inherited, "retain:false,muzzy_decay_ms:0"]))
