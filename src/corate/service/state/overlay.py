"""A fitted model, with the changes that the store has taken since."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np

from corate.recommender import History, Pipeline, Recommender, pipeline_of
from corate.service.state import learning
from corate.service.state.changes import user_key
from corate.service.state.histories import HistoryEditor
from corate.service.state.history_cache import HistoryCache, Reader
from corate.service.state.learning import Learned, Learner
from corate.service.state.merge import merged_until
from corate.service.state.recorded import stand_in
from corate.service.state.source import Summary
from corate.service.state.store import Store, StoreState

Made = TypeVar("Made")


class View:
    """Its recommender never changes, and may be a moment behind the store in what it has learned from everyone.

    A user's own history may not be behind, so it is read from the store when someone asks about them.
    Only the event loop may call `histories`; any thread may use the rest.
    """

    def __init__(self, fitted: Recommender, generation: int, store: Store, read: Reader) -> None:
        """`read` runs one of the store's quick methods without holding up the event loop."""
        self.generation = generation
        self._fitted, self._store, self._read = pipeline_of(fitted), store, read
        self.fitted_ratings = fitted.ratings.with_later_merged()  # all that the model file holds, and no later post
        self.timing = Summary.noted_in(fitted).timing
        self.erased: frozenset[str] = frozenset()  # deleted users whom the model still holds
        self.merged = merged = merged_until(fitted, store)  # the model holds the store up to here
        # How far it has followed the store.
        self.state = StoreState(store.identity, 0, 0, logged=merged, items=merged, erased=merged, intact=True)
        self.learner = Learner(fitted, merged, self.timing, store)
        self.learned = self.learner.start
        self._cached: dict[Any, Any] = {}
        self._start_histories()

    def _start_histories(self) -> None:
        self.editor = HistoryEditor(self.recommender, self.timing)
        self._histories = HistoryCache(self.editor, self.merged, self._store, self._read)

    @property
    def recommender(self) -> Recommender:
        return self.learned.recommender

    @property
    def pipeline(self) -> Pipeline:
        return pipeline_of(self.recommender)

    def cached(self, make: Callable[[Recommender], Made]) -> Made:
        """Return `make(recommender)`, which is called again only once the items have changed."""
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
        learner = self.learner
        if state.erased > self.learned.erased and 0 < self.learned.size <= learning.FEW:
            view = self.having(learner.afresh(state, learning.STEP), is_afresh=True)
        else:
            view = self.having(learner.with_items(learner.with_erasures(self.learned, state), state))
        view.state = state
        if erasures := self._store.erasures(max(self.state.erased, self.merged)):
            view.erased = self.erased.union(learner.users.ids_of(list(erasures)).values())
        return view

    def with_posts(self, afresh: Learned | None = None) -> "View":
        """Return a view that has learned from the posts up to its state, going on from any `afresh`."""
        learner, state = self.learner, self.state
        learned = learner.with_items(learner.with_erasures(afresh or self.learned, state), state)
        return self.having(learner.with_posts(learned, state, learning.STEP), is_afresh=afresh is not None)

    def with_lists(self, most: int = learning.LISTS_A_STEP) -> "View":
        """Return a view that has learned from the latest recorded lists."""
        return self.having(self.learner.with_lists(self.learned, most))

    def having(self, learned: Learned, is_afresh: bool = False) -> "View":
        """Items that only posts name have other numbers in what was learned afresh."""
        view = copy(self)
        view.learned = learned
        old, new = self.recommender, learned.recommender
        has_other_numbers = is_afresh or (len(new.items), new.n_items) != (len(old.items), old.n_items)
        if has_other_numbers:
            view._start_histories()
        if has_other_numbers or new.items.catalogued is not old.items.catalogued:
            view._cached = {}
        return view

    async def histories(self, users: list[str]) -> list[History]:
        """Return what some users have done, as of now."""
        histories = await self._histories.histories(users, self._fitted.people.history, self.state.logged)
        histories = self._with_impressions(histories)
        return [each._replace(impressions=None) if each.user in self.erased else each for each in histories]

    def variants_of(self, item: str) -> list[str]:
        """Return the ids of all the variants of an item's product, or none where there are no variants."""
        pipeline = self.pipeline
        if pipeline.variants is None:
            return []
        siblings = pipeline.variants.siblings(np.array([pipeline.items.find(item)], np.int32))
        return [self.recommender.items.id_text(number) for number in siblings.tolist()]

    def departed(self, users: list[str]) -> list[str]:
        """Return those of the model's users who have since been erased or folded into another. It reads the store."""
        folded = self._store.accounts_of(self._store.database, users)
        return [user for user in users if user in folded or user in self.erased]

    def _with_impressions(self, histories: list[History]) -> list[History]:
        """They are many, so they come from what the model has taken in, and not from the store."""
        ratings = self.recommender.ratings
        if ratings.later is None or all(run.impressions is None for run in ratings.later.runs):
            return histories
        numbers = np.array([self._number_of(history.user) for history in histories], np.int32)
        if (shown := ratings.later.impressions(ratings.feedback, numbers)) is None:
            return histories
        return [history._replace(impressions=shown.slice(row, row + 1)) for row, history in enumerate(histories)]

    def _number_of(self, user: str) -> int:
        find = self.pipeline.stored.find
        number = find(user)
        return number if number >= 0 else find(stand_in(user_key(self.state.identity, user)))
