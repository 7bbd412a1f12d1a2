"""What one worker serves, kept in step with the store and with the newest model."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from corate.errors import CorateError
from corate.recommender import load
from corate.service.answers import warm
from corate.service.folding import folded
from corate.service.journal import journal
from corate.service.shelf import Shelf
from corate.service.store import Store, StoreError
from corate.service.view import View

_POLL = 0.1  # seconds
# A model takes over this long after it was written. Every worker has heard of it by then, so all swap at once.
_NOTICE = 1.5
_PATIENCE = 15

Result = TypeVar("Result")


class Live:
    def __init__(self, store: Store, shelf: Shelf) -> None:
        self.store, self.shelf = store, shelf
        self._view = self._open(shelf.newest())
        self._next: tuple[float, asyncio.Task[View]] | None = None  # when it takes over, and its loading
        self._offered = self._view.generation
        self._checking, self._checked = asyncio.Lock(), 0.0
        # Writes take turns in the database anyway. With their own threads, a stuck store cannot hold up the rest.
        self._reader, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def _open(self, generation: int) -> View:
        recommender = load(self.shelf.model(generation))
        view = View(recommender, generation, folded(recommender, self.store.state()))
        view.apply(self.store.changes(view.sequence))
        warm(view)
        return view

    async def watch(self) -> None:
        """Load each new model in the background."""
        while True:
            await asyncio.sleep(_POLL)
            await self.model()
            if self._next is None and (newest := self.shelf.newest()) > self._offered:
                try:
                    due = min(self.shelf.model(newest).stat().st_ctime, time.time()) + _NOTICE
                except OSError:
                    continue
                self._offered, self._next = newest, (due, asyncio.create_task(asyncio.to_thread(self._open, newest)))

    async def model(self) -> View:
        """Return the view, for a question that does not depend on anyone's stored ratings."""
        if (coming := self._next) and time.time() >= coming[0]:
            await asyncio.wait([coming[1]])
            if self._next is coming:
                self._next = None
                self._take(coming[1])
        return self._view

    def _take(self, loading: asyncio.Task[View]) -> None:
        try:
            self._view, self._checked = loading.result(), 0.0
        except StoreError:
            self._offered = self._view.generation  # try again
        except Exception as error:
            cause = str(error) if isinstance(error, CorateError) else repr(error)
            self.shelf.record_failure(self._offered, cause)
            journal.error("The new model cannot be used, and the old one goes on serving. %s", cause)

    async def current(self) -> View:
        """Return the view with every write that was acknowledged before this call, by any server."""
        view = await self.model()
        if self.store.path:  # SQLite answers at once, even during a write
            view.apply(self.store.changes(view.sequence))
            return view
        asked = time.monotonic()
        try:
            async with asyncio.timeout(_PATIENCE), self._checking:
                # A check that began after this call did will serve for it too.
                while self._checked <= asked:
                    view, began = self._view, time.monotonic()
                    view.apply(await self.read(self.store.changes, view.sequence))
                    self._checked = began if view is self._view else 0.0
        except TimeoutError:
            raise self._silent() from None
        return self._view

    def _silent(self) -> StoreError:
        return StoreError(f"The store {self.store.name} did not answer in {_PATIENCE} s.")

    async def _ask(self, thread: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(thread.submit(work, *arguments)), _PATIENCE)
        except TimeoutError:
            raise self._silent() from None

    async def read(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await self._ask(self._reader, work, *arguments)

    async def write(self, work: Callable[..., None], *arguments: Any) -> None:
        await self._ask(self._writer, work, *arguments)
