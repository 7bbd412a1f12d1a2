"""What the service needs of an export, beyond its events, to recognise the posted events in it."""

import numpy as np
import polars as pl

from corate.data.kinds import find_kind, role_of
from corate.reading.infer import names
from corate.reading.parse import dates
from corate.reading.rows.cleaning import CleaningRules
from corate.reading.rows.entries import Entries
from corate.reading.table import Table

_ENDS_IN_A_ZONE = r"(?i):\d\d(\.\d+)?( ?[AP]M)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$"


def has_zoned_times(table: Table, columns: dict[str, int]) -> bool:
    """Say whether the times name their zone or count from the epoch. Any others may be local times."""
    if "time" not in columns or "clock" in columns:
        return False
    sample = table.sample[columns["time"]].drop_nulls()
    if not (sample.dtype == pl.String or sample.dtype.is_numeric()):
        return columns["time"] in table.zoned_columns
    texts = sample.cast(pl.String).str.strip_chars()
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()
    seconds = dates.from_numbers(numbers, "date")
    is_epoch = np.isclose(numbers[:, None], seconds[:, None] * [1, 1e3, 1e6, 1e9]).any(axis=1)
    zoned = is_epoch | texts.str.contains(_ENDS_IN_A_ZONE).to_numpy()
    return 2 * int(zoned.sum()) > len(zoned)


def cancelled_rows(
    table: Table, columns: dict[str, int], entries: Entries, rules: CleaningRules
) -> pl.DataFrame | None:
    """Return the rows of orders that came to nothing, which cleaning is about to leave out; see `Ratings.cancelled`."""
    log = entries.log
    has_statuses = "event" in columns and bool(table.names) and names.is_status(table.names[columns["event"]])

    def is_cancelled(name: str) -> bool:
        if not name or name in rules.shown or find_kind(rules.vocabulary, name) >= 0:
            return False
        return has_statuses or role_of(name) == "ignore"

    cancelled = np.array([is_cancelled(name) for name in entries.kind_names])
    if log.kinds is None or not cancelled.any():
        return None
    rows = np.flatnonzero(cancelled[log.kinds] & (log.items >= 0))

    def ids_at(values: pl.Series, numbers: np.ndarray) -> pl.Series:
        return values.gather(pl.Series(numbers[rows]).replace(-1, None)).cast(pl.String)

    users = ids_at(entries.users.values, log.users).replace([str(guest) for guest in rules.guest_ids], None)
    amounts = np.ones(len(rows)) if log.values is None else np.nan_to_num(np.abs(log.values[rows]), nan=1)
    seconds = np.full(len(rows), np.nan) if log.seconds is None else log.seconds[rows]
    baskets = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    if entries.baskets is not None and log.baskets is not None:
        baskets = ids_at(entries.baskets.values, log.baskets)
    return pl.DataFrame(
        {
            "user": users,
            "item": ids_at(entries.items.values, log.items),
            "amount": pl.Series(amounts, dtype=pl.Float32),
            "time": pl.Series(seconds).cast(pl.Int64, strict=False),
            "basket": baskets,
        }
    )
