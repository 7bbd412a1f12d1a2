"""Add what has been posted about users to the data of a refit."""

from dataclasses import replace
from typing import Any

import polars as pl

from corate.data.facts import context_column
from corate.data.ratings import Ratings
from corate.files import Readers
from corate.service.state.store import Facts


def as_changes(posted: dict[str, Facts], ratings: Ratings) -> list[dict[str, Any]]:
    return [facts | {"user": ratings.users.spelling(user)} for user, facts in posted.items()]


def with_posted_facts(ratings: Ratings, posted: dict[str, Facts]) -> Ratings:
    """A posted cell overrides the users file. A new column is taken if several users share its values."""
    if not posted:
        return ratings
    changes, known = as_changes(posted, ratings), ratings.facts
    table = pl.DataFrame({"user": [change["user"] for change in changes]})
    new_cells = [{name: cell for name, cell in facts.items() if known.place(name) < 0} for facts in posted.values()]
    if any(new_cells):
        table = table.hstack(context_column(new_cells).struct.unnest())
    return replace(ratings, facts=known.with_changes(changes), readers=Readers()).with_user_facts(table)
