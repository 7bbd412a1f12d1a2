"""The routes that report results, and that start and end experiments."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from corate.errors import CorateError
from corate.service.http import asking, lists
from corate.service.http.guard import Refusal
from corate.service.http.problems import PROBLEMS
from corate.service.http.results.arms import NewExperiment, in_arm
from corate.service.http.schemas import ListBody, RequestModel
from corate.service.results import experiments
from corate.service.results.experiments import Experiment
from corate.service.results.lists import now
from corate.service.results.recorder import Recorder
from corate.service.results.reports import Report, report
from corate.service.results.sums import By, Result, results
from corate.service.results.tables import writing
from corate.service.state.live import Live
from corate.service.state.overlay import View
from corate.service.state.store import Store
from corate.wording import shown


class ResultsQuery(RequestModel):
    by: By = Field(default="placement", description="`day` gives a row for each day and placement.")
    days: int | None = Field(default=None, ge=1, le=100_000, description="Only so many of the latest days.")


def routes(live: Live, recorder: Recorder) -> APIRouter:
    router = APIRouter(prefix="/api", responses=PROBLEMS)
    store, write = live.store, live.async_store.write

    @router.get("/results", response_model_exclude_none=True)
    async def summed(asked: Annotated[ResultsQuery, Query()]) -> list[Result]:
        """Sum the recorded lists, and the events that are credited to them."""
        await recorder.catch_up()
        return await recorder.read(results, store.database, asked.by, asked.days)

    @router.post("/experiments")
    async def start(posted: NewExperiment) -> Report:
        """Share a placement's users out among some arms. Every worker follows it once this answers."""
        arms = {name: arm.model_dump(exclude_unset=True) for name, arm in posted.arms.items()}
        experiment = Experiment(posted.name, posted.placement, posted.metric, arms, started=now())
        await asyncio.to_thread(_try_arms, await live.model(), experiment)
        await write(_start, store, experiment)
        await recorder.wait_for_the_others()
        return await recorder.read(_report, store, posted.name)

    @router.get("/experiments")
    async def reports() -> list[Report]:
        """Report on every experiment, the latest first."""
        await recorder.catch_up()
        return await recorder.read(_reports, store)

    @router.get("/experiments/{name}")
    async def one_report(name: str) -> Report:
        """Say how an experiment stands. Its intervals hold however often you look."""
        await recorder.read(_named, store, name)
        await recorder.catch_up()
        return await recorder.read(_report, store, name)

    @router.delete("/experiments/{name}")
    async def end(name: str) -> Report:
        """End an experiment, and keep its result."""
        await recorder.read(_named, store, name)
        await recorder.catch_up()
        await recorder.read(_end, store, name)
        await recorder.wait_for_the_others()
        return await recorder.read(_report, store, name)

    return router


def _try_arms(view: View, experiment: Experiment) -> None:
    """An arm that the model refuses would break the site's pages for its users."""
    for name, options in experiment.arms.items():
        asked = in_arm(ListBody(rated=[]), options)
        try:
            [outcome] = lists.answer_all(view, asking.query(asked), [asked], {})
            if isinstance(outcome, Exception):
                raise outcome
            if options.get("relation", "alike") not in view.recommender.relations:
                raise CorateError(f"The data does not support the relation {options['relation']}.")
        except CorateError as error:
            raise CorateError(f"Arm {name}: {error}") from None


def _start(store: Store, experiment: Experiment) -> None:
    """To post a running experiment again changes nothing, so a retry is harmless."""
    with writing(store) as (session, _):
        namesake = experiments.named(session, experiment.name)
        rival = experiments.running(session).get(experiment.placement)
        if namesake is None and rival is None:
            session.insert("corate_experiments", experiments.COLUMNS, [experiment.row()])
    if namesake is not None:
        if replace(namesake, started=experiment.started).row() != experiment.row():
            raise Refusal(409, f"There is already an experiment {shown(experiment.name)}. Choose another name.")
    elif rival is not None:
        raise Refusal(409, f"The experiment {shown(rival.name)} is running at this placement. End it first.")


def _named(store: Store, name: str) -> Experiment:
    if not name.isprintable() or (experiment := experiments.named(store.database, name)) is None:
        raise Refusal(404, f"There is no experiment {shown(name)}.")
    return experiment


def _report(store: Store, name: str) -> Report:
    return report(store.database, _named(store, name))


def _reports(store: Store) -> list[Report]:
    return [report(store.database, each) for each in experiments.every(store.database)]


def _end(store: Store, name: str) -> None:
    ended = now()
    result = report(store.database, replace(_named(store, name), ended=ended)).model_dump_json()
    with writing(store) as (session, _):
        statement = "UPDATE corate_experiments SET ended = ?, result = ? WHERE name = ? AND ended IS NULL"
        session.run(statement, ended, result, name)
