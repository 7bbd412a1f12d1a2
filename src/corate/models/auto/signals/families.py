"""What a cart calls for, where the sales of that thing are spread over many like products."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.interactions import among, entry_keys, pair_keys, rows_of_keys
from corate.data.splits import goals_of
from corate.kernels.products import sparse_product
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph.families import family_partners
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal
from corate.models.state import require_indices, require_shape

_LEAST_LIFT = 2.0
_LEAST_CALL = 0.25
_STILL_TO_COME = 2 / 3  # of a usual basket, given a short cart
_SPREAD = 0.2  # a best seller's share of its family, at most
_FEWEST, _MOST = 2, 5  # families in a recipe; a lone item has its own partners, and a larger cart is a weekly shop


@dataclass(frozen=True, eq=False)
class Families(Signal):
    name = "families"

    of_items: Ints
    partners: Rows  # families × families: the share of one's baskets that hold the other, less that of chance
    shares: Floats  # of each item in its family's recent sales
    basket_size: float = 9.0  # the mean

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
        partners = supports.with_values(supports.values * (1 - 1 / lifts))
        baskets = int(np.count_nonzero(goals.step_starts()))
        basket_size = goals.size / max(baskets, 1)
        return cls(of_items, partners, shares.astype(np.float32), basket_size)

    def features(self, encoding: Encoding) -> list[Feature]:
        return []

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return np.empty((candidates.size, 0), np.float32)

    @cached_property
    def _leaders(self) -> Ints:
        """The best seller of each family."""
        order = np.lexsort((-self.shares, self.of_items))
        return order[self.of_items[order].searchsorted(np.arange(self.partners.height))].astype(np.int32)

    def _calls(self, batch: Batch) -> Rows:
        """Return carts × best sellers, with at most one in a row: that of the family with the largest Σ `partners`.

        A family that the history already holds is left out, since the user has a brand of their own.
        """
        histories, height, width = batch.histories, batch.height, self.partners.width
        rows = np.arange(height).repeat(histories.stops - histories.starts)
        held = pair_keys(rows, self.of_items[histories.fitted_items])
        in_carts = np.unique(held[histories.steps_back == 0])
        carts = rows_of_keys(in_carts, np.ones(len(in_carts)), height, width)
        calls = sparse_product(carts, self.partners)
        is_spread = self.shares[self._leaders[calls.indices]] <= _SPREAD
        calls = calls.keep((calls.values >= _LEAST_CALL) & is_spread & ~among(entry_keys(calls), held))
        order = np.lexsort((calls.indices, -calls.values, calls.row_numbers()))
        is_loudest = np.zeros(calls.size, bool)
        is_loudest[order[calls.places() == 0]] = True
        is_recipe = (carts.lengths >= _FEWEST) & (carts.lengths <= _MOST)
        calls = calls.keep(is_loudest & is_recipe.repeat(calls.lengths))
        return Rows(calls.indptr, self._leaders[calls.indices], calls.values, batch.n_items)

    def propose(self, batch: Batch) -> list[Rows]:
        return [self._calls(batch)] if batch.profiles.cart else []

    def least_scores(self, batch: Batch, candidates: Candidates) -> Floats:
        """A best seller that a cart calls for stands for its whole family, whatever the ranker makes of it alone.

        A call is a chance, and a score is a share of the items that are still to come.
        """
        calls = batch.values_at(self._calls(batch), candidates.items)
        return calls / np.float32(max(_STILL_TO_COME * self.basket_size, 1))
