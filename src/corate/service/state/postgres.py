"""A store in PostgreSQL, which several servers may share. None of them can hold up the others for long."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sql

from corate.errors import CorateError, require
from corate.service.results.tables import OF_USERS
from corate.service.state.database import POOLING, Database, Session, StoreError

_SLOWER_MIGRATION = 12  # times the usual patience, since it converts many rows between its statements

# For one transaction only, since a pooler may give the session to someone else afterwards.
_SETTINGS = """SELECT set_config('idle_in_transaction_session_timeout', ?, true), set_config('lock_timeout', ?, true),
    CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END"""

# A writer that stops halfway through sending a statement is not idle, so no timeout of PostgreSQL's ends it.
_END_SILENT_WRITERS = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE datname = current_database() AND usename = current_user AND relation = to_regclass('corate_state')
    AND mode = 'RowExclusiveLock' AND granted AND state = 'active' AND wait_event = 'ClientRead'
    AND state_change < now() - make_interval(secs => ?)"""


def _milliseconds(seconds: float) -> str:
    return str(round(1000 * seconds))


class PostgreSQL(Database):
    def __init__(self, url: Any, name: str) -> None:
        connecting = {
            # Without these, a connection whose other end has vanished waits for many minutes.
            "tcp_user_timeout": _milliseconds(self.patience),
            "keepalives_idle": round(self.patience),
            "prepare_threshold": None,  # a pooler may give the next statement to another session
        }
        url = url.set(drivername="postgresql+psycopg")
        try:
            engine = sql.create_engine(url, pool_pre_ping=True, connect_args=connecting, **POOLING)
        except ImportError as error:
            raise CorateError(f"The store {name} needs the driver {error.name}. Install it with pip.") from None
        super().__init__(name, engine, engine)

    def _cursor(self, connection: Any) -> Any:
        """psycopg's usual cursor parses a long statement anew each time, which takes longer than running it."""
        return require("psycopg", "postgres").RawCursor(connection)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        try:
            # A wait for the lock outlasts a frozen server's hold on it.
            with self._transaction(idle=self.patience, waiting=2 * self.patience) as session:
                yield session
        except StoreError:
            with suppress(StoreError):
                self.run(_END_SILENT_WRITERS, self.patience)
            raise

    @contextmanager
    def migration(self) -> Iterator[Session]:
        with self._transaction(idle=_SLOWER_MIGRATION * self.patience, waiting=0) as session:
            session.run("SELECT pg_advisory_xact_lock(hashtext('corate_state'))")
            yield session

    @contextmanager
    def _transaction(self, idle: float, waiting: float) -> Iterator[Session]:
        """PostgreSQL ends it if it is `idle` for so many seconds, or `waiting` for a lock. 0 is no limit."""
        with self._session(self._writing) as session:
            # Writers queue for one row, and at a stricter level all but the first of them would fail.
            session.run("BEGIN ISOLATION LEVEL READ COMMITTED")
            session.run(_SETTINGS, _milliseconds(idle), _milliseconds(waiting))
            yield session
            session.run("COMMIT")

    def prepare(self) -> None:
        """It needs nothing."""

    def maintain(self) -> None:
        """PostgreSQL looks after itself."""

    def purge(self) -> bool:
        self.run(f"VACUUM corate_log, {', '.join(OF_USERS)}")
        return True
