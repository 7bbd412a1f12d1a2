"""How well known an item was at the fit, and how well known a history's items are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Mask
from corate.kernels.signals.history import average_items
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known, Means, Part
from corate.models.auto.signals.base import Feature, Signal, log_shares
from corate.models.state import require_order, require_shape

_RECENT_UNITS = 0.7
_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class _Oldest:
    """The age of each item's first event."""

    ages: Floats

    def __add__(self, other: "_Oldest") -> "_Oldest":
        return _Oldest(np.maximum(self.ages, other.ages))


def _recent_and_oldest(part: Part) -> tuple[Doubles, _Oldest]:
    assert part.ages is not None
    oldest = np.zeros(part.events.width, np.float32)
    np.maximum.at(oldest, part.events.items, part.ages)
    return part.item_sums(part.weights * np.exp(-np.minimum(part.ages / _RECENT_UNITS, 30))), _Oldest(oldest)


def _weights_and_activity(part: Part) -> tuple[Doubles, Means]:
    lengths = part.events.lengths
    log_lengths = np.log(np.maximum(lengths, 1), dtype=np.float32)
    return part.item_sums(part.weights), part.item_means(log_lengths.repeat(lengths))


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
        if known.ages is None:
            recent, activity = known.total(_weights_and_activity)
            third = activity.shrunk(2)
        else:
            recent, oldest = known.total(_recent_and_oldest)
            third = np.log(oldest.ages + 0.02)
        users = np.log((known.audiences + 1) / known.events.size * 1e5)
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
