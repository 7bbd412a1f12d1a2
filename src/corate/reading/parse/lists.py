"""The columns that say in which list an item was shown, and where. Odd cells are blanks, as only impressions count."""

import numpy as np
import polars as pl

from corate.arrays import Floats, Ints
from corate.data.ids import as_ids


def list_numbers(cells: pl.Series) -> Ints:
    """Return a number for each list's id, or -1 for a blank. It only tells one user's successive lists apart."""
    ids = as_ids(cells).cast(pl.String).fill_null("")
    numbers = (ids.hash() % 2**31).to_numpy().astype(np.int32)
    return np.where((ids == "").to_numpy(), np.int32(-1), numbers)


def positions(cells: pl.Series) -> Floats:
    """Return each position, or NaN."""
    numbers = as_ids(cells).cast(pl.Float32, strict=False).to_numpy()
    return np.where(np.isfinite(numbers) & (numbers >= 0), numbers, np.float32(np.nan))
