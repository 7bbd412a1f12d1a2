"""How often, and how soon, people come back to an item."""

from typing import Self

import numpy as np

from corate.models.auto.signals.base import ItemSignal, Known, log_shares

_RECENT_UNITS = 0.7
_MOST_REPEATS = 100


class RepeatRate(ItemSignal):
    name = "repeat rate"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if not known.encoding.has_habits:
            return None
        pairs, ages = known.pairs, known.ages
        events_a_user = np.minimum(pairs.sizes, _MOST_REPEATS)
        columns = {
            "share of users": np.log(known.item_means(pairs.sizes > 1, 5, pairs.firsts) + 0.01),
            "events a user": np.log(known.item_means(events_a_user, 5, pairs.firsts)),
        }
        if ages is not None:
            gaps = -np.diff(ages[pairs.order], prepend=np.float32(0))
            gaps[pairs.starts] = 0
            again = np.flatnonzero(gaps > 0)
            columns["gap"] = known.item_means(np.log(gaps[again] + 0.01), 3, pairs.order[again])
            first_times = known.item_sums((known.trusts * np.exp(-ages / _RECENT_UNITS))[pairs.firsts], pairs.firsts)
            columns["first times lately"] = log_shares(first_times, first_times.sum())
        return cls.of(columns)
