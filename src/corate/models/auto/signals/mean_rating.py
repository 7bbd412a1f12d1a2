"""How well an item is rated."""

from typing import Self

import numpy as np

from corate.models.auto.known import Known, Means, Part
from corate.models.auto.signals.base import ItemSignal


def _ratings(part: Part) -> Means:
    assert part.events.values is not None
    return part.item_means(np.nan_to_num(part.events.values, nan=part.scale.mean))


class MeanRating(ItemSignal):
    name = "mean rating"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.scale.kind != "ratings" or known.events.values is None:
            return None
        return cls.of({"mean": known.total(_ratings).shrunk(5)})
