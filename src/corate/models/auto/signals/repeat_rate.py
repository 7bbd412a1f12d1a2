"""How often, and how soon, people come back to an item."""

from typing import Self

import numpy as np

from corate.arrays import Doubles
from corate.models.auto.known import Known, Means, Part
from corate.models.auto.signals.base import ItemSignal, log_shares

_RECENT_UNITS = 0.7
_MOST_REPEATS = 100


def _repeats(part: Part) -> tuple[Means, Means]:
    """Return each item's share of users who come back, and their number of events."""
    sizes, firsts = part.pairs.sizes, part.pairs.firsts
    return part.item_means(sizes > 1, firsts), part.item_means(np.minimum(sizes, _MOST_REPEATS), firsts)


def _gaps_and_first_times(part: Part) -> tuple[Means, Doubles]:
    pairs, ages = part.pairs, part.ages
    assert ages is not None
    gaps = -np.diff(ages[pairs.order], prepend=np.float32(0))
    gaps[pairs.starts] = 0
    again, firsts = np.flatnonzero(gaps > 0), pairs.firsts
    lately = part.trusts[firsts] * np.exp(-ages[firsts] / _RECENT_UNITS)
    return part.item_means(np.log(gaps[again] + 0.01), pairs.order[again]), part.item_sums(lately, firsts)


class RepeatRate(ItemSignal):
    name = "repeat rate"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if not known.encoding.has_habits:
            return None
        repeaters, events_a_user = known.total(_repeats)
        columns = {
            "share of users": np.log(repeaters.shrunk(5) + 0.01),
            "events a user": np.log(events_a_user.shrunk(5)),
        }
        if known.ages is not None:
            gaps, first_times = known.total(_gaps_and_first_times)
            columns["gap"] = gaps.shrunk(3)
            columns["first times lately"] = log_shares(first_times, first_times.sum())
        return cls.of(columns)
