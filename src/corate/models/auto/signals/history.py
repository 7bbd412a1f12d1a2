"""How long and how old a history is. They tell the ranker how far to trust the other signals."""

from typing import Self

from corate.arrays import Floats
from corate.models.auto.batch import Batch, Candidates
from corate.models.auto.encoding import Encoding
from corate.models.auto.known import Known
from corate.models.auto.signals.base import Feature, Signal

_SUMMARY = ("events", "steps", "time since the last", "time since the first", "wait before the last")


class History(Signal):
    name = "history"

    @classmethod
    def fit(cls, known: Known) -> Self:
        return cls()

    def features(self, encoding: Encoding) -> list[Feature]:
        return [Feature(name) for name in (*_SUMMARY, *encoding.weighting_names)]

    def fill(self, batch: Batch, candidates: Candidates) -> Floats:
        return candidates.of_histories(batch.histories.summaries)
