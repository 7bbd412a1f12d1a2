"""Which held-out items count as hits, for each mode."""

from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from corate.arrays import Mask
from corate.data.events import Events
from corate.data.interactions import Mode
from corate.data.scale import as_written
from corate.data.splits import goals_of
from corate.errors import CorateError
from corate.evaluation.splits import NEXT_STEP_MODES, Split
from corate.kernels.logs.held_out import holds
from corate.kernels.rows import Rows

Relevant = float | Literal["all"] | None


class Wanted(NamedTuple):
    items: Rows  # test users × test items
    repeats: Rows  # those of them that the user already had
    level: float | None  # the lowest relevant value, or None if every row counts
    relevant_pairs: int  # before the mode left any out
    owned_pairs: int  # those of them that the user already had


def checked_relevant(relevant: Any) -> Relevant:
    if relevant is None or relevant == "all":
        return relevant
    try:
        if isinstance(relevant, Real | str) and abs(level := float(relevant)) < 1e38:
            return level
    except (ValueError, OverflowError):
        pass
    raise CorateError(f"relevant must be the lowest rating that counts, or 'all', not {relevant!r}.")


def _level(split: Split, relevant: Relevant) -> np.float32 | None:
    if split.test_kind == "events":
        if relevant not in (None, "all"):
            raise CorateError("This data has no ratings, so every test row is relevant and no level can be set.")
        return None
    if relevant is None:
        scale = split.train.feedback.scale
        relevant = scale.like if scale.kind == "ratings" or scale.unit else split.train.like
    return None if relevant is None or relevant == "all" else np.float32(relevant)


def _first_steps(events: Events) -> Events:
    """Keep each user's first basket or event. Where the events have no order, all are that step."""
    if not events.size or (events.times is None and events.baskets is None):
        return events
    steps = np.cumsum(events.step_starts())
    return events.keep(steps == steps[events.indptr[:-1][events.users()]])


def already_had(split: Split, users: np.ndarray, items: np.ndarray) -> Mask:
    """Mark the pairs, given by their numbers in training, whose item a list of new things leaves out."""
    return holds(split.train.feedback.profiles.owned(), users, items)


def wanted_in(split: Split, mode: Mode, relevant: Relevant) -> Wanted:
    """`trending` wants every goal, `for-you` the new ones, `next` the first step's, and `again` its repeats."""
    goals, level = split.test.keep(goals_of(split.test))._replace(kinds=None), _level(split, relevant)
    rows = (_first_steps(goals) if mode in NEXT_STEP_MODES else goals).aggregate(split.test_kind)
    if level is not None:
        rows = rows.keep(rows.values >= level)
    owned = already_had(split, split.users[rows.row_numbers()], split.items[rows.indices])
    counts = np.ones(rows.size, bool) if mode in ("next", "trending") else owned == (mode == "again")
    shown_level = None if level is None else as_written(float(level))
    return Wanted(rows.keep(counts), rows.keep(counts & owned), shown_level, rows.size, int(owned.sum()))
