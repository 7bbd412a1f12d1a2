"""Which of a log's other columns are facts about the request or the user."""

import polars as pl

from corate.data.facts import MOST_COLUMNS, Facts, fact_name
from corate.errors import CorateError
from corate.reading.infer import names
from corate.reading.infer.choice import given_column
from corate.reading.infer.evidence import Column, columns_of
from corate.reading.options import Options
from corate.reading.table import Table

_LOOKED_AT = 200  # columns
_FEW_VALUES, _LONGEST_VALUE, _ENOUGH_REPEATS = 50, 40, 20


def _is_context(column: Column, user: Column | None, item: Column) -> bool:
    """Without a usual name, it is a few words that are not an item's, or something that stays with each user."""
    dtype = column.table.sample[column.at].dtype
    if dtype.is_nested() or dtype.is_temporal() or dtype in (pl.Object, pl.Binary) or not column.name:
        return False
    if names.is_context(column.name):
        return True
    if names.is_other_fact(column.name) or names.is_known(column.name) or names.is_duration(column.name):
        return False
    if not column.has_repeats or column.holds_times or column.share(lambda text: len(text) > _LONGEST_VALUE):
        return False
    if user is not None and column.follows(user, _ENOUGH_REPEATS):
        return not column.is_alias_of(user)
    return column.numbers < 0.5 and len(column.distinct) <= _FEW_VALUES and not column.follows(item, _ENOUGH_REPEATS)


def find_context(table: Table, roles: dict[str, int], options: Options) -> dict[str, int]:
    """Return the place of each column of context, by its name. `roles` has the columns that are taken."""
    if not table.names and not options.context:
        return {}
    columns = columns_of(table)
    if options.context is not None:
        if len(options.context) > MOST_COLUMNS:
            raise CorateError(f"--columns context takes at most {MOST_COLUMNS} columns.")
        places = [given_column(table, "context", name) for name in options.context]
        return {fact_name(columns[at].name) or f"column{at + 1}": at for at in places if at is not None}
    user, item = columns[roles["user"]] if "user" in roles else None, columns[roles["item"]]
    free = [column for column in columns[:_LOOKED_AT] if column.at not in roles.values()]
    found = sorted(
        (each for each in free if _is_context(each, user, item)), key=lambda each: not names.is_context(each.name)
    )
    return {fact_name(column.name): column.at for column in found[:MOST_COLUMNS]}


def known_context(table: Table, facts: Facts) -> tuple[str, ...]:
    """Return the names in a table's header that a fitted model knows as facts."""
    return tuple(dict.fromkeys(name for name in table.names if facts.place(name) >= 0))
