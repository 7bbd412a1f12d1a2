"""The columns that have a role so far, and the errors that ask for another."""

from itertools import takewhile

from corate.errors import CorateError, unknown
from corate.reading.infer import names
from corate.reading.infer.evidence import Column, columns_of
from corate.reading.table import Table
from corate.wording import shown

_LOOKED_AT = 1000  # columns
_MAY_SHARE = ({"user", "basket"}, {"user", "session"})

Matches = dict[Column, names.Match]  # the surest first


def given_column(table: Table, role: str, given: str) -> int | None:
    """Return the column that the user gave by name or number, or None for `none`."""
    header, width = table.header or [], len(table.sample)
    same = [at for at, name in enumerate(header) if name == given]
    same = same or [at for at, name in enumerate(header) if names.simplified(name) == names.simplified(given) != ""]
    if len(same) > 1:
        raise undecided(table, role, [columns_of(table)[at] for at in same])
    if same:
        return same[0]
    if given.lower() == "none" and role not in ("user", "item", "id"):
        return None
    if given.isdecimal() and len(given) < 9 and 1 <= int(given) <= width:
        return int(given) - 1
    if given.isdecimal() or not header:
        raise CorateError(f"{table.name} has no column {shown(given)}. Give a number from 1 to {width}.")
    raise unknown("column", given, header)


def undecided(table: Table, role: str, candidates: list[Column]) -> CorateError:
    labels = " or ".join(column.label for column in candidates[:5])
    advice = f"Say which, as in --columns {role}={candidates[0].as_typed}"
    if role == "rating":
        advice += ", or --columns rating=none"
        if not any(names.roles_of(column.name) for column in candidates):
            advice += f". If each of them holds ratings, give {wide_flags(table)}"
    return CorateError(f"In {table.name}, the {role} could be {labels}. {advice}.")


def unknown_ids(table: Table, problem: str) -> CorateError:
    """Ask for the user and the item, showing a cell of each column."""
    filled = [column for column in columns_of(table)[:12] if column.filled]
    columns = ", ".join(f"{column.as_typed} ({shown(column.filled[0])})" for column in filled)
    advice = f"Say which they are with --columns user=NAME,item=NAME, by name or number: {columns}"
    of_tills = "If there are no customers, give the order as both user and basket"
    return CorateError(f"In {table.name}, {problem}. {advice}. {of_tills}.")


def wide_flags(table: Table, by_item: bool = False) -> str:
    """Return the flags that read a table as a sheet, with the likeliest of its leading columns as the ids."""

    def named(column: Column) -> set[str]:
        return names.roles_of(column.name, 2) & {"user", "item"}

    def leads(column: Column) -> bool:
        return not column.holds_numbers or bool(table.names and (named(column) or names.numbers_rows(column.name)))

    def doubts(column: Column) -> tuple[bool, ...]:
        return column.is_empty, column.holds_dates, not named(column), column.holds_numbers

    columns = columns_of(table)
    ids = min(takewhile(leads, columns), key=doubts, default=columns[0])
    layout, role = ("wide-items", "item") if by_item or named(ids) == {"item"} else ("wide", "user")
    return f"--layout {layout} --columns {role}={ids.as_typed}"


def _are_rivals(role: str, other: names.Match, best: names.Match) -> bool:
    """user_id is surer than user_name, but no surer than customer."""
    if other.rank != best.rank or other.qualified != best.qualified:
        return False
    if role == "rating" or other.stem == best.stem:
        return other.ending == best.ending
    return other.is_id or not best.is_id


class Choice:
    """A role is absent from `found` while it is open, and None once it is settled that no column has it."""

    def __init__(self, table: Table, given: dict[str, str]) -> None:
        self.table, self.columns = table, columns_of(table)
        self.given = set(given)
        self.guessed: set[str] = set()  # roles that were taken by position
        self.found: dict[str, Column | None] = {}
        for role, text in given.items():
            at = given_column(table, role, text)
            column = None if at is None else self.columns[at]
            shared = {role, *(other for other, taken in self.found.items() if column and taken is column)}
            if len(shared) > 1 and shared not in _MAY_SHARE:
                raise CorateError(f"--columns gives {table.label(at or 0)} two roles.")
            self.found[role] = column

    def __getitem__(self, role: str) -> Column | None:
        return self.found.get(role)

    def free(self) -> list[Column]:
        return [column for column in self.columns[:_LOOKED_AT] if column not in self.found.values()]

    def named(self, role: str) -> Matches:
        """Return the free columns whose names stand for a role, the surest first."""
        matches = [(column, found) for column in self.free() if (found := names.match(column.name, role))]
        return dict(sorted(matches, key=lambda pair: pair[1].doubts))

    def take_surest(self, role: str, matches: Matches) -> None:
        """Give a role to the first of some columns, and stop if another is as sure."""
        if not matches:
            return
        best = next(iter(matches.values()))
        rivals = [column for column in self.free() if column in matches and _are_rivals(role, matches[column], best)]
        if not all(best.qualified and rival.is_alias_of(rivals[0]) for rival in rivals[1:]):
            raise undecided(self.table, role, rivals)
        self.found[role] = rivals[0]

    def pass_over(self, role: str, usual: Column, chosen: Column, why: str) -> None:
        advice = f"--columns {role}={usual.as_typed} overrides"
        self.table.notes.append(f"Took {chosen.label} as the {role}, since {usual.label} {why}; {advice}.")
