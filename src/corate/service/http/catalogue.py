"""The answers that describe the data: items, a user's history, and the whole."""

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.items import AVAILABLE, column_type
from corate.recommender import History, Query, Recommender
from corate.recommender.answers.search import matching_items
from corate.recommender.request.options import RELATIONS
from corate.service.http import asking
from corate.service.http.answers import Answer, as_json
from corate.service.http.responses import TOTAL, Info
from corate.service.http.schemas import HistoryQuery, ItemsQuery
from corate.service.state.overlay import View

_MOST_MENUS, _MOST_IN_A_MENU = 20, 400
_SOME_USERS = 8


def _labelled(recommender: Recommender, numbers: Ints) -> dict[str, pl.Series]:
    items = recommender.items
    return {"item": items.ids.take(numbers)} | ({} if items.titles is None else {"title": items.titles[numbers]})


def items(view: View, asked: ItemsQuery) -> Answer:
    recommender = view.recommender
    if asked.item:
        numbers = recommender.items.find_all(pl.Series(asked.item))
        numbers = numbers[numbers >= 0]
        total = len(numbers)
    else:
        query = Query.of(where=asking.rules(asked.where))
        matches = matching_items(view.pipeline, asked.q, query, asking.allowed(view.pipeline, asked))
        numbers, total = matches[asked.offset : asked.offset + asked.n], len(matches)
    found = pl.DataFrame(_labelled(recommender, numbers))
    if recommender.ratings.feedback.has_histories:
        found = found.with_columns(users=view.pipeline.user_counts[numbers].astype(np.int64))
    if (table := recommender.items.table) is not None and (columns := recommender.items.columns):
        found = found.with_columns(table[numbers, columns].to_struct("facts"))
    return Answer(as_json(found), {TOTAL: str(total)})


def entries(view: View, history: History, asked: HistoryQuery) -> Answer:
    """List a user's items, the highest value first, and among equals the latest."""
    times = None if history.events is None else history.events.latest_times()
    order = np.lexsort((np.zeros(len(history.items)) if times is None else -times, -history.values))
    order = order[asked.offset : asked.offset + asked.n]
    columns = {"user": pl.Series([asked.user] * len(order), dtype=pl.String)}
    columns |= _labelled(view.recommender, history.items[order])
    columns["rating"] = pl.Series(history.values[order]).fill_nan(None)
    return Answer(as_json(pl.DataFrame(columns)), {TOTAL: str(len(history.items))})


def _menus(recommender: Recommender) -> dict[str, list[str]]:
    """Return the values of the columns that have few."""
    items, menus = recommender.items, {}
    for name in items.columns[:_MOST_MENUS]:
        assert items.table is not None
        if name.casefold() != AVAILABLE and column_type(items.table[name]) not in ("text", "vector"):
            values = items.attribute(name).values
            if 1 < len(values) <= _MOST_IN_A_MENU:
                menus[name] = sorted(values, key=str.casefold)
    return menus


def info(view: View) -> Info:
    recommender = view.recommender
    ratings, data = recommender.ratings, recommender.ratings.feedback
    first_users = ratings.users.values.head(min(_SOME_USERS, ratings.users.named)).cast(pl.String)
    return Info(
        model=str(recommender.model),
        kind=data.scale.kind,
        ratings=len(ratings) if data.has_histories else None,
        events=(data.events or data).size if data.has_histories else None,
        users=len(ratings.users) if data.has_histories else None,
        items=len(ratings.items),
        low=data.scale.ends[0],
        high=data.scale.ends[1],
        baskets=data.shape.baskets,
        event_kinds=[kind.name for kind in data.shape.vocabulary],
        modes=list(recommender.modes),
        relations=[relation for relation in RELATIONS if relation in recommender.relations],
        columns=recommender.items.columns,
        filters=view.cached(_menus),
        some_users=[user for user in first_users if user not in view.erased],
    )
