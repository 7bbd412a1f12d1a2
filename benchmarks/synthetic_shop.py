"""Seeded order logs and catalogues, for timing. Accuracy on them means little."""

from typing import NamedTuple

import numpy as np
import polars as pl


class ShopShape(NamedTuple):
    users: int
    items: int  # in the catalogue
    events: int
    sold: int  # the items that can have events
    each_once: bool = False  # every one of those has exactly one


SHOPS = {
    "orders-tiny": ShopShape(300, 400, 12_000, 360),
    "orders-100k": ShopShape(3_000, 2_200, 100_000, 2_000),
    "orders-1m": ShopShape(30_000, 22_000, 1_000_000, 20_000),
    "orders-3m": ShopShape(100_000, 55_000, 3_000_000, 50_000),
    "titles-1m": ShopShape(100_000, 1_000_000, 2_000_000, 200_000),
    "singles-1m": ShopShape(200_000, 1_000_000, 1_000_000, 1_000_000, each_once=True),
}
_START, _YEAR = 1_700_000_000, 31_557_600
_BASKET = 6  # events, on average
_AISLE = 50  # neighbouring items, which share a category and are bought together
_WORDS = 50_000


def long_tail(random: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Draw numbers below `count`, with a chance in proportion to 1 / (number + 10)."""
    return (10 * (1 + count / 10) ** random.random(size) - 10).astype(np.int64)


def events(shape: ShopShape) -> pl.DataFrame:
    """Return user, item, event, time and basket. About a quarter of the events are of a user's own staples."""
    random, size = np.random.default_rng(20), shape.events
    if shape.each_once:
        users, ratings = random.integers(shape.users, size=size), random.integers(1, 6, size)
        return pl.DataFrame({"user": users, "item": np.arange(size), "rating": ratings})
    count = size // _BASKET
    appetite = random.lognormal(sigma=1, size=shape.users)
    buyers = random.choice(shape.users, count, p=appetite / appetite.sum())
    times, aisles = (
        np.sort(random.integers(_START, _START + _YEAR, count)),
        long_tail(random, shape.sold // _AISLE, count),
    )
    baskets = np.sort(random.integers(count, size=size))
    staples = long_tail(random, shape.sold, shape.users * 8).reshape(-1, 8)
    choices = [
        staples[buyers[baskets], random.integers(8, size=size)],
        aisles[baskets] * _AISLE + random.integers(_AISLE, size=size),
        long_tail(random, shape.sold, size),
    ]
    return pl.DataFrame(
        {
            "user": buyers[baskets],
            "item": np.choose(random.choice(3, size, p=[0.25, 0.45, 0.3]), choices),
            "event": pl.Series(["purchase", "view", "cart"])[random.choice(3, size, p=[0.6, 0.33, 0.07])],
            "time": times[baskets],
            "basket": baskets,
        }
    )


def catalogue(shape: ShopShape) -> pl.DataFrame:
    """Return items with a category, a brand, a price and a title of five words, of which one is its aisle's."""
    random, items = np.random.default_rng(21), np.arange(shape.items)
    letters = random.choice(list("abcdefghiklmnoprstuv"), (_WORDS, 6))
    vocabulary = pl.Series(["".join(word) for word in letters])
    places = [items // _AISLE % _WORDS, *(long_tail(random, _WORDS, shape.items) for _ in range(4))]
    words = pl.DataFrame({str(at): vocabulary[numbers] for at, numbers in enumerate(places)})
    return words.select(
        item=items,
        title=pl.concat_str(pl.all(), separator=" "),
        category=pl.format("category-{}", pl.Series(items // _AISLE % 40)),
        brand=pl.format("brand-{}", pl.Series(long_tail(random, 500, shape.items))),
        price=random.lognormal(1.5, 0.8, shape.items).round(2),
    )
