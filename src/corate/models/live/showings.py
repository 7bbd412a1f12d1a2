"""Impressions and the events that answer them, weighed for live counts so that no user steers those."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Longs, Mask
from corate.data.events import FIRST_DATE, Events
from corate.data.interactions import among, pair_keys
from corate.data.later import LaterEvents
from corate.models.live.traffic import TrafficMeter, repeat_gaps
from corate.models.state import State, require, require_shape

_ANSWER_SECONDS = 1800
# A slot is a range of positions or, for an impression with no position, a range of list lengths.
_SLOT_ENDS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 50, 100])
_N_RANGES = len(_SLOT_ENDS) + 1
_FEWEST_CLICKS = 200
_PRIOR_CLICKS, _ROUNDS = 2.0, 30
_RECENT_UNITS = 2
_COVERED_SHARE = 0.99


def answered_impressions(events: Events, impressions: Events, meter: TrafficMeter) -> Longs:
    """Return for each event the impression that it answers, or -1.

    That is the latest one of its user and item, if it is at most 30 minutes old, or without dates the meter's window.
    """
    assert events.times is not None and impressions.times is not None
    event_keys, shown_keys = pair_keys(events.users(), events.items), pair_keys(impressions.users(), impressions.items)
    shown = np.flatnonzero(among(shown_keys, event_keys))
    keys = np.concatenate([shown_keys[shown], event_keys])
    times = np.concatenate([impressions.times[shown], events.times])
    order = np.lexsort((times, keys))  # among ties, impressions stay first
    is_event = order >= len(shown)
    last_shown = np.maximum.accumulate(np.where(is_event, 0, np.arange(len(order))))
    own, before = order[is_event], order[last_shown[is_event]]

    window = _ANSWER_SECONDS if meter.clock.now >= FIRST_DATE else meter.window
    is_answer = (before < len(shown)) & (keys[before] == keys[own]) & (times[own] - times[before] <= window)
    answered = np.full(events.size, -1)
    answered[own[is_answer] - len(shown)] = shown[before[is_answer]]
    return answered


def slots_of(impressions: Events) -> Ints:
    assert impressions.values is not None
    lengths = np.diff(np.flatnonzero(impressions.step_starts()), append=impressions.size)
    by_length = _N_RANGES + _SLOT_ENDS.searchsorted(lengths).repeat(lengths)
    by_position = _SLOT_ENDS.searchsorted(impressions.values)
    return np.where(np.isnan(impressions.values), by_length, by_position).astype(np.int32)


def _weights(events: Events, impressions: Events, meter: TrafficMeter) -> Floats:
    """Weigh each list as the meter would one more event of its user."""
    is_start = impressions.step_starts()
    lists = impressions._replace(values=None, baskets=None).keep(is_start)
    indptr = np.pad(events.indptr, (0, impressions.height - events.height), "edge")
    both = lists.followed_by(Events(indptr, events.items, events.width, times=events.times))
    is_list = both.places() < lists.lengths.repeat(both.lengths)
    order = both.order()
    weights = np.empty(both.size, np.float32)
    weights[order] = meter.weights(both.at(both.indptr, order))
    return weights[is_list][np.cumsum(is_start) - 1]


class Showings(NamedTuple):
    """Impressions and their clicks, by rising time. A click is the first event that answers an impression.

    It has that impression's slot, weight and gap, so what is discounted leaves a click rate as it is.
    """

    items: Ints
    times: Longs
    slots: Ints
    is_click: Mask
    weights: Floats
    gaps: Floats  # in units, since the user was last shown the item
    lateness: Floats  # in units, before the time that the counts had reached

    @staticmethod
    def none() -> "Showings":
        types = (np.int32, np.int64, np.int32, bool, np.float32, np.float32, np.float32)
        return Showings._make(np.empty(0, each) for each in types)

    @staticmethod
    def of(
        events: Events,
        impressions: Events,
        meter: TrafficMeter,
        is_later: tuple[Mask, Mask] | None = None,
    ) -> "Showings":
        """`impressions` may have further rows, of users with no event. `is_later` marks what to count of both."""
        assert events.times is not None and impressions.times is not None
        answered = answered_impressions(events, impressions, meter)
        answers = np.flatnonzero((answered >= 0) & ~events.has_role("against"))
        clicked, firsts = np.unique(answered[answers], return_index=True)
        clicks = answers[firsts]

        rows = np.concatenate([np.arange(impressions.size), clicked])
        counted = np.arange(len(rows))
        if is_later is not None:
            is_later_event, is_later_impression = is_later
            is_later_click = is_later_event[clicks] | is_later_impression[clicked]  # either may be posted last
            counted = np.flatnonzero(np.append(is_later_impression, is_later_click))
        times = np.minimum(np.concatenate([impressions.times, events.times[clicks]]), meter.clock.now)
        order = counted[np.argsort(times[counted], kind="stable")]
        return Showings(
            items=impressions.items[rows[order]],
            times=times[order],
            slots=slots_of(impressions)[rows[order]],
            is_click=order >= impressions.size,
            weights=_weights(events, impressions, meter)[rows[order]],
            gaps=repeat_gaps(impressions, impressions.times, meter.clock.unit)[rows[order]],
            lateness=np.zeros(len(order), np.float32),
        )

    @staticmethod
    def of_later(later: LaterEvents, before: TrafficMeter, after: TrafficMeter) -> "Showings":
        events, impressions, marks = later.histories, later.impressions, later.is_later_impression
        if impressions is None or marks is None or impressions.times is None or events.times is None:
            return Showings.none()
        found = Showings.of(events, impressions, after, (later.is_later, marks))
        lateness = np.maximum(before.clock.now - found.times, 0) / after.clock.unit
        weights = found.weights * np.float32(after.sampled_share)
        return found._replace(weights=weights, lateness=lateness.astype(np.float32))

    def during(self, since: int | None, until: int) -> "Showings":
        """Keep what came after one moment, up to and at another."""
        first = 0 if since is None else self.times.searchsorted(since, "right")
        stop = self.times.searchsorted(until, "right")
        return Showings._make(column[first:stop] for column in self)


@dataclass(frozen=True, eq=False)
class ImpressionNorms(State):
    """What is usual among a log's impressions."""

    slot_rates: Floats  # a usual item's chance of a click in each slot
    covered_repeats: int  # few items are shown to one user more often

    def check(self, n_items: int) -> None:
        require_shape(self.slot_rates, (2 * _N_RANGES,), "slot_rates")
        require(bool((self.slot_rates > 0).all()), "slot_rates")

    @staticmethod
    def of(events: Events, impressions: Events, meter: TrafficMeter) -> "ImpressionNorms | None":
        """Return None if the latest fifth of the log has too few clicks to learn from.

        The chance of a click is a slot's rate × an item's appeal. The two are fitted in turn by maximum likelihood,
        each as if it had two more clicks at the usual rate.
        """
        since = int(meter.clock.now - _RECENT_UNITS * meter.clock.unit)
        recent = Showings.of(events, impressions, meter).during(since, meter.clock.now)
        if recent.weights[recent.is_click].sum() < _FEWEST_CLICKS:
            return None
        weights = recent.weights * -np.expm1(-recent.gaps)
        clicks, shown = weights * recent.is_click, weights * ~recent.is_click
        slots, items = recent.slots, recent.items
        slot_clicks, item_clicks = np.bincount(slots, clicks, 2 * _N_RANGES), np.bincount(items, clicks)
        usual_rate = (clicks.sum() + 1) / (shown.sum() + 1)
        appeals = np.ones(len(item_clicks))
        for _ in range(_ROUNDS):
            slot_showings = np.bincount(slots, shown * appeals[items], 2 * _N_RANGES)
            rates = (slot_clicks + _PRIOR_CLICKS) / (slot_showings + _PRIOR_CLICKS / usual_rate)
            appeals = (item_clicks + _PRIOR_CLICKS) / (np.bincount(items, shown * rates[slots]) + _PRIOR_CLICKS)

        assert impressions.times is not None
        latest = impressions.keep(impressions.times > since)
        _, starts, _ = latest.pairs()
        repeats = np.diff(starts, append=latest.size)
        covered = np.quantile(repeats, _COVERED_SHARE) if len(repeats) else 0
        return ImpressionNorms(rates.astype(np.float32), int(covered))
