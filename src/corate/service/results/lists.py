"""A list that was shown, and its id."""

import re
import secrets
import time
from typing import NamedTuple

from corate.service.results.tables import DAY

_TIME_BYTES, _TAG_BYTES = 7, 5
_ID = re.compile(f"[0-9a-f]{{{2 * (_TIME_BYTES + _TAG_BYTES)}}}")


class ShownList(NamedTuple):
    """A row of `corate_lists`."""

    id: bytes
    time: int
    user_key: int | None
    placement: str
    items: str  # their ids in order, as JSON
    first_rank: int
    model: int  # its generation
    experiment: str | None = None
    arm: str | None = None
    watched: str | None = None  # the item in the row that exploration uses
    trial: str | None = None  # the trial for which that row counts


class ListIds:
    """An id is a list's time and a random tag of its worker, so ids sort by time and need no trip to the store."""

    def __init__(self) -> None:
        self._tag = secrets.token_bytes(_TAG_BYTES)
        self._last = 0

    def next(self) -> tuple[bytes, int]:
        """Return a new id, and its time."""
        self._last = max(now(), self._last + 1)
        return first_id_at(self._last) + self._tag, self._last


def now() -> int:
    return time.time_ns() // 1000


def first_id_at(moment: int) -> bytes:
    return moment.to_bytes(_TIME_BYTES)


def read_id(text: str | None) -> bytes | None:
    """Return None for a site's own name for a list."""
    return bytes.fromhex(text) if text and _ID.fullmatch(text) else None


def time_of(list_id: bytes) -> int:
    return int.from_bytes(list_id[:_TIME_BYTES])


def day_of(list_id: bytes) -> int:
    """Return the day in UTC, counted from 1970."""
    return time_of(list_id) // DAY
