"""Lists for people who have facts and no history: what is popular, times how much those facts lift it."""

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.data.interactions import Mode, Profiles
from corate.kernels.rows import Rows
from corate.models.base import Scores, Selection, Terms
from corate.models.context.model import FittedFactLifts
from corate.recommender.ranking.modes import Models

_SCORES_AT_ONCE = 1 << 22
_WORTH_NAMING = np.log(1.2)
_SAME_FOR_EVERYONE = ("popular", "trending")


class Newcomers:
    """The profiles of a batch that have no history, and a fact that says something."""

    cuts_candidates = False

    def __init__(self, rows: Longs, lifts: FittedFactLifts, models: Models, is_now: bool) -> None:
        self.rows, self.is_now, self._lifts, self._models = rows, is_now, lifts, models

    @staticmethod
    def among(profiles: Profiles, models: Models, mode: Mode) -> "Newcomers | None":
        """As of their own last event they have no moment, so what is popular overall stands for what is popular now."""
        if profiles.facts is None or mode not in ("for-you", "next") or models.fitted.model.name in _SAME_FOR_EVERYONE:
            return None
        is_new = models.scorer(mode).known_entries(profiles.rows).lengths == 0
        if not is_new.any() or not models.has_facts or models.fitted.ranks_newcomers:
            return None
        lifts: FittedFactLifts = models.fallback("facts")
        rows = np.flatnonzero(is_new & lifts.telling(profiles.facts).any(axis=1))
        is_now = "trending" in models.modes and profiles.time != "last"
        return Newcomers(rows, lifts, models, is_now) if len(rows) else None

    def batches(self) -> list[Longs]:
        """Return the rows, as many at a time as may have a score for every item."""
        size = max(_SCORES_AT_ONCE // self._models.n_items, 1)
        return [self.rows[start : start + size] for start in range(0, len(self.rows), size)]

    def _dense(self, profiles: Profiles) -> Floats:
        models, lifts = self._models, self._lifts.scores(profiles).dense
        popular = models.for_anyone.fitted.scores(profiles).common if self.is_now else models.popularity
        assert lifts is not None and popular is not None
        _, popularity = popular
        scores = np.zeros((len(lifts), models.n_items), np.float32)
        scores[:, : len(popularity)] = popularity
        scores[:, : lifts.shape[1]] *= lifts
        return scores

    def scores_for(self, profiles: Profiles, selection: Selection) -> Scores:
        return Scores(dense=self._dense(profiles))

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        scores = self._dense(profiles)[rows, items].astype(np.float64)
        return Terms(scores, Rows.empty(len(rows), self._models.n_items))

    def strongest_facts(self, profile: Profiles, items: Ints) -> list[int]:
        """Return the place of the fact that lifts each item most for one profile, or -1 if none clearly does."""
        assert profile.facts is not None
        lifts = self._lifts.log_lifts(self._lifts.telling(profile.facts)[0])
        lifts = np.where(items < lifts.shape[1], lifts.take(items, axis=1, mode="clip"), 0)
        places = np.array([column.place for column in self._lifts.state.columns])
        return np.where(lifts.max(axis=0) >= _WORTH_NAMING, places[lifts.argmax(axis=0)], -1).tolist()
