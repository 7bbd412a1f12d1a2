"""Top-N lists for profiles, by number: the list contract, for every model."""

from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Mask
from corate.data.feedback import Profiles
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.kernels.topn import Top, top_n
from corate.models.base import Fitted, Scores
from corate.models.popular import FittedPopular
from corate.recommender.diversity import Diversifier

MOST_N = 2**31 - 1
# A wide catalogue needs several profiles to repay each pass over it.
_BATCH_SCORES, _FEW_PROFILES, _MOST_SCORES = 1 << 21, 64, 1 << 22
_BATCH_PLACES = 1 << 15
_BATCH_ENTRIES = 3 << 16
_FEW_PLACES = 2000


def checked_n(n: Any) -> int:
    if (type(n) is not int and (isinstance(n, bool) or not isinstance(n, Integral))) or not 1 <= int(n) <= MOST_N:
        raise CorateError(f"n must be a whole number from 1 to {MOST_N:,}, not {n!r}.")
    return int(n)


class Listed(NamedTuple):
    """The rows of some lists, in order."""

    rows: Ints  # whose list it is, as a row of the profiles
    ranks: Ints
    items: Ints
    scores: Floats
    evidence: Floats  # its sign says whether the model is for the item or against it

    @property
    def popular(self) -> Mask:
        """The rows chosen by popularity, not by the model."""
        return self.evidence == 0

    @property
    def against(self) -> Mask:
        return self.evidence < 0


class Lister:
    """Makes lists under one set of options."""

    def __init__(
        self,
        fitted: Fitted[Any],
        popular: FittedPopular,
        n: int,
        allowed: Mask | None = None,
        include_seen: bool = False,
        diversity: float = 0.0,
        diversifier: Diversifier | None = None,
    ) -> None:
        if diversity != 0 and (not isinstance(diversity, Real) or not 0 <= diversity <= 1):
            raise CorateError(f"diversity must be from 0 to 1, not {diversity!r}.")
        self._fitted, self._popular, self._allowed, self._include_seen = fitted, popular, allowed, include_seen
        self._n = min(checked_n(n), fitted.data.n_items)
        self._diversity, self._diversifier = diversity, diversifier if diversity else None
        self._top_up = self._among_allowed(popular.order)

    def _among_allowed(self, order: Ints) -> Ints:
        return order if self._allowed is None else order[self._allowed[order]]

    def batches(self, profiles: Profiles) -> list[pool.Block]:
        """Cut profiles into batches of bounded memory."""
        if profiles.rows.height <= 1:
            return [(0, profiles.rows.height)]
        width = self._fitted.dense_width
        if width:
            pool.expect_large_blocks()
        share = max(min(width / _BATCH_SCORES, 1 / _FEW_PROFILES), width / _MOST_SCORES, self._depth / _BATCH_PLACES)
        load = np.arange(profiles.rows.height + 1) * share + profiles.rows.indptr / _BATCH_ENTRIES
        return pool.balanced(load, 1)

    @property
    def _depth(self) -> int:
        return self._diversifier.depth(self._n) if self._diversifier else self._n

    def _top(self, scores: Scores, profiles: Profiles) -> tuple[Ints, Floats, Floats]:
        """Return the items, their scores, and the evidence for each."""
        seen = Rows.empty(profiles.rows.height, profiles.rows.width) if self._include_seen else profiles.rows
        if scores.common:
            top = top_n(self._depth, seen, top_up=self._among_allowed(scores.common[0]))
            top = Top(top.items, scores.common[1][top.items])
        else:
            top = top_n(self._depth, seen, *scores[:4], self._allowed, self._top_up)
        if self._diversifier:
            top = self._diversifier.rerank(top, self._n, self._diversity)
        evidence = np.ones_like(top.scores) if scores.common else top.scores
        shown = top.scores if scores.offset is None else (top.scores + scores.offset[:, None]).astype(np.float32)
        return top.items, shown, evidence

    def lists(self, profiles: Profiles) -> Listed:
        """List one batch. A profile with no history gets the popular list."""
        rows = profiles.rows
        if rows.size and (rows.height == 1 or rows.lengths.all()):
            items, scores, evidence = self._top(self._fitted.scores(profiles), profiles)
        else:
            items, scores, evidence = self._top(self._popular.scores(profiles), profiles)
            evidence[:] = 0
            if (known := np.flatnonzero(rows.lengths)).size:
                some = profiles.take(known)
                items[known], scores[known], evidence[known] = self._top(self._fitted.scores(some), some)
        places = (_few_places if items.size <= _FEW_PLACES else _places)(*items.shape)
        listed = Listed(*places, items.ravel(), scores.ravel(), evidence.ravel())
        if -1 not in items[:, -1].tolist():
            return listed
        used = listed.items >= 0
        return Listed._make(column[used] for column in listed)


def _places(height: int, n: int) -> tuple[Ints, Ints]:
    """Return the row and the rank of each place in full lists."""
    return np.arange(height, dtype=np.int32).repeat(n), np.tile(np.arange(1, n + 1, dtype=np.int32), height)


_few_places = lru_cache(256)(_places)
