"""What `knn`, `textbook` and `svd` share: estimates from similar rows, and ranking by those estimates."""

from abc import abstractmethod
from functools import cached_property
from itertools import islice

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.data.feedback import Axis, Profiles, only_rated
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.products import aligned, multiply, whole_lines
from corate.kernels.rows import Rows, starts_of
from corate.kernels.scan import LANES
from corate.kernels.select import POSITIVE, unpack
from corate.models.base import Estimates, Fitted, Scores, Settings, Terms
from corate.models.baseline import Baseline, FittedBaseline
from corate.models.predictors import Cut, Estimator, Predictor, PredictorName, UseNeighbours

ALL = 2**31 - 1
# A server asks about the same few items again and again, so their neighbours are remembered.
_MOST_REMEMBERED_ITEMS = 128
_MOST_REMEMBERED_BYTES = 128 << 20
_MOST_MATRIX_BYTES = 512 << 20
_BLOCK_CELLS = 1 << 23


class Neighbourhood(Fitted[Settings]):
    axis: Axis = "item"
    predictor_name: PredictorName = "weighted"
    cut = Cut(ALL, False)
    _rows_needed = 0

    @abstractmethod
    def find_neighbours(self, profiles: Profiles, targets: Ints, use: UseNeighbours) -> None:
        """Give `use` all the neighbours of the targets: items, or on the user axis rows of the profiles."""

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
    def _remembered(self) -> dict[int, Longs]:
        return {}

    @cached_property
    def _most_rated(self) -> list[int]:
        room = _MOST_REMEMBERED_BYTES // (16 * self.data.n_items)
        return np.argsort(-self.data.by_item.lengths, kind="stable")[:room].tolist()

    def _neighbour_lists(self, profiles: Profiles, targets: Ints) -> list[Longs]:
        lists: list[Longs] = [np.empty(0, np.int64)] * len(targets)

        def use(some: Ints, keys: Longs, starts: Longs, ends: Longs) -> None:
            for place, start, end in zip(some, starts, ends, strict=False):
                lists[place] = keys[start:end].copy()

        self.find_neighbours(profiles, targets, use)
        return lists

    def _find_or_recall(self, profiles: Profiles, targets: Ints, use: UseNeighbours) -> None:
        if self.axis == "user" or len(targets) > _MOST_REMEMBERED_ITEMS:
            return self.find_neighbours(profiles, targets, use)
        known = {item: self._remembered.get(item) for item in targets.tolist()}
        if missing := [item for item, keys in known.items() if keys is None]:
            if self._remembered:  # a scan takes a panel of items at once, and popular ones are sure to come up
                likely = (item for item in self._most_rated if item not in self._remembered and item not in known)
                missing += islice(likely, -len(missing) % LANES)
            found = dict(zip(missing, self._neighbour_lists(profiles, np.array(missing, np.int32)), strict=True))
            if sum(keys.nbytes for keys in list(self._remembered.values())) > _MOST_REMEMBERED_BYTES:
                self._remembered.clear()
            self._remembered.update(found)
            known.update((item, found[item]) for item in known.keys() & found.keys())
        lists = [keys for keys in known.values() if keys is not None]
        starts = starts_of(np.array([len(keys) for keys in lists]))
        return use(np.arange(len(lists), dtype=np.int32), np.concatenate(lists), starts, starts[1:])

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        return next(self._estimator.estimate(self._find_or_recall, [(0, 0, self.cut)], profiles, rows, items))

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

    @cached_property
    def _matrix(self) -> Floats:
        width = self.data.n_items
        matrix = aligned(width, whole_lines(width))  # in any other layout, each product would copy it
        for start, stop in pool.blocks(width, max(_BLOCK_CELLS // width, 1)):
            matrix[start:stop, :width] = self.similarity_rows(np.arange(start, stop, dtype=np.int32))
        return matrix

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
        width, used = rows.width, np.flatnonzero(rows.column_lengths()).astype(np.int32)
        plain = self.predictor_name == "mean"
        self._rows_needed += len(used)
        # The whole matrix is kept once questions have cost half as much as it would.
        if not plain and 4 * width**2 <= _MOST_MATRIX_BYTES and 2 * self._rows_needed > width:
            return multiply(rows, self._matrix)[:, :width]
        sums, by_item = np.zeros((rows.height, width), np.float32), rows.transpose()
        for start, stop in pool.blocks(len(used), max(_BLOCK_CELLS // width, 1)):
            weights = self.similarity_rows(used[start:stop])
            sums += multiply(by_item.transpose(used[start:stop]), np.sign(weights) if plain else weights)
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
