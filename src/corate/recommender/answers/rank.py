"""Given candidates in the order that a list would have them."""

from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.ids import id_text, typed_like
from corate.data.interactions import Profiles
from corate.kernels.rows import Rows
from corate.recommender.answers.tables import SOURCE_NAMES, at, frame_of, named, ranks, with_nulls
from corate.recommender.catalog.variants import Variants
from corate.recommender.histories.people import text_ids
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.ranked import RankedList
from corate.recommender.request.checks import as_list
from corate.recommender.request.query import Query
from corate.recommender.request.request import Request


def _titles_by_id(pipeline: Pipeline, unscored: list[Any]) -> dict[str, str | None]:
    """An item that only the catalogue knows still has its id and title."""
    titles = {}
    for item in unscored:
        if (number := pipeline.catalog.find(item)) >= 0:
            titles[pipeline.items.id_text(number)] = pipeline.items.title(number)
        else:
            titles[id_text(item)] = None
    return titles


def _with_every_variant(variants: Variants, profile: Profiles, ranked: RankedList, candidates: Ints) -> RankedList:
    """A list holds one variant of a product. The others follow it with the same score."""
    leads = variants.leads(ranked.items)
    by_lead = np.argsort(leads)
    places = by_lead[np.searchsorted(leads[by_lead], variants.leads(candidates))]
    order = variants.preference_order(profile, np.zeros(len(candidates), np.int32), candidates, places)
    places = places[order]
    return ranked._replace(items=candidates[order], scores=ranked.scores[places], sources=ranked.sources[places])


def rank(pipeline: Pipeline, profile: Profiles, items: Any, query: Query) -> pl.DataFrame:
    given = as_list(items)
    numbers = pipeline.catalog.find_listed(given, "the candidates", "Gave no score to")
    known = np.unique(numbers[numbers >= 0])
    candidates = Rows.of([0, len(known)], known, np.ones(len(known)), pipeline.n_items)
    ranked = pipeline.ranked(Request(profile, query._replace(n=max(len(known), 1)), candidates=candidates))
    if pipeline.variants is not None:
        ranked = _with_every_variant(pipeline.variants, profile, ranked, known)

    unscored = _titles_by_id(pipeline, [item for item, number in zip(given, numbers, strict=True) if number < 0])
    ids, *titles = named(pipeline, ranked.items)
    unscored_ids = typed_like(text_ids(list(unscored)), ids).alias("item")
    columns = [pl.concat([ids.cast(unscored_ids.dtype), unscored_ids])]
    if titles:
        columns.append(pl.concat([titles[0], pl.Series("title", list(unscored.values()), pl.String)]))
    columns.append(with_nulls(pl.Series("score", ranked.scores), len(unscored)))
    unknown = pl.Series("source", ["unknown"] * len(unscored), pl.String)
    columns.append(pl.concat([at(SOURCE_NAMES, ranked.sources), unknown]))
    if (available := pipeline.items.available) is not None:
        listed = [*ranked.items.tolist(), *map(pipeline.items.find, unscored)]
        is_sold_out = [item >= 0 and not available[item] for item in listed]
        order = np.argsort(is_sold_out, kind="stable")
        columns = [at(column, order) for column in columns]
    return frame_of([ranks(len(columns[0])), *columns])
