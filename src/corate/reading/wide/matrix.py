"""NumPy and SciPy matrices: a row for each user, a column for each item, and their numbers as ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Mask
from corate.data.ids import Ids
from corate.data.interactions import Axis, Interactions
from corate.data.ratings import Ratings
from corate.data.scale import Scale
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.logs import ingest
from corate.kernels.rows import Rows
from corate.limits import MOST_ROWS, ensure_memory
from corate.reading.infer.meaning import interpret
from corate.reading.options import Options
from corate.reading.parse.numbers import marker_value, zero_is_unrated
from corate.reading.rows.cleaning import counts_finding
from corate.reading.table import SAMPLE_ROWS
from corate.wording import counted


def is_matrix(source: Any) -> bool:
    return hasattr(source, "tocsr") or (isinstance(source, np.ndarray) and source.dtype.kind in "biufc")


def _from_dense(array: np.ndarray, keep_zeros: bool) -> Rows:
    def part(start: int, stop: int) -> Rows:
        block = np.asarray(np.ma.filled(array[start:stop].astype(np.float32), np.nan))
        filled = ~np.isnan(block) if keep_zeros else ~np.isnan(block) & (block != 0)
        rows, columns = np.nonzero(filled)
        return Rows.of(np.searchsorted(rows, np.arange(len(block) + 1)), columns, block[filled], array.shape[1])

    entries = array.size if keep_zeros else int(np.count_nonzero(np.asarray(array) > 0))
    ensure_memory(16 * entries, "Reading the matrix", "Give a sparse one.")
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


class _Matrix:
    def __init__(self, source: Any, options: Options) -> None:
        self.findings: list[str] = []
        self.axis: Axis = "user"
        keep_zeros, marker = not zero_is_unrated(options), marker_value(options)
        with np.errstate(over="ignore"):
            if isinstance(source, np.ndarray):
                self.rows = _from_dense(source, keep_zeros)
            else:
                self.rows, self.axis = _from_sparse(source, self.findings)
        if options.layout == "wide-items":
            self.axis = "item" if self.axis == "user" else "user"
        values = self.rows.values
        self.histogram = levels, _ = ingest.coarse_histogram(values)
        if np.isinf(levels).any():
            raise CorateError(f"The matrix holds {self.first(np.isinf(values))}, which is not a finite number.")
        if marker or np.isnan(levels).any() or (0 in levels and not keep_zeros):
            rated = ~np.isnan(values) & (values != np.float32(marker or np.nan))
            self.rows = self.rows.keep(rated if keep_zeros else rated & (values != 0))
            self.histogram = ingest.coarse_histogram(self.rows.values)

    def first(self, entries: Mask) -> str:
        entry = int(entries.argmax())
        place = (np.searchsorted(self.rows.indptr, entry, "right") - 1, self.rows.indices[entry])
        user, item = place if self.axis == "user" else place[::-1]
        return f"{self.rows.values[entry]:g} for user {user} and item {item}"

    def leave_out(self, entries: Mask, why: str, advice: str = "") -> None:
        self.findings.append(f"Left out {counted(int(entries.sum()), 'value')} {why} ({self.first(entries)}){advice}.")
        self.rows = self.rows.keep(~entries)


def _looks_long(source: Any) -> bool:
    """Say whether a narrow array starts with two columns of ids: whole numbers, in pairs that hardly repeat."""
    if not isinstance(source, np.ndarray) or not 2 <= source.shape[1] <= 4 or len(source) < 10:
        return False
    ids = np.asarray(source[:SAMPLE_ROWS, :2], float)
    are_whole = (ids == np.abs(ids.round())).all()
    exceed_ratings = ids.max() > 5
    pairs_differ = len(np.unique(ids, axis=0)) > 0.9 * len(ids)
    return bool(are_whole and exceed_ratings and pairs_differ)


def read_matrix(source: Any, options: Options, like: float | None) -> Ratings:
    if source.ndim != 2 or source.dtype.kind == "c" or not 0 < min(source.shape) <= max(source.shape) <= MOST_ROWS:
        given = f"this one has the shape {source.shape} and the type {source.dtype}"
        raise CorateError(f"A matrix needs real numbers, a row for each user and a column for each item; {given}.")
    ensure_memory(24 * sum(source.shape), "Numbering the matrix's rows and columns", "Leave out the empty ones.")
    matrix = _Matrix(source, options)
    if not options.layout and _looks_long(source):
        taken = f"The array is taken as a matrix of {len(source):,} users and {source.shape[1]} items"
        matrix.findings.append(f'{taken}. If its rows are (user, item, rating), pass layout="long".')
    levels, values = matrix.histogram[0], matrix.rows.values
    all_ones = levels.tolist() == [1] and values.max() == 1
    kind = options.kind or ("events" if all_ones else None)
    meaning = interpret(matrix.histogram, replace(options, kind=kind, zero="rating"))
    if meaning.guessed_counts:
        matrix.findings.append(counts_finding(values))
    if meaning.valid or meaning.unrated:
        strays = meaning.strays(values) | np.isin(values, meaning.unrated)
        matrix.leave_out(strays, "far off the scale", "; --strays keep overrides")
    elif meaning.kind != "ratings" and (levels <= 0).any():
        matrix.leave_out(values <= 0, "of 0 or less")
    rows = matrix.rows.with_values(np.ones(matrix.rows.size)) if kind == "events" and not all_ones else matrix.rows
    feedback = Interactions(rows, Scale.measure(meaning.kind, rows.values, like), axis=matrix.axis)
    users, items = (Ids(pl.Series(np.arange(count))) for count in (feedback.n_users, feedback.n_items))
    return Ratings(users, items, feedback, findings=tuple(matrix.findings), like=like)
