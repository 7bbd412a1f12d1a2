"""Apply stored changes to users' histories, many at a time: for one, the calls would cost more than the work."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np

from corate.data.events import Events, LogShape
from corate.data.feedback import pair_keys
from corate.data.kinds import EventKind, Role, place_kind
from corate.kernels.rows import starts_of
from corate.recommender import History, Recommender
from corate.service.state.changes import Change
from corate.service.state.merge import vocabulary_of
from corate.service.state.timing import Timing

_POSTED_BASKET = 1 << 30  # the numbers of posted baskets start here, above those in the model


class HistoryEditor:
    """Any thread may use it."""

    def __init__(self, recommender: Recommender, timing: Timing) -> None:
        self._width, self._timing = recommender.n_items, timing
        self._number_of = lru_cache(1 << 16)(recommender.items.find)
        data = recommender.ratings.feedback
        self._kind, self._has_kinds = data.scale.kind, bool(data.shape.vocabulary)
        self._shape = shape = data.shape
        # A model without histories has no events, but knows which columns they had.
        self._has_events = data.events is not None or (not data.has_histories and shape != LogShape())
        self._vocabulary = vocabulary_of(recommender.ratings)
        self._places: dict[tuple[str | None, Role | None], int] = {}
        self._naming = threading.Lock()

    def kind_number(self, name: str | None, role: Role | None) -> int:
        if (name, role) not in self._places:
            with self._naming:
                self._places[name, role] = place_kind(self._vocabulary, name, role or "goal")
        return self._places[name, role]

    def kind(self, name: str | None, role: Role | None) -> EventKind:
        """Return the data's own kind for a posted one."""
        return self._vocabulary[self.kind_number(name, role)]

    def edited(self, histories: Sequence[History], changes: Sequence[Sequence[tuple[int, Change]]]) -> list[History]:
        """Return each history after its changes. All that it holds is older than they are."""
        olds, added = [], []
        for row, (history, own) in enumerate(zip(histories, changes, strict=True)):
            old, standing = self._standing(self._events_of(history), own)
            olds.append(old)
            added += [(row, *each) for each in standing]
        events = self._joined(olds, added)
        rows = events.aggregate(self._kind)
        edited = []
        for row, history in enumerate(histories):
            span = slice(rows.indptr[row], rows.indptr[row + 1])
            own_events = self._trimmed(events.slice(row, row + 1))
            edited.append(history._replace(items=rows.indices[span], values=rows.values[span], events=own_events))
        return edited

    def _events_of(self, history: History) -> Events:
        if history.events is not None:
            return history.events
        values = None if self._kind == "events" else history.values
        times = np.zeros(0, np.int64) if self._shape.clock != "none" else None
        baskets = np.zeros(0, np.int32) if self._shape.baskets else None
        return Events(np.array([0, len(history.items)]), history.items, self._width, values, times, None, baskets)

    def _standing(self, old: Events, changes: Sequence[tuple[int, Change]]) -> tuple[Events, list[tuple[Any, ...]]]:
        """Return the old events and the new (item, value, time, kind, basket) that nothing later has replaced."""
        replaced: set[int] = set()
        standing: list[tuple[Any, ...]] = []
        for at, (sequence, change) in reversed(list(enumerate(changes))):
            if change.action == "erase":
                return old.keep(np.zeros(old.size, bool)), standing[::-1]
            item = self._number_of(change.item)
            if item in replaced or not 0 <= item < self._width:  # a new item waits for a refit
                continue
            if change.action != "add":
                replaced.add(item)
            if change.action != "delete":
                value = np.nan if self._kind == "ratings" and change.action == "add" else change.value
                basket = _POSTED_BASKET + crc32((change.basket or f"\0{sequence} {at}").encode()) % _POSTED_BASKET
                standing.append((item, value, change.time, self.kind_number(change.event, change.role), basket))
        return old.keep(~np.isin(old.items, list(replaced))) if replaced else old, standing[::-1]

    def _joined(self, olds: list[Events], added: list[tuple[Any, ...]]) -> Events:
        """Return each user's events in order, with the columns of the old ones, and always with kinds."""
        rows, items, values, times, kinds, baskets = zip(*added, strict=True) if added else [()] * 6

        def column(name: str, new: Any, dtype: type) -> Any:
            if getattr(olds[0], name) is None:
                return None
            return np.concatenate([*(getattr(old, name) for old in olds), np.array(new, dtype)])

        users = np.append(np.repeat(np.arange(len(olds)), [old.size for old in olds]), np.array(rows, np.int64))
        old_kinds = [np.zeros(old.size, np.uint8) if old.kinds is None else old.kinds for old in olds]
        events = Events(
            starts_of(np.bincount(users, minlength=len(olds))),
            column("items", items, np.int32),
            self._width,
            column("values", values, np.float32),
            column("times", self._timing.placed(np.array(times, np.int64)), np.int64),
            np.concatenate([*old_kinds, np.array(kinds, np.uint8)]),
            column("baskets", baskets, np.int32),
            tuple(self._vocabulary),
        )
        order = np.lexsort((users,) if events.times is None else (events.times, users))
        if events.baskets is not None:  # a basket stands where its first event does
            keys = pair_keys(users[order], events.baskets[order].view(np.uint32))
            _, firsts, basket_of = np.unique(keys, return_index=True, return_inverse=True)
            order = order[np.argsort(firsts[basket_of], kind="stable")]
        return events.at(events.indptr, order)

    def _trimmed(self, events: Events) -> Events | None:
        """Give a history the form of the model's own, unless it has a kind of event that they lack."""
        if self._has_kinds or (events.kinds is not None and events.kinds.any()):
            return events
        return events._replace(kinds=None, vocabulary=()) if self._has_events else None
