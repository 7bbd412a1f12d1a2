"""How much more each item is chosen lately than over all time."""

from corate.arrays import Doubles
from corate.data.clock import start_of_latest
from corate.models.cooccurrence import sample_of
from corate.models.live.traffic import TrafficMeter, recent_users
from corate.models.shards import Shards

USUAL_TREND = 0.25
_RECENT_SHARE = 0.15
_TIMED_RATINGS = 200_000


def trends(shards: Shards, seed: int) -> Doubles | None:
    """Return (recent + 2) / (expected + 2) for each item, or None without a shared clock.

    Both count users. A user's weight in `recent` halves over the time that the latest 15% of the events took.
    """
    sample = sample_of(shards, _TIMED_RATINGS, seed)
    if sample.clock is None:
        return None
    half_life = sample.clock.now - start_of_latest(sample.log, _RECENT_SHARE)
    if half_life <= 0:
        return None
    recent, users = shards.total(recent_users, TrafficMeter.of(sample.log), float(half_life), False)
    expected = users * recent.sum() / max(users.sum(), 1e-9)
    return (recent + 2) / (expected + 2)
