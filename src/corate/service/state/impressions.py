"""Posted impressions. They are no part of a user's tastes, so setting or deleting a rating leaves them as they are."""

import polars as pl

from corate.service.state.recorded import is_of_recorded_list
from corate.service.state.timing import Timing

COLUMNS = ("user", "item", "time", "list", "position")
_PAIR = ["user", "item"]


def split_impressions(changes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the changes that are not impressions, and those that are, less those that repeat a recorded list."""
    is_shown = pl.col("role").eq_missing("shown")
    return changes.filter(~is_shown), changes.filter(is_shown, ~is_of_recorded_list())


def not_exported(posted: pl.DataFrame, source: pl.DataFrame, timing: Timing) -> pl.DataFrame:
    """Return the posted impressions for which the source has none of the same user and item at about that time."""
    if timing.window is None or "time" not in source:
        return posted.join(source, on=_PAIR, how="anti")
    exported = source.select(*_PAIR, exported="time").sort("exported")
    posted = posted.sort("time", maintain_order=True).join_asof(
        exported,
        left_on="time",
        right_on="exported",
        by=_PAIR,
        strategy="nearest",
        tolerance=timing.window,
        check_sortedness=False,
    )
    return posted.filter(pl.col("exported").is_null()).drop("exported")


def joined(source: pl.DataFrame | None, posted: pl.DataFrame, timing: Timing) -> pl.DataFrame | None:
    """Return one table for `Ratings.from_frame`, or None if it would be empty."""
    posted = posted.with_columns(
        time=timing.placed(posted["time"].to_numpy()),
        list=-pl.col("list").rank("dense").cast(pl.Int64),  # the source's lists have positive numbers
        position=pl.col("position").cast(pl.Float32),
    )
    if source is not None:
        posted = pl.concat([source, posted.select(source.columns)], how="vertical_relaxed")
    elif timing.latest is None:
        posted = posted.drop("time")
    return None if posted.is_empty() else posted
