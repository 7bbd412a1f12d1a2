"""The store: its schema and migration, and what it does when its database misbehaves."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import pytest
import sqlalchemy
from postgres import run_sql
from service.running import eventually, get, history, post, put, rate

import corate
from corate.recommender import pipeline_of
from corate.service.state.opening import open_store
from corate.service.state.refit import Refitter
from corate.service.state.store import Store, StoreError


def test_servers_that_start_together_make_one_store(address):
    stores = [Store(address) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Store.create, stores))
    assert len({store.state() for store in stores}) == 1


def test_a_new_store_waits_for_a_server_that_is_making_it(tmp_path):
    store = Store(str(tmp_path / "store.db"))
    with closing(sqlite3.connect(store.path)) as other, ThreadPoolExecutor(1) as pool:
        other.execute("BEGIN IMMEDIATE")
        creating = pool.submit(store.create)
        wait([creating], timeout=0.3)
        other.rollback()
        creating.result()
        assert store.state().sequence == 0
        assert other.execute("SELECT journal_mode FROM corate_state, pragma_journal_mode").fetchall() == [("wal",)]


def test_a_store_that_stays_locked_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("corate.service.state.database._PATIENCE", 0.05)
    store = Store(str(tmp_path / "store.db"))
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(corate.CorateError, match="locked"):
            store.create()


def test_a_password_is_never_shown(database):
    wrong = sqlalchemy.make_url(database).set(password="hunter2").render_as_string(hide_password=False)
    with pytest.raises(corate.CorateError, match="authentication failed") as caught:
        Store(wrong).create()
    assert "hunter2" not in str(caught.value)


def test_the_journal_of_a_crash_is_replayed_into_its_own_file_and_no_other(tmp_path):
    def after_a_crash(name, file):
        shutil.copy(file, tmp_path / name)
        shutil.copy(f"{store.path}-wal", tmp_path / f"{name}-wal")
        with closing(open_store(str(tmp_path / name), create=True)) as opened:
            assert opened.database.run("PRAGMA integrity_check") == [("ok",)]
            return len(opened.changes(0, opened.state().sequence))

    with closing(open_store(str(tmp_path / "store.db"), create=True)) as store:
        put(store, {("ann", "1"): 5})
    stopped = shutil.copy(store.path, tmp_path / "stopped")
    with closing(open_store(str(store.path), create=True)) as store:
        put(store, {("bob", "1"): 5})
        with closing(sqlite3.connect(store.path)) as live, closing(sqlite3.connect(tmp_path / "backup")) as backup:
            live.backup(backup)
        put(store, {(f"u{user}", "1"): 5 for user in range(998)})
        store.database.empty_wal()
        put(store, {("eve", "1"): 5})
        files = {"a": stopped, "b": tmp_path / "backup", "c": store.path}
        assert [after_a_crash(*each) for each in files.items()] == [1, 2, 1001]


def test_after_a_failover_to_an_older_copy_every_server_follows_the_store(connect, database, postgres_url, films):
    def on_the_server(*statements):
        with sqlalchemy.create_engine(postgres_url, isolation_level="AUTOCOMMIT").connect() as sql:
            for statement in statements:
                sql.exec_driver_sql(statement)

    name, model = database.rpartition("/")[2], corate.fit(films.ratings, "popular")
    with closing(Store(database)) as store:
        store.create()
        put(store, {("ann", "1"): 5})
    on_the_server(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    one, other = connect(database, model), connect(database, model)
    refitter = Refitter(one.source, [], one.store, one.versions, None)
    for item in range(2, 6):
        rate(one, "ann", {item: 5})
    assert len(history(other, "ann")) == 5
    refitter.attend(0)
    on_the_server(f"DROP DATABASE {name} WITH (FORCE)", f"ALTER DATABASE {name}_copy RENAME TO {name}")
    rate(one, "ann", {9: 1})
    one.delete("/api/ratings?user=7")
    for client in (one, other):
        assert (history(client, "ann"), history(client, 7)) == ({"1": 5, "9": 1}, {})
    refitter._run_refit = lambda _: None
    refitter.attend(0)
    assert get(one, "refit")["requested"] > 0


@pytest.fixture
def pooled(database, tmp_path):
    """The database behind PgBouncer in transaction mode, with the strictest default isolation."""
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed")
    url = sqlalchemy.make_url(database)
    run_sql(database, f"ALTER DATABASE {url.database} SET default_transaction_isolation = 'serializable'")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={url.port} user={url.username} password={url.password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )
    account = ["-u", "postgres"] if os.geteuid() == 0 else []  # it refuses to run as root
    address = url.set(port=port).render_as_string(hide_password=False)
    with subprocess.Popen([program, "-q", *account, tmp_path / "pgbouncer.ini"]) as process:

        def is_up():
            assert process.poll() is None
            with suppress(StoreError), closing(Store(address)) as store:
                return store.database.run("SELECT 1")

        try:
            eventually(is_up)
            yield address
        finally:
            process.kill()


def test_concurrent_writes_work_behind_a_pooler_and_at_any_default_isolation(connect, pooled):
    servers = [connect(pooled) for _ in range(3)]

    def write(user):
        for item in range(1, 11):
            rate(servers[user % 3], f"u{user}", {item: 4})
            post(servers[user % 3], "items", {"item": item, "stock": user})
            assert len(history(servers[(user + 1) % 3], f"u{user}")) == item

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))


def test_fit_includes_the_store(connect, address, model_file, tmp_path):
    client = connect(address)
    rate(client, "ann", {"Opening Night": 5})
    post(client, "items", {"item": "sku-1", "title": "Late Arrival"})
    post(client, "events", {"user": "ann", "item": "sku-1"})
    client.delete("/api/ratings?user=1")
    command = ["fit", model_file, "--model", "popular", "--store", address, "-o", tmp_path / "new.corate"]
    subprocess.run([sys.executable, "-m", "corate", *command], check=True)
    new = corate.load(tmp_path / "new.corate")
    assert list(map(new.items.title, pipeline_of(new).people.history("ann").items.tolist())) == [
        "Opening Night",
        "Late Arrival",
    ]
    assert new.ratings.users.find(1) == -1 and len(new.ratings.users) == 400


def test_a_copy_of_the_one_file_of_a_running_store_has_its_writes(connect, tmp_path):
    client = connect()
    rate(client, "ann", {1: 5, 2: 4})
    Refitter(client.source, [], client.store, client.versions, None).attend(0)
    # Closing the file in this process would drop SQLite's locks on it.
    subprocess.run(["cp", client.store.path, tmp_path / "copy.db"], check=True)
    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert copy.execute("SELECT count(*) FROM corate_log").fetchone() == (2,)
