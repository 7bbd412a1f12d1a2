"""What a cart calls for, where the sales of that thing are spread over many like products."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.splits import goals_of
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph.families import family_partners
from corate.models.auto.signals.base import Feature, Known, Signal
from corate.models.state import require_indices, require_shape

_LEAST_LIFT = 2.0


@dataclass(frozen=True, eq=False)
class Families(Signal):
    name = "families"

    of_items: Ints
    partners: Rows  # families × families: the share of one's baskets that hold the other, less that of chance
    shares: Floats  # of each item in its family's recent sales

    def check(self, n_items: int) -> None:
        require_shape(self.of_items, (n_items + 1,), "families")
        require_shape(self.shares, (n_items + 1,), "families")
        require_shape(self.partners, (self.partners.width, self.partners.width), "families")
        require_indices(self.of_items, self.partners.height, "families")

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.families is None:
            return None
        events = known.events
        of_items = np.append(known.families, known.families.max() + 1)  # any unknown item is a family of its own
        goals = events if events.kinds is None else events.keep(goals_of(events))
        supports, lifts, _ = family_partners(goals, of_items, "together", _LEAST_LIFT)
        fading = 1 if known.ages is None else np.exp(-np.minimum(known.ages, 30))
        sales = known.item_sums(known.weights * fading)
        shares = sales / np.maximum(np.bincount(of_items, sales), 1e-30)[of_items]
        return cls(of_items, supports.with_values(supports.values * (1 - 1 / lifts)), shares.astype(np.float32))

    def features(self, encoding: Encoding) -> list[Feature]:
        return []

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return np.empty((candidates.size, 0), np.float32)
