"""Measure one side of a job. The runner starts this module afresh for each, in that side's environment."""

import ctypes
import gc
import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

from benchmarks.data import Data

Answer = TypeVar("Answer")


class Timing(NamedTuple):
    seconds: float  # the median
    runs: int
    peak: int  # resident bytes in the first run
    added: int  # the part of `peak` that is above imports and input


class Outcome(NamedTuple):
    timings: dict[str, Timing]
    answer: Any
    compiled: bool  # so the figures are spoilt

    @property
    def timing(self) -> Timing:
        return self.timings[""]


def _resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _reset_peak() -> int:
    """Hand freed memory back, so that the work cannot reuse it unseen, and return what is left."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _resident("VmRSS")


class Timer:
    """Records labelled timings. By default, work runs 5 times if under 1 s, 3 times if under 3 s, else once."""

    def __init__(self, repeats: int | None, warm_up: "Timer | None" = None) -> None:
        self.timings: dict[str, Timing] = {}
        self._repeats, self._warm_up = repeats, warm_up
        self.compiled = False  # whether a timed process compiled kernels, though it had a cache

    def _times(self, work: Callable[[], Any], first: float, most: int) -> tuple[float, int]:
        seconds = [first]
        for _ in range((self._repeats or min(5 if first < 1 else 3 if first < 3 else 1, most)) - 1):
            gc.collect()  # or the last run's answer may still hold its memory
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
        return median(seconds), len(seconds)

    def __call__(self, work: Callable[[], Answer], label: str = "", calls: float = 1, most: int = 5) -> Answer:
        """Time `work`, which makes that many `calls`, at `most` so many times. Return its first answer."""
        before, start = _reset_peak(), time.perf_counter()
        answer = work()
        first, peak = time.perf_counter() - start, _resident("VmHWM")
        seconds, runs = self._times(work, first, most)
        self.timings[label] = Timing(seconds / calls, runs, peak, peak - before)
        return answer

    def process(self, *arguments: Any, label: str = "", most: int = 5, **variables: str) -> None:
        """Time a whole Python process. Its peak on the warm-up's tiny file stands for its imports."""

        def work() -> int:
            command = [sys.executable, *map(str, arguments)]
            child = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=os.environ | variables
            )
            said = child.stderr.read()
            self.compiled |= "Compiling kernels" in said and "NUMBA_CACHE_DIR" not in variables
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                print(said, file=sys.stderr)
                raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
            return 1024 * usage.ru_maxrss

        _reset_peak()  # a child inherits its parent's
        start = time.perf_counter()
        peak = work()
        seconds, runs = self._times(work, time.perf_counter() - start, most)
        idle = self._warm_up.timings[label].peak if self._warm_up else 0
        self.timings[label] = Timing(seconds, runs, peak, max(peak - idle, 0))


def _compilations() -> int:
    """Count the kernels that this process has compiled, as against loaded from the disk cache."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("corate.")]
    kernels = [each for module in modules for each in vars(module).values() if type(each).__name__ == "CPUDispatcher"]
    return sum(sum(kernel.stats.cache_misses.values()) for kernel in kernels)


def measure(side: Callable[..., Any], data: Data, tiny: Data | None, repeats: int | None) -> Outcome:
    """Run `side(data, timer)`, after one run on the `tiny` set that loads its modules and kernels."""
    warm_up = Timer(1) if tiny else None
    if tiny:
        side(tiny, warm_up)
    timer, before = Timer(repeats, warm_up), _compilations()
    answer = side(data, timer)
    return Outcome(timer.timings, answer, timer.compiled or (bool(timer.timings) and _compilations() > before))


def main() -> None:
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(measure(*pickle.loads(exchange.read_bytes()))))
