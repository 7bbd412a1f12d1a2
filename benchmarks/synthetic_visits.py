"""Seeded click logs with real order. All sizes are of one site, so a larger log should predict its visitors better."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.synthetic_shop import long_tail

VISITS = {"visits-tiny": 20_000, "visits-1m": 1_000_000, "visits-10m": 10_000_000, "visits-100m": 100_000_000}
_ITEMS, _SUCCESSORS, _TOPIC = 200_000, 16, 400
_MEAN_CLICKS, _MOST_CLICKS, _CLICKS_A_VISIT = 20, 200, 5
_FOLLOWS = 0.7  # the chance that a click goes to a successor of the last one
_START, _SPAN, _HOUR = 1_700_000_000, 90 * 86_400, 3600
_CHUNK_USERS, _VISITORS = 100_000, 20_000


def _successors() -> np.ndarray:
    """Each item leads to a few others of its topic, which is a stretch of the ranking by popularity."""
    topics = np.arange(_ITEMS)[:, None] // _TOPIC
    return topics * _TOPIC + np.random.default_rng(30).integers(_TOPIC, size=(_ITEMS, _SUCCESSORS))


def _clicks(successors: np.ndarray, first_user: int, n_users: int, random: np.random.Generator) -> pl.DataFrame:
    lengths = np.minimum(random.geometric(1 / _MEAN_CLICKS, n_users), _MOST_CLICKS)
    users, items = np.arange(n_users), long_tail(random, _ITEMS, n_users)
    times, steps = random.integers(_START, _START + _SPAN, n_users), []
    for step in range(1, _MOST_CLICKS + 1):
        steps.append(pl.DataFrame({"user": first_user + users, "item": items, "time": times}))
        goes_on = lengths[users] > step
        users, items, times = users[goes_on], items[goes_on], times[goes_on]
        count = len(users)
        following = successors[items, long_tail(random, _SUCCESSORS, count)]
        items = np.where(random.random(count) < _FOLLOWS, following, long_tail(random, _ITEMS, count))
        is_new_visit = random.random(count) < 1 / _CLICKS_A_VISIT
        times = times + np.where(
            is_new_visit, random.integers(_HOUR, 48 * _HOUR, count), random.integers(5, 300, count)
        )
    return pl.concat(steps).filter(pl.col("time") < _START + _SPAN)


def _chunks(successors: np.ndarray, n_events: int) -> Iterator[pl.DataFrame]:
    random, first_user = np.random.default_rng(31), 0
    while n_events > 0:
        chunk = _clicks(successors, first_user, _CHUNK_USERS, random).sort("user", maintain_order=True).head(n_events)
        yield chunk.sort("time")
        n_events -= len(chunk)
        first_user += _CHUNK_USERS


def write(n_events: int, folder: Path) -> None:
    """Write the log, and other users' histories with the click that followed each."""
    successors = _successors()
    with (folder / "ratings.csv").open("wb") as file:
        for number, chunk in enumerate(_chunks(successors, n_events)):
            chunk.write_csv(file, include_header=number == 0)
    others = _clicks(successors, 0, _VISITORS, np.random.default_rng(32)).filter(pl.len().over("user") > 1)
    is_last = pl.int_range(pl.len()).over("user") == pl.len().over("user") - 1
    others.filter(~is_last).drop("time").write_parquet(folder / "visitors.parquet")
    others.filter(is_last).select("user", "item").write_parquet(folder / "wanted.parquet")
