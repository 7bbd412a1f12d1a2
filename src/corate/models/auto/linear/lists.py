"""Scores for histories with no order: the linear ranker's, with attributes as two more sets of weights."""

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.interactions import Interactions, Profiles
from corate.kernels.lists.topn import top_n
from corate.kernels.products import sparse_product
from corate.kernels.rows import Rows, joined_rows
from corate.models.auto.linear.ranker import LinearRanker
from corate.models.base import Scores, Selection, Terms
from corate.models.content.matches import Matcher, Matches

_LIST = 10


def measure_list_ends(linear: LinearRanker, sample: Interactions) -> Doubles:
    """Return the usual score of a list's last item: a row of the logs of histories' weights, over a row of scores.

    It lists for some users' whole histories and for their last events alone, and takes medians by weight.
    """
    log = sample.log
    last_events = log.spans(np.maximum(log.indptr[1:] - 1, log.indptr[:-1]), log.indptr[1:])
    nobody = np.full(log.height, -1, np.int32)
    weights, ends = [], []
    for profiles in (sample.profiles, Profiles(last_events.aggregate(sample.scale.kind), nobody)):
        rows, scores = profiles.rows, linear.scores(profiles)
        listed = top_n(_LIST, rows, scores.dense, scores.dense_items, scores.inputs, scores.weights).scores
        weights.append(rows.with_values(np.abs(sample.scale.preference(rows.values))).sums()[0])
        ends.append(np.where(listed > 0, listed, np.inf).min(axis=1))
    points = np.array([np.log(np.maximum(np.concatenate(weights), 1)), np.concatenate(ends)], np.float64)
    points = points[:, np.isfinite(points[1])]
    levels = points[0].round()
    medians = [np.median(points[:, levels == level], axis=1) for level in np.unique(levels)]
    return np.column_stack(medians or [np.array([0.0, 1.0])])


class LinearWithAttributes:
    """score = linear + end · (√weight · inward match + 2 · outward match), where end is that of a usual list."""

    def __init__(self, linear: LinearRanker, matcher: Matcher, list_ends: Doubles) -> None:
        self._linear, self._matcher, self._list_ends = linear, matcher, list_ends
        content = matcher.state
        self._rare_weight = np.float32(content.weights.rare**0.5)
        self._new_weight = np.float32(content.weights.new_among(content.n_items - content.known) ** 0.5)

    def _scaled(self, matches: Matches, inward_items: Ints) -> tuple[Floats, Floats]:
        """Return the values of both tables as scores, given the item that each inward value is for."""
        inward, outward, content = matches.inward, matches.outward, self._matcher.state
        ends = np.interp(np.log(matches.weights), *self._list_ends).astype(np.float32)
        item_weights = np.where(inward_items < content.known, self._rare_weight, self._new_weight)
        return (
            inward.values * item_weights * ends.repeat(inward.lengths),
            outward.values * content.mixing.outward * ends.repeat(outward.lengths),
        )

    def scores(self, profiles: Profiles, selection: Selection | None) -> Scores:
        linear = self._linear.scores(profiles)
        assert linear.inputs is not None and linear.weights is not None
        matches = self._matcher.matches(profiles.rows, selection)
        inward, outward = self._scaled(matches, matches.inward.indices)
        tables = [matches.inward.with_values(inward), matches.outward.with_values(outward)]
        by_attributes = joined_rows(tables, self._matcher.state.n_items)
        sparse = Scores.of_rows(by_attributes, sparse_product(linear.inputs, linear.weights))
        return sparse._replace(dense=linear.dense, dense_items=linear.dense_items, from_attributes=by_attributes)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        linear = self._linear.terms(profiles, rows, items)
        matches = self._matcher.terms(profiles.rows, rows, items)
        inward, outward = self._scaled(matches, items.repeat(matches.inward.lengths))
        width = max(profiles.rows.width, self._linear.n_items)
        by_attributes = matches.inward.with_values(inward + outward)._replace(width=width)
        total = linear.contributions._replace(width=width).to_scipy() + by_attributes.to_scipy()
        return Terms(linear.offset, Rows.of(total.indptr, total.indices, total.data, width))
