"""`knn` and its preset `textbook`: the neighbourhood method on either axis."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.interactions import Axis, Interactions, Profiles
from corate.errors import CorateError
from corate.kernels.lists.select import BestLists, pack_all
from corate.kernels.lists.topn import sparse_terms
from corate.kernels.neighbourhood.centring import silence_opponents
from corate.kernels.neighbourhood.similarity import Measure
from corate.kernels.rows import Rows
from corate.models.base import Closest, Model, Scores, Terms, setting
from corate.models.baseline import Baseline, FittedBaseline
from corate.models.neighbours import partitioned
from corate.models.neighbours.comparison import (
    BM25,
    SIMILARITIES,
    WEIGHTINGS,
    Comparison,
    Recipe,
    Similarity,
    Values,
    Weighting,
)
from corate.models.neighbours.neighbourhood import ALL, Neighbourhood, use_table
from corate.models.neighbours.predictors import Cut, PredictorName, UseNeighbours
from corate.models.state import Lazy, State, require, require_shape
from corate.progress import log

# A cosine ignores the level of a short profile: it would give someone who hates a film the neighbours of a fan.
_USUAL: dict[Axis, tuple[Similarity, Weighting]] = {"item": ("full-cosine", "significance"), "user": ("msd", "dice")}


@dataclass(frozen=True, kw_only=True)
class KNN(Model):
    """Estimates a rating from the `k` most similar items or users that have one.

    Lists sum similarity × preference over the best `keep` neighbours, unless `rank_by` is "rating".
    """

    name: ClassVar[str] = "knn"

    axis: Literal["item", "user", "auto"] = "item"
    similarity: Similarity | Literal["auto"] = "auto"
    weighting: Weighting | Literal["auto"] = "auto"
    predictor: PredictorName = "baseline"
    k: int | Literal["all"] = setting(30, 1, ALL)
    neighborhood: Literal["rated", "fixed"] = "rated"
    min_overlap: int = setting(1, 1, ALL)
    threshold: int = setting(50, 1, ALL)
    shrinkage: float = setting(100.0, 0)
    keep: int = setting(100, 1, ALL)
    rank_by: Literal["score", "rating"] = "score"
    values: Values | Literal["auto"] = "auto"
    longest_history: int | Literal["all"] = setting(35_000, 2, ALL)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedKNN":
        fitted = FittedKNN(self, data, seed)
        settings = self.resolved(data)
        if settings.rank_by == "rating":
            fitted.require_ratings()
        if settings.similarity == "pearson-baseline" and settings.values != "raw":
            raise CorateError(
                "pearson-baseline compares ratings as they are. Add values=raw, or use another similarity."
            )
        return fitted

    def resolved(self, data: Interactions) -> "KNN":
        """Return the settings with none left at "auto"."""
        fewer: Axis = "user" if data.has_histories and data.n_users < data.n_items else "item"
        axis = fewer if self.axis == "auto" else self.axis
        similarity, weighting = _USUAL[axis]
        values: Values = "log" if data.scale.kind == "counts" else "raw"
        return replace(
            self,
            axis=axis,
            similarity=similarity if self.similarity == "auto" else self.similarity,
            weighting=weighting if self.weighting == "auto" else self.weighting,
            values=values if self.values == "auto" else self.values,
        )

    def for_lists(self) -> Self:
        return replace(self, predictor="weighted") if self.rank_by == "score" else self


@dataclass(frozen=True, kw_only=True)
class Textbook(Model):
    """Σs·r / Σs over all the user's other rated items, compared on their co-raters; else the global mean.

    `cosine` and `pearson` are mapped to 0.5 + 0.5·s, and `pearson` with one or two co-raters is 1.
    """

    name: ClassVar[str] = "textbook"

    similarity: Literal["cosine", "pearson", "euclidean"] = "cosine"

    def fit(self, data: Interactions, seed: int = 0) -> "FittedKNN":
        fitted = FittedKNN(self, data, seed)
        fitted.require_ratings()
        return fitted

    def resolved(self, data: Interactions) -> KNN:
        preset = KNN(similarity=self.similarity, weighting="none", predictor="weighted", k="all", rank_by="rating")
        return replace(preset, longest_history="all").resolved(data)


def _learns_neighbours(settings: KNN) -> bool:
    """Users' neighbours come from their profiles when asked for, so only items' are learned."""
    return settings.rank_by == "score" and settings.axis == "item"


@dataclass(frozen=True, eq=False)
class KNNState(State):
    settings: KNN  # with none left at "auto"
    neighbours: Lazy[Rows] | None  # each item's best `keep`, which predictions do not need
    baseline: FittedBaseline | None
    bm25: BM25 = field(default_factory=BM25)

    def check(self, n_items: int) -> None:
        settings = self.settings
        require("auto" not in (settings.axis, settings.similarity, settings.weighting, settings.values), "settings")
        require((self.neighbours is not None) == _learns_neighbours(settings), "neighbours")
        if self.neighbours is not None:
            require_shape(self.neighbours.get(), (n_items, n_items), "neighbours")


class FittedKNN(Neighbourhood[KNN | Textbook, KNNState]):
    def __init__(self, model: KNN | Textbook, data: Interactions, seed: int) -> None:
        super().__init__(model, data, seed)
        self._comparisons: dict[Axis, Comparison] = {}
        self._asked_before = False

    def learn(self) -> KNNState:
        settings = self.model.resolved(self.data)
        predicts_by_baseline = settings.predictor == "baseline" and self.data.scale.kind == "ratings"
        return KNNState(
            settings,
            Lazy(self._nearest) if _learns_neighbours(settings) else None,
            self.part(Baseline()) if predicts_by_baseline or settings.similarity == "pearson-baseline" else None,
        )

    def _nearest(self) -> Rows:
        if self.data.has_histories:
            return self.comparison(self.axis).comparer.nearest(self.settings.keep, f"Comparing {self.axis}s")
        log.info("Comparing items.")
        biases = self.baseline.state if self.recipe.centre == "baseline" else None
        return partitioned.neighbours(self.shards, self.recipe, self.measure, self.settings.keep, biases)

    @cached_property
    def settings(self) -> KNN:
        return self.state.settings

    @property
    def axis(self) -> Axis:
        return cast(Axis, self.settings.axis)

    @property
    def predictor_name(self) -> PredictorName:
        return self.settings.predictor

    @cached_property
    def cut(self) -> Cut:
        return Cut(ALL if self.settings.k == "all" else self.settings.k, self.settings.neighborhood == "fixed")

    @cached_property
    def recipe(self) -> Recipe:
        centre, _ = SIMILARITIES[cast(Similarity, self.settings.similarity)]
        longest = ALL if self.settings.longest_history == "all" else self.settings.longest_history
        return Recipe(centre, cast(Values, self.settings.values), self.state.bm25, longest)

    @cached_property
    def measure(self) -> Measure:
        settings, textbook = self.settings, isinstance(self.model, Textbook)
        _, formula = SIMILARITIES[cast(Similarity, settings.similarity)]
        parameter = {"significance": settings.threshold, "shrink": settings.shrinkage}.get(settings.weighting, 0)
        return Measure(
            formula, WEIGHTINGS[cast(Weighting, settings.weighting)], parameter, settings.min_overlap, textbook
        )

    @cached_property
    def baseline(self) -> FittedBaseline:
        return self.state.baseline or self.part(Baseline())

    @property
    def _sums(self) -> bool:
        return self.settings.rank_by == "score"

    @property
    def neighbours(self) -> Rows:
        """Each row's best `keep` neighbours."""
        return self._nearest() if self.state.neighbours is None else self.state.neighbours.get()

    def choices(self) -> dict[str, Any]:
        keys = ("axis", "similarity", "weighting")
        return {key: getattr(self.settings, key) for key in keys if getattr(self.model, key, None) == "auto"}

    def compare_on(self, axis: Axis, measures: list[Measure]) -> Comparison:
        return Comparison(self.data, axis, self.recipe, measures, self.baseline)

    def comparison(self, axis: Axis) -> Comparison:
        if axis not in self._comparisons:
            self._comparisons[axis] = self.compare_on(axis, [self.measure])
        return self._comparisons[axis]

    def find_neighbours(self, profiles: Profiles, targets: Ints, use: UseNeighbours) -> None:
        if self.axis == "user":
            return compared_neighbours(self.comparison("user"), "user", profiles, targets, use)
        if not self.data.has_histories:  # so the learned lists stand in
            lists = self.neighbours.take(targets)
            keys = pack_all(lists.indices, lists.values)
            keys = keys[np.lexsort((keys, lists.row_numbers()))]
            return use(np.arange(len(targets), dtype=np.int32), keys, lists.indptr, lists.indptr[1:])
        among, rest = self.possible_neighbours(profiles), np.arange(len(targets), dtype=np.int32)
        if self._asked_before:  # a lone question is answered sooner without remembering anything
            slots = self.similarity_cache.slots(targets, self.similarity_rows)
            kept, rest = rest[slots >= 0], rest[slots < 0]
            use_table(lambda some: self.similarity_cache.cells(slots[some], among), kept, among, use)
        self._asked_before = True
        if len(rest):
            find = partial(compared_neighbours, self.comparison("item"), "item", among=among)
            find(profiles, targets[rest], lambda some, keys, starts, ends: use(rest[some], keys, starts, ends))
        return None

    def closest_items(self, items: Ints, n: int) -> Closest | None:
        learned, keep = self.state.neighbours, self.settings.keep
        if learned is None or not learned.is_known or n > keep:
            return None
        return Closest(self.neighbours.take(items), keep)

    def similarity_rows(self, items: Ints) -> Floats:
        if not self.data.has_histories:
            return self.neighbours.take(items).to_dense()
        return self.comparison("item").comparer.nearest_to(None, items, ALL).to_dense()

    def similar_users(self, profile: Profiles) -> Floats:
        comparison = self.comparison("user")
        return comparison.comparer.nearest_to(*comparison.of_profiles(profile), ALL).to_dense()[0]

    @property
    def dense_width(self) -> int:
        return super().dense_width if not self._sums else 0 if self.axis == "item" else 2 * self.settings.keep

    def _preferences(self, rows: Rows) -> Rows:
        return rows.with_values(self.data.scale.preference(rows.values))

    @cached_property
    def _everyones_preferences(self) -> Rows:
        return self._preferences(self.data.by_user)

    @cached_property
    def _neighbours_by_strength(self) -> Rows:
        """A similarity is the same whether everyone stays or leaves at once, so each item's mean strength weighs it."""
        if not self.data.scale.unit or not self.data.has_histories:
            return self.neighbours
        rows = self._everyones_preferences
        means = np.bincount(rows.indices, rows.values.clip(0, 1), rows.width) / np.maximum(rows.column_lengths(), 1)
        return self.neighbours.with_values(self.neighbours.values * means.astype(np.float32)[self.neighbours.indices])

    def _factors(self, profiles: Profiles) -> tuple[Rows, Rows]:
        """Return two matrices whose product is Σ similarity × preference."""
        if self.axis == "item":
            return self._preferences(profiles.rows), self._neighbours_by_strength
        comparison = self.comparison("user")
        nearest = comparison.comparer.nearest_to(*comparison.of_profiles(profiles), self.settings.keep)
        if self.data.scale.kind == "ratings":  # a film's many fans must not outvote the few who also hated it
            silence_opponents(nearest, self._preferences(profiles.rows), self._everyones_preferences)
        return nearest, self._everyones_preferences

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(None, None, *self._factors(profiles)) if self._sums else super().scores(profiles)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        if not self._sums:
            return super().terms(profiles, rows, items)
        return Terms(np.zeros(len(rows)), sparse_terms(*self._factors(profiles), rows, items), self.axis)


def compared_neighbours(
    comparison: Comparison, axis: Axis, profiles: Profiles, targets: Ints, use: UseNeighbours, among: Ints | None = None
) -> None:
    def order(some: Ints, lists: BestLists) -> None:
        for start, end in zip(lists.starts.tolist(), lists.ends.tolist(), strict=False):
            lists.keys[start:end].sort()
        use(some, lists.keys, lists.starts, lists.ends)

    rows, names = (None, targets) if axis == "item" else comparison.of_profiles(profiles.take(targets))
    comparison.comparer.compare(rows, names, ALL, order, "Predicting", among)
