"""What all work on executors shares: its size, thread limits, compact arrays and a repeatable reduction."""

import gc
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial, reduce
from itertools import takewhile
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD, SparkContext, StorageLevel

from corate.arrays import Doubles
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.spark.worker import task_threads

PARTITION_SETTING = "spark.corate.partitionRatings"
_PARTITION_RATINGS = 5_000_000
_FAN_IN = 8
_MOST_COLLECTED = 4
_PIECE_BYTES = 1 << 18

_modules_frozen = 0


def partition_ratings(context: SparkContext) -> int:
    given = context.getConf().get(PARTITION_SETTING) or str(_PARTITION_RATINGS)
    if not given.isdecimal() or not int(given):
        raise CorateError(f"{PARTITION_SETTING} must be a whole number of at least 1, not {given!r}.")
    return int(given)


def task_slots(context: SparkContext) -> int:
    return max(int(context.defaultParallelism / float(context.getConf().get("spark.task.cpus") or 1)), 1)


def partition_count(context: SparkContext, ratings: int) -> int:
    """Return the fewest whole waves of tasks that hold the ratings, since each partition returns an item side."""
    slots = task_slots(context)
    return slots * max(-(-ratings // (slots * partition_ratings(context) * 21 // 20)), 1)


def cached(rdd: RDD, stack: ExitStack) -> RDD:
    stack.callback(rdd.unpersist)
    return rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER)  # to Java the records are bytes already


def _task(work: Callable[[int, Iterator[Any]], Iterable[Any]], index: int, records: Iterator[Any]) -> Iterator[Any]:
    global _modules_frozen
    if pool.threads() != (threads := task_threads()):
        pool.set_threads(threads)
    yield from work(index, records)
    deque(records, 0)  # Spark ends a worker that leaves input unread, and the next would import everything again
    # Spark collects garbage after each task. Walking Numba's objects would take longer than most passes.
    if _modules_frozen != len(sys.modules):
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()


def per_partition(rdd: RDD, work: Callable[[int, Iterator[Any]], Iterable[Any]]) -> RDD:
    """Map `work(index, records)` over the partitions, on as many threads as `spark.task.cpus`."""
    return rdd.mapPartitionsWithIndex(partial(_task, work))


def each(rdd: RDD, work: Callable[[Any], Any]) -> RDD:
    return per_partition(rdd, lambda _, records: map(work, records))


def cut(_: int, records: Iterator[Any]) -> Iterator[bytes]:
    """Pickle a partition in short pieces. For a long record, Java and Python each take fresh memory in every pass."""
    data = pickle.dumps(list(records), pickle.HIGHEST_PROTOCOL)
    yield from (data[start:stop] for start, stop in pool.blocks(len(data), _PIECE_BYTES))
    yield b""


def uncut(_: int, pieces: Iterable[bytes]) -> Iterator[Any]:
    """Undo `cut` for one partition or several, each of which ends with an empty piece."""
    rest = iter(pieces)
    while data := b"".join(takewhile(bool, rest)):
        records = pickle.loads(data)
        del data
        yield from records


def regroup(rdd: RDD, count: int, work: Callable[[int, list[Any]], Iterable[Any]]) -> RDD:
    """Shuffle records of (partition, (position, value)), and map `work(partition, its values by position)`."""

    def ordered(index: int, records: Iterator[Any]) -> Iterable[Any]:
        return work(index, [value for _, value in sorted((record for _, record in records), key=itemgetter(0))])

    return per_partition(rdd.partitionBy(count, int), ordered)


def fold(rdd: RDD, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine all records in a tree of fixed shape, so that a rerun rounds alike. Without records, return None."""

    def together(values: Iterable[Any]) -> list[Any]:
        values = iter(values)
        return [reduce(combine, values, first) for first in values]

    rdd = per_partition(rdd, lambda _, records: together(records))
    while (count := rdd.getNumPartitions()) > _MOST_COLLECTED:
        keyed = rdd.mapPartitionsWithIndex(lambda at, values: ((at // _FAN_IN, (at, value)) for value in values))
        rdd = regroup(keyed, -(-count // _FAN_IN), lambda _, values: together(values))
    return next(iter(together(rdd.collect())), None)


def narrow(numbers: np.ndarray) -> np.ndarray:
    """Return whole numbers in the smallest type that holds them, unless some are negative."""
    return numbers if numbers.min(initial=0) < 0 else numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def narrow_times(seconds: Doubles) -> np.ndarray:
    """Return times in 32 bits if that loses nothing, as with whole seconds from 1970 to 2106."""
    with np.errstate(invalid="ignore"):
        whole = seconds.astype(np.uint32)
    return whole if np.array_equal(whole, seconds) else seconds


class Packed(NamedTuple):
    """Rows in the fewest bytes that lose nothing, for the cache and the network."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    width: int

    @staticmethod
    def of(rows: Rows) -> "Packed":
        # Stars and small counts use only the upper half of a float's bits.
        halves = rows.values.view(np.uint16)
        values = rows.values if halves[::2].any() else halves[1::2].copy()
        return Packed(narrow(rows.indptr), narrow(rows.indices), values, rows.width)

    def rows(self) -> Rows:
        whole = self.values.dtype == np.float32
        values = self.values if whole else np.left_shift(self.values, 16, dtype=np.uint32).view(np.float32)
        return Rows.of(self.indptr, self.indices, values, self.width)
