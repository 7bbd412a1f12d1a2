"""Fit and measure many models on the same splits, doing once whatever they share."""

import gc
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from corate.arrays import Floats, Mask
from corate.data.ratings import Ratings
from corate.data.splits import TooLittleData
from corate.evaluation.given import GivenLists
from corate.evaluation.lineup import same_lists
from corate.evaluation.metrics import ListTest, Metrics, RatingTest
from corate.evaluation.own_models import OwnModel
from corate.evaluation.products import Products
from corate.evaluation.replay import ReplayTest
from corate.evaluation.splits import Split, SplitPlan
from corate.evaluation.wanted import Relevant
from corate.evaluation.worth import NO_WORTH, Worth
from corate.kernels import pool
from corate.kernels.jit import working_clock
from corate.limits import ensure_memory
from corate.models.base import Fitted, Model
from corate.models.baseline import Baseline
from corate.models.neighbours.knn import FittedKNN
from corate.models.neighbours.sweeps import estimate_together, learn_together
from corate.models.popular import Popular
from corate.progress import log
from corate.recommender import Recommender
from corate.wording import counted

# The most estimates, of 4 bytes each, that one scan holds.
_MOST_ESTIMATES = 1 << 28
_LARGE = 2_000_000  # entries
_TIMES = ("fit_seconds", "score_seconds")


@dataclass
class ModelResults:
    """One model's metrics: each figure once per split that has it, and each user's influence summed over those."""

    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    influence: dict[str, Floats] = field(default_factory=dict)

    def mean(self, name: str) -> float | None:
        values = self.figures.get(name)
        return sum(values) / len(values) if values else None


class Trials:
    """Runs models through a settled plan. Without `n` it makes no lists; without `paired` it keeps no influence."""

    def __init__(
        self,
        ratings: Ratings,
        models: Iterable[Model],
        plan: SplitPlan,
        n: int | None = None,
        relevant: Relevant = None,
        paired: bool = False,
        given: Sequence[GivenLists] = (),
        own: Sequence[OwnModel] = (),
        worth: Worth = NO_WORTH,
    ) -> None:
        self.plan, self.n, self._relevant, self._paired = plan, n, relevant, paired
        self.records = {model: ModelResults() for model in models}
        self.products = products = Products.of(ratings)
        if products is not None:
            ratings, given = products.ratings(ratings), list(map(products.lists, given))
            plan = plan if plan.test is None else replace(plan, test=products.ratings(plan.test))
        self._given, self._own, self.worth = given, own, worth
        self.given_records = {label: ModelResults() for label, _ in (*own, *given)}
        self.test_rows = self.newcomers = self.relevant_pairs = self.owned_pairs = self.ratings_seen = 0
        self.candidates = 0  # the most items that a cold split's lists choose among
        self.last_training_time: int | None = None  # of a single time split
        self.replay: ReplayTest | None = None
        self.levels: set[float] = set()  # the lowest relevant rating of each split
        self.judged: dict[str, Mask] = {}  # the test users behind each metric that has influence
        for number, split in enumerate(plan.splits(ratings), 1):
            self._stage = f"Fold {number} of {plan.folds}: testing" if plan.folds else "Testing"
            self._run(split)

    def _run(self, split: Split) -> None:
        data, seed = split.train.feedback, int(self.plan.seed)
        if self._paired:
            need = 12 * split.test.height * sum(not record.influence for record in self.records.values())
            ensure_memory(need, "Comparing so many models", "Sweep fewer settings at a time.")
        # Binding is lazy, and refuses a model that does not suit the data before any other has run.
        fitted = {model: model.fit(data, seed) for model in self.records}
        baseline = Baseline().fit(data)
        self._train = split.train
        self._fallbacks: dict[str, Fitted[Any]] = {"popular": Popular().fit(data)}
        self._ratings = RatingTest(split, baseline) if data.scale.kind == split.test_kind == "ratings" else None
        self._lists = self._list_test(split)
        self._count(split)
        if isinstance(self._lists, ListTest) and self._lists.strangers and fitted:
            said = "The given lists answer for users with no training row (%s). The models know nothing of them."
            log.warning(said, f"{self._lists.strangers:,}")
        for lists in self._given:
            if isinstance(self._lists, ListTest):
                self._record(self.given_records[lists.label], self._lists.measure_given(lists))
        for own in self._own:
            if isinstance(self._lists, ListTest):
                self._test_own(own, self._lists)
        for record in self.records.values():
            for name in _TIMES:
                record.figures[name].append(0.0)
        if self._ratings:
            self._predict_together(self._ratings, [each for each in fitted.values() if isinstance(each, FittedKNN)])
        groups: dict[Model, list[Model]] = defaultdict(list)
        for model in fitted:
            groups[same_lists(model) if self._lists else model].append(model)
        alike = {group[0]: group for group in groups.values()}
        # Each model is popped as its turn comes, so that what it learns is freed before the next starts.
        if self._lists:
            knns: Iterator[Any] = (fitted.pop(model) for model in list(alike) if isinstance(fitted[model], FittedKNN))
            start = working_clock()
            for few in learn_together(knns):
                self._charge([m for each in few for m in alike[each.model]], "fit_seconds", working_clock() - start)
                for each in few:
                    self._test(each, alike.pop(each.model))
                start = working_clock()
        for model, group in alike.items():
            self._test(fitted.pop(model), group)

    def _list_test(self, split: Split) -> ListTest | ReplayTest | None:
        plan = self.plan
        if not self.n:
            return None
        if plan.split == "replay":
            self.replay = ReplayTest(split, self.n, plan.judged_mode, self._relevant, self.worth)
            return self.replay
        return ListTest(split, self.n, plan.judged_mode, self._relevant, self._given, plan.judged_moment, self.worth)

    def _count(self, split: Split) -> None:
        self.test_rows += split.test.size
        if split.candidates is not None:
            self.candidates = max(self.candidates, len(split.candidates))
        if (
            self.plan.split in ("time", "replay")
            and not self.plan.folds
            and (times := split.train.feedback.log.times) is not None
        ):
            self.last_training_time = int(times.max())
        if self._ratings:
            self.ratings_seen += self._ratings.seen
            for name in ("rmse", "mae"):
                self.judged[name] = self.judged.get(name, False) | (self._ratings.counts > 0)
            self._ratings = self._ratings if self._ratings.size else None
        if isinstance(self._lists, ListTest):
            wanted = self._lists.wanted
            self.newcomers += self._lists.left_out
            self.relevant_pairs += wanted.relevant_pairs
            self.owned_pairs += wanted.owned_pairs
            if wanted.level is not None:
                self.levels.add(wanted.level)
        if self._lists:
            self.judged.setdefault("ndcg", np.zeros(split.test.height, bool))[self._lists.users] = True
            self._lists = self._lists if len(self._lists.users) else None

    def _predict_together(self, test: RatingTest, fitted: Sequence[FittedKNN]) -> None:
        """Each model is charged the whole of the scan that it shared, which is about what it would take alone."""
        if not fitted:
            return
        if len(fitted) > 1:
            log.info("%s %s in shared scans.", self._stage, counted(len(fitted), "kNN setting"))
        for each in fitted:
            each.baseline = test.baseline  # learned once for all
        pairs = test.pairs(fitted[0].n_items)
        for batch in _scans(fitted, max(_MOST_ESTIMATES // test.size, 1)):
            start, spent = working_clock(), None
            for each, estimates in estimate_together(batch, *pairs.known):
                self._add([each.model], test.measure(pairs.complete(estimates)))
                spent = spent or working_clock() - start
            self._charge([each.model for each in batch], "score_seconds", spent or 0)

    def _test(self, fitted: Fitted[Any], group: list[Model]) -> None:
        ratings = self._ratings if fitted.model.predicts and not isinstance(fitted, FittedKNN) else None
        if not ratings and not self._lists:
            return
        if fitted.data.size > _LARGE:
            gc.collect()  # the last model's recommender refers to itself
        log.info("%s %s.", self._stage, fitted.model if len(group) == 1 else f"the lists of {same_lists(fitted.model)}")
        start = working_clock()
        fitted.prepare()
        ready = working_clock()
        if ratings:
            self._add(group, ratings.measure(ratings.pairs(fitted.n_items).predict(fitted)))
        if self._lists:
            self._add(group, self._lists.measure(Recommender(self._train, fitted, fallbacks=self._fallbacks)))
        self._charge(group, "fit_seconds", ready - start)
        self._charge(group, "score_seconds", working_clock() - ready)

    def _test_own(self, own: OwnModel, test: ListTest) -> None:
        log.info("%s %s.", self._stage, own.label)
        record, start = self.given_records[own.label], working_clock()
        fitted = own.fit(self._train)
        ready = working_clock()
        lists = fitted.lists(test.known_users(), self.n or 0)
        record.figures["fit_seconds"].append(ready - start)
        record.figures["score_seconds"].append(working_clock() - ready)
        self._record(record, test.measure_given(lists))

    def _add(self, models: list[Model], metrics: Metrics) -> None:
        for model in models:
            self._record(self.records[model], metrics)

    def _record(self, record: ModelResults, metrics: Metrics) -> None:
        for name, value in metrics.figures.items():
            record.figures[name].append(float(value))
        if self._paired:
            for name, influence in metrics.influence.items():
                record.influence[name] = np.add(record.influence.get(name, 0), influence, dtype=np.float32)

    def _charge(self, models: list[Model], name: str, seconds: float) -> None:
        for model in models:
            self.records[model].figures[name][-1] += seconds

    def require_metrics(self) -> None:
        if not any(record.influence for record in (*self.records.values(), *self.given_records.values())):
            raise TooLittleData(
                "There is nothing to measure: no rating is predicted, and no user has both a training row "
                "and a relevant test row. On a short log, test more rows in mode for-you: --split user --holdout 0.5."
            )


def _scans(fitted: Sequence[FittedKNN], most: int) -> Iterator[list[FittedKNN]]:
    """Group the models that one scan can serve, at most `most` at a time, keeping each measure's together."""
    groups: dict[Hashable, list[FittedKNN]] = defaultdict(list)
    for each in sorted(fitted, key=lambda each: each.measure):
        groups[each.axis, each.recipe].append(each)
    for group in groups.values():
        for start, stop in pool.blocks(len(group), most):
            yield group[start:stop]
