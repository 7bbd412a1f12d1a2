"""Load each new model in the background, and hand it over at the same moment as the other workers do."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from corate.errors import CorateError
from corate.service.log import service_log
from corate.service.state.model_versions import ModelVersions
from corate.service.state.overlay import View
from corate.service.state.store import StoreError

_LOOK_EVERY = 0.1  # seconds
# A model takes over this long after it was written. Every worker has heard of it by then, so all swap at once.
_NOTICE = 1.5


class _Swap(NamedTuple):
    due: float
    loading: asyncio.Task[View]


def due_time(versions: ModelVersions, generation: int) -> float:
    """Return when a model takes over."""
    try:
        written = versions.model(generation).stat().st_ctime
    except OSError:  # a newer one has replaced it already
        return 0.0
    return min(written, time.time()) + _NOTICE


class Swaps:
    def __init__(self, versions: ModelVersions, load_newest: Callable[[], View], serving: int) -> None:
        """`serving` is the generation of the model in service."""
        self._versions, self._load_newest = versions, load_newest
        self._serving = self._newest_seen = serving
        self._next: _Swap | None = None
        self._looked_at = -math.inf
        self._is_retry = False

    async def take_due(self, store_is_lost: bool) -> View | None:
        """Return a new model's view if its time has come, to one caller. Others wait until that one has it."""
        self._look()
        while (swap := self._next) and time.time() >= swap.due:
            if (self._is_retry or store_is_lost) and not swap.loading.done():  # loading waits for the store
                return None
            await asyncio.wait([swap.loading])
            if self._next is swap:
                self._next = None
                if view := self._loaded(swap):
                    return view
                self._look()
        return None

    def _look(self) -> None:
        now = time.monotonic()
        if self._next is not None or now - self._looked_at < _LOOK_EVERY:
            return
        self._looked_at = now
        newest = self._versions.newest()
        if newest > self._newest_seen:
            self._newest_seen = newest
            loading = asyncio.create_task(asyncio.to_thread(self._load_newest))
            self._next = _Swap(due_time(self._versions, newest), loading)

    def _loaded(self, swap: _Swap) -> View | None:
        """If the store was in the way, the model is loaded again. Any other failure is the refit's."""
        self._is_retry = False
        try:
            view = swap.loading.result()
        except StoreError:
            self._newest_seen, self._is_retry = self._serving, True
            return None
        except Exception as error:
            cause = str(error) if isinstance(error, CorateError) else repr(error)
            self._versions.record_failure(self._newest_seen, cause)
            service_log.error("The new model cannot be used, and the old one goes on serving. %s", cause)
            return None
        self._serving = self._newest_seen = view.generation
        return view
