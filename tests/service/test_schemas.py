"""Stores that earlier releases wrote open whole."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from formats import record_store
from postgres import run_sql
from service.running import PATIENCE, get, history, listed, post, rate

import corate
from corate.service.state import schema
from corate.service.state.opening import open_store
from corate.service.state.store import Store

# Written by releases 0.1.0, 0.2.0 and 0.3.0. Never regenerate them.
SCHEMA_1, SCHEMA_2, SCHEMA_3 = (Path(__file__).parents[1] / "formats" / f"store-{version}" for version in (1, 2, 3))


def answers_of(folder):
    return json.loads((folder / "answers.json").read_text(encoding="utf-8"))


def restored(folder, address):
    if "://" in address:
        lines = (folder / "store.sql").read_text(encoding="utf-8").splitlines()
        run_sql(address, "\n".join(line for line in lines if not line.startswith(("--", "\\"))))
    else:
        shutil.copy(folder / "store.db", address)
        shutil.copytree(folder / "store.db.models", Path(address).with_name("models"))
    return address


def contents(store, tables):
    return {table: store.database.run(f"SELECT * FROM {table} ORDER BY {key}") for table, key in tables.items()}


def test_a_store_of_schema_1_gives_its_recorded_answers(connect_to, address):
    old_store, answers = restored(SCHEMA_1, address), answers_of(SCHEMA_1)
    client = connect_to(SCHEMA_1 / "films.corate", old_store, model=None)
    assert get(client, "refit")["generation"] == answers["generation"]
    later = {"bob": answers["histories"]["bob"] | {"sku-2": 3}}  # in that release, a new item waited for a refit
    assert {user: history(client, user) for user in answers["histories"]} == answers["histories"] | later
    rate(client, "ann", {3: 2})
    client.refit()
    later["ann"] = answers["histories"]["ann"] | {"3": 2}
    assert {user: history(client, user) for user in answers["histories"]} == answers["histories"] | later
    source = pl.read_csv(SCHEMA_1 / "ratings.csv").drop("time").cast({"user": str, "item": str}).rows()
    rows = [row for row in source if row[0] not in answers["histories"]]
    rows += [(user, *entry) for user, own in (answers["histories"] | later).items() for entry in own.items()]
    expected = corate.fit([(user, item, float(rating)) for user, item, rating in rows], "knn")
    assert listed(client, 1, n=3) == expected.recommend(1, 3)["item"].to_list()


def test_a_store_of_schema_2_gives_its_recorded_answers(connect_to, address):
    answers = answers_of(SCHEMA_2)
    client = connect_to(SCHEMA_2 / "orders.csv", restored(SCHEMA_2, address), "knn", items=SCHEMA_2 / "items.csv")
    before, after = answers["before_a_refit"], answers["after_a_refit"]
    histories = {user: history(client, user) for user in before["histories"]}
    histories["bob"].pop("sku-2", None)  # in that release, a new item waited for a refit
    assert histories == before["histories"]
    assert client.refit()["state"] == "idle"
    assert {user: history(client, user) for user in after["histories"]} == after["histories"]
    assert {user: listed(client, user, n=5) for user in after["lists"]} == after["lists"]
    for item, expected in answers["items"].items():
        [row] = get(client, "items", item=item)
        assert (row["title"], row["facts"]) == (expected["title"], expected["facts"])
    retries = [{"user": "ann", "item": 1, "id": seen} for seen in ("e1", "e4", "e-eve")]
    assert post(client, "events", *retries, {"user": "ann", "item": 1, "id": "e5"})["stored"] == 1


def test_a_store_of_schema_2_keeps_every_row(address):
    tables = {"corate_log": "sequence, place", "corate_items": "item_id", "corate_writes": "sequence"}
    with closing(Store(restored(SCHEMA_2, address))) as store:
        state, before = store.state(), contents(store, tables)
    before["corate_log"] = [(*row, None, None, None, None) for row in before["corate_log"]]  # the new columns
    with closing(open_store(address, create=True)) as store:
        assert (store.state(), contents(store, tables)) == (state, before)
        assert [len(rows) for rows in before.values()] == [19, 5, 15]


def test_a_store_of_schema_3_keeps_every_row_and_gives_its_recorded_answers(connect_to, address):
    recorded = answers_of(SCHEMA_3)["postgresql" if "://" in address else "sqlite"]
    with closing(open_store(restored(SCHEMA_3, address), create=True)) as store:
        assert record_store.row_counts(store, recorded["rows"]) == recorded["rows"]
    client = connect_to(SCHEMA_3 / "orders.csv", address, "knn", items=SCHEMA_3 / "items.csv")
    assert record_store.answers(client) == recorded["answers"]


def test_the_models_folder_of_schema_2_still_tells_other_data(connect_to, tmp_path):
    other = pl.read_csv(SCHEMA_2 / "orders.csv").with_columns(pl.col("item") + 100)
    other.write_csv(tmp_path / "other.csv")
    with pytest.raises(corate.CorateError, match="only 0 of 16 item ids"):
        connect_to(tmp_path / "other.csv", restored(SCHEMA_2, str(tmp_path / "store.db")))


_KILLED_AT_THE_LAST_STEP = """
import os, signal, sys
from corate.service.state import schema, store
schema.MIGRATIONS.append(lambda _: os.kill(os.getpid(), signal.SIGKILL))
store.Store(sys.argv[1]).create()
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL")
@pytest.mark.parametrize(("folder", "version", "changes", "erasures"), [(SCHEMA_1, 1, 12, 2), (SCHEMA_2, 2, 14, 3)])
def test_a_kill_in_mid_migration_leaves_the_old_store_whole(address, folder, version, changes, erasures):
    command = [sys.executable, "-c", _KILLED_AT_THE_LAST_STEP, restored(folder, address)]
    assert subprocess.run(command, timeout=PATIENCE).returncode == -9
    with closing(Store(address)) as store:
        assert schema.version_of(store.database) == version
    with closing(open_store(address, create=False)) as store:
        assert (len(store.changes(0, store.state().sequence)), len(store.erasures(0))) == (changes, erasures)


def test_a_newer_store_is_refused(address):
    run_sql(restored(SCHEMA_2, address), "UPDATE corate_state SET version = 99")
    with pytest.raises(corate.CorateError, match="newer corate"):
        open_store(address, create=True)
