"""Seeded ratings with the long tails of real ones. They are for timing: accuracy on them means little."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np
import polars as pl


class Shape(NamedTuple):
    """The item of rank r is drawn with a chance in proportion to (r + plateau)^−decay."""

    users: int
    items: int
    ratings: int
    shortest_history: int
    plateau: int
    decay: float
    seed: int


SHAPES = {
    "tiny": Shape(400, 250, 12_000, 5, 20, 1.5, seed=10),
    "1m": Shape(6_000, 3_700, 1_000_000, 20, 300, 1.8, seed=11),
    "10m": Shape(70_000, 10_700, 10_000_000, 20, 250, 1.8, seed=12),
    "25m": Shape(162_000, 59_000, 25_000_000, 20, 300, 2.0, seed=13),
    "100m": Shape(480_000, 17_800, 100_000_000, 5, 400, 1.9, seed=14),
    "shop": Shape(1_000_000, 300_000, 8_000_000, 1, 50, 0.9, seed=15),
}
_LONGEST_HISTORY = 8_000
_TASTES = 8
_CHUNK = 2_000_000
_YEAR = 31_557_600
_GENRES = ["Action", "Comedy", "Drama", "Horror", "Romance"]


@numba.njit(cache=True)
def _histories(lengths: np.ndarray, urn: np.ndarray, items: int, random: np.random.Generator) -> np.ndarray:
    """Draw from the urn until each user has enough different items. A pair is user · items + item."""
    pairs, last_user, at = np.empty(lengths.sum(), np.int64), np.full(items, -1), 0
    for user, length in enumerate(lengths):
        end = at + length
        while at < end:
            item = urn[int(random.random() * len(urn))]
            if last_user[item] != user:
                last_user[item], pairs[at] = user, user * items + item
                at += 1
    return pairs


def ratings(shape: Shape) -> Iterator[pl.DataFrame]:
    """Yield half-star ratings in random order: a bias for each side, eight tastes and noise."""
    random = np.random.default_rng(shape.seed)
    appetite = random.lognormal(sigma=1.15, size=shape.users)
    extra = random.multinomial(shape.ratings - shape.shortest_history * shape.users, appetite / appetite.sum())
    lengths = np.minimum(shape.shortest_history + extra, min(shape.items // 2, _LONGEST_HISTORY))
    chance = (np.arange(shape.items) + shape.plateau) ** -shape.decay
    urn = np.repeat(random.permutation(shape.items).astype(np.int32), np.rint(4 * chance / chance[-1]).astype(int))
    pairs = _histories(lengths, urn, shape.items, random)
    random.shuffle(pairs)

    generosity, quality = random.normal(3.55, 0.4, shape.users), random.normal(0, 0.45, shape.items)
    tastes, traits = (random.standard_normal((count, _TASTES), np.float32) for count in (shape.users, shape.items))
    for start in range(0, len(pairs), _CHUNK):
        users, items = np.divmod(pairs[start : start + _CHUNK], shape.items)
        match = np.einsum("ij,ij->i", tastes.take(users, axis=0), traits.take(items, axis=0))
        stars = random.normal(generosity[users] + quality[items] + 0.17 * match, 0.7)
        yield pl.DataFrame(
            {
                "user": users.astype(np.int32),
                "item": items.astype(np.int32),
                "rating": np.clip(np.rint(2 * stars) / 2, 0.5, 5).astype(np.float32),
                "timestamp": random.integers(30 * _YEAR, 55 * _YEAR, len(users), np.int32),
            }
        )


def catalogue(shape: Shape) -> pl.DataFrame:
    genres = np.random.default_rng(shape.seed).choice(_GENRES, shape.items)
    table = pl.DataFrame({"item": np.arange(shape.items), "genres": genres})
    return table.with_columns(title=pl.format("Film number {}", "item"))
