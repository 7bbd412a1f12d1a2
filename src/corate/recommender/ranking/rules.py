"""A query's conditions, caps, boosts and weights, worked out on the items."""

import time
from copy import copy
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from corate.arrays import Ints, Mask
from corate.data.attributes import Groups
from corate.data.items import Items
from corate.kernels.rows import Rows
from corate.recommender.catalog.filters import both, matching, passing
from corate.recommender.catalog.variants import Variants
from corate.recommender.histories.times import LogTimes
from corate.recommender.ranking.modes import Models
from corate.recommender.ranking.weighing import Weigher, item_factors
from corate.recommender.request.conditions import Cap, Condition
from corate.recommender.request.merchandising import Weight
from corate.recommender.request.moment import Time
from corate.recommender.request.query import Query

_REMEMBERED_CAPS, _REMEMBERED_WEIGHTS = 16, 4


class Tier(NamedTuple):
    """The items that the boosts favour by one factor."""

    items: Mask
    factor: float


class CapGroups(NamedTuple):
    """The values of every capped column, numbered one column after another."""

    rows: Rows  # item × value
    limits: Ints  # for each value
    columns: tuple[Groups, ...]
    n_items: int

    def open_items(self, listed: Ints) -> Mask:
        """Mark the items that could still join a list."""
        values, counts = np.unique(self.rows.take(listed).indices, return_counts=True)
        full, closed = values[counts >= self.limits[values]], None
        for column in self.columns:
            members = column.members(full[(full >= 0) & (full < column.rows.width)].tolist())
            closed = members if closed is None else closed | members
            full = full - column.rows.width
        assert closed is not None
        return ~closed[: self.n_items]


class Rules:
    """Applies rules to the items that can be listed, which have the first numbers."""

    def __init__(self, items: Items, models: Models, times: LogTimes, variants: Variants | None, is_live: bool) -> None:
        self._items, self._models, self._times = items, models, times
        self._variants, self._is_live = variants, is_live
        self.weigher = lru_cache(_REMEMBERED_WEIGHTS)(self._weigher)
        self.caps = lru_cache(_REMEMBERED_CAPS)(self._cap_groups)

    @property
    def _n_items(self) -> int:
        return self._models.n_items

    def at(self, times: LogTimes) -> "Rules":
        """Return these rules after later events that bring no item. What has been worked out on the items is kept."""
        later = copy(self)
        later._times = times
        return later

    def now(self, query: Query) -> float:
        """Return the date that `now` means in a condition: the question's moment, or else the machine's clock."""
        has_dates = self._times.kind == "dates"
        if isinstance(query.time, Time) and (has_dates or query.time.is_date):
            return self._times.number(query.time)
        present = self._times.present if has_dates and not self._is_live else None
        return time.time() if present is None else present

    def meeting(self, condition: Condition, query: Query) -> Mask:
        return matching(self._items, condition, self.now(query))[: self._n_items]

    def passing(self, query: Query) -> Mask | None:
        """Mark the items that meet the conditions, available or not."""
        return passing(self._items, query.where, self._n_items, self.now(query)) if query.where else None

    def allowed(self, query: Query, allowed: Mask | None) -> Mask | None:
        """Mark the items that are `allowed`, are available and meet the conditions."""
        return both(both(allowed, self._available), self.passing(query))

    @cached_property
    def _available(self) -> Mask | None:
        if (available := self._items.available) is not None:
            return available[: self._n_items]
        # A product may have further variants, which this model cannot list.
        return None if self._variants is None else np.ones(self._n_items, bool)

    @cached_property
    def _available_leads(self) -> Mask:
        assert self._variants is not None and self._available is not None
        return self._variants.with_any(self._available)

    def scored(self, allowed: Mask | None) -> Mask | None:
        """Mark the items that a model chooses among. Of a product with an `allowed` variant, that is its lead."""
        if self._variants is None or allowed is None:
            return allowed
        return self._available_leads if allowed is self._available else self._variants.with_any(allowed)

    def _weigher(self, weights: tuple[Weight, ...]) -> Weigher | None:
        if not weights:
            return None
        factors = item_factors(self._items, weights)[: self._n_items]
        if self._variants is not None and self._available is not None:
            factors = factors[self._variants.best_sellers(self._available)]
        return Weigher(factors, self._models.popularity)

    def _cap_groups(self, caps: tuple[Cap, ...]) -> CapGroups | None:
        if not caps:
            return None
        columns = tuple(self._items.attribute(cap.column).groups for cap in caps)
        limits = np.array([cap.most for cap in caps], np.int32).repeat([each.rows.width for each in columns])
        return CapGroups(Rows.side_by_side([each.rows for each in columns]), limits, columns, self._n_items)

    def tiers(self, query: Query) -> list[Tier]:
        """Share the items out by the product of their boosts. With one tier whose factor is 1, return none."""
        if not query.boost:
            return []
        tiers = {1.0: np.ones(self._n_items, bool)}
        for condition, factor in query.boost:
            favoured = self.meeting(condition, query)
            if self._variants is not None:
                favoured = self._variants.with_any(favoured)
            split: dict[float, Mask] = {}
            for before, items in tiers.items():
                for after, part in ((before * factor, items & favoured), (before, items & ~favoured)):
                    if part.any():
                        split[after] = part | split[after] if after in split else part
            tiers = split
        if list(tiers) == [1.0]:
            return []
        return [Tier(items, min(max(factor, 1e-12), 1e12)) for factor, items in tiers.items()]
