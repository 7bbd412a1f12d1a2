"""How an experiment stands, in numbers and in a sentence."""

import math
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from corate.service.results import statistics
from corate.service.results.experiments import Experiment, Metric, moments
from corate.service.results.statistics import Comparison, Moments
from corate.service.results.sums import MADE_UP
from corate.service.results.tables import SECOND
from corate.service.state.database import Database
from corate.wording import counted

_UNEVEN = (
    "The arms' sizes do not fit their shares, so the result cannot be trusted. "
    "Look for something that drops or erases one arm's users."
)


class ArmReport(BaseModel):
    arm: str
    options: dict[str, object]
    share: float
    users: int
    value: float = Field(description="The metric for each user.")
    lift: float | None = Field(default=None, description="0.1 is 10% above the control, allowing for users' pasts.")
    low: float | None = Field(default=None, description="The lift's interval. Null while there is too little data.")
    high: float | None = None


class Report(BaseModel):
    name: str
    placement: str
    metric: Metric
    started: datetime
    ended: datetime | None
    verdict: str | None = Field(description="The best arm that beats the control, or the control if it beats all.")
    summary: str
    users_needed: int | None = Field(description="About how many more users a verdict needs.")
    warning: str | None
    made_up: bool
    arms: list[ArmReport]


def report(database: Database, experiment: Experiment) -> Report:
    if experiment.result is not None:
        return Report.model_validate_json(experiment.result)
    return judged(experiment, moments(database, experiment))


def judged(experiment: Experiment, sums: Moments) -> Report:
    comparison = statistics.compare(sums)
    arms = _arms(experiment, sums, comparison)
    winner = int(statistics.winner(comparison))
    is_waiting = winner < 0 and experiment.ended is None
    needed = _rounded(statistics.users_needed(sums, experiment.shares)) if is_waiting else None
    summary = _undecided(arms, comparison, needed) if winner < 0 else _decided(arms, winner, experiment.metric)
    return Report(
        name=experiment.name,
        placement=experiment.placement,
        metric=experiment.metric,
        started=_moment(experiment.started),
        ended=None if experiment.ended is None else _moment(experiment.ended),
        verdict=None if winner < 0 else arms[winner].arm,
        summary=summary,
        users_needed=needed,
        warning=_UNEVEN if statistics.is_uneven(sums.users, experiment.shares) else None,
        made_up=experiment.placement.startswith(MADE_UP),
        arms=arms,
    )


def _arms(experiment: Experiment, sums: Moments, comparison: Comparison) -> list[ArmReport]:
    arms = []
    for place, (name, options) in enumerate(experiment.arms.items()):
        users = int(sums.users[place])
        value = sums.sums[place, 0] / max(users, 1)
        arm = ArmReport(arm=name, options=options, share=experiment.shares[place], users=users, value=value)
        if place and users and sums.sums[0, 0] > 0:
            arm.lift = _finite(comparison.lift[place - 1])
        if place and comparison.has_enough[place - 1]:
            arm.low, arm.high = _finite(comparison.low[place - 1]), _finite(comparison.high[place - 1])
        arms.append(arm)
    return arms


def _decided(arms: list[ArmReport], winner: int, metric: Metric) -> str:
    control = arms[0]
    if winner:
        return f"{arms[winner].arm!r} wins: it brings {_gap(arms[winner], metric, control)}."
    runner_up = max(arms[1:], key=lambda arm: arm.lift or 0)
    return f"{control.arm!r} wins: {runner_up.arm!r} brings {_gap(runner_up, metric, control, is_loss=True)}."


def _gap(arm: ArmReport, metric: Metric, control: ArmReport, is_loss: bool = False) -> str:
    less = "less" if metric == "revenue" else "fewer"
    gap = f"{less if is_loss else 'more'} {metric} for each user than {control.arm!r}"
    if arm.lift is None or arm.low is None or arm.high is None:
        return gap
    least, most = sorted(map(abs, (arm.low, arm.high)))
    return f"about {_percent(abs(arm.lift))} {gap} (between {_percent(least)} and {_percent(most)})"


def _undecided(arms: list[ArmReport], comparison: Comparison, needed: int | None) -> str:
    if needed is None:
        summary = "It ended with no clear winner."
    elif needed == 0:
        summary = "There is no clear winner, and any gain is too small to wait for."
    elif comparison.has_enough[comparison.difference.argmax()]:
        summary = f"There is no clear winner yet. A gap of the present size needs about {counted(needed, 'more user')}."
    else:
        summary = f"It is too early to say. It needs at least {counted(needed, 'more user')}."
    losers = [repr(arm.arm) for arm, is_worse in zip(arms[1:], comparison.is_worse, strict=True) if is_worse]
    if losers:
        summary += f" {' and '.join(losers)} {'does' if len(losers) == 1 else 'do'} worse than {arms[0].arm!r}."
    return summary


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _rounded(count: int) -> int:
    return int(float(f"{count:.2g}"))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _moment(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds // SECOND, UTC)
