"""Which items the ranker scores: a history's best by a first score, which is a fixed mix of cheap ones."""

import numpy as np

from corate.arrays import Floats, Longs, Mask
from corate.kernels.lists.select import one_list
from corate.kernels.rows import Rows
from corate.kernels.signals import candidates as kernels
from corate.kernels.signals.candidates import LINEAR, LINKED, MIXED_PARTS, OWN, PARTS, POPULAR, PROPOSED
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.signal_set import SignalSet
from corate.models.auto.signals.audience import Audience
from corate.models.auto.signals.links import Links

_CANDIDATES, _SMALL_CATALOGUE = 128, 384
_FEW_EVENTS, _MOST_EVENTS_A_USER = 8000, 30
_LEAST_FIRST_SCORE = np.float32(1e-3)
_EVERY_ITEM = np.empty(0, np.bool_)
_NO_PROPOSALS = Rows.empty(0, 0)


def first_score_mix(history_lengths: Longs, has_habits: bool, in_present: bool) -> Floats:
    """Return the weight of each part. In a small log most links are chance, so popularity counts for more."""
    linking_events = np.minimum(history_lengths[history_lengths > 1], _MOST_EVENTS_A_USER).sum()
    trust = (linking_events + 1) / (linking_events + _FEW_EVENTS)
    mix = np.zeros(MIXED_PARTS, np.float32)
    mix[LINEAR] = 0.7 * trust
    mix[LINKED] = 1.3 * trust
    mix[OWN] = 2 if has_habits else 0
    mix[POPULAR] = 0.6 if in_present else 0.25
    mix[PROPOSED] = 1.5 if in_present else 0.1
    return mix


class CandidateSource:
    def __init__(self, signals: SignalSet) -> None:
        links, audience = signals.find(Links), signals.find(Audience)
        self._signals, self._n_fitted = signals.signals, len(audience.order)
        self._sources = kernels.Sources(
            links.graph.strongest, links.graph.hops, links.alike, audience.popularity, audience.order
        )
        self.count = _SMALL_CATALOGUE if self._n_fitted <= _SMALL_CATALOGUE else _CANDIDATES

    def best(self, batch: Batch, mix: Floats, count: int, hidden: Rows, allowed: Mask | None) -> Candidates:
        """Return each history's `count` best allowed items, best first."""
        unfilled = np.full(batch.height * count, -1, np.int32)
        places = Rows(np.arange(batch.height + 1) * count, unfilled, np.empty(0, np.float32), batch.n_items)
        found = self._scored(batch, mix, places, hidden, allowed, count)
        all_full = unfilled[count - 1 :: count].min(initial=0) >= 0
        return found if all_full else found.keep(unfilled >= 0)

    def given(self, batch: Batch, mix: Floats, items: Rows) -> Candidates:
        return self._scored(batch, mix, items, items, None, count=0)

    def _scored(
        self, batch: Batch, mix: Floats, items: Rows, hidden: Rows, allowed: Mask | None, count: int
    ) -> Candidates:
        """With a `count`, the rows of `items` are filled in first."""
        scores = batch.linear.scores(batch.profiles)
        linear = kernels.Linear(scores.dense, scores.dense_items, scores.inputs, scores.weights)  # type: ignore[arg-type]
        proposals = [table for signal in self._signals for table in signal.propose(batch) if table.size]
        parts = np.zeros((items.size, PARTS), np.float32)
        kernels.pick(
            batch.histories,
            linear,
            self._sources,
            Rows.stack(proposals) if proposals else _NO_PROPOSALS,
            mix,
            hidden,
            _EVERY_ITEM if allowed is None else allowed,
            count == 0,
            items,
            parts,
            one_list(max(count, 1)),
            batch.scratch.sums,
        )
        first_scores = parts[:, :MIXED_PARTS] @ mix + _LEAST_FIRST_SCORE
        return Candidates(items.with_values(first_scores), np.minimum(items.indices, self._n_fitted), parts)
