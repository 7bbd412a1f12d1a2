"""A refit that is clearly worse is held back, and a rollback brings back the previous model."""

import math
import time

import numpy as np
import polars as pl
import pytest
from service.running import Clocked, eventually, get, history, listed, post, refit

import corate
from corate.demo import shop_tables

NOW = int(time.time())
DAY = 86_400
ITEMS = 60


def shop_log(first_day=0, days=30):
    """Each of 120 users keeps to a sixth of the items. The last of 40 days was yesterday."""
    rng, size = np.random.default_rng(0), 2000
    users = rng.integers(120, size=size)
    log = pl.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"p{item}" for item in users % 6 * 10 + rng.integers(10, size=size)],
            "event": rng.choice(["view", "cart", "purchase"], size, p=[0.6, 0.1, 0.3]),
            "time": NOW - 41 * DAY + rng.integers(40 * DAY, size=size),
        }
    )
    start = NOW - (41 - first_day) * DAY
    return log.filter(pl.col("time").is_between(start, start + days * DAY)).sort("time")


def shuffled(log, column="item"):
    ids = log[column].unique().sort()
    return log.with_columns(log[column].replace(ids, ids.shuffle(0)))


@pytest.fixture
def file(tmp_path):
    shop_log().write_csv(tmp_path / "events.csv")
    return tmp_path / "events.csv"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (shuffled, "shuffled"),
        (lambda log: shuffled(log, "user"), "shuffled"),
        (lambda log: log.with_columns(pl.col("item").shuffle(0)), "shuffled"),
        (lambda log: log.drop("time"), "no longer has dates"),
        (lambda log: log.with_columns(time=NOW), "lost its times"),
        (lambda log: log.filter(pl.col("event") != "cart"), "0 of the kind cart"),
        (lambda log: log.filter(pl.col("event") != "view"), "0 of the kind view"),
        (lambda log: log.drop("event"), "vanished"),
    ],
)
def test_a_spoiled_export_is_held_back_until_it_is_forced(connect_to, file, spoil, reason):
    client = connect_to(file)
    post(client, "events", {"user": "ann", "item": "p1"})
    before = history(client, "u1")
    spoil(shop_log(1)).write_csv(file)
    status = client.refit()
    assert (status["state"], status["generation"]) == ("held", 0) and reason in status["reason"]
    assert "corate_refit_held 1" in client.get("/metrics").text and history(client, "u1") == before
    status = client.refit(force=True)
    assert (status["state"], status["reason"], status["previous"]) == ("idle", None, 0)
    assert "corate_refit_held 0" in client.get("/metrics").text and get(client, "quality") == []


def test_a_shuffled_column_is_held_back_where_regulars_have_most_of_the_catalogue(connect_to, file):
    orders, _ = shop_tables()
    orders.write_csv(file)
    client = connect_to(file)
    orders.with_columns(pl.col("item").shuffle(1)).write_csv(file)
    client.refit()
    assert "chance would leave" in get(client, "refit")["reason"]


def test_titles_that_move_to_other_ids_are_held_back_and_new_wording_is_not(connect_to, file, tmp_path):
    items = pl.DataFrame({"item": [f"p{n}" for n in range(ITEMS)], "title": [f"Thing {n}" for n in range(ITEMS)]})
    items.write_csv(path := tmp_path / "items.csv")
    client = connect_to(file, items=path)
    shuffled(items).write_csv(path)
    assert "titles now have another id" in client.refit()["reason"]
    items.with_columns(title="Cosa " + pl.col("item")).write_csv(path)
    assert client.refit()["state"] == "idle"


def test_a_rolling_export_goes_through_and_each_model_is_measured_on_what_came_next(connect_to, file, address):
    dislikes = shop_log(0, 1).with_columns(event=pl.lit("dislike"))  # they only leave with their day
    pl.concat([dislikes, shop_log()]).write_csv(file)
    client, expected = connect_to(file, address, "popular"), []
    for day in (2, 4, 6):
        generation, old = client.versions.load_newest()
        shop_log(day).write_csv(file)
        assert client.refit()["state"] == "idle"
        before, now = (model.ratings.to_frame() for model in (old, client.versions.load_newest()[1]))
        wanted = now.join(before, on=["user", "item"], how="anti")
        users = wanted["user"].unique().to_list()
        hits = old.recommend(users=users).join(wanted, on=["user", "item"])["user"].n_unique()
        expected.append((generation, len(users), pytest.approx(hits / len(users))))
    assert [(row["generation"], row["users"], row["hit_rate"]) for row in get(client, "quality")] == expected
    assert sum(row["users"] for row in get(client, "quality", by="day")) == sum(users for _, users, _ in expected)


def test_a_model_file_that_is_clearly_worse_is_held_back(connect_to, tmp_path):
    corate.fit(shop_log(0, 20), "ease").save(path := tmp_path / "shop.corate")
    client = connect_to(path, model=None)
    corate.fit(shop_log(0, 26), "popular").save(path)
    assert "clearly worse" in client.refit()["reason"]
    corate.fit(shop_log(0, 22), "ease").save(path)
    assert client.refit()["state"] == "idle"


def test_a_hold_outlasts_a_restart_and_an_erasure(connect_to, file):
    client = connect_to(file)
    before = history(client, "u1")
    shuffled(shop_log()).write_csv(file)
    client.refit()
    client = connect_to(file)
    client.delete("/api/ratings?user=u2")
    status = client.refit()
    assert (status["state"], status["previous"], history(client, "u1")) == ("held", None, before)
    assert client.versions.load_newest()[1].ratings.users.find("u2") < 0


def test_a_restart_does_not_slip_a_spoiled_export_past_the_checks(connect_to, file):
    client = connect_to(file)
    post(client, "events", {"user": "ann", "item": "p1"})
    before = history(client, "u1")
    shop_log().filter(pl.col("event") != "purchase").write_csv(file)
    client = connect_to(file)
    status = get(client, "refit")
    assert (status["state"], history(client, "u1")) == ("held", before) and "vanished" in status["reason"]
    assert client.refit(force=True)["state"] == "idle" and history(client, "u1") != before


def test_a_rollback_keeps_later_events_and_the_bad_export_stays_out(connect_to, file, address):
    client, other = connect_to(file, address), connect_to(file, address)
    assert client.post("/api/rollback").status_code == 409
    before, clock = history(client, "u1"), Clocked(client, math.inf)
    shuffled(shop_log()).write_csv(file)
    for item in ("p1", "new"):
        post(client, "events", {"user": "ann", "item": item})
        client.refit(force=True)
        clock.refits_after(61)
    assert len(client.versions.generations()) == 3
    for is_good in (False, True):
        status = client.post("/api/rollback").json()
        assert status["state"] == "idle" and (history(client, "u1") == before) == is_good
        assert history(client, "ann") == {"p1": 1, "new": 1}
    eventually(lambda: history(other, "u1") == before)
    assert history(connect_to(file, address), "u1") == before
    assert client.post("/api/rollback").status_code == 409
    assert "rolled back" in client.refit()["reason"]
    shop_log(1).write_csv(file)
    assert client.refit()["state"] == "idle"


def test_a_model_that_holds_an_erased_user_is_not_kept(connect_to, file):
    client = connect_to(file)
    clock = Clocked(client, math.inf)
    shop_log(1).write_csv(file)
    client.refit()
    client.delete("/api/ratings?user=u1")
    assert client.post("/api/rollback").status_code == 200 and history(client, "u1") == {}
    assert clock.refits_after(11)
    [generation] = client.versions.generations()
    assert corate.load(client.versions.model(generation)).ratings.users.find("u1") < 0


def test_a_real_server_holds_forces_and_rolls_back_during_a_refit(serve, file):
    server = serve(file, "--model", "popular", "--refit-every", "never")
    client = server.client
    before = listed(client, "u1")
    shuffled(shop_log()).write_csv(file)
    assert refit(client)["state"] == "held"
    client.post("/api/refit", json={"force": True})
    eventually(lambda: get(client, "refit")["state"] == "idle")
    assert listed(client, "u1") != before
    client.post("/api/refit")
    eventually(lambda: server.log.count("Refitting.") == 3)
    assert client.post("/api/rollback").json()["state"] == "idle" and listed(client, "u1") == before
    assert "held back" in server.log and "failed" not in server.log
