"""Hand what has been posted since a fit to the recommender, so that it shapes everyone's lists."""

import time
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from corate.data.facts import parsed_contexts
from corate.data.ratings import Ratings
from corate.reading.checked import CheckedEvents
from corate.recommender import Recommender, pipeline_of
from corate.service.log import service_log
from corate.service.state.changes import user_key
from corate.service.state.impressions import COLUMNS as IMPRESSION_COLUMNS
from corate.service.state.impressions import split_impressions
from corate.service.state.merge import in_source_terms, spelled_as_source, standing, vocabulary_of
from corate.service.state.recorded import KeyedUsers, recorded_impressions
from corate.service.state.store import Facts, Store, StoreState
from corate.service.state.timing import Timing
from corate.service.state.user_facts import as_changes

# All count posted rows. Of a longer backlog, the latest are taken.
FEW = 2000  # are learned afresh before an erasure is acknowledged
STEP = 20_000  # are taken in one step, which a change to the items or a new model may have to wait for
MOST = 500_000  # are learned afresh in the background
LISTS_A_STEP = 500  # of the latest recorded ones, so that on a busy site only a sample is learned
_ROWS_A_LIST = 10
_RECORDING_DELAY = 500_000  # microseconds, within which a worker has written a list that it showed
_POSTS: dict[str, Any] = {"index": pl.UInt32, "amount": pl.Float32, "basket": pl.String}
_DESCRIBED: dict[str, Any] = {"key": pl.Int64, "user": pl.String}


class Learned(NamedTuple):
    """A recommender that has taken in the store up to some sequences, named as in `StoreState`."""

    recommender: Recommender
    logged: int
    items: int
    erased: int
    listed: int  # for recorded lists
    size: int  # how many posts and rows of lists it has taken in
    pairs: pl.Series  # for each event and rating, a hash of the user and the item
    described: pl.DataFrame  # the `key` and the id of each `user` whose posted facts it holds
    is_stale: bool = False  # it holds rows that no longer count, or has skipped some


def with_facts(recommender: Recommender, items: dict[str, Facts]) -> Recommender:
    return recommender.with_item_changes([facts | {"item": item} for item, facts in items.items()])


def _pairs(changes: pl.DataFrame) -> pl.Series:
    return changes.select("user", "item").hash_rows()


class Learner:
    """A model's live counts cannot subtract, so after a deletion they are built `afresh`. Any thread may use it."""

    def __init__(self, fitted: Recommender, merged: int, timing: Timing, store: Store) -> None:
        """The model holds the store up to `merged`."""
        self._timing, self._store = timing, store
        pairs, described = pl.Series(dtype=pl.UInt64), pl.DataFrame(schema=_DESCRIBED)
        self.start = Learned(fitted, merged, merged, merged, merged, 0, pairs, described)
        ids, _ = pipeline_of(fitted).stored.named()  # a model file may hold users of later events too
        self.users = KeyedUsers(ids, store)
        self.users.prepare()
        self._described_users = KeyedUsers(fitted.ratings.facts.user_ids(), store)

    def afresh(self, state: StoreState, most: int) -> Learned:
        """Return the fitted model with the latest `most` posts that still count."""
        learned = self.with_items(self.with_erasures(self.start, state), state)
        learned = self.with_posts(self.with_lists(learned, most // _ROWS_A_LIST), state, most)
        return learned._replace(is_stale=learned.is_stale and most < MOST)

    def with_items(self, learned: Learned, state: StoreState) -> Learned:
        """Take in what has been posted about items and about users."""
        if state.items <= learned.items:
            return learned
        recommender = learned.recommender
        if items := self._store.items(learned.items):
            recommender = with_facts(recommender, items)
        users = self._store.user_facts(learned.items) if recommender.ratings.facts.columns else {}
        if users:
            recommender = recommender.with_user_changes(as_changes(users, recommender.ratings))
            keyed = pl.DataFrame([(user_key(state.identity, user), user) for user in users], _DESCRIBED, orient="row")
            learned = learned._replace(described=pl.concat([learned.described, keyed], rechunk=True))
        return learned._replace(recommender=recommender, items=state.items, size=learned.size + len(users))

    def with_lists(self, learned: Learned, most: int) -> Learned:
        """Take in the latest `most` of the lists that have been recorded since the last time."""
        until, recommender = time.time_ns() // 1000 - _RECORDING_DELAY, learned.recommender
        shown = recorded_impressions(self._store, self.users, learned.listed, until, most)
        if shown.is_empty():
            return learned._replace(listed=until)
        is_known = pl.Series(recommender.items.find_all(shown["item"]) >= 0)
        if not is_known.all():  # the posts that bring these items may be taken in next
            is_known |= shown["item"].is_in(self._store.logged_items(learned.logged))
        shown = shown.filter(is_known).with_columns(event=pl.lit("impression"))
        size = learned.size + len(shown)
        return learned._replace(
            recommender=self.taught(recommender, pl.DataFrame(schema=_POSTS), shown),
            listed=until,
            size=size,
            is_stale=learned.is_stale or size > 3 * MOST,
        )

    def with_erasures(self, learned: Learned, state: StoreState) -> Learned:
        """An erased user's rows are blank, so there is no telling whether any were taken in."""
        if state.erased <= learned.erased:
            return learned
        recommender = learned.recommender
        blanks: dict[str, str | None] = {column.name: None for column in recommender.ratings.facts.columns}
        if blanks:
            keys = list(self._store.erasures(learned.erased))
            posted = learned.described.filter(pl.col("key").is_in(keys))["user"]
            users = [*self._described_users.ids_of(keys).values(), *posted]
            recommender = recommender.with_user_changes(as_changes(dict.fromkeys(users, blanks), recommender.ratings))
        is_stale = learned.is_stale or learned.size > 0
        return learned._replace(recommender=recommender, erased=state.erased, is_stale=is_stale)

    def with_posts(self, learned: Learned, state: StoreState, most: int) -> Learned:
        if state.logged <= learned.logged:
            return learned
        changes = self._store.changes(learned.logged, state.logged, most)
        learned = learned._replace(logged=state.logged)
        if changes.is_empty():
            return learned
        ratings = learned.recommender.ratings
        vocabulary = vocabulary_of(ratings)
        has_skipped_rows = len(changes) >= most
        changes, shown = split_impressions(spelled_as_source(changes, ratings))
        posts, replaced = standing(in_source_terms(changes, ratings, vocabulary))
        posts = posts.with_columns(event=pl.Series([kind.name for kind in vocabulary]).gather(posts["event"]))

        has_replaced_rows = len(replaced) > 0 and learned.pairs.is_in(_pairs(replaced).implode()).any()
        size = learned.size + len(posts) + len(shown)
        return learned._replace(
            recommender=self.taught(learned.recommender, posts, shown),
            size=size,
            pairs=pl.concat([learned.pairs, _pairs(posts)], rechunk=True),
            is_stale=learned.is_stale or has_replaced_rows or has_skipped_rows or size > 3 * MOST,
        )

    def taught(self, recommender: Recommender, posts: pl.DataFrame, shown: pl.DataFrame | None = None) -> Recommender:
        """`posts` has index, user, item, event (a name), amount, time and basket. `shown` are impressions."""
        if shown is not None and len(shown):
            shown = shown.select(*IMPRESSION_COLUMNS, event=pl.col("event").cast(pl.String))
            posts = pl.concat([posts, shown], how="diagonal")
        try:
            return recommender.with_events(self._as_events(posts, recommender.ratings))
        except Exception:  # a worker that cannot follow the store could answer nobody
            service_log.exception("The model could not take in some posts. They will count from the next refit.")
            return recommender

    def _as_events(self, posts: pl.DataFrame, ratings: Ratings) -> CheckedEvents:
        amounts, scale = posts["amount"].to_numpy(), ratings.feedback.scale
        if scale.kind == "ratings":  # they may have been checked against another model's scale
            amounts = np.clip(amounts, scale.low, scale.high)
        table = posts.select(
            "user",
            "item",
            "event",
            cs.by_name("list", "position", require_all=False),
            person=pl.col("user").rank("dense"),
            rating=amounts,
            time=self._timing.placed(posts["time"].to_numpy()),
            basket="index",
            basket_id="basket",
        )
        if "context" in posts and ratings.facts.columns:
            table = table.with_columns(parsed_contexts(posts["context"]))
        return CheckedEvents(table.sort("person", maintain_order=True))

    def rehearsal(self, learned: Learned) -> Learned:
        """Return what two made-up posts would lead to, so that the kernels which real ones need can be loaded."""
        recommender = learned.recommender
        items = [recommender.items.id_text(number) for number in (0, recommender.n_items - 1)]
        posts = pl.DataFrame({"item": items}).with_row_index()
        posts = posts.with_columns(
            user=pl.lit("a fan"),
            event=pl.lit(vocabulary_of(recommender.ratings)[0].name),
            amount=pl.lit(1, pl.Float32),
            time=pl.lit(self._timing.latest or 0, pl.Int64),
            basket=pl.lit(None, pl.String),
        )
        return learned._replace(recommender=self.taught(recommender, posts))
