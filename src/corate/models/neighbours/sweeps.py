"""Many settings of `knn` at once, sharing the scans that compare rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from corate.arrays import Ints
from corate.data.interactions import Axis, Profiles
from corate.models.base import Estimates
from corate.models.neighbours.comparison import (
    Recipe,
)
from corate.models.neighbours.knn import FittedKNN, compared_neighbours
from corate.models.neighbours.predictors import Estimator

_MOST_NEIGHBOURS_TOGETHER = 1 << 25


def estimate_together(
    models: Sequence[FittedKNN], profiles: Profiles, rows: Ints, items: Ints
) -> Iterator[tuple[FittedKNN, Estimates]]:
    """Estimate the same pairs under many models of the same data, in any order.

    Models whose values are transformed alike share one scan; those with one measure share one ordering.
    """
    groups: dict[tuple[Axis, Recipe], list[FittedKNN]] = defaultdict(list)
    for model in models:
        groups[model.axis, model.recipe].append(model)
    for (axis, _), group in groups.items():
        measures = list(dict.fromkeys(model.measure for model in group))
        predictors = {model.predictor_name: model.predictor for model in reversed(group)}
        cuts = list({model.cut for model in group})
        estimator = Estimator(group[0].data, axis, len(measures), list(predictors.values()), cuts)
        wanted = [(measures.index(m.measure), list(predictors).index(m.predictor_name), m.cut) for m in group]
        find = partial(compared_neighbours, group[0].compare_on(axis, measures), axis)
        yield from zip(group, estimator.estimate(find, wanted, profiles, rows, items), strict=True)


def learn_together(models: Iterable[FittedKNN]) -> Iterator[list[FittedKNN]]:
    """Yield the models a few at a time. Where they can, each few have found their neighbours in one scan."""
    groups: dict[tuple[Recipe, int], list[FittedKNN]] = defaultdict(list)
    for model in models:
        if model.state.neighbours is not None:
            groups[model.recipe, model.settings.keep].append(model)
        else:
            yield [model]
    for (_, keep), group in groups.items():
        items = np.arange(group[0].data.n_items, dtype=np.int32)
        while group:
            size = max(_MOST_NEIGHBOURS_TOGETHER // (len(items) * min(keep, len(items))), 1)
            few, group[:size] = group[:size], []
            if len(few) > 2:  # a measure alone computes each pair once, and a shared scan twice
                comparer = few[0].compare_on("item", [model.measure for model in few]).comparer
                for model, found in zip(few, comparer.nearest_each(None, items, keep, "Comparing items"), strict=True):
                    assert model.state.neighbours is not None
                    model.state.neighbours.set(found)
            yield few
