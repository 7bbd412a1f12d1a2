"""The rows of a history, a cart or a set of ratings, as people write them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from corate.data.ids import id_text
from corate.errors import CorateError, unknown
from corate.recommender.request.checks import as_list
from corate.wording import shown

_FIELDS = ("item", "rating", "count", "event", "time", "basket")


class Row(NamedTuple):
    item: Any
    value: Any = None
    event: Any = None
    time: Any = None
    basket: Any = None


def _row(entry: Any) -> Row:
    if isinstance(entry, tuple | list) and 1 < len(entry) <= len(Row._fields):
        return Row(*entry)
    if not isinstance(entry, Mapping):
        return Row(entry)
    for key in entry.keys() - {*_FIELDS, "user", "id"}:
        raise unknown("field of a history", key, _FIELDS)
    if "item" not in entry:
        raise CorateError(f"Each row of a history needs an item, and {shown(entry)} has none.")
    given = {key: value for key, value in entry.items() if value == value}  # pandas leaves NaN in a blank cell
    value = given.get("count") if given.get("rating") is None else given["rating"]
    return Row(entry["item"], value, given.get("event"), given.get("time"), given.get("basket"))


def rows_of(given: Any, by_index: bool = False) -> list[Row]:
    """Read items, tuples of (item, rating, event, time), {item: rating}, dicts with an item, or a table of those.

    A pandas Series holds items, or with `by_index` is like a dict.
    """
    if isinstance(given, pl.DataFrame):
        given = given.to_dicts()
    elif hasattr(given, "columns") and hasattr(given, "to_dict"):
        given = given.to_dict("records")
    elif isinstance(given, Mapping) and "item" in given and given.keys() <= set(_FIELDS):
        given = [given]
    elif isinstance(given, Mapping) or (by_index and hasattr(given, "items")):
        given = given.items()
    return [_row(entry) for entry in as_list(given)]


def in_steps(rows: list[Row]) -> list[list[Row]]:
    """Group rows into steps: a basket, or a row that has none. A basket stands where its first row does."""
    steps: dict[int | str, list[Row]] = {}
    for place, row in enumerate(rows):
        steps.setdefault(place if row.basket is None else id_text(row.basket), []).append(row)
    return list(steps.values())
