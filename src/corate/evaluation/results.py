"""From metrics to the table of results: means, spreads over folds, and paired intervals."""

import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from corate.evaluation.metrics import ERRORS, LIST_METRICS, PART_METRICS
from corate.evaluation.trials import ModelResults, Trials
from corate.imports import IMPORT_LOCK
from corate.models.base import Model

CONFIDENCE = 0.95
FEWEST_USERS = 5
_PAIRED = (*ERRORS, "ndcg")
_TEXTS = ("model", "mode", "split")
_COUNTS = ("fallback_rows", "test_rows", "ranked_users", "n")


def shortfall(metric: str) -> int:
    """Return the sign that makes a metric grow as a model gets worse."""
    return 1 if metric in ERRORS else -1


def _gaps(records: list[ModelResults], metric: str, users: int) -> dict[str, list[float | None]]:
    """How far each model is behind the best, with a t interval in which each user is one observation.

    The gap's variance is U/(U − 1) · Σ(a user's influence on this model − that on the best)², over U users.
    """
    gaps: list[float | None] = [None] * len(records)
    lows, highs, sign = list(gaps), list(gaps), shortfall(metric)
    losses = {at: sign * mean for at, record in enumerate(records) if (mean := record.mean(metric)) is not None}
    best = min(losses, key=losses.__getitem__, default=0)
    for at, loss in losses.items():
        gaps[at] = gap = loss - losses[best]
        if users >= FEWEST_USERS:
            apart = np.subtract(records[at].influence[metric], records[best].influence[metric], dtype=np.float64)
            n_splits = len(records[at].figures[metric])
            error = np.sqrt((apart**2).sum() * users / (users - 1)) / n_splits
            reach = float(error and error * _critical(users - 1))
            lows[at], highs[at] = gap - reach, gap + reach
    return {f"{metric}_gap": gaps, f"{metric}_gap_low": lows, f"{metric}_gap_high": highs}


def _critical(freedom: int) -> float:
    with IMPORT_LOCK:
        from scipy.special import stdtrit

    return stdtrit(freedom, (1 + CONFIDENCE) / 2)


def _deviation(values: list[float]) -> float | None:
    return statistics.stdev(values) if len(values) > 1 else None


def tabulate(trials: Trials, labelled: Mapping[str, Model]) -> pl.DataFrame:
    """Return a row for each label."""
    records = [trials.records[model] for model in labelled.values()] + list(trials.given_records.values())
    users = {metric: int(np.count_nonzero(trials.judged.get(metric, 0))) for metric in _PAIRED}
    columns: dict[str, list[Any]] = {"model": [*labelled, *trials.given_records]}
    for name in (*ERRORS, *LIST_METRICS, "fallback"):
        columns[name] = [record.mean(name) for record in records]
    columns["fallback_rows"] = [
        int(sum(rows)) if (rows := record.figures.get("fallback_rows")) else None for record in records
    ]
    for name in ("fit_seconds", "score_seconds"):
        columns[name] = [record.mean(name) for record in records]
    for name in (*ERRORS, *LIST_METRICS):
        columns[f"{name}_sd"] = [_deviation(record.figures.get(name, [])) for record in records]
    for metric in _PAIRED:
        columns |= _gaps(records, metric, users[metric])
    for name in PART_METRICS:
        columns[name] = [record.mean(name) for record in records]
    for name in ("auc", "value"):
        if any(name in record.figures for record in records):
            columns[name] = [record.mean(name) for record in records]
    level = min(trials.levels, default=None)
    shared: dict[str, Any] = {
        "test_rows": trials.test_rows,
        "ranked_users": users["ndcg"],
        "n": trials.n,
        "relevant": level,
    }
    shared["repeat_share"] = trials.owned_pairs / trials.relevant_pairs if trials.relevant_pairs else None
    shared |= {"mode": trials.plan.judged_mode, "split": "test" if trials.plan.test is not None else trials.plan.split}
    columns |= {name: [value] * len(records) for name, value in shared.items()}
    return pl.DataFrame(
        columns,
        {name: pl.String if name in _TEXTS else pl.Int64 if name in _COUNTS else pl.Float64 for name in columns},
    )
