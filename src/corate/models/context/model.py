"""What the recommender knows of someone who has facts and no history."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from corate.arrays import Codes, Floats, Ints
from corate.data.interactions import Interactions, Profiles
from corate.data.later import EARLIER_EVENTS, LaterEvents
from corate.kernels.rows import Rows
from corate.models.base import Fitted, Model, Scores, Terms
from corate.models.context.lifts import Lifts, first_choices
from corate.models.context.tuning import useful_columns

_COUNTED_ENTRIES = 6_000_000


@dataclass(frozen=True, kw_only=True)
class FactLifts(Model):
    """Scores an item by Π lift^weight over a profile's facts. The recommender multiplies popularity by that."""

    name: ClassVar[str] = "facts"
    predicts: ClassVar[bool] = False

    def fit(self, data: Interactions, seed: int = 0) -> "FittedFactLifts":
        return FittedFactLifts(self, data, seed)


class FittedFactLifts(Fitted[FactLifts, Lifts]):
    def learn(self) -> Lifts:
        shards = self.shards
        events = shards.sample(max(shards.n_users * _COUNTED_ENTRIES // shards.size, 1), self.seed).log
        lifts = Lifts.empty(useful_columns(events, shards.scale, self.seed))
        return lifts.added(events, *first_choices(events, shards.scale)) if lifts.columns else lifts

    def with_events(self, later: LaterEvents) -> "FittedFactLifts":
        """A user adds at most 1 to a count, and nothing once their history is too long to tell what is a repeat."""
        events = later.histories
        if not self.state.columns or events.facts is None:
            return self
        positions, amounts = first_choices(events, self.data.scale)
        counted = (later.is_later & (events.places() < EARLIER_EVENTS))[positions]
        return self.with_state(self.state.added(events, positions[counted], amounts[counted]))

    @property
    def n_items(self) -> int:
        return max(self.data.n_items, self.state.counts.width)

    def choices(self) -> dict[str, Any]:
        return {"useful facts": len(self.state.columns)}

    def telling(self, facts: Codes) -> Codes:
        """Return rows × useful columns, with 0 for a value that says nothing."""
        return self.state.known(self.state.codes(facts))

    def log_lifts(self, codes: Codes) -> Floats:
        """Return useful columns × items, for one row of `telling`."""
        found = np.zeros((len(codes), self.n_items), np.float32)
        for number in np.flatnonzero(codes).tolist():
            found[number] = self.state.of_all_items(number, int(codes[number]), self.n_items)
        return found

    def scores(self, profiles: Profiles) -> Scores:
        assert profiles.facts is not None
        distinct, rows = np.unique(self.telling(profiles.facts), axis=0, return_inverse=True)
        weights = np.array([[column.weight] for column in self.state.columns], np.float32)
        lifts = np.array([np.exp((weights * self.log_lifts(codes)).sum(axis=0)) for codes in distinct])
        return Scores(dense=lifts[rows.ravel()])

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        lifts = self.scores(profiles).dense
        assert lifts is not None
        return Terms(lifts[rows, items].astype(np.float64), Rows.empty(len(rows), self.n_items))
