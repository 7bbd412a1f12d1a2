"""The kernels of `auto`'s ranking head: profiles through a low-rank basis, and the blend of its scores."""

from typing import NamedTuple

import numpy as np

from corate.arrays import FloatMatrix, Floats, Ints, Longs
from corate.kernels import pool, simd
from corate.kernels.jit import inline, kernel
from corate.kernels.products import LINE, add_products, aligned, fetch_row, multiply
from corate.kernels.rows import Rows

RANK = 96  # the columns of a basis
_BLOCK_ENTRIES = 1 << 15
_BLOCK_SCORES = 1 << 18
_MOST_PARTS = 8  # whatever the threads, since training a network would magnify a difference in rounding
_ONE = np.float32(1)


def there_and_back(rows: Rows, basis: Floats) -> Floats:
    """Return rowsᵀ · rows · basis, for whole lines of columns. Entries past the end of the basis are left out."""

    def work(start: int, stop: int) -> Floats:
        sums, part = aligned(*basis.shape), rows.slice(start, stop)
        for span in part.blocks(_BLOCK_ENTRIES):
            some = part.slice(*span)
            _spread(some, multiply(some, basis), sums)
        return sums

    share = max(rows.size // _MOST_PARTS + 1, 8 * len(basis))
    return sum(pool.run(work, rows.blocks(share)), np.zeros_like(basis))


@kernel
def _spread(rows: Rows, points: FloatMatrix, sums: FloatMatrix) -> None:
    """Add rowsᵀ · points."""
    width = points.shape[1]
    for row in range(len(points)):
        for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            if rows.indices[at] < len(sums):
                to, value = rows.indices[at] * width, rows.values[at]
                for column in range(0, width, LINE):
                    added = simd.load(points, row * width + column, LINE) * value
                    simd.store(sums, to + column, simd.load(sums, to + column, LINE) + added)


def factor_terms(inputs: Rows, factors: Floats, rows: Ints, targets: Floats) -> Rows:
    """For each pair, list value × (factors[column] · the pair's target) over its row of the inputs.

    Columns past the end of the factors give 0.
    """
    terms = inputs.take(rows)
    pool.run(lambda start, stop: _scale_by_dots(terms, factors, targets, start, stop), terms.blocks(_BLOCK_ENTRIES))
    return terms


@kernel
def _scale_by_dots(terms: Rows, factors: FloatMatrix, targets: FloatMatrix, start: int, stop: int) -> None:
    for pair in range(start, stop):
        for at in range(terms.indptr[pair], terms.indptr[pair + 1]):
            dot, column = np.float32(0), terms.indices[at]
            if column < len(factors):
                for each in range(factors.shape[1]):
                    dot += factors[np.uint32(column), each] * targets[pair, each]
            terms.values[at] *= dot


class Gate(NamedTuple):
    """How a predicted rating r scales a score.

    The factor is (1 + slope·m/8)⁸ ≈ exp(slope·m), where the margin m is (r − like)·per_spread, held within its limits.
    From halfway between `like` and `neutral` down to `neutral`, the factor also fades to `disliked`.
    """

    slope: np.float32
    like: np.float32
    neutral: np.float32
    per_spread: np.float32
    least_margin: np.float32
    most_margin: np.float32
    disliked: np.float32


@inline
def _gate(gate: Gate, rating: np.float32) -> np.float32:
    margin = min(max((rating - gate.like) * gate.per_spread, gate.least_margin), gate.most_margin)
    root = _ONE + gate.slope * np.float32(0.125) * margin
    root *= root
    root *= root
    fade = (rating - gate.neutral) * (np.float32(2) / (gate.like - gate.neutral))
    return root * root * min(max(fade, gate.disliked), _ONE)


def gated(gate: Gate, ratings: Floats) -> Floats:
    _gate_all(gate, ratings, factors := np.empty_like(ratings))
    return factors


@kernel
def _gate_all(gate: Gate, ratings: Floats, factors: Floats) -> None:
    for at in range(len(ratings)):
        factors[at] = _gate(gate, ratings[at])


class Weights(NamedTuple):
    """Sparse rows with the fullest held densely, since vectors add a whole row sooner than a scatter adds a quarter."""

    sparse: Rows
    slots: Ints  # each row's place in `dense`, or -1
    dense: FloatMatrix

    @staticmethod
    def of(rows: Rows) -> "Weights":
        full = rows.lengths > rows.width // 4
        slots = np.where(full, np.cumsum(full) - 1, -1).astype(np.int32)
        return Weights(rows.keep(np.repeat(~full, rows.lengths)), slots, rows.take(np.flatnonzero(full)).to_dense())


def finish_head(inputs: Rows, weights: Weights, prior: Floats, gate: Gate, ratings: Floats, scores: Floats) -> None:
    """Turn `scores` into (scores + prior + inputs · weights) × the gate. Empty ratings mean no gate."""
    spans = pool.blocks(len(scores), _BLOCK_SCORES // len(prior) + 1)
    pool.run(lambda start, stop: _finish_head(inputs, weights, prior, gate, ratings, start, stop, scores), spans)


@kernel
def _finish_head(
    inputs: Rows,
    weights: Weights,
    prior: Floats,
    gate: Gate,
    ratings: FloatMatrix,
    start: int,
    stop: int,
    scores: FloatMatrix,
) -> None:
    for row in range(start, stop):
        own = scores[row]
        add_products(inputs, weights.sparse, row, own)
        for entry in range(inputs.indptr[row], inputs.indptr[row + 1]):
            source = inputs.indices[entry]
            if source < len(weights.slots) and weights.slots[source] >= 0:
                full, strength = weights.dense[weights.slots[source]], inputs.values[entry]
                for item in range(len(own)):
                    own[item] += strength * full[item]
        if len(ratings):
            rating = ratings[row]
            for item in range(len(own)):
                own[item] = (own[item] + prior[item]) * _gate(gate, rating[item])
        else:
            for item in range(len(own)):
                own[item] += prior[item]


def gated_products(inputs: Rows, weights: Rows, gate: Gate, users: Floats, items: Floats) -> Rows:
    """Return the products of inputs · weights, each gated by users[row] · items[column] and not yet added up."""
    _count_products(inputs, weights, indptr := np.zeros_like(inputs.indptr))
    products = Rows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), weights.width)
    spans = products.blocks(_BLOCK_ENTRIES)
    pool.run(lambda start, stop: _gate_products(inputs, weights, gate, users, items, start, stop, products), spans)
    return products


@kernel
def _count_products(inputs: Rows, weights: Rows, indptr: Longs) -> None:
    count = 0
    for row in range(len(indptr) - 1):
        for entry in range(inputs.indptr[row], inputs.indptr[row + 1]):
            count += weights.indptr[inputs.indices[entry] + 1] - weights.indptr[inputs.indices[entry]]
        indptr[row + 1] = count


@kernel
def _gate_products(
    inputs: Rows,
    weights: Rows,
    gate: Gate,
    users: FloatMatrix,
    items: FloatMatrix,
    start: int,
    stop: int,
    products: Rows,
) -> None:
    width = items.shape[1]
    for row in range(start, stop):
        to = products.indptr[row]
        for entry in range(inputs.indptr[row], inputs.indptr[row + 1]):
            source, strength = inputs.indices[entry], inputs.values[entry]
            for at in range(weights.indptr[source], weights.indptr[source + 1]):
                products.indices[to], products.values[to] = weights.indices[at], strength * weights.values[at]
                fetch_row(items, weights.indices[at])
                to += 1
        for at in range(products.indptr[row], to):
            rating, item = np.float32(0), np.uint32(products.indices[at])
            for each in range(width):
                rating += users[row, each] * items[item, each]
            products.values[at] *= _gate(gate, rating)
