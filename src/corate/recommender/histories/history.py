"""One person's history."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from corate.arrays import Floats, Ints
from corate.data.events import Events
from corate.data.scale import Scale


class History(NamedTuple):
    """What one person has done, by item number. It can stand wherever a user's id can."""

    user: Any
    items: Ints  # rising
    values: Floats
    events: Events | None = None  # what they were merged from; None for a set of ratings with no order
    cart: bool = False  # the last basket is open
    skipped: tuple[str, ...] = ()  # the given items that are unknown
    impressions: Events | None = None

    @staticmethod
    def of_events(user: Any, events: Events, scale: Scale, cart: bool = False) -> "History":
        rows = events.aggregate(scale.kind)
        return History(user, rows.indices, rows.values, events, cart)

    @property
    def form(self) -> Hashable:
        """Histories of one form can be answered together."""
        shown = None if self.impressions is None else ("impressions", self.impressions.times is None)
        if (events := self.events) is None:
            return shown
        lacking = tuple(
            column is None for column in (events.values, events.times, events.kinds, events.baskets, events.facts)
        )
        return lacking, events.vocabulary, self.cart, shown
