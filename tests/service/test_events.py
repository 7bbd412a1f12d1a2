"""Posted events and items, and how they meet a source that changes."""

import random
import time
from datetime import UTC, datetime

import polars as pl
import pytest
from service.running import get, history, listed, post, rate

import corate
from corate.service.state import history_cache
from corate.service.state.database import Database

NOW = int(time.time())
DAY = 86_400


class Export:
    """An orders file that the shop appends to."""

    def __init__(self, path, columns=("user", "item", "quantity", "time", "order_id"), days=False):
        self.path, self._columns, self._days = path, list(columns), days
        self.rows = [
            (f"u{user}", f"p{(user + step) % 8}", 1 + step, NOW - (30 - step) * DAY - user, f"o{user}-{step // 2}")
            for user in range(12)
            for step in range(4)
        ]
        self.add(("ann", "p1", 40, NOW - 9 * DAY, "o-first"))

    def add(self, *rows):
        self.rows += rows
        frame = pl.DataFrame(self.rows, ["user", "item", "quantity", "time", "order_id"], orient="row")
        frame = frame.with_columns(pl.from_epoch("time").dt.date()) if self._days else frame
        frame.select(self._columns).write_csv(self.path)


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path / "orders.csv")


def test_a_purchase_adds_and_a_retry_is_harmless_on_every_server(connect_to, export, address):
    one, other = connect_to(export.path, address), connect_to(export.path, address)
    event = {"user": "ann", "item": "p1", "count": 2, "basket": "o-new", "id": "e1"}
    assert post(one, "events", event, event) == {"stored": 1, "ignored": 1, "new_items": 0}
    assert post(other, "events", event | {"user": "bob"})["stored"] == 0
    assert history(other, "ann") == {"p1": 42}
    best = listed(one, "ann")[0]
    post(other, "ratings", {"user": "ann", "item": best}, *[{"user": "ann", "item": "p1"}] * 2)
    assert history(one, "ann") == {"p1": 44, best: 1} and best not in listed(one, "ann")
    rate(one, "ann", {"p1": 3})
    assert history(other, "ann")["p1"] == 3
    one.refit()
    assert history(one, "ann") == {"p1": 3, best: 1}


def test_a_view_is_not_a_purchase_even_if_the_source_has_only_purchases(connect_to, export):
    client = connect_to(export.path, model="auto")
    kinds = {"p2": "view", "p3": "Add to cart", "p4": "purchase", "p5": "cancelled"}
    assert post(client, "events", *({"user": "bob", "item": i, "event": e} for i, e in kinds.items()))["ignored"] == 1
    for _ in range(2):
        assert set(listed(client, "bob")) == {f"p{item}" for item in range(8)} - {"p4"}
        assert client.refit()["state"] == "idle"


@pytest.mark.parametrize(
    "bad",
    [{"event": "sneeze"}, {"count": 0}, {"count": True}, {"time": "soon"}, {"time": NOW + 9 * DAY}, {"rating": 5}],
)
def test_a_bad_event_rejects_its_batch(connect_to, export, bad):
    client, good = connect_to(export.path), {"user": "ann", "item": "p1"}
    answer = client.post("/api/events", json=[good, good | bad])
    assert answer.status_code == 422 and answer.json()["error"].startswith("Row 2")
    assert history(client, "ann") == {"p1": 40}


def events_of(history, items):
    events = history.events
    names = [kind.name for kind in events.vocabulary] or ["purchase"]
    kinds = [names[0]] * events.size if events.kinds is None else [names[kind] for kind in events.kinds]
    columns = map(items.id_text, events.items.tolist()), events.values.tolist(), events.times.tolist(), kinds
    return list(zip(*columns, events.step_starts().tolist(), strict=True))


@pytest.mark.parametrize("few", [0, 2000])
def test_live_histories_are_those_that_a_refit_makes(connect_to, export, address, monkeypatch, few):
    def histories():
        view = client.portal.call(client.live.current)
        return [events_of(each, view.recommender.items) for each in client.portal.call(view.histories, users)]

    monkeypatch.setattr(history_cache, "_FEW_CHANGES", few)
    client, rng, users = connect_to(export.path, address), random.Random(few), ["u1", "u2", "u3", "ann", "new"]
    for turn in range(70):
        user, item, chance = rng.choice(users), f"p{rng.randrange(8)}", rng.random()
        if chance < 0.8:
            when = NOW - rng.randrange(40 * DAY)
            written = rng.choice([when, when * 1000, datetime.fromtimestamp(when, UTC).isoformat()])
            event = {"user": user, "time": written, "event": rng.choice(["view", "purchase", "return"])}
            basket = {"basket": f"b{turn}"} if chance < 0.4 else {}
            post(client, "events", event | basket | {"item": item}, event | basket | {"item": "p0", "count": 2})
        elif chance < 0.88:
            rate(client, user, {item: 7})
        else:
            client.delete("/api/ratings", params={"user": user} | ({"item": item} if chance < 0.97 else {}))
        if turn % 3 == 0:
            histories()
    live = histories()
    client.refit()
    assert histories() == live and sum(map(len, live)) > 50


@pytest.mark.parametrize(
    ("columns", "days"),
    [
        (("user", "item", "quantity", "time", "order_id"), False),
        (("user", "item", "quantity", "time"), False),
        (("user", "item", "quantity", "time"), True),
        (("user", "item", "quantity"), False),
    ],
)
def test_an_order_that_arrives_in_an_export_is_counted_once_and_none_is_lost(connect_to, tmp_path, columns, days):
    export, now = Export(tmp_path / "orders.csv", columns, days), int(time.time())
    export.add(("ann", "p1", 5, now - 100, "o-known"))  # it was there before the posts, so it is not one of them
    client = connect_to(export.path)
    post(client, "events", {"user": "ann", "item": "p1", "count": 2, "basket": "o-a"})
    client.refit()
    post(client, "events", {"user": "ann", "item": "p1", "basket": "o-b"}, {"user": "bob", "item": "p2"})
    for arriving in ([], [("ann", "p1", 2, now + 3, "o-a")], [("ann", "p1", 1, now + 9, "o-b")]):
        export.add(*arriving)
        assert client.refit()["state"] == "idle"
        assert (history(client, "ann"), history(client, "bob")) == ({"p1": 48}, {"p2": 1})
    export.add(("bob", "p2", 1, now, "o-c"), ("ann", "p1", 10, NOW + 3 * DAY, "o-unposted"))
    client.refit()
    assert (history(client, "ann"), history(client, "bob")) == ({"p1": 58}, {"p2": 1})


@pytest.mark.parametrize("columns", [("user", "item", "quantity", "time"), ("user", "item", "quantity")])
def test_an_order_that_arrives_during_a_restart_is_counted_once(connect_to, tmp_path, columns):
    export = Export(tmp_path / "orders.csv", columns)
    post(connect_to(export.path), "events", {"user": "ann", "item": "p1"})
    export.add(("ann", "p1", 1, int(time.time()), "o-a"))
    assert history(connect_to(export.path), "ann") == {"p1": 41}


def test_a_basket_id_or_the_very_second_identifies_an_order(connect_to, export):
    client = connect_to(export.path)
    again = {"user": "ann", "item": "p1", "count": 40, "time": NOW - 9 * DAY}
    post(client, "events", again, {"user": "bob", "item": "p2", "basket": "o-late"})
    export.add(("bob", "p2", 1, NOW - 5 * 3600, "o-late"), ("bob", "p2", 1, NOW - 2 * 3600, "o-other"))
    client.refit()
    assert (history(client, "ann"), history(client, "bob")) == ({"p1": 40}, {"p2": 2})


def test_newer_source_rows_beat_older_store_entries(connect_to, export):
    export.add(("u3", "p0", 1, NOW + 3600, "o-in-another-zone"))
    client = connect_to(export.path)
    rate(client, "ann", {"p1": 3})
    for query in ("user=u1", "user=u2&item=p2", "user=u3"):
        client.delete(f"/api/ratings?{query}")
    export.add(*((user, item, 2, NOW + DAY, user) for user, item in (("ann", "p1"), ("u1", "p7"), ("u2", "p2"))))
    client.refit()
    assert [history(client, user) for user in ("ann", "u1", "u3")] == [{"p1": 5}, {"p7": 2}, {}]
    assert history(client, "u2")["p2"] == 2
    rate(client, "ann", {"p1": 1})
    client.refit()
    assert history(client, "ann") == {"p1": 1}


def test_a_refit_keeps_guests_and_widens_ids_as_new_ones_need(connect):
    frame = pl.DataFrame({"user": [1, 1, None, 2], "item": [1, 2, 2, 3], "basket": [1, 1, 2, 3]}).cast(pl.Int8)
    client = connect(recommender=corate.fit(corate.Ratings.from_frame(frame, kind="events"), "popular"))
    client.delete("/api/ratings?user=ann&item=1")
    for user, users in (("70000", [1, 2, 70000]), ("01", ["01", "1", "2", "70000"])):
        post(client, "events", {"user": user, "item": 3})
        client.refit()
        ids = client.versions.load_newest()[1].ratings.users
        assert (ids.values.to_list(), ids.guests) == (users, 1)


def test_a_sold_out_item_leaves_every_list_at_once_and_stays_out(connect, address, films):
    one, other = connect(address), connect(address)
    best, alike = listed(other, 1)[0], get(other, "similar", item=33)[0]["item"]
    post(
        one,
        "items",
        {"item": best, "available": False},
        {"item": films.items.title(int(alike) - 1), "Available": False},
    )

    def shown(client):
        rows = client.post("/api/recommend", json={"rated": [33], "n": 99}).json() + get(client, "similar", item=33)
        return {row["item"] for row in rows} | {*listed(client, 1, n=99), *listed(client, "stranger", n=99)}

    assert not {best, alike} & shown(other) and not {best, alike} & shown(connect(address))
    one.refit()
    assert not {best, alike} & shown(one)
    post(other, "items", {"item": best, "available": True})
    assert best in shown(one)


def test_item_changes_add_up_and_outlive_a_new_items_file(connect_to, export, tmp_path):
    def described(item):
        [row] = get(client, "items", item=item)
        return row["title"], row["facts"]["Brand"], row["facts"]["price"]

    def write_items(price):
        rows = [(f"p{item}", f"Product {item}", "Acme", price) for item in range(8)]
        pl.DataFrame(rows, ["item", "title", "Brand", "price"], orient="row").write_csv(tmp_path / "items.csv")

    write_items(5)
    client = connect_to(export.path, items=tmp_path / "items.csv")
    assert post(client, "items", {"item": "p1", "price": 2.5}, {"item": "p9", "title": "Kettle"})["new_items"] == 1
    post(client, "items", {"item": "p1", "brand": ["Acme", "Zenith"]}, {"item": "Kettle", "price": 30})
    for _ in range(2):
        assert (described("p1"), described("p9")) == (("Product 1", "Acme|Zenith", "2.5"), ("Kettle", None, "30"))
        write_items(6)
        client.refit()
    post(client, "items", {"item": "p1", "price": None, "brand": ""})
    client.refit()
    assert (described("p1"), described("p2")) == (("Product 1", None, "6"), ("Product 2", "Acme", "6"))
    post(client, "items", {"item": "p1", "brand": "Zenith"})
    assert described("p1") == ("Product 1", "Zenith", "6")
    for bad in (
        {"title": "No id"},
        {"item": "p1", "available": "no"},
        {"item": "p1", "size": {}},
        {"item": "p1", "": 1},
    ):
        assert client.post("/api/items", json=[bad]).status_code == 422
    for cell in ('"\\ud800"', '["\\ud800"]', "NaN"):
        body = f'[{{"item": "p1", "size": {cell}}}]'
        assert client.post("/api/items", content=body, headers={"content-type": "application/json"}).status_code == 422


def test_a_new_item_is_recommended_from_its_attributes_at_once(connect):
    client = connect()
    post(client, "items", {"item": "sku-1", "title": "Vampire Graveyard Ferry", "genres": "Horror"})
    rate(client, "fan", {"Vampire Ferry": 5, "Graveyard Lullaby": 5})
    rate(client, "cowboy", {"Dust and Spurs": 5, "The Last Saloon": 5})
    [fans], [cowboys] = (
        [row for row in get(client, "recommend", user=user, n=99) if row["item"] == "sku-1"]
        for user in ("fan", "cowboy")
    )
    assert fans["source"] == "attributes" and fans["rank"] < cowboys["rank"]
    assert rate(client, "buyer", {"sku-1": 5})["new_items"] == 0 and history(client, "buyer") == {"sku-1": 5}


def test_a_worker_starts_and_follows_the_store_without_walking_its_log(connect_to, export, store, monkeypatch):
    def noting(database, statement, *parameters):
        steps.update(row[-1] for row in run(database, f"EXPLAIN QUERY PLAN {statement}", *parameters))
        return run(database, statement, *parameters)

    post(connect_to(export.path), "events", {"user": "ann", "item": "p1"})
    for until in (5, 9, 7):
        store.erase("bob", until)
    run, steps = Database.run, set()
    monkeypatch.setattr(Database, "run", noting)
    client = connect_to(export.path)
    post(client, "items", {"item": "p1", "available": False})
    assert history(client, "ann") == {"p1": 41} and [each.until for each in store.erasures(0).values()] == [9]
    indexes = {step.split()[4] for step in steps if "corate_log" in step and step.startswith("SEARCH")}
    assert indexes == {"corate_log_erasures", "corate_log_users", "sqlite_autoindex_corate_log_1"}  # the latest rows
    assert not any(step.startswith("SCAN corate_log") for step in steps)


def test_a_posted_price_is_compared_with_those_of_a_file_with_decimal_commas(connect_to, export, tmp_path):
    (products := tmp_path / "products.csv").write_text("item;price\n" + "".join(f"p{n};1{n},50\n" for n in range(8)))
    client = connect_to(export.path, items=products)
    post(client, "items", {"item": "p2", "price": 3.2}, {"item": "p3", "price": 1.799})
    assert set(listed(client, "ann", where="price<=5")) == {"p2", "p3"}
    client.refit()
    assert set(listed(client, "ann", where="price<=5")) == {"p2", "p3"}


def test_posted_guests_do_not_become_one_user(connect_to, export):
    client = connect_to(export.path)
    answer = client.post("/api/events", json=[{"user": "Guest", "item": "p1"}])
    assert answer.status_code == 422
    assert "id of their visit" in answer.text
    assert post(client, "events", {"user": "visit-17", "item": "p1"})["stored"] == 1
