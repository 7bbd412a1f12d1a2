"""The items that share a basket with one, or follow it, for more people than chance would have it."""

from typing import Any, Literal

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.events import Events
from corate.data.splits import goals_of
from corate.kernels import links as kernels
from corate.kernels.rows import Rows, for_kernel
from corate.models.auto.graph.tables import best_of_rows, best_products, occurrences_of

Relation = Literal["together", "after"]

_STEPS_AHEAD = {"together": (0, 0), "after": (1, 3)}
_KEPT, _POOLED_FROM = 48, 24
_MOST_BORROWED, _LENDERS = 2.0, 5
_HALF_SURE = 20.0  # the G at which a relation's strength is ½
# What a relation loses between items that are as alike as an item and its nearest usually are.
_TWIN_LOSS, _TWIN = 0.7, 0.5


def _significant(events: Events, relation: Relation) -> Rows:
    """Return G = c·ln(c / e) − (c − e), where c + 1 users show the relation and e would by chance."""
    steps, occurrences = np.cumsum(events.step_starts(), dtype=np.int32), occurrences_of(events)
    indptr, items = for_kernel(events.indptr, np.int64), for_kernel(events.items, np.int32)
    # An item of large baskets meets more others by chance.
    others_met = np.bincount(steps)[steps] - 0.99 if relation == "together" else None
    meetings = np.bincount(items, others_met, events.width)
    shares = (meetings / meetings.sum()).astype(np.float32)
    nearest, furthest = _STEPS_AHEAD[relation]

    def fill(start: int, stop: int, chosen: Ints, values: Floats, *scratch: Any) -> None:
        kernels.associate(indptr, items, steps, occurrences, nearest, furthest, shares, start, chosen, values, *scratch)

    return best_of_rows(fill, np.diff(occurrences.indptr), _KEPT, lambda: (np.zeros(events.width, np.int32),))


def related(events: Events, relation: Relation, alike: Rows) -> Rows:
    """Return strengths from 0 to 1, best first. An item also borrows the relations of those with like attributes.

    That is how a rare brand of spaghetti brings sauce. A twin of the item counts less, as it is mostly a substitute.
    """
    goals = events if events.kinds is None else events.keep(goals_of(events))
    if not goals.size:
        return Rows.empty(events.width, events.width)
    found = _significant(goals, relation)
    if alike.size:
        shares = alike.values / np.maximum(alike.sums()[0] / _MOST_BORROWED, 1).repeat(alike.lengths)
        firsts, own = alike.indptr[:-1], np.arange(alike.height)
        indptr = alike.indptr + np.arange(alike.height + 1)
        lenders = Rows.of(indptr, np.insert(alike.indices, firsts, own), np.insert(shares, firsts, 1), alike.width)
        found = best_products(lenders, found, _POOLED_FROM, _KEPT)
        likeness = found.with_values(np.ones(found.size)).to_scipy().multiply(alike.to_scipy())
        twins = np.asarray(likeness[found.row_numbers(), found.indices]) if found.size else found.values
        found = found.with_values(found.values * (1 - _TWIN_LOSS * np.minimum(twins / _TWIN, 1)))
    return found.with_values(found.values / (found.values + _HALF_SURE))


def borrowed(relations: Rows, alike: Floats) -> Rows:
    """Return one row for an item with no events: the mean relations of the items that are most `alike` to it."""
    lenders = np.flatnonzero(alike[: relations.height])
    lenders = lenders[np.argsort(-alike[lenders], kind="stable")[:_LENDERS]]
    lent = relations.take(lenders)
    items, places = np.unique(lent.indices, return_inverse=True)
    sums = np.bincount(places, lent.values * alike[lenders].repeat(lent.lengths))
    return Rows.of([0, len(items)], items, sums / _LENDERS, relations.width)
