"""Test a user or an item that was guessed against what the role implies, and ask if it fails."""

import re

from corate.errors import CorateError
from corate.reading.infer.choice import Choice, unknown_ids
from corate.reading.infer.evidence import Column
from corate.reading.parse.dates import DAY
from corate.wording import shown

_TELLING_ROWS = 20
_FEW_USERS = 5
_QUOTING = re.compile(r"""[\[\]{}'"]""")
_SEPARATOR = re.compile(r" ?[|,;] ?")
_LONG_NUMBER = re.compile(r"\d{4,}")
_CODE = re.compile(r"(?=.*\d)[\w-]+")


def _are_lists(cells: list[list[str]]) -> bool:
    """Most cells have several members, and a member comes at any place, unlike the parts of a name."""
    several = [members for members in cells if len(members) > 1]
    firsts = {members[0] for members in several}
    later = {member for members in several for member in members[1:]}
    return 2 * len(several) >= len(cells) and len(firsts & later) >= max(3, len(firsts) / 4)


def _holds_lists(column: Column, of_words: bool) -> bool:
    """Spaces separate only codes, and so does anything else unless `of_words`."""
    if column.numbers > 0.9:
        return False
    cells = [_QUOTING.sub("", cell).strip() for cell in dict.fromkeys(column.filled[:200])]
    split = [_SEPARATOR.split(cell) for cell in cells]
    if of_words and _are_lists(split):
        return True
    tokens = [" ".join(members).split() for members in split]
    return _are_lists([members if all(map(_CODE.fullmatch, members)) else [] for members in tokens])


def _refuse_lists(choice: Choice, item: Column) -> None:
    others = choice.free() if "item" in choice.guessed else []
    user = choice["user"]
    if user is None or not (user.is_unique or choice.table.names):
        others = []  # beside a user's many rows, a list is more likely an item's tags
    for column in (item, *others):
        if _holds_lists(column, of_words=column is item):
            cell = max(column.filled[:5], key=len)
            problem = f"{choice.table.name} has lists in the cells of {column.label}, such as {shown(cell)}"
            advice = "Rewrite it with a row for each item, under a header such as user,item,time"
            raise CorateError(f"{problem}. {advice}. If each cell is one item, give --columns item={column.as_typed}.")


def _has_other_columns(choice: Choice) -> bool:
    """Say whether any column is left that could hold ids, which a "rating" in words could too."""
    value = choice["rating"]
    return any(column.filled for column in choice.free()) or (value is not None and not value.holds_numbers)


def _refuse_daily_numbers(choice: Choice, order: Column) -> None:
    """A till may count its receipts from 1 each day, and each number would then be one order of many days."""
    time = choice["time"]
    if time is None or not time.holds_dates:
        return
    days = (time.seconds // DAY).tolist()
    clocks = (choice["clock"] or time).cells
    receipts = len(set(zip(order.cells, days, strict=True)))
    each_at_one_time = len(set(zip(order.cells, days, clocks, strict=True))) <= 1.1 * receipts
    if each_at_one_time and 1.5 * len(order.distinct) < receipts < 0.8 * len(order.cells):
        problem = f"In {choice.table.name}, the numbers in {order.label} come again on other days"
        advice = "Give each order an id of its own, such as its date and its number"
        raise CorateError(f"{problem}. {advice}. If each is one customer, give --columns user={order.as_typed}.")


def _could_be_elsewhere(choice: Choice, item: Column) -> bool:
    """Say whether a column with more values could hold the items, as a "rating" of words or long codes could."""
    others, value = choice.free(), choice["rating"]
    if value and (not value.holds_numbers or value.share(_LONG_NUMBER.fullmatch) > 0.9):
        others.append(value)
    return any(len(column.distinct) > len(item.distinct) for column in others)


def _repeated_share(user: Column, item: Column) -> float:
    """Return the share of the rows whose user and item came together before."""
    return 1 - len(set(zip(user.cells, item.cells, strict=True))) / len(user.cells)


def _why_not_items(choice: Choice, user: Column, item: Column) -> str:
    time = choice["clock"] or choice["time"]
    if item.is_constant and _has_other_columns(choice):
        return "has one value"
    if time and len(time.distinct) > _FEW_USERS and time.follows(item, _TELLING_ROWS) and not time.follows(user):
        return "goes with the time, as an order does"
    if not _could_be_elsewhere(choice, item):
        return ""
    if user.has_repeats and item.numbers_lines_of(user):
        return "numbers the lines of each order"
    if item.follows(user, _TELLING_ROWS) and not user.follows(item):
        return f"is the same on all rows of each {'order' if user is choice['basket'] else 'user'}"
    if user is choice["basket"] and _repeated_share(user, item) > 0.3:
        return "often comes twice in one order"
    return ""


def _why_not_users(choice: Choice, user: Column, item: Column) -> str:
    value, has_names = choice["rating"], bool(choice.table.names)
    could_be_later = _has_other_columns(choice) or (value and not value.is_a_scale and len(choice.columns) > 3)
    if user.holds_clocks:
        return "holds times of day"
    if user.counts_up and could_be_later and not has_names:
        return "numbers the rows"
    if choice.table.outgrows_sample:
        return ""  # the first rows of a sorted table may be those of a few users
    if has_names and user.is_unique and not item.is_unique and choice["time"] and "item" not in choice.guessed:
        return "differs in every row"
    if user.follows(item, _TELLING_ROWS) and (has_names or _has_other_columns(choice)):
        return "would leave each item with one user"
    is_a_category = user.is_constant or (0 < len(user.distinct) <= _FEW_USERS and _repeated_share(user, item) > 0.2)
    if is_a_category and (has_names or _has_other_columns(choice)):
        return f"has only values such as {shown(user.filled[0])}"
    return ""


def check_ids(choice: Choice) -> None:
    user, item = choice["user"], choice["item"]
    if user is None or item is None:
        return
    if "item" not in choice.given:
        _refuse_lists(choice, item)
    if len(item.cells) < _TELLING_ROWS:
        return
    if user is choice["basket"] and not {"user", "basket"} & choice.given:
        _refuse_daily_numbers(choice, user)
    if "item" in choice.guessed and (why := _why_not_items(choice, user, item)):
        raise unknown_ids(choice.table, f"no column is named as the item, and {item.label} {why}")
    if "user" in choice.guessed and (why := _why_not_users(choice, user, item)):
        raise unknown_ids(choice.table, f"no column is named as the user, and {user.label} {why}")
