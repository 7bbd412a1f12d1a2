"""Calls that this version and the earlier release both have, so that one side serves both."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import corate
from benchmarks.data import Data
from benchmarks.measure import Timer
from benchmarks.sides.commands import COMMAND
from benchmarks.tasks import Task

_USERS = 300


class Cost(NamedTuple):
    fit: float  # seconds
    peak: int  # bytes
    file: int  # bytes
    one_list: float  # seconds


def _files(data: Data | Task) -> tuple[Path, Path | None]:
    """Return the log, and the items file if there is one."""
    if isinstance(data, Task):
        return data.folder / "train.parquet", data.file("items.parquet")
    return data.csv, data.folder / "items.csv"


def _some_users(log: Path) -> list[Any]:
    table = pl.scan_parquet(log) if log.suffix == ".parquet" else pl.scan_csv(log)
    users = table.select("user").collect().to_series().unique().sort()
    return users.sample(_USERS, with_replacement=True, seed=0).to_list()


def auto_cost(data: Data | Task, timed: Timer) -> Cost:
    """Run `corate fit`, and ask its model file for single lists."""
    log, items = _files(data)
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "model.corate"
        timed.process(*COMMAND, "fit", log, *(("--items", items) if items else ()), "-o", saved, label="fit", most=1)
        recommender, users = corate.load(saved), _some_users(log)
        recommender.recommend(users[0])  # which loads the kernels
        lists = timed(lambda: [recommender.recommend(user) for user in users], "list", len(users))
        if any(len(each) != 10 for each in lists):
            raise ValueError("a list does not hold ten items")
        fit = timed.timings["fit"]
        return Cost(fit.seconds, fit.peak, saved.stat().st_size, timed.timings["list"].seconds)


def classic(data: Data, timed: Timer) -> None:
    ratings = timed(lambda: corate.read(data.csv), "Read a clean CSV file", most=3)
    like = ratings.feedback.scale.like
    # The ratings are made afresh, so that no fit finds another's work cached.
    timed(lambda: corate.fit(ratings.with_like(like), "svd:rank=50"), "Fit `svd`, rank 50", most=3)
    recommender = timed(lambda: corate.fit(ratings.with_like(like), "knn"), "Fit `knn`", most=3)
    timed(recommender.recommend_all, "Top 10 for all, `knn`", most=3)
