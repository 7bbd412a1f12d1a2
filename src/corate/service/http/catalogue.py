"""The answers that describe the data: items, a user's history, and the whole."""

from urllib.parse import quote

import numpy as np
import polars as pl

from corate.arrays import Ints, Longs
from corate.data.events import FIRST_DATE
from corate.data.items import column_type
from corate.data.stock import is_about_stock
from corate.recommender import History, Query, Recommender
from corate.recommender.answers.search import matching_items
from corate.recommender.catalog.search import Matches
from corate.recommender.request.options import RELATIONS
from corate.service.http import asking
from corate.service.http.answers import Answer, as_json
from corate.service.http.responses import SEARCHED_FOR, TOTAL, Info
from corate.service.http.schemas import HistoryQuery, ItemsQuery
from corate.service.state.overlay import View

_MOST_MENUS, _MOST_IN_A_MENU = 20, 400
_SOME_USERS = 8
_SAMPLED_VALUES = 100_000
_LAST_DATE = 253_402_300_799  # the end of the year 9999


def _labelled(recommender: Recommender, numbers: Ints) -> dict[str, pl.Series]:
    items = recommender.items
    return {"item": items.ids.take(numbers)} | ({} if items.titles is None else {"title": items.titles[numbers]})


def _headers(total: int, searched_for: str | None) -> dict[str, str]:
    headers = {TOTAL: str(total)}
    if searched_for:
        headers[SEARCHED_FOR] = quote(searched_for, " ")
    return headers


def items(view: View, asked: ItemsQuery) -> Answer:
    recommender = view.recommender
    if asked.item:
        numbers = recommender.items.find_all(pl.Series(asked.item))
        numbers = numbers[numbers >= 0]
        matches = Matches(numbers)
    else:
        query = Query.of(where=asking.rules(asked.where))
        matches = matching_items(view.pipeline, asked.q, query, asking.allowed(view.pipeline, asked))
        numbers = matches.items[asked.offset : asked.offset + asked.n]
    found = pl.DataFrame(_labelled(recommender, numbers))
    if recommender.ratings.feedback.has_histories:
        found = found.with_columns(users=view.pipeline.user_counts[numbers].astype(np.int64))
    if (available := recommender.items.available) is not None:
        found = found.with_columns(available=available[numbers])
    if (table := recommender.items.table) is not None and (columns := recommender.items.columns):
        found = found.with_columns(table[numbers, columns].to_struct("facts"))
    return Answer(as_json(found), _headers(len(matches.items), matches.searched_for))


def _times_taken(history: History) -> Longs:
    """Count each item's events that are goals, such as purchases."""
    assert history.events is not None
    taken = history.events.items[history.events.has_role("goal")]
    return np.bincount(np.searchsorted(history.items, taken), minlength=len(history.items))


def _as_dates(times: Longs) -> pl.Series:
    dates = pl.Series(np.datetime_as_string(times.astype("datetime64[s]")), dtype=pl.String)
    return dates.scatter(np.flatnonzero((times < FIRST_DATE) | (times > _LAST_DATE)), None)


def entries(view: View, history: History, asked: HistoryQuery) -> Answer:
    """List a user's items in the order asked for. Among equals, the latest comes first."""
    pipeline, events = view.pipeline, history.events
    times = None if events is None else events.latest_times()
    has_counts = events is not None and pipeline.ratings.feedback.scale.kind != "ratings"
    counts = _times_taken(history) if has_counts else None
    first_key = {"value": history.values, "count": counts, "time": times}[asked.order]
    places = np.lexsort([-key for key in (history.values, times, first_key) if key is not None])

    searched_for = None
    if asked.q.strip():
        matches = pipeline.catalog.search.find(asked.q, pipeline.user_counts)
        places = places[np.isin(history.items[places], matches.items)]
        searched_for = matches.searched_for
    if asked.item is not None:
        places = places[history.items[places] == pipeline.catalog.find(asked.item)]
    headers = _headers(len(places), searched_for)

    places = places[asked.offset : asked.offset + asked.n]
    columns = {"user": pl.Series([asked.user] * len(places), dtype=pl.String)}
    columns |= _labelled(view.recommender, history.items[places])
    columns["rating"] = pl.Series(history.values[places]).fill_nan(None)
    if counts is not None:
        columns["count"] = pl.Series(counts[places])
    if times is not None and pipeline.times.kind == "dates":
        columns["last_time"] = _as_dates(times[places])
    return Answer(as_json(pl.DataFrame(columns)), headers)


def _has_whole_ratings(recommender: Recommender) -> bool:
    data = recommender.ratings.feedback
    values = data.by_user.values if data.has_histories else np.array(data.scale.ends)
    sample = values[:: len(values) // _SAMPLED_VALUES + 1]
    return not (sample % 1 > 0).any()


def _menus(recommender: Recommender) -> dict[str, list[str]]:
    """Return the values of the columns that have few."""
    items, menus = recommender.items, {}
    for name in items.columns[:_MOST_MENUS]:
        assert items.table is not None
        if not is_about_stock(name) and column_type(items.table[name]) not in ("text", "vector"):
            values = items.attribute(name).values
            if 1 < len(values) <= _MOST_IN_A_MENU:
                menus[name] = sorted(values, key=str.casefold)
    return menus


def info(view: View) -> Info:
    recommender = view.recommender
    ratings, data = recommender.ratings, recommender.ratings.feedback
    first_users = ratings.users.values.head(min(_SOME_USERS, ratings.users.named)).cast(pl.String)
    available = recommender.items.available
    return Info(
        model=str(recommender.model),
        kind=data.scale.kind,
        ratings=len(ratings) if data.has_histories else None,
        events=(data.events or data).size if data.has_histories else None,
        users=len(ratings.users) if data.has_histories else None,
        items=len(ratings.items),
        listable_items=recommender.n_items,
        unavailable_items=0 if available is None else int((~available[: recommender.n_items]).sum()),
        revision=f"{view.generation}-{view.state.items}",
        whole_ratings=view.cached(_has_whole_ratings),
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
