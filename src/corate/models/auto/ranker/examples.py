"""Histories up to some point, and what their users went on to."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from corate.arrays import Codes, Floats, Longs, Mask
from corate.data.events import Events
from corate.data.scale import Scale
from corate.kernels.rows import Rows
from corate.models.auto.encoding import AGAINST, GOAL, Encoding

_LEAST_WORK = 150  # even a short history takes the time of so many events
_LESSER_GAIN = 0.2
_UNDATED_SHARE = 0.15
_LEAST_STRENGTH = 0.1


class Examples(NamedTuple):
    histories: Events
    wanted: Rows  # the gain of every item that each went on to
    cuts: Longs  # in the log
    impressions: Events | None = None  # what each had been shown before
    shown: Rows | None = None  # the list that each then chose from, with the usual click rate of each item's slot
    facts: Codes | None = None  # the context that each request came with

    def slice(self, start: int, stop: int) -> "Examples":
        return Examples(
            self.histories.slice(start, stop),
            self.wanted.slice(start, stop),
            self.cuts[start:stop],
            self.impressions and self.impressions.slice(start, stop),
            self.shown and self.shown.slice(start, stop),
            None if self.facts is None else self.facts[start:stop],
        )


def best_values(events: Events) -> Rows:
    """Merge the events that have a positive value, keeping each item's best."""
    assert events.values is not None
    events = events.keep(events.values > 0)
    assert events.values is not None
    order, starts, indptr = events.pairs()
    best = np.maximum.reduceat(events.values[order], starts) if events.size else events.values
    return Rows.of(indptr, events.items[order[starts]], best, events.width)


class ExampleLog:
    """A log to cut examples from. A cut is the position of the first event that an example's history lacks."""

    def __init__(self, events: Events, encoding: Encoding, scale: Scale, unwanted: Mask | None = None) -> None:
        """Some events may be `unwanted`, whatever their kind."""
        self.events, self._scale, self._unwanted = events, scale, unwanted
        self._classes = encoding.classes(events, scale)
        self._useful_facts = encoding.facts
        self.users = events.users()
        self.is_step_start = events.step_starts()

    @cached_property
    def _step_bounds(self) -> Longs:
        return np.append(np.flatnonzero(self.is_step_start), self.events.size)

    @cached_property
    def _goals_in_steps(self) -> Longs:
        return np.add.reduceat(self._classes == GOAL, self._step_bounds[:-1], dtype=np.int64)

    @cached_property
    def _goal_step_ends(self) -> Longs:
        """Where each step with a goal ends, and then a position past them all."""
        return np.append(self._step_bounds[1:][self._goals_in_steps > 0], self.events.size + 1)

    @cached_property
    def gains(self) -> Floats:
        """What is to come is judged by goals and likes."""
        gains = np.where(self._classes == GOAL, 1, _LESSER_GAIN).astype(np.float32)
        gains[self._classes == AGAINST] = 0
        if self._scale.kind == "ratings" and self.events.values is not None:
            gains[self._scale.preference(self.events.values) < 0] = 0
        if self._scale.unit and self.events.values is not None:
            strengths = self._scale.strength(self.events.values)
            gains *= np.where(strengths < _LEAST_STRENGTH, 0, np.minimum(strengths, 1))
        if self._unwanted is not None:
            gains[self._unwanted] = 0
        return gains

    def _firsts(self, cuts: Longs) -> Longs:
        return self.events.indptr[self.users[cuts]]

    def _ends(self, cuts: Longs) -> Longs:
        return self.events.indptr[self.users[cuts] + 1]

    def with_a_past(self, cuts: Longs) -> Longs:
        return cuts[cuts > self._firsts(cuts)]

    def of_carts(self, cuts: Longs) -> Longs:
        """Keep the cuts at baskets that can be parted in two."""
        return cuts[self._goals_in_steps[self._step_bounds.searchsorted(cuts)] >= 2]

    def within(self, cuts: Longs, most_work: float) -> Longs:
        """Keep the first cuts, as far as their histories come to `most_work` events."""
        work = np.cumsum(cuts - self._firsts(cuts) + _LEAST_WORK)
        return cuts[: work.searchsorted(most_work) + 1]

    def _gains_in(self, starts: Longs, stops: Longs) -> Events:
        events = self.events
        return Events(events.indptr, events.items, events.width, self.gains, facts=events.facts).spans(starts, stops)

    def contexts(self, cuts: Longs) -> Codes | None:
        """Return the facts of the event at each cut. Half are blank, since a request need not give any."""
        if self.events.facts is None or not self._useful_facts:
            return None
        is_given = np.random.default_rng(len(cuts)).random((len(cuts), 1)) < 0.5
        return self.events.facts[cuts] * is_given

    def all_later(self, cuts: Longs) -> Examples:
        """Everything after a cut is wanted, as far as it happens under the passing facts that the request gives."""
        later, facts = self._gains_in(cuts, self._ends(cuts)), self.contexts(cuts)
        passing = [column.place for column in self._useful_facts if not column.lasts]
        if passing and facts is not None and later.facts is not None:
            given = facts[:, passing].repeat(later.lengths, axis=0)
            later = later.keep(((given == 0) | (given == later.facts[:, passing])).all(axis=1))
        return Examples(self.events.spans(self._firsts(cuts), cuts), best_values(later), cuts, facts=facts)

    def next_step(self, cuts: Longs) -> Examples:
        """The event at a cut is wanted, whatever its kind. With baskets, so is all up to the first with a goal."""
        if self.events.baskets is None:
            later = self._gains_in(cuts, cuts + 1)
            if self._scale.kind != "ratings" and not self._scale.unit and later.values is not None:
                later = later._replace(values=np.ceil(later.values))
        else:
            stops = self._goal_step_ends[self._goal_step_ends.searchsorted(cuts, "right")]
            later = self._gains_in(cuts, np.where(stops <= self._ends(cuts), stops, cuts))
        return Examples(
            self.events.spans(self._firsts(cuts), cuts), best_values(later), cuts, facts=self.contexts(cuts)
        )

    def rest_of_cart(self, cuts: Longs, random: np.random.Generator) -> Examples:
        """A random part of the basket at a cut is the cart, and the rest is wanted. Half of the users are unknown."""
        stops = self._step_bounds[self._step_bounds.searchsorted(cuts, "right")]
        starts = np.where(random.random(len(cuts)) < 0.5, self._firsts(cuts), cuts)
        baskets = self._gains_in(cuts, stops)
        cart_shares = random.uniform(0.05, 0.7, len(cuts))
        in_cart = random.random(baskets.size) < cart_shares.repeat(baskets.lengths)
        has_cart = np.bincount(baskets.users()[in_cart], minlength=len(cuts)) > 0

        histories = self.events.spans(starts, stops)
        in_basket = np.arange(histories.size) >= (histories.indptr[1:] - baskets.lengths).repeat(histories.lengths)
        is_shown = ~in_basket
        is_shown[in_basket] = in_cart
        is_wanted = ~in_cart & has_cart.repeat(baskets.lengths)
        return Examples(histories.keep(is_shown), best_values(baskets.keep(is_wanted)), cuts, facts=self.contexts(cuts))


def usable(examples: Examples, now: int | None, random: np.random.Generator) -> Examples:
    """Keep the examples that want something. Some look like one visit `now`, as a history without times does."""
    kept = np.flatnonzero(examples.wanted.lengths)
    histories = examples.histories.take(kept)
    if now is not None and histories.times is not None:
        is_undated = (random.random(histories.height) < _UNDATED_SHARE).repeat(histories.lengths)
        histories = histories._replace(times=np.where(is_undated, now, histories.times))
    facts = None if examples.facts is None else examples.facts[kept]
    return Examples(histories, examples.wanted.take(kept), examples.cuts[kept], facts=facts)
