"""Answer a question that names a placement: choose the user's arm, explore, and record the list as shown."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from pydantic_core import from_json, to_json

from corate.recommender import History
from corate.service.http.answers import Answer, notes
from corate.service.http.responses import ARM, LIST
from corate.service.http.results.arms import in_arm
from corate.service.http.results.exploring import Explored, Exploring
from corate.service.http.schemas import ListBody, ListQuery, ListRequest
from corate.service.results.acts import past_events
from corate.service.results.experiments import Experiment
from corate.service.results.lists import ListIds, ShownList, now
from corate.service.results.recorder import Recorder
from corate.service.results.recording import Member
from corate.service.state.changes import user_key
from corate.service.state.live import Live
from corate.service.state.overlay import View

_REMEMBERED_MEMBERS = 200_000
_HELD_OUT = Answer(b"[]", notes("this user is in an experiment's holdout"))

About = Callable[[str], Awaitable[tuple[View, History | None]]]


class Placements:
    def __init__(
        self, live: Live, recorder: Recorder, about: About, ask: Callable[[ListRequest], Awaitable[Answer]]
    ) -> None:
        """`about` gives a user's history, and `ask` answers a request for a list."""
        self._live, self._recorder, self._about = live, recorder, about
        self._exploring = Exploring(recorder.trials, ask)
        self._ids = ListIds()
        self._stored_arms: dict[tuple[int, str, int], str] = {}

    async def answer(self, asked: Any, make: Callable[[Any], Awaitable[Answer]]) -> Answer:
        """`asked` is any question with `user` and `placement`, and `make` answers it with an array of items."""
        if asked.placement is None:
            return await make(asked)
        with self._exploring.question():
            return await self._placed(asked, make)

    async def _placed(self, asked: Any, make: Callable[[Any], Awaitable[Answer]]) -> Answer:
        key = None if asked.user is None else user_key(self._live.store.identity, asked.user)
        experiment = None if key is None else await self._recorder.experiment_at(asked.placement)
        if key is None or experiment is None:
            return await self._recorded(asked, await make(asked), key)

        stored_arm = await self._stored_arm(key, experiment)
        arm = stored_arm or experiment.arm_of(key)
        options = experiment.arms[arm]
        asked = in_arm(asked, options)
        answer = _HELD_OUT if options.get("holdout") else await make(asked)
        if stored_arm is None:
            await self._enrol(asked.user, key, experiment, arm)
        answer = answer._replace(headers=(answer.headers or {}) | {ARM: quote(arm)})
        return await self._recorded(asked, answer, key, experiment.name, arm)

    async def _stored_arm(self, key: int, experiment: Experiment) -> str | None:
        """An account may have its visit's arm, and not that of its own hash. A user who was erased may join again."""
        member = key, experiment.name, self._live.view.state.erased
        if member in self._stored_arms:
            return self._stored_arms[member]
        if arm := await self._recorder.arm_of_member(experiment, key):
            if len(self._stored_arms) >= _REMEMBERED_MEMBERS:
                self._stored_arms.clear()
            self._stored_arms[member] = arm
        return arm

    async def _enrol(self, user: str, key: int, experiment: Experiment, arm: str) -> None:
        """The store keeps a user's first enrolment."""
        _, history = await self._about(user)
        past = 0 if history is None else past_events(history, experiment.metric)
        self._recorder.enrol(Member(key, experiment.name, arm, now(), past))

    async def _recorded(
        self, asked: Any, answer: Answer, key: int | None, experiment: str | None = None, arm: str | None = None
    ) -> Answer:
        """An empty list shows nothing, and so is not recorded."""
        if not (rows := from_json(answer.body)):
            return answer
        view, explored = self._live.view, Explored(rows)
        if type(asked) in (ListQuery, ListBody):
            explored = await self._exploring.explored(view, asked.placement, asked, rows)
        rows = explored.rows
        list_id, time = self._ids.next()
        shown = ShownList(
            id=list_id,
            time=time,
            user_key=key,
            placement=asked.placement,
            items=to_json([row["item"] for row in rows]).decode(),
            first_rank=rows[0]["rank"],
            model=view.generation,
            experiment=experiment,
            arm=arm,
            watched=explored.watched,
            trial=explored.trial,
        )
        self._recorder.add(shown)
        marks = {"list": list_id.hex()} if arm is None else {"list": list_id.hex(), "arm": arm}
        for row in rows:
            row.update(marks)
        return Answer(to_json(rows), (answer.headers or {}) | {LIST: marks["list"]})
