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
from corate.recommender.answers.tables import at
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.batches import in_parallel
from corate.recommender.request.checks import as_list
from corate.recommender.request.query import Query

_BATCH_ENTRIES, _ENTRIES_A_USER = 1 << 18, 100
_SHORTLIST, _SHORTLIST_A_ROW = 8000, 20
_TIE_POWER = 3


class _Crowd:
    """The users who have an id, by place. They are read a block at a time, since later events make that a copy."""

    def __init__(self, pipeline: Pipeline, query: Query) -> None:
        self._pipeline, self._query = pipeline, query
        self.ids, self.numbers = pipeline.stored.named()
        self._lengths = pipeline.stored.fitted_lengths(self.numbers)

    def spans(self, places: Longs) -> list[pool.Block]:
        return pool.balanced(starts_of(self._lengths[places] + _ENTRIES_A_USER), _BATCH_ENTRIES) or [(0, 0)]

    def profiles(self, places: Longs) -> Profiles:
        pipeline = self._pipeline
        _, profiles = pipeline.people.numbered(at(self.ids, places), self.numbers[places])
        return pipeline.as_asked(pipeline.pooled(profiles), self._query)


def _could_get(pipeline: Pipeline, profiles: Profiles, item: int, query: Query) -> Mask:
    """Mark the users whose list could hold the item."""
    hidden, among = pipeline.models.scope(profiles, query.mode, query.include_seen, None)
    if among is not None:
        return _holding(among, item)
    return (profiles.rows.lengths > 0) & ~_holding(hidden, item)


def _holding(rows: Rows, item: int) -> Mask:
    return rows.keep(rows.indices == item).lengths > 0


def _ties(profiles: Profiles, closeness: Floats, scale: Scale) -> Doubles:
    """Return each user's mean of closeness × preference, where their k-th latest event weighs 1 / k."""
    events = Events.of_rows(profiles.rows) if profiles.events is None else profiles.events
    users = events.users()
    ties = closeness[events.items]
    if events.values is not None:
        ties *= scale.preference(events.values)
    weights = np.ones(events.size)
    if events.times is not None:
        weights /= events.indptr[users + 1] - np.arange(events.size)
    totals = np.bincount(users, ties * weights, events.height)
    return totals / np.bincount(users, weights, events.height).clip(1)


def _worth_scoring(pipeline: Pipeline, crowd: _Crowd, item: int, query: Query, places: Longs) -> Longs:
    """A model that scores only a shortlist of items for a user also scores only a shortlist of users for an item."""
    most = max(_SHORTLIST, _SHORTLIST_A_ROW * (query.offset + query.n))
    shortlists = pipeline.models.scorer(query.mode, query.include_seen).cuts_candidates and len(places) > most
    closeness = similarities(pipeline, item) ** _TIE_POWER if shortlists else None
    is_open, ties = np.zeros(len(places), bool), np.zeros(len(places))

    def work(start: int, stop: int) -> None:
        profiles = crowd.profiles(places[start:stop])
        is_open[start:stop] = _could_get(pipeline, profiles, item, query)
        if closeness is not None:
            ties[start:stop] = _ties(profiles, closeness, pipeline.ratings.feedback.scale)

    pool.run(work, crowd.spans(places))
    places, ties = places[is_open], ties[is_open]
    return np.sort(places[np.argsort(-ties, kind="stable")[:most]]) if shortlists else places


def audience(pipeline: Pipeline, item: int, query: Query, exclude_users: Any) -> pl.DataFrame:
    if query.mode == "trending":
        raise CorateError("Mode trending is the same for anyone, so it has no audience. Use for-you, next or again.")
    crowd = _Crowd(pipeline, query)
    item = int(pipeline.leads(np.array([item], np.int32))[0])
    scorer = pipeline.models.scorer(query.mode, query.include_seen)

    unwanted = [pipeline.stored.find(user) for user in as_list(exclude_users)]
    wanted = np.flatnonzero(~np.isin(crowd.numbers, unwanted))
    places = _worth_scoring(pipeline, crowd, item, query, wanted)

    def work(start: int, stop: int) -> Doubles:
        rows = np.arange(stop - start, dtype=np.int32)
        return scorer.pair_scores(crowd.profiles(places[start:stop]), rows, np.full_like(rows, item))

    scores = np.zeros(len(crowd.ids), np.float32)
    if len(places):
        scores[places] = np.concatenate(list(in_parallel(work, crowd.spans(places), "Scoring users")))
    return best_users(crowd.ids, scores, places, query, "score")
