"""Predicted ratings for given users and items."""

from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.ids import typed_like
from corate.data.interactions import Profiles
from corate.errors import CorateError
from corate.forks import polars_works
from corate.progress import log
from corate.reading.reader import read_pairs
from corate.recommender.answers.tables import frame_of, item_ids
from corate.recommender.histories.people import People, text_ids
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.predictions import Pairs

_STAND_INS = {"newcomer": "what the model expects of any new item", "baseline": "the baseline's estimate"}


def _require_ratings(pipeline: Pipeline) -> None:
    if (kind := pipeline.ratings.feedback.scale.kind) != "ratings":
        raise CorateError(f"This data holds {kind}, not ratings, so there is no rating to predict. Use recommend.")


def _pairs(pipeline: Pipeline, profiles: Profiles, rows: Ints, items: Ints) -> Pairs:
    return pipeline.models.pairs(pipeline.pooled(profiles), rows, pipeline.leads(items))


def _predicted(pipeline: Pipeline, pairs: Pairs, items: Ints) -> list[pl.Series]:
    found = pairs.predict(pipeline.fitted)
    return [pl.Series("predicted", found.values), found.sources(pipeline.leads(items) >= len(pipeline.items.rated))]


def prediction(pipeline: Pipeline, who: People, item: Any) -> pl.DataFrame:
    _require_ratings(pipeline)
    items = np.array([pipeline.catalog.known(item)], np.int32)
    columns = _predicted(pipeline, _pairs(pipeline, who.profiles, np.zeros(1, np.int32), items), items)
    if items[0] >= 0:
        return frame_of([who.ids.alias("user"), item_ids(pipeline).take(items).alias("item"), *columns])
    number, known = pipeline.catalog.find(item), item_ids(pipeline).values
    name = typed_like(text_ids([item if number < 0 else pipeline.items.id_text(number)]), known)
    if number < 0 and name.dtype != known.dtype and pipeline.items.titles is not None:
        raise pipeline.catalog.missing(item)  # a mistyped title, since it cannot be an id
    source = columns[1][0]
    log.warning("Nobody has rated item %r, so this is %s.", item, _STAND_INS.get(source, f"the {source}"))
    return frame_of([who.ids.alias("user"), name.alias("item"), *columns])


def numbered_pairs(pipeline: Pipeline, users: pl.Series, items: Ints) -> Pairs:
    """Give each distinct user one profile. The unknown ones share an empty one."""
    places = pipeline.stored.find_all(users) + 1
    wanted = np.bincount(places) > 0
    distinct = np.flatnonzero(wanted).astype(np.int32) - 1
    rows = np.cumsum(wanted, dtype=np.int32)[places] - 1
    return _pairs(pipeline, pipeline.stored.profiles(distinct), rows, items)


def predict_pairs(pipeline: Pipeline, pairs: Any) -> pl.DataFrame:
    _require_ratings(pipeline)
    is_ready = isinstance(pairs, pl.DataFrame) and "user" in pairs and "item" in pairs
    table = pairs if is_ready and not polars_works() else read_pairs(pairs)  # reading is refused after a fork
    items = pipeline.catalog.find_all(table["item"])
    ids = [
        typed_like(table["user"], pipeline.ratings.users.values),
        typed_like(table["item"], item_ids(pipeline).values),
    ]
    return frame_of([*ids, *_predicted(pipeline, numbered_pairs(pipeline, table["user"], items), items)])
