"""Rating errors and list quality on one split."""

import math
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from corate.arrays import Doubles, Ints
from corate.data.feedback import Profiles, only_rated
from corate.errors import CorateError
from corate.evaluation.splits import Split, holds
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows
from corate.models.base import Fitted
from corate.models.baseline import FittedBaseline
from corate.models.popular import FittedPopular
from corate.progress import task
from corate.recommender.audience import stored_profiles
from corate.recommender.lists import Lister
from corate.recommender.predictions import Pairs, Predictions

Relevant = float | Literal["all"] | None

ERRORS = ("rmse", "mae")
LIST_METRICS = ("ndcg", "precision", "recall", "map", "mrr", "hit_rate", "coverage", "novelty")


class Marks(NamedTuple):
    figures: dict[str, float]
    # How far each test user moves a figure. These sum to 0, and their squares to the figure's variance.
    pulls: dict[str, Doubles]


def checked_relevant(relevant: Any) -> Relevant:
    if relevant is None or relevant == "all":
        return relevant
    try:
        if isinstance(relevant, Real | str) and abs(level := float(relevant)) < 1e38:
            return level
    except (ValueError, OverflowError):
        pass
    raise CorateError(f"relevant must be the lowest rating that counts, or 'all', not {relevant!r}.")


class RatingTest:
    """Every held-out rating, whether or not training knows its user and item."""

    def __init__(self, split: Split, baseline: FittedBaseline) -> None:
        self._truth, data = only_rated(split.test), split.train.feedback
        self.size, self.counts = self._truth.size, self._truth.lengths
        tested = np.flatnonzero(self.counts)
        numbers = split.users[tested]
        if numbers.min(initial=0) >= 0 and 2 * len(tested) > data.n_users:  # copying most profiles would not pay
            profiles, rows = data.profiles, numbers
        else:
            profiles, rows = stored_profiles(data, numbers), np.arange(len(tested), dtype=np.int32)
        rows = np.repeat(rows, self.counts[tested])
        self.pairs = Pairs(profiles, rows, split.items[self._truth.indices], baseline)

    def mark(self, predictions: Predictions) -> Marks:
        """RMSE = √mean e², MAE = mean |e|."""
        squares, sizes = _error_sums(self._truth, predictions.values)
        mse, mae, fallbacks = squares.sum() / self.size, sizes.sum() / self.size, np.count_nonzero(predictions.origins)
        rmse = math.sqrt(mse)
        figures = {"rmse": rmse, "mae": mae, "fallback": fallbacks / self.size, "fallback_rows": fallbacks}
        pulls = {
            "rmse": (squares - mse * self.counts) / (2 * (rmse or 1) * self.size),
            "mae": (sizes - mae * self.counts) / self.size,
        }
        return Marks(figures, pulls)


@kernel
def _error_sums(truth: Rows, predicted: Doubles) -> tuple[Doubles, Doubles]:
    height = len(truth.indptr) - 1
    squares, sizes = np.empty(height), np.empty(height)
    for row in range(height):
        square = size = 0.0
        for at in range(np.uint64(truth.indptr[row]), np.uint64(truth.indptr[row + 1])):
            error = predicted[at] - truth.values[at]
            square, size = square + error * error, size + abs(error)
        squares[row], sizes[row] = square, size
    return squares, sizes


class ListTest:
    """Top-n lists from the whole catalogue, for each user with a training row and a relevant test row."""

    def __init__(self, split: Split, n: int, relevant: Relevant) -> None:
        self._data, self._n, test = split.train.feedback, n, split.test
        scale = self._data.scale
        if scale.kind == "events" and relevant not in (None, "all"):
            raise CorateError("This data has no ratings, so every test row is relevant and no level can be set.")
        if relevant is None:
            relevant = "all" if scale.kind == "events" else scale.like if scale.kind == "ratings" else split.train.like
        # The lowest relevant value, or None if every row counts.
        self.level = None if relevant is None or relevant == "all" else np.float32(relevant)
        self._wanted = test if self.level is None else test.keep(test.values >= self.level)
        self.users = np.flatnonzero((self._wanted.lengths > 0) & (split.users >= 0)).astype(np.int32)
        self.newcomers = int(np.count_nonzero(self._wanted.lengths)) - len(self.users)
        self._numbers = split.users[self.users]
        # Each training item's column in the test, or -1; the spare last place takes the unknown items.
        self._columns: Ints = np.full(self._data.n_items + 1, -1, np.int32)
        self._columns[split.items] = np.arange(len(split.items))

    @cached_property
    def _profiles(self) -> Profiles:
        return self._data.profiles.take(self._numbers)

    @cached_property
    def _surprise(self) -> Doubles:
        return np.log2(self._data.n_users / np.maximum(self._data.by_user.column_lengths(), 1))

    def mark(self, fitted: Fitted[Any], popular: FittedPopular) -> Marks:
        """With R relevant rows and hits at ranks r₁ < r₂ < … < r_h, each of these is averaged over users:

        nDCG = Σ 1/log₂(1 + rᵢ) over the same for ranks 1 to min(R, n); precision = h/n; recall = h/R;
        AP = Σ(i/rᵢ) / min(R, n); reciprocal rank = 1/r₁; hit = 1. With no hit, all are 0.
        Coverage is the share of items in any list; novelty the mean −log₂(share of users who have a listed item).
        """
        whose, ranks, shown = self._hits(Lister(fitted, popular, self._n))
        wanted = self._wanted.lengths[self.users]
        reach = np.minimum(wanted, self._n)
        places = np.arange(len(whose)) - np.searchsorted(whose, whose) + 1

        def per_user(values: np.ndarray | None = None) -> Doubles:
            return np.bincount(whose, values, len(wanted)).astype(np.float64)

        hits, perfect = per_user(), np.cumsum(1 / np.log2(np.arange(2, reach.max() + 2)))
        each = {
            "ndcg": per_user(1 / np.log2(ranks + 1.0)) / perfect[reach - 1],
            "precision": hits / self._n,
            "recall": hits / wanted,
            "map": per_user(places / ranks) / reach,
            "mrr": per_user((places == 1) / ranks),
            "hit_rate": hits > 0,
        }
        figures = {name: float(values.mean()) for name, values in each.items()}
        figures["coverage"] = np.count_nonzero(shown) / len(shown)
        if shown.any():
            figures["novelty"] = float(np.average(self._surprise, weights=shown))
        pull = np.zeros(self._wanted.height)
        pull[self.users] = (each["ndcg"] - figures["ndcg"]) / len(wanted)
        return Marks(figures, {"ndcg": pull})

    def _hits(self, lister: Lister) -> tuple[Ints, Ints, np.ndarray]:
        """Return the user and rank of each hit, in order, and how often each item is listed."""
        profiles, shown = self._profiles, np.zeros(self._data.n_items, np.int64)

        def batch(start: int, stop: int) -> tuple[Ints, Ints, Ints]:
            with serial_blas():
                listed = lister.lists(profiles.slice(start, stop))
            rows = listed.rows + np.int32(start)
            hit = holds(self._wanted, self.users[rows], self._columns[listed.items])
            return rows[hit], listed.ranks[hit], listed.items

        batch(0, 1)  # whatever the model makes on first use is made once, before the threads take a batch each
        whose, ranks, spans = [], [], lister.batches(profiles)
        with task("Recommending", len(spans)) as advance:
            for hit_rows, hit_ranks, items in pool.stream(batch, spans):
                whose.append(hit_rows)
                ranks.append(hit_ranks)
                np.add.at(shown, items, 1)
                advance(1)
        return np.concatenate(whose), np.concatenate(ranks), shown
