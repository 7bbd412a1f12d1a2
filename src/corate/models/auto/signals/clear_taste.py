"""A rule for `for-you`: a few liked items that are much alike count for more than a passing hit."""

from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.kernels.products import multiply
from corate.kernels.rows import Rows
from corate.kernels.signals.candidates import LINEAR
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal

_VAGUE, _CLEAR = 0.3, 0.45  # mean cosines
_FEW_LIKES = 10  # from twice as many on, the ranker alone weighs the taste
_POWER, _FLOOR = 3.0, 0.1
_NEUTRAL = 0.5  # better matches gain, so that `explain` credits the history for them


def _clarities(batch: Batch) -> np.ndarray:
    """Return how clear each history's taste is, from 0 to 1, by the mean cosine between its liked items."""
    linear = batch.linear
    rows = batch.profiles.of_first_items(linear.n_items).rows
    liked = rows.keep(linear.rating_gate.scale.liked(rows.values))
    counts, directions = liked.lengths, linear.directions
    brevities = np.clip(2 - counts / _FEW_LIKES, 0, 1)
    places = Rows.of(liked.indptr, linear.tastes.places[liked.indices], np.ones(liked.size), len(directions))
    places = places.keep((places.indices < len(directions)) & (brevities > 0).repeat(counts))
    all_products = np.square(multiply(places, directions)).sum(axis=1)
    own_products = np.bincount(places.row_numbers(), np.square(directions[places.indices]).sum(axis=1), batch.height)
    cosines = (all_products - own_products) / np.maximum(counts * (counts - 1), 1)
    return brevities * np.clip((cosines - _VAGUE) / (_CLEAR - _VAGUE), 0, 1)


class ClearTaste(Signal):
    name = "clear taste"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        return cls() if known.scale.kind == "ratings" and known.meter is not None else None

    def features(self, encoding: Encoding) -> list[Feature]:
        return []

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return np.empty((candidates.size, 0), np.float32)

    def factors(self, batch: Batch, candidates: Candidates, features: Floats) -> Floats | None:
        """Return (the linear score, as a share of half the history's best) ^ (3 × clarity)."""
        if batch.profiles.mode != "for-you" or not (clarities := _clarities(batch)).any():
            return None
        shares = np.maximum(candidates.parts[:, LINEAR], _FLOOR) / _NEUTRAL
        return (shares ** candidates.of_histories(_POWER * clarities)).astype(np.float32)
