"""Keep a store from being applied to other data, where its ids would name other users and items."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from corate.data.interactions import entry_keys
from corate.data.items import Items
from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.progress import log
from corate.recommender import Recommender
from corate.recommender.histories import checked_value
from corate.service.state.store import Store

_LEAST_SHARE = 0.25


def require_same_data(ratings: Ratings, store: Store, earlier: Iterable[Recommender], after: int = 0) -> None:
    """Refuse a store whose changes numbered above `after` were made to other data.

    What was posted says little, since it may all be for new users and items. So the ratings are compared with
    those of the `earlier` models, which the store was last served with.
    """
    state = store.state()
    if max(state.logged, state.items) <= after:
        return
    differences = [difference(model.ratings, ratings) for model in earlier]
    if None in differences:
        return
    if differences:
        raise _refusal(store, f"Compared with the source that it was last used with, {differences[0]}.")
    try:
        for rating, item in store.extreme_ratings(after):
            checked_value(ratings.feedback, rating, item)
    except CorateError as error:
        raise _refusal(store, str(error)) from None
    posted = pl.Series(store.logged_items(after), dtype=pl.String)
    if len(posted) and (Items(ratings.items, ratings.catalog).find_all(posted) < 0).all():
        doubt = "Is %s the store of other data? The source has none of its items. --store names another."
        log.warning(doubt, store.name)


def _refusal(store: Store, sign: str) -> CorateError:
    advice = "Name another with --store, or give --same-data if its ids still mean the same users and items."
    return CorateError(f"The store {store.name} seems to belong to other data. {sign} {advice}")


def difference(old: Ratings, new: Ratings) -> str | None:
    """Say why two data sets are not the same, or return None if they are.

    They are if a quarter of the item ids are shared, and a quarter of the titles or of the returning users' rows
    agree. Each share is of the smaller side. With neither titles nor users in common, the ids decide.
    """
    old_items, new_items = Items(old.items, old.catalog), Items(new.items, new.catalog)
    numbers = new_items.find_all(old_items.ids.values)
    shared, possible = np.flatnonzero(numbers >= 0), min(len(old_items), len(new_items))
    if len(shared) < _LEAST_SHARE * possible:
        return f"only {len(shared):,} of {possible:,} item ids are the same"
    signs = []
    if old_items.titles is not None and new_items.titles is not None:
        same = old_items.titles[shared] == new_items.titles[numbers[shared]]
        signs.append((int(same.sum()), same.count(), "titles"))
    if (
        old.feedback.has_histories
        and new.feedback.has_histories
        and not any(agreed >= _LEAST_SHARE * of > 0 for agreed, of, _ in signs)
    ):
        signs.append((*_shared_rows(old, new), "rows of returning users"))
    signs = [sign for sign in signs if sign[1]]
    if not signs or any(agreed >= _LEAST_SHARE * of for agreed, of, _ in signs):
        return None
    return "only " + " and ".join(f"{agreed:,} of {of:,} {what}" for agreed, of, what in signs) + " are the same"


def _shared_rows(old: Ratings, new: Ratings) -> tuple[int, int]:
    """Return how many pairs of the users in both are in both, with the same rating, and how many could be."""
    users = new.users.find_all(old.users.values)
    returning = np.flatnonzero(users >= 0)
    before, now = old.feedback.by_user.take(returning), new.feedback.by_user.take(users[returning])
    if not (possible := min(before.size, now.size)):
        return 0, 0
    items = new.items.find_all(old.items.values)[before.indices]
    keys, wanted = entry_keys(now), entry_keys(before._replace(indices=items))  # an unknown item's key is -1
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    same = keys[places] == wanted
    if old.feedback.scale.kind == new.feedback.scale.kind == "ratings":
        same &= np.isclose(now.values[places], before.values, equal_nan=True)
    return int(same.sum()), possible
