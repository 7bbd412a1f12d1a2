"""How a log's times and kinds become numbers, and a history is weighed by them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats
from corate.data.clock import Clock, latest_of_each
from corate.data.events import FEW_REPEATS, Events, LogShape, or_empty
from corate.data.scale import Scale
from corate.kernels.rows import for_kernel
from corate.kernels.signals.history import TOTALS, WeightedHistories, Weightings, weigh
from corate.models.auto.linear.evidence import CURVE, TasteCurve, taste
from corate.models.context.lifts import UsefulColumn
from corate.models.live.showings import ImpressionNorms
from corate.models.state import State, require

# A class is a group of kinds. With ratings, those that are liked are goals and the others are interest.
GOAL, INTEREST, OTHER_INTEREST, AGAINST = range(4)
CLASSES = 4
_CLASS_NAMES = ("goals", "interest", "other interest")
_GENERAL = (1, 0.7, 0.7, -1)
_IN_COUNTS = np.array([1, 0.3, 0.3, 0.001], np.float32)
_RECENT_EVENTS, _RECENT_OTHERWISE = 96, 256  # in a plain sequence, and with baskets or no order
_LONGEST = 10_000
_QUICKEST_EVENTS, _QUICKEST_UNITS, _SLOWEST_UNITS, _LIFETIMES = 100, 0.02, 3.0, 8


class _Weighting(NamedTuple):
    """One column of `Weightings`."""

    name: str
    by_position: float = 0
    by_step: float = 0
    by_time: float = 0
    by_visit: float = 0
    by_size: float = 0
    only_class: int | None = None


def _weightings_for(ordered: bool, timed: bool, baskets: bool, classes: int) -> list[_Weighting]:
    whole = _Weighting("whole history", by_position=0.01 if ordered else 0)
    found = [whole]
    if ordered:
        found += [
            _Weighting("last step", by_step=1 / 0.3),
            _Weighting("last 2 steps", by_step=1 / 2),
            _Weighting("last 10 steps", by_step=1 / 10),
        ]
    if timed:
        found += [_Weighting("last visit", by_visit=300), _Weighting("lately", by_time=1.4)]
        if baskets:
            found.append(_Weighting("small baskets", by_step=0.05, by_size=0.7))
        else:
            found.append(_Weighting("last instant", by_visit=1e7))
    return found + [whole._replace(name=_CLASS_NAMES[each], only_class=each) for each in range(classes)]


@dataclass(frozen=True, eq=False)
class Encoding(State):
    """What the ranker makes of events."""

    ordered: bool
    has_baskets: bool
    unit: float | None  # of time, if all users share a clock
    lifetimes: Doubles  # of live counts, in units
    has_habits: bool  # users come back to items, or go on from interest to a goal
    commonest_interest: str  # it is a class of its own
    weighting_names: tuple[str, ...]
    weightings: Weightings
    recent: int  # how many of the latest events lead to other items
    facts: tuple[UsefulColumn, ...] = ()
    longest: int = _LONGEST
    curve: TasteCurve = CURVE
    impression_norms: ImpressionNorms | None = None  # where there are enough impressions to learn from

    def check(self, n_items: int) -> None:
        *rates, by_class = self.weightings
        require(all(rate.shape == (self.n_weightings,) for rate in rates), "weightings")
        require(by_class.shape == (CLASSES, self.n_weightings), "weightings")
        require(0 < self.recent <= self.longest, "recent")

    @staticmethod
    def of(events: Events, shape: LogShape, scale: Scale) -> "Encoding":
        ordered = shape.clock != "none" or shape.baskets
        timed = events.times is not None and shape.clock in ("timeline", "dates")
        commonest, classes = "", 0
        if scale.kind == "ratings":
            classes = 1 if scale.spread else 0
        elif events.kinds is not None:
            interests = np.bincount(events.kinds[events.has_role("interest")], minlength=1)
            commonest = events.vocabulary[interests.argmax()].name if interests.any() else ""
            classes = 1 + min(int(np.count_nonzero(interests)), 2)

        chosen = _weightings_for(ordered, timed, shape.baskets, classes)
        names, *rates, only_classes = zip(*chosen, strict=True)
        general = (1, 1, 1, 1) if scale.kind == "ratings" else _GENERAL
        by_class = [general if each is None else np.eye(CLASSES)[each] for each in only_classes]
        columns = [np.array(rate, np.float32) for rate in rates]
        events_a_unit = events.size / 10
        quickest = min(_QUICKEST_EVENTS / events_a_unit, _QUICKEST_UNITS)
        return Encoding(
            ordered=ordered,
            has_baskets=shape.baskets,
            unit=Clock.of(events).unit if timed else None,
            lifetimes=np.geomspace(quickest, _SLOWEST_UNITS, _LIFETIMES),
            has_habits=shape.repeats >= FEW_REPEATS or bool(commonest),
            commonest_interest=commonest,
            weighting_names=names,
            weightings=Weightings._make([*columns, for_kernel(np.transpose(by_class), np.float32)]),
            recent=_RECENT_EVENTS if ordered and not shape.baskets else _RECENT_OTHERWISE,
        )

    @property
    def n_weightings(self) -> int:
        return len(self.weighting_names)

    def in_order(self, events: Events) -> Events:
        """Return a log without order sorted by item and kind, so that the order of a file's rows changes nothing."""
        if self.ordered or events.kinds is None:
            return events
        names = np.argsort(np.argsort([kind.name for kind in events.vocabulary]))
        pairs = events.users().astype(np.int64) * events.width + events.items
        return events.at(events.indptr, np.argsort(pairs * len(names) + names[events.kinds]))

    def classes(self, events: Events, scale: Scale) -> NDArray[np.uint8]:
        if scale.kind == "ratings" and events.values is not None:
            return (~scale.liked(events.values)).view(np.uint8)
        if events.kinds is None:
            return np.zeros(events.size, np.uint8)
        by_role = {"goal": GOAL, "interest": OTHER_INTEREST, "against": AGAINST}
        classes = [INTEREST if name == self.commonest_interest else by_role[role] for name, role in events.vocabulary]
        return np.array(classes, np.uint8)[events.kinds]

    def in_counts(self, events: Events, scale: Scale) -> Floats:
        """Return what each event is worth to its item's popularity. In a log without goals, interest is all."""
        worth = _IN_COUNTS[self.classes(events, scale)]
        if scale.kind != "ratings" and scale.high < 1 and not scale.unit:
            worth /= _IN_COUNTS[INTEREST]
        return worth * np.minimum(self.strengths(events, scale), 1) if scale.unit else worth

    def strengths(self, events: Events, scale: Scale) -> Floats:
        """Return each rating's taste, moved towards its preference in a short history.

        A duration or a weight has its strength. Other events have none.
        """
        if scale.unit:
            return np.ones(events.size, np.float32) if events.values is None else scale.strength(events.values)
        if scale.kind != "ratings" or events.values is None:
            return np.empty(0, np.float32)
        tastes = taste(scale, events.values, self.curve)
        short, lengths = self.curve.short_profile, events.lengths
        brevity = np.divide(short, short + lengths, dtype=np.float32).repeat(lengths)
        return for_kernel(tastes + brevity * np.minimum(scale.preference(events.values) - tastes, 0), np.float32)

    def weighed(self, events: Events, scale: Scale, n_fitted: int, now: int | None) -> WeightedHistories:
        """Weigh each history in every way. Ages count up to `now`, or to the history's last event if that is later."""
        events = self.in_order(latest_of_each(events, self.longest))
        indptr = for_kernel(events.indptr, np.int64)
        starts, stops = indptr[:-1], indptr[1:]
        items = for_kernel(events.items, np.int32)
        histories = WeightedHistories(
            starts=starts,
            recent=np.maximum(starts, stops - self.recent),
            stops=stops,
            items=items,
            fitted_items=np.minimum(items, n_fitted),
            weights=np.empty((events.size, self.n_weightings), np.float32),
            ages=np.empty(events.size, np.float32),
            steps_back=np.empty(events.size, np.float32),
            scales=np.zeros((events.height, self.n_weightings), np.float32),
            summaries=np.zeros((events.height, TOTALS + self.n_weightings), np.float32),
        )
        times = or_empty(events.times if self.unit else None, np.int64)
        baskets = or_empty(events.baskets, np.int32) if self.ordered else np.zeros(events.size, np.int32)
        strengths, classes = self.strengths(events, scale), self.classes(events, scale)
        now = -(2**62) if now is None else now
        weigh(self.weightings, strengths, classes, times, baskets, now, self.unit or 1.0, histories)
        return histories
