"""Answer the plain requests for lists that arrive together in one pass over the model."""

import asyncio
from collections import defaultdict

from corate.service.answers import plain_lists
from corate.service.live import Live

_MOST_TOGETHER = 64
_MOST_ROWS = 2000

_Waiting = tuple[str, int, asyncio.Future[bytes]]


class Batcher:
    """It never waits for company: a batch is whatever came in while the one before was being answered."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._waiting: list[_Waiting] = []
        self._answering: asyncio.Task[None] | None = None

    def ask(self, user: str, n: int) -> asyncio.Future[bytes]:
        """Return the JSON of a user's first `n` rows."""
        answer: asyncio.Future[bytes] = asyncio.Future()
        self._waiting.append((user, n, answer))
        if self._answering is None:
            self._answering = asyncio.create_task(self._answer_all())
        return answer

    async def _answer_all(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                try:
                    await self._answer(batch)
                except Exception as error:
                    for _, _, answer in batch:
                        if not answer.done():
                            answer.set_exception(error)
        finally:
            self._answering = None

    async def _answer(self, batch: list[_Waiting]) -> None:
        view, by_length = await self._live.current(), defaultdict(list)
        for user, n, answer in batch:
            by_length[n].append((view.history(user), answer))
        for n, alike in by_length.items():
            size = min(_MOST_TOGETHER, _MOST_ROWS // n)
            for start in range(0, len(alike), size):
                histories, answers = zip(*alike[start : start + size], strict=True)
                for answer, body in zip(answers, plain_lists(view.recommender, histories, n), strict=True):
                    if not answer.done():
                        answer.set_result(body)
                if len(alike) < len(batch) or len(alike) > size:
                    await asyncio.sleep(0)  # let these answers go out
