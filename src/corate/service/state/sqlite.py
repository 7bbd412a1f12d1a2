"""A store in a SQLite file, with a write-ahead journal (`-wal`) so that reads never wait."""

import math
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from corate.progress import log
from corate.service.state.database import POOLING, Database, Session, StoreError

_CHECKPOINT_EVERY = 1.0  # seconds; people back up a store by copying its one file
_LONG_JOURNAL = 32 << 20  # bytes; writers wait during a checkpoint, so none should have much more to copy
_JOURNAL_HEADER = 32  # bytes, which change whenever the journal starts again
# Results are written with no sequence, so their count of writes is added to it.
_PROGRESS = "SELECT sequence + recorded, schema_version FROM corate_state, pragma_schema_version"
_OLD_PROGRESS = "SELECT sequence, schema_version FROM corate_state, pragma_schema_version"  # before schema 3
_HAS_RESULTS = "SELECT 1 FROM pragma_table_info('corate_state') WHERE name = 'recorded'"
_NOTE = "SELECT sequence + recorded, checkpointed, user_version FROM corate_state, pragma_user_version"


def _configure(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")  # what is erased is overwritten
    connection.execute("PRAGMA journal_size_limit = 0")  # a journal that starts again keeps none of its old pages
    connection.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoint`


def _configure_writer(connection: Any, _: Any) -> None:
    """A batch of events touches index pages all over the file."""
    connection.execute("PRAGMA cache_size = -32768")  # KiB
    # To be able to undo a statement, SQLite copies each page that it changes, by default to a temporary file.
    connection.execute("PRAGMA temp_store = MEMORY")


class SQLite(Database):
    path: Path

    def __init__(self, url: Any, name: str) -> None:
        # SQLite empties a connection's cache whenever another has written, so writes keep to their own.
        reading = sql.create_engine(url, connect_args={"timeout": self.patience}, **POOLING)
        writing = sql.create_engine(url, connect_args={"timeout": self.patience}, **POOLING)
        sql.event.listen(reading, "connect", _configure)
        sql.event.listen(writing, "connect", _configure)
        sql.event.listen(writing, "connect", _configure_writer)
        super().__init__(name, reading, writing)
        self.path = Path(url.database).absolute()
        self._journal = Path(f"{self.path.resolve()}-wal")
        self._file: os.stat_result | None = None
        self._maintained_at = -math.inf

    def _cursor(self, connection: Any) -> Any:
        return connection.cursor()

    def _connect(self, engine: sql.Engine) -> Any:
        """SQLite would go on writing to a deleted file, and report success."""
        found = self.path.stat()
        self._file = self._file or found
        if not os.path.samestat(found, self._file):
            raise StoreError(f"The store {self.name} was replaced by another file. Restart the service.")
        return engine.raw_connection()

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        with self._session(self._writing) as session:
            session.run("BEGIN IMMEDIATE")
            yield session
            session.run("COMMIT")

    def migration(self) -> AbstractContextManager[Session]:
        return self.transaction()

    def prepare(self) -> None:
        """SQLite's own timeout does not cover this: it turns a read lock into a write lock, which never waits."""
        deadline = time.monotonic() + self.patience
        while True:
            try:
                self.run("PRAGMA journal_mode = WAL")
                return
            except StoreError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)

    def maintain(self) -> None:
        now = time.monotonic()
        if now - self._maintained_at >= _CHECKPOINT_EVERY or self._journal_size() > _LONG_JOURNAL:
            self._maintained_at = now
            if self.run("SELECT 1 FROM corate_state WHERE sequence + recorded > checkpointed"):
                self.checkpoint()

    def purge(self) -> bool:
        header = self._journal_header()
        return self.checkpoint() and self._journal_header() != header

    def checkpoint(self) -> bool:
        """Copy the journal into the file. Return False if a reader still needs the file as it was.

        One connection holds the write lock while another copies, because SQLite up to 3.51.2 can lose a commit
        that comes during a checkpoint. The next write then starts the journal again, unless someone is reading it.
        """
        with self.transaction() as session:
            [(sequence, schema_counter)] = session.run(_PROGRESS)
            [(busy, pages, copied)] = self.run("PRAGMA wal_checkpoint(PASSIVE)")
        if busy or copied < pages:
            return False
        self._note_in_journal(sequence, schema_counter)
        return True

    def forget_checkpoints(self) -> None:
        """A file that was restored from a backup has the note of the file that it was copied from."""
        self._note_in_journal(0, 0)

    def _note_in_journal(self, sequence: int, schema_counter: int) -> None:
        """Say how far the file has come, for `_has_foreign_journal`."""
        with self.transaction() as session:
            session.run("UPDATE corate_state SET checkpointed = ?", sequence)
            session.run(f"PRAGMA user_version = {schema_counter}")

    def _journal_header(self) -> bytes:
        with suppress(OSError), self._journal.open("rb") as journal:
            return journal.read(_JOURNAL_HEADER)
        return b""

    def _journal_size(self) -> int:
        with suppress(OSError):
            return self._journal.stat().st_size
        return 0


def drop_foreign_journal(file: Path) -> None:
    """If a backup was copied over a crashed store, SQLite would replay the store's journal into it and ruin it."""
    journal = Path(f"{file}-wal")
    has_journal = file.is_file() and journal.is_file() and journal.stat().st_size > 0
    if has_journal and _has_foreign_journal(file):
        log.warning("%s was restored after a crash, so the journal of the file that it replaced is removed.", file)
        journal.unlink()
        Path(f"{file}-shm").unlink(missing_ok=True)


def _has_foreign_journal(file: Path) -> bool:
    """Compare the file on its own with what its journal says of it. Neither connection can write or replay anything.

    After each checkpoint, the journal notes the file's latest write and SQLite's count of schema changes, which
    starts again in a `.backup`. Its own file never falls behind either, and is never ahead of the journal.
    """
    try:
        with (
            closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as with_journal,
            closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as alone,
        ):
            with_journal.execute("BEGIN")  # so no running server's checkpoint can take the file past what is read
            [(latest, noted_sequence, noted_counter)] = with_journal.execute(_NOTE).fetchall()
            has_results = alone.execute(_HAS_RESULTS).fetchall()
            [(sequence, schema_counter)] = alone.execute(_PROGRESS if has_results else _OLD_PROGRESS).fetchall()
    except sqlite3.Error:  # an older schema, a checkpoint that was cut short, or damage
        return _is_whole_only_alone(file)
    return sequence < noted_sequence or schema_counter < noted_counter or sequence > latest


def _is_whole_only_alone(file: Path) -> bool:
    """The schema fills several pages, so a foreign journal can garble it before its note is read."""
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as with_journal:
            with_journal.execute("SELECT * FROM corate_state").fetchall()
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
            with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as alone:
                return alone.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    return False
