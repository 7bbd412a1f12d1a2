"""A data set: the matrix with its ids and titles."""

from dataclasses import dataclass

import polars as pl

from corate.data.feedback import Feedback
from corate.data.ids import Ids


@dataclass(frozen=True, eq=False)
class Ratings:
    """Who rated or bought what. `corate.read` makes one."""

    users: Ids
    items: Ids
    feedback: Feedback
    # Text columns `item`, `title` if there is one, and the rest of the items file. Row i describes
    # item number i; items that nobody has rated follow.
    catalog: pl.DataFrame | None = None
    # What reading dropped, changed or assumed, one sentence each.
    findings: tuple[str, ...] = ()
    # The liked level, if the user set one.
    like: float | None = None
