"""Read ratings from what people have."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from corate.data.feedback import Feedback
from corate.data.ids import Ids, plain_integers
from corate.data.ratings import Ratings
from corate.data.scale import Scale
from corate.errors import CorateError
from corate.kernels.rows import Rows


def _table(source: Any) -> pl.DataFrame:
    if not isinstance(source, str | Path):
        return pl.DataFrame(source, orient="row") if isinstance(source, list) else pl.DataFrame(source)
    if not Path(source).is_file():
        raise CorateError(f"There is no file {source}.")
    if str(source).endswith(".parquet"):
        return pl.read_parquet(source)
    with open(source) as file:
        first = file.readline()
    separator, named = "\t" if "\t" in first else ",", first.lower().startswith(("user", "item", "movie"))
    frame = pl.read_csv(source, separator=separator, has_header=named, infer_schema=False)
    return pl.DataFrame([each if plain_integers(each).has_nulls() else each.cast(pl.Int64) for each in frame])


def read_catalog(source: Any, **options: Any) -> pl.DataFrame:
    frame = _table(source)
    return frame.rename({frame.columns[0]: "item"}).cast(pl.String)


def read_pairs(source: Any, **options: Any) -> pl.DataFrame:
    return _table(source).select(user=pl.nth(0), item=pl.nth(1))


def read_ids(source: Any, encoding: str | None = None) -> pl.Series:
    return pl.Series("item", Path(source).read_text(encoding).splitlines())


def read(source: Any, *, items: Any = None, kind: Any = None, like: float | None = None, **options: Any) -> Ratings:
    if isinstance(source, Ratings):
        ratings = source if like is None else source.with_like(like)
    elif isinstance(source, np.ndarray) or hasattr(source, "tocsr"):
        from scipy.sparse import csr_array

        matrix = csr_array(np.nan_to_num(source)) if isinstance(source, np.ndarray) else source
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        by_item = matrix.format == "csc"
        rows = Rows.of(matrix.indptr, matrix.indices, matrix.data, matrix.shape[0 if by_item else 1])
        scale = Scale.measure(kind or "ratings", rows.values, like)
        users, columns = (Ids(pl.Series(np.arange(size))) for size in matrix.shape)
        ratings = Ratings(users, columns, Feedback(rows, scale, axis="item" if by_item else "user"), like=like)
    else:
        frame = _table(source)[:, :4]
        frame.columns = ["user", "item", "rating", "time"][: frame.width]
        frame = frame.with_columns(pl.col("^rating$").cast(pl.Float32))
        ratings = Ratings.from_frame(frame, kind=kind or ("ratings" if frame.width > 2 else "events"), like=like)
    return ratings if items is None else ratings.with_catalog(read_catalog(items))
