"""The leading singular vectors of the ratings matrix, accurate to single precision."""

from contextlib import nullcontext

import numpy as np

from corate.arrays import Doubles, Floats
from corate.data.interactions import Axis, Interactions
from corate.errors import CorateError
from corate.imports import IMPORT_LOCK
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.linear.lowrank import there_and_back
from corate.kernels.products import LINE, aligned
from corate.kernels.rows import Rows
from corate.limits import ensure_memory
from corate.models.neighbours.comparison import other_axis
from corate.progress import log, task

_BLOCK = LINE
_TOLERANCE = 2e-5  # of a residual, relative to its eigenvalue
_SMALL_SIDE = 1500  # always decomposed whole
_MOST_DOUBLE_SIDE = 5000
_MOST_DENSE_SIDE = 12_000
_MOST_BASIS = 3000
_PIECE = 1024  # rows of a block that a thread takes at a time


def right_singular_vectors(data: Interactions, rank: int | None, energy: float) -> Doubles:
    """Return V_k: k is `rank`, or else holds `energy` of Σr². No zero singular value is kept."""
    short: Axis = "user" if data.n_users < data.n_items else "item"
    rows, side = data.along(other_axis(short)), min(data.n_users, data.n_items)
    wanted = energy * float(rows.sums()[1].sum()) * (1 - 1e-9)
    found = _iterate(rows, rank, wanted) if side > _SMALL_SIDE else None
    squares, vectors = found or _decompose(data.along(short), rank, wanted)
    if short == "item":
        return vectors
    return data.by_item.to_scipy() @ (vectors / np.sqrt(np.maximum(squares, 1e-300)))


def _leading(squares: Doubles, rank: int | None, wanted: float) -> int:
    """How many of the falling squared singular values are asked for; more than there are if they fall short."""
    return rank or int(np.searchsorted(np.cumsum(np.maximum(squares, 0)), wanted)) + 1


def _cut(squares: np.ndarray, vectors: np.ndarray, count: int) -> tuple[Doubles, Doubles]:
    """Keep the first `count`, but none that is zero to the vectors' precision."""
    negligible = 1e-11 if vectors.dtype == np.float64 else 1e-6
    count = max(min(count, int((squares > negligible * squares[0]).sum())), 1)
    return squares[:count].astype(np.float64), vectors[:, :count].astype(np.float64)


def _decompose(short: Rows, rank: int | None, wanted: float) -> tuple[Doubles, Doubles]:
    """Decompose the whole Gram matrix of the shorter side."""
    with IMPORT_LOCK:
        from scipy.linalg import eigh

    side = short.height
    if side > _MOST_DENSE_SIDE:
        raise CorateError("This asks for more singular values than svd can find at this size. Try svd:rank=50.")
    ensure_memory(24 * side**2, "svd with this many singular values", "Try svd:rank=50.")
    if side > _MOST_DOUBLE_SIDE:
        log.info("This needs very many singular values and can take minutes. svd:rank=50 is far quicker.")
    matrix, gram = (
        short.to_scipy().astype(np.float64),
        np.empty((side, side), np.float32 if side > _MOST_DOUBLE_SIDE else np.float64),
    )
    transposed = matrix.T.tocsr()

    def fill(start: int, stop: int) -> None:
        gram[start:stop] = (matrix[start:stop] @ transposed).toarray()

    pool.run(fill, pool.blocks(side, 128), "Factoring")
    with serial_blas() if side <= _SMALL_SIDE else nullcontext():
        squares, vectors = eigh(gram.T, driver="evd", overwrite_a=True, check_finite=False)
    return _cut(squares[::-1], vectors[:, ::-1], _leading(squares[::-1].astype(np.float64), rank, wanted))


def _iterate(rows: Rows, rank: int | None, wanted: float) -> tuple[Doubles, Doubles] | None:
    """Block Lanczos on rowsᵀ · rows, with full reorthogonalisation. None if too many vectors are needed."""
    side = rows.width
    most = min(side // 2, _MOST_BASIS) // _BLOCK * _BLOCK
    if rank and 3 * rank > most:
        return None
    ensure_memory(4 * side * min(20 * (rank or most), most), "svd", "Try a lower rank.")
    basis, projected = np.empty((most, side), np.float32), np.zeros((most, most))
    block = _orthonormal(np.random.default_rng(0).standard_normal((side, _BLOCK), np.float32))
    check = 3 * (rank or _BLOCK)
    with task("Factoring", most // _BLOCK) as advance, serial_blas():
        for start, size in pool.blocks(most, _BLOCK):
            basis[start:size] = block.T
            image = there_and_back(rows, block)
            projected[:size, start:size] = _remove(basis[:size], image)
            block = _orthonormal(image)
            _remove(basis[:size], block)
            block = _orthonormal(block)
            advance(1)
            if size < min(check, most):
                continue
            squares, mixes = np.linalg.eigh(projected[:size, :size], UPLO="U")
            squares, mixes = squares[::-1], mixes[:, ::-1]
            count = _leading(squares, rank, wanted)
            residuals = np.linalg.norm((block.T @ image) @ mixes[start:, :count], axis=0)
            unsettled = int(np.sum(~(residuals <= _TOLERANCE * squares[:count] + 1e-8 * squares[0])))
            check = size + max(size // 8, 2 * _BLOCK, 2 * unsettled if rank else 0)  # checking is serial
            if count < size and not unsettled:
                return _cut(squares, basis[:size].T @ mixes[:, :count].astype(np.float32), count)
            # Values only fall from here, so this many more, at the least, would be needed.
            if not rank and 3 * (wanted - squares.sum()) > most * squares[size // 3]:
                break
    return None


def _remove(basis: Floats, block: Floats) -> Floats:
    """Take from a block's columns their parts along the rows of the basis, and return the sizes of those parts."""

    def subtract(start: int, stop: int) -> None:
        block[start:stop] -= basis[:, start:stop].T @ overlap

    spans = pool.blocks(len(block), _PIECE)
    overlap = np.sum(pool.run(lambda start, stop: basis[:, start:stop] @ block[start:stop], spans), axis=0)
    pool.run(subtract, spans)
    return overlap


def _orthonormal(block: Floats) -> Floats:
    """Whiten the columns. Where they are nearly dependent, QR makes up new directions, at ten times the cost."""
    columns, precise = aligned(*block.shape), block.astype(np.float64)
    values, vectors = np.linalg.eigh(precise.T @ precise)
    if values[0] > 1e-4 * values[-1]:
        return np.matmul(block, (vectors / np.sqrt(values)).astype(np.float32), out=columns)
    columns[:] = np.linalg.qr(block)[0]
    return columns
