"""Connections to a store's database. Statements are written once, in SQL that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from corate.errors import CorateError
from corate.reading.table import first_line

_ROWS_A_STATEMENT = 1000
# Transactions are begun by hand, and the connection with the warmest cache is used first.
POOLING: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_use_lifo": True, "max_overflow": -1}

Row = tuple[Any, ...]


class StoreError(CorateError):
    """The store cannot be read or written just now."""


class Session:
    """One connection, for as long as it is borrowed. Parameters are written as `?`."""

    def __init__(self, cursor: Any, is_sqlite: bool) -> None:
        self._cursor, self.is_sqlite = cursor, is_sqlite

    def run(self, statement: str, *parameters: Any) -> list[Row]:
        self._cursor.execute(statement if self.is_sqlite else _numbered(statement), parameters)
        return self._cursor.fetchall() if self._cursor.description else []

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = "DO NOTHING") -> int:
        """Return how many rows went in. A statement for each row would wait for Python's lock once for each."""
        inserted = 0
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            part = rows[start : start + _ROWS_A_STATEMENT]
            values = ", ".join([f"({placeholders(len(columns))})"] * len(part))
            statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} ON CONFLICT {on_conflict}"
            self.run(statement, *chain.from_iterable(part))
            inserted += self._cursor.rowcount
        return inserted


@lru_cache(128)
def _numbered(statement: str) -> str:
    """Write parameters as PostgreSQL does: $1, $2 and so on."""
    first, *rest = statement.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))


def placeholders(count: int) -> str:
    return ", ".join(["?"] * count)


class Database(ABC):
    path: Path | None = None  # of a SQLite file
    patience: float = 5  # seconds for which a lock or an answer is awaited

    def __init__(self, name: str, reading: sql.Engine, writing: sql.Engine) -> None:
        self.name, self._reading, self._writing = name, reading, writing
        self._errors = (sql.exc.SQLAlchemyError, reading.dialect.loaded_dbapi.Error, OSError)

    def close(self) -> None:
        """Close the idle connections. The pools are kept, so that a later call closes those that are in use now."""
        self._reading.pool.dispose()
        self._writing.pool.dispose()

    def run(self, statement: str, *parameters: Any) -> list[Row]:
        """Run one statement on its own."""
        with self._session(self._reading) as session:
            return session.run(statement, *parameters)

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Session]:
        """Commit all or nothing, and return once it is on the disk."""

    @abstractmethod
    def migration(self) -> AbstractContextManager[Session]:
        """Begin a transaction that may be long, and which other servers' migrations wait for."""

    @abstractmethod
    def prepare(self) -> None:
        """Set what cannot be set inside a transaction, before the tables are made or used."""

    @abstractmethod
    def maintain(self) -> None:
        """Do any housekeeping that is due. It may be called often."""

    @abstractmethod
    def purge(self) -> bool:
        """Drop the database's own old copies of erased rows. Return False if that must be tried again."""

    @abstractmethod
    def _cursor(self, connection: Any) -> Any: ...

    def _connect(self, engine: sql.Engine) -> Any:
        return engine.raw_connection()

    @contextmanager
    def _session(self, engine: sql.Engine) -> Iterator[Session]:
        try:
            with closing(self._connect(engine)) as connection:
                try:
                    with closing(self._cursor(connection.driver_connection)) as cursor:
                        yield Session(cursor, is_sqlite=self.path is not None)
                except BaseException:
                    connection.invalidate()  # closing it ends any transaction, whatever state it is in
                    raise
        except self._errors as error:
            cause = error.strerror if isinstance(error, OSError) else first_line(getattr(error, "orig", None) or error)
            raise StoreError(f"Cannot use the store {self.name}: {cause}") from None
