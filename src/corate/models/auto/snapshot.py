"""What is known at one moment, from which lists are made. Training and serving both go through it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from corate.arrays import Floats, Mask
from corate.data.interactions import Profiles
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.models.auto.batch import Batch, Candidates, Scratch
from corate.models.auto.candidates import CandidateSource
from corate.models.auto.linear.ranker import LinearRanker
from corate.models.auto.signal_set import SignalSet
from corate.models.auto.signals.audience import Audience
from corate.models.base import Selection
from corate.models.content.matches import Matcher


class Snapshot:
    def __init__(
        self, signals: SignalSet, linear: LinearRanker, matcher: Matcher | None, spare_scratch: list[Scratch]
    ) -> None:
        """Snapshots of one model may share `spare_scratch`."""
        self.signals, self.linear, self.matcher = signals, linear, matcher
        self.n_items = max(signals.n_items, matcher.state.n_items if matcher else 0)
        self.candidates = CandidateSource(signals)
        self._spare_scratch = spare_scratch

    def with_signals(self, signals: SignalSet) -> "Snapshot":
        return Snapshot(signals, self.linear, self.matcher, self._spare_scratch)

    @cached_property
    def is_new(self) -> Mask:
        """Marks the items that have no event yet, nor an impression that the ranker knows of."""
        has_events = self.signals.find(Audience).has_events[:-1]
        is_new = np.ones(self.n_items, bool)
        is_new[: len(has_events)] = ~has_events
        is_new[self.signals.launched] = False
        return is_new

    @contextmanager
    def batch(self, profiles: Profiles, now: int | None, selection: Selection | None = None) -> Iterator[Batch]:
        """Ages count up to `now`, or without it to each history's last event."""
        assert profiles.events is not None
        scale = self.linear.rating_gate.scale
        histories = self.signals.encoding.weighed(profiles.events, scale, self.linear.n_items, now)
        matches = self.matcher.matches(profiles.rows, selection) if self.matcher else None
        scratch = pool.take_spare(self._spare_scratch, self._new_scratch)
        if len(scratch.places) < self.n_items:
            scratch = self._new_scratch()
        yield Batch(profiles, histories, self.linear, matches, self.n_items, scratch, now)
        self._spare_scratch.append(scratch)  # after an error it may not be clean

    def _new_scratch(self) -> Scratch:
        return Scratch.of(self.n_items + self.n_items // 8)  # with room for later items

    def features(self, batch: Batch, candidates: Candidates) -> list[Floats]:
        """Return each signal's candidates × features."""
        return [signal.fill(batch, candidates) for signal in self.signals.signals]

    def new_item_matches(self, batch: Batch) -> Rows:
        """Return histories × new items: how well their attributes match, squared as a chance grows."""
        if batch.matches is None:
            return Rows.empty(batch.height, self.n_items)
        inward = batch.matches.inward
        inward = inward.keep(self.is_new[inward.indices])
        return Rows(inward.indptr, inward.indices, inward.values * np.abs(inward.values), self.n_items)
