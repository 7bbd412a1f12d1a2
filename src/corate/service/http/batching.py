"""Answer the requests for lists that arrive together in one pass over the model."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple

from corate.recommender import History, Query
from corate.service.http import asking, lists
from corate.service.http.answers import Answer
from corate.service.http.schemas import ListRequest
from corate.service.state.live import Live
from corate.service.state.overlay import View

_MOST_TOGETHER = 64
# Seconds for which a batch keeps the next one waiting. A slower one goes on beside it.
_TURN = 0.02


class _Waiting(NamedTuple):
    asked: ListRequest
    query: Query
    answer: asyncio.Future[Answer]


class Batcher:
    def __init__(self, live: Live) -> None:
        # Visitors queue apart, since their lists do not wait for the store.
        self._users, self._visitors = _Queue(live.current), _Queue(live.model)

    def ask(self, asked: ListRequest) -> Awaitable[Answer]:
        waiting = _Waiting(asked, asking.query(asked), asyncio.Future())
        (self._visitors if asked.user is None else self._users).join(waiting)
        return waiting.answer


class _Queue:
    """It sets no timer to wait for company: a batch is whatever has come in by the time that the loop is idle."""

    def __init__(self, view: Callable[[], Awaitable[View]]) -> None:
        self._view = view
        self._waiting: list[_Waiting] = []
        self._answering: asyncio.Task[None] | None = None
        self._groups: set[asyncio.Task[None]] = set()

    def join(self, waiting: _Waiting) -> None:
        self._waiting.append(waiting)
        if self._answering is None:
            self._answering = asyncio.create_task(self._answer_all())

    async def _answer_all(self) -> None:
        try:
            while self._waiting:
                gathered = 0
                while gathered < len(self._waiting) < _MOST_TOGETHER:  # take in what is already on the sockets
                    gathered = len(self._waiting)
                    await asyncio.sleep(0)
                batch, self._waiting = self._waiting, []
                try:
                    await self._answer(batch)
                except Exception as error:
                    _settle(batch, [error] * len(batch))
        finally:
            self._answering = None

    async def _answer(self, batch: list[_Waiting]) -> None:
        view = await self._view()
        users = [each.asked.user for each in batch if each.asked.user is not None]
        stored = dict(zip(users, await view.histories(users), strict=True)) if users else {}
        alike: dict[Hashable, list[_Waiting]] = defaultdict(list)
        for waiting in batch:
            only = waiting.asked.only
            alike[waiting.query, None if only is None else tuple(only)].append(waiting)
        groups = [asyncio.create_task(_answer_group(view, stored, group)) for group in alike.values()]
        for group in groups:
            self._groups.add(group)  # the loop holds tasks only weakly
            group.add_done_callback(self._groups.discard)
        await asyncio.wait(groups, timeout=_TURN)


async def _answer_group(view: View, stored: dict[str, History], group: list[_Waiting]) -> None:
    requests = [each.asked for each in group]
    try:
        _settle(group, await asyncio.to_thread(lists.answer_all, view, group[0].query, requests, stored))
    except Exception as error:
        _settle(group, [error] * len(group))


def _settle(group: list[_Waiting], outcomes: Sequence[Answer | Exception]) -> None:
    for waiting, outcome in zip(group, outcomes, strict=True):
        if waiting.answer.done():
            continue
        if isinstance(outcome, Exception):
            waiting.answer.set_exception(outcome)
        else:
            waiting.answer.set_result(outcome)
