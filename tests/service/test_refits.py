"""What a refit reads, when one comes, and what is left of a deleted user."""

import math
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import polars as pl
import pytest
from service.running import Clocked, get, history, listed, post, rate

import corate
from corate.service.state import building
from corate.service.state.refit import Refitter

SECRET = "zelda@example.org"


@pytest.fixture
def file(films, tmp_path):
    frame = films.ratings.to_frame().cast({"user": str})
    frame.with_columns(frame["user"].replace("7", SECRET)).write_csv(tmp_path / "ratings.csv")
    films.ratings.catalog.write_csv(tmp_path / "items.csv")
    return tmp_path / "ratings.csv"


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("ratings.csv", lambda text: text[: text.index("\n", len(text) // 2) + 1], "half-written"),
        ("ratings.csv", lambda text: text + "400,70,4", "half-written"),
        ("ratings.csv", lambda text: "", "empty"),
        ("ratings.csv", lambda text: text.replace("rating", "quantity"), "now reads as counts"),
        ("items.csv", lambda text: text[: text.index("\n", len(text) // 2) + 1], "half-written"),
    ],
)
def test_a_bad_file_leaves_the_old_model_serving_and_says_why(connect_to, file, tmp_path, name, spoil, cause):
    client, path = connect_to(file, items=tmp_path / "items.csv"), tmp_path / name
    before, good = listed(client, 1), path.read_text()
    path.write_text(spoil(good))
    status = client.refit()
    assert (status["state"], status["generation"]) == ("failed", 0) and cause in status["error"]
    assert listed(client, 1) == before
    path.write_text(good)
    assert client.refit()["state"] == "idle"


def test_refits_come_by_default_and_only_for_changes(connect_to, file):
    client = connect_to(file)
    clock = Clocked(client)
    assert not clock.refits_after(61)
    for change in (lambda: rate(client, "ann", {1: 5}), lambda: post(client, "items", {"item": 1}), file.touch):
        change()
        assert [clock.refits_after(seconds) for seconds in (30, 31, 61)] == [False, True, False]
    rate(client, "bob", {1: 5})
    assert not Clocked(client, math.inf).refits_after(1e6)


def test_the_check_for_refits_outlives_a_fault(connect_to, file, monkeypatch):
    def attend(now):
        turns.append(now)
        if len(turns) == 1:
            raise PermissionError
        refitter._stopping.set()

    monkeypatch.setattr("corate.service.state.refit._FAULT_PAUSE", 0)
    client, turns = connect_to(file), []
    refitter = Refitter(client.source, [], client.store, client.versions, None)
    refitter.attend = attend
    refitter.run()
    assert len(turns) == 2


def test_a_query_is_run_again_though_no_file_shows_a_change(connect_to, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite", isolation_level=None)) as shop:
        shop.execute("PRAGMA journal_mode = WAL")
        shop.execute("CREATE TABLE log (user, item, event, time)")
        rows = [(n % 5, n % 7, ("view", "addtocart", "transaction")[n % 3], 1_700_000_000 + n) for n in range(30)]
        shop.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", rows)
        client = connect_to(tmp_path / "shop.sqlite", query="SELECT * FROM log")
        clock = Clocked(client)
        shop.execute("INSERT INTO log VALUES (9, 1, 'transaction', 1700000100), (9, 2, 'addtocart', 1700000050)")
        assert not clock.refits_after(61) and clock.refits_after(900)
        for item, event, when in ((1, "purchase", 1_700_000_100), (2, "cart", 1_700_000_050), (3, "view", None)):
            post(client, "events", {"user": 9, "item": item, "event": event, "time": when})
        client.refit()
    events = client.versions.load_newest()[1].ratings.to_events().filter(user=9)
    assert events["item", "event"].rows() == [(2, "addtocart"), (1, "transaction"), (3, "view")]


def test_a_pipe_is_read_once_and_refits_go_on_from_the_model(connect, connect_to, file):
    source = connect_to(file).source
    reads = [source.read()]
    client = connect(source=replace(source, read=reads.pop, settings="-", repeatable=False))
    for item in ("sku-1", "sku-2"):
        rate(client, "ann", {item: 5})
        client.refit()
    assert history(client, "ann") == {"sku-1": 5, "sku-2": 5}


def test_a_restart_resumes_the_refit_of_a_changed_source(connect_to, file, monkeypatch):
    client = connect_to(file)
    file.write_text(file.read_text() + "bob,33,2\n")
    generation = client.refit()["generation"]
    monkeypatch.setattr(building, "fit_with_store", None)
    client = connect_to(file)
    assert get(client, "refit")["generation"] == generation and history(client, "bob") == {"33": 2}


@pytest.mark.parametrize("change", ["upgrade", "new file"])
def test_a_restart_keeps_what_refits_had_learned(connect_to, films, tmp_path, monkeypatch, change):
    corate.fit(films.ratings, "popular").save(saved := tmp_path / "films.corate")
    client = connect_to(saved, model=None)
    rate(client, "ann", {"sku-1": 5})
    client.refit()
    if change == "upgrade":
        monkeypatch.setattr(corate, "__version__", "99")
    else:
        corate.fit(films.ratings, "baseline").save(saved)
    client = connect_to(saved, model=None)
    assert history(client, "ann") == {"sku-1": 5} and get(client, "refit")["state"] == "idle"
    assert get(client, "info")["model"] == ("popular" if change == "upgrade" else "baseline")


@pytest.mark.parametrize("source_is", ["good", "gone"])
def test_a_deleted_user_is_gone_from_every_file_with_no_further_step(connect_to, file, address, tmp_path, source_is):
    def holding_the_secret():
        files = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".csv"]
        found = [path.name for path in files if SECRET.encode() in path.read_bytes()]
        return found + [row for row in client.store.database.run("SELECT * FROM corate_log") if SECRET in str(row)]

    client = connect_to(file, address)
    clock = Clocked(client, math.inf)
    for turn in range(5):
        rows = [{"user": SECRET if n % 3 else f"u{n}", "item": 1 + n % 70} for n in range(600)]
        post(
            client,
            "events",
            *(row | {"id": f"{SECRET}{turn}-{n}", "basket": row["user"]} for n, row in enumerate(rows)),
        )
    client.refit()
    assert holding_the_secret()
    if source_is == "gone":
        os.rename(file, away := tmp_path / "away.csv")
    client.delete("/api/ratings", params={"user": SECRET})
    assert not clock.refits_after(5) and clock.refits_after(6) and not clock.refits_after(100)
    assert holding_the_secret() == []
    if source_is == "gone":
        assert "ratings.csv" in get(client, "refit")["error"]
        shutil.move(away, file)
    shutil.rmtree(tmp_path / "models")
    restarted = connect_to(file, address)
    assert history(restarted, SECRET) == {} and history(restarted, "u3") != {}


def test_a_refit_keeps_and_erases_the_events_that_a_model_file_took_in_later(connect_to, films, tmp_path):
    later = [{"user": user, "item": 1, "rating": 4} for user in ("ann", SECRET)]
    corate.fit(films.ratings, "popular").with_events(pl.DataFrame(later)).save(tmp_path / "films.corate")
    client = connect_to(tmp_path / "films.corate", model=None)
    client.delete("/api/ratings", params={"user": SECRET})
    for _ in range(2):
        assert (history(client, "ann"), history(client, SECRET)) == ({"1": 4}, {})
        assert client.refit()["state"] == "idle"
    assert SECRET.encode() not in client.versions.model(client.versions.newest()).read_bytes()
