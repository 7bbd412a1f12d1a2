"""The items that a question leaves out: for everyone, and for each user."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.ids import Ids, id_text
from corate.data.interactions import pair_keys, rows_of_keys
from corate.errors import CorateError
from corate.forks import polars_works
from corate.kernels.rows import Rows
from corate.reading.reader import read_pairs
from corate.recommender.catalog.lookup import Catalog
from corate.recommender.request.checks import as_list


def _is_for_each_user(exclude: Any) -> bool:
    if isinstance(exclude, Mapping):
        return True
    columns = getattr(exclude, "columns", ())
    return "user" in columns and "item" in columns


def _places(wanted: pl.Series, ids: pl.Series) -> Ints:
    """Return the place of each wanted user among `ids`, or -1."""
    order = ids.arg_sort(nulls_last=True).to_numpy()
    found = Ids(ids[order]).find_all(wanted)
    return np.append(order.astype(np.int32), np.int32(-1))[found]


def _of_mapping(given: Mapping[Any, Any], ids: pl.Series) -> tuple[Ints, list[Any]]:
    place_of = {id_text(user): place for place, user in enumerate(ids.to_list()) if user is not None}
    places, items = [], []
    for user, unwanted in given.items():
        if (place := place_of.get(id_text(user))) is not None:
            own = as_list(unwanted)
            places += [place] * len(own)
            items += own
    return np.array(places, np.int32), items


def _of_table(source: Any, ids: pl.Series) -> tuple[Ints, Any]:
    if isinstance(source, pl.DataFrame) and _is_for_each_user(source):
        if not polars_works():
            return _of_mapping(_as_mapping(source), ids)
        pairs = source
    else:
        pairs = read_pairs(source)
    places = _places(pairs["user"], ids)
    return places[places >= 0], pairs["item"].filter(places >= 0)


def _as_mapping(pairs: pl.DataFrame) -> dict[Any, list[Any]]:
    items_of: dict[Any, list[Any]] = {}
    for user, item in zip(pairs["user"], pairs["item"], strict=True):
        items_of.setdefault(user, []).append(item)
    return items_of


class Exclusions(NamedTuple):
    for_all: Any  # ids or titles
    for_each: Any  # {user: items}, or a table of users and items

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Exclusions":
        exclude, pairs = options.get("exclude"), options.get("exclude_pairs")
        if exclude is None or not _is_for_each_user(exclude):
            return Exclusions(exclude, pairs)
        if pairs is not None:
            raise CorateError("exclude and exclude_pairs both name users. Give all the pairs in one of them.")
        return Exclusions(None, exclude)

    def rows(self, ids: pl.Series, catalog: Catalog, n_items: int) -> Rows | None:
        """Return each of some users' own exclusions. Those of other users are passed over."""
        if self.for_each is None:
            return None
        read = _of_mapping if isinstance(self.for_each, Mapping) else _of_table
        places, items = read(self.for_each, ids)
        numbers = catalog.find_listed(items, "the exclusions")
        keys = np.unique(pair_keys(places, numbers)[numbers >= 0])
        return rows_of_keys(keys, np.ones(len(keys), np.float32), len(ids), n_items)
