"""Facts about requests and users, such as a device or a country. Each value has a number in its column, from 1."""

import json
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from corate.arrays import Codes, Ints, Longs
from corate.data.ids import Ids, as_ids, id_text, valid_text
from corate.data.kinds import words_of
from corate.forks import polars_works
from corate.kernels.logs.facts import find_latest
from corate.kernels.rows import for_kernel

MOST_COLUMNS = 16
MOST_VALUES = 4095  # of one column; the commonest are kept
_LONGEST_VALUE = 100
_MOST_NAMES = 64
_BANDS, _MOST_UNBANDED = 5, 12
# Numbers under such a name stand for something, and near ones are no more alike than far ones.
_LABELS = "id code key no number zip zipcode postcode store shop branch region country city segment occupation"


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def fact_name(name: str) -> str:
    """Polars would take a name such as ^size$ for a pattern."""
    return name.strip().lstrip("^")


def as_text(cells: pl.Series) -> pl.Series:
    """Return cells of any type as trimmed text, with null for a blank."""
    return as_ids(cells).cast(pl.String).replace("", None)


def context_column(contexts: Sequence[Mapping[str, object] | None]) -> pl.Series:
    """Return some events' contexts as the `context` column of a frame of events."""
    rows = [context or {} for context in contexts]
    names = dict(Counter(name for row in rows for name in row).most_common(_MOST_NAMES))
    fields = {
        fact_name(name): [None if row.get(name) is None else id_text(row[name]) for row in rows] for name in names
    }
    if not fields:
        return pl.Series("context", [None] * len(rows))
    return pl.DataFrame(fields, schema=dict.fromkeys(fields, pl.String)).to_struct("context")


def parsed_contexts(objects: pl.Series) -> pl.Series:
    """Return `context_column` for JSON objects, or nulls."""
    objects = objects.cast(pl.String).fill_null("{}")
    distinct = objects.unique().sort()
    return context_column(list(map(json.loads, distinct))).gather(distinct.search_sorted(objects))


def context_of(events: pl.DataFrame) -> list[pl.Series]:
    """Return the columns in the `context` of a frame of events."""
    if "context" not in events or events["context"].dtype != pl.Struct:
        return []
    return events["context"].struct.unnest().get_columns()


def users_by_value(cells: pl.Series, owners: Ints) -> pl.DataFrame:
    """Return how many `users` have each `value`, given each cell's user. Counts of different users add up."""
    pairs = pl.DataFrame({"value": cells, "user": owners}).drop_nulls().unique()
    return pairs["value"].cast(pl.String).value_counts(name="users")


@dataclass(frozen=True)
class FactColumn:
    name: str
    values: tuple[str, ...]  # where numbers are in bands, the least of each
    is_banded: bool = False

    @staticmethod
    def of(name: str, tally: pl.DataFrame) -> "FactColumn | None":
        """Learn a column's values from its `users_by_value`. Return None if it puts nobody in a group.

        A value that only one user has, such as an address, is not kept. Many different numbers are put in bands.
        """
        tally = tally.sort("value")
        numbers = tally["value"].cast(pl.Float64, strict=False)
        is_label = (words_of(name) or [""])[-1] in _LABELS.split()
        if len(tally) > _MOST_UNBANDED and numbers.is_finite().sum() > 0.9 * len(tally) and not is_label:
            of_users = numbers.to_numpy().repeat(tally["users"].to_numpy())
            lows = np.quantile(of_users[np.isfinite(of_users)], np.arange(_BANDS) / _BANDS, method="lower")
            column = FactColumn(name, tuple(map(id_text, np.unique(lows))), is_banded=True)
        else:
            shared = tally.filter(pl.col("users") > 1).sort("users", descending=True, maintain_order=True)
            column = FactColumn(name, ()).extended(shared["value"].head(MOST_VALUES))
        return column if len(column.values) > 1 else None

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {value.casefold(): code for code, value in enumerate(self.values, 1)}

    @cached_property
    def _lows(self) -> list[float]:
        return list(map(float, self.values))

    def code(self, text: str | None) -> int:
        """Return a value's number, or 0. Letter case does not matter."""
        if text is None:
            return 0
        if not self.is_banded:
            return self._code_of.get(text.casefold(), 0)
        number = _number(text)
        return max(bisect_right(self._lows, number), 1) if math.isfinite(number) else 0

    def codes(self, cells: pl.Series) -> Codes:
        distinct = cells.unique().drop_nulls()
        codes = pl.Series([self.code(text) for text in distinct], dtype=pl.UInt16)
        if not len(distinct):
            return np.zeros(len(cells), np.uint16)
        return cells.replace_strict(distinct, codes, default=0, return_dtype=pl.UInt16).to_numpy()

    def texts(self, codes: Codes) -> pl.Series:
        return pl.Series(self.name, [None, *self.values], pl.String).gather(codes)

    def extended(self, texts: Iterable[str]) -> "FactColumn":
        """Add the values that are new, as far as there is room. The others keep their numbers."""
        if self.is_banded:
            return self
        new: dict[str, str] = {}
        for text in texts:
            if not self.code(text) and 0 < len(text) <= _LONGEST_VALUE:
                new.setdefault(text.casefold(), text)
        return replace(self, values=(*self.values, *new.values())[:MOST_VALUES]) if new else self

    def label(self, code: int) -> str:
        """Say what a number stands for, as it would follow "is"."""
        if not self.is_banded:
            return self.values[code - 1]
        bounds = [f"at least {self.values[code - 1]}"] if code > 1 else []
        if code < len(self.values):
            bounds.append(f"under {self.values[code]}")
        return " and ".join(bounds)


@dataclass(frozen=True, eq=False)
class UserRows:
    users: pl.Series  # distinct ids as text, rising
    codes: Codes  # users × the columns that there were at the time

    @staticmethod
    def of(users: pl.Series, codes: Codes) -> "UserRows":
        """A user's last row counts."""
        rows = users.to_frame("user").with_row_index().unique("user", keep="last").sort("user")
        return UserRows(rows["user"], codes[rows["index"].to_numpy()])

    @cached_property
    def ids(self) -> Ids:
        return Ids(self.users)


def widened(codes: Codes, width: int) -> Codes:
    return codes if codes.shape[1] == width else np.pad(codes, ((0, 0), (0, width - codes.shape[1])))


def latest_known(codes: Codes, indptr: Longs) -> Codes:
    """Return each user's latest known value in each column, where their rows are indptr[u]:indptr[u + 1]."""
    found = np.zeros((len(indptr) - 1, codes.shape[1]), np.uint16)
    find_latest(for_kernel(codes, np.uint16), for_kernel(indptr, np.int64), found)
    return found


def overlaid(codes: Codes | None, over: Codes | None) -> Codes | None:
    """Return some facts with others in their place, where those are known."""
    if codes is None or over is None:
        return over if codes is None else codes
    return np.where(over > 0, over, codes)


@dataclass(frozen=True, eq=False)
class Facts:
    """The columns of a data set's facts, and what users are known for, whether or not they have events."""

    columns: tuple[FactColumn, ...] = ()
    # Each is far shorter than the one before and overrides it, so that a change costs little on average.
    layers: tuple[UserRows, ...] = ()

    def place(self, name: str) -> int:
        """Return a column's place, or -1."""
        key = fact_name(name).casefold()
        return next((place for place, column in enumerate(self.columns) if column.name.casefold() == key), -1)

    def with_columns(self, table: Iterable[pl.Series], owners: Ints) -> "Facts":
        """Add the columns and values that several users share. `owners` has the user of each row."""
        return self.with_tallies((cells.name, users_by_value(cells, owners)) for cells in table)

    def with_tallies(self, tallies: Iterable[tuple[str, pl.DataFrame]]) -> "Facts":
        """Return `with_columns` for each column's name and `users_by_value`."""
        facts = self
        for name, tally in tallies:
            found, place, columns = FactColumn.of(name, tally), facts.place(name), list(facts.columns)
            if found is not None and place >= 0:
                columns[place] = columns[place].extended(found.values)
            elif found is not None and len(columns) < MOST_COLUMNS:
                columns.append(found)
            facts = replace(facts, columns=tuple(columns))
        return facts

    def with_values(self, table: Iterable[pl.Series]) -> "Facts":
        """Add new values of the known columns."""
        columns = list(self.columns)
        for cells in table:
            if (place := self.place(cells.name)) >= 0:
                columns[place] = columns[place].extended(cells.unique(maintain_order=True).drop_nulls())
        return replace(self, columns=tuple(columns))

    def codes(self, table: Iterable[pl.Series], height: int) -> Codes:
        """Return rows × columns, with 0 for whatever is not known."""
        codes = np.zeros((height, len(self.columns)), np.uint16)
        for cells in table:
            if (place := self.place(cells.name)) >= 0:
                codes[:, place] = self.columns[place].codes(cells)
        return codes

    def of_request(self, context: Iterable[tuple[str, str]]) -> Codes:
        """Return `codes` for one row of names and values."""
        codes = np.zeros((1, len(self.columns)), np.uint16)
        for name, value in context:
            if (place := self.place(name)) >= 0:
                codes[0, place] = self.columns[place].code(value)
        return codes

    def texts(self, codes: Codes) -> pl.Series:
        """Undo `codes`, as the `context` column of a frame of events."""
        fields = [column.texts(codes[:, place]) for place, column in enumerate(self.columns)]
        return pl.DataFrame(fields).to_struct("context")

    def of_users(self, users: pl.Series | Sequence[object]) -> Codes | None:
        """Return some users' own facts, or None if nobody has any."""
        if not self.layers:
            return None
        codes = np.zeros((len(users), len(self.columns)), np.uint16)
        for layer in self.layers:
            if isinstance(users, pl.Series) and len(users) > 1 and polars_works():
                rows = layer.ids.find_all(users)
            else:
                rows = np.array([-1 if user is None else layer.ids.find(user) for user in users], np.int32)
            codes[rows >= 0] = widened(layer.codes[rows[rows >= 0]], len(self.columns))
        return codes

    def with_users(self, users: pl.Series, table: Sequence[pl.Series]) -> "Facts":
        """Set some users' facts in the known columns of a table. A blank clears a fact, and other columns stay."""
        named = [place for cells in table if (place := self.place(cells.name)) >= 0]
        if not named or not len(users):
            return self
        codes = self.codes(table, len(users))
        if (before := self.of_users(users)) is not None:
            others = np.setdiff1d(np.arange(len(self.columns)), named)
            codes[:, others] = before[:, others]
        layers, latest = list(self.layers), UserRows.of(users, codes)
        while layers and 2 * len(latest.users) >= len(layers[-1].users):
            earlier = layers.pop()
            all_codes = np.concatenate([widened(earlier.codes, len(self.columns)), latest.codes])
            latest = UserRows.of(pl.concat([earlier.users, latest.users]), all_codes)
        return replace(self, layers=(*layers, latest))

    def with_users_table(self, users: pl.DataFrame) -> "Facts":
        """Learn from text columns, `user` first, and set those users' facts."""
        ids, *table = users.get_columns()
        return self.with_columns(table, ids.rank("dense").to_numpy()).with_users(ids, table)

    def with_changes(self, changes: Iterable[Mapping[str, object]]) -> "Facts":
        """Return `with_users` for some dicts, each with a `user`. A key that is left out stays as it was."""
        rows: dict[str, dict[int, str | None]] = {}
        for change in changes:
            row = rows.setdefault(valid_text(id_text(change["user"])), {})
            for name, value in change.items():
                if (place := self.place(name)) >= 0:
                    row[place] = None if value is None else valid_text(id_text(value))
        facts = self
        for place, column in enumerate(self.columns):
            value_of = {user: row[place] for user, row in rows.items() if place in row}
            cells = [pl.Series(column.name, list(value_of.values()), pl.String)]
            facts = facts.with_values(cells).with_users(pl.Series(list(value_of), dtype=pl.String), cells)
        return facts

    def user_ids(self) -> pl.Series:
        return pl.concat([pl.Series("user", [], pl.String), *(layer.users for layer in self.layers)]).unique()

    def without_users(self, users: Iterable[object]) -> "Facts":
        unwanted, layers = [valid_text(id_text(user)) for user in users], []
        for layer in self.layers:
            kept = ~layer.users.is_in(unwanted)
            if kept.any():
                layers.append(UserRows(layer.users.filter(kept), layer.codes[kept.to_numpy()]))
        return replace(self, layers=tuple(layers))
