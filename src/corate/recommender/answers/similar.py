"""Items that are alike, go together or follow one another; users who are alike; and item vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Floats, Ints, Mask
from corate.data.interactions import Profiles
from corate.errors import CorateError, unknown
from corate.kernels import pool
from corate.kernels.lists.topn import Top
from corate.kernels.rows import Rows
from corate.models.base import Scores, Selection
from corate.recommender.answers.tables import SOURCE_NAMES, at, frame_of, item_ids, named, ranks
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.batches import in_parallel
from corate.recommender.ranking.modes import Scope, union
from corate.recommender.ranking.ranked import ATTRIBUTES, MODEL, RankedList
from corate.recommender.ranking.widths import first_columns
from corate.recommender.request.options import RELATIONS
from corate.recommender.request.query import Query

_BATCH_SCORES, _BATCH_PLACES = 1 << 21, 1 << 15
_BATCH_ITEMS, _FEW_ITEMS = 256, 8
_VECTOR_RANK = 64
_VECTOR_NEIGHBOURS = 10


@dataclass
class _Given:
    """Scores that are already known, as a selector's source."""

    scores: Scores
    cuts_candidates: bool = False

    def scores_for(self, profiles: Profiles, selection: Selection) -> Scores:
        return self.scores


def similarities(pipeline: Pipeline, item: int) -> Floats:
    """Return every listable item's similarity to one. It is 0 where it is negative, or the model lacks either."""
    row = np.zeros(pipeline.n_items, np.float32)
    if item < pipeline.fitted.n_items:
        found = pipeline.fitted.similar_items(item)
        np.maximum(found, 0, out=row[: len(found)])
    return row


class RelatedItems:
    """Lists the items related to given ones, under a query's filters and rules."""

    def __init__(
        self,
        pipeline: Pipeline,
        query: Query,
        relation: str,
        allowed: Mask | None,
        hidden: Rows | None = None,
        profile: Profiles | None = None,
    ) -> None:
        """`hidden` has the items that are left out for one user, and their `profile` chooses among variants."""
        if relation not in RELATIONS:
            raise unknown("relation", relation, RELATIONS)
        if hidden is not None and pipeline.variants is not None:
            hidden = pipeline.variants.rows(hidden)
        self._pipeline, self._query, self._hidden, self._profile = pipeline, query, hidden, profile
        self._relation: Any = relation
        self._selector = pipeline.selector(query, allowed, top_up=False)

    def _pick(self, items: Ints, scores: Scores) -> Top:
        """Only positive scores count."""
        own = Rows.of(np.arange(len(items) + 1), items, np.ones(len(items)), self._pipeline.n_items)
        hidden = own if self._hidden is None else union(own, self._hidden)
        top = self._selector.pick(_Given(scores), Profiles(own, np.full(len(items), -1, np.int32)), Scope(hidden)).top
        top.items[top.scores <= 0] = -1
        return top

    def _among_all(self, items: Ints) -> Top:
        tops = []
        for start, stop in pool.blocks(len(items), max(_BATCH_SCORES // self._pipeline.n_items, _FEW_ITEMS)):
            some = items[start:stop]
            dense = np.stack([similarities(self._pipeline, item) for item in some.tolist()])
            tops.append(self._pick(some, Scores(dense)))
        return Top(np.vstack([top.items for top in tops]), np.vstack([top.scores for top in tops]))

    def _alike(self, items: Ints) -> Top:
        """Pick among each item's closest, and among all items only where the rules leave too few of those."""
        closest = None if self._selector.reorders else self._pipeline.fitted.closest_items(items, self._selector.n)
        if closest is None:
            return self._among_all(items)
        top = self._pick(items, Scores.of_rows(closest.rows))
        short = np.flatnonzero((top.items[:, -1] < 0) & (closest.rows.lengths >= closest.kept))
        if len(short):
            top.items[short], top.scores[short] = self._among_all(items[short])
        return top

    def _related(self, items: Ints) -> Top:
        if self._relation == "alike":
            return self._alike(items)
        return self._pick(items, Scores.of_rows(self._pipeline.fitted.related_items(items, self._relation)))

    def top(self, items: Ints) -> Top:
        """An item that the model does not know has no related items."""
        shape = len(items), self._selector.n
        top = Top(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
        if len(known := np.flatnonzero(items < self._pipeline.fitted.n_items)):
            top.items[known], top.scores[known] = self._related(items[known])
        return Top(top.items[:, self._query.offset :], top.scores[:, self._query.offset :])

    def ranked(self, items: Ints) -> RankedList:
        """Return a list for each item, with similarities as its scores."""
        pipeline, items = self._pipeline, self._pipeline.leads(items)
        top = self.top(items)
        rows, places = (numbers.astype(np.int32) for numbers in np.nonzero(top.items >= 0))
        found = top.items[rows, places]
        first_rank = min(self._query.offset, pipeline.n_items) + 1
        either_is_new = np.maximum(items[rows], found) >= len(pipeline.items.rated)
        sources = np.where(either_is_new, ATTRIBUTES, MODEL).astype(np.uint8)
        if pipeline.variants is not None:
            profile = self._profile or Profiles(Rows.empty(1, 0), np.full(1, -1, np.int32))
            found = pipeline.variants.shown(profile, np.zeros_like(rows), found, *self._selector.offers)
        return RankedList(len(items), rows, places + first_rank, found, top.scores[rows, places], sources)

    def table(self, items: Ints, whole: bool) -> pl.DataFrame:
        """The `whole` table also says which item each row is related to."""
        pipeline, ranked = self._pipeline, self.ranked(items)
        found = ranked.items
        columns = [item_ids(pipeline).take(items[ranked.rows]).alias("item")] if whole else []
        columns.append(pl.Series("rank", ranked.ranks))
        columns += named(pipeline, found, "similar_item", "similar_title") if whole else named(pipeline, found)
        columns.append(pl.Series("similarity", ranked.scores))
        if pipeline.fitted.n_items > len(pipeline.items.rated):
            columns.append(at(SOURCE_NAMES, ranked.sources))
        return frame_of(columns)

    def spans(self, count: int) -> list[pool.Block]:
        places = max(self._selector.depth, self._selector.n)
        return pool.blocks(count, max(min(_BATCH_ITEMS, _BATCH_PLACES // places), _FEW_ITEMS))

    def tables(self) -> Iterator[pl.DataFrame]:
        def work(start: int, stop: int) -> pl.DataFrame:
            return self.table(np.arange(start, stop, dtype=np.int32), whole=True)

        return in_parallel(work, self.spans(self._pipeline.n_items), "Finding similar items")


def best_users(ids: pl.Series, scores: np.ndarray, users: np.ndarray, query: Query, name: str) -> pl.DataFrame:
    """List those of some rising places in `ids` that have the highest scores."""
    n = query.offset + query.n
    if len(users) > n:
        least = np.partition(scores[users], -n)[-n]
        users = users[scores[users] >= least]
    best = users[np.argsort(-scores[users], kind="stable")[query.offset : n]]
    return frame_of([ranks(len(best), query.offset), at(ids, best).alias("user"), pl.Series(name, scores[best])])


def similar_users(pipeline: Pipeline, profile: Profiles, query: Query) -> pl.DataFrame:
    """Compare a profile with the users of the fit. Guests are left out."""
    ids, profile = pipeline.ratings.users.values, pipeline.pooled(profile)
    rows = first_columns(profile.rows, pipeline.ratings.feedback.n_items)
    rated = Profiles(rows, profile.users, stored=profile.stored)
    found = pipeline.fitted.similar_users(rated) if rows.size else np.zeros(0, np.float32)
    others = np.flatnonzero(found[: len(ids)] > 0)
    return best_users(ids, found, others[others != profile.users[0]], query, "similarity")


def _unit_rows(vectors: np.ndarray) -> Floats:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)).astype(np.float32)


def item_vectors(pipeline: Pipeline) -> Floats:
    """Return a unit vector for each item, or zeros where nothing is known of it.

    They are the model's own, or else the leading singular coordinates of who has what.
    An item that has neither takes the weighted mean of its ten most similar items.
    """
    vectors = pipeline.fitted.embedding()
    if vectors is None:
        if not pipeline.ratings.feedback.has_histories:
            raise CorateError(
                f"Vectors for {pipeline.fitted.model.name} need the histories, and this model was saved without them."
            )
        vectors = pipeline.models.coordinates(_VECTOR_RANK)[0]
    known = len(vectors)
    vectors = np.pad(_unit_rows(vectors), ((0, pipeline.n_items - known), (0, 0)))
    if known < pipeline.n_items:
        neighbours = RelatedItems(pipeline, Query(_VECTOR_NEIGHBOURS), "alike", np.arange(pipeline.n_items) < known)

        def work(start: int, stop: int) -> Floats:
            top = neighbours.top(np.arange(known + start, known + stop, dtype=np.int32))
            return _unit_rows(np.einsum("ik,ikd->id", top.scores * (top.items >= 0), vectors[top.items]))

        vectors[known:] = np.concatenate(
            list(in_parallel(work, neighbours.spans(len(vectors) - known), "Placing new items"))
        )
    return vectors if pipeline.variants is None else vectors[pipeline.leads(np.arange(len(vectors), dtype=np.int32))]
