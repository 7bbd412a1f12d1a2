"""`svd`: the textbook estimate, with items compared by their leading singular coordinates."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.interactions import Interactions, Profiles
from corate.errors import CorateError
from corate.kernels.blas import serial_blas
from corate.kernels.neighbourhood.similarity import NOISE
from corate.kernels.rows import Rows
from corate.models.base import Model, setting
from corate.models.neighbours.lanczos import right_singular_vectors
from corate.models.neighbours.neighbourhood import Neighbourhood, use_table
from corate.models.neighbours.predictors import UseNeighbours
from corate.models.state import State, require

_DEFAULT_ENERGY = 0.9
_NO_LENGTH = 1e-20
# Below these, similarities are often exactly 0 and must stay so; above them, the sparse product is quicker.
_LOW_RANKS = (3, 256)
_FEW_TARGETS = 100  # up to this, limiting BLAS costs more than it saves


@dataclass(frozen=True, kw_only=True)
class SVD(Model):
    """Σs·r / Σs over all the user's other rated items, with s between rows of V_k; else the global mean.

    The user × item matrix, missing as 0, is UΣVᵀ. k is `rank`, or else the fewest singular values whose
    squares hold `energy` (0.9) of the total. `cosine` and `pearson` are mapped to 0.5 + 0.5·s.
    """

    name: ClassVar[str] = "svd"

    similarity: Literal["cosine", "pearson", "euclidean"] = "cosine"
    rank: int | None = setting(None, 1)
    energy: float | None = setting(None, 1e-6, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rank and self.energy:
            raise CorateError("svd takes rank or energy, not both.")

    def fit(self, data: Interactions, seed: int = 0) -> "FittedSVD":
        fitted = FittedSVD(self, data, seed)
        fitted.require_ratings()
        return fitted


@dataclass(frozen=True, eq=False)
class SVDState(State):
    vectors: Floats  # V_k, each column signed so that its largest entry is positive

    def check(self, n_items: int) -> None:
        require(self.vectors.ndim == 2 and len(self.vectors) == n_items, "vectors")


class FittedSVD(Neighbourhood[SVD, SVDState]):
    def learn(self) -> SVDState:
        vectors = right_singular_vectors(self.data.rated, self.model.rank, self.model.energy or _DEFAULT_ENERGY)
        # Rounding must not choose among entries of equal size, nor give a direction to a row of zeros.
        sizes = np.abs(vectors)
        largest = np.argmax(sizes >= sizes.max(axis=0) * (1 - 1e-6), axis=0)
        vectors *= np.sign(vectors[largest, np.arange(vectors.shape[1])])
        vectors[sizes.max(axis=1) < 1e-9] = 0
        return SVDState(np.ascontiguousarray(vectors, np.float32))

    def choices(self) -> dict[str, Any]:
        return {"rank": self.state.vectors.shape[1]}

    @cached_property
    def _points(self) -> tuple[Doubles, Doubles]:
        """The rows that are multiplied, and their squared lengths before any scaling."""
        points = self.state.vectors.astype(np.float64)
        if self.model.similarity == "pearson":
            points -= points.mean(axis=1, keepdims=True)
        squares = np.einsum("ij,ij->i", points, points)
        if self.model.similarity != "euclidean":
            points /= np.sqrt(np.where(squares > _NO_LENGTH, squares, np.inf))[:, None]
        return points, squares

    def _similarities(self, items: Ints, others: Ints | slice) -> Floats:
        points, squares = self._points
        products = points[items] @ points[others].T
        if self.model.similarity == "euclidean":
            found = 1 / (1 + np.sqrt(np.maximum(squares[items, None] + squares[others] - 2 * products, 0)))
        else:
            found = 0.5 + 0.5 * products
        found[(found < NOISE) | (items[:, None] == np.arange(len(points), dtype=np.int32)[others])] = 0
        return found.astype(np.float32)

    def similarity_rows(self, items: Ints) -> Floats:
        return self._similarities(items, slice(None))

    def similarity_sums(self, rows: Rows) -> np.ndarray:
        """0.5 + 0.5·s is itself of low rank, so the items × items matrix is not needed."""
        points, squares = self._points
        if self.model.similarity == "euclidean" or not _LOW_RANKS[0] <= points.shape[1] <= _LOW_RANKS[1]:
            return super().similarity_sums(rows)
        halves = rows.with_values(rows.values / 2)
        sums = (halves.to_scipy() @ points) @ points.T
        sums += halves.sums()[0][:, None]
        own = halves.values * (1 + (squares[rows.indices] > _NO_LENGTH))
        sums[rows.row_numbers(), rows.indices] -= own  # an item is not its own neighbour
        lone = np.flatnonzero(rows.lengths == 1)
        sums[lone, rows.indices[rows.indptr[lone]]] = 0
        return sums

    def find_neighbours(self, profiles: Profiles, targets: Ints, use: UseNeighbours) -> None:
        among, places = self.possible_neighbours(profiles), np.arange(len(targets), dtype=np.int32)
        others = slice(None) if len(among) == self.data.n_items else among
        with serial_blas() if len(targets) > _FEW_TARGETS else nullcontext():
            use_table(lambda some: self._similarities(targets[some], others), places, among, use)
