"""How close the main kernels come to what one core can do, measured while they fit and rank."""

import contextlib
import inspect
import re
import time
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numba
import numpy as np

import corate
from benchmarks.data import Data
from benchmarks.measure import Timer
from benchmarks.sides.ours import PLAIN_COSINE
from corate.kernels import simd
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows

_LANES = 8 * simd.WIDTH  # enough separate sums to hide the latency of an addition
_ENOUGH_SECONDS = 0.4
_PACKED_ARITHMETIC = re.compile(r"^\s+v?(?:add|sub|mul|div|sqrt|min|max|cmp\w*|fn?m(?:add|sub)\d+)p[sd]\s.*", re.M)


class Watched(NamedTuple):
    """A kernel, a model that runs it, and the work in one call."""

    caller: str  # the module of corate in which the name is looked up
    name: str
    model: str
    # Takes the arguments by name. Returns the values touched, and the table that they are in.
    work: Callable[[Any], tuple[int, np.ndarray]]
    scatters: bool = False  # adds to scattered cells, as against reading whole rows of the table
    operations: int = 2  # for each value


def _entries(rows: Rows, start: int, stop: int) -> int:
    return int(rows.indptr[stop] - rows.indptr[start])


def _meetings(rows: Rows, others: Rows) -> int:
    return int(others.lengths[rows.indices].sum())


def _gram_updates(call: Any) -> tuple[int, np.ndarray]:
    """A row that holds a column adds one product for each of its entries up to that column."""
    inside = (call.rows.indices >= call.start) & (call.rows.indices < call.stop)
    places = np.flatnonzero(inside)
    return int((places - call.rows.indptr[call.rows.row_numbers()[places]] + 1).sum()), call.gram[0]


WATCHED = {
    "Neighbours, by panels": Watched(
        "kernels.neighbourhood.neighbours",
        "scan_panel",
        PLAIN_COSINE,
        lambda c: (int(c.rows.lengths[c.others.numbers].sum()) * len(c.panel) // c.rows.width, c.panel),
    ),
    "Neighbours, by scatter": Watched(
        "kernels.neighbourhood.neighbours",
        "scan_scatter",
        PLAIN_COSINE,
        lambda c: (_meetings(c.target_rows.take(c.targets.numbers), c.columns), c.sums),
        scatters=True,
    ),
    "Top N of sparse scores": Watched(
        "kernels.lists.topn",
        "_list_best",
        PLAIN_COSINE,
        lambda c: (_meetings(c.inputs.slice(c.start, c.stop), c.weights), np.empty(c.seen.width, np.float32)),
        scatters=True,
    ),
    "Sparse × dense": Watched(
        "kernels.products",
        "_multiply",
        "factor",
        lambda c: (_entries(c.rows, c.start, c.stop) * c.dense.shape[1], c.dense),
    ),
    "`factor`: users' sums": Watched(
        "kernels.linear.factor",
        "sum_users",
        "factor",
        lambda c: (
            _entries(c.rows, c.start, c.start + len(c.sums)) * (c.table.shape[1] + c.feature_map.directions.shape[1]),
            c.table,
        ),
        operations=1,
    ),
    "`als`: items' sums": Watched(
        "kernels.linear.conjugate",
        "_entry_sums",
        "als",
        lambda c: (_entries(c.rows, c.start, c.stop) * c.others.shape[1], c.others),
        operations=4,
    ),
    "`ease`: Gram matrix": Watched(
        "kernels.linear.gram", "_add_products", "ease:penalty=200", _gram_updates, scatters=True
    ),
}


@kernel
def _multiply_and_add(values: np.ndarray, rounds: int) -> float:
    sums, factor = simd.load(values, 0, _LANES), simd.load(values, _LANES, _LANES)
    for _ in range(rounds):
        sums = sums * factor + factor
    return simd.total(sums)


@kernel
def _stream(values: np.ndarray, rounds: int) -> float:
    sums = simd.zeros(values, _LANES)
    for _ in range(rounds):
        for at in range(0, len(values) - _LANES + 1, _LANES):
            sums += simd.load(values, at, _LANES)
    return simd.total(sums)


@kernel
def _scatter(sums: np.ndarray, places: np.ndarray, values: np.ndarray, rounds: int) -> None:
    for _ in range(rounds):
        for at in range(len(places)):
            sums[places[at]] += np.float32(2) * values[at]


def _best_rate(loop: Callable[..., Any], per_round: int, *arrays: np.ndarray) -> float:
    rounds, seconds = 50_000_000 // per_round + 1, []
    for _ in range(6):
        start = time.perf_counter()
        loop(*arrays, rounds)
        seconds.append(time.perf_counter() - start)
    return rounds * per_round / min(seconds)


def _memory_limit(cells: int, scatters: bool) -> float:
    """Return the values a second of a bare loop over a table of that size."""
    table = simd.aligned(cells, np.float32, fill=1)
    if scatters:
        return _best_rate(
            _scatter,
            2048,
            table,
            np.random.default_rng(1).integers(cells, size=2048, dtype=np.uint32),
            np.ones(2048, np.float32),
        )
    return _best_rate(_stream, cells, table)


def _packed_arithmetic(compiled: Any) -> dict[str, int]:
    """Count x86 instructions by register width. Code from the disk cache has no assembly, so compile it again."""
    fresh, signature = numba.jit(**compiled.targetoptions)(compiled.py_func), compiled.signatures[0]
    fresh.compile(signature)
    lines = _PACKED_ARITHMETIC.findall(fresh.inspect_asm(signature))
    widths = [512 if "zmm" in line else 256 if "ymm" in line else 128 for line in lines]
    return {str(width): widths.count(width) for width in (512, 256, 128)}


class _Enough(Exception):
    pass


def _watch(watched: Watched, ratings: corate.Ratings) -> dict[str, Any] | None:
    """Return the kernel's figures, unless this data gives it no work."""
    module = import_module(f"corate.{watched.caller}")
    compiled, calls = getattr(module, watched.name), []
    names = list(inspect.signature(compiled.py_func).parameters)

    def spy(*arguments: Any) -> Any:
        loaded, start = len(compiled.signatures), time.perf_counter()
        answer = compiled(*arguments)
        seconds = time.perf_counter() - start
        values, table = watched.work(SimpleNamespace(**dict(zip(names, arguments, strict=True))))
        if values and len(compiled.signatures) == loaded:
            calls.append((seconds, values, table.size))
        if sum(call[0] for call in calls) > _ENOUGH_SECONDS or len(calls) == 40:
            raise _Enough
        return answer

    with mock.patch.object(module, watched.name, spy), contextlib.suppress(_Enough):
        corate.fit(ratings, watched.model).recommend_all()
    if not calls:
        return None
    seconds, values, cells = zip(*calls, strict=True)
    return {
        "packed": _packed_arithmetic(compiled),
        "rate": sum(values) / sum(seconds),
        "table": 4 * max(cells),
        "limit": _memory_limit(max(cells), watched.scatters),
    }


def survey(data: Data, timed: Timer) -> tuple[float, dict[str, dict[str, Any]]]:
    """Return the core's operations a second, and the figures of each kernel."""
    ratings = corate.read(data.matrix())
    peak = 2 * _best_rate(_multiply_and_add, _LANES, simd.aligned(2 * _LANES, np.float32, fill=0.5))
    return peak, {label: found for label, watched in WATCHED.items() if (found := _watch(watched, ratings))}
