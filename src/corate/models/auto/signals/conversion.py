"""How many events of each class an item has, and how often its users go on to a goal."""

from typing import Self

import numpy as np

from corate.models.auto.encoding import GOAL
from corate.models.auto.signals.base import ItemSignal, Known

_CLASS_NAMES = ("goals", "interest", "other interest", "against")


class Conversion(ItemSignal):
    name = "conversion"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        events = known.events
        if events.kinds is None or known.scale.kind == "ratings":
            return None
        shares = known.trusts / known.repeats  # so that each user counts once for an item
        counts = [known.item_sums(shares * (known.classes == each)) for each in range(len(_CLASS_NAMES))]
        per_million = 1e6 / known.audiences.sum()
        columns = {name: np.log1p(count * per_million) for name, count in zip(_CLASS_NAMES, counts, strict=True)}
        usual_rate = (counts[GOAL].sum() + 1) / known.audiences.sum()
        for added in (3, 20):
            rates = (counts[GOAL] + added * usual_rate) / (known.audiences + added)
            columns[f"rate with {added} more users"] = np.log(rates)
        return cls.of(columns)
