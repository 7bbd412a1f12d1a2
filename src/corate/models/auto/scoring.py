"""The way to a score where a history has order: candidates, their signals, and the ranker."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats
from corate.data.interactions import Profiles
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.rows import Rows, joined_rows
from corate.kernels.signals.candidates import LINKED, OWN
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.ranker.ranker import Ranker
from corate.models.auto.signals.families import Families
from corate.models.auto.snapshot import Snapshot
from corate.models.base import Scores, Selection

_BLOCK_PAIRS = 1 << 12  # their features stay in the cache
_LEAST_PAIRS = 16  # a history's linear scores take as much room as so many pairs
_JUST_BELOW = 0.999


class _Scored(NamedTuple):
    """Tables of histories × items."""

    candidates: Rows
    new_items: Rows
    from_attributes: Rows  # part of the sum of both


class Scorer:
    """One question's ranker at one moment."""

    def __init__(self, snapshot: Snapshot, ranker: Ranker, now: int | None) -> None:
        """Without `now`, each history is answered as of its last event."""
        self.snapshot, self.ranker, self.now = snapshot, ranker, now
        self.new_item_weight = np.float32(0)
        if snapshot.matcher is not None:
            content = snapshot.matcher.state
            self.new_item_weight = np.float32(ranker.new_items.new_among(content.n_items - content.known))

    def candidate_scores(self, batch: Batch, candidates: Candidates) -> Floats:
        """Return the network's score times each signal's factor. With attributes, a new item is left to those."""
        snapshot = self.snapshot
        features = snapshot.features(batch, candidates)
        scores = self.ranker.network.scores(np.concatenate(features, axis=1))
        for signal, own_features in zip(snapshot.signals.signals, features, strict=True):
            if (factors := signal.factors(batch, candidates, own_features)) is not None:
                scores *= factors
            if batch.profiles.cart and isinstance(signal, Families):
                np.maximum(scores, signal.least_scores(batch, candidates), out=scores)
        if snapshot.matcher is not None:
            scores[snapshot.is_new[candidates.items.indices]] = 0
        return scores

    def _long_list_scores(self, batch: Batch, candidates: Candidates) -> Floats:
        """Past the ranker's candidates, items follow by first score, so that a list is the start of any longer one."""
        items = candidates.items
        is_ranked = items.places() < self.snapshot.candidates.count
        ranked = candidates.keep(is_ranked)
        ranked_scores = self.candidate_scores(batch, ranked)
        whose = ranked.items.row_numbers()
        least_scores, least_first_scores = np.ones((2, items.height), np.float32)
        np.minimum.at(least_scores, whose, np.where(ranked_scores > 0, ranked_scores, 1))
        np.minimum.at(least_first_scores, whose, ranked.items.values)
        scores = items.values * candidates.of_histories(_JUST_BELOW * least_scores / least_first_scores)
        scores[is_ranked] = ranked_scores
        if self.snapshot.matcher is not None:
            scores[self.snapshot.is_new[items.indices]] = 0
        return scores

    def _led_by_attributes(self, batch: Batch, candidates: Candidates, scores: Rows) -> Rows:
        """Keep the scores of the candidates that a history leads to mainly by its new and rare items' attributes."""
        if batch.matches is None or not batch.matches.outward.size:
            return Rows.empty(scores.height, scores.width)
        outward = batch.values_at(batch.matches.outward, candidates.items)
        return scores.keep(outward > candidates.parts[:, LINKED] + candidates.parts[:, OWN])

    def _scored(self, profiles: Profiles, selection: Selection) -> _Scored:
        snapshot, source, mix = self.snapshot, self.snapshot.candidates, self.ranker.mix
        with snapshot.batch(profiles, self.now, selection) as batch:
            if selection.among is not None:
                candidates = source.given(batch, mix, selection.among)
            else:
                count = min(max(selection.n, source.count), snapshot.n_items)
                candidates = source.best(batch, mix, count, selection.hidden, selection.allowed)
            is_long = selection.among is None and selection.n > source.count
            values = (self._long_list_scores if is_long else self.candidate_scores)(batch, candidates)
            scores = Rows(candidates.items.indptr, candidates.items.indices, values, snapshot.n_items)
            new_items = snapshot.new_item_matches(batch)
            new_items = new_items.with_values(new_items.values * self.new_item_weight)
            led = self._led_by_attributes(batch, candidates, scores)
            if selection.among is not None and new_items.size:
                new_items = scores.with_values(batch.values_at(new_items, scores))
            return _Scored(scores, new_items, joined_rows([new_items, led], snapshot.n_items))

    def _in_blocks(self, profiles: Profiles, selection: Selection) -> _Scored:
        height = profiles.rows.height
        if height == 1:
            return self._scored(profiles, selection)
        if selection.among is None:
            pairs = np.arange(height + 1) * max(selection.n, self.snapshot.candidates.count)
        else:
            pairs = selection.among.indptr + np.arange(height + 1) * _LEAST_PAIRS

        def work(start: int, stop: int) -> _Scored:
            return self._scored(profiles.slice(start, stop), selection.slice(start, stop))

        with serial_blas():
            blocks = pool.run(work, pool.balanced(pairs, _BLOCK_PAIRS) or [(0, 0)])
        return _Scored._make(Rows.stack(list(tables)) for tables in zip(*blocks, strict=True))

    def scores(self, profiles: Profiles, selection: Selection) -> Scores:
        found = self._in_blocks(profiles, selection)
        if not found.new_items.size:
            return Scores.of_rows(found.candidates)._replace(from_attributes=found.from_attributes)
        return Scores.of_rows(found.candidates, found.new_items)._replace(from_attributes=found.from_attributes)

    def scores_of(self, profiles: Profiles, items: Rows) -> Floats:
        """Score some items for each profile, which are distinct within a row."""
        found = self._in_blocks(profiles, Selection(1, items, among=items))
        scores, new_items = found.candidates.values, found.new_items
        with_new_items = np.flatnonzero(new_items.lengths)
        scores[items.entries_of(with_new_items)[1]] += new_items.values
        return scores
