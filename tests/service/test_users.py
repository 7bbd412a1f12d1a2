"""Posted facts about users, logins, and reading events back."""

import asyncio
import time

import polars as pl
import pytest
from service.running import eventually, get, history, listed, post, rate

NOW = int(time.time())


@pytest.fixture
def log(tmp_path):
    """Even users take the items n0 to n5, and odd ones s0 to s5."""
    rows = [
        (user, f"{'ns'[user % 2]}{(user // 2 + step) % 6}", 1 + step, NOW - 86_400 * step - 600 * user)
        for user in range(80)
        for step in range(1, 4)
    ]
    pl.DataFrame(rows, ["user", "item", "quantity", "time"], orient="row").write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def side(client, user):
    return {item[0] for item in listed(client, user, n=4)}


def test_posted_facts_count_at_once_and_until_erasure(connect_to, log, stores, address):
    one, other = (connect_to(log, address, "ease", users=stores) for _ in range(2))
    anyones = listed(one, "nobody")
    assert post(one, "users", {"user": "ann", "Store": "south"}, {"user": 99, "store": "north"}) == {
        "stored": 2,
        "folded": 0,
    }
    post(one, "users", {"user": "ann", "age": 30}, {"user": 98, "store": None})
    for _ in range(2):
        assert (side(other, "ann"), side(other, 99), listed(other, 98)) == ({"s"}, {"n"}, anyones)
        other.refit()
    post(one, "users", {"user": "bob", "store": "south"})
    for user in ("ann", "bob", 97):
        assert side(other, user) == {"s"}
        one.delete("/api/ratings", params={"user": user})
        assert listed(other, user) == anyones
    other.refit()
    assert not {"ann", "bob", "97"} & set(other.versions.load_newest()[1].ratings.facts.user_ids())


@pytest.fixture
def stores(tmp_path):
    pl.DataFrame({"user": range(100), "store": ["north", "south"] * 50}).write_csv(tmp_path / "users.csv")
    return tmp_path / "users.csv"


def test_posted_facts_end_with_an_erasure_even_while_the_live_counts_are_rebuilt(connect_to, log, stores, monkeypatch):
    monkeypatch.setattr("corate.service.state.learning.FEW", 0)
    monkeypatch.setattr("corate.service.state.live.Live._learn_afresh", lambda _: asyncio.sleep(0))
    one, other = (connect_to(log, model="ease", users=stores) for _ in range(2))
    post(one, "users", {"user": "ann", "store": "south"}, {"user": "bob", "store": "south"})
    assert side(other, "ann") == {"s"} != side(other, "nobody")
    one.delete("/api/ratings?user=ann")
    assert (listed(other, "ann"), side(other, "bob")) == (listed(other, "nobody"), {"s"})


def test_a_visits_facts_become_the_accounts_at_once_and_the_latest_count(connect_to, log, stores, address):
    one, other = (connect_to(log, address, "ease", users=stores) for _ in range(2))
    post(one, "users", {"user": "visit-1", "store": "south"}, {"user": "visit-2", "store": "south"})
    assert side(other, "visit-1") == {"s"}
    post(one, "users", {"user": "bob", "store": "north"})
    post(one, "users", {"user": "ann", "same_as": "visit-1"}, {"user": "bob", "same_as": "visit-2"})
    for _ in range(2):
        assert (side(other, "ann"), side(other, "bob")) == ({"s"}, {"n"})
        other.refit()


def test_a_folded_visit_is_nobodys_similar_user(connect_to, log):
    client = connect_to(log, model="knn")
    before = [row["user"] for row in get(client, "similar", user=1, n=5)]
    post(client, "users", *({"user": "ann", "same_as": visit} for visit in before[:2]))
    assert [row["user"] for row in get(client, "similar", user=1, n=3)] == before[2:]


def test_a_refit_learns_a_column_that_was_only_posted(connect_to, log):
    client = connect_to(log, model="ease")
    post(client, "users", *({"user": user, "store": ["north", "south"][user % 2]} for user in range(100)))
    client.refit()
    assert (side(client, 98), side(client, 99)) == ({"n"}, {"s"})


def test_a_refit_reads_a_changed_users_file(connect_to, log, tmp_path):
    stores = ["north", "south"] * 50
    pl.DataFrame({"user": range(100), "store": stores}).write_csv(users := tmp_path / "users.csv")
    client = connect_to(log, model="ease", users=users)
    pl.DataFrame({"user": range(100), "store": [*stores[:-1], "north"]}).write_csv(users)
    client.refit()
    assert side(client, 99) == {"n"}


@pytest.mark.parametrize("bad", [{"user": "guest"}, {"user": None}, {"tags": ["a"]}, {"": 1}, {"bio": "x" * 1001}])
def test_a_bad_user_rejects_its_batch(connect_to, log, bad):
    client, good = connect_to(log), {"user": "ann", "store": "north"}
    answer = client.post("/api/users", json=[good, good | bad])
    assert answer.status_code == 422 and answer.json()["error"].startswith("Row 2")
    assert client.store.user_facts(0) == {}


def test_events_are_read_back_as_they_were_posted(connect_to, log, address):
    client = connect_to(log, address)
    full = {"user": "ann", "item": "n1", "event": "Add to cart", "count": 2, "time": "2024-05-01T10:00:00Z"}
    full |= {"basket": "b1", "list": "home-1", "position": 2, "revenue": 3.5, "context": {"device": "phone"}}
    post(client, "events", *({"user": "ann", "item": item} for item in ("n2", "n3", "n4")), full)
    post(client, "events", {"user": "bob", "item": "n1"})
    client.delete("/api/ratings?user=ann&item=n3")
    rate(client, "ann", {"n5": 1})
    rows = get(client, "events", user="ann")
    assert [row["item"] for row in rows] == ["n4", "n2", "n1"] and rows[2] == full and rows[0]["event"] == "purchase"
    assert get(client, "events", user="ann", n=1, offset=1) == rows[1:2]
    client.delete("/api/ratings?user=ann")
    assert get(client, "events", user="ann") == []


def test_a_visit_is_folded_once_with_its_rows_in_the_source_the_model_and_the_store(connect_to, log, address):
    one, other = connect_to(log, address), connect_to(log, address)
    post(one, "events", {"user": 1, "item": "n5", "id": "e1"}, {"user": "ann", "item": "n5"})
    one.refit()
    post(one, "events", {"user": 1, "item": "n4"}, {"user": "ann", "item": "s1"})
    assert history(other, "ann") == {"n5": 1, "s1": 1}
    logins = [{"user": "ann", "same_as": 1}] * 2 + [{"user": "bob", "same_as": 1}, {"user": 1, "same_as": "ann"}]
    assert post(one, "users", *logins)["folded"] == 1
    assert post(one, "events", {"user": 1, "item": "n5", "id": "e1"}, {"user": 1, "item": "n3"})["stored"] == 1
    expected = {"s1": 3, "s2": 3, "s3": 4, "n5": 2, "n4": 1, "n3": 1}
    for _ in range(2):
        assert [history(other, user) for user in ("ann", 1, "bob")] == [expected, {}, {}]
        assert listed(other, "ann") and other.refit()["state"] == "idle"
    post(one, "users", {"user": "anna", "same_as": "ann"})
    post(one, "events", {"user": 1, "item": "n2"})
    for _ in range(2):
        assert [history(other, user) for user in ("anna", "ann")] == [expected | {"n2": 1}, {}]
        other.refit()
    one.delete("/api/ratings?user=anna")
    other.refit()
    assert [history(other, user) for user in ("anna", "ann", 1)] == [{}, {}, {}]
    assert one.store.database.run("SELECT * FROM corate_log WHERE user_id IS NOT NULL") == []


def test_a_visits_click_earns_its_list_the_accounts_purchase_and_is_erased_with_it(connect_to, log, address):
    def totals():
        return [(row["clicks"], row["purchases"], row["revenue"]) for row in get(client, "results")]

    client = connect_to(log, address)
    item = listed(client, "visit-secret", placement="home")[0]
    post(client, "events", {"user": "visit-secret", "item": item, "event": "click"})
    eventually(lambda: totals() == [(1, 0, 0)])
    post(client, "users", {"user": "ann", "same_as": "visit-secret"})
    post(client, "events", {"user": "ann", "item": item, "revenue": 5})
    eventually(lambda: totals() == [(1, 1, 5)])
    client.delete("/api/ratings?user=ann")
    assert client.store.database.run("SELECT * FROM corate_lists") == []
    assert "visit-secret" not in str(client.store.database.run("SELECT * FROM corate_log"))


def test_an_erased_visit_is_forgotten_by_its_account(connect_to, log):
    client = connect_to(log)
    post(client, "users", {"user": "ann", "same_as": "visit-secret"})
    client.delete("/api/ratings?user=visit-secret")
    assert "visit-secret" not in str(client.store.database.run("SELECT * FROM corate_log"))
