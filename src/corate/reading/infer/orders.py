"""Which columns tie rows into an order or a visit, and which may undo an order."""

import re

from corate.data.kinds import role_of
from corate.reading.infer import names
from corate.reading.infer.choice import Choice
from corate.reading.infer.evidence import Column

MARKS = {"against": "returned", "ignore": "cancelled"}
_YES_OR_NO = re.compile(r"(?i)[01](\.0)?|y|n|yes|no|true|false")
_FEW_TIMES = 5
_VIEW = re.compile(r"(?i)(?<!re)view|click|\bpv\b")
_CODE = re.compile(r"[^\s.,@]*\d[^\s.,@]*")


def _named_groups(choice: Choice, visits: bool) -> list[Column]:
    """Return the columns that are named like the id of a visit, or of an order, the surest first."""
    groups = []
    for column, found in choice.named("basket").items():
        is_flag = names.simplified(column.name) == found.stem and column.distinct <= {"0", "1", "true", "false"}
        is_other = is_flag or column.name.endswith("s") or column.holds_dates
        if found.is_id and names.is_visit(found) == visits and not is_other and column.fullness:
            groups.append(column)
    return groups


def _is_one_purchase(choice: Choice, visit: Column) -> bool:
    """A visit to a shop is a basket: it has no views, and no times put its rows in order."""
    event, time = choice["event"], choice["clock"] or choice["time"]
    if event and "interest" in event.roles.values():
        return False
    if time is None:
        return True
    if time.holds_only_days and "session" in visit.name.lower():
        return False  # the rows' own order is all that is left of that of the clicks
    return time.follows(visit)


def _holds_browsing(choice: Choice, basket: Column) -> bool:
    """Whatever a column is called, views at different times are a visit."""
    event, time = choice["event"], choice["clock"] or choice["time"]
    if event is None or time is None or not basket.has_repeats or time.follows(basket):
        return False
    kinds = [kind or "" for kind, cell in zip(event.cells, basket.cells, strict=True) if cell is not None]
    return 2 * sum(bool(_VIEW.search(kind)) for kind in kinds) > len(kinds)


def _splits_orders(line: Column, user: Column, time: Column) -> bool:
    """A line's own id never comes twice, though one user often has several rows at one time."""
    orders = set(zip(user.cells, time.cells, strict=True))
    is_full = len(line.filled) == len(user.filled) == len(line.cells)
    return is_full and not line.has_repeats and len(time.distinct) > _FEW_TIMES and len(orders) < 0.8 * len(line.cells)


def _names_orders(column: Column, user: Column, time: Column) -> bool:
    """Whatever its name, an order's number is a code on every row that goes with one user at one time."""
    if len(column.filled) < 0.9 * len(column.cells) or column.holds_dates or names.is_fact(column.name):
        return False
    varies = len(column.distinct) >= 0.9 * len(time.distinct) > 1 and column.share(_CODE.fullmatch) >= 0.9
    return varies and time.follows(column) and user.follows(column, 0)


def _user_is_an_order(choice: Choice, user: Column) -> bool:
    """Its name says so, or else it has no telling name and all its rows have one time."""
    if found := names.match(user.name, "basket"):
        return not names.is_visit(found)
    time = choice["clock"] or choice["time"]
    if time is None or choice["event"] or "user" not in choice.guessed:
        return False
    return len(time.distinct) > 1 and time.follows(user, 10) and choice["rating"] is None


def _find_basket(choice: Choice) -> Column | None:
    """An order has several lines and one customer, which a line's own id and a till's daily number lack."""
    user, time, event, value = (choice[role] for role in ("user", "time", "event", "rating"))
    named = _named_groups(choice, visits=False)
    for column in named:
        if column.has_repeats and (user is None or user.follows(column, 0)):
            return column
    if user and _user_is_an_order(choice, user):
        return user
    has_statuses = event is not None and names.is_status(event.name)
    has_quantities = value is not None and names.says_kind(value.name) == "counts"
    if user and time and (has_statuses or has_quantities or (named and event is None)):
        for column in choice.free():
            if column is not choice["session"] and _names_orders(column, user, time):
                return column
    surest = max(named, key=lambda column: column.has_repeats, default=None)
    if surest and user and time and not choice["clock"] and _splits_orders(surest, user, time):
        return time
    return surest


def find_orders_and_visits(choice: Choice) -> None:
    user = choice["user"]
    is_open = "session" not in choice.found
    if is_open:
        as_group = names.match(user.name, "basket") if user else None
        visits = [user] if as_group and names.is_visit(as_group) else _named_groups(choice, visits=True)
        choice.found["session"] = visits[0] if visits else None
    if "basket" in choice.found:
        return
    choice.found["basket"] = basket = _find_basket(choice)
    session = choice["session"]
    if basket and _holds_browsing(choice, basket):
        choice.found |= {"basket": None, "session": session or basket}
    elif is_open and session and session is not user and not basket and _is_one_purchase(choice, session):
        choice.found |= {"basket": session, "session": None}


def _marks_rows(column: Column) -> bool:
    return names.is_mark(column.name) and (column.holds_dates or column.share(_YES_OR_NO.fullmatch) == 1)


def find_reversals(choice: Choice) -> dict[str, Column]:
    """Find what else may undo an order: a second status, and marks or dates under names such as returned."""
    event, value = choice["event"], choice["rating"]
    if event and not names.is_status(event.name):
        return {}
    of_orders = names.says_kind(value.name) == "counts" if value else bool(event or choice["basket"])
    found: dict[str, Column] = {}
    for column in choice.free() if of_orders else ():
        meaning = role_of(column.name)
        if names.is_status(column.name) and column.undoes_orders:
            found.setdefault("status", column)
        elif meaning in MARKS and _marks_rows(column):
            found.setdefault(MARKS[meaning], column)
    return found
