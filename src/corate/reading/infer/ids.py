"""Which of the columns that are named like a user or an item is one."""

from collections.abc import Callable, Sequence

import polars as pl

from corate.reading.infer import names
from corate.reading.infer.choice import Choice, Matches, undecided
from corate.reading.infer.evidence import Column

# A column gives way to one with a less sure name if it has no more than this share of its cells.
# Customers may be missing from more rows than items may, since those rows are guests and not lost.
_THINNER = {"user": 0.5, "item": 0.9}
_FEW_VISITORS = 5  # so few values are more likely shops or kinds of device


def _narrowed(matches: Matches, fits: Callable[[Column], object]) -> Matches:
    """Keep the columns that fit, unless none does."""
    if len(matches) < 2:
        return matches
    return {column: found for column, found in matches.items() if fits(column)} or matches


def _full_enough(matches: Matches, role: str) -> Matches:
    surest = next(iter(matches.values()))
    # That every row has an order is no reason to pass over the customers.
    peers = [each for each, found in matches.items() if role == "item" or not found.stands_in or surest.stands_in]
    enough = _THINNER[role] * max(column.fullness for column in peers)
    return _narrowed(matches, lambda column: column.fullness > enough or (role == "item" and column.marks_no_id))


def _id_behind_name(matches: Matches, role: str) -> Matches:
    """Prefer an id to the name that goes with it, since names are changed, and shared by namesakes."""
    column, found = next(iter(matches.items()))
    is_worded = role == "item" and found.ending == names.BARE and column.codes < 0.5
    if found.is_id and not is_worded:
        return matches
    for other, match in matches.items():
        is_sure_id = match.is_id and not match.stands_in and other.codes >= 0.5
        if other is not column and is_sure_id and other.fullness >= column.fullness and column.is_name_of(other):
            return {other: match}
    return matches


def _choose(choice: Choice, role: str, matches: Matches, described: Sequence[pl.Series] = ()) -> None:
    """Take the surest name, among the columns that are full enough and that the items file describes best."""
    matches = _narrowed(matches, lambda column: column.fullness)
    if len(matches) > 1:
        usual = next(iter(matches))
        matches = _full_enough(matches, role)
        why = "is not what the items file describes"
        if usual not in matches:
            why = f"is blank in {1 - usual.fullness:.0%} of the rows"
        if described:
            cover = {column: max(map(column.coverage_by, described)) for column in matches}
            matches = _narrowed(matches, lambda column: 2 * cover[column] >= max(cover.values()))
        if usual not in matches:
            choice.pass_over(role, usual, next(iter(matches)), why)
        matches = _id_behind_name(matches, role)
    choice.take_surest(role, matches)


def _plausible(choice: Choice, role: str) -> Matches:
    """A doubtful name such as app_id or order_item_id needs cells that vary, and that come again."""
    matches = choice.named(role)

    def could_be(column: Column) -> bool:
        found = matches[column]
        if found.rank > 0 and column.is_constant:
            return False
        return column.has_repeats or not (found.qualified or (role == "user" and found.stands_in))

    return _narrowed(matches, could_be)


def find_item(choice: Choice, described: Sequence[pl.Series]) -> None:
    """`described` holds the columns of an items file that could be its ids."""
    baskets = [column for column in (choice["basket"], *choice.named("basket")) if column]

    def numbers_lines(column: Column) -> bool:
        """An order's lines may be numbered under a name such as Item #, within each order or throughout."""
        return any(column.numbers_lines_of(basket) or (column.counts_up and basket.has_repeats) for basket in baskets)

    matches = _narrowed(_plausible(choice, "item"), lambda column: not numbers_lines(column))
    _choose(choice, "item", matches, described)


def _covers_logged_out_rows(visitor: Column, account: Column) -> bool:
    """A browser is named where the account is not, and few accounts log in from each. A till serves many."""
    pairs = list(zip(visitor.cells, account.cells, strict=True))
    logged_out = [own for own, other in pairs if other is None]
    logins = {(own, other) for own, other in pairs if own is not None and other is not None}
    browsers = {own for own, _ in logins}
    return 2 * logged_out.count(None) < len(logged_out) and len(logins) <= 2 * len(browsers)


def _rows_joined(visitor: Column, account: Column) -> int:
    pairs = list(zip(visitor.cells, account.cells, strict=True))
    logging_in = {own for own, other in pairs if own is not None and other is not None}
    return sum(other is None and own in logging_in for own, other in pairs)


def _find_account_and_visitor(choice: Choice) -> None:
    visitors = [column for column in choice.free() if names.is_visitor(column.name) and not column.is_constant]
    accounts = [
        column
        for column, found in choice.named("user").items()
        if column not in visitors and found.is_id and not found.stands_in and "mail" not in found.stem
    ]
    account = next((column for column in accounts if column.fullness), None)
    if account is None:
        return
    visitors = [visitor for visitor in visitors if _covers_logged_out_rows(visitor, account)]
    if visitors:
        visitor = max(visitors, key=lambda column: _rows_joined(column, account))
        choice.found |= {"user": account, "visitor": visitor}


def prefer_unnamed_visitors(choice: Choice) -> None:
    """Where most views have no user, look for a code on every row that stays the same for each user who is known."""
    user, item, event = choice["user"], choice["item"], choice["event"]
    if not (user and item and event and "interest" in event.roles.values()) or user.fullness >= 0.5:
        return

    def names_visitors(column: Column) -> bool:
        is_code = column.codes > 0.9 and not column.holds_dates and len(column.distinct) > _FEW_VISITORS
        if not is_code or names.is_fact(column.name) or column.follows(item):
            return False
        return column.follows(user, 3) and _covers_logged_out_rows(column, user)

    visitors = list(filter(names_visitors, choice.free()))
    if len(visitors) > 1:
        raise undecided(choice.table, "user", [*visitors, user])
    if visitors:
        choice.found["user"] = visitors[0]
        choice.pass_over("user", user, visitors[0], f"is blank in {1 - user.fullness:.0%} of the rows")


def find_user(choice: Choice, joins_visitors: bool) -> None:
    matches = _plausible(choice, "user")
    group = choice["basket"] or choice["session"]
    if group and all(found.stands_in for found in matches.values()):
        choice.found["user"] = group
    elif joins_visitors and "visitor" not in choice.found:
        _find_account_and_visitor(choice)
    if "user" not in choice.found:
        _choose(choice, "user", matches)
