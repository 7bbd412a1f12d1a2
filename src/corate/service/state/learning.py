"""Hand what has been posted since a fit to the recommender, so that it shapes everyone's lists."""

from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from corate.data.facts import parsed_contexts
from corate.data.ratings import Ratings
from corate.reading.checked import CheckedEvents
from corate.recommender import Recommender
from corate.service.log import service_log
from corate.service.state.impressions import COLUMNS as IMPRESSION_COLUMNS
from corate.service.state.impressions import split_impressions
from corate.service.state.merge import in_source_terms, spelled_as_source, standing, vocabulary_of
from corate.service.state.store import Facts, Store, StoreState
from corate.service.state.timing import Timing

# All count posted rows. Of a longer backlog, the latest are taken.
FEW = 2000  # are learned afresh before an erasure is acknowledged
STEP = 20_000  # are taken in one step, which a change to the items or a new model may have to wait for
MOST = 500_000  # are learned afresh in the background


class Learned(NamedTuple):
    """A recommender that has taken in the store up to three sequences, named as in `StoreState`."""

    recommender: Recommender
    logged: int
    items: int
    erased: int
    size: int  # how many posts it has taken in
    pairs: pl.Series  # for each of those but impressions, a hash of the user and the item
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
        self.start = Learned(fitted, merged, merged, merged, 0, pl.Series(dtype=pl.UInt64))

    def afresh(self, state: StoreState, most: int) -> Learned:
        """Return the fitted model with the latest `most` posts that still count."""
        learned = self.with_items(self.start._replace(erased=max(state.erased, self.start.erased)), state)
        learned = self.with_posts(learned, state, most)
        return learned._replace(is_stale=learned.is_stale and most < MOST)

    def with_items(self, learned: Learned, state: StoreState) -> Learned:
        if state.items <= learned.items or not (items := self._store.items(learned.items)):
            return learned
        return learned._replace(recommender=with_facts(learned.recommender, items), items=state.items)

    def with_erasures(self, learned: Learned, state: StoreState) -> Learned:
        """An erased user's rows are blank, so there is no telling whether any were taken in."""
        if state.erased <= learned.erased:
            return learned
        return learned._replace(erased=state.erased, is_stale=learned.is_stale or learned.size > 0)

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
            is_stale=learned.is_stale or has_replaced_rows or has_skipped_rows or size > 2 * MOST,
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
