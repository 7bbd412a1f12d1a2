"""The tables of results, and how they are written.

SQLite moves rows within its file as others are pruned, so these tables name a user or a basket only by a hash.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from corate.service.state.database import Database, Row, Session, StoreError, placeholders

if TYPE_CHECKING:
    from corate.service.state.store import Store

SECOND = 1_000_000  # lists and writes are timed in microseconds
DAY = 86_400 * SECOND
_AT_ONCE = 500

# Part of schema 3.
STATEMENTS = (
    # How many writes these tables have had, and the sequence up to which the log has been credited.
    "ALTER TABLE corate_state ADD COLUMN recorded BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE corate_state ADD COLUMN credited BIGINT NOT NULL DEFAULT 0",
    """CREATE TABLE corate_lists (id BYTEA NOT NULL PRIMARY KEY, time BIGINT NOT NULL, user_key BIGINT,
    placement TEXT NOT NULL, items TEXT NOT NULL, first_rank INTEGER NOT NULL, model BIGINT NOT NULL,
    experiment TEXT, arm TEXT, watched TEXT, trial TEXT)""",
    "CREATE INDEX corate_lists_users ON corate_lists (user_key, time)",
    """CREATE TABLE corate_credits (sequence BIGINT NOT NULL, place INTEGER NOT NULL, user_key BIGINT NOT NULL,
    item_id TEXT NOT NULL, act TEXT NOT NULL, time BIGINT NOT NULL, list_id BYTEA, placement TEXT, basket_key BYTEA,
    quantity DOUBLE PRECISION NOT NULL, revenue DOUBLE PRECISION NOT NULL, PRIMARY KEY (sequence, place))""",
    "CREATE INDEX corate_credits_users ON corate_credits (user_key, item_id)",
    """CREATE TABLE corate_sums (day INTEGER NOT NULL, placement TEXT NOT NULL, lists BIGINT NOT NULL DEFAULT 0,
    clicks BIGINT NOT NULL DEFAULT 0, purchases BIGINT NOT NULL DEFAULT 0, returns BIGINT NOT NULL DEFAULT 0,
    revenue DOUBLE PRECISION NOT NULL DEFAULT 0, PRIMARY KEY (day, placement))""",
    """CREATE TABLE corate_experiments (name TEXT NOT NULL PRIMARY KEY, placement TEXT NOT NULL, metric TEXT NOT NULL,
    arms TEXT NOT NULL, started BIGINT NOT NULL, ended BIGINT, result TEXT)""",
    """CREATE TABLE corate_members (user_key BIGINT NOT NULL, experiment TEXT NOT NULL, arm TEXT NOT NULL,
    joined BIGINT NOT NULL, past_events DOUBLE PRECISION NOT NULL, past_revenue DOUBLE PRECISION NOT NULL,
    value DOUBLE PRECISION NOT NULL DEFAULT 0, PRIMARY KEY (user_key, experiment))""",
    """CREATE TABLE corate_trials (placement TEXT NOT NULL, item_id TEXT NOT NULL, shown BIGINT NOT NULL,
    clicks BIGINT NOT NULL, started BIGINT NOT NULL, changed BIGINT NOT NULL, PRIMARY KEY (placement, item_id))""",
    "CREATE INDEX corate_trials_changes ON corate_trials (changed)",
)
OF_USERS = ("corate_lists", "corate_credits", "corate_members")


class Progress(NamedTuple):
    recorded: int
    credited: int  # 0 until the first list is recorded
    logged: int
    erased: int


_PROGRESS = ", ".join(Progress._fields)


def progress(database: Database) -> Progress:
    return Progress._make(database.run(f"SELECT {_PROGRESS} FROM corate_state")[0])


@contextmanager
def writing(store: "Store") -> Iterator[tuple[Session, Progress]]:
    """Begin a transaction that takes turns with all other writes. It is no change to what a model learns from."""
    store.database.maintain()
    identity = store.identity
    with store.database.transaction() as session:
        statement = f"UPDATE corate_state SET recorded = recorded + 1 WHERE identity = ? RETURNING {_PROGRESS}"
        if not (rows := session.run(statement, identity)):
            raise StoreError(f"The store {store.name} was replaced by another. Restart the service.")
        yield session, Progress._make(rows[0])


def erase_user(session: Session, key: int) -> None:
    """The daily sums and the results of ended experiments stay, since they name nobody."""
    for table in OF_USERS:
        session.run(f"DELETE FROM {table} WHERE user_key = ?", key)


def fold_user(session: Session, key: int, into: int) -> None:
    """Give a visit's lists and credits to its user. In an experiment that has both, the user's own arm stands."""
    has_both = "experiment IN (SELECT experiment FROM corate_members WHERE user_key = ?)"
    session.run(f"DELETE FROM corate_members WHERE user_key = ? AND {has_both}", key, into)
    for table in OF_USERS:
        session.run(f"UPDATE {table} SET user_key = ? WHERE user_key = ?", into, key)


def adding(table: str, key: str, *columns: str) -> str:
    """Return the clause by which an inserted row's numbers are added to those of the row with its key."""
    sums = ", ".join(f"{column} = {table}.{column} + excluded.{column}" for column in columns)
    return f"({key}) DO UPDATE SET {sums}"


def select_for(database: Database, statement: str, wanted: Sequence[Row]) -> list[Row]:
    """Run a query on rows of parameters. It names them `{wanted}`, with the columns `column1`, `column2` and so on."""
    found = []
    for start in range(0, len(wanted), _AT_ONCE):
        part = wanted[start : start + _AT_ONCE]
        values = ", ".join([f"({placeholders(len(part[0]))})"] * len(part))
        found += database.run(statement.format(wanted=f"(VALUES {values}) AS wanted"), *chain.from_iterable(part))
    return found
