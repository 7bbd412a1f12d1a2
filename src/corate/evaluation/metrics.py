"""Rating errors and list quality on one split."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Doubles, Ints, Longs, Mask
from corate.data.interactions import Mode, Moment, Profiles, only_rated
from corate.evaluation.given import GivenLists
from corate.evaluation.splits import Split, item_numbers
from corate.evaluation.wanted import Relevant, already_had, wanted_in
from corate.evaluation.worth import NO_WORTH, Worth
from corate.kernels.logs.held_out import error_sums, holds
from corate.models.baseline import FittedBaseline
from corate.progress import log
from corate.recommender import Query, RankedList, Recommender, Request, pipeline_of
from corate.recommender.histories.people import stored_profiles
from corate.recommender.ranking.predictions import Pairs, Predictions
from corate.wording import counted

ERRORS = ("rmse", "mae")
LIST_METRICS = ("ndcg", "precision", "recall", "map", "mrr", "hit_rate", "coverage", "novelty")
# The same lists, judged only on what was new to the user, and only on what they had before.
PART_METRICS = ("ndcg_new", "ndcg_repeat", "recall_new", "recall_repeat")


class Metrics(NamedTuple):
    figures: dict[str, float]
    # How far each test user moves a figure. These sum to 0, and their squares to the figure's variance.
    influence: dict[str, Doubles]


class RatingTest:
    """Every held-out rating, whether or not training knows its user and item."""

    def __init__(self, split: Split, baseline: FittedBaseline) -> None:
        self._truth, data = only_rated(split.test.aggregate("ratings")), split.train.feedback
        self.size, self.counts = self._truth.size, self._truth.lengths
        tested = np.flatnonzero(self.counts)
        numbers = split.users[tested]
        if numbers.min(initial=0) >= 0 and 2 * len(tested) > data.n_users:  # copying most profiles would not pay
            profiles, rows = data.profiles, numbers
        else:
            profiles, rows = stored_profiles(data, numbers), np.arange(len(tested), dtype=np.int32)
        self._profiles, self.baseline = profiles, baseline
        self._rows, self._items = np.repeat(rows, self.counts[tested]), split.items[self._truth.indices]
        # Pairs that were also rated in training.
        self.seen = int(holds(data.by_user, np.repeat(numbers, self.counts[tested]), self._items).sum())

    def pairs(self, n_items: int) -> Pairs:
        """Return the pairs as they are put to a model that knows so many items."""
        return Pairs(self._profiles, self._rows, np.where(self._items < n_items, self._items, -1), self.baseline)

    def measure(self, predictions: Predictions) -> Metrics:
        """RMSE = √mean e², MAE = mean |e|."""
        squares, sizes = error_sums(self._truth, predictions.values)
        mse, mae = squares.sum() / self.size, sizes.sum() / self.size
        rmse, fallbacks = math.sqrt(mse), np.count_nonzero(predictions.fell_back)
        figures = {"rmse": rmse, "mae": mae, "fallback": fallbacks / self.size, "fallback_rows": fallbacks}
        influence = {
            "rmse": (squares - mse * self.counts) / (2 * (rmse or 1) * self.size),
            "mae": (sizes - mae * self.counts) / self.size,
        }
        return Metrics(figures, influence)


class _Hits(NamedTuple):
    """The hits in some lists, in order, and every item that those lists hold."""

    users: Ints  # as places among the judged users
    ranks: Ints
    repeats: Mask
    listed: Ints
    items: Ints  # as test items


def list_metrics(users: Ints, ranks: Ints, wanted: Longs, n: int) -> dict[str, Doubles]:
    """With R wanted items and hits at ranks r₁ < r₂ < … < r_h, return these for each user who wants any:

    nDCG = Σ 1/log₂(1 + rᵢ) over the same for ranks 1 to min(R, n); precision = h/n; recall = h/R;
    AP = Σ(i/rᵢ) / min(R, n); reciprocal rank = 1/r₁; hit = 1. With no hit, all are 0.
    """
    judged = wanted > 0
    reach = np.minimum(wanted[judged], n)
    places = np.arange(len(users)) - np.searchsorted(users, users) + 1

    def summed(values: np.ndarray | None = None) -> Doubles:
        return np.bincount(users, values, len(wanted))[judged].astype(np.float64)

    hits, perfect = summed(), np.cumsum(1 / np.log2(np.arange(2, reach.max() + 2)))
    return {
        "ndcg": summed(1 / np.log2(ranks + 1.0)) / perfect[reach - 1],
        "precision": hits / n,
        "recall": hits / wanted[judged],
        "map": summed(places / ranks) / reach,
        "mrr": summed((places == 1) / ranks),
        "hit_rate": np.minimum(hits, 1),
    }


class ListTest:
    """Top-n lists from the whole catalogue, for each user with a training row and a wanted item.

    Users with no training row are judged too if some `given` lists answer for them.
    """

    def __init__(
        self,
        split: Split,
        n: int,
        mode: Mode,
        relevant: Relevant,
        given: Iterable[GivenLists] = (),
        time: Moment = None,
        worth: Worth = NO_WORTH,
    ) -> None:
        self._split, self._data = split, split.train.feedback
        self._n, self._mode, self._time = n, mode, time
        self._weigh, self._values = worth.weigh, worth.values(split)
        self.wanted = wanted_in(split, mode, relevant)
        wanting = self.wanted.items.lengths > 0
        newcomers = wanting & (split.users < 0)
        answered = (split.source.users.find_all(each.table["user"]) for each in given)
        if not any(newcomers[users[users >= 0]].any() for users in answered):
            wanting &= ~newcomers
        self.users = np.flatnonzero(wanting).astype(np.int32)
        self.left_out = int(np.count_nonzero(newcomers & ~wanting))
        self.strangers = int(np.count_nonzero(newcomers & wanting))
        self._width = self._data.n_items if split.train.catalog is None else len(split.train.catalog)
        # Each training item's number in the test, or -1; the spare last place takes the unknown items.
        self._test_items: Ints = np.full(self._width + 1, -1, np.int32)
        self._test_items[split.items] = np.arange(len(split.items))
        self._allowed = None if split.candidates is None else np.isin(np.arange(self._width), split.candidates)

    @cached_property
    def _profiles(self) -> Profiles:
        return stored_profiles(self._data, self._split.users[self.users])

    @cached_property
    def _surprise(self) -> Doubles:
        users = np.pad(self._data.by_user.column_lengths(), (0, self._width - self._data.n_items))
        return np.log2(self._data.n_users / np.maximum(users, 1))

    def _hits(self, users: Ints, ranks: Ints, test_items: Ints, listed: Ints) -> _Hits:
        hit = holds(self.wanted.items, self.users[users], test_items)
        repeats = holds(self.wanted.repeats, self.users[users[hit]], test_items[hit])
        return _Hits(users[hit], ranks[hit], repeats, listed, test_items[hit])

    def measure(self, recommender: Recommender) -> Metrics:
        """Judge the lists that `recommend` would print."""
        allowed = None if self._allowed is None else self._allowed[: recommender.n_items]
        query = Query.of(n=self._n, mode=self._mode, time=self._time, include_seen=self._mode == "trending")
        request = Request(self._profiles, query._replace(weigh=self._weigh), allowed)

        def hits(first: int, lists: RankedList) -> _Hits:
            return self._hits(lists.rows + np.int32(first), lists.ranks, self._test_items[lists.items], lists.items)

        return self._metrics(pipeline_of(recommender).in_batches(request, hits))

    def known_users(self) -> list[Any]:
        """Return the ids of the judged users who have a training row."""
        return self._split.source.users.take(self.users[self._split.users[self.users] >= 0]).to_list()

    def measure_given(self, given: GivenLists) -> Metrics:
        """Judge lists as they are. A user without one scores 0."""
        split, places = self._split, np.full(self.wanted.items.height + 1, -1, np.int32)
        places[self.users] = np.arange(len(self.users))
        lists = given.table.with_columns(place=places[split.source.users.find_all(given.table["user"])])
        lists = lists.filter(pl.col("place") >= 0, pl.col("rank") <= self._n).sort("place", "rank")
        users, ranks = lists["place"].to_numpy(), lists["rank"].cast(pl.Int32).to_numpy()
        items = item_numbers(split.train, lists["item"])
        if missing := len(self.users) - lists["place"].n_unique():
            log.warning("%s has no list for %s of the judged users, who score 0.", given.label, f"{missing:,}")
        if len(ranks) and ranks.max() < self._n:
            log.warning("The lists in %s end at rank %d. To compare like with like, lower n.", given.label, ranks.max())
        if self._mode == "for-you" and (owned := int(already_had(split, split.users[self.users[users]], items).sum())):
            said = "%s lists %s that the user already had. Those can be hits with --mode next, but not in this mode."
            log.warning(said, given.label, counted(owned, "item"))
        return self._metrics([self._hits(users, ranks, split.source.items.find_all(lists["item"]), items[items >= 0])])

    def _metrics(self, batches: Iterable[_Hits]) -> Metrics:
        """Coverage is the share of items in any list; novelty the mean −log₂(share of users who have a listed item)."""
        shown, found = np.zeros(self._width, np.int64), []
        for hits in batches:
            np.add.at(shown, hits.listed, 1)
            found.append((hits.users, hits.ranks, hits.repeats, hits.items))
        users, ranks, repeats, items = map(np.concatenate, zip(*found, strict=True))
        wanted, wanted_again = self.wanted.items.lengths[self.users], self.wanted.repeats.lengths[self.users]
        each = list_metrics(users, ranks, wanted, self._n)
        figures = {name: float(values.mean()) for name, values in each.items()}
        if self._values is not None:
            figures["value"] = float(self._values[items].sum() / len(wanted))
        parts = {"new": (~repeats, wanted - wanted_again), "repeat": (repeats, wanted_again)}
        for part, (among, sizes) in parts.items():
            if self._mode != "for-you" and sizes.any():
                own = list_metrics(users[among], ranks[among], sizes, self._n)
                figures |= {f"{name}_{part}": float(own[name].mean()) for name in ("ndcg", "recall")}
        choices = shown[: self._data.n_items] if self._allowed is None else shown[self._allowed]
        figures["coverage"] = np.count_nonzero(choices) / len(choices)
        if shown.any():
            figures["novelty"] = float(np.average(self._surprise, weights=shown))
        influence = np.zeros(self.wanted.items.height)
        influence[self.users] = (each["ndcg"] - figures["ndcg"]) / len(wanted)
        return Metrics(figures, {"ndcg": influence})
