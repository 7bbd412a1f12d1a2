"""Impressions: what each user was shown. They are kept apart from the events, so that none is ever a taste.

They are held as `Events` with a row for each user, by rising time. `values` has the position of each in its list, or
NaN, and each list is one of the `baskets`.
"""

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data.events import Events
from corate.data.ids import Ids
from corate.data.log import Log
from corate.kernels.rows import starts_of

# A site may give every list of one placement the same id, so a list ends after so many seconds with no row.
_LONGEST_PAUSE = 1800


def impressions_of(log: Log, height: int, width: int) -> Events | None:
    """Put rows that are all impressions in order. Those with no list's id make one list for each user and time."""
    size = len(log)
    if not size:
        return None
    times = np.zeros(size, np.int64) if log.seconds is None else np.floor(log.seconds).astype(np.int64)
    lists = np.full(size, -1, np.int32) if log.lists is None else log.lists
    positions = np.full(size, np.nan, np.float32) if log.positions is None else log.positions
    order = np.lexsort((lists, times, log.users))
    users, times, lists = log.users[order], times[order], lists[order]

    allowed_pauses = np.where(lists[1:] < 0, 0, _LONGEST_PAUSE)
    goes_on = (np.diff(users) == 0) & (np.diff(lists) == 0) & (np.diff(times) <= allowed_pauses)
    return Events(
        indptr=starts_of(np.bincount(users, minlength=height)),
        items=log.items[order].astype(np.int32),
        width=width,
        values=positions[order],
        times=None if log.seconds is None else times,
        baskets=np.cumsum(np.append(True, ~goes_on), dtype=np.int32),
    )


def no_impressions(height: int, width: int, has_times: bool) -> Events:
    """Return empty rows that have the columns of any others."""
    times = np.empty(0, np.int64) if has_times else None
    return Events.empty(height, width)._replace(
        values=np.empty(0, np.float32), times=times, baskets=np.empty(0, np.int32)
    )


def impressions_frame(users: Ids | pl.Series, items: Ids, impressions: Events) -> pl.DataFrame:
    """Return user, item, any time, list and position. `users` are the ids of the rows, with null for a guest."""
    owners = impressions.users()
    columns = {
        "user": users.take(owners) if isinstance(users, Ids) else users.gather(owners),
        "item": items.take(impressions.items),
    }
    if impressions.times is not None:
        columns["time"] = pl.Series(impressions.times)
    columns["list"] = pl.Series(np.cumsum(impressions.step_starts()))
    columns["position"] = pl.Series(impressions.values, nan_to_null=True)
    return pl.DataFrame(columns)


def renumbered(impressions: Events, users: np.ndarray, item_numbers: Ints, width: int) -> Events:
    """Keep some users' rows, and give the items other numbers. Those with -1 are left out."""
    some = impressions.take(users)
    some = some._replace(items=item_numbers[some.items], width=width)
    return some.keep(some.items >= 0)


def known_with(impressions: Events, events: Events, is_kept: Mask) -> Events | None:
    """Return the impressions that say nothing of the events that are not kept.

    A user who loses an event keeps those up to their last kept one, and other users those up to the last of all.
    """
    if events.times is None or impressions.times is None or not is_kept.any():
        return None
    users = events.users()
    limits = np.full(events.height, events.times[is_kept].max())
    limits[users[~is_kept]] = np.iinfo(np.int64).min
    np.maximum.at(limits, users[is_kept], events.times[is_kept])
    return impressions.keep(impressions.times <= limits.repeat(impressions.lengths))
