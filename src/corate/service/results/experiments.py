"""Experiments in the store: their arms, who is in which, and their sums."""

import json
from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np

from corate.arrays import Doubles
from corate.service.results.statistics import Moments
from corate.service.state.database import Database, Row, Session

Metric = Literal["clicks", "purchases", "revenue"]
COLUMNS = ("name", "placement", "metric", "arms", "started", "ended", "result")
_VARIABLES = ("value", "past_events", "past_revenue")


@dataclass(frozen=True)
class Experiment:
    name: str
    placement: str
    metric: Metric
    arms: dict[str, dict[str, Any]]  # as they were posted, with the control first
    started: int
    ended: int | None = None
    result: str | None = None  # its last report, as JSON

    @staticmethod
    def of_row(row: Row) -> "Experiment":
        name, placement, metric, arms, *rest = row
        return Experiment(name, placement, metric, json.loads(arms), *rest)

    def row(self) -> Row:
        return self.name, self.placement, self.metric, json.dumps(self.arms), self.started, self.ended, self.result

    @cached_property
    def shares(self) -> Doubles:
        """The arms with no `share` divide what the others leave."""
        given = np.array([arm.get("share") or np.nan for arm in self.arms.values()])
        is_open = np.isnan(given)
        return np.where(is_open, (1 - np.nansum(given)) / max(is_open.sum(), 1), given)

    @cached_property
    def _bounds(self) -> list[float]:
        return np.cumsum(self.shares)[:-1].tolist()

    def arm_of(self, user_key: int) -> str:
        """A hash decides, so every worker agrees, and one experiment's arms say nothing of another's."""
        digest = blake2b(f"{user_key} {self.name}".encode(), digest_size=8).digest()
        return list(self.arms)[bisect(self._bounds, int.from_bytes(digest) / 2**64)]


def _where(reader: Database | Session, condition: str, *parameters: Any) -> list[Experiment]:
    statement = f"SELECT {', '.join(COLUMNS)} FROM corate_experiments WHERE {condition} ORDER BY started DESC"
    return list(map(Experiment.of_row, reader.run(statement, *parameters)))


def every(database: Database) -> list[Experiment]:
    return _where(database, "TRUE")


def running(reader: Database | Session) -> dict[str, Experiment]:
    """Return them by placement."""
    return {each.placement: each for each in _where(reader, "ended IS NULL")}


def named(reader: Database | Session, name: str) -> Experiment | None:
    return next(iter(_where(reader, "name = ?", name)), None)


def arm_of_member(database: Database, name: str, user_key: int) -> str | None:
    rows = database.run("SELECT arm FROM corate_members WHERE user_key = ? AND experiment = ?", user_key, name)
    return rows[0][0] if rows else None


def moments(database: Database, experiment: Experiment) -> Moments:
    size, arms = len(_VARIABLES), list(experiment.arms)
    pairs = list(combinations_with_replacement(range(size), 2))
    terms = [*_VARIABLES, *(f"{_VARIABLES[i]} * {_VARIABLES[j]}" for i, j in pairs)]
    rows = database.run(
        f"""SELECT arm, count(*), count(nullif(value, 0)), {", ".join(f"sum({term})" for term in terms)}
        FROM corate_members WHERE experiment = ? GROUP BY arm""",
        experiment.name,
    )
    users, active = np.zeros(len(arms)), np.zeros(len(arms))
    sums, products = np.zeros((len(arms), size)), np.zeros((len(arms), size, size))
    for name, arm_users, arm_active, *totals in rows:
        arm = arms.index(name)
        users[arm], active[arm], sums[arm] = arm_users, arm_active, totals[:size]
        for (i, j), total in zip(pairs, totals[size:], strict=True):
            products[arm, i, j] = products[arm, j, i] = total
    return Moments(users, active, sums, products)
