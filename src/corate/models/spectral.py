"""Subspace iteration, and with it a randomised truncated SVD of who rated what, over partitions of users."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Longs
from corate.data.interactions import Interactions
from corate.kernels.blas import product
from corate.kernels.products import multiply
from corate.models.shards import Shards

PASSES = 5
# Columns multiplied at a time are limited so that the user side of a product stays within this many values.
_MOST_USER_VALUES = 1 << 25
# Below this share of the largest, an eigenvalue of a single-precision Gram matrix is rounding.
_NEGLIGIBLE = 1e-6


class Spectrum(NamedTuple):
    """The leading part of X = UΣVᵀ, where X is (n_u·n_i)^−¼ for each entry of the data and 0 elsewhere."""

    directions: Floats  # V, items × rank; columns beyond the rank of X are 0
    strengths: Floats  # Σ, falling
    counts: Longs  # n_i


def damping(counts: Longs) -> Floats:
    """Return n^−¼ as a column."""
    return (np.maximum(counts, 1) ** -0.25).astype(np.float32)[:, None]


def _item_counts(part: Interactions) -> Longs:
    return part.by_item.lengths


def _there_and_back(part: Interactions, directions: Floats) -> Floats:
    """Return PᵀD·P·directions, for the pattern P of the entries and D = n_u^−½."""
    weights = damping(part.by_user.lengths) ** 2
    step = max(_MOST_USER_VALUES // max(part.n_users, 1) // 16, 1) * 16
    products = []
    for start in range(0, directions.shape[1], step):
        users = multiply(part.by_user, directions[:, start : start + step], pattern=True)
        users *= weights
        products.append(multiply(part.by_item, users, pattern=True))
    return np.hstack(products) if len(products) > 1 else products[0]


def eigen(symmetric: Floats) -> tuple[Doubles, Doubles]:
    """Return the eigenvalues that are more than rounding, largest first, and their vectors."""
    values, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    kept = np.flatnonzero(values > _NEGLIGIBLE * values[-1])[::-1]
    return values[kept], vectors[:, kept]


def iterate(times: Callable[[Floats], Floats], image: Floats, passes: int) -> tuple[Floats, Floats]:
    """Subspace iteration, where `times` multiplies by a symmetric matrix. Return the last basis and its image.

    Each basis is orthonormal, and padded with zeros where the image has lost rank.
    """
    for _ in range(passes):
        values, vectors = eigen(image.T @ image)
        whitening = np.pad(vectors / np.sqrt(values), ((0, 0), (0, len(vectors) - len(values))))
        basis = product(image, whitening.astype(np.float32))
        image = times(basis)
    return basis, image


def eigenpairs(basis: Floats, image: Floats, width: int) -> tuple[Doubles, Floats]:
    """Return the eigenvalues that an iteration has found, largest first, and their vectors padded to `width`."""
    values, vectors = eigen(basis.T @ image)
    return values, product(image, np.pad(vectors / values, ((0, 0), (0, width - len(values)))).astype(np.float32))


def spectrum(shards: Shards, rank: int, seed: int) -> Spectrum:
    """Find the directions by subspace iteration from a random start. The weakest are only approximate."""
    counts = shards.total(_item_counts)
    weights = damping(counts)

    def times(basis: Floats) -> Floats:
        image = shards.total(_there_and_back, basis * weights)
        return np.multiply(image, weights, out=image)

    start = np.random.default_rng(seed).random((shards.n_items, min(rank, shards.n_items)), np.float32)
    values, directions = eigenpairs(*iterate(times, start - np.float32(0.5), PASSES), rank)
    # Eigenvectors have no sign of their own; without one, rounding could flip a direction.
    directions *= np.where(start[:, 0] @ directions < 0, np.float32(-1), np.float32(1))
    strengths = np.zeros(rank, np.float32)
    strengths[: len(values)] = np.sqrt(values)
    return Spectrum(directions, strengths, counts)
