"""How much more often each item is chosen by those who share a fact."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corate.arrays import Codes, Doubles, Floats, Ints, Longs
from corate.data.events import Events
from corate.data.facts import MOST_VALUES
from corate.data.scale import Scale
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.models.live.counts import FadingCounts
from corate.models.state import State, require, require_shape

_SPAN = MOST_VALUES + 1  # each column has a source for each value, after one for all of them together
_EVENTS_AT_ONCE = 1 << 16


class UsefulColumn(NamedTuple):
    place: int  # among the data's facts
    prior: float  # so many choices at the usual rate are added to each count
    weight: float  # the power of its lift
    lasts: bool  # a user nearly always has the same value


def log_lift(own: np.ndarray, of_all: np.ndarray, share: np.ndarray | float, prior: np.ndarray | float) -> np.ndarray:
    """Return ln((count + prior) / (expected count + prior)), where a value has a `share` of all choices."""
    return np.log((own + prior) / (of_all * share + prior))


def first_choices(events: Events, scale: Scale) -> tuple[Longs, Floats]:
    """Return the position of each user's first event with each item, and how much liking it shows."""
    order, starts, _ = events.pairs()
    firsts = order[starts]
    return firsts, events.liking(scale)[firsts]


@dataclass(frozen=True, eq=False)
class Lifts(State):
    """Counts of each item's choices by those with each value. They grow with later events, and never fade."""

    columns: tuple[UsefulColumn, ...]
    counts: FadingCounts
    totals: Doubles  # of each source

    def check(self, n_items: int) -> None:
        require_shape(self.totals, (len(self.columns) * _SPAN,), "totals")
        require(len(self.counts.lifetimes) == 1, "counts")

    @staticmethod
    def empty(columns: tuple[UsefulColumn, ...]) -> "Lifts":
        return Lifts(columns, FadingCounts(np.ones(1)), np.zeros(len(columns) * _SPAN))

    def added(self, events: Events, positions: Longs, amounts: Floats) -> "Lifts":
        """Count some events, each for its amount."""
        if events.facts is None:
            return self
        lifts = self
        for start, stop in pool.blocks(len(positions), _EVENTS_AT_ONCE):
            some = positions[start:stop]
            lifts = lifts._added(events.items[some], self.codes(events.facts[some]), amounts[start:stop])
        return lifts

    def _added(self, items: Ints, codes: Codes, amounts: Floats) -> "Lifts":
        rows, columns = np.nonzero((codes > 0) & (amounts > 0)[:, None])
        sources = np.concatenate([columns * _SPAN, columns * _SPAN + codes[rows, columns]])
        items, amounts = np.tile(items[rows], 2), np.tile(amounts[rows], 2)
        totals = self.totals + np.bincount(sources, amounts, len(self.totals))
        return replace(self, counts=self.counts.added(sources, items, amounts[:, None], ticks=0), totals=totals)

    @cached_property
    def _places(self) -> Longs:
        return np.array([column.place for column in self.columns], np.int64)

    @cached_property
    def _priors(self) -> Floats:
        return np.array([column.prior for column in self.columns], np.float32)

    @cached_property
    def _firsts(self) -> Ints:
        """Each column's source for all of its values."""
        return np.arange(len(self.columns), dtype=np.int32) * _SPAN

    @cached_property
    def _shares(self) -> Floats:
        """Each source's share of its column's choices."""
        of_columns = np.maximum(self.totals[self._firsts], 1e-9)
        return (self.totals / of_columns.repeat(_SPAN)).astype(np.float32)

    def codes(self, facts: Codes) -> Codes:
        """Keep the useful columns of some rows of facts."""
        return facts.take(self._places, axis=1)

    def known(self, codes: Codes) -> Codes:
        """Blank the values that nobody has chosen anything with."""
        return codes * (self.totals[self._firsts + codes] > 0)

    def _of_source(self, source: int, n_items: int) -> Floats:
        counts = np.zeros(n_items, np.float32)
        row = self.counts.rows(np.array([source], np.int32), lifetime=0)
        np.add.at(counts, row.indices, row.values)
        return counts

    def of_all_items(self, number: int, code: int, n_items: int) -> Floats:
        """Return each item's log lift under one value of the useful column of that number."""
        own, of_all = (self._of_source(number * _SPAN + each, n_items) for each in (code, 0))
        return log_lift(own, of_all, self._shares[number * _SPAN + code], self.columns[number].prior)

    def favourites(self, number: int, code: int, most: int) -> Rows:
        """Return one row of the items most chosen with a value, with the share that each owes to its lift."""
        width = self.counts.width
        if not code:
            return Rows.empty(1, width)
        own = self._of_source(number * _SPAN + code, width)
        items = np.flatnonzero(own).astype(np.int32)
        items = items[np.argsort(-own[items], kind="stable")[:most]]
        of_all = self.counts.at(items, number * _SPAN)[:, 0]
        log_lifts = log_lift(own[items], of_all, self._shares[number * _SPAN + code], self.columns[number].prior)
        owed = -np.expm1(-log_lifts)
        return Rows.of([0, len(items)], items, owed, width).keep(owed > 0)

    def of_candidates(self, codes: Codes, candidates: Rows, places: Ints) -> Floats:
        """Return candidates × useful columns: the log lifts under each row's values. An unknown value gives 0."""
        height, width = codes.shape
        of_values = self._firsts + codes
        pairs = np.empty((height, 2 * width), np.int32)
        pairs[:, :width], pairs[:, width:] = of_values, self._firsts
        sources = Rows(np.arange(height + 1) * 2 * width, pairs.ravel(), np.ones(pairs.size, np.float32), _SPAN * width)
        groups = np.arange(pairs.size, dtype=np.int32) % (2 * width)
        counts = self.counts.weighted_sums(sources, groups, 2 * width, candidates, places)
        shares = self._shares[of_values].repeat(candidates.lengths, axis=0)
        return log_lift(counts[:, :width], counts[:, width:], shares, self._priors)
