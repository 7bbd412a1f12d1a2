"""The users whom a recommender knows: those of the fit, and those who came with later events."""

from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints, Longs
from corate.data.ids import with_more_ids
from corate.data.interactions import Interactions, Profiles
from corate.data.ratings import Ratings
from corate.forks import polars_works
from corate.kernels.rows import starts_of
from corate.recommender.histories.history import History


def taken(profiles: Profiles, numbers: Ints) -> Profiles:
    """Return profiles by number; -1 gives an empty one."""
    known = numbers >= 0
    if known.all():
        return profiles.take(numbers)
    found = profiles.take(numbers[known])

    def with_gaps(lengths: Longs) -> Longs:
        all_lengths = np.zeros(len(numbers), np.int64)
        all_lengths[known] = lengths
        return starts_of(all_lengths)

    users = np.full(len(numbers), -1, np.int32)
    users[known] = found.users
    rows = found.rows._replace(indptr=with_gaps(found.rows.lengths))
    events = None if found.events is None else found.events._replace(indptr=with_gaps(found.events.lengths))
    shown = found.impressions and found.impressions._replace(indptr=with_gaps(found.impressions.lengths))
    facts = None
    if found.facts is not None:
        facts = np.zeros((len(numbers), found.facts.shape[1]), np.uint16)
        facts[known] = found.facts
    return Profiles(rows, users, events, impressions=shown, facts=facts)


def profile_width(data: Interactions, n_items: int, items: Ints) -> int:
    """Profiles are as wide as the data, unless they hold one of the further items that can be listed."""
    return n_items if n_items > data.n_items and items.max(initial=-1) >= data.n_items else data.n_items


class StoredUsers:
    def __init__(self, ratings: Ratings, n_items: int) -> None:
        self._ratings, self._n_items = ratings, n_items
        self._ids, self._data, self._later = ratings.users, ratings.feedback, ratings.later

    def find(self, user: Any) -> int:
        """Return a user's number, or -1."""
        number = -1 if user is None else self._ids.find(user)
        if number < 0 and user is not None and self._later is not None:
            return self._later.users.find(self._ids.spelling(user))
        return number

    def find_all(self, users: pl.Series) -> Ints:
        if not polars_works():
            return np.fromiter(map(self.find, users), np.int32, len(users))
        numbers = self._ids.find_all(users)
        if self._later is not None and len(lost := np.flatnonzero(numbers < 0)):
            numbers[lost] = [self.find(user) for user in users[lost].to_list()]
        return numbers

    def profile(self, number: int) -> Profiles:
        if self._later is None:
            return self._data.profiles.slice(number, number + 1)
        return self.profiles(np.array([number], np.int32))

    def profiles(self, numbers: Ints) -> Profiles:
        """Return users' profiles by number; -1 gives an empty one."""
        data = self._data
        if self._later is None or not self._later.has_any_of(numbers):
            is_everyone = len(numbers) == data.n_users > 1 and np.array_equal(numbers, data.profiles.users)
            return data.profiles if is_everyone else taken(data.profiles, numbers)
        events = self._later.histories(data, numbers)
        events = events._replace(width=profile_width(data, self._n_items, events.items))
        fitted_numbers = np.where(numbers < data.n_users, numbers, np.int32(-1))
        has_no_order = data.events is None and events.is_bare
        rows, impressions = events.aggregate(data.scale.kind), self._later.impressions(data, numbers)
        return Profiles(rows, fitted_numbers, None if has_no_order else events, impressions=impressions)

    def history(self, user: Any) -> History:
        """Return what a user has done; it is empty for an unknown user."""
        data, number = self._data, self.find(user)
        if self._later is not None and self._later.has_any_of(numbers := np.array([number], np.int32)):
            profile = self.profiles(numbers)
            return History(
                user, profile.rows.indices, profile.rows.values, profile.events, impressions=profile.impressions
            )
        start, stop = (number, number + 1) if number >= 0 else (0, 0)
        span = slice(data.by_user.indptr[start], data.by_user.indptr[stop])
        events = data.events
        if events is not None:
            first, last = events.indptr[start], events.indptr[stop]
            events = events.at(np.array([0, last - first]), slice(first, last))
        impressions = data.impressions.slice(start, stop) if data.impressions is not None and number >= 0 else None
        return History(user, data.by_user.indices[span], data.by_user.values[span], events, impressions=impressions)

    def named(self) -> tuple[pl.Series, Ints]:
        """Return the users who have an id, and their numbers: those of the fit by id, then the others as they came."""
        fitted = np.arange(self._ids.named, dtype=np.int32)
        if self._later is None:
            return self._ids.values, fitted
        new = self._later.users
        number_of = {text: number for number, text in enumerate(new.texts(), new.first) if text is not None}
        numbers = np.concatenate([fitted, np.array(list(number_of.values()), np.int32)])
        return with_more_ids(self._ids.values, list(number_of)), numbers

    def fitted_lengths(self, numbers: Ints) -> Longs:
        """Return how many items each user had at the fit. A later user, like -1, had none."""
        lengths = self._ratings.with_histories().feedback.by_user.lengths
        return np.append(lengths, 0)[np.minimum(numbers, len(lengths))]

    def everyone(self) -> tuple[pl.Series, Profiles]:
        """Return the ids and the profiles of the `named` users."""
        profiles = self._ratings.with_histories().feedback.profiles
        ids, numbers = self.named()
        if self._later is not None:
            return ids, self.profiles(numbers)
        return ids, profiles.slice(0, len(ids)) if self._ids.guests else profiles
