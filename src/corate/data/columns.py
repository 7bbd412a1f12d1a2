"""Which column is which: as the user says, else by its name, else by its position."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from corate.data import names
from corate.data.options import ROLES, Options
from corate.data.table import Table, shown
from corate.errors import CorateError, unknown

_TELLING_ROWS = 50  # enough for an item to come twice


def share(column: pl.Series, test: Callable[[str], bool]) -> float:
    """Return the share of a sample's filled cells whose text passes a test."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return 0.0
    texts = [text for text in column.head(200).cast(pl.String) if text and text.lower() not in names.MISSING]
    return sum(map(test, texts)) / len(texts) if texts else 0.0


def _holds_numbers(column: pl.Series) -> bool:
    return share(column, lambda text: names.is_number(text) or text.lower() in names.YES_OR_NO) >= 0.5


def _holds_times(column: pl.Series) -> bool:
    """Dates, or numbers that only make sense as epoch times."""
    return share(column, lambda text: names.is_date(text) or (text.isdecimal() and len(text) in (9, 10, 13))) > 0.9


def _is_empty(column: pl.Series) -> bool:
    return column.null_count() == len(column) > 0


@dataclass
class _Chooser:
    table: Table
    found: dict[str, int | None]

    @property
    def header(self) -> list[str]:
        return self.table.names

    def free(self) -> list[int]:
        return [at for at in range(len(self.table.sample)) if at not in self.found.values()]

    def undecided(self, role: str, candidates: list[int]) -> CorateError:
        labels = " or ".join(self.table.label(at) for at in candidates[:5])
        name = self.header[candidates[0]] if self.header else ""
        usable = name.isidentifier() and self.header.count(name) == 1
        optional = f", or --columns {role}=none" * (role == "rating")
        flag = f"--columns {role}={name if usable else candidates[0] + 1}{optional}"
        return CorateError(f"In {self.table.name}, the {role} could be {labels}. Say which, as in {flag}.")

    def as_given(self, role: str, given: str) -> None:
        header, width = self.table.header or [], len(self.table.sample)
        same = [at for at, name in enumerate(header) if name == given]
        same = same or [at for at, name in enumerate(header) if names.simplified(name) == names.simplified(given) != ""]
        if len(same) > 1:
            raise self.undecided(role, same)
        if not same and given.lower() == "none" and role in ("rating", "time", "title"):
            self.found[role] = None
            return
        if not same and not (given.isdecimal() and len(given) < 9 and 1 <= int(given) <= width):
            if given.isdecimal() or not header:
                raise CorateError(f"{self.table.name} has no column {shown(given)}. Give a number from 1 to {width}.")
            raise unknown("column", given, header)
        column = same[0] if same else int(given) - 1
        if column in self.found.values():
            raise CorateError(f"--columns gives {self.table.label(column)} two roles.")
        self.found[role] = column

    def by_name(self, role: str) -> None:
        matches = {at: found for at in self.free() if self.header and (found := names.match(self.header[at], role))}
        if role == "rating":  # a column of comments may be called "value" or "label"
            matches = {at: m for at, m in matches.items() if m.rank < 3 or _holds_numbers(self.table.sample[at])}
        matches = {at: m for at, m in matches.items() if not _is_empty(self.table.sample[at])} or matches
        if not matches:
            return
        best = min(matches, key=lambda at: matches[at][:2])
        rivals = [
            at for at, m in matches.items() if m.rank == matches[best].rank and self._rivals(role, m, matches[best])
        ]
        if len(rivals) > 1 and role != "time":
            raise self.undecided(role, rivals)
        if role == "time":  # a date beside a time of day
            best = next((at for at in sorted(matches, key=lambda at: matches[at][:2]) if self._is_moment(at)), best)
        self.found[role] = best

    def _is_moment(self, column: int) -> bool:
        return _holds_numbers(self.table.sample[column]) or _holds_times(self.table.sample[column])

    @staticmethod
    def _rivals(role: str, other: names.Match, best: names.Match) -> bool:
        """user_id is surer than user_name, but no surer than customer."""
        if role == "rating" or other.stem == best.stem:
            return other.ending == best.ending
        return names.is_id(other) or not names.is_id(best)

    def ids_by_position(self) -> None:
        lacking = [role for role in ("user", "item") if role not in self.found]
        free = [at for at in self.free() if not _is_empty(self.table.sample[at])]
        free = free if len(free) >= len(lacking) else self.free()
        if self.header and lacking:
            unnumbered = [at for at in free if not names.numbers_rows(self.header[at])]
            serial = len(free) > len(lacking) and len(unnumbered) >= len(lacking)
            free = [at for at in free if at in unnumbered or not (serial and self._counts_up(at))]
            if lacking == ["user"] and free:
                self._refuse_items_file(self.found["item"], free[0])
            if lacking == ["item"] and free and free[0] < (self.found["user"] or 0):  # not in its usual place
                rivals = [at for at in free[1:] if share(self.table.sample[at], names.is_number) < 0.5]
                if rivals := [at for at in rivals if not _holds_times(self.table.sample[at])]:
                    raise self.undecided("item", [*rivals, free[0]])
            value = self.found.get("rating")
            if value is not None and len(before := [at for at in free if at < value]) > len(lacking):
                raise self.undecided(lacking[0], before)
        if len(free) < len(lacking):
            held = ", ".join(map(shown, self.table.header or [c[0] for c in self.table.sample if len(c)]))[:200]
            advice = "Name them with --columns, or give --separator if the fields were not split."
            raise CorateError(f"{self.table.name} needs a user and an item column, and has only: {held}. {advice}")
        self.found |= zip(lacking, free, strict=False)

    def _refuse_items_file(self, item: int | None, other: int) -> None:
        """With no user named, a table that lists each item once and then describes it holds no ratings."""
        if item is None or item > other or not self._counts_up(item):
            return
        is_long = len(self.table.sample[item]) >= _TELLING_ROWS
        describes = names.simplified(self.header[other]) in ("title", "genre", "genres", "description")
        if describes or (is_long and ("rating" not in self.found or self._counts_up(other))):
            problem = f"{self.table.name} looks like an items file: it names no user, and has each item once"
            raise CorateError(f"{problem}. Give it as --items beside the ratings, or name --columns user=NAME.")

    def _counts_up(self, column: int) -> bool:
        return self.table.sample[column].n_unique() == len(self.table.sample[column])

    def values_by_position(self, options: Options) -> None:
        sample = self.table.sample
        free = [at for at in self.free() if not _is_empty(sample[at])]
        if self.header:
            free = [
                at for at in free if not names.is_other_fact(self.header[at]) and not names.roles_of(self.header[at], 2)
            ]
        if "time" not in self.found and (moments := [at for at in free if _holds_times(sample[at])]):
            self.found["time"] = moments[0]
            free.remove(moments[0])
        if "rating" in self.found:
            return
        numeric = [at for at in free if share(sample[at], names.is_number) >= 0.5]
        if not self.header and free:
            self.found["rating"] = free[0]
            if "time" not in self.found and free[1:] and free[1] in numeric:
                self.found["time"] = free[1]
        elif len(numeric) > 1:
            raise self.undecided("rating", numeric)
        elif numeric:
            self.found["rating"] = numeric[0]
            if not options.kind and not names.match(self.header[numeric[0]], "rating"):
                advice = "--columns rating=none ignores it, and --kind ratings or --kind counts says what it holds"
                self.table.notes.append(f"Took {self.table.label(numeric[0])} as the rating, by its place; {advice}.")


def given_column(table: Table, role: str, given: str) -> int | None:
    """Return the column that the user gave by name or number, or None for `none`."""
    chooser = _Chooser(table, {})
    chooser.as_given(role, given)
    return chooser.found[role]


def find_columns(table: Table, options: Options, roles: tuple[str, ...] = ROLES) -> dict[str, int]:
    """Return the column of each role that has one."""
    chooser = _Chooser(table, {})
    for role, given in options.columns.items():
        chooser.as_given(role, given)
    if options.kind == "events":
        roles = tuple(role for role in roles if role != "rating")
    for role in ROLES:
        if role not in chooser.found:
            try:
                chooser.by_name(role)
            except CorateError:
                if role in roles:
                    raise
                chooser.found[role] = None
    chooser.ids_by_position()
    if "rating" not in roles and chooser.header:
        chooser.found.setdefault("rating", None)
    chooser.values_by_position(options)
    return {role: at for role in roles if (at := chooser.found.get(role)) is not None}
