"""Recorded lists as impressions. They name their user only by a hash, so the id comes from the data or the log."""

from functools import cached_property

import numpy as np
import polars as pl

from corate.arrays import Longs
from corate.data.ids import Ids
from corate.service.results.lists import first_id_at
from corate.service.results.tables import DAY, SECOND, select_for
from corate.service.state.changes import user_keys
from corate.service.state.store import Store

_POSTED_USER = """SELECT column1, (SELECT user_id FROM corate_log WHERE user_key = column1 AND user_id IS NOT NULL
    LIMIT 1) FROM {wanted}"""
_LISTS = {"list": pl.String, "time": pl.Int64, "user_key": pl.Int64, "item": pl.String, "first_rank": pl.Int32}


class KeyedUsers:
    """Some users' ids, to be found by their keys."""

    def __init__(self, ids: pl.Series, store: Store) -> None:
        self._ids, self._store = ids, store

    @cached_property
    def _by_key(self) -> tuple[Longs, Longs]:
        keys = user_keys(self._store.identity, Ids(self._ids))
        order = np.argsort(keys)
        return keys[order], order

    def prepare(self) -> None:
        _ = self._by_key

    def ids_of(self, keys: list[int]) -> dict[int, str]:
        if not keys or self._ids.is_empty():
            return {}
        known, order = self._by_key
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        places = places[known[places] == keys]
        return dict(zip(known[places].tolist(), self._ids.gather(order[places]).cast(pl.String), strict=True))


def stand_in(user_key: int) -> str:
    """Name a user who has been shown lists, and of whom nothing else is known. No posted id holds a NUL."""
    return f"\0{user_key}"


def recorded_impressions(store: Store, users: KeyedUsers, after: int, until: int, most: int) -> pl.DataFrame:
    """Return the rows of the latest `most` lists between two sequences, and whether each user `is_known`."""
    rows = store.database.run(
        f"""SELECT id, time, user_key, items, first_rank FROM corate_lists
        WHERE id >= ? AND id < ? AND user_key IS NOT NULL ORDER BY id DESC LIMIT {most}""",
        first_id_at(after + 1),
        first_id_at(until + 1),
    )
    lists = pl.DataFrame([(list_id.hex(), *rest) for list_id, *rest in reversed(rows)], _LISTS, orient="row")
    keys = lists["user_key"].to_list()
    id_of = users.ids_of(keys)
    id_of |= dict(select_for(store.database, _POSTED_USER, [(key,) for key in set(keys) - id_of.keys()]))
    lists = lists.with_columns(
        user=pl.Series([id_of[key] or stand_in(key) for key in keys], dtype=pl.String),
        is_known=pl.Series([id_of[key] is not None for key in keys], dtype=pl.Boolean),
        item=pl.col("item").str.json_decode(pl.List(pl.String)),
    )
    lists = lists.filter(pl.col("item").list.len() > 0)
    last_rank = pl.col("first_rank") + pl.col("item").list.len()
    lists = lists.with_columns(position=pl.int_ranges("first_rank", last_rank, dtype=pl.Int32))
    shown = lists.explode("item", "position", empty_as_null=False)
    return shown.select("user", "item", pl.col("time") // SECOND, "list", "position", "is_known")


def is_of_recorded_list() -> pl.Expr:
    """Mark the posted rows that name a recorded list. Its id starts with its time, which tells it from a site's own."""
    listed = pl.col("list").str.extract(r"^([0-9a-f]{14})[0-9a-f]{10}$").str.to_integer(base=16)
    return ((listed - pl.col("time") * SECOND).abs() < 7 * DAY).fill_null(False)
