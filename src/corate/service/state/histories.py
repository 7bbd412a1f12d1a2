"""Apply stored changes to users' histories, many at a time: for one, the calls would cost more than the work."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from corate.data.events import Events, LogShape, named_basket
from corate.data.kinds import EventKind, Role, place_kind
from corate.kernels.rows import starts_of
from corate.recommender import History, Recommender
from corate.service.state.changes import Change
from corate.service.state.merge import vocabulary_of
from corate.service.state.timing import Timing

Numbered = tuple[int, Change]  # with the sequence of its write


class _Posted(NamedTuple):
    """An event in the model's numbers."""

    item: int
    value: float | None
    time: int
    kind: int
    basket: int


class HistoryEditor:
    """Any thread may use it."""

    def __init__(self, recommender: Recommender, timing: Timing) -> None:
        self._width, self._timing = recommender.n_items, timing
        self._number_of = lru_cache(1 << 16)(recommender.items.find)
        data = recommender.ratings.feedback
        self._value_kind, self._shape = data.scale.kind, data.shape
        # A model without histories has no events, but knows which columns they had.
        self._has_events = data.events is not None or (not data.has_histories and data.shape != LogShape())
        self._vocabulary = vocabulary_of(recommender.ratings)
        self._places: dict[tuple[str | None, Role | None], int] = {}
        self._placing = threading.Lock()

    def kind(self, name: str | None, role: Role | None) -> EventKind:
        """Return the data's own kind for a posted one."""
        return self._vocabulary[self._place(name, role)]

    def _place(self, name: str | None, role: Role | None) -> int:
        if (name, role) not in self._places:
            with self._placing:
                self._places[name, role] = place_kind(self._vocabulary, name, role or "goal")
        return self._places[name, role]

    def edited(self, histories: Sequence[History], changes: Sequence[Sequence[Numbered]]) -> list[History]:
        """Return each history after its changes. All that it holds is older than they are."""
        kept, posted = [], []
        for history, own_changes in zip(histories, changes, strict=True):
            own_kept, own_posted = self._standing(self._events_of(history), own_changes)
            kept.append(own_kept)
            posted.append(own_posted)
        old = Events.stack(kept)
        events = old.followed_by(self._as_events(posted, like=old)).in_order()
        rows = events.aggregate(self._value_kind)
        edited = []
        for row, history in enumerate(histories):
            span = slice(rows.indptr[row], rows.indptr[row + 1])
            own_events = self._trimmed(events.slice(row, row + 1))
            edited.append(history._replace(items=rows.indices[span], values=rows.values[span], events=own_events))
        return edited

    def joined(self, account: History, visit: History) -> History:
        """Return one history of both. It is ready for `edited`, which puts it in order and merges it."""
        return account._replace(events=self._events_of(account).followed_by(self._events_of(visit)))

    def _events_of(self, history: History) -> Events:
        """Return a history's events, always with kinds, so that those of different users can be stacked."""
        events = history.events
        if events is None:
            events = Events(
                np.array([0, len(history.items)]),
                history.items,
                self._width,
                values=None if self._value_kind == "events" else history.values,
                times=None if self._shape.clock == "none" else np.zeros(0, np.int64),
                baskets=np.zeros(0, np.int32) if self._shape.baskets else None,
            )
        return events._replace(kinds=np.zeros(events.size, np.uint8)) if events.kinds is None else events

    def _standing(self, old: Events, changes: Sequence[Numbered]) -> tuple[Events, list[_Posted]]:
        """Return the old events and the posted ones that no later change has replaced."""
        replaced_items: set[int] = set()
        latest_first: list[_Posted] = []
        for place, (sequence, change) in reversed(list(enumerate(changes))):
            if change.action == "fold":
                continue
            if change.action in ("erase", "left"):
                return old.keep(np.zeros(old.size, bool)), latest_first[::-1]
            assert change.role != "shown"
            item = self._number_of(change.item)
            if item in replaced_items or not 0 <= item < self._width:  # the model has yet to take in a new item
                continue
            if change.action != "add":
                replaced_items.add(item)
            if change.action != "delete":
                is_unrated = self._value_kind == "ratings" and change.action == "add"
                value = np.nan if is_unrated else change.value
                basket = named_basket(change.basket or f"\0{sequence} {place}")
                latest_first.append(_Posted(item, value, change.time, self._place(change.event, change.role), basket))
        if replaced_items:
            old = old.keep(~np.isin(old.items, list(replaced_items)))
        return old, latest_first[::-1]

    def _as_events(self, posted: list[list[_Posted]], like: Events) -> Events:
        """Return each user's posted events, with the columns of the old ones."""
        every = [event for own in posted for event in own]
        times = np.array([event.time for event in every], np.int64)
        return Events(
            starts_of(np.array([len(own) for own in posted])),
            np.array([event.item for event in every], np.int32),
            self._width,
            values=None if like.values is None else np.array([event.value for event in every], np.float32),
            times=None if like.times is None else self._timing.placed(times),
            kinds=np.array([event.kind for event in every], np.uint8),
            baskets=None if like.baskets is None else np.array([event.basket for event in every], np.int32),
            vocabulary=tuple(self._vocabulary),
        )

    def _trimmed(self, events: Events) -> Events | None:
        """Give a history the form of the model's own, unless it has a kind of event that they lack."""
        if self._shape.vocabulary or (events.kinds is not None and events.kinds.any()):
            return events
        return events._replace(kinds=None, vocabulary=()) if self._has_events else None
