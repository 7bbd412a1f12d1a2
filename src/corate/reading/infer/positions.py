"""Roles for columns whose names say nothing: user, item, rating and time in that order, where the cells allow it."""

import shlex
from collections.abc import Callable

from corate.errors import CorateError
from corate.reading.infer import names
from corate.reading.infer.choice import Choice, undecided, unknown_ids
from corate.reading.infer.evidence import USUAL_TOP, Column
from corate.reading.options import ROLES, Options
from corate.wording import shown

_TELLING_ROWS = 50  # enough for an item to come twice
_FEW_ROWS = 10


class NoUsers(CorateError):
    """A table names no user. `columns` reads it as one person's history."""

    columns: dict[str, int]


def _likely_ids(choice: Choice, needed: int) -> list[Column]:
    """Set aside each sort of column that is seldom an id, as long as enough others are left."""
    unlikely: tuple[Callable[[Column], object], ...] = (
        lambda column: column.is_empty,
        lambda column: column.holds_dates,
        lambda column: column.holds_clocks,
        lambda column: choice["event"] and column.holds_times and column.is_unique,
        lambda column: choice.table.names and names.numbers_rows(column.name) and column.is_unique,
        lambda column: names.is_fact(column.name),
    )
    columns = choice.free()
    for is_unlikely in unlikely:
        others = [column for column in columns if not is_unlikely(column)]
        if len(others) >= needed:
            columns = others
    return columns


def ids_by_position(choice: Choice) -> None:
    table, lacking = choice.table, [role for role in ("user", "item") if role not in choice.found]
    if not lacking:
        return
    free = _likely_ids(choice, len(lacking))
    if table.names and "user" in lacking:
        _refuse_one_row_an_item(choice, free)
    if table.names and lacking == ["user"] and free:
        free = _possible_users(choice, free)
    if len(free) < len(lacking):
        held = ", ".join(map(shown, table.header or [column[0] for column in table.sample if len(column)]))[:200]
        advice = "Name them with --columns, or give --separator if the fields were not split."
        raise CorateError(f"{table.name} needs a user and an item column, and has only: {held}. {advice}")
    user, value = choice["user"], choice["rating"]
    if not table.names and len(lacking) == 2 and "rating" not in choice.found:
        _refuse_another_order(choice, free)
    if table.names and user and free[0].at < user.at:  # the item is not in its usual place
        rivals = [column for column in free[1:] if column.numbers < 0.5 and not column.holds_times]
        if rivals:
            raise undecided(table, "item", [*rivals, free[0]])
    before_value = [column for column in free if value and column.at < value.at]
    if table.names and len(before_value) > len(lacking):
        raise undecided(table, lacking[0], sorted(before_value, key=lambda column: column.is_unique))
    choice.found |= zip(lacking, free, strict=False)
    choice.guessed.update(lacking)
    item = choice["item"]
    if item and "item" in lacking and None in item.cells:
        fuller = [each for each in free[len(lacking) :] if None not in each.cells and each.is_alias_of(item)]
        if fuller:
            choice.found["item"] = fuller[0]
            table.notes.append(f"Took {fuller[0].label} as the item, since {item.label} has blanks.")


def _possible_users(choice: Choice, free: list[Column]) -> list[Column]:
    """Leave out the columns that are about the items or the time, and stop if that is all, as in one person's log."""
    possible = [each for each in free if not (names.match(each.name, "item") or each.holds_dates or each.holds_clocks)]
    if possible:
        return possible
    name = choice.table.name
    error = NoUsers(
        f"In {name}, no column names a user. If it is one person's history, give many people's as the source, and"
        f" this one with --visitors {shlex.quote(name)}. Otherwise give --columns user=NAME."
    )
    error.columns = {role: column.at for role, column in choice.found.items() if column}
    raise error


def _refuse_another_order(choice: Choice, free: list[Column]) -> None:
    """With no names, stop if the third column looks like ids and a second or a fourth like ratings."""
    if len(free) < 3 or len(free[0].cells) < _TELLING_ROWS or free[2].numbers < 1:
        return
    if free[2].is_a_scale or len(free[2].distinct) <= 2 * USUAL_TOP or free[2].holds_times:
        return
    if free[1].is_a_scale and len(set(zip(free[0].cells, free[1].cells, strict=True))) < 0.9 * len(free[0].cells):
        order = (0, 2, 1)
    elif len(free) > 3 and free[0].is_unique and free[3].is_a_scale:
        order = (1, 2, 3)
    else:
        return
    if len(free) > len(order) + 2 or free[order[0]].is_constant:  # then neither reading is likely
        raise unknown_ids(
            choice.table, "there is no header, and the first columns are not a user, an item and a rating"
        )
    usual, other = (
        ",".join(f"{role}={free[at].as_typed}" for role, at in zip(ROLES, places, strict=False))
        for places in ((0, 1, 2), order)
    )
    problem = f"{choice.table.name} has no header, and {free[order[2]].label} looks like the ratings"
    raise CorateError(f"{problem}. Say which is right: --columns {other} or --columns {usual}.")


def _refuse_one_row_an_item(choice: Choice, free: list[Column]) -> None:
    """With no user named, a table that has each item once is an items file or one person's ratings."""
    titled = [column for column in free if names.title_rank(column.name) is not None]
    item = choice["item"] or next(iter(titled + free), None)
    value = choice["rating"]
    if item is None or not item.is_unique:
        return
    other = next((column for column in free if column is not item), None)
    rows = len(item.cells)
    describes = other is not None and names.simplified(other.name) in ("title", "genre", "genres", "description")
    alone = rows >= _FEW_ROWS and (other is None or other.is_unique) and bool(choice["item"] or titled)
    leads = other is not None and choice["item"] is not None and item.at < other.at
    has_only_facts = describes or (rows >= _TELLING_ROWS and not value)
    if not (alone or (leads and has_only_facts)):
        return
    cause = "it names no user, and has each item once"
    as_items = "Give it as --items beside the ratings, or name --columns user=NAME."
    if value is None or not value.filled:
        error = NoUsers(f"{choice.table.name} looks like an items file: {cause}. {as_items}")
    else:
        first = next((f"{a}={b}" for a, b in zip(item.cells, value.cells, strict=True) if a and b), "ITEM=RATING")
        error = NoUsers(
            f"{choice.table.name} looks like one person's ratings: {cause}. To ask as that visitor, give many people's"
            f" ratings as the source, and these with --visitors {shlex.quote(choice.table.name)} or one by one as in"
            f" --rated {shlex.quote(first[:80])}. If it looks like an items file, give it as --items."
        )
    error.columns = {role: column.at for role, column in (choice.found | {"item": item}).items() if column}
    raise error


def _unexplained(choice: Choice) -> list[Column]:
    """Return the filled columns that have no role, and whose names say nothing."""
    free = [column for column in choice.free() if not column.is_empty]
    if not choice.table.names:
        return free
    free = [each for each in free if not names.is_other_fact(each.name) and not names.is_context(each.name)]
    return [each for each in free if not names.roles_of(each.name, 2)]


def time_by_cells(choice: Choice) -> None:
    if "time" not in choice.found and (times := [column for column in _unexplained(choice) if column.holds_times]):
        choice.found["time"] = times[0]


def is_fact_about(item: Column, column: Column) -> bool:
    """An item keeps its price or its category, where people's ratings of it differ."""
    repeats, same = column.repeats_with(item)
    if column.is_a_scale:
        return same == repeats and repeats >= (_FEW_ROWS if column.varies else _TELLING_ROWS)
    return column.varies and column.follows(item, _FEW_ROWS)


def values_by_position(choice: Choice, options: Options) -> None:
    table, item, free = choice.table, choice["item"], _unexplained(choice)
    if "rating" in choice.found or item is None:
        return

    def could_be_values(column: Column) -> bool:
        """Not what is mostly blank or all 0, nor names, nor an item's price or category."""
        if len(column.cells) < _FEW_ROWS:
            return True
        is_text = column.numbers == 0 and (len(column.distinct) > USUAL_TOP or column.is_alias_of(item))
        return column.fullness >= 0.5 and not (column.is_all_zero or is_text or is_fact_about(item, column))

    time = choice["time"]
    before_item = [column for column in free if column.at < item.at]
    all_numeric = [column for column in free if column.numbers >= 0.5]
    free = free if options.kind else list(filter(could_be_values, free))
    numeric = [column for column in free if column.numbers >= 0.5]
    # A log with the time or other facts before the item ends with whatever else was known, unless that is stars alone.
    has_facts_first = (time is not None and time.at < item.at) or len(before_item) > 1
    if not table.names and has_facts_first and not options.kind:
        stars = [
            each for each in numeric if len(each.cells) < _FEW_ROWS or (each.is_a_scale and len(each.distinct) > 2)
        ]
        free = stars if len(all_numeric) == 1 else []
        if numeric and not free:
            advice = f"--columns rating={numeric[-1].as_typed} takes {numeric[-1].label} as its value"
            table.notes.append(f"Took each row as one event; {advice}.")
            return
    if not table.names and free:
        choice.found["rating"] = free[0]
        if "time" not in choice.found and free[1:] and free[1] in numeric and not free[1].holds_long_codes:
            choice.found["time"] = free[1]
    elif len(numeric) > 1:
        raise undecided(table, "rating", numeric)
    elif numeric:
        choice.found["rating"] = numeric[0]
        if not options.kind and not names.match(numeric[0].name, "rating"):
            advice = "--columns rating=none ignores it, and --kind ratings or --kind counts says what it holds"
            table.notes.append(f"Took {numeric[0].label} as the rating, by its place; {advice}.")
