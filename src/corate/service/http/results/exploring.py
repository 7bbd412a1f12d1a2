"""Put a new item into a list that is to be recorded. The model says whom it suits, and the list's rules still hold."""

import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from corate.recommender import Pipeline
from corate.service.http.answers import Answer
from corate.service.http.schemas import ListRequest
from corate.service.results.exploration import ROW, Explorer
from corate.service.results.lists import now
from corate.service.results.trials import USUAL, KnownTrials, Trial
from corate.service.state.overlay import View

Rows = list[dict[str, Any]]
_BUSY = 16  # questions under way at once
_TRIALS_A_SECOND, _TRIALS_WHEN_BUSY = 150, 15  # for one worker
_NO_TRIALS: dict[str, Trial] = {}
_REASON = {"because": "new here", "because_kind": "new", "because_item": None, "because_item2": None}


class Explored(NamedTuple):
    rows: Rows
    watched: str | None = None  # as in a ShownList
    trial: str | None = None


class _Current(NamedTuple):
    explorer: Explorer
    trials: dict[str, Trial]
    revision: tuple[int, int]


class Exploring:
    def __init__(self, trials: KnownTrials, ask: Callable[[ListRequest], Awaitable[Answer]]) -> None:
        self._trials, self._ask = trials, ask
        self._current: dict[str, _Current] = {}
        self._random = Random()
        self._second = self._tried = self._under_way = 0
        self._busy_until = -math.inf

    @contextmanager
    def question(self) -> Iterator[None]:
        """Count a question while it is answered. A queue shows a busy worker, whatever its model and machine."""
        self._under_way += 1
        if self._under_way >= _BUSY:
            self._busy_until = time.monotonic() + 1
        try:
            yield
        finally:
            self._under_way -= 1

    async def explored(self, view: View, placement: str, asked: ListRequest, rows: Rows) -> Explored:
        """A list that is not full holds every item that it may, so it has nothing to try."""
        if not asked.explore or asked.offset or asked.mode not in ("for-you", "next") or len(rows) < asked.n:
            return Explored(rows)
        place = min(len(rows), ROW) - 1
        if any(row["source"] == "slot" for row in rows[place:]):  # it must keep its row
            return Explored(rows)
        explorer = self._explorer(view, placement)
        candidates = explorer.candidates(len(rows), asked.explore)
        if candidates is explorer.unproven and not self._has_time_for_a_trial():
            candidates = explorer.winners
        if candidates and (suited := await self._suited(asked, candidates, rows)):
            item = explorer.choose(list(suited))
            changed = _with_row(rows, place, suited[item])
            if await self._keeps_the_rules(view, asked, changed):
                return Explored(changed, item, item)
        return Explored(rows, rows[place]["item"], USUAL)

    def _has_time_for_a_trial(self) -> bool:
        """Each trial asks the model again. A busy worker gets its evidence soon enough from fewer."""
        moment = time.monotonic()
        if int(moment) != self._second:
            self._second, self._tried = int(moment), 0
        self._tried += 1
        return self._tried <= (_TRIALS_WHEN_BUSY if moment < self._busy_until else _TRIALS_A_SECOND)

    def _explorer(self, view: View, placement: str) -> Explorer:
        trials = self._trials.by_placement.get(placement, _NO_TRIALS)
        revision = view.generation, view.state.items
        current = self._current.get(placement)
        if current is None or current.trials is not trials or current.revision != revision:
            pipeline = view.pipeline
            explorer = Explorer(
                _new_items(pipeline), trials, now(), self._random, lambda item: _is_on_offer(pipeline, item)
            )
            current = self._current[placement] = _Current(explorer, trials, revision)
        return current.explorer

    async def _among(self, asked: ListRequest, items: list[str], **changes: Any) -> Rows:
        plain = {"only": items, "n": len(items), "diversity": 0, "slot": []}
        answer = await self._ask(asked.model_copy(update=plain | changes))
        return from_json(answer.body)

    async def _suited(self, asked: ListRequest, candidates: list[str], rows: Rows) -> dict[str, dict[str, Any]]:
        """Return the rows of the better half of the candidates for this user, or all if the model cannot tell."""
        if asked.only is not None:
            allowed = set(asked.only)
            if not (candidates := [item for item in candidates if item in allowed]):
                return {}
        listed = {row["item"] for row in rows}
        if listed.issuperset(candidates):
            return {}
        found = [row for row in await self._among(asked, candidates, cap=[]) if row["item"] not in listed]
        if personal := [row for row in found if row["source"] != "popular"]:
            least = personal[(len(personal) - 1) // 2]["score"]
            found = [row for row in personal if row["score"] >= least]
        return {row["item"]: row for row in found}

    async def _keeps_the_rules(self, view: View, asked: ListRequest, rows: Rows) -> bool:
        """Caps and variants depend on the other rows, so the model is asked whether it would list them all."""
        if not asked.cap and view.pipeline.variants is None:
            return True
        return len(await self._among(asked, [row["item"] for row in rows])) == len(rows)


def _with_row(rows: Rows, place: int, row: dict[str, Any]) -> Rows:
    """The rows from that place on move down, and the last one drops out."""
    row = row | {"source": "explore"} | (_REASON if "because" in row else {})
    changed = [*rows[:place], row, *rows[place:-1]]
    return [each | {"rank": rank} for rank, each in enumerate(changed, 1)]


def _new_items(pipeline: Pipeline) -> Iterator[str]:
    """Return the available items that had no events at the fit, the last to be added first."""
    first = pipeline.models.data.n_items
    numbers = np.arange(first, pipeline.n_items, dtype=np.int32)[::-1]
    numbers = numbers[pipeline.leads(numbers) >= first]  # another size of a known product is not new
    if (available := pipeline.items.available) is not None:
        numbers = numbers[available[numbers]]
    return map(pipeline.items.id_text, map(int, numbers))


def _is_on_offer(pipeline: Pipeline, item: str) -> bool:
    number, available = pipeline.items.find(item), pipeline.items.available
    return 0 <= number < pipeline.n_items and (available is None or bool(available[number]))
