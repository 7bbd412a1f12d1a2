"""What has been posted and deleted, in SQLite or PostgreSQL."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from corate.errors import CorateError
from corate.reading.formats.database import database_url
from corate.service.results.tables import erase_user
from corate.service.state import schema
from corate.service.state.changes import Change, event_key, user_key
from corate.service.state.database import Database, Row, Session, StoreError, placeholders
from corate.service.state.postgres import PostgreSQL
from corate.service.state.sqlite import SQLite

__all__ = ["Erasure", "Facts", "Store", "StoreError", "StoreState"]

_PAGE = 5000  # rows; making a table of them holds Python's lock, and so a worker's requests
_AT_ONCE = 500
# The columns of the log that hold the fields of a Change.
_CHANGE = (
    "action",
    "user_id",
    "item_id",
    "time",
    "value",
    "event",
    "role",
    "basket",
    "known",
    "list_id",
    "position",
    "revenue",
    "context",
)
BLANKS = ", ".join(f"{column} = NULL" for column in ("user_key", *_CHANGE))
_FRAME: dict[str, Any] = {
    "sequence": pl.Int64,
    "place": pl.Int32,
    "action": pl.Enum(["add", "set", "delete"]),
    "user": pl.String,
    "item": pl.String,
    "time": pl.Int64,
    "value": pl.Float32,
    "event": pl.Categorical,
    "role": pl.Categorical,
    "basket": pl.String,
    "known": pl.Float32,
    "list": pl.String,
    "position": pl.Int32,
    "revenue": pl.Float64,
    "context": pl.Categorical,
}

Facts = dict[str, str | None]  # an item's or a user's posted cells, by column
RefitKind = Literal["plain", "forced", "rollback"]


class StoreState(NamedTuple):
    """Each number is the sequence of a write: its time in microseconds, or one more than the last if that is later.

    So a store that has gone back to an older copy never gives out a number twice.
    """

    identity: str  # tells this store from one made later in the same place
    sequence: int  # the latest write of any kind
    refit: int  # the latest request for a refit
    logged: int  # the latest rating, event or deletion
    items: int  # the latest change to an item, or to a user's facts
    erased: int  # the latest deletion of a user
    intact: bool  # whether it still has the write that the caller saw last


class Erasure(NamedTuple):
    sequence: int
    until: int  # the time up to which the user's rows in the source are hidden


def _database_at(address: str) -> Database:
    url, name = database_url(address if "://" in address else Path(address).expanduser())
    if url.get_backend_name() == "postgresql":
        return PostgreSQL(url, name)
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return SQLite(url, name)
    raise CorateError(f"A store is a SQLite file or a postgresql:// URL, and {name} is neither.")


class Store:
    def __init__(self, address: str) -> None:
        """`address` is the path of a SQLite file or a database URL."""
        self.address, self.database = address, _database_at(address)
        self.name, self.path = self.database.name, self.database.path
        self._identity, self._highest = "", 0

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Store, (self.address,)

    def create(self) -> None:
        """Make the tables, or bring older ones up to date."""
        if self.path:
            with suppress(OSError):  # connecting will name any cause but that it exists
                self.path.touch(0o600, exist_ok=False)
        schema.migrate(self.database)

    def close(self) -> None:
        self.database.close()

    def close_whole(self) -> None:
        """Leave a SQLite store in its one file, whatever the other processes did as they ended."""
        if isinstance(self.database, SQLite):
            with suppress(StoreError):
                self.database.checkpoint()
        self.close()

    @property
    def identity(self) -> str:
        return self._identity or self.state().identity

    def state(self, seen: int = 0) -> StoreState:
        """`seen` is the sequence of a write that the store had earlier."""
        [row] = self.database.run(
            """SELECT identity, sequence, refit, logged, items, erased,
            EXISTS (SELECT 1 FROM corate_writes WHERE sequence = ?) FROM corate_state""",
            seen,
        )
        state = StoreState._make(row)
        self._identity = self._identity or state.identity
        if state.identity != self._identity:
            raise StoreError(f"The store {self.name} was replaced by another. Restart the service.")
        self._highest = max(self._highest, seen, state.sequence)
        return state

    def changes(self, after: int, until: int, most: int | None = None) -> pl.DataFrame:
        """Return the sequence, place and fields of each Change but erasures, or of the latest `most`, in order."""
        page = f"""SELECT sequence, place, {", ".join(_CHANGE)} FROM corate_log
            WHERE (sequence, place) > (?, ?) AND sequence <= ? AND item_id IS NOT NULL
            ORDER BY sequence, place LIMIT {_PAGE}"""
        parts = [pl.DataFrame(schema=_FRAME)]
        last: Row = (after + 1, -1)
        if most is not None:
            latest_skipped = f"""SELECT sequence, place FROM corate_log
                WHERE sequence > ? AND sequence <= ? AND item_id IS NOT NULL
                ORDER BY sequence DESC, place DESC LIMIT 1 OFFSET {most}"""
            [last] = self.database.run(latest_skipped, after, until) or [last]
        while rows := self.database.run(page, *last, until):
            parts.append(pl.DataFrame(rows, _FRAME, orient="row"))
            last = rows[-1][:2]
        return pl.concat(parts)

    def changes_of(self, users: Mapping[str, int], most: int = 2**62) -> dict[str, list[tuple[int, Change]]] | None:
        """Return each user's changes but impressions after a sequence, with their own, or None if over `most`."""
        found: dict[str, list[tuple[int, Change]]] = {}
        names, identity = list(users), self.identity
        for start in range(0, len(names), _AT_ONCE):
            part = names[start : start + _AT_ONCE]
            asked = [(at, user_key(identity, user), users[user]) for at, user in enumerate(part)]
            rows = self.database.run(
                f"""SELECT column1, sequence, place, {", ".join(_CHANGE)}
                FROM (VALUES {", ".join(["(?, ?, ?)"] * len(asked))}) AS asked CROSS JOIN corate_log
                WHERE user_key = column2 AND sequence > column3 AND action <> 'facts'
                AND (role IS NULL OR role <> 'shown') LIMIT {most + 1}""",
                *chain.from_iterable(asked),
            )
            if len(rows) > most:
                return None
            for row in sorted(rows):
                found.setdefault(part[row[0]], []).append((row[1], Change._make(row[3:])))
        return found

    def erasures(self, after: int) -> dict[int, Erasure]:
        """Return the latest erasure of each user, by their key, with the furthest time of any."""
        # To group by user, SQLite would walk the whole log by its index of users.
        statement = "SELECT user_key, sequence, time FROM corate_log WHERE action = 'erase' AND sequence > ?"
        found: dict[int, Erasure] = {}
        for key, sequence, until in sorted(self.database.run(statement, after)):
            found[key] = Erasure(sequence, max(until, found[key].until) if key in found else until)
        return found

    def items(self, after: int) -> dict[str, Facts]:
        """Return all that has been posted about each item that has changed."""
        statement = "SELECT item_id, facts FROM corate_items WHERE sequence > ? ORDER BY sequence, item_id"
        return {item: json.loads(facts) for item, facts in self.database.run(statement, after)}

    def user_facts(self, after: int) -> dict[str, Facts]:
        """Return the cells that have been posted about users after a sequence."""
        statement = "SELECT sequence, place, user_id, context FROM corate_log WHERE action = 'facts' AND sequence > ?"
        found: dict[str, Facts] = {}
        for _, _, user, facts in sorted(self.database.run(statement, after)):
            found.setdefault(user, {}).update(json.loads(facts))
        return found

    def events_of(self, user: str, n: int, offset: int) -> list[Change]:
        """Return a user's posted events that have not been deleted or replaced, the latest first."""
        rows = self.database.run(
            f"""SELECT {", ".join(f"posted.{column}" for column in _CHANGE)} FROM corate_log AS posted LEFT JOIN (
                SELECT item_id, max(sequence) AS sequence FROM corate_log
                WHERE user_key = ? AND action IN ('set', 'delete') GROUP BY item_id
            ) AS replaced ON replaced.item_id = posted.item_id
            WHERE user_key = ? AND action = 'add'
            AND (role = 'shown' OR posted.sequence >= coalesce(replaced.sequence, 0))
            ORDER BY time DESC, posted.sequence DESC, place DESC LIMIT {n} OFFSET {offset}""",
            *[user_key(self.identity, user)] * 2,
        )
        return list(map(Change._make, rows))

    def extreme_ratings(self, after: int) -> list[tuple[float, str]]:
        """Return the lowest and the highest value that was set, each with its item."""
        statement = "SELECT value, item_id FROM corate_log WHERE action = 'set' AND sequence > ? ORDER BY value"
        return [row for order in ("ASC", "DESC") for row in self.database.run(f"{statement} {order} LIMIT 1", after)]

    def logged_items(self, after: int) -> list[str]:
        statement = "SELECT DISTINCT item_id FROM corate_log WHERE action IN ('set', 'add') AND sequence > ?"
        return [item for (item,) in self.database.run(statement, after)]

    def earliest_times(self, after: int) -> dict[str, int]:
        """Return the earliest time among the changes of each action."""
        statement = """SELECT action, min(time) FROM corate_log
            WHERE sequence > ? AND action IN ('add', 'set', 'delete', 'erase') GROUP BY 1"""
        return dict(self.database.run(statement, after))

    def has_changes(self, after: int, until: int) -> bool:
        """Whether a fit up to `until` would differ from one up to `after`. It takes every item, erasure and pruning."""
        statement = "SELECT 1 FROM corate_log WHERE sequence > ? AND sequence <= ? LIMIT 1"
        [latest] = self.database.run("SELECT items, erased, pruned FROM corate_state")
        return max(latest) > after or bool(self.database.run(statement, after, until))

    @contextmanager
    def writing(self, *columns: str) -> Iterator[tuple[Session, int]]:
        """Number a write, and note its number in some columns of the state.

        The state stays locked until the commit, so numbers become visible in order and a reader never skips one.
        """
        self.database.maintain()
        identity = self.identity
        least = max(time.time_ns() // 1000, self._highest + 1)
        number = "CASE WHEN sequence < ? THEN ? ELSE sequence + 1 END"
        settings = ", ".join(f"{column} = {number}" for column in ("sequence", *columns))
        with self.database.transaction() as session:
            statement = f"UPDATE corate_state SET {settings} WHERE identity = ? RETURNING sequence"
            if not (rows := session.run(statement, *[least, least] * (1 + len(columns)), identity)):
                raise StoreError(f"The store {self.name} was replaced by another. Restart the service.")
            session.insert("corate_writes", ["sequence"], rows)
            yield session, rows[0][0]

    def accounts_of(self, session: Session | Database, users: Sequence[str]) -> dict[str, str]:
        """Return the account of each of these users who has been folded into one."""
        if not users or not session.run("SELECT 1 FROM corate_log WHERE action = 'left' LIMIT 1"):
            return {}
        key_of = {user: user_key(self.identity, user) for user in set(users)}
        statement = "SELECT user_key, basket FROM corate_log WHERE action = 'left' AND user_key IN"
        found: dict[int, str] = dict(session.run(f"{statement} ({placeholders(len(key_of))})", *key_of.values()))
        further = self.accounts_of(session, list(found.values()))
        return {user: further.get(found[key], found[key]) for user, key in key_of.items() if key in found}

    def folds(self, after: int) -> dict[str, str]:
        """Return the account of each visit that was folded after a sequence."""
        return dict(
            self.database.run("SELECT basket, user_id FROM corate_log WHERE action = 'fold' AND sequence > ?", after)
        )

    def write(self, changes: Sequence[Change], ids: Sequence[str | None] = ()) -> int:
        """Append changes, all or none, durably. Return how many there were, less those whose id has been seen."""
        identity = self.identity
        keys: list[bytes | None] = [None if given is None else event_key(identity, given) for given in ids]
        with self.writing("logged") as (session, sequence):
            if accounts := self.accounts_of(session, [change.user for change in changes]):
                changes = [change._replace(user=accounts.get(change.user, change.user)) for change in changes]
            rows = [
                (sequence, place, user_key(identity, change.user), keys[place] if keys else None, *change)
                for place, change in enumerate(changes)
            ]
            columns = ("sequence", "place", "user_key", "event_key", *_CHANGE)
            return session.insert("corate_log", columns, rows)

    def erase(self, user: str, until: int) -> None:
        """Blank a user's rows, and hide those in the source up to a time. A late retry of an event stays ignored."""
        self.erase_keys({user_key(self.identity, user): until})

    def erase_keys(self, until_by_key: Mapping[int, int]) -> None:
        with self.writing("logged", "erased") as (session, sequence):
            rows = []
            for place, (key, until) in enumerate(self._with_visits(session, until_by_key).items()):
                # These were posted under another id, such as a visit's, and the source gave them to this user.
                moved = "SELECT sequence, place FROM corate_retired WHERE buyer_key = ?"
                session.run(f"UPDATE corate_log SET {BLANKS} WHERE (sequence, place) IN ({moved})", key)
                session.run("DELETE FROM corate_retired WHERE buyer_key = ?", key)
                session.run(f"UPDATE corate_log SET {BLANKS} WHERE user_key = ? AND action <> 'erase'", key)
                erase_user(session, key)
                rows.append((sequence, place, key, "erase", until))
            session.insert("corate_log", ("sequence", "place", "user_key", "action", "time"), rows)

    def _with_visits(self, session: Session, until_by_key: Mapping[int, int]) -> dict[int, int]:
        """Add the visits that were folded into these users. Where a visit alone is erased, its account forgets it."""
        found = dict(until_by_key)
        links = "SELECT action, user_id, basket FROM corate_log WHERE user_key = ? AND action IN ('fold', 'left')"
        for key, until in until_by_key.items():
            for action, user, other in session.run(links, key):
                if action == "fold":
                    found.setdefault(user_key(self.identity, other), until)
                else:
                    account: str = self.accounts_of(session, [other]).get(other) or other
                    own_fold = "user_key = ? AND action = 'fold' AND basket = ?"
                    session.run(
                        f"UPDATE corate_log SET {BLANKS} WHERE {own_fold}", user_key(self.identity, account), user
                    )
        return found

    def write_items(self, items: Mapping[str, Facts], merged: int = 0) -> None:
        """Set some cells of some items, all or none, durably. `merged` is the sequence up to which the model has them.

        A null that the model has taken in is dropped, since it would now blank the cell of the items file.
        """
        ids = list(items)
        known: dict[str, Facts] = {}
        with self.writing("items") as (session, sequence):
            for part in (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)):
                statement = "SELECT item_id, facts, sequence FROM corate_items WHERE item_id IN"
                for item, facts, written in session.run(f"{statement} ({placeholders(len(part))})", *part):
                    cells = json.loads(facts).items()
                    known[item] = {name: cell for name, cell in cells if cell is not None or written > merged}
            rows = [(item, json.dumps(known.get(item, {}) | items[item]), sequence) for item in ids]
            replace = "(item_id) DO UPDATE SET facts = excluded.facts, sequence = excluded.sequence"
            session.insert("corate_items", ("item_id", "facts", "sequence"), rows, replace)

    def write_users(self, users: Mapping[str, Facts]) -> None:
        """Set some facts of some users, all or none, durably."""
        identity, now = self.identity, int(time.time())
        with self.writing("items") as (session, sequence):
            accounts = self.accounts_of(session, list(users))
            owners = [accounts.get(user, user) for user in users]
            rows = [
                (sequence, place, user_key(identity, user), "facts", user, now, json.dumps(facts))
                for place, (user, facts) in enumerate(zip(owners, users.values(), strict=True))
            ]
            session.insert(
                "corate_log", ("sequence", "place", "user_key", "action", "user_id", "time", "context"), rows
            )

    def refit_kind(self, generation: int) -> RefitKind:
        [(forced, rolled_back)] = self.database.run("SELECT forced, rolled_back FROM corate_state")
        if generation == rolled_back:
            return "rollback"
        return "forced" if generation == forced else "plain"

    def request_refit(self, kind: RefitKind = "plain") -> int:
        """Ask every server on this store to refit on what it holds now. Return the request's number."""
        marks = {"plain": [], "forced": ["forced"], "rollback": ["rolled_back"]}
        with self.writing("refit", *marks[kind]) as (_, sequence):
            return sequence
