"""What the linear ranker learns before it blends: item-to-item weights and a low-rank basis. Items go by place."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.interactions import Interactions
from corate.data.scale import Scale
from corate.kernels.blas import product
from corate.kernels.linear import gram
from corate.kernels.linear.lowrank import RANK, there_and_back
from corate.kernels.rows import Rows
from corate.limits import ensure_memory
from corate.models.cooccurrence import (
    SHORT_PROFILE,
    PopularityOrder,
    brevity,
    chunks,
    lower_gram,
    places_of,
    sum_over,
    tail_weights,
)
from corate.models.shards import Shards
from corate.models.spectral import eigenpairs, iterate

NEIGHBOURS = 128
PENALTIES = (15.0, 200.0)
TAIL_PENALTY = 100.0
RANKS = (16, 40, 88)
# A user with n ratings weighs n to this power, so that a few heavy users do not speak for everyone.
_ACTIVITY_POWER = -0.55
_MOST_RANK_SHARE = 0.2
DAMPING_POWER = 0.25
_DESCENT_SWEEPS = 12
_MOST_BASIS_ITEMS = 1 << 15
_HEAD_PASSES = 5
_FULL_PASSES = 3


class TasteCurve(NamedTuple):
    """The numbers in `taste`, and the length of a profile whose `brevity` is a half."""

    middle: float = 0.35
    reach: float = 0.65
    shift: float = 0.8
    slope: float = 0.4
    unrated: float = 0.6
    count_reach: float = 0.5
    count_slope: float = 0.5
    short_profile: float = SHORT_PROFILE


CURVE = TasteCurve()


def taste(scale: Scale, values: Floats, curve: TasteCurve = CURVE) -> np.ndarray:
    """Say how much interest each value shows. Even a low rating shows some, since the user chose the item.

    Ratings: 0.35 + 0.65·tanh(0.8 + 0.4·(r − liked level) / spread); 0.6 if seen but not rated; 1 if all are equal.
    Counts and events: 1 + 0.5·tanh(ln((1 + count) / (1 + mean count)) / 2); INTEREST and AGAINST as they are.
    Durations and weights: their preference.
    """
    if scale.unit:
        return scale.preference(values)
    if not scale.spread:
        return np.ones_like(values)
    if scale.kind != "ratings":
        logs = np.log((1 + np.abs(values)) / (1 + abs(scale.mean)))
        strengths = 1 + curve.count_reach * np.tanh(curve.count_slope * logs)
        return np.where(values < 1, values, strengths) if scale.has_kinds else strengths
    tastes = curve.middle + curve.reach * np.tanh((values - scale.like) * (curve.slope / scale.spread) + curve.shift)
    tastes[np.isnan(tastes)] = curve.unrated
    return tastes


@dataclass(frozen=True)
class Tastes:
    """Encodes ratings as tastes by place. For learning, `weight` also scales each user by their activity.

    For scoring, a profile's tastes move towards its preferences by its `brevity`.
    """

    scale: Scale
    places: Ints
    weight: float | None = None
    curve: TasteCurve = CURVE

    def __call__(self, rows: Rows) -> Rows:
        values = taste(self.scale, rows.values, self.curve)
        if self.weight is not None:
            weights = self.weight * np.maximum(rows.lengths, 1) ** _ACTIVITY_POWER
            values *= np.repeat(np.sqrt(weights).astype(np.float32), rows.lengths)
        elif self.scale.kind == "ratings":
            values += brevity(rows, self.curve.short_profile) * (self.scale.preference(rows.values) - values)
        return Rows(rows.indptr, self.places.take(rows.indices), values, rows.width)


class Evidence(NamedTuple):
    """Several linear scorers of a profile's tastes."""

    popular: PopularityOrder
    into_head: list[Rows]  # a regression for each of PENALTIES, then the weights from the tail
    into_tail: Rows
    basis: Floats  # the first places × RANK
    filters: Floats  # for each of RANKS, the gain of each direction
    approval: Doubles  # each item's Σ max(taste, 0), by the tastes used in scoring
    n_users: int

    @property
    def head(self) -> int:
        return self.into_head[0].width

    @property
    def popularity(self) -> Floats:
        return (self.approval[: self.head] / self.n_users).astype(np.float32)


def readout(basis: Floats, counts: np.ndarray, head: int, power: float = DAMPING_POWER) -> Floats:
    """Return the head's rows of the basis with their damping reversed, which turn a point back into scores."""
    return basis[:head] / _damping(counts[:head], power) ** 2


def _damping(counts: np.ndarray, power: float = DAMPING_POWER) -> Floats:
    return ((counts + 1) ** -power).astype(np.float32)[:, None]


def _weight_and_approval(part: Interactions, tastes: Tastes) -> tuple[float, Doubles]:
    approval = sum_over(part, tastes, lambda rows: np.bincount(rows.indices, np.maximum(rows.values, 0), part.n_items))
    return float(np.sum(part.by_user.lengths ** (1 + _ACTIVITY_POWER))), approval


def _gram_times(part: Interactions, tastes: Tastes, basis: Floats) -> Floats:
    products = (there_and_back(rows, basis) for rows in chunks(part, tastes, "Finding patterns of taste"))
    return sum(products, np.zeros_like(basis))


def _low_rank(
    shards: Shards, tastes: Tastes, popular: PopularityOrder, products: Floats, seed: int
) -> tuple[Floats, Floats]:
    """Find the leading eigenvectors V of D·XᵀX·D, D = (1 + count)^−¼, and return D·V with the filters.

    The filter of rank k gives a direction of eigenvalue w the gain max(0, 1 − (w_k / w)²). It fades out and does
    not cut off, so the last directions, which subspace iteration finds least well, hardly count.
    """
    head = len(products)
    size = min(max(int(np.count_nonzero(popular.counts > 1)), head), max(_MOST_BASIS_ITEMS, head))
    damping = _damping(popular.counts[:size])
    # The head's products are at hand, so the first passes need no ratings.
    start = np.random.default_rng(seed).standard_normal((head, RANK), np.float32)
    _, image = iterate(lambda basis: product(products, basis * damping[:head]) * damping[:head], start, _HEAD_PASSES)
    start = np.pad(image, ((0, size - head), (0, 0)))
    found = iterate(lambda basis: shards.total(_gram_times, tastes, basis * damping) * damping, start, _FULL_PASSES)
    values, directions = eigenpairs(*found, RANK)
    basis, filters = directions * damping, np.zeros((len(RANKS), RANK), np.float32)
    # Nearer full rank, a filter would hand back the profile and its noise.
    most = min(max(int(_MOST_RANK_SHARE * min(size, shards.n_users)), 1), len(values) - 1)
    for gains, rank in zip(filters, RANKS, strict=True):
        if most > 0:
            gains[: len(values)] = np.maximum(1 - (values[min(rank, most)] / values) ** 2, 0)
    return basis, filters


def gather(shards: Shards, most_head: int, seed: int) -> Evidence:
    ensure_memory(8 * min(most_head, shards.n_items) ** 2, "Fitting auto", "Set a smaller head.")
    popular = PopularityOrder.take(shards)
    head, tastes = popular.head(most_head), Tastes(shards.scale, places_of(popular.order))
    weight, approval = shards.total(_weight_and_approval, tastes)
    tastes = replace(tastes, weight=shards.size / weight)  # the mean rating weighs 1
    products = shards.total(lower_gram, tastes, head)
    gram.mirror(products)
    regressions = gram.regress(products, NEIGHBOURS, PENALTIES, _DESCENT_SWEEPS)
    basis, filters = _low_rank(shards, tastes, popular, products, seed)
    from_tail, into_tail = tail_weights(shards, tastes, head, TAIL_PENALTY, seed)
    into_head = [*(each.transpose() for each in regressions), from_tail]
    return Evidence(popular, into_head, into_tail, basis, filters, approval, shards.n_users)
