"""Give a table of later events the recommender's numbers, with new ones for the users and items that it brings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Codes, Ints
from corate.data.events import named_basket
from corate.data.facts import context_of, overlaid
from corate.data.ids import Ids
from corate.data.items import Items
from corate.data.later_log import LaterLog, NewIds, Run
from corate.data.ratings import Ratings
from corate.recommender.histories.builder import HistoryBuilder
from corate.recommender.histories.stored import StoredUsers


def _numbered(ids: list[Any], find: Callable[[Any], int], fitted: Ids, new: NewIds) -> tuple[Ints, NewIds]:
    """Return the numbers of distinct ids, among which None is a guest. A join would read every known id."""
    numbers = np.array([-1 if one is None else find(one) for one in ids], np.int32)
    unknown = np.flatnonzero(numbers < 0).tolist()
    keys = [place if ids[place] is None else fitted.spelling(ids[place]) for place in unknown]
    number_of = {key: number for number, key in enumerate(dict.fromkeys(keys), new.stop)}  # 7 and 7.0 are one
    numbers[unknown] = [number_of[key] for key in keys]
    return numbers, new.extended(key if isinstance(key, str) else None for key in number_of)


def _basket_numbers(table: pl.DataFrame) -> Ints:
    """A basket with an id can go on in a later table. Any other step has only its number in this one."""
    ids = table["basket_id"]
    named = {name: named_basket(name) for name in ids.drop_nulls().unique().to_list()}
    steps = zip(ids.to_list(), table["basket"].fill_null(0).to_list(), strict=True)
    return np.array([named.get(name, step) for name, step in steps], np.int32)


def _facts_of(table: pl.DataFrame, ratings: Ratings) -> Codes | None:
    """Return each row's context, and where that is blank its user's own facts."""
    facts = ratings.facts
    if not facts.columns:
        return None
    return overlaid(facts.of_users(table["user"]), facts.codes(context_of(table), len(table)))


def numbered_run(
    table: pl.DataFrame, ratings: Ratings, items: Items, stored: StoredUsers, histories: HistoryBuilder
) -> tuple[LaterLog, Run]:
    """Return the later log with the new ids of a table from `read_later`, and the table's events as a run."""
    data = ratings.feedback
    later = ratings.later or LaterLog(NewIds(data.n_users), NewIds(len(items)))

    people = table.unique("person", maintain_order=True)
    user_numbers, new_users = _numbered(people["user"].to_list(), stored.find, ratings.users, later.users)
    item_ids = table["item"].unique().sort()
    item_numbers, new_items = _numbered(item_ids.to_list(), items.find, ratings.items, later.items)

    table = table.with_columns(
        owner=user_numbers[table["person"].rle_id().to_numpy()],
        number=item_numbers[item_ids.search_sorted(table["item"]).to_numpy()],
    ).sort("owner", maintain_order=True)
    if not data.shape.baskets:
        table = table.drop("basket", strict=False)
    elif "basket_id" in table:
        table = table.with_columns(basket=_basket_numbers(table))
    users, starts = np.unique(table["owner"].to_numpy(), return_index=True)
    indptr = np.append(starts, len(table))
    numbers = table["number"].to_numpy(writable=True)
    events = histories.of_table(table, indptr, numbers, None, later.vocabulary, _facts_of(table, ratings))
    impressions = histories.impressions_of_table(table, indptr, numbers, None)
    if data.shape.clock == "order":
        events = events._replace(times=None)
    return later._replace(users=new_users, items=new_items), Run(users, events, impressions)
