"""A table's rows as numbers, and how they become events."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats, Ints, Longs, Mask
from corate.data.events import BLOCK_EVENTS, Events, or_empty
from corate.data.kinds import EventKind
from corate.kernels import pool
from corate.kernels.counting import Keyed, sort_by_key
from corate.kernels.logs import ingest
from corate.kernels.logs.events import put_in_order

SHOWN = 255  # the kind of an impression, once a log is cleaned


@dataclass
class Log:
    """Columns in the table's own order. A user, item, basket or session of -1 is a blank."""

    users: Ints
    items: Ints
    values: Floats | None = None
    seconds: Doubles | None = None
    kinds: NDArray[np.uint8] | None = None
    baskets: Ints | None = None
    named_baskets: int = 0
    sessions: Ints | None = None  # they only keep a guest's rows together
    lists: Ints | None = None  # with `positions`, where an impression was shown
    positions: Floats | None = None

    @staticmethod
    def of(frame: pl.DataFrame, users: Ints, items: Ints) -> "Log":
        """Take any of the columns rating, time (in seconds), event (as numbers), basket, session, list and position."""

        def column(name: str, dtype: type) -> Any:
            return np.array(frame[name].to_numpy(), dtype) if name in frame else None

        def numbered(name: str) -> Ints | None:
            if name not in frame:
                return None
            return np.array(frame[name].rank("dense").cast(pl.Int32).fill_null(-1).to_numpy())

        values, seconds, kinds = column("rating", np.float32), column("time", np.float64), column("event", np.uint8)
        log = Log(users, items, values, seconds, kinds, numbered("basket"), sessions=numbered("session"))
        log.lists, log.positions = numbered("list"), column("position", np.float32)
        return log

    def __len__(self) -> int:
        return len(self.items)

    def keep(self, rows: Mask) -> None:
        for name in ("users", "items", "values", "seconds", "kinds", "baskets", "sessions", "lists", "positions"):
            if (column := getattr(self, name)) is not None:
                setattr(self, name, column[rows])

    def take_impressions(self) -> "tuple[Log, Mask] | None":
        """Move any impressions to a log of their own. Return it, and which rows they were."""
        if self.kinds is None or not (is_shown := self.kinds == SHOWN).any():
            return None
        impressions = replace(self, values=None, kinds=None, baskets=None)
        impressions.keep(is_shown)
        self.lists = self.positions = None
        self.keep(~is_shown)
        return impressions, is_shown

    def number_guests(self, named: int) -> int:
        """Make each visit or order with no user a user after the `named`, and return how many there are.

        A guest is a session, or else a basket. In a log with neither, it is the rows of one time, or else one row.
        """
        sessions, self.sessions = self.sessions, None
        if not len(self) or self.users.min() >= 0:
            return 0
        rows = np.flatnonzero(self.users < 0)
        guests: np.ndarray = -1 - rows
        if self.baskets is not None:
            guests = np.where(self.baskets[rows] < 0, guests, self.baskets[rows])
        if sessions is not None:
            after_baskets = np.int64(max(guests.max(), 0) + 1)
            guests = np.where(sessions[rows] < 0, guests, after_baskets + sessions[rows])
        if self.baskets is None and sessions is None:
            guests = rows if self.seconds is None else self.seconds[rows]
        distinct, numbers = np.unique(guests, return_inverse=True)
        self.users[rows] = named + numbers
        return len(distinct)

    def into_events(self, height: int, width: int, vocabulary: tuple[EventKind, ...]) -> tuple[Events, Ints | None]:
        """Sort by user, then time, then row, with each basket's rows together. Return each event's row, if any moved.

        This empties the log, and reuses its memory.
        """
        if self.baskets is not None and len(loose := np.flatnonzero(self.baskets < 0)):
            first = max(self.named_baskets, self.baskets.max() + 1)
            self.baskets[loose] = first + np.arange(len(loose))  # each is a step of its own
        spare, items, rows, times = self.users, self.items, None, None
        if ingest.never_falls(self.users):
            indptr = np.searchsorted(self.users, np.arange(height + 1, dtype=np.int32))
        else:
            indptr, rows, items = sort_by_key(Keyed.flat(self.users, height), items, by_row=False)
        self.users = self.items = np.empty(0, np.int32)
        if self.seconds is not None or self.baskets is not None:
            rows = np.arange(len(items), dtype=np.int32) if rows is None else rows
            times = self._order_each_user(indptr, rows, items)
        values, kinds, baskets = self.values, self.kinds, self.baskets
        self.values = self.seconds = self.kinds = self.baskets = None
        if rows is not None:
            values = None if values is None else ingest.gather(values, rows, spare.view(np.float32))
            kinds, baskets = (None if each is None else ingest.take(each, rows) for each in (kinds, baskets))
        return Events(indptr, items, width, values, times, kinds, baskets, vocabulary), rows

    def _order_each_user(self, indptr: Longs, rows: Ints, items: Ints) -> Longs | None:
        """Rearrange `rows` and `items` within each user, and return their times."""
        times = None if self.seconds is None else np.empty(len(items), np.int64)
        keys = indptr, or_empty(self.seconds, np.float64), or_empty(self.baskets, np.int32)
        moved = rows, items, or_empty(times, np.int64)
        pool.run(lambda start, stop: put_in_order(*keys, start, stop, *moved), pool.balanced(indptr, BLOCK_EVENTS))
        return times
