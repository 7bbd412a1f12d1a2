"""What a request gets back, by number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.kernels.rows import starts_of
from corate.recommender.reasons.reasoner import Reasons

SOURCES = ("model", "popular", "attributes", "slot")
MODEL, POPULAR, ATTRIBUTES, SLOT = range(4)


class RankedList(NamedTuple):
    """The rows of one list for each of a request's `height` profiles, in order."""

    height: int
    rows: Ints  # whose list it is, as a row of the profiles
    ranks: Ints
    items: Ints
    scores: Floats
    sources: NDArray[np.uint8]  # places in SOURCES
    predicted: Doubles | None = None
    reasons: Reasons | None = None

    def bounds(self) -> Longs:
        """Return where each list starts, and where the last one ends."""
        return np.searchsorted(self.rows, np.arange(self.height + 1))

    @staticmethod
    def stack(parts: "list[RankedList]") -> "RankedList":
        if len(parts) == 1:
            return parts[0]
        firsts = starts_of(np.array([part.height for part in parts])).tolist()
        predicted = [part.predicted for part in parts if part.predicted is not None]
        reasons = [part.reasons for part in parts if part.reasons is not None]
        return RankedList(
            height=firsts[-1],
            rows=np.concatenate([part.rows + first for part, first in zip(parts, firsts, strict=False)]),
            ranks=np.concatenate([part.ranks for part in parts]),
            items=np.concatenate([part.items for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            sources=np.concatenate([part.sources for part in parts]),
            predicted=np.concatenate(predicted) if predicted else None,
            reasons=Reasons.stack(reasons) if reasons else None,
        )
