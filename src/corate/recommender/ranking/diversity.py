"""Lists that are less obvious and less alike, by greedy re-ranking of a deeper list."""

from functools import cached_property

import numpy as np

from corate.arrays import Floats
from corate.data.items import Items
from corate.data.stock import is_about_stock
from corate.kernels import pool
from corate.kernels.lists.listing import pick_varied
from corate.kernels.lists.topn import Top
from corate.kernels.rows import Rows
from corate.recommender.ranking.modes import Models

CANDIDATES = 200
RANK = 31
# At full strength, the power of popularity that divides a score. Among purchases it is lower, because there
# the rarer candidates are mostly variants of one product.
_RATINGS_POWER, _EVENTS_POWER = 1.0, 0.25
# At full strength, the share that a twin of a listed item loses, and how much of that one shared category costs.
_ALIKE_LOSS, _CATEGORY_WEIGHT = 0.9, 0.5
# A value that at most this share of the items have counts in full; a more common one counts less.
_TELLING_SHARE = 0.05


class Diversifier:
    """Picks in turn the item with the best score · (n_least / n_i)^(p·d) · (1 − 0.9·d·c) · Π(1 − 0.9·d·w).

    d is the strength, p is 1 for ratings and else 0.25, n_i is the item's number of users, and c is its highest
    cosine with an item already picked, in the leading singular coordinates of who rated what.
    The product runs over each title, category or tag that it shares with each picked item.
    w is 0.5 for a rare category, and less for a common one or for one tag of several.
    Only the best 200 positive scores take part, whatever n is, so a longer list starts with the shorter one.
    """

    def __init__(self, models: Models, items: Items) -> None:
        self._models, self._items = models, items

    @cached_property
    def _behaviour(self) -> tuple[Floats, Floats]:
        data, n_items = self._models.fitted.data, self._models.n_items
        if not data.has_histories and RANK not in self._models.spectra:
            return np.zeros((n_items, 1), np.float32), np.ones(n_items, np.float32)
        points, counts = self._models.coordinates(RANK)
        points = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        new = n_items - data.n_items
        counts = np.pad(np.maximum(counts, 1), (0, new), "median")  # having no events earns no bonus
        return np.ascontiguousarray(np.pad(points, ((0, new), (0, 0)))), counts.astype(np.float32)

    @cached_property
    def _groups(self) -> Rows:
        """Item × value. The product of two items' entries is w."""
        items, parts = self._items, []
        names = [name for name in items.columns if not is_about_stock(name)]
        attributes = [each for name in names if (each := items.attribute(name)).type in ("category", "tags")]
        if items.titles is not None:
            attributes.append(items.attribute("title"))
        for attribute in attributes:
            tags = attribute.tags
            shares = np.bincount(tags.indices, minlength=tags.width) / len(items)
            telling = np.minimum(np.log(shares[tags.indices]) / np.log(_TELLING_SHARE), 1)
            tags_of_item = tags.lengths.repeat(tags.lengths)
            weights = _CATEGORY_WEIGHT * np.abs(telling) / tags_of_item
            parts.append(tags.with_values(np.sqrt(weights)))
        return Rows.side_by_side(parts) if parts else Rows.empty(len(items), 0)

    def rerank(self, top: Top, n: int, strength: float) -> Top:
        (points, counts), groups = self._behaviour, self._groups
        head = top.scores[:, :CANDIDATES]
        users = counts[top.items[:, :CANDIDATES]]
        least = np.where(head > 0, users, np.inf).min(axis=1, keepdims=True)
        power = _RATINGS_POWER if self._models.fitted.data.scale.kind == "ratings" else _EVENTS_POWER
        obscurity = (np.minimum(least, users) / users) ** (power * strength)
        np.multiply(head, obscurity, out=head, where=head > 0)

        def work(start: int, stop: int) -> None:
            pick_varied(top.items, top.scores, CANDIDATES, n, points, groups, _ALIKE_LOSS * strength, start, stop)

        pool.run(work, pool.blocks(len(head), 256))
        if n > CANDIDATES:  # later rows keep their order, below the re-ranked ones
            rest = top.scores[:, CANDIDATES - 1 :]
            np.minimum.accumulate(rest, axis=1, out=rest)
        return Top(np.ascontiguousarray(top.items[:, :n]), np.ascontiguousarray(top.scores[:, :n]))
