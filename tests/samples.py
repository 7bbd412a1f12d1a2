"""Small data sets that several test modules use."""

import numpy as np
import polars as pl

B = {
    "a": {"x": 5, "y": 3},
    "b": {"x": 4, "y": 2, "z": 5},
    "c": {"x": 1, "y": 4, "z": 2, "w": 4},
    "d": {"x": 5, "z": 4, "w": 1},
}


def frame(nested):
    rows = [(user, item, float(rating)) for user, rated in nested.items() for item, rating in rated.items()]
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


def matrix(users, items, density, seed=0, step=0.5):
    """Ratings from 1 to 5 with tastes and a long tail; NaN is unrated. No row or column is empty."""
    rng = np.random.default_rng(seed)
    values = np.clip(3.4 + rng.normal(size=(users, 3)) @ rng.normal(size=(3, items)) * 0.6, 1, 5)
    values = np.round(values / step) * step if step else values + rng.uniform(0, 0.1, values.shape)
    chance = density * rng.lognormal(-0.3, 0.8, items) * rng.lognormal(-0.1, 0.4, (users, 1))
    rated = rng.random((users, items)) < chance
    rated[np.arange(users), rng.integers(items, size=users)] = True
    rated[rng.integers(users, size=items), np.arange(items)] = True
    return np.where(rated, values.astype(np.float32).astype(float), np.nan)


def long(ratings):
    users, items = np.nonzero(~np.isnan(ratings))
    return pl.DataFrame({"user": users, "item": items, "rating": ratings[users, items]})


def every_pair(ratings):
    users, items = np.indices(ratings.shape).reshape(2, -1)
    return pl.DataFrame({"user": users, "item": items})


def news(hours, visits, seed=0):
    """A new article comes every 20 minutes and is read for about three hours, often just after the one before it."""
    rng, rows = np.random.default_rng(seed), []
    for time in np.sort(rng.integers(hours * 3600, size=visits)).tolist():
        user, newest = int(rng.integers(visits // 4)), time // 1200
        article = max(newest - int(rng.exponential(6)), 0)
        for click in range(rng.integers(1, 5)):
            rows.append((user, article, 1_700_000_000 + time + 40 * click))
            goes_on = article < newest and rng.random() < 0.5
            article = article + 1 if goes_on else max(newest - int(rng.exponential(6)), 0)
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row").sort("time", maintain_order=True)
