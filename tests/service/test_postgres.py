"""A PostgreSQL store: frozen servers, statistics, failovers and poolers."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import pytest
import sqlalchemy
from postgres import run_sql
from service.running import eventually, get, history, post, put, rate
from service.test_schemas import SCHEMA_2, restored

import corate
from corate.service.state.changes import Change
from corate.service.state.opening import open_store
from corate.service.state.refit import Refitter
from corate.service.state.store import Store, StoreError
from corate.service.state.upkeep import Upkeep

psycopg = pytest.importorskip("psycopg")


def test_a_password_is_never_shown(database):
    wrong = sqlalchemy.make_url(database).set(password="hunter2").render_as_string(hide_password=False)
    with pytest.raises(corate.CorateError, match="authentication failed") as caught:
        Store(wrong).create()
    assert "hunter2" not in str(caught.value)


def users_of(store):
    return store.changes(0, store.state().sequence)["user"].to_list()


def test_a_server_that_freezes_between_statements_does_not_block_the_others(database, monkeypatch):
    with closing(open_store(database, create=True)) as frozen, closing(Store(database)) as other:
        with ThreadPoolExecutor(1) as pool, monkeypatch.context() as impatient:
            impatient.setattr("corate.service.state.database.Database.patience", 0.5)
            with pytest.raises(StoreError), frozen.database.transaction() as session:
                session.run("UPDATE corate_state SET items = 7")
                impatient.undo()
                assert wait([pool.submit(put, other, {("ann", "1"): 5})], timeout=60).done
        put(frozen, {("bob", "1"): 5})
        assert (users_of(other), other.state().items) == (["ann", "bob"], 0)


def test_a_server_that_freezes_halfway_through_sending_a_statement_is_cut_off(database, monkeypatch):
    """PostgreSQL does not count it as idle."""
    with (
        closing(open_store(database, create=True)) as store,
        closing(psycopg.connect(database.replace("+psycopg", ""))) as frozen,
    ):
        frozen.execute("UPDATE corate_state SET items = 7")
        frozen.pgconn.enter_pipeline_mode()
        frozen.pgconn.send_prepare(b"", b"SELECT 1")
        frozen.pgconn.send_flush_request()
        frozen.pgconn.flush()
        with monkeypatch.context() as impatient:
            impatient.setattr("corate.service.state.database.Database.patience", 0.25)
            with pytest.raises(StoreError):
                put(store, {("ann", "1"): 5})
        put(store, {("bob", "1"): 5})
        assert (users_of(store), store.state().items) == (["bob"], 0)


@pytest.mark.parametrize("upgraded", [False, True])
def test_the_planners_statistics_hold_no_ids_of_users(database, upgraded):
    def statistics():
        return str(store.database.run("SELECT pg_stats::text FROM pg_stats WHERE tablename LIKE 'corate%'"))

    if upgraded:
        run_sql(restored(SCHEMA_2, database), "ANALYZE")
    with closing(open_store(database, create=True)) as store:
        assert "Neil" not in statistics()
        store.write([Change("add", "zelda", f"p{item % 5}", 0, 1, basket="zelda-1") for item in range(50)])
        store.database.run("ANALYZE")
        assert "p3" in statistics() and "zelda" not in statistics()


@pytest.fixture
def fail_over(database, postgres_url):
    """Make a store in which ann has a rating, and return a call that takes the database back to that state."""

    def on_the_server(*statements):
        with sqlalchemy.create_engine(postgres_url, isolation_level="AUTOCOMMIT").connect() as sql:
            for statement in statements:
                sql.exec_driver_sql(statement)

    name = database.rpartition("/")[2]
    with closing(open_store(database, create=True)) as store:
        put(store, {("ann", "1"): 5})
    on_the_server(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    closed = f"ALTER DATABASE {name} ALLOW_CONNECTIONS false"
    return lambda: on_the_server(
        closed, f"DROP DATABASE {name} WITH (FORCE)", f"ALTER DATABASE {name}_copy RENAME TO {name}"
    )


def test_after_a_failover_to_an_older_copy_every_server_follows_the_store(connect, database, fail_over, films):
    model = corate.fit(films.ratings, "popular")
    one, other = connect(database, model), connect(database, model)
    refitter = Refitter(one.source, [], one.store, one.versions, None)
    for item in range(2, 6):
        rate(one, "ann", {item: 5})
    assert len(history(other, "ann")) == 5
    refitter.attend(0)
    fail_over()
    rate(one, "ann", {9: 1})
    one.delete("/api/ratings?user=7")
    for client in (one, other):
        assert (history(client, "ann"), history(client, 7)) == ({"1": 5, "9": 1}, {})
    refitter._run_refit = lambda _: None
    refitter.attend(0)
    assert get(one, "refit")["requested"] > 0


def test_a_worker_erases_again_whom_a_failover_brought_back(connect, database, fail_over, films):
    client = connect(database, corate.fit(films.ratings, "popular"))
    for user in ("ann", 7):
        client.delete(f"/api/ratings?user={user}")
    fail_over()
    for _ in range(2):
        assert (history(client, "ann"), history(client, 7), users_of(client.store)) == ({}, {}, [])
        client.refit()


def test_a_server_erases_again_even_those_erased_before_it_started(database, fail_over):
    with closing(Store(database)) as earlier:
        earlier.erase("ann", 5)
    with closing(Store(database)) as store, closing(Store(database)) as second:
        one, other = Upkeep(store), Upkeep(second)
        one.attend()
        other.attend()
        fail_over()
        assert users_of(store) == ["ann"]
        one.attend()
        assert users_of(store) == [] and [each.until for each in store.erasures(0).values()] == [5]
        put(store, {("ann", "2"): 4})
        other.attend()
        assert users_of(store) == ["ann"]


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
