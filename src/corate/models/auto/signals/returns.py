"""A rule against items that are often returned or disliked."""

from typing import Self

import numpy as np

from corate.arrays import Doubles
from corate.models.auto.known import Known, Part
from corate.models.auto.signals.base import ItemFactor


def _goals_and_decisions(part: Part) -> tuple[Doubles, Doubles]:
    decided = ~part.events.has_role("interest")
    shares = 1 / part.repeats[decided]  # so that each user counts once for an item
    is_goal = part.events.has_role("goal")[decided]
    return part.item_sums(shares * is_goal, decided), part.item_sums(shares, decided)


class Returns(ItemFactor):
    """The factor is min(1, the item's share of goals among its goals and returns / that of all items)²."""

    name = "returns"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if all(kind.role != "against" for kind in known.events.vocabulary):
            return None
        goals, totals = known.total(_goals_and_decisions)
        usual = goals.sum() / max(totals.sum(), 1)
        if not 0 < usual < 1:
            return None
        kept = (goals + 2 * usual) / (totals + 2)
        return cls((np.minimum(kept / usual, 1) ** 2).astype(np.float32))
