"""All that a batch of lists is made from, by number."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from corate.arrays import Mask
from corate.data.interactions import Profiles
from corate.kernels.rows import Rows
from corate.recommender.request.query import Query


class Request(NamedTuple):
    """A list is wanted for each of the profiles."""

    profiles: Profiles
    query: Query
    allowed: Mask | None = None  # the items that any list may hold
    excluded: Rows | None = None  # for each profile
    candidates: Rows | None = None  # for each profile, the items to put in order; none of them is left out

    @property
    def height(self) -> int:
        return self.profiles.rows.height

    def slice(self, start: int, stop: int) -> "Request":
        if stop - start == self.height:
            return self
        return self._replace(
            profiles=self.profiles.slice(start, stop),
            excluded=None if self.excluded is None else self.excluded.slice(start, stop),
            candidates=None if self.candidates is None else self.candidates.slice(start, stop),
        )


def item_rows(lists: Sequence[Sequence[int]], width: int) -> Rows | None:
    """Return each list's item numbers without -1, or None if there are none."""
    known = [[item for item in each if 0 <= item < width] for each in lists]
    if not any(known):
        return None
    indptr = np.array([0, *accumulate(map(len, known))])
    items = np.fromiter(chain.from_iterable(known), np.int32)
    return Rows(indptr, items, np.ones(len(items), np.float32), width)
