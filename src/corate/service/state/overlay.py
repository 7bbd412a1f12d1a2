"""A fitted model, with the changes that the store has taken since."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from corate.recommender import History, Pipeline, Recommender, pipeline_of
from corate.service.state.changes import Change, user_keys
from corate.service.state.histories import HistoryEditor
from corate.service.state.merge import merged_until
from corate.service.state.source import Summary
from corate.service.state.store import Facts, Store, StoreState

_FEW_CHANGES = 2000  # more are read and applied in a thread
# What a worker remembers of histories, in events; each also costs a little in itself.
_REMEMBERED, _COST_OF_ONE = 3_000_000, 50

Made = TypeVar("Made")
Reader = Callable[..., Awaitable[Any]]


def with_facts(recommender: Recommender, items: dict[str, Facts]) -> Recommender:
    return recommender.with_item_changes([facts | {"item": item} for item, facts in items.items()])


class _Remembered(NamedTuple):
    history: History
    applied: int  # the sequence of its last change
    checked: int  # it had no later one up to this


class View:
    """Its recommender never changes. It holds no posted rows: a user's are read when someone asks about them.

    Only the event loop may call `histories`; any thread may use the rest.
    """

    def __init__(self, recommender: Recommender, generation: int, store: Store, read: Reader) -> None:
        """`read` runs one of the store's quick methods without holding up the event loop."""
        self.recommender, self.generation = recommender, generation
        self._store, self._read = store, read
        self.timing = Summary.noted_in(recommender).timing
        self.editor = HistoryEditor(recommender, self.timing)
        self.erased: frozenset[str] = frozenset()  # deleted users whom the model still holds
        self.merged = merged = merged_until(recommender, store)  # the model holds the store up to here
        # How far it has followed the store.
        self.state = StoreState(store.identity, 0, 0, logged=merged, items=merged, erased=merged, intact=True)
        self._user_keys = user_keys(store.identity, recommender.ratings.users)
        self._cached: dict[Any, Any] = {}
        self._remembered: dict[str, _Remembered] = {}
        self._weight = 0

    @property
    def pipeline(self) -> Pipeline:
        return pipeline_of(self.recommender)

    def cached(self, make: Callable[[Recommender], Made]) -> Made:
        """Return `make(recommender)`, which is called once for each view."""
        if make not in self._cached:
            self._cached[make] = make(self.recommender)
        return self._cached[make]

    def advance_to(self, state: StoreState) -> bool:
        """Take a state that brings only ratings and events. Return False if it needs another view; see `caught_up`."""
        has_new_items = state.items > max(self.state.items, self.merged)
        has_new_erasures = state.erased > max(self.state.erased, self.merged)
        if not state.intact or has_new_items or has_new_erasures:
            return False
        if state.sequence > self.state.sequence:
            self.state = state
        return True

    def caught_up(self, state: StoreState) -> "View":
        """Return a view with the items and erasures up to a state. It reads the store."""
        view = copy(self)
        view.state = state
        if erasures := self._store.erasures(max(self.state.erased, self.merged)):
            numbers = np.flatnonzero(np.isin(self._user_keys, list(erasures)))
            view.erased = self.erased.union(map(str, self.recommender.ratings.users.values[numbers]))
        if items := self._store.items(max(self.state.items, self.merged)):
            view.recommender, view._cached = with_facts(self.recommender, items), {}
            if len(view.recommender.items) != len(self.recommender.items):  # rows that were waiting may now count
                view.editor, view._remembered, view._weight = HistoryEditor(view.recommender, self.timing), {}, 0
        return view

    async def histories(self, users: list[str]) -> list[History]:
        """Return what some users have done, as of now."""
        logged = self.state.logged
        if logged <= self.merged:
            return [self.pipeline.people.history(user) for user in users]
        found = {
            user: self._remembered.get(user)
            or _Remembered(self.pipeline.people.history(user), self.merged, self.merged)
            for user in users
        }
        if stale := {user: entry.applied for user, entry in found.items() if entry.checked < logged}:
            changes = await self._read(self._store.changes_of, stale, _FEW_CHANGES)
            if changes is None:
                edited = await asyncio.to_thread(lambda: self._edited(found, self._store.changes_of(stale), logged))
            else:
                edited = self._edited(found, changes, logged)
            found |= edited
            self._remember({user: edited.get(user) or found[user]._replace(checked=logged) for user in stale})
        return [found[user].history for user in users]

    def _edited(
        self, found: dict[str, _Remembered], changes: dict[str, list[tuple[int, Change]]] | None, logged: int
    ) -> dict[str, _Remembered]:
        if not changes:
            return {}
        histories = self.editor.edited([found[user].history for user in changes], list(changes.values()))
        return {
            user: _Remembered(history, own[-1][0], logged)
            for (user, own), history in zip(changes.items(), histories, strict=True)
        }

    def _remember(self, entries: dict[str, _Remembered]) -> None:
        if self._weight > _REMEMBERED:
            self._remembered.clear()
            self._weight = 0
        for user, entry in entries.items():
            old = self._remembered.get(user)
            if old is None or old.history is not entry.history:
                events = entry.history.events
                self._weight += _COST_OF_ONE + (len(entry.history.items) if events is None else events.size)
            self._remembered[user] = entry
