"""The store: its schema and migration, and what it does when its database misbehaves."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from service.running import post, rate

import corate
from corate.recommender import pipeline_of
from corate.service.state.store import Store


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
    monkeypatch.setattr("corate.service.state.database.Database.patience", 0.05)
    store = Store(str(tmp_path / "store.db"))
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(corate.CorateError, match="locked"):
            store.create()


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


def test_an_event_keeps_its_list_revenue_and_context_until_its_user_is_erased(connect, address):
    client = connect(address)
    more = {"list": "a1", "position": 3, "revenue": 19.99, "context": {"device": "phone", "age": 30}}
    post(client, "events", {"user": "ann", "item": 1} | more)
    stored = "SELECT list_id, position, revenue, context FROM corate_log"
    assert client.store.database.run(stored) == [("a1", 3, 19.99, '{"device": "phone", "age": "30"}')]
    client.delete("/api/ratings?user=ann")
    assert set(client.store.database.run(stored)) == {(None, None, None, None)}
