"""The users who are most likely to want an item."""

from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Doubles, Floats, Longs, Mask
from corate.data.events import Events
from corate.data.interactions import Profiles
from corate.data.scale import Scale
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.rows import Rows, starts_of
from corate.recommender.answers.similar import best_users, similarities
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.batches import in_parallel
from corate.recommender.request.checks import as_list
from corate.recommender.request.query import Query

_BATCH_ENTRIES, _ENTRIES_A_USER = 1 << 18, 100
_SHORTLIST, _SHORTLIST_A_ROW = 8000, 20
_TIE_POWER = 3


def _spans(lengths: Longs) -> list[pool.Block]:
    return pool.balanced(starts_of(lengths + _ENTRIES_A_USER), _BATCH_ENTRIES) or [(0, 0)]


def _open_users(pipeline: Pipeline, profiles: Profiles, item: int, query: Query) -> Mask:
    """Mark the users whose list could hold the item."""

    def work(start: int, stop: int) -> Mask:
        some = profiles.slice(start, stop)
        hidden, among = pipeline.models.scope(some, query.mode, query.include_seen, None)
        if among is not None:
            return _holding(among, item)
        return (some.rows.lengths > 0) & ~_holding(hidden, item)

    return np.concatenate(pool.run(work, _spans(profiles.rows.lengths)))


def _holding(rows: Rows, item: int) -> Mask:
    return rows.keep(rows.indices == item).lengths > 0


def _ties(profiles: Profiles, alike: Floats, scale: Scale) -> Doubles:
    """Return each user's mean of similarity³ × preference, where their k-th latest event weighs 1 / k."""
    closeness = np.maximum(alike, 0) ** _TIE_POWER

    def work(start: int, stop: int) -> Doubles:
        some = profiles.slice(start, stop)
        events = Events.of_rows(some.rows) if some.events is None else some.events
        users = events.users()
        ties = closeness[events.items]
        if events.values is not None:
            ties *= scale.preference(events.values)
        weights = np.ones(events.size)
        if events.times is not None:
            weights /= events.indptr[users + 1] - np.arange(events.size)
        totals = np.bincount(users, ties * weights, events.height)
        return totals / np.bincount(users, weights, events.height).clip(1)

    return np.concatenate(pool.run(work, _spans(profiles.rows.lengths)))


def audience(pipeline: Pipeline, item: int, query: Query, exclude_users: Any) -> pl.DataFrame:
    """A model that scores only a shortlist of items for a user also scores only a shortlist of users for an item."""
    if query.mode == "trending":
        raise CorateError("Mode trending is the same for anyone, so it has no audience. Use for-you, next or again.")
    ids, profiles = pipeline.people.everyone()
    profiles, item = pipeline.pooled(profiles), int(pipeline.leads(np.array([item], np.int32))[0])
    profiles = pipeline.as_asked(profiles, query)
    scorer = pipeline.models.scorer(query.mode, query.include_seen)

    is_open = _open_users(pipeline, profiles, item, query)
    if unwanted := [pipeline.stored.find(user) for user in as_list(exclude_users)]:
        is_open &= ~np.isin(pipeline.stored.named()[1], unwanted)
    users = np.flatnonzero(is_open)
    most = max(_SHORTLIST, _SHORTLIST_A_ROW * (query.offset + query.n))
    if scorer.cuts_candidates and len(users) > most:
        ties = _ties(profiles, similarities(pipeline, item), pipeline.ratings.feedback.scale)
        users = np.sort(users[np.argsort(-ties[users], kind="stable")[:most]])

    def work(start: int, stop: int) -> Doubles:
        rows = np.arange(stop - start, dtype=np.int32)
        return scorer.pair_scores(profiles.take(users[start:stop]), rows, np.full_like(rows, item))

    scores = np.zeros(len(is_open), np.float32)
    if len(users):
        spans = _spans(profiles.rows.lengths[users])
        scores[users] = np.concatenate(list(in_parallel(work, spans, "Scoring users")))
    return best_users(ids, scores, users, query, "score")
