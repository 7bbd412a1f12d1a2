"""From scores to the best rows, under a query's filters, boosts, diversity and caps."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats, Ints, Mask
from corate.data.interactions import Profiles, values_at
from corate.kernels.lists.listing import keep_within_caps
from corate.kernels.lists.topn import Top, top_n
from corate.kernels.products import products_at
from corate.kernels.rows import Rows
from corate.models.base import Scores, Selection
from corate.recommender.catalog.filters import both
from corate.recommender.ranking.diversity import CANDIDATES, Diversifier
from corate.recommender.ranking.modes import Scope
from corate.recommender.ranking.rules import CapGroups, Tier
from corate.recommender.ranking.weighing import WEIGHED_DEPTH, Weigher

# With so few items allowed, sorting them is quicker than looking for them in the whole order.
_FEW_ALLOWED = 1 / 4096
# The rows that a capped list is first picked from. They cost `auto` no more than ten do.
_CAP_DEPTH = 128


class ScoreSource(Protocol):
    """What gives the scores: a model in some mode, or a relation between items."""

    cuts_candidates: bool  # whether its scores depend on the selection

    def scores_for(self, profiles: Profiles, selection: Selection) -> Scores: ...


class Picked(NamedTuple):
    top: Top
    offset: Doubles | None  # to add to each row's scores
    common: bool  # the scores are one order for all, in which 0 does not mean that evidence is lacking
    from_attributes: Rows | None  # as in `Scores`
    slots: NDArray[np.uint8] | None = None  # for each place, the slot that filled it, from 1


def _row_of(scores: Scores, row: int) -> Scores:
    return scores._replace(
        dense=None if scores.dense is None else scores.dense[row : row + 1],
        inputs=None if scores.inputs is None else scores.inputs.slice(row, row + 1),
    )


def scores_at(scores: Scores, chosen: Rows) -> Floats:
    """Return the score of each entry of `chosen`, before the offset."""
    if scores.common:
        return scores.common[1][chosen.indices]
    found = np.zeros(chosen.size, np.float32)
    if scores.dense is not None and scores.dense.size:
        columns = np.full(chosen.width, -1, np.int32)
        count = scores.dense.shape[1]
        columns[slice(count) if scores.dense_items is None else scores.dense_items] = np.arange(count)
        places = columns[chosen.indices]
        found += np.where(places >= 0, scores.dense[chosen.row_numbers(), places], 0)
    if scores.inputs is not None and scores.weights is not None:
        found += products_at(scores.inputs, scores.weights, chosen)
    return found


def _walk(order: Ints, values: Floats, allowed: Mask | None) -> Ints:
    """Return an order by falling `values` in which the allowed items are quickly found."""
    if allowed is None:
        return order
    most = _FEW_ALLOWED * len(allowed)
    first_part = allowed[: len(allowed) // 8]  # it often tells, and is quicker to count
    if np.count_nonzero(first_part) > most or np.count_nonzero(allowed) > most:
        return order
    few = np.flatnonzero(allowed)
    return few[np.argsort(-values[few], kind="stable")].astype(np.int32)


def _given_way(top: Top, factors: Rows, depth: int) -> Top:
    """Lower some rows' scores, and keep the best `depth`. Among equal scores, a factor divides the rank."""
    height, length = top.items.shape
    places = Rows(np.arange(height + 1) * length, top.items.ravel(), top.scores.ravel(), factors.width)
    found = values_at(factors, places).reshape(height, length)
    found[found == 0] = 1
    scores = np.where(top.scores > 0, top.scores * found, top.scores / found)
    order = np.lexsort((np.arange(1, length + 1) / found, -scores, top.items < 0))[:, :depth]
    return Top(np.take_along_axis(top.items, order, 1), np.take_along_axis(scores, order, 1))


def _gaps_last(items: Ints, scores: Floats) -> Top:
    order = np.argsort(items < 0, axis=1, kind="stable")
    return Top(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))


class Selector:
    """Picks `n` rows for each profile. Whatever `n` is, the order is the same, so that pages never overlap."""

    def __init__(
        self,
        n: int,
        allowed: Mask | None,
        popularity: tuple[Ints, Floats] | None,
        tiers: list[Tier],
        caps: CapGroups | None,
        diversifier: Diversifier | None = None,
        diversity: float = 0.0,
        weigher: Weigher | None = None,
        offered: Mask | None = None,
    ) -> None:
        """Without `popularity`, no list is topped up. `offered` marks the variants that may stand for a row."""
        self.offers = [offered]
        self.n, self._weigher = n, weigher
        self._popularity = weigher.popularity if weigher and popularity else popularity
        self._allowed, self._tiers, self._caps = allowed, tiers, caps
        self._diversifier = diversifier if diversity else None
        self._diversity = diversity
        # How many rows are asked for at first.
        self.depth = _CAP_DEPTH if caps else n
        if diversity:
            self.depth = CANDIDATES if caps else max(n, CANDIDATES)

    @property
    def reorders(self) -> bool:
        """Whether a row can overtake one with a higher score."""
        return bool(self._tiers or self._diversifier or self._weigher)

    def pick(
        self,
        source: ScoreSource,
        profiles: Profiles,
        scope: Scope,
        fatigue: Rows | None = None,
        placed: Ints | None = None,
    ) -> Picked:
        """`fatigue` has factors below 1 for some of each profile's items.

        Each profile's `placed` items are in its list already. They count towards the caps, and take a row of `n`.
        """
        top, scores = self._best(source, profiles, scope, fatigue, self._allowed, self.depth, None)
        if self._diversifier:
            top = self._diversifier.rerank(top, self.depth if self._caps else self.n, self._diversity)
        if self._caps:
            may_have_more = top.items[:, -1] >= 0
            if placed is not None:
                ahead = np.full(placed.shape, np.inf, np.float32)
                top = _gaps_last(np.hstack([placed, top.items]), np.hstack([ahead, top.scores]))
            kept = self._within_caps(top)
            is_short = kept.items[:, -1] < 0
            for row in np.flatnonzero(is_short & may_have_more).tolist():
                own = Top(kept.items[row : row + 1], kept.scores[row : row + 1])
                reused = None if source.cuts_candidates else _row_of(scores, row)
                own_fatigue = fatigue and fatigue.slice(row, row + 1)
                self._fill(source, profiles.slice(row, row + 1), scope.row(row), own_fatigue, own, reused)
            top = kept
            if placed is not None:
                is_placed = (top.items[:, :, None] == placed[:, None, :]).any(axis=2)
                top = _gaps_last(np.where(is_placed, -1, top.items), np.where(is_placed, 0, top.scores))
        return Picked(top, scores.offset, scores.common is not None, scores.from_attributes)

    def _within_caps(self, top: Top) -> Top:
        assert self._caps is not None
        groups, limits = self._caps.rows, self._caps.limits
        kept = Top(np.empty((len(top.items), self.n), np.int32), np.empty((len(top.items), self.n), np.float32))
        keep_within_caps(top.items, top.scores, groups, limits, np.zeros(len(limits), np.int32), *kept)
        return kept

    def _fill(
        self,
        source: ScoreSource,
        profile: Profiles,
        scope: Scope,
        fatigue: Rows | None,
        kept: Top,
        scores: Scores | None,
    ) -> None:
        """Complete one capped list in place, asking again without the values that have reached their cap."""
        assert self._caps is not None
        while (count := int(np.count_nonzero(kept.items >= 0))) < self.n:
            items = kept.items[0, :count]
            allowed = self._caps.open_items(items)
            if self._allowed is not None:
                allowed &= self._allowed
            allowed[items] = False
            if not allowed.any():
                return
            # The depth follows from the rows so far and not from n, so that every page sees the same rounds.
            more, _ = self._best(source, profile, scope, fatigue, allowed, max(_CAP_DEPTH, count), scores)
            if self._diversifier and count:
                np.minimum(more.scores, kept.scores[0, count - 1], out=more.scores)
            joined = Top(
                np.hstack([kept.items[:, :count], more.items]), np.hstack([kept.scores[:, :count], more.scores])
            )
            kept.items[:], kept.scores[:] = self._within_caps(joined)
            if more.items[0, -1] < 0:
                return

    def _best(
        self,
        source: ScoreSource,
        profiles: Profiles,
        scope: Scope,
        fatigue: Rows | None,
        allowed: Mask | None,
        depth: int,
        scores: Scores | None,
    ) -> tuple[Top, Scores]:
        """Return the best `depth` rows, and the scores that they came from."""
        if fatigue is None:
            return self._boosted(source, profiles, scope, allowed, depth, scores)
        deeper = min(depth + int(fatigue.lengths.max()), max(scope.hidden.width, depth))
        top, scores = self._boosted(source, profiles, scope, allowed, deeper, scores)
        return _given_way(top, fatigue, depth), scores

    def _boosted(
        self,
        source: ScoreSource,
        profiles: Profiles,
        scope: Scope,
        allowed: Mask | None,
        depth: int,
        scores: Scores | None,
    ) -> tuple[Top, Scores]:
        """Return the best `depth` rows by boosted score, and the scores that they came from."""
        if not self._tiers:
            return self._plain(source, profiles, scope, allowed, depth, scores)
        tops = []
        for tier in self._tiers:  # within a tier the order is unchanged, so its best rows are all that can matter
            top, scores = self._plain(
                source, profiles, scope, both(allowed, tier.items), depth, None if source.cuts_candidates else scores
            )
            tops.append(top)
        assert scores is not None
        items, values = np.hstack([top.items for top in tops]), np.hstack([top.scores for top in tops])
        rows, places = np.nonzero(items >= 0)
        factors = np.array([tier.factor for tier in self._tiers], np.float32)[places // depth]
        return self._sorted(len(items), depth, rows, items[rows, places], values[rows, places], factors), scores

    def _plain(
        self,
        source: ScoreSource,
        profiles: Profiles,
        scope: Scope,
        allowed: Mask | None,
        depth: int,
        scores: Scores | None,
    ) -> tuple[Top, Scores]:
        hidden, among = scope
        top_up = None if self._popularity is None else _walk(*self._popularity, allowed)
        if among is not None and allowed is not None:
            among = among.keep(allowed[among.indices])
        if scores is None:
            scores = self._scores(source, profiles, Selection(depth, hidden, allowed, top_up, among))
        if among is not None:
            top = self._sorted(among.height, depth, among.row_numbers(), among.indices, scores_at(scores, among))
            return top, scores
        if scores.common:
            top = top_n(depth, hidden, allowed=allowed, top_up=_walk(*scores.common, allowed))
            return Top(top.items, scores.common[1][top.items]), scores
        top = top_n(depth, hidden, scores.dense, scores.dense_items, scores.inputs, scores.weights, allowed, top_up)
        return top, scores

    def _scores(self, source: ScoreSource, profiles: Profiles, selection: Selection) -> Scores:
        if self._weigher is None:
            return source.scores_for(profiles, selection)
        deeper = selection._replace(n=max(selection.n, min(WEIGHED_DEPTH, selection.hidden.width)))
        return self._weigher.weighed(source.scores_for(profiles, deeper))

    def _sorted(
        self, height: int, depth: int, rows: np.ndarray, items: Ints, scores: Floats, factors: Floats | float = 1.0
    ) -> Top:
        """Order some entries as `top_n` does. A factor multiplies a positive score and divides a negative one."""
        scores = np.where(scores > 0, scores * factors, scores / factors)
        likes = 0 if self._popularity is None else np.maximum(self._popularity[1][items], 0)
        top_up_scores = np.where(scores == 0, (likes + 1.0) * factors, 0)
        order = np.lexsort((items, -top_up_scores, -scores, rows))
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        used = places < depth
        top = Top(np.full((height, depth), -1, np.int32), np.zeros((height, depth), np.float32))
        top.items[rows[used], places[used]] = items[order[used]]
        top.scores[rows[used], places[used]] = scores[order[used]]
        return top
