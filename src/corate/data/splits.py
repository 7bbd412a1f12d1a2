"""Every way to hold out part of a log, for evaluation and for the models' own training."""

from collections.abc import Iterator

import numpy as np

from corate.arrays import Longs, Mask
from corate.data.events import Events
from corate.errors import CorateError
from corate.kernels.logs.held_out import shuffle_groups

# The training events and the test events of each fold.
Cuts = Iterator[tuple[Mask, Mask]]
_STEPS_FOR_ONE_HELD = 8
_LONE_STEP_SHARE, _GOAL_HOLDERS_SHARE = 0.15, 0.7


class TooLittleData(CorateError):
    """The request is sound, but this data cannot meet it."""


def goals_of(events: Events) -> Mask:
    """Mark the events that a list should foresee: the goals or, in a log that has none, those of interest."""
    roles = {kind.role for kind in events.vocabulary}
    return events.has_role("goal" if events.kinds is None or "goal" in roles else "interest")


def at_random(groups: Longs, share: float, folds: int | None, seed: int, keep_one: bool) -> Cuts:
    """Test on a share of each group of events. Shuffling keeps the shares exact.

    With `keep_one`, a group of two or more has an event on each side, and a lone event is never tested.
    """
    sizes, count = np.diff(groups), int(groups[-1])
    if folds:
        tested_in = np.tile(np.arange(folds, dtype=np.int16), count // folds + 1)[:count]
        tested_in[groups[:-1][sizes == 1]] = -1
    else:
        held = np.rint(sizes * share).astype(np.int64)
        if keep_one:
            held = np.minimum(np.maximum(held, 1), sizes - 1)
        runs = np.column_stack([held, sizes - held]).ravel()
        tested_in = np.repeat(np.tile(np.array([0, -1], np.int16), len(sizes)), runs)
    shuffle_groups(tested_in, groups, np.random.default_rng(seed).random(count))
    for fold in range(folds or 1):
        yield tested_in != fold, tested_in == fold


def by_time(times: Longs, share: float, folds: int | None) -> Cuts:
    """Test on the latest share of the events, or on each of the last periods after training on the earlier ones."""
    shares = np.arange(1, folds + 1) / (folds + 1) if folds else np.array([1 - share])
    ends = _period_ends(times, shares)
    for end, next_end in zip(ends, [*ends[1:], times.max()], strict=True):
        yield times <= end, (times > end) & (times <= next_end)


def _period_ends(times: Longs, shares: np.ndarray) -> list[int]:
    """Return the last time of each period: the quantile, unless its ties would take over half of the next period."""
    ordered = np.sort(times)
    if ordered[0] == ordered[-1]:
        raise TooLittleData("A time split needs different times, and every row has the same one.")
    ends = ordered[np.floor(shares * (len(times) - 1)).astype(np.int64)]
    before, through = np.searchsorted(ordered, ends, "left"), np.searchsorted(ordered, ends, "right")
    halfway = len(times) * (shares + np.append(shares[1:], 1)) / 2
    ends = np.where((through > halfway) & (before > 0), ordered[before - 1], ends)
    if len(set(ends)) < len(ends):
        raise TooLittleData(f"The data has too few different times for {len(ends):,} folds. Use fewer.")
    return ends.tolist()


def last_step(events: Events) -> Cuts:
    """Test on each user's last step that has a goal, and all that follows it. A first step stays in training."""
    steps, users = np.cumsum(events.step_starts()), events.users()
    last_goals = np.maximum.reduceat(np.where(goals_of(events), steps, 0), events.indptr[:-1])
    has_past = last_goals > steps[events.indptr[:-1]]
    tested = has_past[users] & (steps >= last_goals[users])
    yield ~tested, tested


def whole_items(events: Events, share: float, folds: int | None, seed: int) -> Cuts:
    """Test on all the events of some items. Each item is drawn on its own, so the share is inexact, but never 0."""
    draws = np.random.RandomState(seed).rand(events.width)
    for fold in range(folds or 1):
        chosen = np.floor(draws * folds) == fold if folds else (draws < share) | (draws == draws.min())
        tested = chosen[events.items]
        yield ~tested, tested


def last_steps(events: Events, most_each: int, most: int, lone_steps: bool, random: np.random.Generator) -> Mask:
    """Mark the last eighth of random users' steps: at least one, up to `most_each`, and about `most` in all.

    A user with one step keeps it, unless some `lone_steps` are wanted too. No history may be empty.
    """
    steps, users = np.cumsum(events.step_starts()), events.users()
    last = steps[events.indptr[1:] - 1]
    counts = last - steps[events.indptr[:-1]] + 1
    held = np.clip(counts // _STEPS_FOR_ONE_HELD, 1, most_each)
    is_lone = counts == 1
    held[is_lone] = lone_steps & (random.random(np.count_nonzero(is_lone)) < _LONE_STEP_SHARE)
    order = random.permutation(len(held))
    held[order[np.cumsum(held[order]) > most]] = 0
    return last[users] - steps < held[users]


def one_goal_each(events: Events, is_goal: Mask, folds: int, random: np.random.Generator) -> Cuts:
    """Test on one goal of most users, another in each fold, so that everyone counts alike and keeps their others."""
    goals, users = random.permutation(np.flatnonzero(is_goal)), events.users()
    pairs = users.astype(np.int64) * events.width + events.items
    for fold in range(folds):
        _, firsts = np.unique(users[goals], return_index=True)
        chosen = goals[firsts][random.random(len(firsts)) < _GOAL_HOLDERS_SHARE]
        tested = np.isin(pairs, pairs[chosen]) & is_goal
        goals = np.roll(goals[~tested[goals]], fold)
        yield ~tested, tested


def part_of_some_users(lengths: Longs, share: float, most_users: int, random: np.random.Generator) -> Mask:
    """Mark about a share of the entries of random users who have several."""
    is_tested = np.zeros(len(lengths), bool)
    is_tested[random.permutation(np.flatnonzero(lengths > 1))[:most_users]] = True
    return is_tested.repeat(lengths) & (random.random(lengths.sum()) < share)
