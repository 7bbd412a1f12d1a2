"""A kernel that finds the items which go with one more often than chance would have it."""

from typing import NamedTuple

import numpy as np

from corate.arrays import FloatMatrix, Floats, IntMatrix, Ints, Longs
from corate.kernels.jit import helper, kernel
from corate.kernels.lists.select import BestLists
from corate.kernels.rows import Rows
from corate.kernels.signals.links import REACH, Occurrences, keep_best

_TOO_FEW_USERS = 4  # for any lift to be sure; most pairs have no more


class Windows(NamedTuple):
    """A log in which each event has a window: the steps from `nearest` to `furthest` ahead of its own."""

    indptr: Longs
    items: Ints
    steps: Ints  # rising through the whole log, from 1
    occurrences: Occurrences
    nearest: int
    furthest: int
    shares: Floats  # of each item among all that windows hold


class Standard(NamedTuple):
    """What counts as evidence. A pair that u users had meets it in either of two ways.

    Alone, lift · (1 − 2 / √u) is at least `lift`. Pooled, the same holds for u + k users and the lift
    (u + k) / (u / lift + k / prior), where the prior is the lift between the two items' families.
    A pair with no prior stands alone, and must reach `lift_without_prior`.
    With `by_odds`, a partner that is there more often than not may count its odds ratio as its lift.
    """

    lift: float
    lift_without_prior: float
    families: Ints  # of each item
    priors: Rows  # families × families
    prior_users: float  # k
    least_users: int  # for a pooled pair
    by_odds: bool = False


class Tally(NamedTuple):
    """Scratch as wide as the catalogue, which is left all zeros."""

    users: Ints
    last_steps: Ints
    priors: Floats  # by family

    @staticmethod
    def of(width: int) -> "Tally":
        return Tally(np.zeros(width, np.int32), np.zeros(width, np.int32), np.zeros(width, np.float32))


@helper
def _sure_lift(lift: float, users: float) -> float:
    return lift * (1 - 2 / np.sqrt(users))


@helper
def _odds_ratio(count: float, lift: float, own_steps: int) -> float:
    """In a small catalogue chance is so high that even a constant partner has little lift."""
    misses, misses_by_chance = max(own_steps - count, 0) + 1, own_steps - count / lift
    return lift * misses_by_chance / misses


@helper
def _is_met(standard: Standard, lift: float, users: float, prior: float) -> bool:
    if prior == 0:
        return _sure_lift(lift, users) >= standard.lift_without_prior
    if _sure_lift(lift, users) >= standard.lift:
        return True
    if users < standard.least_users:
        return False
    pooled_users = users + standard.prior_users
    pooled_lift = pooled_users / (users / lift + standard.prior_users / prior)
    return _sure_lift(pooled_lift, pooled_users) >= standard.lift


@helper
def _count(windows: Windows, item: int, counts: Floats, touched: Ints, tally: Tally) -> tuple[int, int, int]:
    """Count the steps and users that have each other item in a window of this one.

    Return how many items were touched, the sum of their counts, and the number of steps that hold this item.
    """
    steps, occurrences = windows.steps, windows.occurrences
    n_touched = total = own_steps = last_own_step = 0
    for at in range(occurrences.indptr[item], occurrences.indptr[item + 1]):
        user, own = occurrences.users[at], occurrences.positions[at]
        if steps[own] == last_own_step:
            continue
        last_own_step = steps[own]
        own_steps += 1
        start = windows.indptr[user]
        first = own
        while first > max(own - REACH, start) and steps[first - 1] - steps[own] >= windows.nearest:
            first -= 1
        for event in range(first, min(own + REACH, windows.indptr[user + 1])):
            other, ahead = windows.items[event], steps[event] - steps[own]
            if ahead > windows.furthest:
                break
            if ahead < windows.nearest or other == item or steps[event] <= tally.last_steps[other]:
                continue
            touched[n_touched] = other
            n_touched += counts[other] == 0
            counts[other] += 1
            total += 1
            tally.users[other] += tally.last_steps[other] < steps[start]
            tally.last_steps[other] = steps[event]
    return n_touched, total, own_steps


@kernel
def frequent_partners(
    windows: Windows,
    standard: Standard,
    window_sizes: Floats,
    start: int,
    chosen: IntMatrix,
    values: FloatMatrix,
    best: BestLists,
    sums: Floats,
    touched: Ints,
    tally: Tally,
) -> None:
    """Keep each item's most frequent partners that meet the standard, with their mean counts in its windows.

    `window_sizes` gets the mean count of all its partners.
    """
    priors = standard.priors
    for item in range(start, start + len(chosen)):
        n_touched, total, own_steps = _count(windows, item, sums, touched, tally)
        window_sizes[item] = total / max(own_steps, 1)
        family = standard.families[item]
        for at in range(priors.indptr[family], priors.indptr[family + 1]):
            tally.priors[priors.indices[at]] = priors.values[at]

        for at in range(n_touched):
            other = touched[at]
            is_met = tally.users[other] > _TOO_FEW_USERS
            if is_met:
                lift = sums[other] / (total * windows.shares[other])
                if standard.by_odds and 2 * sums[other] > own_steps:
                    lift = max(lift, _odds_ratio(sums[other], lift, own_steps))
                is_met = _is_met(standard, lift, tally.users[other], tally.priors[standard.families[other]])
            sums[other] = sums[other] / own_steps if is_met else 0
            tally.users[other] = tally.last_steps[other] = 0

        for at in range(priors.indptr[family], priors.indptr[family + 1]):
            tally.priors[priors.indices[at]] = 0
        keep_best(item, n_touched, chosen[item - start], values[item - start], best, sums, touched)
