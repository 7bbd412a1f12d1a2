"""How well known an item was at the fit, and how well known a history's items are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corate.arrays import Floats, Ints, Mask
from corate.kernels.signals.history import average_items
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.signals.base import Feature, Known, Signal, log_shares
from corate.models.state import require_order, require_shape

_RECENT_UNITS = 0.7
_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Audience(Signal):
    name = "audience"

    values: Floats  # items × features
    has_events: Mask
    popularity: Floats  # lately, as a share of the greatest
    order: Ints  # the log's own items, by falling popularity

    def check(self, n_items: int) -> None:
        require_shape(self.values, (n_items + 1, _COLUMNS), "audience")
        require_shape(self.has_events, (n_items + 1,), "audience")
        require_shape(self.popularity, (n_items + 1,), "popularity")
        require_order(self.order, n_items)

    @classmethod
    def fit(cls, known: Known) -> Self:
        events, ages = known.events, known.ages
        if ages is None:
            recent = known.item_sums(known.weights)
            log_lengths = np.log(np.maximum(events.lengths, 1), dtype=np.float32)
            third = known.item_means(log_lengths.repeat(events.lengths), added=2)
        else:
            recent = known.item_sums(known.weights * np.exp(-np.minimum(ages / _RECENT_UNITS, 30)))
            oldest = np.zeros(events.width, np.float32)
            np.maximum.at(oldest, events.items, ages)
            third = np.log(oldest + 0.02)
        users = np.log((known.audiences + 1) / events.size * 1e5)
        values = np.column_stack([users, log_shares(recent, recent.sum()), third]).astype(np.float32)
        popularity = (recent / (recent.max() + 1e-20) + 1e-6).astype(np.float32)
        order = np.argsort(-popularity[:-1], kind="stable").astype(np.int32)
        return cls(values, known.audiences > 0, popularity, order)

    def features(self, encoding: Encoding) -> list[Feature]:
        names = ("users", "lately", "age" if encoding.unit else "activity of its users")
        own = [Feature(name, is_loose=name == "lately") for name in names]
        return own + [Feature(f"{name} in the {part}") for part in ("history", "last steps") for name in names]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        means = np.zeros((batch.height, 2 * _COLUMNS), np.float32)
        average_items(batch.histories, self.values, means)
        own = self.values.take(candidates.fitted_items, axis=0)
        return np.concatenate([own, candidates.of_histories(means)], axis=1)
