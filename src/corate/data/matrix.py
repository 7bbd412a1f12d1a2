"""NumPy and SciPy matrices: a row for each user, a column for each item, and their numbers as ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from corate import limits
from corate.arrays import Mask
from corate.data.assemble import counts_finding
from corate.data.cells import marker_value
from corate.data.feedback import Axis, Feedback
from corate.data.ids import Ids
from corate.data.meaning import interpret
from corate.data.options import Options
from corate.data.ratings import Ratings
from corate.data.scale import Scale
from corate.data.table import counted
from corate.errors import CorateError
from corate.kernels import ingest, pool
from corate.kernels.rows import Rows


def is_matrix(source: Any) -> bool:
    return hasattr(source, "tocsr") or (isinstance(source, np.ndarray) and source.dtype.kind in "biufc")


def _from_dense(array: np.ndarray, keep_zeros: bool) -> Rows:
    def part(start: int, stop: int) -> Rows:
        block = np.asarray(np.ma.filled(array[start:stop].astype(np.float32), np.nan))
        filled = ~np.isnan(block) if keep_zeros else ~np.isnan(block) & (block != 0)
        rows, columns = np.nonzero(filled)
        return Rows.of(np.searchsorted(rows, np.arange(len(block) + 1)), columns, block[filled], array.shape[1])

    entries = array.size if keep_zeros else np.count_nonzero(np.asarray(array) > 0)
    limits.ensure_memory(16 * entries, "Reading the matrix", "Give a sparse one.")
    return Rows.stack(pool.run(part, pool.blocks(len(array), (1 << 20) // array.shape[1] + 1)))


def _from_sparse(matrix: Any, findings: list[str]) -> tuple[Rows, Axis]:
    """Share the entries of a CSR or CSC matrix that is already as kernels need it; never change the caller's."""
    given = matrix.nnz
    compressed = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    axis: Axis = "user" if compressed.format == "csr" else "item"
    width = compressed.shape[axis == "user"]
    rows = Rows.of(compressed.indptr, compressed.indices[: compressed.nnz], compressed.data[: compressed.nnz], width)
    state = ingest.check(rows) if len(rows.indptr) == compressed.shape[axis != "user"] + 1 else ingest.BROKEN
    if state == ingest.BROKEN:
        raise CorateError("The sparse matrix is damaged: its indices do not fit its shape.")
    if state == ingest.UNSORTED:
        ordered = rows.to_scipy().copy()
        ordered.sum_duplicates()
        rows = Rows.of(ordered.indptr, ordered.indices, ordered.data, width)
    if rows.size < given and matrix.format in ("csr", "csc", "coo"):
        findings.append(f"Added up {counted(given - rows.size, 'repeated cell')}, as SciPy does.")
    return rows, axis


def read_matrix(source: Any, options: Options, like: float | None) -> Ratings:
    if source.ndim != 2 or source.dtype.kind == "c":
        raise CorateError(
            f"A matrix needs rows of users and columns of items, with real numbers; this is {source.dtype} of shape {source.shape}."
        )
    if not min(source.shape) or max(source.shape) > limits.MOST_ROWS:
        raise CorateError(
            f"A matrix needs from 1 to {limits.MOST_ROWS:,} rows and columns; its shape is {source.shape}."
        )
    limits.ensure_memory(
        24 * sum(source.shape), "Numbering the rows and columns of the matrix", "Leave out the empty ones."
    )
    marker = marker_value(options)
    keep_zeros = options.zero == "rating" or (options.zero is None and bool(options.missing) and marker != 0)
    findings: list[str] = []
    axis: Axis = "user"
    with np.errstate(over="ignore"):
        if isinstance(source, np.ndarray):
            rows = _from_dense(source, keep_zeros)
        else:
            rows, axis = _from_sparse(source, findings)
    if options.layout == "wide-items":
        axis = "item" if axis == "user" else "user"

    def cell(entries: Mask) -> str:
        entry = int(entries.argmax())
        place = (int(np.searchsorted(rows.indptr, entry, "right")) - 1, int(rows.indices[entry]))
        user, item = place if axis == "user" else place[::-1]
        return f"{rows.values[entry]:g} for user {user} and item {item}"

    histogram = ingest.coarse_histogram(rows.values)
    if np.isinf(histogram[0]).any():
        raise CorateError(f"The matrix holds {cell(np.isinf(rows.values))}, which is not a finite number.")
    if marker is not None or np.isnan(histogram[0]).any() or (0 in histogram[0] and not keep_zeros):
        unrated = np.isnan(rows.values) | (rows.values == np.float32(marker or np.nan))
        rows = rows.keep(~unrated if keep_zeros else ~unrated & (rows.values != 0))
        histogram = ingest.coarse_histogram(rows.values)
    if options.kind is None and histogram[0].tolist() == [1] and rows.values.max() == 1:
        options = replace(options, kind="events")
    meaning = interpret(histogram, replace(options, zero="rating"))
    if meaning.guessed_counts:
        findings.append(counts_finding(rows.values))
    left_out = None
    if meaning.valid:
        left_out, why = (
            (rows.values < meaning.valid[0]) | (rows.values > meaning.valid[1]),
            "far off the scale (--strays keep overrides)",
        )
    elif meaning.kind != "ratings" and (histogram[0] <= 0).any():
        left_out, why = rows.values <= 0, "of 0 or less"
    if left_out is not None and left_out.any():
        findings.append(f"Left out {counted(int(left_out.sum()), 'value')} {why}, first {cell(left_out)}.")
        rows = rows.keep(~left_out)
    if meaning.kind == "events" and not (rows.values == 1).all():
        rows = rows.with_values(np.ones(rows.size, np.float32))
    feedback = Feedback(rows, Scale.measure(meaning.kind, rows.values, like), axis=axis)
    users, items = (Ids(pl.Series(np.arange(count))) for count in (feedback.n_users, feedback.n_items))
    return Ratings(users, items, feedback, findings=tuple(findings), like=like)
