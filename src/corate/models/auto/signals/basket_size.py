"""Whether an item is taken in large baskets or in small ones."""

from typing import Self

import numpy as np

from corate.models.auto.signals.base import ItemSignal, Known


class BasketSize(ItemSignal):
    name = "basket size"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        events = known.events
        if events.baskets is None:
            return None
        sizes = np.diff(np.flatnonzero(events.step_starts()), append=events.size)
        return cls.of({"mean log": known.item_means(np.log(sizes).repeat(sizes), added=2)})
