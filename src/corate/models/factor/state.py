"""What `factor` saves."""

from dataclasses import dataclass, replace

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.kernels.linear.factor import LEADING, FeatureMap, table_width
from corate.kernels.products import LINE, whole_lines
from corate.models.state import Lazy, State, require, require_indices, require_shape

RANKING_DIRECTIONS = 32


@dataclass(frozen=True, eq=False)
class FactorState(State):
    """The items' posteriors and places, and the users' prior. Ratings are in standard units."""

    counts: Longs
    strengths: Floats  # of the directions of who rated what
    features: FeatureMap
    table: Floats
    factors: Floats  # of each item, then of an item that nobody has rated
    centre: Floats  # the factors of the average rating's item
    leverage: Floats
    places: Floats  # unit vectors in who rated what, then in taste; the last row is 0
    regression: Floats
    precision: Floats
    newcomer: Floats
    noise: float
    sweeps: int
    neighbor_weight: Lazy[float]  # lists do not need it
    # The row of `table`, `places` and the directions for each row of `factors`, if rare items share one.
    slots: Ints | None = None
    neighbor_damping: float = 1.5  # added to the neighbours' total weight, so that a few weak ones say little
    ranking_directions: int = RANKING_DIRECTIONS
    quality: float = 0.2  # what one standard deviation of predicted rating adds to the most popular item's score
    few_ratings: float = 10  # an item with n ratings has its similarities scaled by √(n / (n + few_ratings))

    def check(self, n_items: int) -> None:
        rank, width = len(self.centre), self.features.directions.shape[1]
        require(width % LINE == 0 and len(self.strengths) % LINE == 0, "directions")
        require(self.ranking_directions in range(LINE, width + 1, LINE), "ranking_directions")
        height = n_items if self.slots is None else len(self.table)
        if self.slots is not None:
            require_shape(self.slots, (n_items + 1,), "slots")
            require_indices(self.slots, height, "slots")
        n_places = n_items + 1 if self.slots is None else height
        for name, part, shape in (
            ("counts", self.counts, (n_items,)),
            ("directions", self.features.directions, (height, width)),
            ("table", self.table, (height, table_width(rank))),
            ("factors", self.factors, (n_items + 1, rank)),
            ("places", self.places, (n_places, len(self.strengths) + whole_lines(rank))),
            ("regression", self.regression, (LEADING + width, whole_lines(rank))),
            ("precision", self.precision, (rank * (rank + 1) // 2,)),
            ("newcomer", self.newcomer, (rank,)),
        ):
            require_shape(part, shape, name)

    def with_rare_items_pooled(self, fewest: int) -> "FactorState":
        """Give the items with fewer ratings one slot: their mean posterior, and no place. Each keeps its factors."""
        own = self.counts >= fewest
        if own.all():
            return self
        slots = np.append(np.where(own, np.cumsum(own) - 1, own.sum()), own.sum()).astype(np.int32)
        pooled = self.table.mean(axis=0, dtype=np.float64, where=~own[:, None]).astype(np.float32)
        return replace(
            self,
            features=self.features._replace(directions=np.pad(self.features.directions[own], ((0, 1), (0, 0)))),
            table=np.vstack([self.table[own], pooled]),
            places=self.places[np.append(own, True)],
            slots=slots,
        )
