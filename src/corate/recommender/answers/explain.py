"""An item's score for one person, split into terms."""

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.interactions import Profiles
from corate.recommender.answers.tables import frame_of, named, with_nulls
from corate.recommender.catalog.variants import Variants
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.newcomers import Newcomers
from corate.recommender.request.query import Query


def _as_had(variants: Variants, profile: Profiles, leads: Ints) -> Ints:
    had = variants.had(profile)
    variant_of = dict(zip(variants.leads(had).tolist(), had.tolist(), strict=True))
    return np.array([variant_of.get(lead, lead) for lead in leads.tolist()], np.int32)


def explain(pipeline: Pipeline, profile: Profiles, item: int, query: Query) -> pl.DataFrame:
    own, profile = profile, pipeline.pooled(profile)
    scorer = pipeline.models.scorer(query.mode, query.include_seen)
    if not scorer.known_entries(profile.rows).size and not pipeline.fitted.ranks_newcomers:
        scorer = pipeline.models.for_anyone
    profile = pipeline.as_asked(profile, query)
    newcomers = Newcomers.among(profile, pipeline.models, query.mode)
    terms = (newcomers or scorer).terms(profile, np.zeros(1, np.int32), pipeline.leads(np.array([item], np.int32)))
    parts = terms.contributions.keep(terms.contributions.values != 0)
    order = np.lexsort((parts.indices, -parts.values))
    if terms.axis == "item":
        items = parts.indices[order]
        if pipeline.variants is not None:
            items = _as_had(pipeline.variants, own, items)
        columns = named(pipeline, items, "id")
    else:
        columns = [pipeline.ratings.users.take(parts.indices[order]).alias("id")]
        if pipeline.items.titles is not None:
            columns.append(pl.Series("title", [None] * len(order), pl.String))
    kinds = pl.Series("kind", [terms.axis] * len(order) + ["offset"])
    shares = pl.Series("contribution", np.append(parts.values[order], terms.offset))
    return frame_of([kinds, *(with_nulls(column, 1) for column in columns), shares])
