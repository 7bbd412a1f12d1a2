"""The stages of `auto`'s fit. Each runs once, when a question or a later stage first needs it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Ints
from corate.data.clock import bounded_size, latest_of_each, most_for_one_user, start_of_latest
from corate.data.events import FEW_REPEATS, Events
from corate.data.interactions import Interactions
from corate.data.splits import goals_of
from corate.kernels.blas import serial_blas
from corate.kernels.rows import Rows, first_columns, spread
from corate.models.auto.candidates import first_score_mix
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph.associations import in_histories
from corate.models.auto.graph.families import find_families
from corate.models.auto.graph.partners import Relation
from corate.models.auto.graph.relations import related
from corate.models.auto.graph.tables import with_usual_best
from corate.models.auto.known import Known
from corate.models.auto.linear.evidence import Evidence, gather
from corate.models.auto.linear.lists import measure_list_ends
from corate.models.auto.linear.ranker import Blend, LinearRanker, LinearState, RatingGate, blended
from corate.models.auto.linear.trend import trends
from corate.models.auto.linear.tuning import DEFAULT, learn_blend
from corate.models.auto.noise import times_are_noise
from corate.models.auto.ranker.past import HeldGoals, LastSteps, Past, Replay
from corate.models.auto.ranker.ranker import Question, Ranker
from corate.models.auto.ranker.shown import ShownReplay
from corate.models.auto.ranker.training import train_ranker
from corate.models.auto.signal_set import SignalSet
from corate.models.auto.signals.base import Feature
from corate.models.auto.similar import Likeness
from corate.models.auto.state import AutoState
from corate.models.base import Fitted
from corate.models.content.features import Described, describe
from corate.models.content.matches import Matcher
from corate.models.content.nearest import nearest_items
from corate.models.content.priors import Priors
from corate.models.content.state import ContentState
from corate.models.context.lifts import UsefulColumn
from corate.models.context.tuning import useful_columns
from corate.models.cooccurrence import PopularityOrder, sample_of
from corate.models.factor.model import Factor
from corate.models.live.showings import ImpressionNorms, Showings
from corate.models.live.traffic import TrafficMeter
from corate.models.shards import Local, Shards
from corate.models.state import Lazy
from corate.models.validation import Validation
from corate.progress import log

# What cannot be summed over all users comes from as many as have this many events, and the rankers from fewer.
_SAMPLED_EVENTS, _TRAINING_EVENTS, _PROBED_EVENTS = 6_000_000, 1_500_000, 400_000
_PRIOR_RATINGS, _LIST_END_USERS = 600_000, 256
_ALIKE = 24
_MOST_IMPRESSIONS = 4_000_000  # of a sample, the latest


class _Sample(NamedTuple):
    events: Events
    impressions: Events | None  # of the same users, and then of those who have no event


def _bounded(events: Events) -> Events:
    """Of a user with more than their share, keep the latest."""
    return latest_of_each(events, most_for_one_user(bounded_size(events), events.height))


def _count_events(part: Interactions) -> int:
    return part.log.size


class Stages:
    def __init__(self, fitted: Fitted, kept: AutoState | None = None) -> None:
        """Given a `kept` state, only its signals and rankers are learned."""
        self._fitted, self._model, self._shards = fitted, fitted.model, fitted.shards
        self._shape, self._scale, self._seed = fitted.data.shape, fitted.data.scale, fitted.seed

        self._rating = fitted.part(Factor()) if self._scale.kind == "ratings" else None
        self._blend = Lazy(self._learn_blend)
        self._linear = Lazy(self._learn_linear)
        self._described = Lazy(self._describe)
        self._content = Lazy(self._learn_content)
        self._list_ends = Lazy(self._measure_list_ends)
        self._priors = Lazy(self._find_priors)
        self._alike = Lazy(self._link_alike)
        self._families = Lazy(self._find_families)
        self._n_events = Lazy(partial(self._shards.total, _count_events))
        self._useful_facts = Lazy(self._choose_facts)
        self._questions = Lazy(self._choose_questions)
        self._training_sample = Lazy(partial(self._sample_with_impressions, _TRAINING_EVENTS))
        self._training_log = Lazy(lambda: self._training_sample.get().events)
        self._encoding = Lazy(self._choose_encoding)
        self._signals = Lazy(self._learn_signals)
        self._present = Lazy(self._hold_out_for_present)
        self._likeness = Likeness()
        if kept is not None:
            self._rating, self._linear, self._likeness = kept.rating, kept.linear, kept.likeness
            self._content, self._list_ends = kept.content, kept.list_ends
            content = kept.content.get()
            self._described = Lazy.of(
                content and Described(content.space, content.linker.features, content.reliability)
            )

    def state(self) -> AutoState:
        return AutoState(
            rating=self._rating,
            linear=self._linear,
            content=self._content,
            list_ends=self._list_ends,
            likeness=self._likeness,
            questions=self._questions,
            signals=self._signals,
            for_you=Lazy(partial(self._train, "for-you")),
            next=Lazy(partial(self._train, "next")),
            cart=Lazy(partial(self._train, "cart")),
            past=Lazy(partial(self._train, "past")),
            together=Lazy(partial(self._find_related, "together")),
            after=Lazy(partial(self._find_related, "after")),
            nearby=Lazy(self._find_nearby),
        )

    # The linear ranker.

    def _evidence_and_gate(self, data: Interactions) -> tuple[Evidence, RatingGate]:
        """Learn what a blend is made of, from part of the data."""
        rating = Factor().fit(data, self._seed) if self._rating else None
        learn_evidence = partial(gather, Local(data), self._model.head, self._seed)
        evidence, _ = self._fitted.learn_parts(learn_evidence, lambda: rating and rating.state)
        return evidence, RatingGate(rating, data.scale)

    @serial_blas()
    def _learn_blend(self) -> Blend:
        validation = Validation.split(self._shards, self._seed)
        if validation is None:
            return DEFAULT
        log.info("Choosing settings on held-out data.")
        return learn_blend(validation, *self._evidence_and_gate(validation.train))

    def _blended(self, evidence: Evidence, shards: Shards) -> LinearState:
        blend, power = self._blend.get(), self._model.trend
        rises = trends(shards, self._seed) if power else None
        linear = blended(evidence, blend, None if rises is None else rises**power)
        chosen = {"validated": blend is not DEFAULT, **linear.chosen, "trend": 0.0 if rises is None else power}
        return replace(linear, chosen=chosen)

    @serial_blas()
    def _learn_linear(self) -> LinearState:
        learn_evidence = partial(gather, self._shards, self._model.head, self._seed)
        evidence, _ = self._fitted.learn_parts(learn_evidence, self._blend.get)
        return self._blended(evidence, self._shards)

    # Attributes.

    @serial_blas()
    def _describe(self) -> Described | None:
        if (attributes := self._fitted.data.attributes) is None:
            return None
        log.info("Learning from the items' attributes.")
        return describe(self._shards, attributes, self._seed)

    @serial_blas()
    def _learn_content(self) -> ContentState | None:
        described = self._described.get()
        return None if described is None else ContentState.learn(self._shards, described, self._seed)

    @serial_blas()
    def _measure_list_ends(self) -> Doubles | None:
        if self._described.get() is None:
            return None
        linear = LinearRanker(RatingGate(self._rating, self._scale), self._linear.get())
        return measure_list_ends(linear, self._shards.sample(_LIST_END_USERS, self._seed))

    def _find_priors(self) -> Priors | None:
        if (content := self._content.get()) is None:
            return None
        return Priors.of(content.linker, sample_of(self._shards, _PRIOR_RATINGS, self._seed), content.reliability)

    def _link_alike(self) -> Rows:
        """Return each item's nearest by attributes, with a last row and column for any unknown item."""
        n_items = self._shards.n_items
        if (described := self._described.get()) is None:
            return Rows.empty(n_items + 1, n_items + 1)
        cosines = nearest_items(described.features.slice(0, n_items), _ALIKE, PopularityOrder.take(self._shards).order)
        alike = with_usual_best(cosines.with_values(cosines.values**2), 0.5)
        return spread(alike, np.arange(n_items), n_items + 1)._replace(width=n_items + 1)

    # Signals.

    def _sample(self, most_events: int) -> Events:
        return self._sample_with_impressions(most_events).events

    def _sample_with_impressions(self, most_events: int) -> _Sample:
        """Return some users' events, and their impressions if all share a clock."""
        n_users = max(int(self._shards.n_users * most_events / self._n_events.get()), 1)
        sample = self._shards.sample(n_users, self._seed)
        events, impressions, is_idle = sample.log, sample.impressions, sample.log.lengths == 0
        if is_idle.any():
            events = events.take(np.flatnonzero(~is_idle))
        if impressions is None or impressions.times is None or self._shape.clock not in ("timeline", "dates"):
            return _Sample(_bounded(events), None)
        impressions = _bounded(impressions.take(np.argsort(is_idle, kind="stable")))
        if impressions.size > _MOST_IMPRESSIONS:
            assert impressions.times is not None
            since = start_of_latest(impressions, _MOST_IMPRESSIONS / impressions.size)
            impressions = impressions.keep(impressions.times >= since)
        return _Sample(_bounded(events), impressions if impressions.size else None)

    def _choose_facts(self) -> tuple[UsefulColumn, ...]:
        events = self._fitted.data.events
        if events is None or events.facts is None:
            return ()
        return useful_columns(self._sample(_PROBED_EVENTS), self._scale, self._seed)

    def _choose_questions(self) -> tuple[Question, ...]:
        """Return none where the log has nothing that the linear ranker does not see."""
        shape = self._shape
        has_times = shape.clock != "none"
        only_times = has_times and not (shape.baskets or shape.vocabulary or shape.repeats >= FEW_REPEATS)
        has_passing_facts = any(not column.lasts for column in self._useful_facts.get())
        if only_times and not has_passing_facts and times_are_noise(self._sample(_PROBED_EVENTS), self._seed):
            log.info("The times show no order or trend, so lists go by whole histories.")
            return ()
        is_answered: dict[Question, bool] = {
            "for-you": has_times or bool(shape.vocabulary) or has_passing_facts,
            "next": has_times or shape.baskets,
            "cart": shape.baskets,
            "past": shape.clock in ("timeline", "dates"),
        }
        return tuple(question for question, answered in is_answered.items() if answered)

    def _choose_encoding(self) -> Encoding:
        events, impressions = self._training_sample.get()
        encoding = replace(Encoding.of(events, self._shape, self._scale), facts=self._useful_facts.get())
        if impressions is None:
            return encoding
        return replace(encoding, impression_norms=ImpressionNorms.of(events, impressions, TrafficMeter.of(events)))

    def _known(self, events: Events, meter: TrafficMeter | None, showings: Showings | None) -> Known:
        return Known(
            events=events._replace(width=events.width + 1),
            encoding=self._encoding.get(),
            scale=self._scale,
            meter=meter,
            alike=self._alike.get(),
            families=self._families.get(),
            has_attributes=self._described.get() is not None,
            trend=self._model.trend,
            seed=self._seed,
            showings=showings or Showings.none(),
        )

    def signals_on(self, events: Events, meter: TrafficMeter | None, showings: Showings | None = None) -> SignalSet:
        return SignalSet.fit(self._known(events, meter, showings))

    @serial_blas()
    def _learn_signals(self) -> SignalSet | None:
        if not self._questions.get():
            return None
        encoding = self._encoding.get()
        events, impressions = self._sample_with_impressions(_SAMPLED_EVENTS)
        events = encoding.in_order(events)
        sampled_share = min(_SAMPLED_EVENTS / self._n_events.get(), 1)
        meter = TrafficMeter.of(events, sampled_share) if encoding.unit else None
        showings = None
        if meter is not None and impressions is not None and encoding.impression_norms is not None:
            showings = Showings.of(events, impressions, meter)
        known = self._known(events, meter, showings)
        if sampled_share < 1:
            known = replace(known, whole_log=self._shards, sampled_share=sampled_share)
        return SignalSet.fit(known)

    # Relations.

    def _goals(self) -> Events:
        events = self._sample(_SAMPLED_EVENTS)
        return events if events.kinds is None else events.keep(goals_of(events))

    def _find_families(self) -> Ints | None:
        attributes = self._fitted.data.attributes
        return None if attributes is None or not self._shape.baskets else find_families(self._goals(), attributes)

    def _find_related(self, relation: Relation) -> Rows | None:
        if ("cart" if relation == "together" else "next") not in self._questions.get():
            return None
        n_items = self._shards.n_items
        alike = first_columns(self._alike.get().slice(0, n_items), n_items)
        return related(self._goals(), relation, self._families.get(), alike)

    def _find_nearby(self) -> Rows | None:
        if self._shape.baskets or not self._questions.get():
            return None
        encoding = self._encoding.get()
        return in_histories(encoding.in_order(self._sample(_SAMPLED_EVENTS)), encoding.ordered)

    # Rankers.

    def _feedback_of(self, events: Events) -> Interactions:
        return Interactions.of_events(events.take(np.flatnonzero(events.lengths)), self._scale)

    def linear_on(self, events: Events) -> LinearRanker:
        data = self._feedback_of(events)
        evidence, gate = self._evidence_and_gate(data)
        return LinearRanker(gate, self._blended(evidence, Local(data)))

    def matcher_on(self, events: Events) -> Matcher | None:
        content = self._content.get()
        return None if content is None else Matcher(content.relinked(self._feedback_of(events)), self._scale)

    def _hold_out_last_steps(self) -> Past:
        """A basket wants many items at once, so fewer users teach enough."""
        events = self._sample(_PROBED_EVENTS) if self._shape.baskets else self._training_log.get()
        return LastSteps(events, self._encoding.get(), self._scale, self, self._seed)

    def _hold_out_for_present(self) -> Past:
        (events, impressions), encoding = self._training_sample.get(), self._encoding.get()
        if not encoding.ordered:
            return HeldGoals(encoding.in_order(events), encoding, self._scale, self, self._seed)
        if not encoding.unit:
            return self._hold_out_last_steps()
        if impressions is None or encoding.impression_norms is None:
            replay = Replay(events, encoding, self._scale, self)
        else:
            replay = ShownReplay(events, impressions, encoding, self._scale, self)
        return replay if len(replay.moments) else self._hold_out_last_steps()

    def _features(self) -> list[Feature]:
        signals = self._signals.get()
        assert signals is not None
        return signals.features

    @serial_blas()
    def _train(self, question: Question) -> Ranker | None:
        if question not in self._questions.get():
            return None
        past = self._hold_out_last_steps() if question == "past" else self._present.get()
        log.info("Learning the ranker for %s, from a split by %s.", question, past.split)
        lengths = self._training_log.get().lengths
        mix = first_score_mix(lengths, self._encoding.get().has_habits, in_present=past.split == "time")
        repeats = self._shape.repeats >= FEW_REPEATS
        return train_ranker(question, past, mix, self._features, self._priors.get, repeats, self._seed)
