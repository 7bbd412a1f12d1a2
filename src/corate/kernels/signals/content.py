"""The kernels of recommending by attributes: nearest items, and the evidence for a link."""

from typing import Any

import numpy as np

from corate.arrays import FloatCube, FloatMatrix, Floats, IntMatrix, Ints
from corate.kernels import pool
from corate.kernels.jit import helper, kernel
from corate.kernels.lists.select import (
    ONLY,
    BestLists,
    clear,
    index_of,
    offer,
    one_list,
    pack,
    score_of,
    sort_best_first,
    trim,
)
from corate.kernels.rows import Rows

_BLOCK_ITEMS = 256
_RIDGE_STEPS = 4
# What `link_evidence` gives for each link.
COSINE, RIDGE, COOCCURRING, RIDGE_COOCCURRING = range(4)


@helper
def _add_row(rows: Rows, row: Any, factor: np.float32, dense: Floats) -> None:
    for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        dense[np.uint32(rows.indices[at])] += factor * rows.values[at]


@helper
def _zero_row(rows: Rows, row: Any, dense: Floats) -> None:
    for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        dense[np.uint32(rows.indices[at])] = 0


@helper
def _dot(rows: Rows, row: Any, dense: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        total += rows.values[at] * dense[np.uint32(rows.indices[at])]
    return total


def nearest(
    queries: Rows, selves: Ints, holders: Rows, items: Ints, features: Rows, depth: int, keep: int, exact: bool
) -> tuple[Ints, Floats]:
    """Return each query's best `keep` items and their products. `holders` is tokens × places in `items`."""
    found, products = np.full((queries.height, keep), -1, np.int32), np.zeros((queries.height, keep), np.float32)

    def scratch() -> tuple[BestLists, Floats, Floats]:
        best = one_list(keep + keep // 2 if exact else keep)
        return best, np.zeros(len(items), np.float32), np.zeros(queries.width, np.float32)

    def work(start: int, stop: int, *own: Any) -> None:
        _find_nearest(queries, selves, holders, items, features, depth, exact, start, stop, found, products, *own)

    pool.run(work, pool.blocks(queries.height, _BLOCK_ITEMS), scratch=scratch)
    return found, products


@kernel
def _find_nearest(
    queries: Rows,
    selves: Ints,
    holders: Rows,
    items: Ints,
    features: Rows,
    depth: int,
    exact: bool,
    start: int,
    stop: int,
    found: IntMatrix,
    products: FloatMatrix,
    best: BestLists,
    sums: Floats,
    dense: Floats,
) -> None:
    for query in range(start, stop):
        clear(best)
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            token, value = queries.indices[entry], queries.values[entry]
            first = holders.indptr[token]
            for at in range(np.uint64(first), np.uint64(min(holders.indptr[token + 1], first + depth))):
                sums[np.uint32(holders.indices[at])] += value * holders.values[at]
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            token = queries.indices[entry]
            first = holders.indptr[token]
            for at in range(np.uint64(first), np.uint64(min(holders.indptr[token + 1], first + depth))):
                place: Any = np.uint32(holders.indices[at])
                total, sums[place] = sums[place], 0
                if total >= best.floors[0] and items[place] != selves[query]:
                    offer(best, ONLY, pack(total, place))
        trim(best, ONLY)
        if exact:
            _add_row(queries, query, np.float32(1), dense)
            for rank in range(best.ends[0]):
                chosen = index_of(best.keys[rank])
                best.keys[rank] = pack(_dot(features, np.int64(items[chosen]), dense), chosen)
            _zero_row(queries, query, dense)
        sort_best_first(best.keys, best.starts[0], best.ends[0])
        for rank in range(min(best.ends[0], found.shape[1])):
            found[query, rank], products[query, rank] = items[index_of(best.keys[rank])], score_of(best.keys[rank])


def link_evidence(
    targets: Rows,
    selves: Ints,
    features: Rows,
    cooccurring: Rows,
    near: Ints,
    cosines: Floats,
    more: int,
    penalty: float,
) -> tuple[Ints, Floats]:
    """Return each target's sources, and 4 × targets × sources of evidence. Unused places hold item -1.

    The sources are its `near` items, and the `more` others that most keep their cooccurring. RIDGE is the ridge
    regression of the target's features on those of the nearer half. COOCCURRING sums the near items' rows of
    `cooccurring`, weighed by their squared cosines, and RIDGE_COOCCURRING weighs them by the regression.
    """
    sources = np.pad(near, ((0, 0), (0, more)), constant_values=-1)
    evidence = np.zeros((4, *sources.shape), np.float32)
    evidence[COSINE, :, : near.shape[1]] = cosines
    if len(near):
        scratch = np.zeros(features.width, np.float32), np.zeros((cooccurring.width, 2), np.float32)
        sizes = near.shape[1], (near.shape[1] + 1) // 2
        vectors = np.empty((3, sizes[1]), np.float32)
        known = targets, selves, features, cooccurring, *sizes, np.float32(penalty)
        _find_evidence(*known, sources, evidence, one_list(more), vectors, *scratch)
    return sources, evidence


@helper
def _regress(
    features: Rows,
    near: Ints,
    cosines: Floats,
    penalty: np.float32,
    solution: Floats,
    vectors: FloatMatrix,
    dense: Floats,
) -> None:
    """Solve (the near items' cosines with each other + penalty)·solution = cosines, by conjugate gradients."""
    residual, direction, image = vectors[0], vectors[1], vectors[2]
    left = np.float32(0)
    for at in range(len(near)):
        residual[at] = direction[at] = cosines[at]
        left += cosines[at] * cosines[at]
    for _ in range(_RIDGE_STEPS):
        if left < 1e-10:
            return
        curvature, after = np.float32(0), np.float32(0)
        for at in range(len(near)):
            _add_row(features, np.int64(near[at]), direction[at], dense)
        for at in range(len(near)):
            image[at] = _dot(features, np.int64(near[at]), dense) + penalty * direction[at]
            curvature += image[at] * direction[at]
        for at in range(len(near)):
            _zero_row(features, np.int64(near[at]), dense)
            solution[at] += left / curvature * direction[at]
            residual[at] -= left / curvature * image[at]
            after += residual[at] * residual[at]
        for at in range(len(near)):
            direction[at] = residual[at] + after / left * direction[at]
        left = after


@kernel
def _find_evidence(
    targets: Rows,
    selves: Ints,
    features: Rows,
    cooccurring: Rows,
    near: int,
    nearer: int,
    penalty: np.float32,
    sources: IntMatrix,
    evidence: FloatCube,
    best: BestLists,
    vectors: FloatMatrix,
    dense: Floats,
    sums: FloatMatrix,
) -> None:
    for target in range(len(sources)):
        own, cosines, ridge = sources[target], evidence[COSINE, target], evidence[RIDGE, target]
        count = 0
        while count < near and own[count] >= 0:
            count += 1
        voters = min(count, nearer)
        _regress(features, own[:voters], cosines, penalty, ridge, vectors, dense)
        for rank in range(voters):
            for at in range(np.uint64(cooccurring.indptr[own[rank]]), np.uint64(cooccurring.indptr[own[rank] + 1])):
                item: Any = np.uint32(cooccurring.indices[at])
                sums[item, 0] += cosines[rank] * cosines[rank] * cooccurring.values[at]
                sums[item, 1] += ridge[rank] * cooccurring.values[at]
        for rank in range(count):
            evidence[COOCCURRING, target, rank] = sums[own[rank], 0]
            evidence[RIDGE_COOCCURRING, target, rank] = sums[own[rank], 1]
            sums[own[rank], 0] = 0
        clear(best)
        for rank in range(voters):
            for at in range(np.uint64(cooccurring.indptr[own[rank]]), np.uint64(cooccurring.indptr[own[rank] + 1])):
                item = np.uint32(cooccurring.indices[at])
                total, sums[item, 0] = sums[item, 0], 0
                if total >= best.floors[0] and item != selves[target]:
                    offer(best, ONLY, pack(total, item))
        trim(best, ONLY)
        _add_row(targets, target, np.float32(1), dense)
        for rank in range(best.ends[0]):
            other, place = index_of(best.keys[rank]), near + rank
            own[place], cosines[place] = other, _dot(features, other, dense)
            evidence[COOCCURRING, target, place] = score_of(best.keys[rank])
            evidence[RIDGE_COOCCURRING, target, place] = sums[other, 1]
        _zero_row(targets, target, dense)
        for rank in range(voters):
            for at in range(np.uint64(cooccurring.indptr[own[rank]]), np.uint64(cooccurring.indptr[own[rank] + 1])):
                sums[np.uint32(cooccurring.indices[at]), 1] = 0
