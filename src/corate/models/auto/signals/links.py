"""How closely a candidate is tied to a history: each weighting of the history times each kind of link."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from corate.arrays import Floats, Ints
from corate.kernels.rows import Rows, starts_of
from corate.kernels.signals.candidates import OWN
from corate.kernels.signals.features import HOPS, RANK, SCORERS, LinkTables, add_links
from corate.kernels.signals.history import WeightedHistories
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph.links import CHANNEL_NAMES, ItemGraph, learn_graph
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal
from corate.models.state import require_shape

_LAST_STEP = 1  # the weighting that is nearly all the last basket
_WITH_LAST_BASKET = _LAST_STEP * SCORERS + HOPS  # already tested against chance, so even a small log may trust it


@dataclass(frozen=True, eq=False)
class Links(Signal):
    name = "links"

    graph: ItemGraph
    alike: Rows  # each item's nearest by attributes
    has_baskets: bool
    cart_loss: float = 0.8  # the share of its score that an item loses if it has no tie to a cart of one
    sure_together: float = 0.3  # the strength of a tie that loses nothing

    def check(self, n_items: int) -> None:
        require_shape(self.alike, (n_items + 1, n_items + 1), "alike")

    @classmethod
    def fit(cls, known: Known) -> Self:
        return cls(learn_graph(known), known.alike, known.encoding.has_baskets)

    def features(self, encoding: Encoding) -> list[Feature]:
        scorers = (*CHANNEL_NAMES, "hops", "attributes", "low rank")
        found = [Feature(f"{name}: {scorer}", is_sum=True) for name in encoding.weighting_names for scorer in scorers]
        if encoding.has_baskets:
            found[_WITH_LAST_BASKET] = found[_WITH_LAST_BASKET]._replace(cart_weight=1)
        return found

    @cached_property
    def _tables(self) -> LinkTables:
        graph = self.graph
        return LinkTables(
            links=graph.strongest,
            codes=graph.codes,
            levels=graph.levels,
            hops=graph.hops,
            alike=self.alike,
            slots=graph.slots,
            from_item=graph.from_item,
            to_item=graph.to_item,
        )

    def sums(self, histories: WeightedHistories, items: Rows, places: Ints) -> Floats:
        """Return items × (weightings × scorers)."""
        n_weightings = histories.weights.shape[1]
        weights = np.empty(n_weightings, np.float32)
        points = np.empty((n_weightings + 1, RANK), np.float32)
        sums = np.zeros((items.size, n_weightings * SCORERS), np.float32)
        slots = self.graph.slots.take(items.indices, mode="clip")
        add_links(histories, self._tables, items, slots, places, weights, points, sums)
        return sums

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return self.sums(batch.histories, candidates.items, batch.scratch.places)

    def factors(self, batch: Batch, candidates: Candidates, features: Floats) -> Floats | None:
        """For a cart, lower what everyone buys: items that neither go with the cart's nor are the user's own.

        They lose cart_loss / the cart's size, since a large cart is a weekly shop, which does need staples.
        """
        if not (batch.profiles.cart and self.has_baskets):
            return None
        histories = batch.histories
        together = np.clip(features[:, _WITH_LAST_BASKET] / self.sure_together, 0, 1)
        ties = np.where(candidates.parts[:, OWN] > 0, 1, together)
        in_carts_before = starts_of(histories.steps_back == 0)
        sizes = in_carts_before[histories.stops] - in_carts_before[histories.starts]
        losses = candidates.of_histories(self.cart_loss / np.maximum(sizes, 1))
        return (1 - losses * (1 - ties)).astype(np.float32)
