"""Answer the plain requests for lists that arrive together in one pass over the model."""

import asyncio
from collections import defaultdict

from corate.service.listing import Page
from corate.service.live import Live

_MOST_TOGETHER = 64
_MOST_ROWS = 2000

_Waiting = tuple[str, Page, asyncio.Future[bytes]]


class Batcher:
    """It sets no timer to wait for company: a batch is whatever has come in by the time that the loop is idle."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._waiting: list[_Waiting] = []
        self._answering: asyncio.Task[None] | None = None

    def ask(self, user: str, page: Page) -> asyncio.Future[bytes]:
        """Return the JSON of a page of a user's list."""
        answer: asyncio.Future[bytes] = asyncio.Future()
        self._waiting.append((user, page, answer))
        if self._answering is None:
            self._answering = asyncio.create_task(self._answer_all())
        return answer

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
                    for _, _, answer in batch:
                        if not answer.done():
                            answer.set_exception(error)
        finally:
            self._answering = None

    async def _answer(self, batch: list[_Waiting]) -> None:
        view, by_page = await self._live.current(), defaultdict(list)
        for user, page, answer in batch:
            by_page[page].append((view.history(user), answer))
        for page, alike in by_page.items():
            size = min(_MOST_TOGETHER, _MOST_ROWS // (page.offset + page.n))
            for start in range(0, len(alike), size):
                histories, answers = zip(*alike[start : start + size], strict=True)
                for answer, body in zip(answers, view.listing.pages(histories, page), strict=True):
                    if not answer.done():
                        answer.set_result(body)
                if len(alike) < len(batch) or len(alike) > size:
                    await asyncio.sleep(0)  # let these answers go out
