"""The weighted mean over a target's best neighbours. One ordering serves every k and predictor."""

from typing import Annotated, NamedTuple

import numpy as np

from corate.arrays import DoubleMatrix, FloatMatrix, Floats, Ints, Longs, Mask
from corate.kernels import simd
from corate.kernels.jit import helper, kernel
from corate.kernels.lists.select import index_of, score_of
from corate.kernels.rows import Rows


class Means(NamedTuple):
    """The means wanted: Σw·(r − centre)·inverse_scale / Σw for each predictor, cut at each k."""

    centres: DoubleMatrix  # predictors × neighbours
    inverse_scales: DoubleMatrix
    plain: Mask  # per predictor: w is 1, not the similarity
    ks: Longs  # per cut, rising
    fixed: Mask  # per cut: k counts all neighbours, not only those with a rating


class _Room(NamedTuple):
    ranks: Ints
    ratings: Floats
    sums: DoubleMatrix
    bits: Longs
    held: Floats

    @staticmethod
    def of(neighbours: int, k: int) -> "_Room":
        most = min(k, neighbours)
        ranks, ratings, sums = np.empty(most, np.int32), np.empty(most, np.float32), np.empty((most, 2))
        return _Room(
            ranks, ratings, sums, np.zeros(neighbours // 64 + 1, np.int64), np.empty(neighbours + 1, np.float32)
        )


@helper
def _walk(keys: Longs, columns: Rows, column: int, most: int, marks: Ints, ranks: Ints, ratings: Floats) -> int:
    """Find the best neighbours with a rating by marking the column and walking down the neighbours."""
    start, stop, found = columns.indptr[column], columns.indptr[column + 1], 0
    for at in range(start, stop):
        marks[np.uint32(columns.indices[at])] = at - start + 1
    for rank in range(len(keys)):
        mark = marks[index_of(keys[len(keys) - 1 - rank])]
        if mark:
            ranks[found], ratings[found] = rank, columns.values[start + mark - 1]
            found += 1
            if found == most:
                break
    for at in range(start, stop):
        marks[np.uint32(columns.indices[at])] = 0
    return found


@helper
def _sift(
    count: int,
    columns: Rows,
    column: int,
    most: int,
    marks: Ints,
    bits: Longs,
    held: Floats,
    ranks: Ints,
    ratings: Floats,
) -> int:
    """Find the same when `marks` holds each neighbour's rank + 1: set a bit per rating, then read them in order."""
    for at in range(np.uint64(columns.indptr[column]), np.uint64(columns.indptr[column + 1])):
        mark = np.uint32(marks[np.uint32(columns.indices[at])])
        bits[mark >> np.uint32(6)] |= 1 << np.int64(mark & np.uint32(63))
        held[mark] = columns.values[at]
    bits[0] &= ~1  # the rows that are no neighbours
    found = 0
    for word in range(count // 64 + 1):
        left = bits[word]
        bits[word] = 0
        while left and found < most:
            place = word * 64 + simd.lowest_bit(left)
            left &= left - 1
            ranks[np.uint64(found)], ratings[np.uint64(found)] = place - 1, held[np.uint64(place)]
            found += 1
    return found


@helper
def _means(
    keys: Longs, ranks: Ints, ratings: Floats, found: int, means: Means, sums: DoubleMatrix, out: FloatMatrix
) -> None:
    for predictor in range(len(means.plain)):
        top = bottom = 0.0
        for at in range(found):
            key = keys[np.uint64(len(keys) - 1 - ranks[at])]
            weight, other = 1.0 if means.plain[predictor] else np.float64(score_of(key)), np.uint64(index_of(key))
            top += weight * (ratings[at] - means.centres[predictor, other]) * means.inverse_scales[predictor, other]
            bottom += weight
            sums[at, 0], sums[at, 1] = top, bottom
        within = 0
        for cut in range(len(means.ks)):
            used = min(found, means.ks[cut])
            if means.fixed[cut]:
                while within < found and ranks[within] < means.ks[cut]:
                    within += 1
                used = within
            out[predictor, cut] = sums[used - 1, 0] / sums[used - 1, 1] if used else np.nan


def weighted_means(
    keys: Longs,
    starts: Longs,
    ends: Longs,
    targets: Ints,
    queries: Rows,
    places: Longs,
    columns: Rows,
    means: Means,
    marks: Ints,
    out: Floats,
) -> None:
    """Fill out[place, measure, predictor, cut], with NaN where no neighbour has a rating.

    List `measure · targets + t` holds target t's neighbours in rising order. Its queries are row
    targets[t] of `queries`, each a row of `columns`. `marks` is all zero before and after.
    """
    room = _Room.of(int((ends - starts[: len(ends)]).max(initial=0)), int(means.ks[-1]))
    _weighted_means(keys, starts, ends, targets, queries, places, columns, means, marks, room, out)


@kernel
def _weighted_means(
    keys: Longs,
    starts: Longs,
    ends: Longs,
    targets: Ints,
    queries: Rows,
    places: Longs,
    columns: Rows,
    means: Means,
    marks: Ints,
    room: _Room,
    out: Annotated[Floats, 4],
) -> None:
    ranks, ratings, sums, bits, held = room
    most = len(ranks)
    for number in range(len(ends)):
        own, target = keys[starts[number] : ends[number]], targets[number % len(targets)]
        many = queries.indptr[target + 1] - queries.indptr[target] > 2
        for rank in range(len(own) if many else 0):
            marks[index_of(own[len(own) - 1 - rank])] = rank + 1
        for query in range(queries.indptr[target], queries.indptr[target + 1]):
            column = queries.indices[query]
            if many:
                found = _sift(len(own), columns, column, most, marks, bits, held, ranks, ratings)
            else:
                found = _walk(own, columns, column, most, marks, ranks, ratings)
            _means(own, ranks, ratings, found, means, sums, out[places[query], number // len(targets)])
        for rank in range(len(own) if many else 0):
            marks[index_of(own[rank])] = 0
