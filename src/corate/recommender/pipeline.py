"""The recommender's numeric side, which Python, the command line, evaluation, the service and Spark all go through."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data.facts import Facts, context_of, overlaid
from corate.data.interactions import Profiles
from corate.data.items import Items
from corate.data.later_log import NewIds
from corate.data.ratings import Ratings
from corate.data.stock import is_about_stock
from corate.recommender.catalog.filters import both, unmet
from corate.recommender.catalog.lookup import Catalog
from corate.recommender.catalog.search import Search
from corate.recommender.catalog.variants import Variants
from corate.recommender.histories.builder import HistoryBuilder
from corate.recommender.histories.later import numbered_run
from corate.recommender.histories.people import PeopleFinder
from corate.recommender.histories.stored import StoredUsers
from corate.recommender.histories.times import LogTimes
from corate.recommender.ranking.batches import batches_of, in_parallel
from corate.recommender.ranking.diversity import Diversifier
from corate.recommender.ranking.lists import ranked_list
from corate.recommender.ranking.modes import Models
from corate.recommender.ranking.ranked import RankedList
from corate.recommender.ranking.rules import Rules
from corate.recommender.ranking.selection import Selector
from corate.recommender.ranking.slots import AnySelector, SlotRule, SlotSelector
from corate.recommender.reasons.reasoner import Reasoner
from corate.recommender.request.query import Query
from corate.recommender.request.request import Request

Result = TypeVar("Result")


class Pipeline:
    """A fitted model with its data, asked by number. It never changes."""

    def __init__(
        self,
        ratings: Ratings,
        models: Models,
        items: Items | None = None,
        search: Search | None = None,
        variants: Variants | None = None,
        rules: Rules | None = None,
        is_live: bool = False,
    ) -> None:
        """The optional parts are given where they are at hand. Nothing here may take time in proportion to them.

        Where it `is_live`, its conditions go by the machine's clock, however long ago the latest event was.
        """
        self.ratings, self.models, self._is_live = ratings, models, is_live
        self.fitted = models.fitted
        self.items = ratings.all_items() if items is None else items
        self.times = LogTimes(models.data, None if ratings.later is None else ratings.later.clock)
        self._search, self.variants = search, variants
        if variants is None and (grouping := self.fitted.data.grouping) is not None:
            self.variants = Variants(grouping, self.items.catalogued, ratings.feedback.scale)
        self.rules = rules.at(self.times) if rules else Rules(self.items, models, self.times, self.variants, is_live)
        self._diversifier = Diversifier(models, self.items)
        self._reasoner = Reasoner(ratings, self.items, models)

    @property
    def n_items(self) -> int:
        """How many items can be listed. They have the first numbers."""
        return self.models.n_items

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.items, self.n_items, self.fitted.model.name, self._search, self.variants)

    @cached_property
    def stored(self) -> StoredUsers:
        return StoredUsers(self.ratings, self.n_items)

    @cached_property
    def histories(self) -> HistoryBuilder:
        return HistoryBuilder(self.ratings, self.catalog, self.times, self.n_items)

    @cached_property
    def people(self) -> PeopleFinder:
        return PeopleFinder(self.ratings, self.catalog, self.histories, self.stored)

    @cached_property
    def user_counts(self) -> np.ndarray:
        """How many users each item has, or without histories how many liked it."""
        data = self.ratings.feedback
        counts = data.by_user.column_lengths() if data.has_histories else self.models.fallback("popular").likes
        return np.pad(counts, (0, len(self.items) - len(counts)))

    def ranked(self, request: Request, as_if_alone: bool = False) -> RankedList:
        """Answer a request. With `as_if_alone`, no list's order depends on which others are made with it."""
        if request.height > 1:
            return RankedList.stack(list(self.in_batches(request, lambda _, ranked: ranked, as_if_alone)))
        return ranked_list(
            self._as_asked(request), self.models, self._selector_for(request), self._reasoner, self.variants
        )

    def in_batches(
        self, request: Request, finish: Callable[[int, RankedList], Result], as_if_alone: bool = False
    ) -> Iterator[Result]:
        """Answer some profiles at a time, and yield `finish(the first one's row, their lists)` for each batch."""
        request = self._as_asked(request)
        scorer = self.models.scorer(request.query.mode, request.query.include_seen)
        selector = self._selector_for(request, spare=int(as_if_alone))

        def work(start: int, stop: int) -> Result:
            batch = request.slice(start, stop)
            return finish(start, ranked_list(batch, self.models, selector, self._reasoner, self.variants, as_if_alone))

        spans = batches_of(request.profiles, scorer.fitted.dense_width, max(selector.depth, selector.n))
        first_with_history = int(np.argmax(request.profiles.rows.lengths > 0)) if len(spans) > 1 else 0
        return in_parallel(work, spans, "Recommending", first_with_history)

    def _as_asked(self, request: Request) -> Request:
        if request.query.time is None and not request.query.context:
            return request
        return request._replace(profiles=self.as_asked(request.profiles, request.query))

    def _selector_for(self, request: Request, spare: int = 0) -> AnySelector:
        query = request.query
        if request.candidates is not None:  # every one is kept, available or not
            tiers, weigher = self.rules.tiers(query), self.rules.weigher(query.weigh)
            return Selector(query.n, None, self.models.popularity, tiers, None, weigher=weigher)
        if not query.slot:
            return self.selector(query, request.allowed, spare=spare)
        for_one_row = query._replace(n=1, offset=0, cap=(), diversity=0.0)
        slots = [
            SlotRule(row, self.selector(for_one_row, both(request.allowed, self.rules.meeting(condition, query))))
            for row, condition in query.slot
        ]
        others = self.selector(query, request.allowed, spare=spare + len(slots))
        return SlotSelector(min(query.offset + query.n + spare, self.n_items), others, slots)

    def as_asked(self, profiles: Profiles, query: Query) -> Profiles:
        """Return profiles that tell the model when they are asked about, and in what context."""
        if query.context and self.ratings.facts.columns:
            given = self.ratings.facts.of_request(query.context).repeat(profiles.rows.height, axis=0)
            profiles = profiles._replace(facts=overlaid(profiles.facts, given))
        return profiles if query.time is None else profiles._replace(time=self.times.moment(query.time))

    def pooled(self, profiles: Profiles) -> Profiles:
        """Return profiles as the model knows them, in which a product's variants are one item."""
        return profiles if self.variants is None else self.variants.profiles(profiles)

    def leads(self, items: Ints) -> Ints:
        """Return the item by which the model knows each one."""
        return items if self.variants is None else self.variants.leads(items)

    def selector(self, query: Query, allowed: Mask | None, top_up: bool = True, spare: int = 0) -> Selector:
        """Work out a query's rules. The selector looks `spare` rows past the end of each list."""
        offered = self.rules.allowed(query, allowed)
        return Selector(
            n=min(query.offset + query.n + spare, self.n_items),
            allowed=self.rules.scored(offered),
            popularity=self.models.popularity if top_up else None,
            tiers=self.rules.tiers(query),
            caps=self.rules.caps(query.cap),
            diversifier=self._diversifier,
            diversity=query.diversity,
            weigher=self.rules.weigher(query.weigh),
            offered=offered,
        )

    def why_no_item_passes(self, query: Query, allowed: Mask | None) -> str:
        """Say why the filters leave nothing, or return "" if they leave something."""
        if reason := unmet(self.items, query.where, self.n_items, self.rules.now(query)):
            return reason
        passed = self.rules.allowed(query, allowed)
        return "no available item passes the filters" if passed is not None and not passed.any() else ""

    def why_empty(self, request: Request) -> str:
        """Say why one profile's list has no row."""
        query = request.query
        if reason := self.why_no_item_passes(query, request.allowed):
            return reason
        scope = self.models.scope(self.pooled(request.profiles), query.mode, query.include_seen, None)
        if scope.among is not None and not scope.among.size:
            return "this user has no item to have again"
        if query.offset:
            return "the list ends before this offset"
        if scope.hidden.size == self.n_items:
            return "every item is already rated"
        return "no unrated item passes the filters" if scope.hidden.size else "no item passes the filters"

    def with_items(self, table: pl.DataFrame) -> "Pipeline":
        """Add and change items, given as `Items.with_table` takes them."""
        items, changed = self.items.with_table(table)
        later = self.ratings.later
        if later is not None:  # the items that it brought are now in the table
            later = later._replace(items=NewIds(len(items)))
        ratings = replace(self.ratings, catalog=items.table, later=later)
        models, attributes = self.models, ratings.feedback.attributes
        described = [numbers for name, numbers in changed.items() if not is_about_stock(name)]
        if described and attributes is not None:
            undescribed = np.arange(len(self.items.catalogued), len(self.items), dtype=np.int32)
            numbers = np.unique(np.concatenate([*described, undescribed]))
            cells = pl.DataFrame([column[numbers] for column in attributes])
            models = models.with_fitted(self.fitted.with_attributes(numbers, cells))
        other = Pipeline(ratings, models, items, variants=None if described else self.variants, is_live=self._is_live)
        other.catalog.search.inherit(self.catalog.search)
        return other

    def with_facts(self, facts: Facts) -> "Pipeline":
        ratings = replace(self.ratings, facts=facts)
        return Pipeline(ratings, self.models, self.items, self.catalog.search, self.variants, self.rules, self._is_live)

    def with_events(self, table: pl.DataFrame) -> "Pipeline":
        """Take in later events, given as `read_later` returns them."""
        if table.is_empty():
            return self
        ratings = replace(self.ratings, facts=self.ratings.facts.with_values(context_of(table)))
        log, run = numbered_run(table, ratings, self.items, self.stored, self.histories)
        log, later = log.with_run(self.models.data, run)
        ratings = replace(ratings, later=log)
        models = self.models.with_events(later if self.variants is None else self.variants.later(later))
        items = self.items.with_later(log.items)
        has_same_items = (len(items), models.n_items) == (len(self.items), self.n_items)
        rules = self.rules if has_same_items else None
        return Pipeline(ratings, models, items, self.catalog.search, self.variants, rules, self._is_live)
