"""Choose the new item that a list tries, by Thompson sampling against the row that it would displace.

An item's worth is its click rate as a multiple of that row's. After c clicks where the row would have had e, the
worth is taken to be Gamma(2 + c, rate 2 + e).
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nlargest
from itertools import islice
from random import Random
from typing import NamedTuple

from scipy.special import gammaincc

from corate.service.results.tables import DAY
from corate.service.results.trials import OTHER_ROWS, USUAL, Trial

ROW = 10  # the row that is used, or the last of a shorter list
_BUDGET = 0.02  # the share of a placement's clicks that trials may lose
_MOST_TRYING, _MOST_BESIDE_A_WINNER = 0.7, 0.2  # shares of the lists
_LEFT_AS_USUAL = 0.1  # the share of lists that goes on measuring the usual row
_PRIOR_CLICKS = 2
_USUAL_PRIOR, _OTHERS_PRIOR = Trial(shown=25, clicks=1), Trial(shown=25, clicks=9)
# The chances of beating the usual row at which an item has won, or lost.
_WINS, _LOSES = 0.85, 0.05
_MOST_SHOWN = 1000  # for an item that does neither
_LONGEST = 14 * DAY
_AT_ONCE = 10  # of each: winners, items under way, and untried ones
_MOST_WAITING = 200


class _Belief(NamedTuple):
    clicks: float
    expected: float

    @property
    def chance_of_beating_the_row(self) -> float:
        return float(gammaincc(self.clicks, self.expected))


def _rate(trial: Trial, prior: Trial) -> float:
    return (trial.clicks + prior.clicks) / (trial.shown + prior.shown)


def _affordable_share(tried: list[_Belief], row_share: float) -> float:
    """Return the share of lists at which trials lose the budget: budget / (row's share of clicks · (1 − mean worth)).

    The mean worth starts at 0, and rises as the tried items earn clicks.
    """
    clicks = sum(belief.clicks - _PRIOR_CLICKS for belief in tried)
    expected = sum(belief.expected - _PRIOR_CLICKS for belief in tried)
    worth = clicks / (expected + _PRIOR_CLICKS)
    return _BUDGET / max(row_share * (1 - worth), _BUDGET)


class Explorer:
    """The trials of one placement, as they stand at a moment."""

    def __init__(
        self,
        new_items: Iterable[str],
        trials: Mapping[str, Trial],
        now: int,
        random: Random,
        is_on_offer: Callable[[str], bool],
    ) -> None:
        """`new_items` have no events, and the newest is first. A trial goes on once its item has some."""
        self._random = random
        usual_rate = _rate(trials.get(USUAL, Trial()), _USUAL_PRIOR)
        self._beliefs: dict[str, _Belief] = {}
        winners, under_way = [], []
        for item, trial in trials.items():
            if item in (USUAL, OTHER_ROWS) or now - (trial.started or now) > _LONGEST:
                continue
            belief = _Belief(_PRIOR_CLICKS + trial.clicks, _PRIOR_CLICKS + usual_rate * trial.shown)
            self._beliefs[item] = belief
            chance = belief.chance_of_beating_the_row
            if chance >= _WINS:
                winners.append(item)
            elif chance > _LOSES and trial.shown < _MOST_SHOWN:
                under_way.append(item)

        row_share = usual_rate / (usual_rate + _rate(trials.get(OTHER_ROWS, Trial()), _OTHERS_PRIOR))
        tried = [self._beliefs[item] for item in self._beliefs.keys() - winners]
        self._affordable = _affordable_share(tried, row_share)

        # Half of the untried ones are drawn, so that items which the placement's filters refuse block no others.
        waiting = list(islice((item for item in new_items if item not in trials), _MOST_WAITING))
        newest, older = waiting[: _AT_ONCE // 2], waiting[_AT_ONCE // 2 :]
        untried = newest + random.sample(older, min(len(older), _AT_ONCE // 2))
        self._beliefs |= dict.fromkeys(untried, _Belief(_PRIOR_CLICKS, _PRIOR_CLICKS))
        self.winners = nlargest(_AT_ONCE, filter(is_on_offer, winners), key=self._drawn_worth)
        self.unproven = nlargest(_AT_ONCE, filter(is_on_offer, under_way), key=self._drawn_worth) + untried

    def _drawn_worth(self, item: str) -> float:
        belief = self._beliefs[item]
        return self._random.gammavariate(belief.clicks, 1 / belief.expected)

    def candidates(self, length: int, amount: float = 1) -> list[str]:
        """Return the items of which this list may try one. A list of under ten rows tries less often."""
        if self._random.random() >= amount * min(length / ROW, 1):
            return []
        draw = self._random.random()
        trying = min(self._affordable, _MOST_BESIDE_A_WINNER if self.winners else _MOST_TRYING)
        if draw < trying and self.unproven:
            return self.unproven
        return self.winners if draw < 1 - _LEFT_AS_USUAL else []

    def choose(self, items: Sequence[str]) -> str:
        return max(items, key=self._drawn_worth)
