"""The user's own events with a candidate: how many, how lately and how far apart."""

from typing import Self

import numpy as np

from corate.arrays import Floats
from corate.kernels.signals.features import add_habits
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal

_HABITS = (
    "count",
    "time since the first",
    "steps since the first",
    "time since the last",
    "steps since the last",
    "last gap",
    "mean gap",
    "rate",
    "faded count",
    "any",
    "several",
)


class Habits(Signal):
    name = "habits"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        return cls() if known.encoding.has_habits else None

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature(name) for name in (*encoding.weighting_names, *_HABITS)]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        n_weightings = batch.histories.weights.shape[1]
        features = np.zeros((candidates.size, n_weightings + len(_HABITS)), np.float32)
        add_habits(batch.histories, candidates.items, batch.scratch.places, features)
        return features
