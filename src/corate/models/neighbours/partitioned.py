"""Item `knn` on partitions: the transforms that need whole users come first, and the rest within item blocks."""

from dataclasses import replace
from functools import partial

import numpy as np

from corate.arrays import Ints, Longs
from corate.data.interactions import Interactions
from corate.kernels.neighbourhood.centring import subtract
from corate.kernels.neighbourhood.neighbours import Comparer
from corate.kernels.neighbourhood.similarity import Measure
from corate.kernels.rows import Rows
from corate.models.baseline import Baseline, BaselineState, rated_counts
from corate.models.neighbours.comparison import Recipe, Transform, row_means, shortened
from corate.models.shards import Shards


def _encode(recipe: Recipe, counts: Longs, biases: BaselineState | None, part: Interactions) -> Rows:
    part = shortened(part.rated, recipe.longest_history, counts)
    if recipe.centre == "row":  # an item's mean needs every partition
        recipe = replace(recipe, centre="none")
    if recipe.changes_nothing:
        return part.by_user
    baseline = None if biases is None else Baseline().restore(part, biases)
    return Transform(part, "item", recipe, baseline, counts)(part.by_item).transpose()


def _find(recipe: Recipe, measure: Measure, n_users: int, keep: int, by_user: Rows, _: Ints) -> Rows:
    rows = by_user.transpose()
    if recipe.centre == "row":
        rows = subtract(rows, row_means(rows), np.zeros(rows.width))
    return Comparer(rows, [measure], columns=n_users).nearest(keep)


def neighbours(shards: Shards, recipe: Recipe, measure: Measure, keep: int, biases: BaselineState | None) -> Rows:
    """Return each item's best `keep` neighbours, as one machine would find them."""
    counts = shards.total(rated_counts)
    encode, find = partial(_encode, recipe, counts, biases), partial(_find, recipe, measure, shards.n_users, keep)
    return shards.links(encode, find, counts, keep)
