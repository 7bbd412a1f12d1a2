"""Answers as Polars frames, built only with calls that work in a forked process."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.ids import Ids
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.ranked import MODEL, SOURCES, RankedList

SOURCE_NAMES = pl.Series("source", SOURCES)


def frame_of(columns: list[pl.Series]) -> pl.DataFrame:
    return columns[0].to_frame().hstack(columns[1:], in_place=True)  # several times quicker than the constructor


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    first, *rest = frames
    if not rest:
        return first
    return frame_of([pl.concat([frame[name] for frame in (first, *rest)]) for name in first.columns])


@lru_cache(64)  # making a column takes as long as a tenth of a quick list
def ranks(count: int, offset: int = 0) -> pl.Series:
    return pl.Series("rank", np.arange(offset + 1, offset + count + 1).astype(np.int32))


def with_nulls(column: pl.Series, count: int) -> pl.Series:
    return pl.concat([column, pl.Series(column.name, [None] * count, column.dtype)])


def at(column: pl.Series, places: np.ndarray) -> pl.Series:
    """Return `column[places]`. Polars checks and converts an array of places, but takes its own type as it is."""
    return column[pl.Series(places.astype(np.uint32))]


def item_ids(pipeline: Pipeline) -> Ids:
    """Return the ids of the items that can be listed."""
    items = pipeline.items
    return items.ids if pipeline.n_items > len(items.rated) else items.rated


def named(pipeline: Pipeline, items: Ints, name: str = "item", title: str = "title") -> list[pl.Series]:
    """Return the id column of some items, and the title column if there are titles."""
    ids = item_ids(pipeline).take(items).alias(name)
    if pipeline.items.titles is None:
        return [ids]
    titles = at(pipeline.items.titles, items)
    return [ids, titles if title == "title" else titles.alias(title)]


def _ids_or_null(pipeline: Pipeline, items: Ints, name: str) -> pl.Series:
    ids = item_ids(pipeline).take(np.maximum(items, 0)).alias(name)
    missing = np.flatnonzero(items < 0)
    return ids.scatter(pl.Series(missing.astype(np.uint32)), None) if len(missing) else ids


def lists_table(pipeline: Pipeline, users: pl.Series, ranked: RankedList) -> pl.DataFrame:
    size = len(ranked.items)
    if ranked.height == 1 and size:
        owners, places = users.new_from_index(0, size), ranks(size, int(ranked.ranks[0]) - 1)
    else:
        owners, places = at(users, ranked.rows), pl.Series("rank", ranked.ranks)
    columns = [owners.alias("user"), places, *named(pipeline, ranked.items), pl.Series("score", ranked.scores)]
    if ranked.predicted is not None:
        columns.append(pl.Series("predicted", ranked.predicted))
    all_from_model = size > 0 and not np.count_nonzero(ranked.sources)
    columns.append(SOURCE_NAMES.new_from_index(MODEL, size) if all_from_model else at(SOURCE_NAMES, ranked.sources))
    if (reasons := ranked.reasons) is not None:
        columns.append(pl.Series("because", reasons.texts, pl.String))
        columns.append(pl.Series("because_kind", reasons.kinds, pl.String))
        columns.append(_ids_or_null(pipeline, reasons.items[:, 0], "because_item"))
        columns.append(_ids_or_null(pipeline, reasons.items[:, 1], "because_item2"))
    return frame_of(columns)
