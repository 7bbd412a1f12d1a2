"""The linear ranker: the evidence blended into one scorer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.interactions import Profiles
from corate.data.scale import Scale
from corate.kernels.blas import product
from corate.kernels.linear import lowrank
from corate.kernels.lists.topn import sparse_terms
from corate.kernels.products import multiply
from corate.kernels.rows import Rows, spread
from corate.models.auto.linear.evidence import (
    CURVE,
    DAMPING_POWER,
    PENALTIES,
    RANKS,
    Evidence,
    TasteCurve,
    Tastes,
    readout,
)
from corate.models.base import Scores, Terms
from corate.models.cooccurrence import add_up, places_of
from corate.models.state import State, require, require_order, require_shape

_NO_RATINGS = np.empty((0, 0), np.float32)


class GateShape(NamedTuple):
    """The numbers of a `Gate` that do not come from the scale."""

    slope: float
    good: float = 0.75  # of the way up the scale
    margins: tuple[float, float] = (-2, 1)
    disliked: float = 0.05  # what is left of the score of an item that the user is expected to dislike


@dataclass(frozen=True, eq=False)
class LinearState(State):
    """The evidence folded by a blend. Items go by place, their position in `order`."""

    order: Ints
    counts: Floats
    near: Rows  # places × the head's places
    far: Rows  # places × items, into the tail
    basis: Floats
    gains: Floats
    lift: Floats
    prior: Floats
    gate: GateShape
    chosen: dict[str, bool | float]  # what `corate info` shows of the blend
    curve: TasteCurve = CURVE
    damping_power: float = DAMPING_POWER
    few_ratings: float = 10  # an item with n ratings has its direction shortened by √(n / (n + few_ratings))

    def check(self, n_items: int) -> None:
        head = len(self.prior)
        require_order(self.order, n_items)
        require_shape(self.counts, (n_items,), "counts")
        require_shape(self.near, (n_items, head), "near")
        require_shape(self.far, (n_items, n_items), "far")
        require(head <= len(self.basis) <= n_items and self.basis.shape[1:] == (lowrank.RANK,), "basis")
        require_shape(self.gains, (lowrank.RANK,), "gains")
        require_shape(self.lift, (head,), "lift")


class Blend(NamedTuple):
    """How much each piece of evidence counts."""

    weights: Doubles  # in the order of SCORERS
    powers: Doubles  # in the order of TRAITS
    slope: float  # of the gate

    def named(self) -> dict[str, float]:
        names = [*SCORERS, *(f"{trait} power" for trait in TRAITS), "rating slope"]
        values = [*self.weights, *self.powers, self.slope]
        return {name: round(float(value), 3) for name, value in zip(names, values, strict=True)}


SCORERS = (
    *(f"neighbours at penalty {penalty:g}" for penalty in PENALTIES),
    "from rare items",
    "to rare items",
    *(f"rank {rank}" for rank in RANKS),
    "popularity",
)
TRAITS = ("audience", "approval")


def log_traits(evidence: Evidence) -> Doubles:
    """Return places × TRAITS: the logs of how many rated an item and how well, against the typical rating's item."""
    counts = evidence.popular.counts
    # The added part keeps rare items, of which validation sees few, from being scaled without bound.
    audience = counts + 0.03 * counts[0]
    approval = (evidence.approval + 2) / (counts + 3)
    logs = np.log(np.column_stack([audience, approval]))
    return logs - counts @ logs / counts.sum()


class RatingGate:
    """The rating head as the gate sees it: a predicted rating is users · items."""

    def __init__(self, rating: Any, scale: Scale) -> None:
        self.rating, self.scale = rating, scale
        self.active = rating is not None and scale.spread > 0 and scale.like > scale.neutral

    def gate(self, shape: GateShape) -> lowrank.Gate:
        """Where ratings run low, so does the liked level, and 2½ of 5 would pass as fair. The gate asks for more."""
        scale, like = self.scale, self.scale.like
        if like > scale.mean:  # a lower level was chosen on purpose
            like = max(like, min(scale.mean + scale.spread, scale.low + shape.good * (scale.high - scale.low)))
        levels = (like, replace(scale, like=like).neutral, 1 / scale.spread) if self.active else (0, -1, 1)
        return lowrank.Gate(*np.array([shape.slope, *levels, *shape.margins, shape.disliked], np.float32))

    @property
    def items(self) -> Floats:
        return self.rating.item_vectors

    def users(self, profiles: Profiles) -> Floats:
        return self.rating.user_vectors(profiles) if self.active else _NO_RATINGS

    def ratings(self, users: Floats, rows: Ints, items: Ints) -> Floats:
        if not self.active:
            return np.zeros(len(rows), np.float32)
        return np.einsum("ij,ij->i", users[rows], self.items[items])


def blended(evidence: Evidence, blend: Blend, boost: Doubles | None = None) -> LinearState:
    """Fold a blend into the arrays of a LinearRanker. `boost` multiplies each item's scores."""
    order, head = evidence.popular.order, evidence.head
    *into_head, into_tail = blend.weights[: len(evidence.into_head) + 1]
    lift = (np.exp(log_traits(evidence) @ blend.powers) * (1 if boost is None else boost[order])).astype(np.float32)
    near = add_up(list(zip(into_head, evidence.into_head, strict=True)), len(order), head)
    far = evidence.into_tail
    return LinearState(
        order=order,
        counts=evidence.popular.counts.astype(np.float32),
        near=near.with_values(near.values * lift[near.indices]),
        far=Rows.of(far.indptr, order[far.indices], into_tail * far.values * lift[far.indices], far.width),
        basis=evidence.basis,
        gains=(blend.weights[-1 - len(RANKS) : -1] @ evidence.filters).astype(np.float32),
        lift=lift[:head],
        prior=evidence.popularity * lift[:head] * np.float32(blend.weights[-1]),
        gate=GateShape(float(blend.slope)),
        chosen=blend.named(),
    )


class LinearRanker:
    """score = gate × (prior + Σ taste × (sparse weight + low-rank weight)); the tail has sparse weights only."""

    def __init__(self, rating_gate: RatingGate, state: LinearState) -> None:
        self.rating_gate, self.state, head = rating_gate, state, len(state.prior)
        self.tastes = Tastes(rating_gate.scale, places_of(state.order), curve=state.curve)
        self.gate = rating_gate.gate(state.gate)
        self.head_items, self._near_weights = state.order[:head], lowrank.Weights.of(state.near)
        outputs = readout(state.basis, state.counts, head, state.damping_power)
        self.readout = np.ascontiguousarray((outputs * state.gains).T * state.lift)
        self.head_ratings = np.ascontiguousarray(rating_gate.items[self.head_items].T) if rating_gate.active else None

    @property
    def n_items(self) -> int:
        """It knows the items that had events at the fit. Others are left out of histories, and get no score."""
        return len(self.state.order)

    @cached_property
    def directions(self) -> Floats:
        """Unit vectors by place, shortened for items whose few ratings say little about where they lie."""
        state = self.state
        points, counts = state.basis * np.sqrt(state.gains), state.counts[: len(state.basis)]
        norms = np.linalg.norm(points, axis=1)
        trust = np.sqrt(counts / (counts + state.few_ratings))
        factors = (trust / np.where(norms > 0, norms, 1)).astype(np.float32)
        return points * factors[:, None]

    def scores(self, profiles: Profiles) -> Scores:
        profiles = profiles.of_first_items(self.n_items)
        inputs, users = self.tastes(profiles.rows), self.rating_gate.users(profiles)
        dense = product(multiply(inputs, self.state.basis), self.readout)
        ratings = _NO_RATINGS if self.head_ratings is None else product(users, self.head_ratings)
        lowrank.finish_head(inputs, self._near_weights, self.state.prior, self.gate, ratings, dense)
        if self.head_ratings is None or not self.state.far.size:
            return Scores(dense, self.head_items, inputs, self.state.far)
        tail = lowrank.gated_products(inputs, self.state.far, self.gate, users, self.rating_gate.items)
        return Scores(dense, self.head_items, Scores.of_rows(tail).inputs, tail)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        known = np.flatnonzero(items < self.n_items)
        found = self._known_terms(profiles.of_first_items(self.n_items), rows[known], items[known])
        offsets = np.zeros(len(rows))
        offsets[known] = found.offset
        return Terms(offsets, spread(found.contributions, known, len(rows)))

    def _known_terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        inputs, places = self.tastes(profiles.rows), self.tastes.places[items]
        in_head = places < len(self.state.prior)
        places = np.where(in_head, places, 0)
        terms = lowrank.factor_terms(inputs, self.state.basis, rows, np.ascontiguousarray(self.readout.T[places]))
        values = terms.values + sparse_terms(inputs, self.state.near, rows, places).values
        values = values * np.repeat(in_head, terms.lengths) + sparse_terms(inputs, self.state.far, rows, items).values
        gates = np.ones(len(rows), np.float32)
        if self.rating_gate.active:
            gates = lowrank.gated(self.gate, self.rating_gate.ratings(self.rating_gate.users(profiles), rows, items))
        contributions = Rows(
            terms.indptr, self.state.order[terms.indices], values * gates.repeat(terms.lengths), terms.width
        )
        return Terms((self.state.prior[places] * in_head * gates).astype(np.float64), contributions)
