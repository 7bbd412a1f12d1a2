"""How well a model foresaw what users took after its fit. The next refit knows that, and measures it."""

import math
import time
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from corate.arrays import Ints, Longs, Mask
from corate.data.clock import last_times
from corate.data.interactions import Profiles, among, entry_keys, pair_keys, without
from corate.recommender import Pipeline, Query, Recommender, Request, pipeline_of
from corate.service.state.store import Store

_LOOKED_AT, _JUDGED = 4000, 1000  # users, at most
_FEWEST_USERS = 30
_STANDARD_ERRORS = 3
_MOST_ROWS = 1000


class Hits(NamedTuple):
    """For each judged user, whether a model's top ten held an item that they went on to take."""

    old: Mask
    new: Mask

    def objection(self) -> str | None:
        """The new model has learned from those very events, so it should never do much worse."""
        if len(self.old) < _FEWEST_USERS or self.new.mean() >= self.old.mean() / 2:
            return None
        losses = self.old.astype(float) - self.new
        if losses.mean() < _STANDARD_ERRORS * losses.std() / math.sqrt(len(losses)):
            return None
        return (
            f"The new model is clearly worse: its top ten suits {self.new.mean():.0%} of {len(losses):,} users "
            f"with new events, and that of the model in service suits {self.old.mean():.0%}."
        )


def _spread(users: np.ndarray, most: int) -> np.ndarray:
    return users[:: math.ceil(len(users) / most) or 1]


def _may_have_more(old: Pipeline, new: Pipeline, old_numbers: Ints) -> Mask:
    """Mark the new model's named users who have more items than in the old one, or an event after its present."""
    _, profiles = new.stored.everyone()
    marked = profiles.rows.lengths > old.stored.fitted_lengths(old_numbers)
    events, present = profiles.events, old.times.present
    if events is not None and events.times is not None and present is not None:
        marked[events.lengths > 0] |= last_times(events) > present
    return marked


def hits_of(old_model: Recommender, new_model: Recommender) -> Hits | None:
    """Judge both on the items that users like in the new model's data and lack in the old's, if there are any."""
    if not all(model.ratings.feedback.has_histories for model in (old_model, new_model)):
        return None
    old, new = pipeline_of(old_model), pipeline_of(new_model)
    ids, new_numbers = new.stored.named()
    old_numbers = old.stored.find_all(ids)
    users = _spread(np.flatnonzero(_may_have_more(old, new, old_numbers)), _LOOKED_AT)
    if not len(users):
        return None

    before, now = old.stored.profiles(old_numbers[users]), new.stored.profiles(new_numbers[users])
    as_new = new.items.find_all(old.items.ids.values)
    had = pair_keys(before.rows.row_numbers(), as_new[before.rows.indices])
    is_liked = new.ratings.feedback.scale.preference(now.rows.values) > 0
    wanted = now.rows.keep(is_liked & ~among(entry_keys(now.rows), had))
    judged = _spread(np.flatnonzero(wanted.lengths), _JUDGED)
    if not len(judged):
        return None

    before, now, wanted = before.take(judged), now.take(judged), wanted.take(judged)
    wanted_keys = entry_keys(wanted)
    events = now.events and now.events.keep(~among(pair_keys(now.events.users(), now.events.items), wanted_keys))
    visitors = Profiles(without(now.rows, wanted), np.full(len(judged), -1, np.int32), events)
    same_numbers = np.arange(len(new.items), dtype=np.int32)
    return Hits(_hits(old, before, as_new, wanted_keys), _hits(new, visitors, same_numbers, wanted_keys))


def _hits(pipeline: Pipeline, profiles: Profiles, renumbered: Ints, wanted: Longs) -> Mask:
    lists = pipeline.ranked(Request(profiles, Query.of(10)))
    is_hit = among(pair_keys(lists.rows, renumbered[lists.items]), wanted)
    return np.bincount(lists.rows[is_hit], minlength=lists.height) > 0


class Quality(BaseModel):
    generation: int = Field(description="The model; by day, the last of that day.")
    time: datetime = Field(description="When it was last measured.")
    users: int = Field(description="How many users were judged.")
    hit_rate: float = Field(description="The share of them whose top ten held an item that they went on to take.")


def record(store: Store, generation: int, hits: Mask) -> None:
    """A model that stays in service is measured again, and its latest figure is kept."""
    row = (generation, int(time.time()), len(hits), int(hits.sum()))
    replace = "(generation) DO UPDATE SET time = excluded.time, users = excluded.users, hits = excluded.hits"
    with store.writing() as (session, _):
        session.insert("corate_quality", ("generation", "time", "users", "hits"), [row], replace)


def recorded(store: Store, by_day: bool) -> list[Quality]:
    """Return the latest figures, the oldest first."""
    rows = store.database.run(
        f"""SELECT max(generation), max(time), sum(users), sum(hits) FROM corate_quality
        GROUP BY {"time / 86400" if by_day else "generation"} ORDER BY 1 DESC LIMIT {_MOST_ROWS}"""
    )
    return [
        Quality(generation=generation, time=datetime.fromtimestamp(when, UTC), users=users, hit_rate=hits / users)
        for generation, when, users, hits in reversed(rows)
    ]
