"""Titles that stand in the log itself."""

import polars as pl

from corate.data.ids import Ids, as_ids

_AGREEING = 0.7  # of the rows that repeat an item


def count_titles(items: pl.Series, titles: pl.Series) -> pl.DataFrame:
    """Return how many rows have each item and title."""
    frame = pl.DataFrame({"item": as_ids(items), "title": as_ids(titles).cast(pl.String)})
    counts = frame.drop_nulls().filter(pl.col("title") != "").group_by("item", "title").len()
    return counts.cast({"item": pl.String, "len": pl.Int64})


def join_counts(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).group_by("item", "title").sum()


def titles_of(items: Ids, counts: pl.DataFrame) -> pl.DataFrame | None:
    """Return each item's commonest title, or None if titles change from row to row, as those of reviews do."""
    usual = counts.sort("len", "title", descending=[True, False]).unique("item", keep="first", maintain_order=True)
    repeats = int(counts["len"].sum()) - len(usual)  # the rows after each item's first
    agreeing = int(usual["len"].sum()) - len(usual)
    usual = usual.filter(items.find_all(usual["item"]) >= 0).drop("len")
    return usual if len(usual) and agreeing >= _AGREEING * repeats else None
