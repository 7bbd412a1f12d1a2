"""Which column is which: as the user says, else by its name and its cells, else by its position."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from corate.data.events import FIRST_DATE
from corate.data.kinds import role_of
from corate.errors import CorateError
from corate.reading.infer import names
from corate.reading.infer.checks import check_ids
from corate.reading.infer.choice import Choice
from corate.reading.infer.evidence import Column
from corate.reading.infer.ids import find_item, find_user, prefer_unnamed_visitors
from corate.reading.infer.orders import MARKS, find_orders_and_visits, find_reversals
from corate.reading.infer.positions import ids_by_position, is_fact_about, time_by_cells, values_by_position
from corate.reading.options import ROLES, Options
from corate.reading.parse.dates import DAY
from corate.reading.table import Table

# What says where an impression was shown, the surest name first.
_OF_LISTS = {
    "list": "list listid impressionid slate slateid recommendationid requestid itemlistid",
    "position": "position listposition itemposition itemlistindex pos rank slot",
}


def _event(choice: Choice) -> None:
    """Kinds of event are told by a name such as event or status, or by cells such as view and buy."""
    matches = choice.named("event")
    has_ids = "user" in choice.found and "item" in choice.found

    def holds_kinds(column: Column) -> bool:
        if column in matches:
            by_name = (has_ids and bool(column.roles), column.undoes_orders, False)[matches[column].rank]
            return by_name or column.known_kinds >= 0.5
        if column.known_kinds < 0.8 or column.share(lambda text: len(text) > 25):
            return False
        return len(set(column.roles.values()) - {None}) > 1 or (not choice.table.names and column.at > 1)

    def doubts(column: Column) -> tuple[bool, ...]:
        """Of an order's statuses, the one that tells of refunds and cancellations matters."""
        is_sure = column in matches and matches[column].rank == 0
        return not is_sure, column not in matches, not column.undoes_orders

    lacking = len({"user", "item"} - set(choice.found))
    free = choice.free()
    if len(free) > lacking and (candidates := list(filter(holds_kinds, free))):
        choice.found["event"] = min(candidates, key=doubts)


def _rating(choice: Choice) -> None:
    # A column of comments may be called "value", and beside kinds of event such a column is a price or a weight.
    takes_vague_names = choice["event"] is None
    matches = {
        column: found
        for column, found in choice.named("rating").items()
        if found.rank < 3 or (takes_vague_names and column.holds_numbers)
    }
    filled = {column: found for column, found in matches.items() if not column.is_empty}
    choice.take_surest("rating", filled or matches)


def _duration(choice: Choice) -> None:
    """How long someone stayed is the value where nothing else is, except in a shop, which goes by purchases."""
    item, event = choice["item"], choice["event"]
    if item is None or choice["basket"] or (event and any(map(names.is_purchase, event.roles))):
        return

    def holds_durations(column: Column) -> bool:
        is_typed = choice.table.sample[column.at].dtype == pl.Duration
        is_measured = is_typed or column.numbers >= 0.5 or column.holds_clocks
        return is_measured and not column.holds_times and not is_fact_about(item, column)

    def doubts(column: Column) -> tuple[bool, bool]:
        """A share of the item is fairer to short items than a time is. A bare duration may be the item's own."""
        name = column.name.lower()
        return not re.search("percent|pct|ratio(?!n)|fraction|progress|completion", name), name.startswith("duration")

    if found := [column for column in choice.free() if names.is_duration(column.name) and holds_durations(column)]:
        choice.found["rating"] = min(found, key=doubts)


def _vagueness(time: Column) -> int:
    """Dates are surer than small numbers, and those than a time of day, which may be a number such as 1530."""
    if time.holds_clocks or time.holds_clock_numbers:
        return 2
    if time.share(lambda text: names.is_date(text) or (names.is_number(text) and len(text) > 6)) >= 0.5:
        return 0
    return 1 if time.holds_numbers else 2


def _finer_time(choice: Choice, time: Column) -> Column | None:
    """Return a column that has about the same times as another, and tells far more rows apart."""
    for column in choice.free():
        if len(column.filled) < len(time.filled) or _vagueness(column) > 0 or names.is_later(column.name):
            continue
        adds_clock = time.holds_only_days and not column.holds_only_days
        if adds_clock or len(column.distinct) >= 2 * len(time.distinct) > 0:
            same_day = np.abs(column.seconds - time.seconds) < 1.5 * DAY  # either may be in local time
            if (time.seconds > FIRST_DATE).any() and same_day.sum() >= 0.9 * len(time.filled):
                return column
    return None


def _time(choice: Choice) -> None:
    ids = [column for column in (choice["user"], choice["item"]) if column and not names.match(column.name, "basket")]

    def doubts(column: Column) -> tuple[float, ...]:
        blanks = 1 - round(len(column.filled) / max(len(column.cells), 1), 1)
        is_fact = any(column.follows(each, 10) for each in ids)  # such as when a user signed up
        return column.is_empty, _vagueness(column), blanks, names.is_later(column.name), is_fact

    if matches := [column for column in choice.named("time") if role_of(column.name) not in MARKS]:
        choice.found["time"] = surest = min(matches, key=doubts)
        choice.found["time"] = _finer_time(choice, surest) or surest


def _clock(choice: Choice) -> Column | None:
    """Return a column that holds the time of day, if that of the times holds only days."""
    days = choice["time"]
    if days is None or not days.holds_dates or days.share(lambda text: ":" in re.sub(names.MIDNIGHT, "", text)):
        return None
    named = choice.named("time")
    beside = [column for column in choice.free() if abs(column.at - days.at) == 1 and not column.name]
    clocks = [column for column in named or beside if column.holds_clocks]
    return clocks[0] if len(clocks) == 1 else None


def _lists(choice: Choice) -> None:
    """Impressions may start far down a file, so these columns are taken beside any kinds of event."""
    if choice["event"] is None:
        return
    for role, usual_names in _OF_LISTS.items():
        by_name = {names.simplified(column.name): column for column in choice.free()}
        choice.found.setdefault(role, next((by_name[name] for name in usual_names.split() if name in by_name), None))


def _title(choice: Choice) -> None:
    """A title differs between items and stays the same for each. That of a review does not."""
    item, user = choice["item"], choice["user"]
    if item is None or names.title_rank(item.name) is not None:
        return
    ranks = {column: rank for column in choice.free() if (rank := names.title_rank(column.name)) is not None}
    for column in sorted(ranks, key=ranks.__getitem__) if choice.table.names else choice.free():
        repeats, same = column.repeats_with(item)
        if column in ranks:
            of_user = user is not None and column.follows(user, 3) and not names.match(column.name, "item")
            fits = same >= 0.7 * repeats and 2 * len(column.distinct) >= len(item.distinct) and not of_user
        else:
            fits = column.is_alias_of(item) and column.share(lambda text: " " in text) > 0
        if fits and column.numbers < 0.5:
            choice.found["title"] = column
            return


def find_columns(
    table: Table, options: Options, roles: tuple[str, ...] = ROLES, described: Sequence[pl.Series] = ()
) -> dict[str, int]:
    """Return the column of each of `roles` that has one, and perhaps `clock`, the time of day beside a date.

    `described` holds the columns of an items file that could be its ids.
    """
    choice = Choice(table, options.columns | {f"context {name}": name for name in options.context or ()})
    if "user" not in choice.found:
        find_user(choice, joins_visitors="visitor" in roles and options.blank_ids != "error")
    if "item" not in choice.found:
        find_item(choice, described)
    if options.kind == "events":
        roles = tuple(role for role in roles if role != "rating")
    for role, find in (("event", _event), ("rating", _rating), ("time", _time)):
        try:
            if role not in choice.found:
                find(choice)
        except CorateError:
            if role in roles:
                raise
            choice.found[role] = None
    ids_by_position(choice)
    time_by_cells(choice)
    if "time" in roles and "time" not in options.columns:
        choice.found["clock"] = _clock(choice)
        roles = (*roles, "clock")
    _lists(choice)
    find_orders_and_visits(choice)
    if "user" not in options.columns and "visitor" not in choice.found:
        prefer_unnamed_visitors(choice)
    if "rating" not in choice.found and "rating" in roles:
        _duration(choice)
    # A log of events or orders has many numbers, and only a name can make one of them its value.
    has_visits = choice["session"] not in (None, choice["user"])
    is_log = choice["event"] or choice["basket"] or has_visits
    if (is_log and not options.kind) or ("rating" not in roles and table.names):
        choice.found.setdefault("rating", None)
    values_by_position(choice, options)
    if "event" in roles and "event" not in options.columns:
        reversals = find_reversals(choice)
        choice.found |= reversals
        roles = (*roles, *reversals)
    if "title" in roles:
        check_ids(choice)
    if "title" in roles and "title" not in choice.found:
        _title(choice)
    return {role: column.at for role in roles if (column := choice[role])}
