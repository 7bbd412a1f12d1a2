"""The impressions that a user has ignored, and the cautious rule by which such an item gives way."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Longs
from corate.data.clock import latest_of_each
from corate.data.events import FIRST_DATE, Events
from corate.data.interactions import Profiles, entry_keys, pair_keys
from corate.data.later import EARLIER_EVENTS
from corate.kernels.rows import Rows

FREE_SHOWINGS = 3
_FACTOR_A_SHOWING, _LEAST_FACTOR = 0.85, 0.01
_LIFETIME_SECONDS = 14 * 86_400


class Ignored(NamedTuple):
    """The impressions of some profiles' items that came after the profile's last event with the item."""

    entries: Longs  # each one's place among the items
    ages: Doubles  # in the log's time, or 0
    n_entries: int

    @staticmethod
    def of(profiles: Profiles, items: Rows, now: int | None) -> "Ignored":
        """Ages count up to `now`, or to the profile's last impression if that is later."""
        if profiles.impressions is None or not profiles.impressions.size or not items.size:
            return Ignored(np.empty(0, np.int64), np.empty(0), items.size)
        keys = entry_keys(items)
        order = np.argsort(keys)

        def matched(events: Events) -> tuple[Longs, Longs]:
            """Return the events that are of one of the items, and that item's place."""
            wanted = pair_keys(events.users(), events.items)
            entries = order[keys.searchsorted(wanted, sorter=order).clip(max=len(order) - 1)]
            found = np.flatnonzero(keys[entries] == wanted)
            return found, entries[found]

        impressions = latest_of_each(profiles.impressions, EARLIER_EVENTS)
        events = Events.of_rows(profiles.rows) if profiles.events is None else profiles.events
        shown, entries = matched(impressions)
        acts, acted_entries = matched(events)
        if impressions.times is None or events.times is None:
            entries = entries[~np.isin(entries, acted_entries)]
            return Ignored(entries, np.zeros(len(entries)), items.size)

        last_acts = np.full(items.size, np.iinfo(np.int64).min)
        np.maximum.at(last_acts, acted_entries, events.times[acts])
        is_ignored = impressions.times[shown] > last_acts[entries]
        shown, entries = shown[is_ignored], entries[is_ignored]
        latest = impressions.times[impressions.indptr[1:] - 1].repeat(impressions.lengths)[shown]
        ages = (latest if now is None else np.maximum(latest, now)) - impressions.times[shown]
        return Ignored(entries, ages.astype(np.float64), items.size)

    def counts(self, lifetime: float) -> Doubles:
        """Return Σ exp(−age / lifetime) for each of the items."""
        return np.bincount(self.entries, np.exp(-self.ages / lifetime), self.n_entries).astype(np.float64)


def fatigue_factors(profiles: Profiles, now: int | None, unit: float | None, free: int) -> Rows | None:
    """Return profiles × items: 0.85 to the power of the ignored showings past the `free` ones, and at least 0.01.

    Showings fade with a lifetime of 14 days, or of one `unit` of a clock that has no dates. Factors of 1 are left out.
    """
    if profiles.impressions is None or profiles.impressions.size <= free:
        return None
    impressions = latest_of_each(profiles.impressions, EARLIER_EVENTS)
    showings = impressions._replace(values=np.ones(impressions.size, np.float32)).aggregate("counts")
    repeated = showings.keep(showings.values > free)
    if not repeated.size:
        return None
    is_dated = impressions.times is not None and impressions.times[-1] >= FIRST_DATE
    lifetime = _LIFETIME_SECONDS if is_dated else unit or np.inf
    excess = Ignored.of(profiles, repeated, now).counts(lifetime) - free
    factors = np.maximum(_FACTOR_A_SHOWING**excess, _LEAST_FACTOR)
    return repeated.with_values(factors).keep(excess > 0)
