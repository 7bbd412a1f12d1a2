"""How the user is expected to rate a candidate. An expected dislike also fades its score."""

from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.kernels.linear import lowrank
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal


class PredictedRating(Signal):
    name = "predicted rating"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        return cls() if known.scale.kind == "ratings" else None

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature("above the liked level")]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        """The margin is in standard deviations. An item that the fit did not know is at the liked level."""
        linear, items = batch.linear, candidates.items
        margins = np.zeros((candidates.size, 1), np.float32)
        if linear.rating_gate.active:
            is_known = items.indices < linear.n_items
            users = linear.rating_gate.users(batch.profiles.of_first_items(linear.n_items))
            ratings = linear.rating_gate.ratings(users, items.row_numbers()[is_known], items.indices[is_known])
            margins[is_known, 0] = (ratings - linear.gate.like) * linear.gate.per_spread
        return margins

    def factors(self, batch: Batch, candidates: Candidates, features: Floats) -> Floats | None:
        if not batch.linear.rating_gate.active:
            return None
        gate = batch.linear.gate
        ratings = features[:, 0] / gate.per_spread + gate.like
        return lowrank.gated(gate._replace(slope=np.float32(0)), ratings)
