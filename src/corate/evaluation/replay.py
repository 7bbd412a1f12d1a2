"""Judge a model as a live site uses it: it is fitted once, and then asked and told of events, step by step."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Ints, Longs, Mask
from corate.data.events import Events
from corate.data.ids import Ids
from corate.data.interactions import Interactions, Mode, Profiles, among, entry_keys, pair_keys
from corate.data.ratings import Ratings
from corate.data.splits import goals_of
from corate.evaluation.metrics import Metrics, list_metrics
from corate.evaluation.splits import Split
from corate.evaluation.wanted import Relevant
from corate.evaluation.worth import NO_WORTH, Worth
from corate.kernels.rows import Rows
from corate.recommender import Query, Recommender, Request, pipeline_of

_MOST_STEPS = 300
_ROUND_SECONDS = (1, 10, 60, 300, 600, 3600, 6 * 3600, 86_400, 7 * 86_400)
_MOST_QUESTIONS, _MOST_SHOWN_LISTS = 20_000, 10_000
_CLICK_SECONDS = 1800


def step_length(span: int, dated: bool) -> int:
    """Return the shortest round time that cuts a span into at most 300 steps."""
    least = max(-(-span // _MOST_STEPS), 1)
    return next((seconds for seconds in _ROUND_SECONDS if seconds >= least), least) if dated else least


def _evenly(positions: Longs, most: int) -> Longs:
    return positions[:: len(positions) // most + 1]


def _owners(events: Events, positions: Longs) -> Longs:
    return events.indptr.searchsorted(positions, "right") - 1


class _Timetable(NamedTuple):
    """Positions in a log, by rising time."""

    positions: Longs
    times: Longs

    @staticmethod
    def of(events: Events | None, chosen: Mask | None = None) -> "_Timetable":
        if events is None or events.times is None:
            return _Timetable(np.empty(0, np.int64), np.empty(0, np.int64))
        positions = np.arange(events.size) if chosen is None else np.flatnonzero(chosen)
        positions = positions[np.argsort(events.times[positions], kind="stable")]
        return _Timetable(positions, events.times[positions])

    def at_most(self, count: int) -> "_Timetable":
        return _Timetable(_evenly(self.positions, count), _evenly(self.times, count))

    def between(self, start: int, stop: int) -> Longs:
        """Return the positions from one time up to another, rising."""
        return np.sort(self.positions[self.times.searchsorted(start) : self.times.searchsorted(stop)])


class ReplayTest:
    """A list is asked for before each event of a returning user. It sees their own past, and others' earlier steps.

    Where the log has impressions, each shown list with a click is also put in order.
    """

    def __init__(self, split: Split, n: int, mode: Mode, relevant: Relevant, worth: Worth = NO_WORTH) -> None:
        self._split, self._source, self._n, self._mode = split, split.source, n, mode
        self._query = Query(n, mode=mode, include_seen=mode == "trending", weigh=worth.weigh)
        self._values = worth.values(split)
        self._events = events = split.source.feedback.log
        self._impressions = impressions = split.source.feedback.impressions
        known_times = split.train.feedback.log.times
        assert events.times is not None and known_times is not None
        first, last = int(known_times.max()) + 1, int(events.times.max())
        self.step = step_length(last - first + 1, split.source.feedback.shape.clock == "dates")
        self._edges = [first, *range(first // self.step * self.step + self.step, last + self.step + 1, self.step)]

        is_wanted = goals_of(events)
        if relevant not in (None, "all") and events.values is not None:
            is_wanted &= events.values >= np.float32(relevant)
        self._wanted_positions = np.flatnonzero(is_wanted)
        self._wanted = Events(events.indptr, events.items, events.width).keep(is_wanted)
        is_start = events.step_starts()
        self._step_bounds = np.append(np.flatnonzero(is_start), events.size)
        is_asked = is_start & (events.times >= first) & (events.places() > 0)
        is_asked[is_start] &= np.logical_or.reduceat(is_wanted, self._step_bounds[:-1])
        is_tested = split.test.lengths > 0  # neither a guest nor outside the sample
        is_asked &= is_tested.repeat(events.lengths)
        self._questions = _Timetable.of(events, is_asked).at_most(_MOST_QUESTIONS)
        self._later_events, self._later_impressions = _Timetable.of(events), _Timetable.of(impressions)
        self._shown_lists = _Timetable.of(None)
        if impressions is not None and impressions.times is not None:
            is_first = impressions.step_starts()
            self._list_bounds = np.append(np.flatnonzero(is_first), impressions.size)
            is_judged = is_first & (impressions.times >= first) & is_tested.repeat(impressions.lengths)
            self._shown_lists = _Timetable.of(impressions, is_judged).at_most(_MOST_SHOWN_LISTS)
        self.users = np.unique(_owners(events, self._questions.positions)).astype(np.int32)

    @property
    def n_questions(self) -> int:
        return len(self._questions.positions)

    def _happenings(self, start: int, stop: int) -> Ratings | None:
        """Return the events and impressions of one step, as data of their own."""
        events, impressions, source = self._events, self._impressions, self._source
        positions, shown = self._later_events.between(start, stop), self._later_impressions.between(start, stop)
        users = _owners(events, positions)
        if impressions is not None:
            users = np.append(users, _owners(impressions, shown))
        users = np.unique(users)
        if not len(users):
            return None

        def of_users(log: Events, chosen: Longs) -> Events:
            return log.at(np.append(chosen.searchsorted(log.indptr[users]), len(chosen)), chosen)

        later, scale = of_users(events, positions), source.feedback.scale
        later_impressions = of_users(impressions, shown) if impressions is not None and len(shown) else None
        named = users[users < source.users.named]
        return replace(
            source,
            users=Ids(source.users.take(named), len(users) - len(named)),
            feedback=Interactions(later.aggregate(scale.kind), scale, later, impressions=later_impressions),
            catalog=None,
        )

    def _ask(self, recommender: Recommender, cuts: Longs, numbers: Ints) -> tuple[dict[str, Doubles], Ints]:
        """Return each question's figures, and all the listed items."""
        events, pipeline = self._events, pipeline_of(recommender)
        histories = events.spans(events.indptr[_owners(events, cuts)], cuts)
        histories = histories._replace(items=numbers[histories.items], width=pipeline.n_items)
        histories = histories.keep((histories.items >= 0) & (histories.items < pipeline.n_items))
        rows = histories.aggregate(self._source.feedback.scale.kind)
        profiles = Profiles(
            rows,
            np.full(len(cuts), -1, np.int32),
            histories,
            facts=None if events.facts is None else events.facts[cuts],
        )
        lists = pipeline.ranked(Request(profiles, self._query))

        stops = self._step_bounds[self._step_bounds.searchsorted(cuts, "right")]
        wanted_before = self._wanted_positions.searchsorted
        wanted = self._wanted.spans(wanted_before(cuts), wanted_before(stops)).aggregate("events")
        known = Rows(wanted.indptr, numbers[wanted.indices], wanted.values, pipeline.n_items)
        is_hit = among(pair_keys(lists.rows, lists.items), entry_keys(known.keep(known.indices >= 0)))
        figures = list_metrics(lists.rows[is_hit], lists.ranks[is_hit], wanted.lengths, self._n)
        if self._values is not None:
            is_listed = among(entry_keys(known), pair_keys(lists.rows, lists.items))
            hits = wanted.keep(is_listed)
            figures["value"] = hits.with_values(self._values[hits.indices]).sums()[0][wanted.lengths > 0]
        return figures, lists.items

    def _auc(self, recommender: Recommender, first: int) -> float | None:
        """Return the share of (clicked, not clicked) pairs of one shown list that `rank` puts in the right order."""
        impressions, source = self._impressions, self._source
        assert impressions is not None and impressions.times is not None
        user, time = int(_owners(impressions, np.array([first]))[0]), int(impressions.times[first])
        stop = self._list_bounds[self._list_bounds.searchsorted(first, "right")]
        items = np.unique(impressions.items[first:stop])
        own = self._events.slice(user, user + 1)
        assert own.times is not None
        next_time = impressions.times[stop] if stop < impressions.indptr[user + 1] else np.inf
        is_click = (own.times >= time) & (own.times < min(max(next_time, time + 1), time + _CLICK_SECONDS))
        clicked = np.intersect1d(items, own.items[is_click & ~own.has_role("against")])
        if not 0 < len(clicked) < len(items):
            return None
        ranked = recommender.rank(source.users.values[user], source.items.take(items), mode=self._mode, time=time)
        is_hit = np.isin(source.items.find_all(ranked["item"]), clicked)
        misses_below = np.cumsum(~is_hit[::-1])[::-1]
        return float(misses_below[is_hit].sum() / (len(clicked) * (len(items) - len(clicked))))

    def measure(self, recommender: Recommender) -> Metrics:
        """Figures are means over the questions. Coverage is the share of the log's items that are in any list."""
        numbers, item_ids = self._split.items.copy(), self._source.items
        answers, askers, listed, aucs = [], [], [], []
        for start, stop in pairwise(self._edges):
            if len(cuts := self._questions.between(start, stop)):
                figures, items = self._ask(recommender, cuts, numbers)
                answers.append(figures)
                askers.append(_owners(self._events, cuts))
                listed.append(np.unique(items))
            aucs += [self._auc(recommender, first) for first in self._shown_lists.between(start, stop).tolist()]
            if (happenings := self._happenings(start, stop)) is not None:
                recommender = recommender.with_events(happenings)
                data = happenings.feedback
                met = data.log.items if data.impressions is None else np.append(data.log.items, data.impressions.items)
                new = np.unique(met[numbers[met] < 0])
                numbers[new] = [pipeline_of(recommender).items.find(item) for item in item_ids.take(new)]

        each = {name: np.concatenate([figures[name] for figures in answers]) for name in answers[0]}
        means = {name: float(values.mean()) for name, values in each.items()}
        means["coverage"] = float(np.isin(numbers, np.concatenate(listed)).mean())
        if judged := [auc for auc in aucs if auc is not None]:
            means["auc"] = float(np.mean(judged))
        departures = (each["ndcg"] - means["ndcg"]) / len(each["ndcg"])
        influence = np.bincount(np.concatenate(askers), departures, self._events.height)
        return Metrics(means, {"ndcg": influence.astype(np.float64)})
