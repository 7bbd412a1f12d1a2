"""Predicted ratings for pairs, by number: fallbacks and clipping, for every model."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Doubles, Ints, Mask
from corate.data.interactions import Profiles
from corate.models.base import Estimates, Fitted
from corate.models.baseline import FittedBaseline

_MODEL, _UNKNOWN, _FELL_BACK, _ATTRIBUTES = range(4)


class Predictions(NamedTuple):
    values: Doubles
    origins: np.ndarray
    fallback: str

    @property
    def fell_back(self) -> np.ndarray:
        return self.origins != _MODEL

    def sources(self, by_attributes: Mask) -> pl.Series:
        """Name what stands behind each value. `by_attributes` marks the items that have no events."""
        origins = np.where(by_attributes & (self.origins == _MODEL), _ATTRIBUTES, self.origins).astype(np.uint32)
        return pl.Series("source", ["model", "baseline", self.fallback, "attributes"])[origins]


class Pairs:
    """(profile, item) pairs to predict. Item -1 is unknown, and so is a user with no history."""

    def __init__(self, profiles: Profiles, rows: Ints, items: Ints, baseline: FittedBaseline) -> None:
        self._all, self._baseline = (profiles, rows, items), baseline
        self._known = (items >= 0) & (profiles.rows.lengths[rows] > 0)
        # The pairs that a model can be asked about.
        self.known = self._all if self._known.all() else (profiles, rows[self._known], items[self._known])

    def predict(self, fitted: Fitted[Any]) -> Predictions:
        asked = self._all if fitted.knows_newcomers else self.known
        return self.complete(fitted.estimates(*asked) if fitted.model.predicts and len(asked[1]) else None)

    def _baseline_estimates(self) -> Doubles:
        profiles, rows, items = self._all
        known = self._baseline.n_items
        return self._baseline.estimates(profiles.of_first_items(known), rows, np.where(items < known, items, -1)).values

    def complete(self, estimates: Estimates | None) -> Predictions:
        """Take the estimates of all pairs or of the known ones, add the baseline's for the rest, and clip."""
        answered: Any = self._known
        if estimates is not None and len(estimates.values) == len(self._known):
            answered = slice(None)
            values, origins = estimates.values, np.full(len(self._known), _MODEL, np.uint8)
        else:
            values, origins = self._baseline_estimates(), np.full(len(self._known), _UNKNOWN, np.uint8)
            if estimates is not None:
                values[self._known], origins[self._known] = estimates.values, _MODEL
        if estimates is not None and estimates.fell_back is not None:
            origins[answered] = estimates.fell_back * _FELL_BACK
        low, high = self._baseline.data.scale.ends
        clipped = np.minimum(np.maximum(values, low, dtype=np.float64), high)
        return Predictions(clipped, origins, estimates.fallback if estimates else "")
