"""A SQLite store's journal: checkpoints, crashes and restores."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
import sqlalchemy
from service.running import put, rate
from service.test_schemas import SCHEMA_2

from corate.service.results.lists import ListIds, ShownList
from corate.service.results.recording import Batch, record
from corate.service.state.database import Session
from corate.service.state.opening import open_store
from corate.service.state.refit import Refitter


def opened(path):
    return closing(open_store(str(path), create=True))


def copied(file, copy):
    """Closing the file in this process would drop SQLite's locks on it."""
    subprocess.run(["cp", file, copy], check=True)
    return copy


def backed_up(store, copy):
    with closing(sqlite3.connect(store.path)) as live, closing(sqlite3.connect(copy)) as backup:
        live.backup(backup)
    return copy


def add_users(store, name, count):
    put(store, {(f"{name}{user}", "1"): 5 for user in range(count)})


@pytest.fixture
def rows_after_a_crash(tmp_path_factory):
    """Open a running store's journal as a crash would leave it, beside its own file or another."""

    def count(store, file=None):
        path = tmp_path_factory.mktemp("crash") / "store.db"
        copied(file or store.path, path)
        shutil.copy(f"{store.path}-wal", f"{path}-wal")
        with opened(path) as reopened:
            assert reopened.database.run("PRAGMA integrity_check") == [("ok",)]
            return len(reopened.changes(0, reopened.state().sequence))

    return count


@pytest.fixture(params=["usual", "defensive"])
def _either_mode(request):
    """Imitate SQLite's defensive mode, the default on macOS, which ignores a change of `schema_version`."""

    def authorize(action, name, value, *_):
        is_ignored = action == sqlite3.SQLITE_PRAGMA and name == "schema_version" and value is not None
        return sqlite3.SQLITE_IGNORE if is_ignored and request.param == "defensive" else sqlite3.SQLITE_OK

    def configure(connection, _):
        connection.set_authorizer(authorize)

    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", configure)
    yield
    sqlalchemy.event.remove(sqlalchemy.Engine, "connect", configure)


@pytest.mark.usefixtures("_either_mode")
@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_the_journal_of_a_crash_is_replayed_into_its_own_file_and_no_other(tmp_path, rows_after_a_crash, earlier_runs):
    for _ in range(earlier_runs):
        open_store(str(tmp_path / "store.db"), create=True).close()
    with opened(tmp_path / "store.db") as store:
        add_users(store, "a", 5)
        assert rows_after_a_crash(store) == 5
        backup = backed_up(store, tmp_path / "backup")
        add_users(store, "b", 5)
        assert [rows_after_a_crash(store, file) for file in (None, backup)] == [10, 5]
        store.database.checkpoint()
        plain_copy = copied(store.path, tmp_path / "copy")
        store.database.run("VACUUM INTO ?", str(tmp_path / "compact"))
        add_users(store, "c", 990)
        store.database.checkpoint()
        add_users(store, "d", 1)
        files = (None, backup, plain_copy, tmp_path / "compact")
        assert [rows_after_a_crash(store, file) for file in files] == [1001, 5, 10, 10]


def test_a_copy_that_lacks_only_recorded_lists_takes_no_later_journal(tmp_path, rows_after_a_crash):
    def add_lists(count):
        record(store, Batch([ShownList(*ids.next(), user, "home", "[]", 1, 0) for user in range(count)]))

    with opened(tmp_path / "store.db") as store:
        ids = ListIds()
        add_users(store, "a", 5)
        store.database.checkpoint()
        plain_copy = copied(store.path, tmp_path / "copy")
        add_lists(1000)
        store.database.checkpoint()
        add_lists(1)
        assert [rows_after_a_crash(store, file) for file in (None, plain_copy)] == [5, 5]


def test_a_restored_store_keeps_its_own_journal_and_takes_a_newer_backup(tmp_path, rows_after_a_crash):
    with opened(tmp_path / "store.db") as store:
        add_users(store, "a", 5)
        older = backed_up(store, tmp_path / "older")
        add_users(store, "b", 500)
        newer = backed_up(store, tmp_path / "newer")
    with opened(older) as store:
        assert rows_after_a_crash(store, newer) == 505
        add_users(store, "c", 2)
        assert rows_after_a_crash(store) == 7


def test_a_backup_from_before_an_upgrade_can_be_restored_after_a_crash(tmp_path, rows_after_a_crash):
    with opened(copied(SCHEMA_2 / "store.db", tmp_path / "store.db")) as store:
        add_users(store, "a", 500)
        store.database.checkpoint()
        add_users(store, "b", 1)
        assert [rows_after_a_crash(store, file) for file in (None, SCHEMA_2 / "store.db")] == [515, 14]


@pytest.mark.parametrize("statement", ["PRAGMA wal_checkpoint(TRUNCATE)", "ANALYZE", "VACUUM"])
def test_what_another_program_does_to_a_store_costs_it_no_journal(tmp_path, rows_after_a_crash, statement):
    with opened(tmp_path / "store.db") as store, closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        add_users(store, "a", 5)
        other.execute(statement).fetchall()
        add_users(store, "b", 5)
        assert rows_after_a_crash(store) == 10


def test_nobody_can_commit_during_a_checkpoint(tmp_path, monkeypatch):
    """SQLite up to 3.51.2 can lose a commit that resets the journal while a checkpoint begins."""
    run, attempts = Session.run, []

    def run_beside_a_writer(session, statement, *parameters):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(tmp_path / "store.db", timeout=0)) as other:
                with pytest.raises(sqlite3.OperationalError, match="locked"):
                    other.execute("BEGIN IMMEDIATE")
                attempts.append(statement)
        return run(session, statement, *parameters)

    monkeypatch.setattr(Session, "run", run_beside_a_writer)
    with opened(tmp_path / "store.db") as store:
        add_users(store, "a", 5)
        store.database.checkpoint()
        assert store.database.purge() and len(attempts) >= 3
        with store.database.transaction() as session:  # SQLite's own checkpoints take no such care
            assert session.run("PRAGMA wal_autocheckpoint") == store.database.run("PRAGMA wal_autocheckpoint") == [(0,)]


@pytest.mark.parametrize("limit", ["_CHECKPOINT_EVERY", "_LONG_JOURNAL"])
def test_writes_keep_the_journal_short_by_themselves(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"corate.service.state.sqlite.{limit}", 0)
    with opened(tmp_path / "store.db") as store:
        for turn in range(40):
            add_users(store, f"a{turn}-", 1)
        assert (tmp_path / "store.db-wal").stat().st_size < 20 * 4096


def test_a_long_read_delays_the_purge_of_an_erased_user_and_no_write(tmp_path):
    def files_with_the_id():
        search = ["grep", "-l", "zelda", store.path, f"{store.path}-wal"]
        return subprocess.run(search, capture_output=True, check=False).stdout.split()

    with opened(tmp_path / "store.db") as store, closing(sqlite3.connect(store.path)) as reader:
        add_users(store, "a", 900)
        put(store, {("zelda", "1"): 5})
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM corate_log").fetchall()
        store.erase("zelda", 0)
        assert not store.database.purge() and files_with_the_id()
        add_users(store, "b", 1)
        reader.rollback()
        assert store.database.purge() and not files_with_the_id()


def test_a_copy_of_the_one_file_of_a_running_store_has_its_writes(connect, tmp_path, monkeypatch):
    client = connect()
    rate(client, "ann", {1: 5, 2: 4})
    monkeypatch.setattr("corate.service.state.sqlite._CHECKPOINT_EVERY", 0)
    Refitter(client.source, [], client.store, client.versions, None).attend(0)
    with closing(sqlite3.connect(copied(client.store.path, tmp_path / "copy.db"))) as copy:
        assert copy.execute("SELECT count(*) FROM corate_log").fetchone() == (2,)


def test_a_clean_stop_leaves_one_file_though_a_connection_was_busy(tmp_path):
    store = open_store(str(tmp_path / "store.db"), create=True)
    with store.database.transaction():  # the refitter's, while the worker shuts down
        store.close()
    store.close_whole()
    assert [path.name for path in tmp_path.iterdir()] == ["store.db"]
