"""The rows of a store's log."""

import re
from hashlib import blake2b
from typing import Literal, NamedTuple

import numpy as np

from corate.arrays import Longs
from corate.data.ids import Ids
from corate.data.kinds import EventKind, Role

SPREADSHEET_NUMBER = re.compile(r"^(-?[0-9]+)\.0$")

# The kind of every row in data that has no kinds.
PURCHASE = EventKind("purchase", "goal")


class Change(NamedTuple):
    """`add` appends an event. `delete` removes a pair's earlier rows, and `set` puts one value in their place.

    The log also has rows with no item: an `erase`, a user's `facts` in the `context`, and the two of `folds`.
    """

    action: Literal["add", "set", "delete", "erase", "fold", "left"]
    user: str
    item: str
    time: int
    value: float | None = None
    event: str | None = None  # None is the data's own goal
    role: Role | Literal["shown"] | None = None
    basket: str | None = None
    # How much of this item the model already had for this user around this time; see `arrivals`.
    known: float = 0.0
    list_id: str | None = None  # the list that it was shown in, or came from
    position: int | None = None  # in that list, from 1
    revenue: float | None = None  # of the whole row
    context: str | None = None  # a JSON object of text cells


def user_key(identity: str, user: str) -> int:
    """Hash an id, differently in each store. It is all that is kept of an erased user. 7.0 is the same user as 7."""
    if user.endswith(".0") and SPREADSHEET_NUMBER.match(user):
        user = user[:-2]
    return int.from_bytes(blake2b((identity + user).encode(), digest_size=8).digest(), signed=True)


def user_keys(identity: str, users: Ids) -> Longs:
    """Return the key of each user who has an id."""
    return np.fromiter((user_key(identity, str(user)) for user in users.values), np.int64, users.named)


def event_key(identity: str, event_id: str) -> bytes:
    """An id may name its user, so only its hash is kept."""
    return blake2b((identity + event_id).encode(), digest_size=16).digest()
