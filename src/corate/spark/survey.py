"""The first pass: parse each chunk, and learn what the whole table holds."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Doubles
from corate.reading.rows.cleaning import Tally
from corate.reading.rows.entries import Entries, collect
from corate.reading.rows.titles import join_counts
from corate.reading.table import Lines
from corate.spark.source import Layout
from corate.spark.tasks import narrow, narrow_times

_MARKS = 256  # of each chunk


class Chunk(NamedTuple):
    """Some rows in their own order, with ids as places among the chunk's distinct ones."""

    position: tuple[int, int]
    entries: Entries
    survey: "Survey"


def parse(layout: Layout, partition: int, frames: Iterator[pl.DataFrame]) -> Iterator[Chunk]:
    rows = 0
    for number, frame in enumerate(frames):
        table, rows = layout.table(frame, partition, rows), rows + len(frame)
        if table is None:
            continue
        entries = collect(table, layout.roles, layout.options, layout.is_log, layout.context)
        if entries.lines.rows:
            survey, log = Survey.of(entries, table.skipped), entries.log
            log.users, log.items = narrow(log.users), narrow(log.items)
            log.seconds = None if log.seconds is None else narrow_times(log.seconds)
            entries.lines, entries.titles = Lines(), None
            yield Chunk((partition, number), entries, survey)


def _joined(ids: list[pl.Series]) -> pl.Series:
    """Ids are integers only if they are in every chunk that has any."""
    ids = [each for each in ids if len(each)] or ids
    return pl.concat(ids if len({each.dtype for each in ids}) == 1 else [each.cast(pl.String) for each in ids])


class Survey(NamedTuple):
    rows: int
    items: pl.Series  # distinct, in no order
    marks: pl.Series  # users at even steps through each chunk's rows
    mark_rows: Doubles  # how many rows each mark stands for
    tally: Tally
    titles: pl.DataFrame | None
    skipped: Counter[str]
    doubt: str  # why the times cannot be used

    @staticmethod
    def of(entries: Entries, skipped: Counter[str]) -> "Survey":
        named = np.cumsum(np.bincount(entries.log.users + 1)[1:])
        steps = (np.arange(_MARKS) + 0.5) / _MARKS * named[-1] if len(named) else np.empty(0)
        return Survey(
            rows=len(entries.log),
            items=entries.items.values,
            marks=entries.users.values.gather(np.searchsorted(named, steps)),
            mark_rows=np.full(len(steps), named.max(initial=0) / _MARKS),
            tally=Tally.of(entries),
            titles=entries.titles,
            skipped=skipped,
            doubt=entries.times.unreadable if entries.log.seconds is None else "",
        )

    def join(self, other: "Survey") -> "Survey":
        return Survey(
            rows=self.rows + other.rows,
            items=_joined([self.items, other.items]).unique(),
            marks=_joined([self.marks, other.marks]),
            mark_rows=np.concatenate([self.mark_rows, other.mark_rows]),
            tally=self.tally.join(other.tally),
            titles=None if self.titles is None or other.titles is None else join_counts([self.titles, other.titles]),
            skipped=self.skipped + other.skipped,
            doubt=self.doubt or other.doubt,
        )

    def ranges(self, count: int, guest_ids: tuple[int, ...]) -> tuple[pl.Series, int]:
        """Share the rows evenly among about `count` partitions.

        Return the first user of each range but the first, and the number of further partitions for guests.
        """
        is_named = ~self.marks.cast(pl.String).is_in(list(map(str, guest_ids))).to_numpy()
        marks, mark_rows = self.marks.filter(is_named), self.mark_rows[is_named]
        guest_rows = round(self.rows - mark_rows.sum())
        of_guests = max(round(count * guest_rows / self.rows), 1) if guest_rows or guest_ids else 0
        count, order = max(count - of_guests, 1), marks.arg_sort().to_numpy()
        places = np.searchsorted(np.cumsum(mark_rows[order]), np.arange(1, count) * mark_rows.sum() / count)
        return marks.gather(order[places]).unique().sort(), of_guests
