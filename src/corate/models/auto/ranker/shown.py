"""Examples from the lists that a site showed: a history, the list, and what its user picked from it."""

import numpy as np

from corate.arrays import Longs
from corate.data.events import Events
from corate.data.scale import Scale
from corate.models.auto.encoding import Encoding
from corate.models.auto.ranker.examples import ExampleLog, Examples, best_values
from corate.models.auto.ranker.past import Learners, Lesson, Replay
from corate.models.auto.ranker.ranker import Question
from corate.models.auto.snapshot import Snapshot
from corate.models.live.showings import ImpressionNorms, Showings, answered_impressions, slots_of
from corate.models.live.traffic import TrafficMeter
from corate.models.state import Lazy

_MOST_LISTS, _MOST_LISTS_A_USER = 12_000, 200
_LISTS_A_MOMENT, _MOST_MOMENTS = 24, 300


class ShownLists:
    """The latest lists that led to an event, from a moment on."""

    def __init__(
        self, log: ExampleLog, impressions: Events, norms: ImpressionNorms, meter: TrafficMeter, since: int
    ) -> None:
        assert impressions.times is not None
        self._log, self._impressions = log, impressions
        self._rates = norms.slot_rates[slots_of(impressions)]
        answered = answered_impressions(log.events, impressions, meter)
        self.is_answer = answered >= 0
        self._gains = np.zeros(impressions.size, np.float32)
        np.maximum.at(self._gains, answered[self.is_answer], log.gains[self.is_answer])

        starts = np.flatnonzero(impressions.step_starts())
        stops = np.append(starts[1:], impressions.size)
        users, times = impressions.users()[starts], impressions.times[starts]
        is_usable = (np.maximum.reduceat(self._gains, starts) > 0) & (times > since) & (times <= meter.clock.now)
        chosen = np.flatnonzero(is_usable)
        later_ones = users[chosen].searchsorted(users[chosen], "right") - 1 - np.arange(len(chosen))
        chosen = chosen[later_ones < _MOST_LISTS_A_USER]
        chosen = chosen[np.argsort(times[chosen], kind="stable")][-_MOST_LISTS:]
        self._starts, self._stops, self._users, self._times = (
            starts[chosen],
            stops[chosen],
            users[chosen],
            times[chosen],
        )

    @property
    def moments(self) -> Longs:
        """Times just before some of the lists, so that the live counts of every list are fresh."""
        stride = max(_LISTS_A_MOMENT, -(-len(self._times) // _MOST_MOMENTS))
        return np.unique(self._times[::stride] - 1)

    def with_impressions(self, examples: Examples, now: int) -> Examples:
        """Tell other examples what their users had been shown by a moment."""
        shown = self._impressions.take(self._log.users[examples.cuts])
        assert shown.times is not None
        return examples._replace(impressions=shown.keep(shown.times <= now))

    def examples(self, now: int, until: int | None, any_event_counts: bool) -> Examples:
        """Return the lists after `now`, up to `until`. Each one's past is moved in time, as if it were shown `now`."""
        first = self._times.searchsorted(now, "right")
        some = slice(first, None if until is None else self._times.searchsorted(until, "right"))
        users, times, starts, stops = self._users[some], self._times[some], self._starts[some], self._stops[some]

        def past(log: Events) -> Events:
            own = log.take(users)
            assert own.times is not None
            ages = times.repeat(own.lengths) - own.times
            return own._replace(times=now - ages).keep(ages > 0)

        histories, impressions = past(self._log.events), self._impressions
        wanted = best_values(impressions._replace(values=self._gains).spans(starts, stops))
        if any_event_counts:
            wanted = wanted.with_values(np.ceil(wanted.values))
        rates = best_values(impressions._replace(values=self._rates).spans(starts, stops))
        cuts = self._log.events.indptr[users] + histories.lengths
        facts = self._log.contexts(np.minimum(cuts, self._log.events.indptr[users + 1] - 1))
        return Examples(histories, wanted, cuts, past(impressions), rates, facts)


class ShownReplay(Replay):
    """A replay in which an event that answers an impression is learned from its shown list, and from nothing else."""

    def __init__(
        self, events: Events, impressions: Events, encoding: Encoding, scale: Scale, learners: Learners
    ) -> None:
        super().__init__(events, encoding, scale, learners)
        assert encoding.impression_norms is not None
        self._showings = Showings.of(events, impressions, self._meter)
        self._first_shown = int(self._showings.times[0])
        since = int(self.moments.min(initial=self._meter.clock.now))
        self._lists = ShownLists(self._log, impressions, encoding.impression_norms, self._meter, since)
        self._unprompted = ExampleLog(events, encoding, scale, unwanted=self._lists.is_answer)
        self._list_moments: list[int] = self._lists.moments.tolist()
        self._list_snapshots = Lazy(self._replay_lists)

    def _replay_lists(self) -> list[Snapshot]:
        """Go on from the latest snapshot before each moment of the lists."""
        found: list[Snapshot] = []
        since = None
        for now in self._list_moments:
            number = int(self.moments.searchsorted(now, "right")) - 1
            if since is None or since < self.moments[number]:
                snapshot, since = self._snapshots.get()[number], int(self.moments[number])
            snapshot, since = self._advanced(snapshot, since, now), now
            found.append(snapshot)
        return found

    def _log_for(self, question: Question) -> ExampleLog:
        return self._log if question == "cart" else self._unprompted

    def lessons(self, question: Question) -> list[Lesson]:
        """Before the first impression, nothing tells the events that a list led to from the others."""

        def informed(lesson: Lesson, now: int) -> Lesson:
            return lesson._replace(examples=lambda random: self._lists.with_impressions(lesson.examples(random), now))

        def of_lists(snapshot: Snapshot, now: int, until: int | None) -> Lesson:
            return Lesson(snapshot, now, lambda _: self._lists.examples(now, until, question != "for-you"))

        has_lists = question != "cart" and bool(self._list_moments)
        first = self._first_shown if has_lists else -np.inf
        dated = [(lesson, lesson.now) for lesson in super().lessons(question) if lesson.now is not None]
        lessons = [informed(lesson, now) for lesson, now in dated if now >= first]
        if not has_lists:
            return lessons
        spans = zip(self._list_snapshots.get(), self._list_moments, [*self._list_moments[1:], None], strict=True)
        return lessons + [of_lists(*span) for span in spans]
