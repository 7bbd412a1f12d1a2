"""Counting which items share a step with one, or follow it, and keeping those that the evidence bears out."""

from typing import Any, Literal, NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.data.events import Events
from corate.kernels.rows import Rows, for_kernel
from corate.kernels.signals.links import Occurrences
from corate.kernels.signals.partners import Standard, Tally, Windows, frequent_partners
from corate.models.auto.graph.tables import best_of_rows, occurrences_of

Relation = Literal["together", "after"]

_STEPS_AHEAD = {"together": (0, 0), "after": (1, 3)}


class Partners(NamedTuple):
    supports: Rows  # how often a partner is there, for each step that holds the row's item; most often first
    lifts: Floats  # of each entry: its support over what chance would give
    steps: Longs  # how many hold each item


def unpooled(least_lift: float, width: int) -> Standard:
    """Return the standard by which each pair stands alone."""
    return Standard(least_lift, least_lift, np.zeros(width, np.int32), Rows.empty(1, 1), 0.0, least_users=0)


def _steps_with_each(occurrences: Occurrences, steps: Ints) -> Longs:
    """Count the steps that hold each item. Its occurrences are in order, so those of one step are neighbours."""
    own_steps = steps[occurrences.positions]
    repeats = np.flatnonzero(own_steps[1:] == own_steps[:-1])
    items = occurrences.indptr.searchsorted([repeats, repeats + 1], "right") - 1
    counts = np.diff(occurrences.indptr)
    return counts - np.bincount(items[0, items[0] == items[1]], minlength=len(counts))


def partners_of(events: Events, relation: Relation, standard: Standard, keep: int) -> Partners:
    steps = np.cumsum(events.step_starts(), dtype=np.int32)
    occurrences = occurrences_of(events)
    item_steps = _steps_with_each(occurrences, steps)
    shares = (item_steps / max(item_steps.sum(), 1)).astype(np.float32)
    indptr, items = for_kernel(events.indptr, np.int64), for_kernel(events.items, np.int32)
    windows = Windows(indptr, items, steps, occurrences, *_STEPS_AHEAD[relation], shares)
    window_sizes = np.zeros(events.width, np.float32)

    def fill(start: int, stop: int, chosen: Ints, values: Floats, *scratch: Any) -> None:
        frequent_partners(windows, standard, window_sizes, start, chosen, values, *scratch)

    supports = best_of_rows(fill, item_steps, keep, lambda: (Tally.of(events.width),))
    by_chance = window_sizes.repeat(supports.lengths) * shares[supports.indices]
    return Partners(supports, supports.values / by_chance, item_steps)
