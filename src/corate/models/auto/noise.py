"""Telling times that mean something from times that do not."""

import numpy as np

from corate.data.events import Events
from corate.data.interactions import pair_keys


def _collisions(first: np.ndarray, second: np.ndarray) -> float:
    """Count the pairs of places at which both arrays hold the same values."""
    counts = np.unique(pair_keys(first, second), return_counts=True)[1]
    return float(counts @ (counts - 1)) / 2


def times_are_noise(events: Events, seed: int) -> bool:
    """Whether the log is large enough to show that shuffling its times would change nothing, as with import stamps.

    Real order repeats the same pairs of successive items, and real times put an item's events in the same periods.
    """
    assert events.times is not None
    random, users = np.random.default_rng(seed), events.users()
    shuffled = events.items[np.argsort(users + random.random(events.size))]
    within = users[1:] == users[:-1]
    periods = np.searchsorted(np.quantile(events.times, np.arange(1, 64) / 64), events.times)
    real, by_chance = (
        np.array([_collisions(items[1:][within], items[:-1][within]), _collisions(events.items, when)])
        for items, when in ((events.items, periods), (shuffled, random.permutation(periods)))
    )
    return bool((real + 4 * np.sqrt(real + 1) < 1.1 * by_chance).all())
