"""How many events of each class an item has, and how often its users go on to a goal."""

from typing import Self

import numpy as np

from corate.arrays import Doubles
from corate.models.auto.encoding import GOAL
from corate.models.auto.known import Known, Part
from corate.models.auto.signals.base import ItemSignal

_CLASS_NAMES = ("goals", "interest", "other interest", "against")


def _users_by_class(part: Part) -> tuple[Doubles, ...]:
    shares = part.trusts / part.repeats  # so that each user counts once for an item
    return tuple(part.item_sums(shares * (part.classes == each)) for each in range(len(_CLASS_NAMES)))


class Conversion(ItemSignal):
    name = "conversion"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.events.kinds is None or known.scale.kind == "ratings":
            return None
        counts = known.total(_users_by_class)
        per_million = 1e6 / known.audiences.sum()
        columns = {name: np.log1p(count * per_million) for name, count in zip(_CLASS_NAMES, counts, strict=True)}
        usual_rate = (counts[GOAL].sum() + 1) / known.audiences.sum()
        for added in (3, 20):
            rates = (counts[GOAL] + added * usual_rate) / (known.audiences + added)
            columns[f"rate with {added} more users"] = np.log(rates)
        return cls.of(columns)
