"""Read the events that came after a fit as the fitted log was read. A few rows are too few to guess from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from corate.data.events import Events
from corate.data.ratings import Ratings, people_frame
from corate.errors import CorateError, unknown
from corate.reading.formats.sources import locate
from corate.reading.infer.columns import find_columns
from corate.reading.infer.context import known_context
from corate.reading.infer.layout import as_sheet
from corate.reading.items.catalog import report
from corate.reading.options import Options
from corate.reading.reader import memory_errors, read
from corate.reading.rows.assemble import Assembly, NoEvents
from corate.reading.rows.orders import with_checkouts
from corate.reading.table import Table
from corate.reading.wide.matrix import is_matrix

_SETTLED = ("items", "users", "like", "kind", "times")  # the keywords of `read` that the fit has settled


def read_later(source: Any, fitted: Ratings, keywords: Mapping[str, Any]) -> pl.DataFrame:
    """Return the rows of `Ratings.to_events`, which may be none. `keywords` are those of `read`.

    `person` numbers the users and the guests, and any `basket_id` is the source's id of each basket.
    Impressions are rows too, with any `list` and `position`.
    """
    options = _options(fitted, keywords)
    with memory_errors():
        if isinstance(source, Ratings) or (is_matrix(source) and not options.columns and options.layout != "long"):
            return _of_ratings(source, fitted, options)
        table = locate(source, options).table
        if not table.sample or not len(table.sample[0]):
            return pl.DataFrame()
        return _of_table(table, fitted, options)


def _options(fitted: Ratings, keywords: Mapping[str, Any]) -> Options:
    known = [name for name in read.__kwdefaults__ or () if name not in _SETTLED]
    for name in keywords:
        if name not in known:
            raise unknown("keyword", name, known)
    # A rating off the fitted scale is refused later, so none is dropped for being off this table's.
    options = Options.of(**{"strays": "keep", **dict(fitted.read_as.options), **keywords})
    roles = (*options.events, *fitted.event_roles, *fitted.feedback.shape.vocabulary)
    return replace(options, events=roles, unit=fitted.feedback.scale.unit)


def _fitted_columns(table: Table, fitted: Ratings, given: dict[str, str]) -> dict[str, str]:
    """Return the fitted log's column for each role, where this table has it."""
    names = table.header or [str(number + 1) for number in range(len(table.sample))]
    usable = {*names, "none"} - {name for name in given.values() if name != "none"}
    columns = {role: name for role, name in fitted.read_as.columns if name in usable}
    return columns if fitted.feedback.shape.baskets else columns | {"basket": "none"}


def _of_table(table: Table, fitted: Ratings, options: Options) -> pl.DataFrame:
    kind = fitted.feedback.scale.kind
    columns = _fitted_columns(table, fitted, options.columns)
    is_long = {"user", "item"} <= columns.keys() and options.layout is None
    if not is_long and (sheet := as_sheet(table, options)):
        table, options = sheet, replace(options, zero="rating")
        roles = {"user": 0, "item": 1} | ({} if kind == "events" else {"rating": 2})
    else:
        options = replace(options, columns=columns | options.columns, kind="events" if kind == "events" else None)
        options = replace(options, context=known_context(table, fitted.facts))
        roles = find_columns(table, options)
    if kind == "ratings" and not roles.keys() & {"rating", "event"}:
        raise CorateError(
            f"The model was fitted on ratings, and {table.name} has none. If it has, name their column: "
            'columns="rating=NAME".'
        )
    try:
        work = Assembly(table, roles, replace(options, kind=kind if "rating" in roles else "events"))
        frame, events = work.frame()
    except NoEvents as nothing:
        report([str(nothing)])
        return pl.DataFrame()
    report([f"{table.name}: {finding}" for finding in work.findings])
    if "session" in roles and events.baskets is None and fitted.feedback.shape.baskets:
        events = with_checkouts(events)
    baskets = work.entries.baskets
    return _with_basket_ids(frame, events, None if baskets is None else baskets.values)


def _of_ratings(source: Any, fitted: Ratings, options: Options) -> pl.DataFrame:
    kind = fitted.feedback.scale.kind
    ratings = read(source) if isinstance(source, Ratings) else read(source, kind=kind, layout=options.layout)
    data = ratings.with_histories().feedback
    if data.scale.kind != kind and kind != "events":
        raise CorateError(f"The model was fitted on {kind}, and this data holds {data.scale.kind}.")
    context = None if data.log.facts is None else ratings.facts.texts(data.log.facts)
    frame = people_frame(ratings.users, ratings.items, data.log, kind, data.impressions, "impression", context)
    return _with_basket_ids(frame, data.log, ratings.basket_ids)


def _with_basket_ids(frame: pl.DataFrame, events: Events, basket_ids: pl.Series | None) -> pl.DataFrame:
    if events.baskets is None or basket_ids is None:
        return frame
    with_blank = basket_ids.cast(pl.String).extend_constant(None, 1)  # rows with no basket have higher numbers
    numbers = np.full(len(frame), len(basket_ids))
    is_event = frame["basket"].is_not_null().to_numpy()
    numbers[is_event] = np.minimum(events.baskets, len(basket_ids))
    return frame.with_columns(basket_id=with_blank.gather(numbers))
