"""The relations that are shown: the items that most often share a basket with one, or follow it, beyond chance."""

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.events import Events
from corate.kernels.rows import Rows, joined_rows
from corate.kernels.signals.partners import Standard
from corate.models.auto.graph.families import family_partners
from corate.models.auto.graph.partners import Relation, partners_of, unpooled
from corate.models.auto.graph.tables import best_products

_KEPT = 48
_LEAST_LIFTS = {"together": 2.1, "after": 2.33}
_LEAST_POOLED_USERS = {"together": 7, "after": 6}
_PRIOR_USERS, _LIFT_WITHIN_FAMILY = 10.0, 5.0
_DOUBT_OF_STRANGERS = 1.15  # a pair whose families do not go together needs so much more lift
_FEW_STEPS, _LENDERS = 10, 5


def _standard(events: Events, relation: Relation, families: Ints | None) -> Standard:
    if families is None:
        return unpooled(_LEAST_LIFTS[relation], events.width)._replace(by_odds=True)
    supports, lifts, _ = family_partners(events, families, relation)
    count = supports.height
    within = Rows.of(np.arange(count + 1), np.arange(count), np.full(count, _LIFT_WITHIN_FAMILY), count)
    priors = joined_rows([supports.with_values(lifts), within], count)
    lift = _LEAST_LIFTS[relation]
    return Standard(lift, _DOUBT_OF_STRANGERS * lift, families, priors, _PRIOR_USERS, _LEAST_POOLED_USERS[relation])


def related(goals: Events, relation: Relation, families: Ints | None, alike: Rows) -> Rows:
    """Return how often each partner is there, as a share of the item's steps, most often first.

    An item that is too rare to have any takes the mean relations of those with the most `alike` attributes.
    """
    if not goals.size:
        return Rows.empty(goals.width, goals.width)
    found, _, steps = partners_of(goals, relation, _standard(goals, relation, families), _KEPT)
    found = found.with_values(np.minimum(found.values, 1))  # a partner may be in each of three later steps
    is_too_rare = (steps < _FEW_STEPS) & (found.lengths == 0)
    lenders = alike.keep(is_too_rare.repeat(alike.lengths) & (found.lengths[alike.indices] > 0))
    if not lenders.size:
        return found
    lenders = lenders.with_values(np.minimum(lenders.values, 1) / _LENDERS)
    return joined_rows([found, best_products(lenders, found, _LENDERS, _KEPT)], found.width)


def borrowed(relations: Rows, alike: Floats) -> Rows:
    """Return one row for an item with no events: the mean relations of the items that are most `alike` to it."""
    lenders = np.flatnonzero(alike[: relations.height])
    lenders = lenders[np.argsort(-alike[lenders], kind="stable")[:_LENDERS]]
    lent = relations.take(lenders)
    items, places = np.unique(lent.indices, return_inverse=True)
    sums = np.bincount(places, lent.values * alike[lenders].repeat(lent.lengths))
    return Rows.of([0, len(items)], items, sums / _LENDERS, relations.width)
