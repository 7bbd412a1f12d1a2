"""A rule against items that are often returned or disliked."""

from typing import Self

import numpy as np

from corate.models.auto.signals.base import ItemFactor, Known


class Returns(ItemFactor):
    """The factor is min(1, the item's share of goals among its goals and returns / that of all items)²."""

    name = "returns"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        events = known.events
        if events.kinds is None:
            return None
        decided = ~events.has_role("interest")
        shares = 1 / known.repeats[decided]  # so that each user counts once for an item
        goals = known.item_sums(shares * events.has_role("goal")[decided], decided)
        totals = known.item_sums(shares, decided)
        usual = goals.sum() / max(totals.sum(), 1)
        if not 0 < usual < 1:
            return None
        kept = (goals + 2 * usual) / (totals + 2)
        return cls((np.minimum(kept / usual, 1) ** 2).astype(np.float32))
