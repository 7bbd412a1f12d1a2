"""All of a log's signals at one moment."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.later import LaterEvents
from corate.data.scale import Scale
from corate.kernels import pool
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals import SIGNALS
from corate.models.auto.signals.audience import Audience
from corate.models.auto.signals.base import Feature, Signal
from corate.models.live.showings import Showings
from corate.models.live.traffic import Traffic, TrafficMeter
from corate.models.state import State, require, require_indices

Wanted = TypeVar("Wanted", bound=Signal)


@dataclass(frozen=True, eq=False)
class SignalSet(State):
    encoding: Encoding
    signals: tuple[Signal, ...]
    meter: TrafficMeter | None  # where users share a clock
    n_items: int  # of the log and of later events
    launched: Ints  # the items with no event at the fit that have since had one, or have been shown

    def check(self, n_items: int) -> None:
        require(self.n_items >= n_items, "n_items")
        require_indices(self.launched, self.n_items, "launched")

    @staticmethod
    def fit(known: Known) -> "SignalSet":
        signals = []
        for kind in SIGNALS:
            pool.checkpoint()
            if (signal := kind.fit(known)) is not None:
                signals.append(signal)
        shown = known.showings.items
        only_shown = np.unique(shown[known.audiences[shown] == 0])
        return SignalSet(known.encoding, tuple(signals), known.meter, known.events.width - 1, only_shown)

    def find(self, kind: type[Wanted]) -> Wanted:
        return next(signal for signal in self.signals if isinstance(signal, kind))

    @cached_property
    def features(self) -> list[Feature]:
        return [
            feature._replace(name=f"{signal.name}: {feature.name}")
            for signal in self.signals
            for feature in signal.features(self.encoding)
        ]

    @property
    def now(self) -> int | None:
        return self.meter.clock.now if self.meter else None

    def updated(
        self, traffic: Traffic, worth: Floats, meter: TrafficMeter, showings: Showings | None = None
    ) -> "SignalSet":
        """Return the signals after some traffic. `worth` is `Encoding.in_counts` of its log."""
        items = traffic.items
        signals = tuple(signal.update(traffic, worth) for signal in self.signals)
        if showings is not None:
            items = np.append(items, showings.items)
            signals = tuple(signal.with_showings(showings, traffic) for signal in signals)
        had_events = self.find(Audience).has_events.take(items, mode="clip")
        return replace(
            self,
            signals=signals,
            meter=meter,
            n_items=max(self.n_items, traffic.events.width),
            launched=self.launched if had_events.all() else np.union1d(self.launched, items[~had_events]),
        )

    def with_events(self, later: LaterEvents, scale: Scale) -> "SignalSet":
        if self.meter is None:
            return self
        meter, traffic = self.meter.after(later)
        showings = Showings.of_later(later, self.meter, meter) if self.encoding.impression_norms else None
        return self.updated(traffic, self.encoding.in_counts(traffic.events, scale), meter, showings)
