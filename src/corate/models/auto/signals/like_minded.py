"""Whether those who lately chose an item have tastes like this user's. It is live, so it knows items that are new."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.clock import latest_of_each
from corate.data.events import Events
from corate.data.interactions import Interactions
from corate.data.later import EARLIER_EVENTS
from corate.kernels.products import multiply
from corate.kernels.rows import Rows, for_kernel, starts_of
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph.tables import slots_of_common
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal
from corate.models.live.counts import FadingCounts
from corate.models.live.traffic import Traffic
from corate.models.shards import Local
from corate.models.spectral import damping, spectrum
from corate.models.state import require, require_indices, require_shape

_RANK, _LEADING = 32, 8
_NAMED = 3  # so many directions are features by themselves
_PRIOR_USERS = (3, 20)
_SPREAD = np.float32(10)  # the ranker takes a feature that varies by less than 0.05 for noise


def _of_length_one(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))


def _in_slots(events: Events, slots: Ints, n_slots: int) -> Events:
    """Keep the events that are not against their item, with slots for items. Rare and later items share slot 0."""
    liked = events.keep(~events.has_role("against")) if events.kinds is not None else events
    return Events(liked.indptr, slots.take(liked.items, mode="clip"), n_slots)


@dataclass(frozen=True, eq=False)
class LikeMinded(Signal):
    """A user's taste is the direction of their items in a truncated SVD of the log, less the usual direction."""

    name = "like-minded"

    slots: Ints  # each item's row of `directions`, of which row 0 is zeros
    directions: Floats
    usual: Floats
    sums: FadingCounts  # for each item, of its users and then of their tastes

    def check(self, n_items: int) -> None:
        require_shape(self.slots, (n_items + 1,), "slots")
        require_indices(self.slots, len(self.directions), "slots")
        require(self.directions.shape[1:] == self.usual.shape == (len(self.sums.lifetimes) - 1,), self.name)

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.encoding.impression_norms is None or known.traffic is None:
            return None
        slots = slots_of_common(known.audiences)
        events = _in_slots(known.events, slots, int(slots.max()) + 1)
        rows = events.keep(events.items > 0).aggregate("events")
        directions = np.zeros((rows.width, _RANK), np.float32)
        if rows.size:
            found = spectrum(Local(Interactions(rows, known.scale)), _RANK + 1, known.seed)
            directions[1:] = (found.directions * damping(found.counts))[1:, 1:]  # the first is popularity
        tastes = _of_length_one(multiply(rows, directions, pattern=True))
        usual = (rows.lengths @ tastes / max(rows.size, 1)).astype(np.float32)
        empty = cls(slots, directions, usual, FadingCounts(known.encoding.lifetimes[[-1] * (_RANK + 1)]))
        return empty.update(known.traffic, known.encoding.in_counts(known.events, known.scale))

    def _tastes(self, histories: Events) -> Floats:
        """Return histories × rank. One with no common item has zeros."""
        rows = _in_slots(latest_of_each(histories, EARLIER_EVENTS), self.slots, len(self.directions)).aggregate(
            "events"
        )
        tastes = _of_length_one(multiply(rows, self.directions, pattern=True))
        return _of_length_one(tastes - self.usual * tastes.any(axis=1, keepdims=True))

    def update(self, traffic: Traffic, worth: Floats) -> Self:
        events, positions = traffic.events, traffic.positions
        users, user_places = np.unique(events.indptr.searchsorted(positions, "right") - 1, return_inverse=True)
        stops = np.zeros(len(users), np.int64)
        np.maximum.at(stops, user_places, positions + 1)  # in a replay, the log goes on past the traffic
        tastes = self._tastes(events.spans(events.indptr[users], stops))

        items, item_places = np.unique(traffic.items, return_inverse=True)
        order = np.argsort(item_places, kind="stable")
        amounts = traffic.amounts(self.sums.lifetimes[:1])[:, 0] * worth[positions]
        choosers = Rows.of(starts_of(np.bincount(item_places)), user_places[order], amounts[order], len(users))
        sums = multiply(choosers, for_kernel(np.column_stack([np.ones(len(users)), tastes]), np.float32))
        return replace(self, sums=self.sums.added(0, items, sums, traffic.elapsed))

    def features(self, encoding: Encoding) -> list[Feature]:
        means = [Feature(f"with {users} more users", is_loose=True) for users in _PRIOR_USERS]
        own = [Feature(f"{whose} direction {number}") for whose in ("item's", "user's") for number in range(_NAMED)]
        return [*means, Feature("in the leading directions"), *own]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        assert batch.profiles.events is not None
        sums = self.sums.of_candidates(candidates.items, batch.scratch.places)
        tastes = candidates.of_histories(self._tastes(batch.profiles.events))
        quick_means, slow_means = (sums[:, 1:] / (sums[:, :1] + prior) for prior in _PRIOR_USERS)
        products = quick_means * tastes
        likenesses = [products.sum(axis=1), (slow_means * tastes).sum(axis=1), products[:, :_LEADING].sum(axis=1)]
        return np.column_stack([*likenesses, quick_means[:, :_NAMED], tastes[:, :_NAMED]]) * _SPREAD
