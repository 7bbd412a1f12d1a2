"""The routes that only read. Work on the model that may be slow runs in a thread, so as not to hold up others."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from corate.errors import CorateError
from corate.recommender import History
from corate.service.http import answers, catalogue, lists, pages, responses, schemas
from corate.service.http.answers import Answer
from corate.service.http.batching import Batcher
from corate.service.http.metrics import Telemetry
from corate.service.http.parsing import QuestionRoute
from corate.service.http.problems import PROBLEMS
from corate.service.http.responses import ARM, EMPTY_REASON, LIST, SEARCHED_FOR, SKIPPED, TOTAL
from corate.service.http.results.placements import Placements
from corate.service.results.recorder import Recorder
from corate.service.state.live import Live
from corate.service.state.overlay import View
from corate.service.state.refit_status import refit_status
from corate.service.state.store import StoreError


def _gives(row: Any, *headers: str) -> dict[str, Any]:
    """Describe an answer that is an array of rows."""
    described = {name: {"description": responses.HEADERS[name], "schema": {"type": "string"}} for name in headers}
    return {"response_model": list[row], "responses": {200: {"headers": described}}}


def _response(answer: Answer) -> Response:
    return Response(answer.body, headers=answer.headers, media_type="application/json")


async def _in_thread(work: Callable[..., Answer], *arguments: Any) -> Response:
    return _response(await asyncio.to_thread(work, *arguments))


def questions(live: Live, recorder: Recorder) -> APIRouter:
    router, batcher = APIRouter(prefix="/api", responses=PROBLEMS, route_class=QuestionRoute), Batcher(live)

    async def about(user: str | None) -> tuple[View, History | None]:
        """Return what a question needs. One that names no user goes on without the store."""
        if user is None:
            return await live.model(), None
        view = await live.current()
        return view, (await view.histories([user]))[0]

    async def ranked(asked: schemas.RankQuery | schemas.RankBody) -> Answer:
        return await asyncio.to_thread(answers.rank, *await about(asked.user), asked)

    async def related(asked: schemas.SimilarQuery) -> Answer:
        return await asyncio.to_thread(answers.similar_items, *await about(asked.user), asked)

    placements = Placements(live, recorder, about, batcher.ask)

    @router.get("/recommend", **_gives(responses.Recommendation, EMPTY_REASON, SKIPPED, LIST, ARM))
    async def recommend(asked: Annotated[schemas.ListQuery, Query()]) -> Response:
        """List the best items for a user, a history or a cart. An unknown user gets what is popular."""
        return _response(await placements.answer(asked, batcher.ask))

    @router.post("/recommend", **_gives(responses.Recommendation, EMPTY_REASON, SKIPPED, LIST, ARM))
    async def recommend_for_a_visitor(asked: schemas.ListBody) -> Response:
        """The same, also for ratings, rows of events or several visitors in the request, which are not stored."""
        if asked.visitors is not None:
            if asked.placement is not None:
                raise CorateError(
                    "A placement records one list, so it cannot go with visitors. Ask for each by itself."
                )
            return await _in_thread(lists.for_visitors, await live.model(), asked)
        return _response(await placements.answer(asked, batcher.ask))

    @router.post("/page", **_gives(responses.OnPage, SKIPPED))
    async def page(asked: pages.PageBody) -> Response:
        """Give several lists for one person, with no item twice."""
        return _response(await pages.page(*await about(asked.user), asked, placements))

    @router.get("/rank", **_gives(responses.Ranked, SKIPPED, LIST, ARM))
    async def rank(asked: Annotated[schemas.RankQuery, Query()]) -> Response:
        """Order some candidates, and keep every one."""
        return _response(await placements.answer(asked, ranked))

    @router.post("/rank", **_gives(responses.Ranked, SKIPPED, LIST, ARM))
    async def rank_many(asked: schemas.RankBody) -> Response:
        """The same, for many candidates or a visitor."""
        return _response(await placements.answer(asked, ranked))

    @router.get("/predict", **_gives(responses.Prediction))
    async def predict(asked: Annotated[schemas.PairQuery, Query()]) -> Response:
        """Predict one rating."""
        return await _in_thread(answers.predict, *await about(asked.user), asked)

    @router.get("/similar", **_gives(responses.Similar, EMPTY_REASON, LIST, ARM))
    async def similar(asked: Annotated[schemas.SimilarQuery, Query()]) -> Response:
        """List the items related to an item, or the users most like a user."""
        if not asked.item and not asked.user:
            raise CorateError("Give either an item or a user.")
        if asked.item:
            return _response(await placements.answer(asked, related))
        return await _in_thread(answers.similar_users, *await about(asked.user), asked)

    @router.get("/audience", **_gives(responses.Prospect))
    async def audience(asked: Annotated[schemas.AudienceQuery, Query()]) -> Response:
        """List the users most likely to want an item, leaving out those who have it."""
        return _response(await answers.audience(await live.current(), asked))

    @router.get("/explain", **_gives(responses.Term, SKIPPED))
    async def explain(asked: Annotated[schemas.ExplainQuery, Query()]) -> Response:
        """Split an item's score into terms that sum to it."""
        await live.current()  # terms can name users, so deletions must be known
        return await _in_thread(answers.explain, *await about(asked.user), asked)

    @router.post("/explain", **_gives(responses.Term, SKIPPED))
    async def explain_for_a_visitor(asked: schemas.ExplainBody) -> Response:
        """The same, also for ratings or rows of events in the request. Nothing is stored."""
        await live.current()
        return await _in_thread(answers.explain, *await about(asked.user), asked)

    @router.get("/items", **_gives(responses.Item, TOTAL, SEARCHED_FOR))
    async def items(asked: Annotated[schemas.ItemsQuery, Query()]) -> Response:
        """Search the items, or describe some."""
        return await _in_thread(catalogue.items, await live.model(), asked)

    @router.get("/ratings", **_gives(responses.Entry, TOTAL, SEARCHED_FOR))
    async def history(asked: Annotated[schemas.HistoryQuery, Query()]) -> Response:
        """List a user's items that the model knows, by default the highest value first."""
        return await _in_thread(catalogue.entries, *await about(asked.user), asked)

    return router


def operations(live: Live, metrics: Telemetry) -> APIRouter:
    router = APIRouter(responses=PROBLEMS)

    @router.get("/api/info")
    async def info() -> responses.Info:
        """Describe the model, its data and what it can be asked."""
        return await asyncio.to_thread(catalogue.info, await live.current())

    @router.head("/health", include_in_schema=False)
    @router.get("/health")
    async def health() -> responses.Health:
        """Answer 200 if the model is loaded and the store answers."""
        return responses.Health(status="ok", generation=(await live.current()).generation)

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def report() -> Response:
        """Give metrics in Prometheus's format."""
        try:
            state = (await refit_status(live)).state
        except StoreError:
            state = None
        return Response(metrics.report(await live.model(), state), media_type=CONTENT_TYPE_LATEST)

    return router
