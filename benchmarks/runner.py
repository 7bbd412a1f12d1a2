"""Start sides in processes of their own, on the same cores."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import Outcome
from benchmarks.prepare import ROOT, data_set, python_of

_THREAD_VARIABLES = [
    "IRSPACK_NUM_THREADS_DEFAULT",
    "LK_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
]


class Side:
    """A function of `(data, timed, **settings)` that does one side's work and returns its answer."""

    def __init__(self, label: str, function: Callable[..., Any], *, warm: bool = True, **settings: Any) -> None:
        self.label, self.work, self.warm = label, partial(function, **settings), warm
        self.environment = {"benchmarks.peers": "peers", "benchmarks.peer_lenskit": "lenskit"}.get(function.__module__)


class Runner:
    def __init__(self, threads: int, repeats: int | None) -> None:
        self.threads, self.repeats = threads, repeats
        self.environments: set[str] = set()
        self._known: dict[tuple[str, str, int], Outcome] = {}

    def __call__(self, side: Side, data: str, threads: int | None = None) -> Outcome:
        """Measure a side. Jobs that ask for the same measurement share it."""
        key = repr(side.work), data, threads or self.threads
        if key not in self._known:
            outcome = self._start(side, *key[1:])
            self._known[key] = self._start(side, *key[1:]) if outcome.compiled else outcome
        return self._known[key]

    def _start(self, side: Side, data: str, threads: int) -> Outcome:
        request = side.work, data_set(data), data_set("tiny") if side.warm else None, self.repeats
        self.environments |= {side.environment} - {None}
        python = python_of(side.environment) if side.environment else sys.executable
        cores = sorted(os.sched_getaffinity(0))[:threads]
        with tempfile.TemporaryDirectory() as folder:
            exchange = Path(folder) / "exchange"
            exchange.write_bytes(pickle.dumps(request))
            subprocess.run(
                [python, "-c", "from benchmarks.measure import main; main()", exchange],
                cwd=ROOT,
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
                check=True,
                capture_output=True,
                text=True,
            )
            return pickle.loads(exchange.read_bytes())
