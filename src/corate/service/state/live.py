"""Hold the view that one worker serves, in step with the store and with the newest model."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from corate.service.state.async_store import AsyncStore
from corate.service.state.erasures import KnownErasures
from corate.service.state.model_versions import ModelVersions
from corate.service.state.overlay import View
from corate.service.state.store import Store, StoreError, StoreState
from corate.service.state.swaps import Swaps, due_time

_POLL = 0.1  # seconds
_VISITORS_PATIENCE = 2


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

    def wait_for_the_swap(self) -> None:
        """A worker that has just started must not serve a new model before the others do."""
        time.sleep(max(0.0, due_time(self.versions, self._view.generation) - time.time()))

    async def watch(self) -> None:
        """Follow the models and the store, even with no requests."""
        while True:
            await asyncio.sleep(_POLL)
            with suppress(StoreError):
                await self.current()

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
        view = View(recommender, generation, self.store, self.async_store.read).caught_up(self.store.state())
        if self._warm:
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
