"""The routes that change what the service holds."""

import asyncio
import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Query, Request

from corate.errors import CorateError
from corate.service.http import checks, posts
from corate.service.http.guard import Refusal
from corate.service.http.metrics import Telemetry
from corate.service.http.problems import PROBLEMS
from corate.service.http.schemas import MOST_ROWS
from corate.service.state import quality
from corate.service.state.building import NO_PREVIOUS, roll_back
from corate.service.state.changes import PURCHASE, Change
from corate.service.state.folds import fold
from corate.service.state.learning import with_facts
from corate.service.state.live import Live
from corate.service.state.merge import NO_HISTORIES
from corate.service.state.overlay import View
from corate.service.state.refit_status import Refit, refit_status
from corate.service.state.timing import replaces_until

_FEW_ROWS = 200
_POLL = 0.05  # seconds

Checked = TypeVar("Checked")
_Batch = Body(max_length=MOST_ROWS)


async def _checked(check: Callable[[View, Any], Checked], view: View, rows: Sequence[Any]) -> Checked:
    """A few rows are not worth a thread."""
    return check(view, rows) if len(rows) <= _FEW_ROWS else await asyncio.to_thread(check, view, rows)


def routes(live: Live, metrics: Telemetry) -> APIRouter:
    router = APIRouter(prefix="/api", responses=PROBLEMS)
    store, write = live.store, live.async_store.write

    @router.post("/events")
    async def append(rows: Annotated[list[posts.Event], _Batch]) -> posts.StoredEvents:
        """Append events, all or none. They are durable when this answers, and with an `id` a retry is harmless."""
        view = await live.model()
        changes, ids = await _checked(checks.events, view, rows)
        stored = await write(store.write, changes, ids) if changes else 0
        metrics.events.inc(stored)
        return posts.StoredEvents(stored=stored, ignored=len(rows) - stored, new_items=checks.new_items(view, changes))

    @router.get("/events")
    async def posted_events(asked: Annotated[posts.EventsQuery, Query()]) -> list[posts.PostedEvent]:
        """List the events that were posted for a user, the latest first. The source's rows are not among them."""
        changes = await asyncio.to_thread(store.events_of, asked.user, asked.n, asked.offset)
        return list(map(_as_posted, changes))

    @router.post("/users")
    async def change_users(rows: Annotated[list[posts.UserChange], _Batch]) -> posts.StoredUsers:
        """Set facts about users, and fold visits into them, durably. The next request to any worker reflects it."""
        facts = await _checked(checks.users, await live.model(), rows)
        if facts:
            await write(store.write_users, facts)
        logins = [(row.same_as, row.user) for row in rows if row.same_as is not None]
        folded = await write(fold, store, logins) if logins else 0
        return posts.StoredUsers(stored=len({row.user for row in rows}), folded=folded)

    @router.post("/ratings")
    async def rate(rows: Annotated[list[posts.Rating], _Batch]) -> posts.Stored:
        """Set ratings or counts, all or none, durably. On counts and events, a row with no `rating` adds one."""
        view = await live.model()
        changes = await _checked(checks.ratings, view, rows)
        stored = await write(store.write, changes) if changes else 0
        metrics.stored.inc(stored)
        return posts.Stored(stored=stored, new_items=checks.new_items(view, changes))

    @router.post("/items")
    async def change_items(rows: Annotated[list[posts.ItemChange], _Batch]) -> posts.StoredItems:
        """Add or change items, all or none, durably. The next request to any worker reflects it."""
        view = await live.model()
        changes = await _checked(checks.items, view, rows)
        if changes:
            # What the model cannot take must not be stored, or no worker could follow the store.
            await asyncio.to_thread(with_facts, view.recommender, changes)
            await write(store.write_items, changes, view.merged)
        new = sum(view.recommender.items.catalogued.find(item) < 0 for item in changes)
        return posts.StoredItems(stored=len(changes), new_items=new)

    @router.delete("/ratings")
    async def delete(asked: Annotated[posts.DeleteQuery, Query()], request: Request) -> posts.Deleted:
        """Delete what a user did with one item, or erase the user, whether posted or from the source."""
        if len(request.query_params.multi_items()) > len(request.query_params):
            raise CorateError("Give one user and at most one item.")
        view = await live.current()
        item = await asyncio.to_thread(_deleted_item, live, view, asked)
        until = replaces_until(view.fitted_ratings, view.timing, asked.user)
        if item is None:
            await write(store.erase, asked.user, until)
            await live.current()  # so that this worker knows of it, should the store lose it
        else:
            await write(store.write, [Change("delete", asked.user, item, until)])
        return posts.Deleted(user=asked.user, item=item)

    @router.get("/refit", name="refit_status")
    async def latest_refit() -> Refit:
        """Say how the latest refit stands."""
        return await refit_status(live)

    @router.post("/refit", status_code=202)
    async def refit(asked: posts.RefitRequest | None = None) -> Refit:
        """Start a refit in the background, on the source as it is now and everything stored so far."""
        if not (await live.model()).recommender.ratings.feedback.has_histories:
            raise Refusal(409, NO_HISTORIES)
        await write(store.request_refit, "forced" if asked and asked.force else "plain")
        return await refit_status(live)

    @router.post("/rollback")
    async def rollback() -> Refit:
        """Serve the previous model again, with all that has been posted since. It answers once that model serves."""
        if (await refit_status(live)).previous is None:
            raise Refusal(409, NO_PREVIOUS)
        generation = await write(store.request_refit, "rollback")
        await asyncio.to_thread(roll_back, store, live.versions, generation)
        while (await live.current()).generation < generation:
            if cause := live.versions.failure(generation):
                raise Refusal(409, cause)
            await asyncio.sleep(_POLL)
        return await refit_status(live)

    @router.get("/quality")
    async def model_quality(asked: Annotated[posts.QualityQuery, Query()]) -> list[quality.Quality]:
        """Say how well each model foresaw what users took after its fit, the oldest first."""
        return await asyncio.to_thread(quality.recorded, store, asked.by == "day")

    return router


def _as_posted(change: Change) -> posts.PostedEvent:
    return posts.PostedEvent(
        user=change.user,
        item=change.item,
        event=change.event or PURCHASE.name,
        count=change.value or 0,
        time=datetime.fromtimestamp(0, UTC) + timedelta(seconds=change.time),
        basket=change.basket,
        list=change.list_id,
        position=change.position,
        revenue=change.revenue,
        context=json.loads(change.context) if change.context else None,
    )


def _deleted_item(live: Live, view: View, asked: posts.DeleteQuery) -> str | None:
    """Refuse a deletion that would miss what was meant. A user who is simply unknown may be in the next export."""
    recommender, users = view.recommender, view.recommender.ratings.users

    def posted() -> list[Change]:
        return [change for _, change in (live.store.changes_of({asked.user: 0}) or {}).get(asked.user, [])]

    if users.find(asked.user) < 0 and (hint := users.hint(asked.user)) and not posted():
        raise Refusal(404, f"Unknown user {asked.user!r}.{hint} Nothing was deleted.")
    if asked.item is None:
        return None
    if recommender.items.find(asked.item) < 0 and any(change.item == asked.item for change in posted()):
        return asked.item
    view.pipeline.catalog.refuse_a_product(asked.item)
    if (number := view.pipeline.catalog.find(asked.item)) < 0:
        raise Refusal(404, f"Nothing was deleted. {view.pipeline.catalog.missing(asked.item)}")
    return recommender.items.id_text(number)
