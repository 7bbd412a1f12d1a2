"""Find rows' neighbours, choosing for each row the cheaper of the two scans."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.kernels import pool, simd
from corate.kernels.jit import kernel
from corate.kernels.lists.select import BestLists, index_of, offer, score_of, sort_lists
from corate.kernels.logs import ingest
from corate.kernels.neighbourhood.scan import BATCH, LANES, Members, scan_panel
from corate.kernels.neighbourhood.scatter import scan_scatter, scatter_cells
from corate.kernels.neighbourhood.similarity import FACTS, PEARSON, PRODUCTS, Measure, Measures
from corate.kernels.rows import Rows, starts_of
from corate.limits import ensure_memory

_MOST_PANEL_BYTES = 80 << 20
_BLOCK_COST = 1 << 22
_BLOCK_KEYS = 1 << 17
_NO_LISTS = BestLists.of(np.empty(0, np.int64), 1)
_NO_LOCKS = np.empty(0, np.int32)


def _members(rows: Rows, names: Ints | None = None) -> Members:
    numbers, squares = np.arange(rows.height, dtype=np.int32), rows.sums()[1]
    facts = np.empty((rows.height, 2), np.float32)
    facts[:, 0], facts[:, 1] = rows.lengths, np.where(squares > 0, squares, np.inf) ** -0.5
    return Members(numbers, numbers if names is None else names, facts)


def _pick(members: Members, places: np.ndarray) -> Members:
    return Members(members.numbers[places], members.names[places], members.facts[places])


class Scratch:
    """One thread's working arrays, each made when its scan first runs."""

    def __init__(self, columns: int, others: Members, measures: Measures, dtype: Any) -> None:
        self._columns, self._others, self._measures, self._dtype = columns, others, measures, dtype
        self._pairs = simd.aligned(FACTS * BATCH, dtype).reshape(FACTS, BATCH)

    @cached_property
    def panel(self) -> tuple[Floats, Floats, Floats]:
        return simd.aligned(self._columns * LANES, self._dtype, fill=-0.0), self._pairs, simd.aligned(BATCH, np.float32)

    @cached_property
    def scatter(self) -> tuple[Floats, Ints, Floats, Floats]:
        height = len(self._others.numbers)
        sums, touched = (
            scatter_cells(self._others, self._measures.needs, self._dtype),
            np.empty(max(height, 1), np.int32),
        )
        return sums, touched, self._pairs, np.empty((len(self._measures.codes), height + LANES), np.float32)


class Comparer:
    """Compares rows with those of one matrix, under one or more measures that share each scan."""

    def __init__(
        self,
        rows: Rows,
        measures: list[Measure],
        columns: int = 0,
        transposed: Callable[[], Rows] | None = None,
        transpose_is_made: bool = False,
    ) -> None:
        """`columns` is N where `rows` has only some of them. `transposed` may supply a transpose that others share."""
        self.rows, self._transposed = rows, transposed or rows.transpose
        self.measures = Measures.of(measures, columns or rows.width)
        self.members = _members(rows)
        cancels = any(measure.formula == PEARSON for measure in measures)
        self._dtype = np.float64 if cancels and not self._sums_exactly(rows, self.members) else np.float32
        # Costs relative to one update of a scatter, as measured: of one entry against a panel, and of one more row.
        self._entry_cost = (0.9 if self.measures.needs == PRODUCTS else 0.5) * (1 + rows.width / 100_000)
        self._row_cost = 12
        self._transpose_is_made = transpose_is_made
        self._transpose_cost = 0.0 if transpose_is_made else 4.0 * rows.size
        self._spare_scratch: list[Scratch] = []
        self._panel_fits = rows.width * LANES * 4 <= _MOST_PANEL_BYTES

    @staticmethod
    def _sums_exactly(rows: Rows, members: Members) -> bool:
        """Whether float32 holds every sum exactly: the values are halves, and no row's Σx² is large."""
        small = bool((members.facts[:, 1] == 0).all()) or members.facts[members.facts[:, 1] > 0, 1].min() > 2**-11
        return small and all(
            pool.run(lambda start, stop: _halves(rows.values[start:stop]), pool.blocks(rows.size, 1 << 20))
        )

    @cached_property
    def _columns(self) -> Rows:
        return self._transposed()

    @cached_property
    def _column_lengths(self) -> Doubles:
        lengths = self._columns.lengths if self._transpose_is_made else self.rows.column_lengths()
        return lengths.astype(np.float64)

    def _updates(self, rows: Rows) -> Longs:
        """How many updates a scatter takes for each row, which also bounds its neighbours."""
        updates = np.empty(rows.height, np.int64)
        pool.run(lambda start, stop: _add_lengths(rows, self._column_lengths, start, stop, updates), rows.blocks())
        return updates

    @cached_property
    def _own_updates(self) -> Longs:
        return self._updates(self.rows)

    def _targets(self, targets: Rows | None, names: Ints) -> tuple[Rows, Members, Longs]:
        if targets is None:
            return self.rows, _pick(self.members, names), self._own_updates[names]
        return targets, _members(targets, names), self._updates(targets)

    def _scratch(self, dtype: Any = None) -> tuple[Scratch]:
        return (Scratch(self.rows.width, self.members, self.measures, dtype or self._dtype),)

    def compare(
        self,
        targets: Rows | None,
        names: Ints,
        keep: int,
        use: Callable[[Ints, BestLists], Any],
        label: str = "",
        among: Ints | None = None,
    ) -> None:
        """Call `use(some targets, their lists)` on worker threads until every target is done.

        With no `targets`, they are the matrix's own rows `names`. A list holds a target's best `keep` positive
        similarities, in no order, and none with the row of its own name. Lists are in order of measure, then target.
        Rows that are not `among` some given ones may be left out.
        """
        height = self.rows.height
        keep, (targets, members, updates) = min(keep, height), self._targets(targets, names)
        order = np.argsort(-updates, kind="stable").astype(np.int32)
        updates, members = updates[order], _pick(members, order)
        room = np.minimum(np.minimum(updates, height) + 1, 2 * keep + 16)
        others = self.members if among is None else _pick(self.members, among)
        dense = self._panel_targets(updates, others)
        columns = self._columns if dense < len(order) else self.rows
        cost = starts_of(updates[dense:] + room[dense:] * (len(self.measures.codes) * _BLOCK_COST // _BLOCK_KEYS))
        spans = pool.blocks(dense, LANES) + [(dense + a, dense + b) for a, b in pool.balanced(cost, _BLOCK_COST)]
        exact = targets is self.rows or self._dtype is np.float64 or PEARSON not in self.measures.codes[:, 0]
        dtype = self._dtype if exact or self._sums_exactly(targets, members) else np.float64

        def work(start: int, stop: int, scratch: Scratch) -> None:
            lists = BestLists.of(np.tile(room[start:stop], len(self.measures.codes)), keep)
            some = members.slice(start, stop)
            if start < dense:
                scan_panel(
                    targets, some, self.rows, others, self.measures, lists, *scratch.panel, _NO_LISTS, _NO_LOCKS, 0
                )
            else:
                scan_scatter(targets, some, columns, self.members, self.measures, lists, *scratch.scatter)
            use(order[start:stop], lists)

        if len(spans) == 1 and dtype is self._dtype:
            with self._borrowed_scratch() as scratch:
                work(*spans[0], scratch)
        else:
            pool.run(work, spans, label, lambda: self._scratch(dtype))

    def _panel_targets(self, updates: Longs, others: Members) -> int:
        """Say how many of the targets, by falling `updates`, are cheaper to compare in panels."""
        if not self._panel_fits or not len(updates):
            return 0
        entries = self.rows.size if others is self.members else float(others.facts[:, 0].sum())
        panel_cost = self._entry_cost * entries + self._row_cost * len(others.numbers)
        losses = panel_cost - np.add.reduceat(updates, np.arange(0, len(updates), LANES))
        # A handful of rows go without the transpose that a scatter needs, until that has cost as much as making it.
        if len(losses) == 1 and 0 <= losses[0] < self._transpose_cost and "_columns" not in vars(self):
            self._transpose_cost -= losses[0]
            return len(updates)
        return min(int((losses < 0).sum()) * LANES, len(updates))

    @contextmanager
    def _borrowed_scratch(self) -> Iterator[Scratch]:
        """A scan leaves its scratch clean, and making one anew would be most of a small question's cost."""
        scratch = pool.take_spare(self._spare_scratch, lambda: self._scratch()[0])
        yield scratch
        self._spare_scratch[:] = [scratch]

    def nearest_each(self, targets: Rows | None, names: Ints, keep: int, label: str = "") -> list[Rows]:
        """Return each target's best `keep` neighbours, in no order, under each measure."""
        bounds = np.minimum(self._targets(targets, names)[2], min(keep, self.rows.height))
        results = [_Result(bounds, self.rows.height) for _ in self.measures.codes]

        def use(some: Ints, lists: BestLists) -> None:
            for measure, result in enumerate(results):
                first = measure * len(some)
                result.add(some, lists._replace(starts=lists.starts[first:], ends=lists.ends[first:]))

        self.compare(targets, names, keep, use, label)
        return [result.rows() for result in results]

    def nearest_to(self, targets: Rows | None, names: Ints, keep: int) -> Rows:
        """Return the same under the one measure."""
        return self.nearest_each(targets, names, keep)[0]

    def nearest(self, keep: int, label: str = "") -> Rows:
        """Return every row's best `keep` neighbours under the one measure, in no order.

        The fullest rows, the head, meet every later row in panels, and each result goes to both
        sides. That leaves only the pairs within the tail to scatter.
        """
        rows, height = self.rows, self.rows.height
        keep, updates = min(keep, height), self._own_updates
        bounds = np.minimum(updates - rows.lengths, keep)
        ensure_memory(int(bounds.sum()) * 20 + rows.size * 8, "The neighbour lists", "Lower keep.")
        order = np.argsort(-rows.lengths, kind="stable").astype(np.int32)
        members, room = _pick(self.members, order), bounds[order] + np.minimum(bounds[order] // 2 + 8, 64)
        head = self._best_head(rows.lengths[order], float(updates.sum()))
        shared = self._scan_head(members, head, BestLists.of(room, keep), label) if head else _NO_LISTS
        result, tail = _Result(bounds, height), np.sort(order[head:])
        columns = rows.transpose(tail) if head else self._columns
        if head:
            ingest.gather(tail, columns.indices, columns.indices)
        share = columns.size / max(rows.size, 1)
        # The tail's targets go in the order of storage, so that a scatter can fetch the next one's columns ahead.
        places = np.concatenate([np.arange(head), head + np.argsort(order[head:])])
        targets, room = _pick(members, places), room[places]
        cost = starts_of(np.where(places < head, 0, updates[targets.numbers] * share) + room * 32)

        def work(start: int, stop: int, scratch: Scratch) -> None:
            lists = BestLists.of(2 * room[start:stop], keep)
            if head:
                _copy_lists(shared, places[start:stop], lists)
            some = targets.slice(start, stop)
            scan_scatter(
                rows, some, columns if start >= head else empty, self.members, self.measures, lists, *scratch.scatter
            )
            if head:  # the order of shared lists follows the threads' timing, and a rerun must not
                sort_lists(lists)
            result.add(some.numbers, lists)

        empty = Rows.empty(rows.width if head else 0, 0)
        spans = pool.blocks(head, 256) + [(head + a, head + b) for a, b in pool.balanced(cost[head:], _BLOCK_COST)]
        pool.run(work, spans, label, self._scratch)
        return result.rows()

    def _best_head(self, lengths: Longs, updates: float) -> int:
        """Choose how many of the fullest rows go into panels, by the least estimated cost."""
        if not self._panel_fits or not self.rows.size:
            return 0
        sizes = np.append(np.arange(0, len(lengths), LANES), len(lengths))
        left = self.rows.size - starts_of(lengths)[sizes]
        panels = self._entry_cost * left + self._row_cost * (len(lengths) - sizes)
        scatters = (left / self.rows.size) ** 2 * updates + 8 * left
        return int(sizes[np.argmin(np.cumsum(panels) - panels + scatters)])

    def _scan_head(self, members: Members, head: int, shared: BestLists, label: str) -> BestLists:
        rows, locks = self.rows, np.zeros(self.rows.height, np.int32)

        def work(start: int, stop: int, scratch: Scratch) -> None:
            own = BestLists.of(np.full(stop - start, 2 * shared.keep + 16), shared.keep)
            own.floors[: stop - start] = shared.floors[start:stop]
            some, later = members.slice(start, stop), members.slice(start, rows.height)
            scan_panel(rows, some, rows, later, self.measures, own, *scratch.panel, shared, locks, start)

        pool.run(work, pool.blocks(head, LANES)[:: -1 if self.measures.favour_rare else 1], label, self._scratch)
        return shared


class _Result:
    """Lists that arrive in any order, each written at the place that an upper bound on its length gives it."""

    def __init__(self, bounds: Longs, width: int) -> None:
        starts = starts_of(bounds)
        self._rows = Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32), width)
        self._lengths = np.zeros(len(bounds), np.int64)

    def add(self, numbers: Ints, lists: BestLists) -> None:
        _write_lists(lists, numbers, self._rows, self._lengths)

    def rows(self) -> Rows:
        indptr = starts_of(self._lengths)
        _close_gaps(self._rows, indptr)
        return Rows(indptr, self._rows.indices[: indptr[-1]], self._rows.values[: indptr[-1]], self._rows.width)


@kernel
def _halves(values: Floats) -> bool:
    inexact = 0
    for at in range(len(values)):
        doubled = values[at] + values[at]
        inexact += np.floor(doubled) != doubled
    return inexact == 0


@kernel
def _add_lengths(rows: Rows, lengths: Doubles, start: int, stop: int, totals: Longs) -> None:
    for row in range(start, stop):
        total = 0.0
        for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            total += lengths[np.uint32(rows.indices[at])]
        totals[row] = total


@kernel
def _copy_lists(source: BestLists, places: Longs, lists: BestLists) -> None:
    for number in range(len(lists.ends)):
        lists.floors[number] = source.floors[places[number]]
        for at in range(source.starts[places[number]], source.ends[places[number]]):
            offer(lists, number, source.keys[at])


@kernel
def _write_lists(lists: BestLists, numbers: Ints, rows: Rows, lengths: Longs) -> None:
    for place in range(len(numbers)):
        source, to = np.uint64(lists.starts[place]), np.uint64(rows.indptr[numbers[place]])
        lengths[numbers[place]] = lists.ends[place] - lists.starts[place]
        for at in range(np.uint64(lengths[numbers[place]])):
            key = lists.keys[source + at]
            rows.indices[to + at], rows.values[to + at] = index_of(key), score_of(key)


@kernel
def _close_gaps(rows: Rows, indptr: Longs) -> None:
    for row in range(len(indptr) - 1):
        source, to = np.uint64(rows.indptr[row]), np.uint64(indptr[row])
        if source != to:
            for at in range(np.uint64(indptr[row + 1] - indptr[row])):
                rows.indices[to + at] = rows.indices[source + at]
                rows.values[to + at] = rows.values[source + at]
