"""What `knn`, `textbook` and `svd` share: estimates from similar rows, and ranking by those estimates."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.data.interactions import Axis, Profiles, only_rated
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.lists.select import POSITIVE, pack_all, unpack
from corate.kernels.products import multiply
from corate.kernels.rows import Rows
from corate.models.base import Estimates, Fitted, Learned, Scores, Settings, Terms
from corate.models.baseline import Baseline, FittedBaseline
from corate.models.neighbours.predictors import Cut, Estimator, Predictor, PredictorName, UseNeighbours
from corate.models.neighbours.similarity_cache import SimilarityCache

ALL = 2**31 - 1
# The most items whose similarities are remembered, and the most bytes. Scoring reads those of a whole history.
_ROOM_FOR_ESTIMATES, _ROOM_FOR_SCORES = (2048, 256 << 20), (ALL, 512 << 20)
_BLOCK_KEYS = 1 << 18
_BLOCK_CELLS = 1 << 23


def use_table(similarities: Callable[[Ints], Floats], places: Ints, among: Ints, use: UseNeighbours) -> None:
    """Give `use` the targets at some places, from a function that tabulates their similarities to `among`."""

    def work(start: int, stop: int) -> None:
        table = similarities(places[start:stop])
        keys, ends = pack_all(among, table), np.arange(1, stop - start + 1) * len(among)
        keys.sort()
        use(places[start:stop], keys.ravel(), ends - (table > 0).sum(axis=1), ends)

    pool.run(work, pool.blocks(len(places), _BLOCK_KEYS // (len(among) + 1) + 1), "Predicting")


class Neighbourhood(Fitted[Settings, Learned]):
    @property
    def axis(self) -> Axis:
        return "item"

    @property
    def predictor_name(self) -> PredictorName:
        return "weighted"

    @property
    def cut(self) -> Cut:
        return Cut(ALL, False)

    @abstractmethod
    def find_neighbours(self, profiles: Profiles, targets: Ints, use: UseNeighbours) -> None:
        """Give `use` the neighbours that can count, of items or, on the user axis, of rows of the profiles."""

    @abstractmethod
    def similarity_rows(self, items: Ints) -> Floats:
        """Return the items' positive similarities to every item, and 0 to themselves."""

    @cached_property
    def baseline(self) -> FittedBaseline:
        return self.part(Baseline())

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.predictor_name, self.data, self.axis, lambda: self.baseline)

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self.data, self.axis, 1, [self.predictor], [self.cut])

    @cached_property
    def similarity_cache(self) -> SimilarityCache:
        room = _ROOM_FOR_SCORES if self._averages_all else _ROOM_FOR_ESTIMATES
        return SimilarityCache(self.data.by_item.lengths, *room)

    def possible_neighbours(self, profiles: Profiles) -> Ints:
        """Return the items whose similarity to a target can count for these profiles."""
        return np.arange(self.data.n_items, dtype=np.int32) if self.cut.fixed else profiles.rows.used_columns()

    def _neighbour_lists(self, profiles: Profiles, targets: Ints) -> list[Longs]:
        lists: list[Longs] = [np.empty(0, np.int64)] * len(targets)

        def use(some: Ints, keys: Longs, starts: Longs, ends: Longs) -> None:
            for place, start, end in zip(some, starts, ends, strict=False):
                lists[place] = keys[start:end].copy()

        self.find_neighbours(profiles, targets, use)
        return lists

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        return next(self._estimator.estimate(self.find_neighbours, [(0, 0, self.cut)], profiles, rows, items))

    def similar_items(self, item: int) -> Floats:
        return self.similarity_rows(np.array([item], np.int32))[0]

    def require_ratings(self) -> None:
        if self.data.scale.kind != "ratings":
            raise CorateError(
                f"{self.model} ranks by predicted rating, and this data holds {self.data.scale.kind}, not ratings. "
                "Use auto, knn, ease or als."
            )

    @property
    def dense_width(self) -> int:
        return self.data.n_items * (2 if self._averages_all else 4)

    @property
    def _averages_all(self) -> bool:
        return self.axis == "item" and self.cut.k == ALL

    def scores(self, profiles: Profiles) -> Scores:
        """The estimate itself. It counts against an item below the neutral rating, and not at all with no neighbour."""
        height, width, neutral = profiles.rows.height, self.data.n_items, self.data.scale.neutral
        if self._averages_all:
            centres, scales = self.predictor.members
            above = self._mean_over_all(only_rated(profiles.rows)) * scales + (centres - neutral)
        else:
            rows, items = np.divmod(np.arange(height * width, dtype=np.int32), np.int32(width))
            values, alone, _ = self.estimates(profiles, rows, items)
            above = (values if alone is None else np.where(alone, np.nan, values)).reshape(height, width) - neutral
        # Equal estimates must tie, whatever their weights' rounding.
        step = 2.0 ** np.floor(np.log2(self.data.scale.spread or 1.0) - 18)
        dense = (np.rint(above / step) * step).astype(np.float32)
        dense[dense == 0] = POSITIVE
        dense[np.isnan(dense)] = 0
        return Scores(dense, offset=np.full(height, neutral))

    def _mean_over_all(self, rated: Rows) -> np.ndarray:
        """With no cut, the weighted means of all items are two matrix products. NaN where Σw is 0."""
        centres, scales = self.predictor.members
        residuals = rated.with_values((rated.values - centres[rated.indices]) / scales[rated.indices])
        both = Rows.stack([residuals, rated.with_values(np.ones(rated.size))])
        sums = self.similarity_sums(both)
        with np.errstate(invalid="ignore"):
            return sums[: rated.height] / sums[rated.height :]

    def similarity_sums(self, rows: Rows) -> np.ndarray:
        """Return rows · the matrix of the predictor's weights."""
        width, used, plain = rows.width, rows.used_columns(), self.predictor_name == "mean"
        slots = np.full(width, -1, np.int32)
        if plain:
            sums = np.zeros((rows.height, width), np.float32)
        else:
            slots[used], table = self.similarity_cache.slots(used, self.similarity_rows), self.similarity_cache.table
            by_slot = Rows(rows.indptr, slots[rows.indices], rows.values, len(table))
            sums = multiply(by_slot.keep(by_slot.indices >= 0), table)[:, :width]
        if len(rest := used[slots[used] < 0]):
            by_item = rows.transpose()
            for start, stop in pool.blocks(len(rest), max(_BLOCK_CELLS // width, 1)):
                weights = self.similarity_rows(rest[start:stop])
                sums += multiply(by_item.transpose(rest[start:stop]), np.sign(weights) if plain else weights)
        return sums

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        """Each neighbour's share of the estimate."""
        offsets, scales = self.predictor.targets(profiles, rows, items)
        centres, member_scales = self.predictor.members
        targets, sought = (items, rows) if self.axis == "item" else (rows, items)
        columns, parts = self._estimator.columns(profiles), {}
        distinct, which = np.unique(targets, return_inverse=True)
        for start, stop in pool.blocks(len(distinct), max(_BLOCK_CELLS // columns.width, 1)):
            for number, keys in enumerate(self._neighbour_lists(profiles, distinct[start:stop]), start):
                others, similarities = unpack(keys[::-1][: self.cut.k if self.cut.fixed else None])
                ranks = np.full(columns.width, ALL)
                ranks[others] = np.arange(len(others))
                for pair in np.flatnonzero(which == number).tolist():
                    column = columns.slice(sought[pair], sought[pair] + 1)
                    best = np.argsort(ranks[column.indices])[: self.cut.k]
                    best = best[ranks[column.indices[best]] < ALL]
                    used = column.indices[best]
                    weights = np.ones(len(used)) if self.predictor_name == "mean" else similarities[ranks[used]]
                    residuals = (column.values[best] - centres[used]) / member_scales[used]
                    shares = scales[pair] * weights * residuals / weights.sum()
                    parts[pair] = Rows.of([0, len(used)], used, shares, columns.width)
        contributions = Rows.stack([parts[pair] for pair in range(len(rows))])
        return Terms(np.where(contributions.lengths > 0, offsets, self.data.scale.neutral), contributions, self.axis)
