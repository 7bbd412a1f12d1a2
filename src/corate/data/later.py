"""Events that came after a fit, as a model takes them in."""

from typing import NamedTuple

from corate.arrays import Ints, Mask
from corate.data.events import Events

# How many of a user's earlier events come with their later ones. They bound that user's weight.
EARLIER_EVENTS = 1000


class LaterEvents(NamedTuple):
    """A row for each user who has later events. Its width covers every item, also those first seen here."""

    users: Ints  # each row's number, which stays the same from one call to the next
    histories: Events  # the user's latest earlier events and the later ones, in order, with the log's columns
    is_later: Mask  # for each event
    # The same for impressions, unless these users have none. A user may have later impressions and no later event.
    impressions: Events | None = None
    is_later_impression: Mask | None = None
