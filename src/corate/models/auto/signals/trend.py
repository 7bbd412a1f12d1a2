"""The setting `trend`. The ranker learns how much trends count, so only a departure from the default is a rule."""

from typing import Self

import numpy as np

from corate.data.interactions import Interactions
from corate.models.auto.known import Known
from corate.models.auto.linear.trend import USUAL_TREND, trends
from corate.models.auto.signals.base import ItemFactor
from corate.models.shards import Local


class Trend(ItemFactor):
    name = "trend"

    @classmethod
    def fit(cls, known: Known) -> Self | None:
        if known.trend == USUAL_TREND:
            return None
        rises = trends(Local(Interactions.of_events(known.events, known.scale)), known.seed)
        return None if rises is None else cls((rises ** (known.trend - USUAL_TREND)).astype(np.float32))
