"""`auto`, the default: which of its parts answers each question."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from corate.arrays import Doubles, Floats, Ints, Mask
from corate.data.events import FEW_REPEATS
from corate.data.interactions import Interactions, Mode, Profiles
from corate.data.later import LaterEvents
from corate.errors import CorateError
from corate.kernels.rows import Rows
from corate.models.auto import explain
from corate.models.auto.batch import Scratch
from corate.models.auto.graph.relations import borrowed
from corate.models.auto.linear.lists import LinearWithAttributes
from corate.models.auto.linear.ranker import LinearRanker, RatingGate
from corate.models.auto.linear.trend import USUAL_TREND
from corate.models.auto.ranker.ranker import Question
from corate.models.auto.scoring import Scorer
from corate.models.auto.similar import CLOSEST, Similarity
from corate.models.auto.snapshot import Snapshot
from corate.models.auto.stages import Stages
from corate.models.auto.state import AutoState
from corate.models.auto.ties import MostSimilar, Ties
from corate.models.base import Closest, Estimates, Fitted, Model, Scores, Selection, Terms, setting
from corate.models.content.matches import Matcher
from corate.models.content.ratings import estimates
from corate.models.content.state import ContentState
from corate.models.factor.model import FittedFactor
from corate.models.ignored import FREE_SHOWINGS, fatigue_factors
from corate.models.live.showings import ImpressionNorms
from corate.models.state import Lazy
from corate.wording import counted

_WIDE_CATALOGUE = 20_000  # up to so many items, each is quickly compared with all
_NEARLY_NOW = 0.05  # units of the log's clock; a question about an earlier moment is about the past


@dataclass(frozen=True, kw_only=True)
class Auto(Model):
    """Predicts with `factor`. Lists by a ranker over named signals, or by a linear one where there is no order.

    Attributes reach new and rare items. Each part is tuned on data held out of the training data.
    """

    name: ClassVar[str] = "auto"
    uses_times: ClassVar[bool] = True

    # The most items that get dense work. The others are linked to their nearest neighbours.
    head: int = setting(3072, 1, 32_768)
    # Where there are times, scores are multiplied by each item's recent share of ratings over its usual, to this power.
    trend: float = setting(USUAL_TREND, 0, 4)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedAuto":
        return FittedAuto(self, data, seed)


class _Lasting:
    """What takes time to build, and stays the same when items change or events come."""

    def __init__(self, state: AutoState, data: Interactions) -> None:
        self._rating, self._linear, self._likeness, self._scale = state.rating, state.linear, state.likeness, data.scale
        self._signals, self._relations = state.signals, (state.together, state.after, state.nearby)
        self._content = state.content
        self._matcher: Matcher | None = None
        self.spare_scratch: list[Scratch] = []

    @cached_property
    def linear(self) -> LinearRanker:
        return LinearRanker(RatingGate(self._rating, self._scale), self._linear.get())

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity(self.linear, self._likeness)

    @cached_property
    def ties(self) -> Ties:
        signals = self._signals.get()
        assert signals is not None
        relations = [table for relation in self._relations if (table := relation.get()) is not None]
        closest = partial(self.similarity.closest, content=self._content.get())
        return Ties(relations, signals, MostSimilar(closest) if self._rating else None)

    def matcher(self, content: ContentState) -> Matcher:
        matcher = self._matcher
        if matcher is None or matcher.state is not content:
            matcher = self._matcher = Matcher(content, self._scale)
        return matcher


def _up_to(profiles: Profiles, time: int, data: Interactions) -> Profiles:
    """Leave out the events and impressions after a moment."""
    events, impressions = profiles.events, profiles.impressions
    if impressions is not None and impressions.times is not None:
        profiles = profiles._replace(impressions=impressions.keep(impressions.times <= time))
    if events is None or events.times is None or events.times.max(initial=time) <= time:
        return profiles
    events = events.keep(events.times <= time)
    return profiles._replace(rows=events.aggregate(data.scale.kind), events=events, stored=False)


class FittedAuto(Fitted[Auto, AutoState]):
    knows_newcomers = True

    def learn(self) -> AutoState:
        return Stages(self).state()

    def renewed(self) -> "FittedAuto":
        if not self.state.lost_its_rankers or not self.data.has_histories:
            return self
        renewed = self.with_state(Stages(self, kept=self.state).state())
        renewed.prepare()
        return renewed

    @property
    def is_outdated(self) -> bool:
        return self.state.lost_its_rankers

    @cached_property
    def _lasting(self) -> _Lasting:
        return _Lasting(self.state, self.data)

    def _changed(self, **stages: Any) -> "FittedAuto":
        changed = self.with_state(replace(self.state, **stages))
        changed._lasting = self._lasting
        return changed

    def with_events(self, later: LaterEvents) -> "FittedAuto":
        signals = self.state.signals.get()
        if signals is None or signals.meter is None:
            return self
        return self._changed(signals=Lazy.of(signals.with_events(later, self.data.scale)))

    def with_attributes(self, items: Ints, attributes: pl.DataFrame) -> "FittedAuto":
        if self.content is None or (content := self.content.with_attributes(items, attributes)) is self.content:
            return self
        return self._changed(content=Lazy.of(content))

    @property
    def rating(self) -> FittedFactor | None:
        return self.state.rating

    @property
    def content(self) -> ContentState | None:
        return self.state.content.get()

    def choices(self) -> dict[str, Any]:
        state, linear = self.state, self.state.linear.get()
        chosen: dict[str, Any] = {"head": len(linear.prior), **linear.chosen}
        if self.rating is not None:
            chosen |= {f"factor {key}": value for key, value in self.rating.choices().items()}
        if self.content is not None:
            chosen |= self.content.choices()
        for question in state.questions.get():
            ranker = state.ranker(question)
            chosen[f"{question} learned from"] = f"{counted(ranker.network.lists, 'list')}, split by {ranker.split}"
        return chosen

    @cached_property
    def n_items(self) -> int:
        signals = self.state.signals.get() if self.state.signals.is_known else None  # it is, after any later event
        return max(self.data.n_items, self.content.n_items if self.content else 0, signals.n_items if signals else 0)

    @property
    def modes(self) -> tuple[Mode, ...]:
        if "next" not in self.state.questions.get():
            return ("for-you",)
        return ("for-you", "next", "again") if self.data.shape.repeats >= FEW_REPEATS else ("for-you", "next")

    @property
    def dense_width(self) -> int:
        return 2 * len(self.state.linear.get().prior) + (self._matcher.most_matches if self._matcher else 0)

    # Lists.

    @cached_property
    def _matcher(self) -> Matcher | None:
        return None if self.content is None else self._lasting.matcher(self.content)

    @cached_property
    def _snapshot(self) -> Snapshot:
        signals = self.state.signals.get()
        assert signals is not None
        return Snapshot(signals, self._lasting.linear, self._matcher, self._lasting.spare_scratch)

    @cached_property
    def _with_attributes(self) -> LinearWithAttributes | None:
        list_ends = self.state.list_ends.get()
        if self._matcher is None or list_ends is None:
            return None
        return LinearWithAttributes(self._lasting.linear, self._matcher, list_ends)

    def _is_past(self, time: int | str | None) -> bool:
        if time is None or "past" not in self.state.questions.get():
            return False
        if isinstance(time, str):
            return True
        signals = self.state.signals.get()
        assert signals is not None and signals.meter is not None
        return time < signals.meter.clock.now - _NEARLY_NOW * signals.meter.clock.unit

    def _question(self, profiles: Profiles) -> Question | None:
        """Return the question whose ranker answers some profiles, or None to leave them to the linear one."""
        wanted: tuple[Question, ...]
        if profiles.events is None:
            wanted = ()
        elif profiles.cart:
            wanted = ("cart", "next", "for-you")
        elif self._is_past(profiles.time):
            wanted = ("past",)
        else:
            wanted = ("for-you",) if profiles.mode == "for-you" else ("next", "for-you")
        return next((question for question in wanted if question in self.state.questions.get()), None)

    def _scorer(self, profiles: Profiles) -> tuple[Scorer | None, Profiles]:
        """Return what ranks some profiles, and the profiles as of their moment."""
        question, time = self._question(profiles), profiles.time
        if question is None:
            return None, profiles
        snapshot, ranker = self._snapshot, self.state.ranker(question)
        if self._is_past(time):
            if isinstance(time, int):
                profiles = _up_to(profiles, time, self.data)
            return Scorer(snapshot, ranker, None), profiles
        now = time if isinstance(time, int) else snapshot.signals.now
        return Scorer(snapshot, ranker, now if ranker.split == "time" else None), profiles._replace(time=None)

    def _learn_for(self, profiles: Profiles) -> None:
        """Learn side by side the stages that these profiles' lists need."""
        state = self.state
        jobs: list[Callable[[], Any]] = [state.content.get, state.linear.get, lambda: self.rating and self.rating.state]
        if question := self._question(profiles):
            jobs = [partial(state.ranker, question), *jobs, state.signals.get]
        self.learn_parts(*jobs)

    def scores(self, profiles: Profiles) -> Scores:
        return self.scores_for(profiles, Selection(self.n_items, Rows.empty(profiles.rows.height, self.n_items)))

    def scores_for(self, profiles: Profiles, selection: Selection) -> Scores:
        if not self.state.linear.is_known:
            self._learn_for(profiles)
        scorer, profiles = self._scorer(profiles)
        if scorer is not None:
            return scorer.scores(profiles, selection)
        if self._with_attributes is not None:
            return self._with_attributes.scores(profiles, selection)
        return self._lasting.linear.scores(profiles)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        scorer, profiles = self._scorer(profiles)
        if scorer is not None and len(rows):
            terms = explain.terms(scorer, self._lasting.ties, profiles, rows, items)
        else:
            terms = (self._with_attributes or self._lasting.linear).terms(profiles, rows, items)
            if len(rows) and self.state.questions.get():
                matches = self._matcher.terms(profiles.rows, rows, items) if self._matcher else None
                terms = explain.only_tied(terms, self._lasting.ties, items, matches)
        return terms._replace(offset_is_popularity=True)

    def pair_scores(self, profiles: Profiles, rows: Ints, items: Ints) -> Doubles:
        scorer, profiles = self._scorer(profiles)
        if scorer is not None and len(rows):
            return explain.pair_scores(scorer, profiles, rows, items)
        return (self._with_attributes or self._lasting.linear).terms(profiles, rows, items).totals()

    # Impressions.

    @cached_property
    def _impression_norms(self) -> ImpressionNorms | None:
        signals = self.state.signals.get()
        return signals.encoding.impression_norms if signals else None

    @property
    def ranks_newcomers(self) -> bool:
        """Shown lists teach the ranker about users with no history, too."""
        may_have_norms = self.state.signals.is_known or self.data.impressions is not None
        return may_have_norms and self._impression_norms is not None

    def fatigue(self, profiles: Profiles) -> Rows | None:
        """The ranker has learned from as many showings as the log has. Past those, a fixed rule holds."""
        if profiles.impressions is None:
            return None
        signals = self.state.signals.get()
        now, unit = (signals.now, signals.encoding.unit) if signals else (None, None)
        if isinstance(profiles.time, int):
            now, profiles = profiles.time, _up_to(profiles, profiles.time, self.data)
        free = max(self._impression_norms.covered_repeats if self._impression_norms else 0, FREE_SHOWINGS)
        return fatigue_factors(profiles, None if profiles.time == "last" else now, unit, free)

    # Ratings.

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        assert self.rating is not None
        return estimates(self.rating, self.content, profiles, rows, items)

    # Related items.

    def _relation(self, relation: str) -> Lazy[Rows | None]:
        return self.state.together if relation == "together" else self.state.after

    @property
    def relations(self) -> tuple[str, ...]:
        questions = self.state.questions.get()
        if self.state.lost_its_rankers:
            return ("alike", *(each for each in ("together", "after") if self._relation(each).get() is not None))
        if "next" not in questions:
            return ("alike",)
        return ("alike", "together", "after") if "cart" in questions else ("alike", "after")

    def related_items(self, items: Ints, relation: Literal["together", "after"]) -> Rows:
        table = self._relation(relation).get()
        if table is None:
            needs = "baskets (--columns basket=NAME)" if relation == "together" else "times that put events in order"
            raise CorateError(f"relation={relation} needs a model fitted on a log with {needs}, and this one was not.")
        rows = [
            table.slice(item, item + 1) if item < table.height else borrowed(table, self.similar_items(item))
            for item in items.tolist()
        ]
        return Rows.stack(rows)._replace(width=self.n_items)

    def similar_items(self, item: int) -> Floats:
        """An item that has had events only since the fit, and no attributes, is like no other."""
        alike = np.zeros(self.n_items, np.float32)
        if item < (self.content or self.data).n_items:
            found = self._lasting.similarity.to(item, self.content)
            alike[: len(found)] = found
        return alike

    def closest_items(self, items: Ints, n: int) -> Closest | None:
        if self.n_items <= _WIDE_CATALOGUE or n > CLOSEST:
            return None
        return Closest(self._lasting.similarity.closest(items, self.content)._replace(width=self.n_items), CLOSEST)

    def has_no_events(self, items: Ints) -> Mask:
        is_new = super().has_no_events(items)
        if is_new.any() and self.state.signals.is_known and (signals := self.state.signals.get()):
            is_new &= ~np.isin(items, signals.launched)
        return is_new

    def shared_attributes(self, items: Ints, others: Ints) -> list[str]:
        return self.content.shared(items, others) if self.content else super().shared_attributes(items, others)
