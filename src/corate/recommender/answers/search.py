"""The items that match typed text."""

import numpy as np
import polars as pl

from corate.arrays import Mask
from corate.data.ids import valid_text
from corate.progress import log
from corate.recommender.answers.tables import frame_of, named, ranks
from corate.recommender.catalog.filters import both
from corate.recommender.catalog.search import Matches
from corate.recommender.pipeline import Pipeline
from corate.recommender.request.query import Query


def matching_items(pipeline: Pipeline, text: str, query: Query, allowed: Mask | None) -> Matches:
    """Return every listable item that matches typed text, best first. Blank text gives the most popular."""
    if text.strip():
        matches = pipeline.catalog.search.find(text, pipeline.user_counts)
        if (by_id := pipeline.items.find(text)) >= len(pipeline.items.catalogued):
            matches = matches._replace(items=np.insert(matches.items, 0, by_id))  # the index has no later items
    else:
        matches = Matches(np.argsort(-pipeline.user_counts, kind="stable").astype(np.int32))
    numbers = matches.items[matches.items < pipeline.n_items]
    allowed = both(allowed, pipeline.rules.passing(query))
    return matches._replace(items=numbers if allowed is None else numbers[allowed[numbers]])


def search(pipeline: Pipeline, text: str, query: Query, allowed: Mask | None) -> pl.DataFrame:
    matches = matching_items(pipeline, valid_text(str(text)), query, allowed)
    if matches.searched_for:
        log.warning("Nothing matches %r as typed, so this is a search for %r.", text, matches.searched_for)
    found = matches.items[query.offset : query.offset + query.n]
    columns = [ranks(len(found), query.offset), *named(pipeline, found)]
    if (table := pipeline.items.table) is not None:
        columns += [table[name][found] for name in pipeline.items.columns if name != "rank"]
    return frame_of(columns)
