"""Use a store from the event loop, without letting a slow one hold it up."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
        asked, patience = time.monotonic(), patience or _PATIENCE
        try:
            async with asyncio.timeout(patience), self._checking:
                if self._last_state and self._last_state.intact and self._last_check_began > asked:
                    return self._last_state
                began = time.monotonic()
                state = await self.read(self._store.state, seen)
                self._last_state, self._last_check_began = state, began
                return state
        except TimeoutError:
            raise self._no_answer(patience) from None

    async def _in_thread(self, threads: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any) -> Result:
        try:
            # Python 3.11's `wait_for` would swallow a cancellation that comes just as the work ends.
            async with asyncio.timeout(_PATIENCE):
                return await asyncio.wrap_future(threads.submit(work, *arguments))
        except TimeoutError:
            raise self._no_answer(_PATIENCE) from None

    def _no_answer(self, patience: float) -> StoreError:
        return StoreError(f"The store {self._store.name} did not answer in {patience} s.")
