"""Which items share a basket or a stretch of a history, by how surprising that is."""

from typing import Any

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.events import Events
from corate.data.splits import goals_of
from corate.kernels.rows import Rows, for_kernel
from corate.kernels.signals import links as kernels
from corate.models.auto.graph.tables import best_of_rows, best_products, occurrences_of

_KEPT, _POOLED_FROM = 48, 24
_MOST_BORROWED = 2.0
_HALF_SURE = 20.0  # the G at which an association's strength is ½
# What an association loses between items that are as alike as an item and its nearest usually are.
_TWIN_LOSS, _TWIN = 0.7, 0.5
# Each reach in steps, with its doubted users and the G that is beyond chance.
# That one item came straight after another tells even once, but only if both are rare.
_STRETCHES = ((64, 1, 3.0), (1, 0, 6.0))


def _significant(events: Events, reach: int, doubted: int, others_met: np.ndarray) -> Rows:
    """Return G = c·ln(c / e) − (c − e), where c users had two items within `reach` steps and e would by chance.

    So many users as are `doubted` do not count. Chance goes by how many others each event meets,
    which is more in a large basket or a long history.
    """
    steps, occurrences = np.cumsum(events.step_starts(), dtype=np.int32), occurrences_of(events)
    indptr, items = for_kernel(events.indptr, np.int64), for_kernel(events.items, np.int32)
    meetings = np.bincount(items, others_met + 0.01, events.width)
    shares = (meetings / meetings.sum()).astype(np.float32)

    def fill(start: int, stop: int, chosen: Ints, values: Floats, *scratch: Any) -> None:
        kernels.associate(indptr, items, steps, occurrences, reach, doubted, shares, start, chosen, values, *scratch)

    return best_of_rows(fill, np.diff(occurrences.indptr), _KEPT, lambda: (np.zeros(events.width, np.int32),))


def in_histories(events: Events, ordered: bool) -> Rows:
    """Return G for the items that are near each other in more users' histories than chance explains."""
    places = np.arange(events.size) - events.indptr[:-1].repeat(events.lengths)
    to_come = events.lengths.repeat(events.lengths) - 1 - places
    total = Rows.empty(events.width, events.width).to_scipy()
    for reach, doubted, beyond_chance in _STRETCHES if ordered else _STRETCHES[:1]:
        others_met = np.minimum(places, reach) + np.minimum(to_come, reach)
        found = _significant(events, reach, doubted, others_met)
        total += found.keep(found.values >= beyond_chance).to_scipy()
    return Rows.of(total.indptr, total.indices, total.data, events.width)


def in_baskets(events: Events, alike: Rows) -> Rows:
    """Return strengths from 0 to 1, best first. An item also borrows the associations of those with like attributes.

    That is how a rare brand of spaghetti brings sauce. A twin of the item counts less, as it is mostly a substitute.
    """
    goals = events if events.kinds is None else events.keep(goals_of(events))
    if not goals.size:
        return Rows.empty(events.width, events.width)
    baskets = np.cumsum(goals.step_starts())
    found = _significant(goals, reach=0, doubted=1, others_met=np.bincount(baskets)[baskets] - 1)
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
