"""Tools for testing the ranking models below the Recommender."""

import pickle

import numpy as np

from corate.data.events import Events
from corate.data.interactions import Interactions, Profiles
from corate.data.scale import Scale
from corate.kernels import pool
from corate.kernels.rows import Rows, starts_of
from corate.models.shards import Local


def feedback(matrix, kind="ratings", times=None):
    """NaN is unrated. `times` is a matrix of the same shape."""
    known = ~np.isnan(matrix)
    rows = Rows.of(starts_of(known.sum(axis=1)), np.nonzero(known)[1], matrix[known], matrix.shape[1])
    return Interactions(
        rows,
        Scale.measure(kind, rows.values),
        None if times is None else Events.of_rows(rows, times[known].astype(np.int64)),
    )


def visitor(data, rated):
    items = sorted(rated)
    rows = Rows.of([0, len(items)], items, [rated[item] for item in items], data.n_items)
    return Profiles(rows, np.array([-1], np.int32))


def dense_scores(fitted, profiles):
    scores, total = fitted.scores(profiles), np.zeros((profiles.rows.height, profiles.rows.width))
    if scores.dense is not None:
        total[:, slice(None) if scores.dense_items is None else scores.dense_items] = scores.dense
    if scores.inputs is not None:
        total += (scores.inputs.to_scipy() @ scores.weights.to_scipy()).toarray()
    return total


def genres(users, items, count, per_user, seed=0):
    """Item i is of genre i % count, and user u mostly watches and likes genre u % count. NaN is unrated."""
    rng = np.random.default_rng(seed)
    own = np.arange(users)[:, None] % count == np.arange(items) % count
    chance = np.where(own, 3.0 * count, 1) / (np.arange(items) + 20)
    rated = rng.random(own.shape) < per_user * chance / chance.sum(axis=1, keepdims=True)
    rated[np.arange(items) % count + count * rng.integers(users // count, size=items), np.arange(items)] = True
    return np.where(rated, np.clip(np.round(np.where(own, 4.2, 2.2) + rng.normal(0, 0.8, own.shape)), 1, 5), np.nan)


class Partitions(Local):
    """Splits the users, and sends each call through pickle as a cluster would."""

    def __init__(self, data, count):
        super().__init__(data)
        parts = [data.profiles.slice(*span) for span in pool.blocks(data.n_users, data.n_users // count + 1)]
        self.parts = [Interactions(part.rows, data.scale, part.events) for part in parts]

    def total(self, function, *arguments):
        calls = [pickle.loads(pickle.dumps((function, arguments))) for _ in self.parts]
        sums = [function(part, *arguments) for part, (function, arguments) in zip(self.parts, calls, strict=True)]
        return tuple(map(sum, zip(*sums, strict=True))) if isinstance(sums[0], tuple) else sum(sums)
