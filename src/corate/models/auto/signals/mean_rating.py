"""How well an item is rated."""

from typing import Self

import numpy as np

from corate.models.auto.signals.base import ItemSignal, Known


class MeanRating(ItemSignal):
    name = "mean rating"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.scale.kind != "ratings" or known.events.values is None:
            return None
        ratings = np.nan_to_num(known.events.values, nan=known.scale.mean)
        return cls.of({"mean": known.item_means(ratings, added=5)})
