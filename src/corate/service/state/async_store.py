"""Use a store from the event loop, without letting a slow one hold it up."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from corate.service.state.store import Store, StoreError, StoreState

_PATIENCE = 15  # seconds

Result = TypeVar("Result")


class AsyncStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.is_local = store.path is not None  # SQLite answers a read at once, even during a write
        # Writes take turns in the database anyway. With their own threads, a stuck store cannot hold up the rest.
        self._readers, self._writer = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
        self._checking = asyncio.Lock()
        self._last_state: StoreState | None = None
        self._last_check_began = -math.inf

    async def read(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run a quick read of the store."""
        if self.is_local:
            return work(*arguments)
        return await self._in_thread(self._readers, work, *arguments)

    async def write(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await self._in_thread(self._writer, work, *arguments)

    async def state(self, seen: int, patience: float | None = None) -> StoreState:
        """Return the state as of this call or later. Calls that wait together share one query."""
        if self.is_local:
            return self._store.state(seen)
        asked = time.monotonic()
        async with self._within(patience or _PATIENCE), self._checking:
            if self._last_state and self._last_state.intact and self._last_check_began > asked:
                return self._last_state
            began = time.monotonic()
            state = await self.read(self._store.state, seen)
            self._last_state, self._last_check_began = state, began
            return state

    async def _in_thread(self, threads: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any) -> Result:
        async with self._within(_PATIENCE):
            return await asyncio.wrap_future(threads.submit(work, *arguments))

    @asynccontextmanager
    async def _within(self, patience: float) -> AsyncIterator[None]:
        try:
            # Python 3.11's `wait_for` would swallow a cancellation that comes just as the work ends.
            async with asyncio.timeout(patience):
                yield
        except TimeoutError:
            raise StoreError(f"The store {self._store.name} did not answer in {patience} s.") from None
