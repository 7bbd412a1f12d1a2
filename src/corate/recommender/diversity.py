"""Lists that are less obvious and less alike, by greedy re-ranking of a deeper list."""

from functools import cached_property
from typing import Any

import numpy as np

from corate.arrays import Floats, Ints
from corate.kernels import pool
from corate.kernels.jit import kernel
from corate.kernels.topn import Top
from corate.models.base import Fitted

_CANDIDATES = 200
_RANK = 32
# At full strength, the power of popularity that divides a score, and the share that a twin of a listed item loses.
_POPULARITY_POWER = 1.0
_ALIKE_LOSS = 0.9


class Diversifier:
    """Picks in turn the item with the best score · (n_least / n_i)^d · (1 − 0.9·d·c).

    d is the strength, n_i the item's number of users, and c its highest cosine with an item already
    picked, in the leading singular coordinates of who rated what. Only the best 200 positive scores
    take part, whatever n is, so a longer list starts with the shorter one.
    """

    def __init__(self, fitted: Fitted[Any]) -> None:
        self._fitted = fitted

    @cached_property
    def _items(self) -> tuple[Floats, Floats]:
        from corate.models.spectral import spectrum

        data = self._fitted.data
        if not data.size:  # saved without histories
            return np.zeros((data.n_items, 1), np.float32), np.ones(data.n_items, np.float32)
        found = spectrum(self._fitted.shards, _RANK, self._fitted.seed)
        # The first direction is popularity itself, which all items share.
        points = (found.directions * found.strengths)[:, 1:]
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        return np.ascontiguousarray(points), np.maximum(found.counts, 1).astype(np.float32)

    def depth(self, n: int) -> int:
        return min(max(n, _CANDIDATES), self._fitted.data.n_items)

    def rerank(self, top: Top, n: int, strength: float) -> Top:
        points, counts = self._items
        head = top.scores[:, :_CANDIDATES]
        crowd = counts[top.items[:, :_CANDIDATES]]
        least = np.where(head > 0, crowd, np.inf).min(axis=1, keepdims=True)
        np.multiply(
            head, (np.minimum(least, crowd) / crowd) ** (_POPULARITY_POWER * strength), out=head, where=head > 0
        )
        loss = np.float32(_ALIKE_LOSS * strength)
        pool.run(lambda start, stop: _pick(*top, points, n, loss, start, stop), pool.blocks(len(head), 256))
        if n > _CANDIDATES:  # later rows keep their order, below the re-ranked ones
            rest = top.scores[:, _CANDIDATES - 1 :]
            np.minimum.accumulate(rest, axis=1, out=rest)
        return Top(np.ascontiguousarray(top.items[:, :n]), np.ascontiguousarray(top.scores[:, :n]))


@kernel
def _pick(items: Ints, scores: Floats, points: Floats, n: int, loss: np.float32, start: int, stop: int) -> None:
    alike = np.empty(_CANDIDATES, np.float32)
    for row in range(start, stop):
        count = 0
        while count < min(_CANDIDATES, items.shape[1]) and items[row, count] >= 0 and scores[row, count] > 0:
            alike[count] = 0
            count += 1
        for place in range(min(n, count)):
            best, best_score = place, np.float32(-1)
            for at in range(place, count):
                score = np.float32(scores[row, at] * (1 - loss * alike[at]))
                if score > best_score or (score == best_score and items[row, at] < items[row, best]):
                    best, best_score = at, score
            item = items[row, best]
            items[row, best], scores[row, best], alike[best] = items[row, place], scores[row, place], alike[place]
            items[row, place], scores[row, place] = item, best_score
            for at in range(place + 1, count):
                cosine = np.float32(0)
                for axis in range(points.shape[1]):
                    cosine += points[item, axis] * points[items[row, at], axis]
                alike[at] = max(alike[at], cosine)
