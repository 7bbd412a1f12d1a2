"""`als`: matrix factorisation for implicit feedback, by alternating least squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.interactions import Interactions, Profiles
from corate.data.scale import Scale
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.linear import conjugate
from corate.kernels.linear.conjugate import DISLIKE_TARGET
from corate.kernels.linear.lowrank import factor_terms
from corate.kernels.products import aligned
from corate.kernels.rows import Rows
from corate.limits import ensure_memory
from corate.models.base import Fitted, Model, Scores, Terms, setting
from corate.models.shards import Shards
from corate.models.state import State, require
from corate.progress import task

Whitening = tuple[Doubles, Doubles]

# How far a user's residual shrinks for an answer. While learning, a rough solution does as well.
_EXACT = 1e-6
_BLOCK_ROWS = 2048
_PENALTY_SHARE = 0.45


@dataclass(frozen=True, kw_only=True)
class ALS(Model):
    """Scores x_u·y_i, minimising Σ c·(t − x_u·y_i)² over all pairs + penalty·(‖X‖² + ‖Y‖²).

    A pair with preference p has c = 1 + confidence·|p| and t = 1, or −¼ if p < 0. Any other has c = 1 and t = 0.
    The automatic penalty is 0.45·√(Σ (c·t)²) over the item for which that is largest: about half of the strongest
    pattern that one item could make by itself.
    """

    name: ClassVar[str] = "als"
    predicts: ClassVar[bool] = False

    factors: int = setting(64, 1, 2048)
    penalty: float | Literal["auto"] = setting("auto", 0.001, 10**9)
    confidence: float = setting(4.0, 0.001, 10_000)
    sweeps: int = setting(8, 1, 1000)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedALS":
        return FittedALS(self, data, seed)


def _weighted(rows: Rows, scale: Scale, confidence: float) -> Rows:
    return Rows(rows.indptr, rows.indices, scale.preference(rows.values) * np.float32(confidence), rows.width)


def _solve_users(
    rows: Rows, scale: Scale, confidence: float, items: Floats, dislike: np.float32, tolerance: float, users: Floats
) -> Floats:
    def work(start: int, stop: int) -> None:
        weights = _weighted(rows.slice(start, stop), scale, confidence)
        conjugate.solve_rows(weights, items, dislike, tolerance, False, users[start:stop])

    pool.run(work, rows.blocks(2 * conjugate.BLOCK_ENTRIES))
    return users


def _multiply(factors: Floats, matrix: Doubles, product: Floats) -> Floats:
    """Set product = factors · matrix, a block at a time, so that the product may be the factors."""
    single = matrix.astype(np.float32)

    def work(start: int, stop: int) -> None:
        np.matmul(factors[start:stop], single, out=product[start:stop])

    pool.run(work, pool.blocks(len(factors), _BLOCK_ROWS))
    return product


def _products(factors: Floats) -> Doubles:
    """Return factorsᵀ · factors."""
    spans = pool.blocks(len(factors), max(_BLOCK_ROWS, 32 * factors.shape[1]))
    parts = pool.run(lambda start, stop: factors[start:stop].T @ factors[start:stop], spans)
    return sum(parts, np.zeros((factors.shape[1],) * 2))


def _whitening(products: Doubles, penalty: float) -> Whitening:
    """Return W = (products + penalty·I)^−½ and its inverse."""
    values, vectors = np.linalg.eigh(products)
    roots = np.sqrt(np.maximum(values, 0) + penalty)
    return vectors / roots @ vectors.T, vectors * roots @ vectors.T


class _Side:
    """A partition's weights by item, and its users' factors."""

    def __init__(self, part: Interactions, confidence: float, width: int) -> None:
        self.by_item, self.users = part.by_user.transpose(), aligned(part.n_users, width)
        for span in self.by_item.blocks():
            block = self.by_item.slice(*span)
            block.values[:] = _weighted(block, part.scale, confidence).values
        # What `users` was last solved for and multiplied by.
        self.items: Floats | None = None
        self.turn: Doubles | None = None


class _Sides:
    """Keeps each partition's side between passes. Another process gets it empty, and works the side out again."""

    def __init__(self, confidence: float, scale: Scale) -> None:
        self.confidence = confidence
        # Conjugate gradients slow down with the root of the weights, which counts can make large.
        weight = confidence * (
            float(scale.preference(np.array([scale.mean], np.float32))[0]) if scale.kind == "counts" else 1
        )
        self.tolerance, self.item_steps = 0.3 / (1 + weight) ** 0.5, max(1, round(weight**0.5 / 1.5))
        self.known: dict[Interactions, _Side] = {}

    def of(self, part: Interactions, items: Floats, turn: Doubles | None = None) -> _Side:
        """Solve for the users under whitened item factors, and multiply them by `turn`, which is fixed for those."""
        if part not in self.known:
            self.known[part] = _Side(part, self.confidence, items.shape[1])
        side = self.known[part]
        if side.items is not items:
            side.items, side.turn = items, None
            _solve_users(part.by_user, part.scale, self.confidence, items, DISLIKE_TARGET, self.tolerance, side.users)
        if turn is not None and side.turn is None:
            side.turn = turn
            _multiply(side.users, turn, side.users)
        return side


def _squared_pulls(part: Interactions, confidence: float) -> Doubles:
    def work(start: int, stop: int) -> np.ndarray:
        block = _weighted(part.by_user.slice(start, stop), part.scale, confidence)
        return np.bincount(block.indices, conjugate.pulls(block.values, DISLIKE_TARGET) ** 2, part.n_items)

    spans = part.by_user.blocks(max(1 << 18, 32 * part.n_items))
    return sum(pool.run(work, spans), np.zeros(part.n_items))


def _user_products(part: Interactions, sides: _Sides, items: Floats) -> Doubles:
    return _products(sides.of(part, items).users)


def _item_sums(part: Interactions, sides: _Sides, items: Floats, turn: Doubles, points: Floats, pulled: bool) -> Floats:
    side = sides.of(part, items, turn)
    return conjugate.entry_sums(side.by_item, side.users, points, pulled)


def _sweep(
    shards: Shards, sides: _Sides, items: Floats, whitening: Whitening, penalty: float
) -> tuple[Floats, Whitening]:
    """Solve for the users X, then improve the items Y. `items` is Y·W, where W is the first of `whitening`."""
    whiten, colour = whitening
    # Users come out as X·W⁻¹. The items' systems need X whitened in its turn, and Y changed to match.
    whiten_users, colour_users = _whitening(whiten @ shards.total(_user_products, sides, items) @ whiten, penalty)
    turn, points = whiten @ whiten_users, _multiply(items, colour @ colour_users, aligned(*items.shape))
    residuals = shards.total(_item_sums, sides, items, turn, points, True)
    directions = conjugate.begin(points, residuals)
    for _ in range(sides.item_steps):
        conjugate.advance(
            points, residuals, directions, shards.total(_item_sums, sides, items, turn, directions, False)
        )
    whitening = _whitening(whiten_users @ _products(points) @ whiten_users, penalty)
    return _multiply(points, whiten_users @ whitening[0], points), whitening


@dataclass(frozen=True, eq=False)
class ALSState(State):
    penalty: float
    items: Floats  # Y·(YᵀY + penalty·I)^−½, which is all that a score needs of Y, padded with zeros
    dislike_target: np.float32 = DISLIKE_TARGET

    def check(self, n_items: int) -> None:
        height, width = self.items.shape
        require(height == n_items and width % conjugate.LANES == 0, "items")


class FittedALS(Fitted[ALS, ALSState]):
    def _penalty(self) -> float:
        if self.model.penalty != "auto":
            return self.model.penalty
        strongest = float(self.shards.total(_squared_pulls, self.model.confidence).max())
        return max(_PENALTY_SHARE * strongest**0.5, 0.001)

    def learn(self) -> ALSState:
        model, shards, penalty = self.model, self.shards, self._penalty()
        width = -(-model.factors // conjugate.LANES) * conjugate.LANES
        users = self.data.n_users  # none on a cluster, where they are elsewhere
        ensure_memory(4 * width * (users + 5 * shards.n_items), "Fitting als", "Set fewer factors.")
        items, sides = aligned(shards.n_items, width), _Sides(model.confidence, shards.scale)
        np.random.default_rng(self.seed).random(dtype=np.float32, out=items)
        items -= 0.5
        items[:, model.factors :] = 0
        items *= np.sqrt(12 * penalty / shards.n_items)
        with serial_blas(), task("Fitting als", model.sweeps) as advance:
            whitening = _whitening(_products(items), penalty)
            _multiply(items, whitening[0], items)
            for _ in range(model.sweeps):
                items, whitening = _sweep(shards, sides, items, whitening, penalty)
                advance(1)
        return ALSState(penalty, items)

    @property
    def items(self) -> Floats:
        return self.state.items

    def choices(self) -> dict[str, Any]:
        return {"penalty": round(self.state.penalty, 3)}

    def scores(self, profiles: Profiles) -> Scores:
        users = np.empty((profiles.rows.height, self.items.shape[1]), np.float32)
        _solve_users(
            profiles.rows, self.data.scale, self.model.confidence, self.items, self.state.dislike_target, _EXACT, users
        )
        return Scores(users @ self.items.T)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        """x·y_i = Σ c·t·y_jᵀ·A⁻¹·y_i over the user's items j, where A is the matrix of the user's system."""
        weights, targets = _weighted(profiles.rows, self.data.scale, self.model.confidence), self.items[items]
        systems = weights.take(rows)

        def solve(start: int, stop: int) -> None:
            conjugate.solve_rows(
                systems.slice(start, stop), self.items, self.state.dislike_target, _EXACT, True, targets[start:stop]
            )

        pool.run(solve, systems.blocks(conjugate.BLOCK_ENTRIES))
        pulls = weights.with_values(conjugate.pulls(weights.values, self.state.dislike_target))
        return Terms(np.zeros(len(rows)), factor_terms(pulls, self.items, rows, targets))

    def embedding(self) -> Floats:
        return self.items

    def similar_items(self, item: int) -> Floats:
        """The cosine of the items' whitened factors."""
        return self.items @ self.items[item] / (self._norms * self._norms[item])

    @cached_property
    def _norms(self) -> Floats:
        # The added part keeps an item whose factors have shrunk to nothing from resembling anything.
        norms = np.linalg.norm(self.items, axis=1)
        return norms + np.float32(1e-4 * norms.max() + 1e-12)
