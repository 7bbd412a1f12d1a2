"""A fitted model, with the changes that the store has taken since."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np

from corate.data.ids import Ids
from corate.recommender import History, Pipeline, Recommender, pipeline_of
from corate.service.state.changes import user_keys
from corate.service.state.histories import HistoryEditor
from corate.service.state.history_cache import HistoryCache, Reader
from corate.service.state.merge import merged_until
from corate.service.state.source import Summary
from corate.service.state.store import Facts, Store, StoreState

Made = TypeVar("Made")


def with_facts(recommender: Recommender, items: dict[str, Facts]) -> Recommender:
    return recommender.with_item_changes([facts | {"item": item} for item, facts in items.items()])


class View:
    """Its recommender never changes. It holds no posted rows: a user's are read when someone asks about them.

    Only the event loop may call `histories`; any thread may use the rest.
    """

    def __init__(self, recommender: Recommender, generation: int, store: Store, read: Reader) -> None:
        """`read` runs one of the store's quick methods without holding up the event loop."""
        self.recommender, self.generation = recommender, generation
        self._store, self._read = store, read
        self.timing = Summary.noted_in(recommender).timing
        self.erased: frozenset[str] = frozenset()  # deleted users whom the model still holds
        self.merged = merged = merged_until(recommender, store)  # the model holds the store up to here
        # How far it has followed the store.
        self.state = StoreState(store.identity, 0, 0, logged=merged, items=merged, erased=merged, intact=True)
        self._user_ids, _ = self.pipeline.stored.named()  # a model file may hold users of later events too
        self._user_keys = user_keys(store.identity, Ids(self._user_ids))
        self._cached: dict[Any, Any] = {}
        self._start_histories()

    def _start_histories(self) -> None:
        self.editor = HistoryEditor(self.recommender, self.timing)
        self._histories = HistoryCache(self.editor, self.merged, self._store, self._read)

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
            view.erased = self.erased.union(map(str, self._user_ids[numbers]))
        if items := self._store.items(max(self.state.items, self.merged)):
            view.recommender, view._cached = with_facts(self.recommender, items), {}
            if len(view.recommender.items) != len(self.recommender.items):  # rows that were waiting may now count
                view._start_histories()
        return view

    async def histories(self, users: list[str]) -> list[History]:
        """Return what some users have done, as of now."""
        return await self._histories.histories(users, self.pipeline.people.history, self.state.logged)
