"""From ratings and a spec to a recommender."""

from collections.abc import Mapping
from typing import Any, Never

import numpy as np

from corate.data.interactions import Grouping, Interactions
from corate.data.ratings import Ratings
from corate.data.variants import pooled
from corate.errors import unknown
from corate.models.base import Model, checked_seed
from corate.models.spec import expand
from corate.progress import log
from corate.reading.reader import Columns, read
from corate.recommender import Recommender
from corate.wording import counted, shown


def say_pooled(grouping: Grouping) -> None:
    items, products = counted(len(grouping.leads), "item"), counted(len(np.unique(grouping.leads)), "product")
    said = "By %s, the %s are variants of %s, and a list holds one of each; --columns group=none overrides."
    log.info(said, shown(grouping.column), items, products)


def _by_product(data: Ratings) -> Interactions:
    if (grouping := data.grouping()) is not None:
        say_pooled(grouping)
    return pooled(data.feedback, grouping)


def fit(
    ratings: Any,
    model: str | Model = "auto",
    *,
    seed: int = 0,
    lazy: bool = False,
    items: Any = None,
    users: Any = None,
    columns: Columns = None,
    events: str | Mapping[str, str] | None = None,
    kind: str | None = None,
    like: float | None = None,
    zero: str | None = None,
    strays: str | None = None,
    blank_ids: str | None = None,
    missing: str | float | None = None,
    layout: str | None = None,
    header: str | bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    query: str | None = None,
    times: bool = True,
    **misspelled: Never,
) -> Recommender:
    """Fit a model, given as a spec or an object, to any source that `corate.read` takes.

    Given a sweep, it picks the best setting on a validation split and refits on everything.
    A `lazy` fit learns each part when a question first needs it, so that unasked ones cost nothing.
    The keywords from `items` on are those of `corate.read`.
    """
    for key in misspelled:
        keywords = fit.__kwdefaults__ or {}
        raise unknown("keyword", key, [each for each in keywords if each.startswith(key)] or keywords)
    candidates, seed = expand(model), checked_seed(seed)
    data = read(
        ratings,
        items=items,
        users=users,
        columns=columns,
        events=events,
        kind=kind,
        like=like,
        zero=zero,
        strays=strays,
        blank_ids=blank_ids,
        missing=missing,
        layout=layout,
        header=header,
        separator=separator,
        decimal=decimal,
        dates=dates,
        encoding=encoding,
        sheet=sheet,
        query=query,
        times=times,
    ).with_histories()
    chosen = candidates[0]
    if len(candidates) > 1:
        from corate.evaluation import choose

        chosen = choose(data, candidates, seed=seed)
    recommender = Recommender(data, chosen.fit(_by_product(data), seed))
    if not lazy:
        recommender.fitted.prepare()
    return recommender
