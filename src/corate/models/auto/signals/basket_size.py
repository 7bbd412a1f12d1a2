"""Whether an item is taken in large baskets or in small ones."""

from typing import Self

import numpy as np

from corate.models.auto.known import Known, Means, Part
from corate.models.auto.signals.base import ItemSignal


def _log_sizes(part: Part) -> Means:
    sizes = np.diff(np.flatnonzero(part.events.step_starts()), append=part.events.size)
    return part.item_means(np.log(sizes).repeat(sizes))


class BasketSize(ItemSignal):
    name = "basket size"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.events.baskets is None:
            return None
        return cls.of({"mean log": known.total(_log_sizes).shrunk(2)})
