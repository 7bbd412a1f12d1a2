"""A tracker names each browser, and an account only once its visitor has logged in."""

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.ids import Ids
from corate.data.log import Log


def join_visitors(log: Log, accounts: Ids, visitors: Ids, visitor_of_row: Ints) -> Ids:
    """Give each row with no user the account that its visitor logs in to next, or else last did. Return the users.

    A visitor who never logs in is a user under their own id, or a guest if an account has that id too.
    """
    log.users = _nearest_accounts(log, visitor_of_row)
    rows = np.flatnonzero((log.users < 0) & (visitor_of_row >= 0))
    if not len(rows):
        return accounts
    anonymous = visitors.values.gather(np.unique(visitor_of_row[rows]))
    named = accounts.values
    if named.dtype != anonymous.dtype:
        named, anonymous = named.cast(pl.String), anonymous.cast(pl.String)
    users = Ids(pl.concat([named, anonymous]).unique().sort())
    user_of_account = np.append(users.find_all(accounts.values), np.int32(-1))
    is_taken = Ids(named.sort()).find_all(visitors.values) >= 0
    user_of_visitor = np.where(is_taken, np.int32(-1), users.find_all(visitors.values))
    log.users = user_of_account[log.users]
    log.users[rows] = user_of_visitor[visitor_of_row[rows]]
    if log.sessions is None:
        log.sessions = visitor_of_row  # which keeps such a guest's rows together
    return users


def _nearest_accounts(log: Log, visitor_of_row: Ints) -> Ints:
    rows = pl.DataFrame({"account": log.users, "visitor": visitor_of_row}).with_row_index("row")
    rows = rows.with_columns(time=0 if log.seconds is None else pl.Series(log.seconds))
    nearest = pl.col("account").replace(-1, None).backward_fill().forward_fill().fill_null(-1)
    of_visitor = nearest.over("visitor", order_by=["time", "row"])
    accounts = rows.select(pl.when(pl.col("visitor") >= 0).then(of_visitor).otherwise("account"))
    return accounts.to_series().to_numpy(writable=True)
