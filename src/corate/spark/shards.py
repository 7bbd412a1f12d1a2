"""Events as cached partitions of users, behind the interface that models learn through."""

import mmap
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from pyspark import RDD

from corate.arrays import Longs
from corate.data.events import Events, LogShape, LogTally
from corate.data.ids import Ids
from corate.data.interactions import Grouping, Interactions, Profiles
from corate.data.scale import Scale
from corate.data.variants import pooled
from corate.errors import CorateError
from corate.kernels.rows import Rows, starts_of
from corate.models.shards import Find, Shards, Sum, added, sampled_users
from corate.spark.links import best_links
from corate.spark.parts import Part
from corate.spark.tasks import each, fold, per_partition, uncut


class Whole(NamedTuple):
    """What each partition must know of all of them."""

    scale: Scale
    shape: LogShape
    has_events: bool
    grouping: Grouping | None = None  # by which the events are pooled


# A worker keeps the partition of its last pass, unpacked and transposed. With one wave of tasks, it is also its next.
_last: dict[tuple[str, int], list[Interactions]] = {}


def _as_learned(part: Part, whole: Whole) -> Interactions:
    some = part.profiles(whole.has_events)
    data = Interactions(some.rows, whole.scale, some.events, shape=whole.shape, impressions=some.impressions)
    return pooled(data, whole.grouping, whole.shape)


def _unpacked(name: str, whole: Whole, index: int, pieces: Iterator[bytes]) -> list[Interactions]:
    if (name, index) not in _last:
        for stale in chain(*_last.values()):
            vars(stale).clear()  # it may refer to itself, and be frozen out of garbage collection
        _last.clear()
        _last[name, index] = [_as_learned(part, whole) for part in uncut(index, pieces) if len(part.users)]
    return _last[name, index]


class Partitions(Shards):
    def __init__(self, pieces: RDD, heights: Longs, item_counts: Longs, whole: Whole) -> None:
        """`pieces` has at most one Part in each partition, `cut`, and `heights` counts each partition's users."""
        self.parts, self.first_users = per_partition(pieces, uncut), starts_of(heights)
        self.whole, self.scale = whole, whole.scale
        self.n_users, self.n_items, self.size = int(heights.sum()), len(item_counts), int(item_counts.sum())
        self._pieces, self.item_counts = pieces, item_counts
        self._feedback = per_partition(pieces, partial(_unpacked, secrets.token_hex(8), whole))

    def pooled(self, grouping: Grouping) -> "Partitions":
        """Return the partitions in which each event is of its item's lead. That can turn events into repeats."""
        whole = self.whole._replace(grouping=grouping)

        def measure(part: Part) -> tuple[Longs, LogTally]:
            data = _as_learned(part, whole)
            return data.by_user.column_lengths(), LogTally() if data.events is None else data.events.tally()

        measures = each(self.parts.filter(lambda part: len(part.users) > 0), measure)
        counts, tally = fold(measures, lambda first, second: (first[0] + second[0], first[1].join(second[1])))
        shape = tally.shape(whole.shape.baskets, whole.shape.vocabulary)
        return Partitions(self._pieces, np.diff(self.first_users), counts, whole._replace(shape=shape))

    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        shared = self.parts.context.broadcast(arguments)
        try:
            return fold(each(self._feedback, lambda part: function(part, *shared.value)), added)
        finally:
            shared.destroy()

    def sample(self, most_users: int, seed: int) -> Interactions:
        chosen = sampled_users(self.n_users, most_users, seed)
        taken = per_partition(self._feedback, partial(_take, chosen, self.first_users)).collect()
        events = Events.stack([some.events for some in taken]) if self.whole.has_events else None
        shown = [some.impressions for some in taken if some.impressions is not None]
        rows = Rows.stack([some.rows for some in taken])
        return Interactions(rows, self.scale, events, impressions=Events.stack(shown) if shown else None)

    def links(self, encode: Callable[[Interactions], Rows], find: Find, counts: Longs, keep: int) -> Rows:
        return best_links(each(self._feedback, encode), find, counts, keep)

    def histories(self) -> tuple[Ids, Interactions]:
        """Stream every user's history, a partition at a time, into arrays that are backed by temporary files."""
        users, whole = [], self.whole
        with ExitStack() as stack:
            matrix, log, shown = _Spool(stack), _Spool(stack), _Spool(stack)
            for part in uncut(0, self._pieces.toLocalIterator(prefetchPartitions=True)):
                if len(part.users):
                    rows, _, events, *_ = part.profiles(whole.has_events)
                    users.append(part.users)
                    matrix.add(lengths=rows.lengths, indices=rows.indices, values=rows.values)
                    if events is not None:
                        log.add(lengths=events.lengths, **events.columns())
                    if part.impressions is not None:
                        shown.add(lengths=part.impressions.lengths, **part.impressions.columns())
            arrays, events = matrix.arrays(), None
            rows = Rows(starts_of(arrays["lengths"]), arrays["indices"], arrays["values"], self.n_items)
            if whole.has_events:
                arrays = log.arrays()
                indptr = starts_of(arrays.pop("lengths"))
                events = Events(indptr, width=self.n_items, vocabulary=whole.shape.vocabulary, **arrays)
            impressions = None
            if arrays := shown.arrays():
                impressions = Events(starts_of(arrays.pop("lengths")), width=self.n_items, **arrays)
        feedback = Interactions(rows, self.scale, events, shape=whole.shape, impressions=impressions)
        return Ids(pl.concat(users, rechunk=True)), feedback


class _Spool:
    """Arrays that grow in temporary files."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._files: dict[str, tuple[IO[bytes], np.dtype]] = {}  # the type is that of a row

    def add(self, **arrays: np.ndarray) -> None:
        try:
            for name, array in arrays.items():
                if name not in self._files:
                    file = self._stack.enter_context(tempfile.TemporaryFile(prefix="corate-"))  # noqa: SIM115
                    self._files[name] = file, np.dtype((array.dtype, array.shape[1:]))
                self._files[name][0].write(array.data)
                self._files[name][0].flush()
        except OSError as error:
            advice = "Set TMPDIR to a larger disk, or give --no-histories."
            raise CorateError(f"Cannot keep the histories: {error.strerror}. {advice}") from error

    def arrays(self) -> dict[str, Any]:
        return {
            name: np.frombuffer(mmap.mmap(file.fileno(), 0) if file.tell() else b"", dtype)
            for name, (file, dtype) in self._files.items()
        }


def _take(chosen: Longs, first_users: Longs, index: int, parts: Iterator[Interactions]) -> Iterator[Profiles]:
    start, stop = np.searchsorted(chosen, first_users[index : index + 2])
    for part in parts:
        yield part.profiles.take(chosen[start:stop] - first_users[index])
