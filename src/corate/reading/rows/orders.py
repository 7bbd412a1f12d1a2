"""What the rows of one order or visit say about each other."""

from collections import Counter

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data.events import Events
from corate.data.kinds import role_of
from corate.data.log import Log
from corate.reading.infer import names
from corate.reading.options import Options

REVERSALS = ("status", "returned", "cancelled")  # roles of columns that may undo an order
_NO = ("0", "0.0", "n", "no", "false")
_BETWEEN_LINES = 10  # the most seconds from one line of an order to the next


def with_reversals(cells: dict[str, pl.Series], options: Options) -> pl.Series:
    """Return each row's status, replaced by another column's if only that tells of a return or a cancellation."""

    def undoes(kinds: pl.Series) -> pl.Series:
        found = [each for each in kinds.unique().drop_nulls() if role_of(each, options.events) in ("against", "ignore")]
        return kinds.is_in(found).fill_null(False)

    texts = {role: cells[role].cast(pl.String).str.strip_chars() for role in ("event", *REVERSALS) if role in cells}
    kinds = texts.pop("event") if "event" in texts else pl.repeat("purchase", len(cells["item"]), eager=True)
    for role, other in texts.items():
        if role == "status":
            marked = undoes(other)
        else:
            marked = ~other.str.to_lowercase().is_in([*names.MISSING, *_NO]).fill_null(True)
            other = pl.repeat(role, len(other), eager=True)
        kinds = other.zip_with(marked & ~undoes(kinds), kinds)
    return kinds


def complete_orders(log: Log, kind_names: list[str]) -> None:
    """An order's customer, time and status, given on one of its lines, cover the others. So does a visit's user."""
    if log.baskets is not None:
        _fill_from_group(log.users, log.users < 0, log.baskets)
        if log.seconds is not None:
            _fill_from_group(log.seconds, np.isnan(log.seconds), log.baskets, must_agree=False)
        if log.kinds is not None and "" in kind_names:
            _fill_from_group(log.kinds, log.kinds == kind_names.index(""), log.baskets)
    if log.sessions is not None:
        _fill_from_group(log.users, log.users < 0, log.sessions)


def _fill_from_group(column: np.ndarray, blank: Mask, groups: Ints, must_agree: bool = True) -> None:
    """Fill each blank cell from the first row of its group that has one, if the column is a fact about groups."""
    if not blank.any():
        return
    donors = np.full(max(groups.max(), 0) + 2, -1)  # the last is for the rows of no group
    filled = np.flatnonzero(~blank & (groups >= 0))[::-1]
    donors[groups[filled]] = filled
    disagreeing = np.count_nonzero(column[filled] != column[donors[groups[filled]]])
    if not must_agree or disagreeing <= 0.1 * len(filled):
        rows = np.flatnonzero(blank & (donors[groups] >= 0))
        column[rows] = column[donors[groups[rows]]]


def count_checkouts(log: Log, kind_names: list[str]) -> Counter[str]:
    """In a log of visits, count the `purchases`, and those that come `together` with the one before."""
    if log.sessions is None or log.kinds is None or log.seconds is None:
        return Counter()
    rows = np.flatnonzero(np.array(list(map(names.is_purchase, kind_names)))[log.kinds])
    rows = rows[np.lexsort((log.seconds[rows], log.sessions[rows]))]
    same_visit = np.diff(log.sessions[rows]) == 0
    at_once = np.diff(log.seconds[rows]) <= _BETWEEN_LINES
    other_item = np.diff(log.items[rows]) != 0
    return Counter(purchases=len(rows), together=int(np.count_nonzero(same_visit & at_once & other_item)))


def with_checkouts(events: Events) -> Events:
    """Make a basket of the purchases that come together, and a step of each other event."""
    if events.kinds is None or events.times is None:
        return events
    bought = np.array([names.is_purchase(kind.name) for kind in events.vocabulary])[events.kinds]
    same_user = np.diff(events.users()) == 0
    at_once = np.diff(events.times) <= _BETWEEN_LINES
    starts = np.ones(events.size, bool)
    starts[1:] = ~(bought[1:] & bought[:-1] & same_user & at_once)
    return events._replace(baskets=np.cumsum(starts, dtype=np.int32))
