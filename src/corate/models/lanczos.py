"""The leading singular vectors of the ratings matrix, accurate to single precision."""

import numpy as np

from corate.arrays import Doubles, Floats
from corate.data.feedback import Feedback
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.products import multiply
from corate.kernels.rows import Rows
from corate.limits import ensure_memory
from corate.progress import log, task

_BLOCK = 16
_TOLERANCE = 2e-5  # of a residual, relative to its eigenvalue
_SMALL_SIDE = 1500  # always decomposed whole
_MOST_DOUBLE_SIDE = 5000
_MOST_DENSE_SIDE = 12_000
_MOST_BASIS = 3000


def right_singular_vectors(data: Feedback, rank: int | None, energy: float) -> Doubles:
    """Return V_k: k is `rank`, or else holds `energy` of Σr². No zero singular value is kept."""
    wide = data.n_users < data.n_items
    short, long = (data.by_user, data.by_item) if wide else (data.by_item, data.by_user)
    wanted = energy * float(short.sums()[1].sum()) * (1 - 1e-9)
    found = _iterate(short, long, rank, wanted) if short.height > _SMALL_SIDE else None
    squares, vectors = found or _decompose(short, rank, wanted)
    if wide:
        return long.to_scipy() @ (vectors / np.sqrt(np.maximum(squares, 1e-300)))
    return vectors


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
    squares, vectors = eigh(gram.T, driver="evd", overwrite_a=True, check_finite=False)
    return _cut(squares[::-1], vectors[:, ::-1], _leading(squares[::-1].astype(np.float64), rank, wanted))


def _iterate(short: Rows, long: Rows, rank: int | None, wanted: float) -> tuple[Doubles, Doubles] | None:
    """Block Lanczos on the Gram matrix, with full reorthogonalisation. None if too many vectors are needed."""
    side = short.height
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
            image = multiply(short, multiply(long, block))
            overlap = basis[:size] @ image
            projected[:size, start:size] = overlap
            image -= basis[:size].T @ overlap
            block = _orthonormal(image)
            block = _orthonormal(block - basis[:size].T @ (basis[:size] @ block))
            advance(1)
            if size < min(check, most):
                continue
            check = size + max(size // 8, 2 * _BLOCK)
            squares, mixes = np.linalg.eigh(projected[:size, :size], UPLO="U")
            squares, mixes = squares[::-1], mixes[:, ::-1]
            count = _leading(squares, rank, wanted)
            residuals = np.linalg.norm((block.T @ image) @ mixes[start:, :count], axis=0)
            if count < size and (residuals <= _TOLERANCE * squares[:count] + 1e-8 * squares[0]).all():
                return _cut(squares, basis[:size].T @ mixes[:, :count].astype(np.float32), count)
            # Values only fall from here, so this many more, at the least, would be needed.
            if not rank and 3 * (wanted - squares.sum()) > most * squares[size // 3]:
                break
    return None


def _orthonormal(block: Floats) -> Floats:
    return np.ascontiguousarray(np.linalg.qr(block)[0])
