"""Gaussian posteriors of users or items, given those of the other side.

One side is summarised as a *table*. A member with mean m, covariance C and weight w has the row
[w·m, padded to whole lines | the lower triangle of w·(mmᵀ + C) | 1 | w]. Adding up the rows of
everything that a user rated, the first part times the rating r and the last times r², gives the
*sums* [h | A | n | q] from which the user's posterior follows; likewise for an item.
Posteriors are solved sixteen at a time, one in each lane of a vector.
"""

from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Doubles, FloatMatrix, Floats, Longs
from corate.kernels import simd
from corate.kernels.jit import helper, inline, kernel
from corate.kernels.products import LINE, aligned, fetch_row, whole_lines
from corate.kernels.rows import Rows

# ν. A member's own noise level is shrunk towards the common one as if by this many ratings.
NOISE_RATINGS = 40.0
# A row with this many ratings has half a say in its side's prior.
HALF_SAY = 3.0
# Features are [INTERCEPT, activity, coordinates]. A large constant escapes the ridge penalty.
INTERCEPT = 10.0
LEADING = 2

_WIDE, _AHEAD = 4 * LINE, 8
_SPARE, _FIRMNESS, _ERROR, _FREEDOM = np.arange(4)  # the rows of a tile's `figures`

# A prior: its regression padded to whole lines, and the lower triangle of noise · covariance⁻¹.
Packed = tuple[Floats, Floats]


class FeatureMap(NamedTuple):
    """What turns a history into features, and its ratings into standard units."""

    directions: FloatMatrix  # items × whole lines
    softness: float  # coordinates x become x / √(‖x‖² + softness)
    usual_activity: float  # activity is log(1 + entries) less this
    mean: float
    per_spread: float
    intercept: float = INTERCEPT


def table_width(rank: int) -> int:
    return whole_lines(rank) + whole_lines(rank * (rank + 1) // 2 + 2)


@inline
def _lines(count: int) -> int:
    return (count + LINE - 1) // LINE * LINE


@inline
def _get(lanes: FloatMatrix, row: Any) -> simd.Vector:
    return simd.load(lanes, row * LINE, LINE)


@inline
def _put(lanes: FloatMatrix, row: Any, vector: simd.Vector) -> None:
    simd.store(lanes, row * LINE, vector)


@inline
def _packed(a: int, b: int) -> int:
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@inline
def _add_moments(rows: Rows, span: Any, table: FloatMatrix, column: int, lanes: int, sums: Floats) -> int:
    first, last, base = span
    width = table.shape[1]
    total = simd.load(sums, column, lanes)
    for at in range(np.uint64(first), np.uint64(last)):
        if rows.values[at] == rows.values[at]:
            total += simd.load(table, (rows.indices[at] - base) * width + column, lanes)
    simd.store(sums, column, total)
    return column + lanes


@helper
def _add_entries(rows: Rows, span: Any, feature_map: FeatureMap, table: FloatMatrix, rank: int, sums: Floats) -> None:
    """Add entries first..last of `span` to one row of sums. The table's first row is for index `base`."""
    first, last, base = span
    width, linear = table.shape[1], _lines(rank)
    weight_at = linear + rank * (rank + 1) // 2 + 1
    squares = sums[weight_at]
    column = linear
    while column + _WIDE <= width:
        column = _add_moments(rows, span, table, column, _WIDE, sums)
    while column < width:
        column = _add_moments(rows, span, table, column, LINE, sums)
    for column in range(0, linear, LINE):
        total = simd.load(sums, column, LINE)
        for at in range(np.uint64(first), np.uint64(last)):
            rating = np.float32((rows.values[at] - feature_map.mean) * feature_map.per_spread)
            if rating == rating:
                other = np.uint64(rows.indices[at] - base)
                total += simd.load(table, np.int64(other) * width + column, LINE) * rating
                if column == 0:
                    squares += table[other, np.uint64(weight_at)] * rating * rating
        simd.store(sums, column, total)
    sums[weight_at] = squares


@kernel
def add_users(
    by_item: Rows,
    feature_map: FeatureMap,
    table: FloatMatrix,
    base: int,
    rank: int,
    start: int,
    cursors: Longs,
    sums: FloatMatrix,
) -> None:
    """Add the users from `base` on, whose table is given, to the sums of the items from `start` on.

    `cursors` hold each item's first entry not yet added, and move on.
    """
    for place in range(len(sums)):
        coming = min(place + _AHEAD, len(sums) - 1)
        at = cursors[coming]
        if at < by_item.indptr[start + coming + 1] and by_item.indices[at] < base + len(table):
            fetch_row(table, by_item.indices[at] - base)
            fetch_row(sums, coming)
        first = last = cursors[place]
        end = by_item.indptr[start + place + 1]
        while last < end and by_item.indices[last] < base + len(table):
            last += 1
        if last > first:
            _add_entries(by_item, (first, last, base), feature_map, table, rank, sums[place])
            cursors[place] = last


@helper
def _describe(rows: Rows, row: int, feature_map: FeatureMap, features: Floats) -> None:
    """Write one user's features."""
    first, last, width = rows.indptr[row], rows.indptr[row + 1], feature_map.directions.shape[1]
    squares = 0.0
    for column in range(0, width, LINE):
        total = simd.zeros(features, LINE)
        for at in range(np.uint64(first), np.uint64(last)):
            total += simd.load(feature_map.directions, rows.indices[at] * width + column, LINE)
        simd.store(features, LEADING + column, total)
        squares += simd.total(total * total)
    # The sum still lacks its factor n^−¼, which is the same as softening it √n times more.
    shrink = 1 / np.sqrt(squares + feature_map.softness * np.sqrt(max(last - first, 1)))
    for column in range(width):
        features[LEADING + column] *= shrink
    features[0], features[1] = feature_map.intercept, np.log1p(last - first) - feature_map.usual_activity


@helper
def _apply(matrix: FloatMatrix, vector: FloatMatrix, product: FloatMatrix) -> None:
    """Multiply packed symmetric matrices by vectors."""
    for a in range(len(vector)):
        total = simd.zeros(vector, LINE)
        for b in range(len(vector)):
            total += _get(matrix, _packed(a, b)) * _get(vector, b)
        _put(product, a, total)


@inline
def _dot(left: FloatMatrix, right: FloatMatrix) -> simd.Vector:
    total = simd.zeros(left, LINE)
    for a in range(len(left)):
        total += _get(left, a) * _get(right, a)
    return total


@helper
def _invert(matrix: FloatMatrix, column: FloatMatrix, pivots: Floats) -> None:
    """Replace packed positive definite matrices by minus their inverses, with the sweep operator."""
    rank = len(column)
    for k in range(rank):
        for a in range(rank):
            _put(column, a, _get(matrix, _packed(a, k)))
        for lane in range(LINE):
            pivots[lane] = np.float32(1) / column[k, lane]
        pivot, at = simd.load(pivots, 0, LINE), 0
        for a in range(rank):
            scaled = _get(column, a) * pivot
            for b in range(a + 1):
                _put(matrix, at + b, _get(matrix, at + b) - scaled * _get(column, b))
            at += a + 1
        for a in range(rank):
            _put(matrix, _packed(a, k), _get(column, a) * pivot)
        _put(matrix, _packed(k, k), pivot * -1)


class _Tile(NamedTuple):
    """Scratch for sixteen posteriors; each array has a column for each."""

    sums: FloatMatrix
    mean: FloatMatrix
    step: FloatMatrix
    spare: FloatMatrix
    precision: FloatMatrix
    figures: FloatMatrix

    @staticmethod
    def of(rank: int, width: int) -> "_Tile":
        lanes = aligned(2 * width + 3 * rank + 4, LINE)
        a, b, c, d = width, width + rank, width + 2 * rank, width + 3 * rank
        return _Tile(lanes[:a], lanes[a:b], lanes[b:c], lanes[c:d], lanes[d : d + rank * (rank + 1) // 2], lanes[-4:])


@helper
def _solve(
    sums: FloatMatrix, features: FloatMatrix, regression: FloatMatrix, precision: Floats, firmness: Floats, tile: _Tile
) -> None:
    """Solve up to sixteen rows: mean = m₀ + J(h − A·m₀), with m₀ = features · regression and J = (A + Λ)⁻¹.

    Λ is `precision` times the row's `firmness`. Leaves −J in place of A, the mean's distance from m₀ in
    `step`, and in the first of the `figures` the least value of squared error + stepᵀΛ·step.
    """
    rank, triangle = len(tile.mean), len(precision)
    linear = _lines(rank)
    if len(sums) < LINE:  # idle lanes solve an empty problem, since stale values could turn denormal and slow
        for column in range(len(tile.sums)):
            _put(tile.sums, column, simd.zeros(sums, LINE))
        _put(tile.figures, _FIRMNESS, simd.zeros(sums, LINE) + 1)
    for lane in range(len(sums)):
        for column in range(linear + triangle + 2):
            tile.sums[column, lane] = sums[lane, column]
        for column in range(0, linear, LINE):
            total = simd.zeros(sums, LINE)
            for feature in range(features.shape[1]):
                total += simd.load(regression, feature * linear + column, LINE) * features[lane, feature]
            _put(tile.figures, _SPARE, total)
            for a in range(column, min(column + LINE, rank)):
                tile.mean[a, lane] = tile.figures[_SPARE, a - column]
        tile.figures[_FIRMNESS, lane] = firmness[lane]
    pull, matrix = tile.sums[:rank], tile.sums[linear : linear + triangle]
    _apply(matrix, tile.mean, tile.spare)
    error = _get(tile.sums, linear + triangle + 1) - _dot(pull, tile.mean) * 2 + _dot(tile.spare, tile.mean)
    for a in range(rank):
        _put(pull, a, _get(tile.spare, a) - _get(pull, a))
    for at in range(triangle):
        _put(tile.precision, at, _get(tile.figures, _FIRMNESS) * precision[at])
        _put(matrix, at, _get(matrix, at) + _get(tile.precision, at))
    _invert(matrix, tile.spare, tile.figures[_SPARE])
    _apply(matrix, pull, tile.step)
    for a in range(rank):
        _put(tile.mean, a, _get(tile.mean, a) + _get(tile.step, a))
    _put(tile.figures, _SPARE, error + _dot(pull, tile.step))


@helper
def _summarise(tile: _Tile, noise: float, table: FloatMatrix, means: FloatMatrix, figures: FloatMatrix) -> None:
    """Write solved rows as table rows, with their means and [weight, ratings, squared error, freedom used]."""
    rank, triangle = len(tile.mean), len(tile.precision)
    linear = _lines(rank)
    matrix, counts = tile.sums[linear : linear + triangle], tile.sums[linear + triangle]
    _apply(tile.precision, tile.step, tile.spare)
    _put(tile.figures, _ERROR, _get(tile.figures, _SPARE) - _dot(tile.spare, tile.step))
    for lane in range(LINE):
        tile.figures[_SPARE, lane] = (NOISE_RATINGS + counts[lane]) / (
            NOISE_RATINGS + max(tile.figures[_SPARE, lane], 0) / noise
        )
    weight, freedom, at = _get(tile.figures, _SPARE), simd.zeros(matrix, LINE) + rank, 0
    for a in range(rank):
        weighted = _get(tile.mean, a) * weight
        _put(tile.sums, a, weighted)
        for b in range(a + 1):
            freedom += _get(matrix, at) * _get(tile.precision, at) * (1 if a == b else 2)
            _put(matrix, at, weighted * _get(tile.mean, b) - _get(matrix, at) * noise)
            at += 1
    _put(tile.figures, _FREEDOM, freedom)
    for lane in range(len(table)):
        for column in range(linear + triangle):
            table[lane, column] = tile.sums[column, lane]
        table[lane, linear + triangle], table[lane, linear + triangle + 1] = 1, tile.figures[_SPARE, lane]
        for a in range(rank):
            means[lane, a] = tile.mean[a, lane]
        figures[lane, 0], figures[lane, 1] = tile.figures[_SPARE, lane], counts[lane]
        figures[lane, 2], figures[lane, 3] = tile.figures[_ERROR, lane], tile.figures[_FREEDOM, lane]


@kernel
def sum_users(
    rows: Rows,
    start: int,
    feature_map: FeatureMap,
    table: FloatMatrix,
    rank: int,
    sums: FloatMatrix,
    features: FloatMatrix,
) -> None:
    """Write the sums and the features of the users from `start` on, given the items' table."""
    for place in range(len(sums)):
        row = start + place
        # Short rows are over before the processor can look ahead by itself.
        coming, end = rows.indptr[row + 1], rows.indptr[min(row + 2, len(rows.indptr) - 1)]
        for at in range(coming, min(coming + _AHEAD, end)):
            fetch_row(table, rows.indices[at])
            fetch_row(feature_map.directions, rows.indices[at])
        _describe(rows, row, feature_map, features[place])
        for column in range(0, sums.shape[1], LINE):
            simd.store(sums[place], column, simd.zeros(sums, LINE))
        _add_entries(rows, (rows.indptr[row], rows.indptr[row + 1], np.int64(0)), feature_map, table, rank, sums[place])


def infer(
    sums: Floats, features: Floats, firmness: Floats, prior: Packed, noise: float, means: Floats, figures: Floats
) -> None:
    """Turn sums into a table in place. A row's weight is w = (ν + n) / (ν + its least error / noise)."""
    _infer(sums, features, firmness, *prior, noise, means, figures, _Tile.of(means.shape[1], sums.shape[1]))


@kernel
def _infer(
    sums: FloatMatrix,
    features: FloatMatrix,
    firmness: Floats,
    regression: FloatMatrix,
    precision: Floats,
    noise: float,
    means: FloatMatrix,
    figures: FloatMatrix,
    tile: _Tile,
) -> None:
    for first in range(0, len(sums), LINE):
        last = min(first + LINE, len(sums))
        _solve(sums[first:last], features[first:last], regression, precision, firmness[first:last], tile)
        _summarise(tile, noise, sums[first:last], means[first:last], figures[first:last])


def weigh(
    table: Floats, features: Floats, firmness: Floats, means: Floats, figures: Floats
) -> tuple[Floats, Floats, Doubles, Doubles]:
    """Add up what inferred rows say about their prior, each by its say n / (n + HALF_SAY) and its firmness.

    Returns the lower triangle of the products of [features, means], the sum of the table, and
    the `totals` and `newcomer` of `SufficientStatistics`. BLAS would leave its threads spinning against the pool's.
    """
    size = features.shape[1] + means.shape[1]
    gram, both = np.zeros((size, whole_lines(size)), np.float32), np.zeros((LINE, whole_lines(size)), np.float32)
    sums = gram, np.zeros(table.shape[1], np.float32), np.zeros(4), np.zeros(1 + means.shape[1])
    _weigh(table, features, firmness, means, figures, *sums, both)
    return sums


@kernel
def _weigh(
    table: FloatMatrix,
    features: FloatMatrix,
    firmness: Floats,
    means: FloatMatrix,
    figures: FloatMatrix,
    gram: FloatMatrix,
    moments: Floats,
    totals: Doubles,
    newcomer: Doubles,
    both: FloatMatrix,
) -> None:
    known, rank, (size, width) = features.shape[1], means.shape[1], gram.shape
    for first in range(0, len(table), LINE):
        taken = min(LINE, len(table) - first)
        for lane in range(taken):
            row = first + lane
            weight, count = figures[row, 0], figures[row, 1]
            say, rarity = count / (count + HALF_SAY), 1 / (np.float64(count) * count * count * count) if count else 0.0
            share, root = np.float32(say * firmness[row]), np.float32(np.sqrt(say * firmness[row] * weight))
            for column in range(0, len(moments), LINE):
                added = simd.load(table[row], column, LINE) * share
                simd.store(moments, column, simd.load(moments, column, LINE) + added)
            for a in range(known):
                both[lane, a] = features[row, a] * root
            for a in range(rank):
                both[lane, known + a] = means[row, a] * root
                newcomer[1 + a] += rarity * means[row, a]
            newcomer[0] += rarity
            totals[0] += say
            totals[1] += count > 0
            totals[2] += weight * figures[row, 2]
            totals[3] += count - figures[row, 3]
        for a in range(size):
            for column in range(0, a + 1, LINE):
                total = simd.zeros(gram, LINE)
                for lane in range(taken):
                    total += simd.load(both, lane * width + column, LINE) * both[lane, a]
                simd.store(gram, a * width + column, simd.load(gram, a * width + column, LINE) + total)


def fold_in(rows: Rows, feature_map: FeatureMap, table: Floats, prior: Packed, noise: float, means: Floats) -> None:
    """Write the posterior means of some profiles."""
    height, rank = means.shape
    sums, features = np.empty((height, table.shape[1]), np.float32), np.empty((height, len(prior[0])), np.float32)
    sum_users(rows, 0, feature_map, table, rank, sums, features)
    infer(sums, features, np.ones(height, np.float32), prior, noise, means, np.empty((height, 4), np.float32))
