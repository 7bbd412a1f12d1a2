"""Start sides in processes of their own, on the same cores."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import Outcome
from benchmarks.prepare import ROOT, data_set, python_of

PEER_FIGURES = Path(__file__).with_name("peer_figures.json")
_THREAD_VARIABLES = [
    "IRSPACK_NUM_THREADS_DEFAULT",
    "LK_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
]


class Side:
    """A function of `(data, timed, **settings)` that does one side's work and returns its answer.

    It first runs on the data set `warm`. Its environment is the one given, else its module's, else ours.
    """

    def __init__(
        self,
        label: str,
        function: Callable[..., Any],
        *,
        warm: str | None = "tiny",
        environment: str | None = None,
        variables: dict[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self.label, self.work, self.warm, self.variables = label, partial(function, **settings), warm, variables or {}
        self.environment = environment or getattr(sys.modules[function.__module__], "ENVIRONMENT", None)


class Figure(NamedTuple):
    score: float
    seconds: float | None = None


@dataclass
class Runner:
    threads: int
    repeats: int | None = None
    only_ours: bool = False  # take the peers' accuracy from their last run
    save: bool = True
    sasrec_seconds: float = 900
    environments: set[str] = field(default_factory=set)
    _known: dict[tuple[str, str | None, str, int], Outcome] = field(default_factory=dict)

    def __call__(self, side: Side, data: str, threads: int | None = None) -> Outcome:
        """Measure a side. Jobs that ask for the same measurement share it."""
        threads = threads or self.threads
        key = repr(side.work), side.environment, data, threads
        if key not in self._known:
            self._known[key] = self.afresh(side, data, threads)
        return self._known[key]

    def afresh(self, side: Side, data: str, threads: int | None = None) -> Outcome:
        threads = threads or self.threads
        outcome = self._start(side, data, threads)
        return self._start(side, data, threads) if outcome.compiled else outcome

    def peer_figure(self, side: Side, data: str, score: Callable[[Any], float] = float) -> Figure | None:
        """Return the score of a peer's answer and keep it, or with `only_ours` the one that was kept."""
        kept, key = json.loads(PEER_FIGURES.read_text()), f"{data}: {side.label}"
        if self.only_ours:
            return Figure(**kept[key]) if key in kept else None
        outcome = self(side, data)
        figure = Figure(round(score(outcome.answer), 4), round(outcome.timing.seconds, 2) if outcome.timings else None)
        if self.save:
            kept[key] = {name: value for name, value in figure._asdict().items() if value is not None}
            lines = (f" {json.dumps(name)}: {json.dumps(kept[name])}" for name in sorted(kept))
            PEER_FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return figure

    def _start(self, side: Side, data: str, threads: int) -> Outcome:
        request = side.work, data_set(data), data_set(side.warm) if side.warm else None, self.repeats
        self.environments |= {side.environment} - {None}
        python = python_of(side.environment) if side.environment else sys.executable
        cores = sorted(os.sched_getaffinity(0))[:threads]
        variables = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)) | side.variables
        if side.environment:  # this source tree must not stand in for the release
            variables.pop("PYTHONPATH", None)
        with tempfile.TemporaryDirectory() as folder:
            exchange = Path(folder) / "exchange"
            exchange.write_bytes(pickle.dumps(request))
            subprocess.run(
                [python, "-c", "from benchmarks.measure import main; main()", exchange],
                cwd=ROOT,
                env=variables,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
                check=True,
                capture_output=True,
                text=True,
            )
            return pickle.loads(exchange.read_bytes())
