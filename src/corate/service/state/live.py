"""Hold the view that one worker serves, in step with the store and with the newest model."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from corate.recommender.core import as_live
from corate.service.log import service_log
from corate.service.state import learning
from corate.service.state.async_store import AsyncStore
from corate.service.state.erasures import KnownErasures
from corate.service.state.learning import Learner
from corate.service.state.model_versions import ModelVersions
from corate.service.state.overlay import View
from corate.service.state.store import Store, StoreError, StoreState
from corate.service.state.swaps import Swaps, due_time

_POLL, _LISTS_POLL, _FAULT_PAUSE = 0.1, 0.5, 10  # seconds
_VISITORS_PATIENCE = 2
_LISTS_AT_LOAD = 2000
# Learning rests for so many times as long as it took, which leaves most of a worker's time to its requests.
_REST = 4
_LONGEST_REST = 0.4  # seconds between steps, so that a post counts within a second


async def _repeat(work: Callable[[], Awaitable[None]], shortest_rest: float, longest_rest: float = math.inf) -> None:
    while True:
        started = time.monotonic()
        try:
            await work()
        except StoreError:  # requests and /health report it
            pass
        except Exception:
            service_log.exception("Following the store failed, and will be tried again.")
            await asyncio.sleep(_FAULT_PAUSE)
        rest = min(_REST * (time.monotonic() - started), longest_rest)
        await asyncio.sleep(max(rest, shortest_rest))


class Live:
    def __init__(self, store: Store, versions: ModelVersions, warm: Callable[[View], None] | None = None) -> None:
        """`warm` is given each model before it serves."""
        self.store, self.versions, self._warm = store, versions, warm
        self.async_store = AsyncStore(store)
        self._view = self._load_newest()
        self._swaps = Swaps(versions, self._load_newest, self._view.generation)
        self._erasures = KnownErasures(store)
        self._erasures.follow(self._view.state)
        self._catching_up = asyncio.Lock()
        self._store_is_lost = False

    @property
    def view(self) -> View:
        """The view as it is, with no look at the store."""
        return self._view

    def wait_for_the_swap(self) -> None:
        """A worker that has just started must not serve a new model before the others do."""
        time.sleep(max(0.0, due_time(self.versions, self._view.generation) - time.time()))

    async def watch(self) -> None:
        """Follow the models and the store, even with no requests."""
        await asyncio.gather(
            _repeat(self._learn_posts, _POLL, _LONGEST_REST),
            _repeat(self._learn_lists, _LISTS_POLL),
            _repeat(self._learn_afresh, _POLL),
        )

    async def _learn_posts(self) -> None:
        view = await self.current()
        if view.state.logged > view.learned.logged:
            await self._teach(view.learner, View.with_posts)

    async def _learn_lists(self) -> None:
        if not self._store_is_lost:
            await self._teach(self._view.learner, View.with_lists)

    async def _learn_afresh(self) -> None:
        """Build stale counts again. The old ones serve meanwhile, and go on learning."""
        view = self._view
        if view.learned.is_stale:
            afresh = await asyncio.to_thread(view.learner.afresh, view.state, learning.MOST)
            await self._teach(view.learner, partial(View.with_posts, afresh=afresh))

    async def _teach(self, learner: Learner, step: Callable[[View], View]) -> None:
        async with self._catching_up:
            view = self._view
            if view.learner is not learner:  # a new model has taken over
                return
            taught = await asyncio.to_thread(step, view)
            if view is self._view:
                taught.state = view.state  # requests may have advanced it
                self._view = taught

    async def model(self) -> View:
        """Return the view, for a question that does not depend on anyone's history. It goes on without the store."""
        await self._swap()
        if not self._store_is_lost:
            with suppress(StoreError):
                await self._follow(_VISITORS_PATIENCE)
        return self._view

    async def current(self) -> View:
        """Return the view with every write that was acknowledged before this call, by any server."""
        await self._swap()
        await self._follow()
        return self._view

    def _load_newest(self) -> View:
        generation, recommender = self.versions.load_newest()
        view = View(as_live(recommender), generation, self.store, self.async_store.read)
        view = view.caught_up(self.store.state()).with_lists(_LISTS_AT_LOAD).with_posts()
        if self._warm:
            self._warm(view.having(view.learner.rehearsal(view.learned)))
            self._warm(view)
        return view

    async def _swap(self) -> None:
        while view := await self._swaps.take_due(self._store_is_lost):
            self._view = view

    async def _follow(self, patience: float | None = None) -> None:
        try:
            while not await self._try_to_follow(patience):
                continue
        except StoreError:
            self._store_is_lost = not self.async_store.is_local  # SQLite fails at once, so asking again is free
            raise
        self._store_is_lost = False

    async def _try_to_follow(self, patience: float | None) -> bool:
        """Return False if the view was replaced meanwhile, by one that may be behind."""
        view = self._view
        state = await self.async_store.state(view.state.sequence, patience)
        if self._view.advance_to(state):
            return True
        async with self._catching_up:
            if view is not self._view:  # another request has caught up, perhaps far enough
                return self._view.advance_to(state)
            caught_up = await asyncio.to_thread(self._caught_up, view, state)
            if view is not self._view:  # a new model has taken over
                return False
            self._view = caught_up
            return True

    def _caught_up(self, view: View, state: StoreState) -> View:
        if not state.intact:  # the view may hold writes that the store has lost
            self._erasures.restore()
            return self._load_newest()
        self._erasures.follow(state)
        return view.caught_up(state)
