"""From a similarity's name to the values and the formula that the kernels compare."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from corate.arrays import Doubles, Ints, Longs
from corate.data.interactions import Axis, Interactions, Profiles, only_rated
from corate.kernels.neighbourhood import similarity as codes
from corate.kernels.neighbourhood.centring import subtract
from corate.kernels.neighbourhood.neighbours import Comparer
from corate.kernels.neighbourhood.similarity import Measure
from corate.kernels.rows import Rows
from corate.models.baseline import FittedBaseline
from corate.progress import log
from corate.wording import counted

Similarity = Literal[
    "euclidean",
    "manhattan",
    "msd",
    "cosine",
    "full-cosine",
    "adjusted-cosine",
    "centered-cosine",
    "pearson",
    "pearson-baseline",
    "tanimoto",
    "jaccard",
    "log-likelihood",
]
Weighting = Literal["none", "dice", "product", "significance", "shrink"]
Values = Literal["raw", "log", "tfidf", "bm25"]
Centre = Literal["none", "column", "row", "baseline"]

# Each similarity is a formula over values from which something has been subtracted.
SIMILARITIES: dict[Similarity, tuple[Centre, int]] = {
    "euclidean": ("none", codes.EUCLIDEAN),
    "manhattan": ("none", codes.MANHATTAN),
    "msd": ("none", codes.MSD),
    "cosine": ("none", codes.COSINE),
    "full-cosine": ("none", codes.FULL_COSINE),
    "adjusted-cosine": ("column", codes.COSINE),
    "centered-cosine": ("row", codes.COSINE),
    "pearson": ("none", codes.PEARSON),
    "pearson-baseline": ("baseline", codes.COSINE),
    "tanimoto": ("none", codes.TANIMOTO),
    "jaccard": ("none", codes.JACCARD),
    "log-likelihood": ("none", codes.LOG_LIKELIHOOD),
}
WEIGHTINGS: dict[Weighting, int] = {
    "none": codes.NONE,
    "dice": codes.DICE,
    "product": codes.PRODUCT,
    "significance": codes.SIGNIFICANCE,
    "shrink": codes.SHRINK,
}


class BM25(NamedTuple):
    saturation: float = 1.2  # k₁
    length: float = 0.75  # b


@dataclass(frozen=True)
class Recipe:
    """What is done to values before they are compared."""

    centre: Centre
    values: Values
    bm25: BM25
    longest_history: int

    @property
    def changes_nothing(self) -> bool:
        return self.centre == "none" and self.values == "raw"


def other_axis(axis: Axis) -> Axis:
    return "user" if axis == "item" else "item"


def row_means(rows: Rows, empty: float = 0.0) -> Doubles:
    lengths = rows.lengths
    return np.where(lengths > 0, rows.sums()[0] / np.maximum(lengths, 1), empty)


def _weigh(rows: Rows, recipe: Recipe, column_lengths: np.ndarray, height: int, relative_lengths: np.ndarray) -> Rows:
    """Turn values c into strengths, with idf = ln(1 + all rows / the rows that have the column).

    `log` is log₂(1 + c), `tfidf` is √c·idf, and `bm25` is idf·c·(k₁ + 1) / (c + k₁·(1 − b + b·L/mean L)),
    where L is the row's number of values and `relative_lengths` holds L/mean L. A negative value keeps its sign.
    """
    values, bm25, size = recipe.values, recipe.bm25, np.abs(rows.values)
    if values == "log":
        return rows.with_values(np.copysign(np.log2(1 + size), rows.values))
    if values == "tfidf":
        size = np.sqrt(size)
    else:
        damping = bm25.saturation * (1 - bm25.length + bm25.length * relative_lengths)
        size = size * (bm25.saturation + 1) / (size + np.repeat(damping.astype(np.float32), rows.lengths))
    idf = np.log1p(height / np.maximum(column_lengths, 1)).astype(np.float32)
    return rows.with_values(np.copysign(size, rows.values) * idf[rows.indices])


def shortened(data: Interactions, longest: int, counts: Longs | None = None) -> Interactions:
    """Cut each longer history to its `longest` most rated items, since its pairs grow by its square.

    Where the data is one partition of users, `counts` are the items' ratings in all of them.
    """
    if data.n_items <= longest:
        return data
    lengths = data.by_user.lengths if data.given == "user" else data.by_item.column_lengths()
    if not len(heavy := np.flatnonzero(lengths > longest)):
        return data
    log.warning(
        f"knn compares items on only the {longest:,} most rated in the history of {counted(len(heavy), 'user')}. "
        "longest_history=all is exact, and slow."
    )
    rows, kept = data.by_user, np.ones(data.size, bool)
    counts = rows.column_lengths() if counts is None else counts
    for start, stop in zip(rows.indptr[heavy], rows.indptr[heavy + 1], strict=True):
        kept[start + np.argsort(-counts[rows.indices[start:stop]], kind="stable")[longest:]] = False
    return Interactions(rows.keep(kept), data.scale)


class Transform:
    """Applies a recipe to rows of one axis, by the statistics of some data."""

    def __init__(
        self,
        data: Interactions,
        axis: Axis,
        recipe: Recipe,
        baseline: FittedBaseline | None,
        lengths: Longs | None = None,
    ) -> None:
        """Where the data is one partition of users, `lengths` counts each item's ratings in all of them."""
        self._data, self._axis, self._recipe, self._baseline = data.rated, axis, recipe, baseline
        self._lengths = lengths

    def __call__(self, rows: Rows) -> Rows:
        weighed, centre = self._weighed(rows), self._recipe.centre
        if centre == "none":
            return weighed
        row_shift = row_means(weighed) if centre == "row" else np.zeros(rows.height)
        if centre == "baseline":
            assert self._baseline is not None
            row_shift = self._baseline.levels(self._axis, rows)
        return subtract(weighed, row_shift, self._column_shift)

    def _weighed(self, rows: Rows) -> Rows:
        if self._recipe.values == "raw":
            return rows
        stored = self._data.along(self._axis)
        lengths, total = (rows.lengths, stored.size) if self._lengths is None else (self._lengths, self._lengths.sum())
        return _weigh(
            rows, self._recipe, self._column_lengths, stored.height, lengths * (stored.height / max(total, 1))
        )

    @cached_property
    def _column_lengths(self) -> np.ndarray:
        return self._data.along(self._axis).column_lengths()

    @cached_property
    def _column_shift(self) -> Doubles:
        stored, across = self._data.along(self._axis), other_axis(self._axis)
        if self._recipe.centre == "baseline":
            assert self._baseline is not None
            return self._baseline.levels(across, self._data.along(across)) - self._data.scale.mean
        if self._recipe.centre == "row":
            return np.zeros(stored.width)
        raw = self._recipe.values == "raw"
        return row_means(self._data.along(across) if raw else self._weighed(stored).transpose())


class Comparison:
    """One axis of the data with its values transformed, ready to be compared under some measures."""

    def __init__(
        self, data: Interactions, axis: Axis, recipe: Recipe, measures: list[Measure], baseline: FittedBaseline
    ) -> None:
        rated = shortened(data.rated, recipe.longest_history) if axis == "item" else data.rated
        self._transform = Transform(rated, axis, recipe, baseline)
        transposed = (lambda: rated.along(other_axis(axis))) if recipe.changes_nothing else None
        made = recipe.changes_nothing and rated.given != axis
        self.comparer = Comparer(
            self._transform(rated.along(axis)), measures, transposed=transposed, transpose_is_made=made
        )

    def of_profiles(self, profiles: Profiles) -> tuple[Rows, Ints]:
        """Return profiles as targets on the user axis, with their names."""
        return self._transform(only_rated(profiles.rows)), profiles.users
