"""One worker's part in results: it writes its lists soon after it shows them, and takes a turn at crediting."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from corate.service.log import service_log
from corate.service.results import experiments
from corate.service.results.experiments import Experiment
from corate.service.results.lists import ShownList, now
from corate.service.results.pruning import prune_step
from corate.service.results.recording import Batch, Member, record
from corate.service.results.tables import SECOND
from corate.service.results.tally import credit_step
from corate.service.results.trials import KnownTrials
from corate.service.state.async_store import AsyncStore
from corate.service.state.store import Store, StoreError

# All in seconds.
_WRITE_EVERY = 0.15
_SETTLING = 0.3  # by then, every worker has written its lists and has forgotten which experiments run
_PRUNE_EVERY = 600
_LONGEST_CATCHING_UP = 0.4
_FAULT_PAUSE = 10

_MOST_WAITING = 100_000  # rows, while the store is away

Result = TypeVar("Result")


class Recorder:
    def __init__(self, store: Store, variants_of: Callable[[str], list[str]]) -> None:
        self._store = store
        self._credit_step = partial(credit_step, store, variants_of=variants_of)
        # Each has its own threads, so that crediting delays neither a list nor a posted event.
        self._writer, self._crediter = AsyncStore(store), AsyncStore(store)
        self._batch = Batch()
        self._unwritten: deque[Batch] = deque()
        self._flushing, self._reading = asyncio.Lock(), asyncio.Lock()
        self._running: dict[str, Experiment] = {}
        self._running_read = self._pruned = -math.inf
        self.trials = KnownTrials()

    def add(self, shown: ShownList) -> None:
        self._batch.lists.append(shown)

    def enrol(self, member: Member) -> None:
        self._batch.members.append(member)

    async def experiment_at(self, placement: str) -> Experiment | None:
        if self._running_is_stale():
            async with self._reading:
                if self._running_is_stale():
                    asked = time.monotonic()
                    self._running = await self._writer.read(experiments.running, self._store.database)
                    self._running_read = asked
        return self._running.get(placement)

    async def arm_of_member(self, experiment: Experiment, user_key: int) -> str | None:
        return await self._writer.read(experiments.arm_of_member, self._store.database, experiment.name, user_key)

    def _running_is_stale(self) -> bool:
        return time.monotonic() - self._running_read >= _SETTLING

    async def read(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run what may be too slow for the event loop, in turn with crediting."""
        return await self._crediter.write(work, *arguments)

    async def wait_for_the_others(self) -> None:
        await asyncio.sleep(_SETTLING)

    async def catch_up(self) -> None:
        """Bring results up to this call, unless crediting is far behind."""
        moment = now()
        await self.wait_for_the_others()
        await self._flush()
        deadline = time.monotonic() + _LONGEST_CATCHING_UP
        while await self._crediter.write(self._credit_step, moment) and time.monotonic() < deadline:
            continue

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        jobs = [asyncio.create_task(_repeat(job)) for job in (self._flush, self._tend)]
        yield
        for job in jobs:
            job.cancel()
        with suppress(StoreError):
            await self._flush()

    async def _flush(self) -> None:
        async with self._flushing:
            if self._batch:
                self._unwritten.append(self._batch)
                self._batch = Batch()
            while len(self._unwritten) > 1 and sum(map(len, self._unwritten)) > _MOST_WAITING:
                self._unwritten.popleft()
            while self._unwritten:
                await self._writer.write(record, self._store, self._unwritten[0])
                self._unwritten.popleft()

    async def _tend(self) -> None:
        run, settled = self._crediter.write, now() - round(_SETTLING * SECOND)
        while await run(self._credit_step, settled):
            continue
        await run(self.trials.follow, self._store.database)
        if time.monotonic() - self._pruned > _PRUNE_EVERY and not await run(prune_step, self._store, now()):
            self._pruned = time.monotonic()


async def _repeat(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_WRITE_EVERY)
        try:
            await job()
        except StoreError:  # requests and /health report it
            pass
        except Exception:
            service_log.exception("Results could not be brought up to date, and will be tried again.")
            await asyncio.sleep(_FAULT_PAUSE)
