"""Remember which posted events the source has had, so that they stay out when a later export drops their rows."""

import polars as pl

from corate.service.state.changes import user_key
from corate.service.state.store import BLANKS, Store

_PAGE = 5000  # rows that are read at once, or written while posts wait
_POST = ["sequence", "place"]
# `remaining` is the amount that no row has replaced. `buyer_key` is whom the source names, if that is another user.
_RETIRED = {"sequence": pl.Int64, "place": pl.Int32, "remaining": pl.Float32, "buyer_key": pl.Int64}
_UPDATE = """(sequence, place) DO UPDATE
    SET remaining = excluded.remaining, buyer_key = excluded.buyer_key, merged = excluded.merged"""


class Retirements:
    """What one fit finds. It is recorded only if that model goes into service, since its source may be a bad one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._new = pl.DataFrame(schema=_RETIRED | {"time": pl.Int64})

    def settle(self, posts: pl.DataFrame, waiting: pl.DataFrame, orders: pl.DataFrame) -> pl.DataFrame:
        """Take off the `waiting` posts what earlier sources had, and note what this one is the first to have.

        `posts` are all of them, each with its sequence and place. `orders` has the source's user and basket columns.
        """
        lacking = waiting.select("index", lacking="amount")
        posts = posts.join(lacking, on="index", how="left").join(self._recorded(), on=_POST, how="left")
        before = pl.col("remaining").fill_null(pl.col("amount"))
        posts = posts.with_columns(before=before, remaining=pl.min_horizontal(before, pl.col("lacking").fill_null(0)))

        retired = posts.filter(pl.col("remaining") < pl.col("amount"))
        retired = retired.join(self._buyers(retired, orders), on="index", how="left")
        buyer_key = pl.coalesce("named_key", "buyer_key")
        is_new = (pl.col("remaining") < pl.col("before")) | buyer_key.ne_missing(pl.col("buyer_key"))
        self._new = retired.filter(is_new).with_columns(buyer_key=buyer_key).select(self._new.columns)

        left = posts.filter(pl.col("remaining") > 0).select("index", "remaining")
        return waiting.join(left, on="index").with_columns(amount="remaining").drop("remaining")

    def _recorded(self) -> pl.DataFrame:
        page = f"""SELECT {", ".join(_RETIRED)} FROM corate_retired
            WHERE (sequence, place) > (?, ?) ORDER BY sequence, place LIMIT {_PAGE}"""
        parts, last = [pl.DataFrame(schema=_RETIRED)], (-1, -1)
        while rows := self._store.database.run(page, *last):
            parts.append(pl.DataFrame(rows, _RETIRED, orient="row"))
            last = rows[-1][:2]
        return pl.concat(parts)

    def _buyers(self, posts: pl.DataFrame, orders: pl.DataFrame) -> pl.DataFrame:
        """Return the `named_key` of each post whose basket the source gives to one other user."""
        orders = orders.join(posts, on="basket", how="semi").drop_nulls().unique()
        orders = orders.filter(pl.col("basket").is_unique()).rename({"user": "buyer"})
        moved = posts.join(orders, on="basket").filter(pl.col("buyer") != pl.col("user"))
        identity = self._store.identity
        keys = [user_key(identity, str(buyer)) for buyer in moved["buyer"]]
        return moved.select("index", named_key=pl.Series(keys, dtype=pl.Int64))

    def record(self, merged: int) -> None:
        """`merged` is the sequence up to which the model holds the store."""
        for part in self._new.drop("time").iter_slices(_PAGE):
            with self._store.writing() as (session, _):
                rows = [(*row, merged) for row in part.rows()]
                session.insert("corate_retired", (*_RETIRED, "merged"), rows, _UPDATE)
        self._erase_orders_of_erased_buyers()

    def _erase_orders_of_erased_buyers(self) -> None:
        """An erasure could not know of a visit's order that the source gave to its user only afterwards."""
        moved = self._new.drop_nulls("buyer_key")
        erasures = self._store.erasures(0) if len(moved) else {}
        erased = [
            (sequence, place)
            for sequence, place, key, time in moved.select(*_POST, "buyer_key", "time").iter_rows()
            if key in erasures and time <= erasures[key].until
        ]
        if erased:
            with self._store.writing("logged", "erased") as (session, _):
                for post in erased:
                    session.run(f"UPDATE corate_log SET {BLANKS} WHERE sequence = ? AND place = ?", *post)
                    session.run("DELETE FROM corate_retired WHERE sequence = ? AND place = ?", *post)


def reinstate(store: Store, merged: int) -> None:
    """After a rollback to a model that holds the store up to `merged`, forget what later sources had."""
    with store.writing() as (session, _):
        session.run("DELETE FROM corate_retired WHERE merged > ?", merged)
