"""Small, made-up data sets, so that everything can be tried with no download."""

from collections.abc import Callable

import polars as pl

from corate.demo.films import VIEWERS, tables
from corate.demo.shop import SHOPPERS, shop_tables

# By source name: each gives its events and its items.
SOURCES: dict[str, Callable[[], tuple[pl.DataFrame, pl.DataFrame]]] = {"demo": tables, "demo-shop": shop_tables}

__all__ = ["SHOPPERS", "SOURCES", "VIEWERS", "shop_tables", "tables"]
