"""The made-up data as files, with the column names that a film site, a shop and a news site might use."""

import os
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from corate.demo.films import tables
from corate.demo.news import news_tables
from corate.demo.shop import shop_tables
from corate.errors import CorateError

_ORDER_COLUMNS = {"basket": "order_id", "time": "time", "user": "customer_id", "item": "product_id", "event": "event"}


def _files() -> dict[str, pl.DataFrame]:
    (ratings, films), (events, products) = tables(), shop_tables()
    clicks, articles = news_tables(end=datetime.now(UTC))  # old news could show nothing of a live site
    return {
        "ratings.csv": ratings.rename({"user": "user_id", "item": "movie_id"}),
        "movies.csv": films.rename({"item": "movie_id"}),
        "orders.csv": events.select(list(_ORDER_COLUMNS)).rename(_ORDER_COLUMNS),
        "products.csv": products.rename({"item": "product_id"}),
        "clicks.csv": clicks.rename({"user": "reader_id", "item": "article_id"}),
        "articles.csv": articles.rename({"item": "article_id"}),
    }


def write_files(folder: Path) -> list[Path]:
    """Write all the files or none, and never over anything that is there."""
    files = {folder.expanduser() / name: table for name, table in _files().items()}
    for path in files:
        if os.path.lexists(path):
            raise CorateError(f"{path} already exists, so nothing was written. Choose another folder.")
    created: list[Path] = []
    try:
        folder.expanduser().mkdir(parents=True, exist_ok=True)
        for path, table in files.items():
            with path.open("xb") as file:
                created.append(path)
                file.write(table.write_csv(datetime_format="%Y-%m-%d %H:%M:%S").encode())
    except OSError as error:
        for path in created:
            path.unlink()
        cause = "a file of that name is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise CorateError(f"Cannot write into {folder}: {cause}.") from error
    return created
