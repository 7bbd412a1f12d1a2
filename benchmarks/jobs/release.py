"""What this version costs against the release before it."""

from collections.abc import Callable
from statistics import median
from typing import Any

from benchmarks.jobs.race import Rows
from benchmarks.measure import Outcome
from benchmarks.prepare import EARLIER
from benchmarks.report import Row, duration, size, times, verdict
from benchmarks.runner import Runner, Side
from benchmarks.sides import commands, either_release

_DRIFT = 1.1  # what two timings of the same code may differ by


def _in_turns(
    run: Runner, data: str, function: Callable[..., Any], rounds: int, **settings: Any
) -> tuple[list[Outcome], list[Outcome]]:
    """Return this version's outcomes and the release's. They take turns, so that a slow spell falls on both."""
    now, then = [], []
    for _ in range(rounds):
        now.append(run.afresh(Side("corate", function, **settings), data))
        then.append(run.afresh(Side(EARLIER, function, environment="release", **settings), data))
    return now, then


def _row(job: str, data: str, now: float, then: float, most: float, shown: Callable[[Any], str] = duration) -> Row:
    row = {"Job": job, "Data": data, "Now": shown(now), EARLIER: shown(then), "Ratio": times(now / then)}
    return row | {"At most": verdict(f"{most}×", now <= most * then)}


def auto(run: Runner, data: str) -> Rows:
    [now], [then] = _in_turns(run, data, either_release.auto_cost, rounds=1, warm=None)
    now, then = now.answer, then.answer
    yield "release", _row("Fit `auto`", data, now.fit, then.fit, 0.5)
    yield "release", _row("Its peak memory", data, now.peak, then.peak, 0.5, size)
    yield "release", _row("Its model file", data, now.file, then.file, 0.5, size)
    yield "release", _row("One list from Python", data, now.one_list, then.one_list, 1.5)


def classic(run: Runner, data: str) -> Rows:
    [now], [then] = _in_turns(run, data, either_release.classic, rounds=1)
    for job, timing in now.timings.items():
        yield "release", _row(job, data, timing.seconds, then.timings[job].seconds, _DRIFT)


def first_run(run: Runner, data: str) -> Rows:
    for job, arguments in {"First list": ("recommend", "--user", "1"), "First `evaluate`": ("evaluate",)}.items():
        versions = _in_turns(run, data, commands.first_run, run.repeats or 3, warm=None, arguments=arguments)
        now, then = (median(outcome.timing.seconds for outcome in outcomes) for outcomes in versions)
        yield "release", _row(job, data, now, then, 1)
