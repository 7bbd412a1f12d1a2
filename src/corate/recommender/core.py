"""`Recommender`: the public questions, and adding items, saving and loading."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from corate.arrays import Mask
from corate.data.interactions import Mode
from corate.data.items import Items
from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.files import Location
from corate.forks import require_polars
from corate.models.base import Fitted, Model
from corate.progress import log
from corate.reading.checked import CheckedEvents
from corate.reading.later import read_later
from corate.reading.reader import read_catalog
from corate.reading.users import read_users
from corate.recommender.answers import lists, predict
from corate.recommender.answers.audience import audience
from corate.recommender.answers.explain import explain
from corate.recommender.answers.page import page
from corate.recommender.answers.rank import rank
from corate.recommender.answers.search import search
from corate.recommender.answers.similar import RelatedItems, item_vectors, similar_users
from corate.recommender.answers.tables import frame_of, named, stacked
from corate.recommender.catalog.exclusions import Exclusions
from corate.recommender.histories import History
from corate.recommender.histories.people import People, some_of
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.modes import Models
from corate.recommender.request.checks import checked_n
from corate.recommender.request.options import (
    AudienceOptions,
    BatchOptions,
    ExplainOptions,
    PageOptions,
    PredictOptions,
    RankOptions,
    RecommendOptions,
    SearchOptions,
    SimilarAllOptions,
    SimilarOptions,
    takes,
)
from corate.recommender.request.query import Query
from corate.storage import modelfile
from corate.wording import counted


class Recommender:
    """A fitted model with its ids, titles and histories. Make one with `corate.fit` or `corate.load`.

    It never changes, and is safe to share between threads and with forked processes. Results are Polars frames.
    """

    def __init__(
        self,
        ratings: Ratings,
        fitted: Fitted[Any],
        notes: dict[str, Any] | None = None,
        *,
        fallbacks: dict[str, Fitted[Any]] | None = None,
    ) -> None:
        self._pipeline = Pipeline(ratings, Models(fitted, ratings.feedback, fallbacks or {}, sealed=False))
        self.notes = notes or {}  # JSON values that travel with the model file

    @staticmethod
    def _of(pipeline: Pipeline, notes: dict[str, Any]) -> "Recommender":
        recommender = object.__new__(Recommender)
        recommender._pipeline, recommender.notes = pipeline, dict(notes)
        return recommender

    def __repr__(self) -> str:
        return f"<Recommender {self.model} on {self.ratings!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(of_parts, self.ratings, self._pipeline.models.parts(), self.notes), ()

    @property
    def model(self) -> Model:
        """The model's settings."""
        return self.fitted.model

    @property
    def fitted(self) -> Fitted[Any]:
        """What the model has learned."""
        return self._pipeline.fitted

    @property
    def ratings(self) -> Ratings:
        """The data that the model was fitted on, with any later events."""
        return self._pipeline.ratings

    @property
    def items(self) -> Items:
        """Every item's id, title and attributes."""
        return self._pipeline.items

    @property
    def n_items(self) -> int:
        """How many items can be listed."""
        return self._pipeline.n_items

    @property
    def has_ratings(self) -> bool:
        """Whether the data holds ratings, which `predict` needs."""
        return self.fitted.data.scale.kind == "ratings"

    @property
    def modes(self) -> tuple[Mode, ...]:
        """The modes that this model and its data support."""
        return self._pipeline.models.modes

    @property
    def relations(self) -> tuple[str, ...]:
        """The relations that `similar` supports."""
        return self.fitted.relations

    @takes(RecommendOptions, predicted=True)
    def recommend(self, user: Any = None, n: int = 10, **options: Unpack[RecommendOptions]) -> pl.DataFrame:
        """List the best `n` items for a user, for some users or for visitors.

        An unknown user, or a visitor with an empty history, gets what is popular now.
        """
        query = Query.of(n, **options)
        who = self._pipeline.people.find(user, options, self._pipeline.times.moment(query.time))
        return lists.recommend(self._pipeline, who, query, options)

    @takes(BatchOptions)
    def recommend_all(self, n: int = 10, **options: Unpack[BatchOptions]) -> pl.DataFrame:
        """List the best `n` items for every user, or for every one of `visitors`. `batches` streams them."""
        query = Query.of(n, **options)
        who = self._all(options, query)
        lists.ensure_table_fits(len(who.ids), min(query.n, len(self.items)), "batches()")
        return stacked(lists.batches(self._pipeline, who, query, options))

    @takes(BatchOptions)
    def batches(self, n: int = 10, **options: Unpack[BatchOptions]) -> Iterator[pl.DataFrame]:
        """Yield the rows of `recommend_all`, some users at a time."""
        query = Query.of(n, **options)
        return lists.batches(self._pipeline, self._all(options, query), query, options)

    @takes(PageOptions, predicted=True)
    def page(self, rows: Any, user: Any = None, n: int = 10, **options: Unpack[PageOptions]) -> pl.DataFrame:
        """List several rows for one person, with no item twice. The column `row` numbers them from 1.

        Each row is a dict of `n` and these keywords, or with `similar` an item and any `relation`. Its `where`, `cap`,
        `boost` and `exclude` add to the page's, and its other keywords replace the page's.
        """
        return page(self._pipeline, user, rows, {"n": n, **options})

    @takes(RankOptions)
    def rank(self, user: Any = None, items: Any = None, **options: Unpack[RankOptions]) -> pl.DataFrame:
        """Order some candidates for one person, as a list would, and keep every one.

        Those that the model does not know follow, as given, with no score. Those that cannot be sold come last.
        """
        if items is None:
            raise CorateError("Say which items to rank.")
        if options.get("mode") is None:
            options["mode"] = "next" if "next" in self.modes else "for-you"
        query = Query.of(**options)
        return rank(self._pipeline, self._person(user, options, query).profiles, items, query)

    @takes(ExplainOptions)
    def explain(self, user: Any = None, item: Any = None, **options: Unpack[ExplainOptions]) -> pl.DataFrame:
        """Split an item's score into terms, largest first. They sum to its score in a list with the same keywords."""
        if item is None:
            raise CorateError("Say which item to explain.")
        query = Query.of(**options)
        who = self._person(user, options, query)
        return explain(self._pipeline, who.profiles, self._pipeline.catalog.require(item), query)

    @takes(PredictOptions)
    def predict(self, user: Any = None, item: Any = None, **options: Unpack[PredictOptions]) -> float:
        """Predict one rating. An unknown user or item gets a general estimate, with a notice."""
        return self.prediction(user, item, **options)["predicted"][0]

    @takes(PredictOptions)
    def prediction(self, user: Any = None, item: Any = None, **options: Unpack[PredictOptions]) -> pl.DataFrame:
        """Return `predict` as a row with its source."""
        if item is None:
            raise CorateError("Say which item to predict.")
        query = Query.of(**options)
        ids, profiles = self._person(user, options, query)
        return predict.prediction(self._pipeline, People(ids, self._pipeline.as_asked(profiles, query)), item)

    def predict_pairs(self, pairs: Any) -> pl.DataFrame:
        """Predict each (user, item) row of a table or a file, in its order."""
        return predict.predict_pairs(self._pipeline, pairs)

    @takes(AudienceOptions)
    def audience(self, item: Any, n: int = 10, **options: Unpack[AudienceOptions]) -> pl.DataFrame:
        """List the `n` users whose scores for an item are highest, among those whose list in `mode` could hold it."""
        query = Query.of(n, **options)
        return audience(self._pipeline, self._pipeline.catalog.require(item), query, options.get("exclude_users"))

    @takes(SimilarOptions)
    def similar(
        self, item: Any = None, n: int = 10, *, user: Any = None, **options: Unpack[SimilarOptions]
    ) -> pl.DataFrame:
        """List the `n` items most related to an item, or the users most like a user. Only positive values count.

        Given an item and a user, it leaves out that user's own items.
        """
        query = Query.of(n, **options)
        if item is None:
            return self._similar_users(user, query, options)
        items = np.array([self._pipeline.catalog.require(item)], np.int32)
        allowed = self._allowed(options)
        profile = None if user is None else self._person(user, {}, query).profiles
        own = None if profile is None else profile.owned()
        related = RelatedItems(self._pipeline, query, options.get("relation", "alike"), allowed, own, profile)
        found = related.table(items, whole=False)
        if not len(found):
            reason = self._pipeline.why_no_item_passes(query, allowed)
            lists.say_why_empty(reason or f"nothing that qualifies is related to {item!r}", "list")
        return found

    @takes(SimilarAllOptions)
    def similar_all(self, n: int = 10, **options: Unpack[SimilarAllOptions]) -> pl.DataFrame:
        """Return `similar` for every item, as one table. `similar_batches` streams it."""
        lists.ensure_table_fits(self.n_items, min(checked_n(n), self.n_items), "similar_batches()")
        return stacked(self.similar_batches(n, **options))

    @takes(SimilarAllOptions)
    def similar_batches(self, n: int = 10, **options: Unpack[SimilarAllOptions]) -> Iterator[pl.DataFrame]:
        """Yield `similar` for every item, some items at a time."""
        query = Query.of(n, **options)
        return RelatedItems(self._pipeline, query, options.get("relation", "alike"), self._allowed(options)).tables()

    def vectors(self) -> pl.DataFrame:
        """Return a vector of length 1 for each item. Items that are alike have a high dot product."""
        vectors = item_vectors(self._pipeline)
        items = np.arange(len(vectors), dtype=np.int32)
        return frame_of([*named(self._pipeline, items), pl.Series("vector", vectors)])

    @takes(SearchOptions)
    def search(self, text: str, n: int = 10, **options: Unpack[SearchOptions]) -> pl.DataFrame:
        """Find items by their titles and attributes, ignoring accents and punctuation and allowing a typo."""
        return search(self._pipeline, text, Query.of(n, **options), self._allowed(options))

    def with_items(self, items: Any, *, columns: Any = None, encoding: str | None = None) -> "Recommender":
        """Return the same model, with no refit, where an items file or table has added or changed items.

        Items and columns that it does not name stay as they are. `columns` and `encoding` are as in `corate.read`.
        """
        known, facts = self.ratings.items, self.items.columns
        table = read_catalog(items, columns=columns, encoding=encoding, known=known, facts=facts)
        changed = self._with_item_table(table)
        if added := len(changed.items) - len(self.items):
            unused = len(changed.items) - changed.n_items if self.model.name != "auto" else 0
            advice = f" {self.model.name} lists only items that have events; auto can list these." if unused else ""
            log.info("Added %s with no events.%s", counted(added, "item"), advice)
        return changed

    def with_item_changes(self, changes: list[dict[str, Any]]) -> "Recommender":
        """Return `with_items` for a few dicts, each with an `item`. A key that is left out stays as it was."""
        return self._with_item_table(self.items.completed(changes))

    def with_users(self, users: Any, *, encoding: str | None = None) -> "Recommender":
        """Return the same model, with no refit, where a users file or table has added or changed users' facts.

        Users and columns that it does not name stay as they are, and a blank cell clears a fact.
        """
        require_polars("Changing the users")
        ids, *table = read_users(users, self.ratings.read_as, encoding).get_columns()
        facts = self.ratings.facts
        if unused := [cells.name for cells in table if facts.place(cells.name) < 0]:
            log.info("The model was not fitted with %s, so it cannot use that until it is.", some_of(unused))
        return Recommender._of(self._pipeline.with_facts(facts.with_values(table).with_users(ids, table)), self.notes)

    def with_user_changes(self, changes: list[dict[str, Any]]) -> "Recommender":
        """Return `with_users` for a few dicts, each with a `user`. A key that is left out stays as it was."""
        require_polars("Changing the users")
        return Recommender._of(self._pipeline.with_facts(self.ratings.facts.with_changes(changes)), self.notes)

    def with_events(self, events: Any, **reading: Any) -> "Recommender":
        """Return the same model, with no refit, once it has taken in later events. This one stays as it is.

        `events` is any source that `corate.read` takes, with the columns of the fitted log. Its users and items may
        be new. It is read as the log was, unless `reading` gives other keywords of `corate.read`.
        """
        table = events.table if isinstance(events, CheckedEvents) else read_later(events, self.ratings, reading)
        return Recommender._of(self._pipeline.with_events(table), self.notes)

    def prepare(self) -> None:
        """Learn now whatever a lazy fit has left for later."""
        for part in self._pipeline.models.parts().values():
            part.prepare()

    def save(self, path: Location) -> None:
        """Write one file with the model, ids, titles and histories. A failure leaves an old file whole."""
        modelfile.save(path, self.ratings, self._pipeline.models.parts(), self.notes)

    def _person(self, user: Any, options: Mapping[str, Any], query: Query) -> People:
        return self._pipeline.people.one(user, options, self._pipeline.times.moment(query.time))

    def _all(self, options: BatchOptions, query: Query) -> People:
        if options.get("visitors") is None:
            return self._pipeline.people.everyone()
        return self._pipeline.people.visitors(options["visitors"], self._pipeline.times.moment(query.time))

    def _allowed(self, options: Mapping[str, Any]) -> Mask | None:
        if Exclusions.of(options).for_each is not None:
            raise CorateError("Exclusions for each user go with recommend. Here, exclude takes only items.")
        return self._pipeline.catalog.allowed(options.get("exclude"), options.get("only"))

    def _similar_users(self, user: Any, query: Query, options: SimilarOptions) -> pl.DataFrame:
        if user is None:
            raise CorateError("Give either an item or a user.")
        has_rules = query != Query(query.n, query.offset, query.time, context=query.context)
        names_items = options.get("exclude") is not None or options.get("only") is not None
        if has_rules or names_items or options.get("relation", "alike") != "alike":
            raise CorateError("Filters and relations apply to similar items, not to similar users.")
        if not isinstance(user, History) and not self._pipeline.people.knows(user):
            raise CorateError(f"Unknown user {user!r}.{self.ratings.users.hint(user)}")
        return similar_users(self._pipeline, self._person(user, {}, query).profiles, query)

    def _with_item_table(self, table: pl.DataFrame) -> "Recommender":
        require_polars("Changing the items")
        return Recommender._of(self._pipeline.with_items(table), self.notes)


def pipeline_of(recommender: Recommender) -> Pipeline:
    """Return a recommender's numeric side, for corate's other interfaces."""
    return recommender._pipeline


def as_live(recommender: Recommender) -> Recommender:
    """Return a recommender as the service asks it: `now` in a condition is the machine's clock."""
    pipeline = recommender._pipeline
    return Recommender._of(Pipeline(pipeline.ratings, pipeline.models, is_live=True), recommender.notes)


def of_parts(ratings: Ratings, parts: dict[str, Fitted[Any]], notes: dict[str, Any]) -> Recommender:
    """Put together what `Models.parts` returns. Nothing that it lacks is ever learned."""
    fallbacks = {name: part for name, part in parts.items() if name != "fitted"}
    later_width = 0 if ratings.later is None else ratings.later.width
    models = Models(parts["fitted"], ratings.feedback, fallbacks, sealed=True, later_width=later_width)
    return Recommender._of(Pipeline(ratings, models), notes)


def load(path: Location) -> Recommender:
    """Open a saved model. Its arrays stay on disk, shared between processes."""
    return of_parts(*modelfile.load(path))
