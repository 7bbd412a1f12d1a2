"""A posted event counts until the source has a row for it, and then that row counts instead."""

import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import polars as pl
import pytest
from service.running import get, history, listed, post, rate

from corate.service.state import building

NOW = int(time.time())
HOUR, DAY = 3600, 86_400
YEAR_2099 = 4_080_000_000
COLUMNS = ["user", "item", "quantity", "time", "order_id", "status"]


class Shop:
    """An export of orders, and the service that reads it. With `zone`, its times are so many hours ahead of UTC."""

    def __init__(self, connect_to, path, zone=None, baskets=True):
        self._connect_to, self._path, self._zone = connect_to, path, zone
        self._columns = [name for name in COLUMNS if baskets or name != "order_id"]
        self._rows = []
        for user in range(12):
            for step, status in enumerate(("delivered", "delivered", "shipped", "paid")):
                self.add(
                    f"u{user}", f"p{(user + step) % 8}", NOW - (30 - step) * DAY - user, status=status, count=step + 1
                )
        self.restart()

    def restart(self):
        self._write()
        self.client = self._connect_to(self._path)

    def add(self, user, item, when=NOW, order=None, status="paid", count=1):
        if isinstance(when, int) and self._zone is not None:
            when = f"{datetime.fromtimestamp(when + self._zone * HOUR, UTC):%Y-%m-%d %H:%M:%S}"
        self._rows.append((user, item, count, str(when), order or f"o{len(self._rows)}", status))

    def drop(self, item):
        self._rows = [row for row in self._rows if row[1] != item]

    def _write(self):
        pl.DataFrame(self._rows, COLUMNS, orient="row").select(self._columns).write_csv(self._path)

    def post(self, user, item, when=NOW, **fields):
        post(self.client, "events", {"user": user, "item": item, "time": when} | fields)

    def refit(self):
        self._write()
        return self.client.refit()

    def counted(self, item):
        """Export, refit, and return how much of an item each user has in the model. Guests are None."""
        assert self.refit()["state"] == "idle"
        events = self.client.versions.load_newest()[1].ratings.to_events().filter(item=item)
        return dict(events.group_by("user").agg(pl.col("rating").sum()).rows())


@pytest.fixture
def open_shop(connect_to, tmp_path):
    return lambda **options: Shop(connect_to, tmp_path / "orders.csv", **options)


@pytest.mark.parametrize("options", [{}, {"baskets": False}, {"baskets": False, "zone": 2}])
def test_an_order_counts_as_its_latest_status_says(open_shop, options):
    shop = open_shop(**options)
    statuses = {"ann": "paid", "bob": "shipped", "cy": "delivered", "di": "cancelled", "ed": "refunded"}
    for user in [*statuses, "waiting"]:
        shop.post(user, "new", basket=f"o-{user}")
    for user, status in statuses.items():
        shop.add(user, "new", NOW - 3, f"o-{user}", status)
    assert shop.counted("new") == {"ann": 1, "bob": 1, "cy": 1, "ed": 1, "waiting": 1}
    assert [history(shop.client, user) for user in ("di", "ed")] == [{}, {"new": -1}]


def test_an_export_that_gains_only_a_cancelled_order_is_not_taken_for_unchanged(open_shop):
    shop = open_shop()
    shop.post("ann", "new", basket="o-ann")
    assert shop.counted("new") == {"ann": 1}
    shop.add("ann", "new", order="o-ann", status="cancelled")
    assert shop.counted("new") == {}


@pytest.mark.parametrize("baskets", [True, False])
def test_an_order_that_is_cancelled_and_placed_again_counts_once(open_shop, baskets):
    shop = open_shop(baskets=baskets)
    shop.post("ann", "new", NOW - 60, basket="o-first")
    shop.post("ann", "new", basket="o-second")
    shop.add("ann", "new", NOW - 60, "o-first", "cancelled")
    assert shop.counted("new") == {"ann": 1}
    shop.add("ann", "new", NOW, "o-second")
    assert shop.counted("new") == {"ann": 1}


@pytest.mark.parametrize("exported_as", [None, "guest", "new-account", "u3"])
def test_an_order_of_a_visit_goes_to_whoever_the_export_names(open_shop, exported_as):
    shop = open_shop(zone=-5)
    shop.post("visit-1", "new", basket="o-one")
    shop.post("visit-2", "new", basket="o-two")
    shop.add(exported_as, "new", order="o-one")
    assert shop.counted("new") == {None if exported_as == "guest" else exported_as: 1, "visit-2": 1}


def test_without_baskets_a_guests_row_is_a_strangers_order_of_that_moment(open_shop):
    shop = open_shop(baskets=False)
    for user, when in (("u3", NOW - 9), ("visit-1", NOW), ("visit-2", NOW - HOUR)):
        shop.post(user, "new", when)
    shop.add(None, "new", NOW + 2)
    shop.add("stranger", "new", NOW - HOUR)
    assert shop.counted("new") == {None: 1, "u3": 1, "visit-2": 1, "stranger": 1}


def test_a_basket_number_that_every_user_has_names_nobody_elses_order(open_shop):
    shop = open_shop()
    for user in ("ann", "bob"):
        shop.post(user, "new", basket="1")
    shop.add("ann", "new", NOW - 3 * DAY, "1")
    shop.add("cy", "new", NOW - 2 * DAY, "1")
    assert shop.counted("new") == {"ann": 1, "bob": 1, "cy": 1}


def test_a_view_or_a_like_is_not_the_purchase_in_its_basket(open_shop):
    shop = open_shop()
    shop.add("u1", "p1", status="like")
    for event in ("view", "like", "purchase"):
        shop.post("ann", "new", basket="o-ann", event=event)
    shop.add("ann", "new", order="o-ann", status="shipped")
    assert shop.counted("new") == {"ann": 3}


@pytest.mark.parametrize("zone", [None, -11, 0, 5.5, 14])
def test_every_order_counts_once_however_far_the_export_has_come(open_shop, zone):
    shop, rng = open_shop(zone=zone, baskets=False), random.Random(str(zone))
    moments = sorted(rng.sample(range(NOW - 3 * DAY, NOW), 40))
    orders = [(rng.choice(["ann", "bob", "u1"]), "new", when) for when in moments]
    for order in orders[:10]:  # from before the site began to post
        shop.add(*order)
    shop.refit()
    for posted, exported in ((20, orders[10:15]), (30, orders[15:30]), (40, orders[30:])):
        for order in orders[posted - 10 : posted]:
            shop.post(*order)
        assert shop.counted("new") == Counter(user for user, _, _ in orders[:posted])
        for user, item, when in exported:
            shop.add(user, item, when + rng.randrange(-60, 60), status=rng.choice(["paid", "shipped"]))
    assert shop.counted("new") == Counter(user for user, _, _ in orders)


def test_an_order_found_by_its_basket_does_not_hide_the_row_of_the_next(open_shop):
    shop = open_shop(zone=2)
    shop.post("ann", "new", NOW - HOUR, basket="o-ann")
    shop.refit()
    shop.post("ann", "new")
    shop.add("ann", "new", NOW - HOUR, "o-ann")
    assert shop.counted("new") == {"ann": 2}
    shop.add("ann", "new")
    assert shop.counted("new") == {"ann": 2}


def test_with_a_zone_an_order_of_another_hour_is_another_order(open_shop):
    shop = open_shop(baskets=False)
    shop.post("ann", "new")
    shop.add("ann", "new", NOW - 2 * HOUR)
    assert shop.counted("new") == {"ann": 2}


def test_an_export_ahead_of_utc_brings_back_nothing_that_was_deleted(open_shop):
    shop = open_shop(zone=9)
    for user in ("ann", "bob", "cy"):
        shop.post(user, "p1", NOW - 60)
        shop.add(user, "p1", NOW - 60)
    shop.client.delete("/api/ratings?user=ann")
    shop.client.delete("/api/ratings?user=bob&item=p1")
    rate(shop.client, "cy", {"p1": 5})
    shop.refit()
    assert [history(shop.client, user) for user in ("ann", "bob", "cy")] == [{}, {}, {"p1": 5}]
    shop.post("ann", "p2", int(time.time()))
    shop.add("ann", "p2", int(time.time()))
    shop.add("ann", "p3", NOW + DAY)
    shop.refit()
    assert history(shop.client, "ann") == {"p2": 1, "p3": 1}


@pytest.mark.parametrize("bad", ["0000-00-00 00:00:00", None, YEAR_2099])
def test_one_bad_date_spoils_no_other_row(open_shop, bad):
    shop = open_shop(zone=0)
    for _ in range(20):
        shop.post("u0", "p0")
    shop.post("ann", "p0", basket="o-ann")
    shop.client.delete("/api/ratings?user=u1")
    for user in ("u0", "u1", "ann"):
        shop.add(user, "p0", bad or "", f"o-{user}")
    counted = shop.counted("p0")
    assert (counted["u0"], counted["ann"], "u1" in counted) == (22, 1, False)
    assert get(shop.client, "recommend", user="ann", mode="trending")
    late = shop.client.post("/api/events", json=[{"user": "ann", "item": "p1", "time": "2098-01-01T00:00:00Z"}])
    assert late.status_code == 422 and "future" in late.text


def test_a_wild_date_does_not_hide_an_erased_users_later_orders(open_shop):
    shop = open_shop()
    shop.add("ann", "p1", YEAR_2099)
    shop.refit()
    shop.client.delete("/api/ratings?user=ann")
    shop.add("ann", "p2", NOW + DAY)
    shop.refit()
    assert history(shop.client, "ann") == {"p2": 1}


def test_a_refit_is_held_back_if_the_source_has_lost_its_times(open_shop):
    shop = open_shop()
    shop.post("u0", "p0")
    for _ in range(20):
        shop.add("u1", "p0", "some day")
    status = shop.refit()
    assert status["state"] == "held" and "no longer has dates" in status["reason"]
    assert history(shop.client, "u0")["p0"] == 2


def test_a_posted_kind_is_the_datas_own_kind_of_that_family(shop_client, shop):
    client = shop_client
    own_kinds = shop.ratings.feedback.shape.vocabulary
    items = shop.ratings.items.values[:3].to_list()
    for user, kinds in (("ann", ("click", "basket", "wishlist")), ("bob", ("view", "cart", "cart"))):
        rows = ({"user": user, "item": item, "event": kind} for item, kind in zip(items, kinds, strict=True))
        post(client, "events", *(row | {"time": NOW} for row in rows))
    view = client.portal.call(client.live.current)
    ann, bob = client.portal.call(view.histories, ["ann", "bob"])
    assert ann.events.vocabulary == own_kinds and ann.events.kinds.tolist() == bob.events.kinds.tolist()
    assert listed(client, "ann") == listed(client, "bob")


def test_posting_what_was_already_exported_adds_nothing(open_shop):
    shop = open_shop(zone=0, baskets=False)
    moments = [NOW - 3 * HOUR, NOW - 2 * HOUR, NOW - HOUR]
    for when in moments:
        shop.add("ann", "new", when)
    shop.refit()
    for when in moments:
        shop.post("ann", "new", when)
    assert shop.counted("new") == {"ann": 3}


def test_a_source_that_is_read_once_keeps_its_zone(open_shop, connect, tmp_path):
    shop = open_shop(baskets=False)
    shop.add("ann", "new", NOW - HOUR)
    shop.refit()
    shop.client = connect(str(tmp_path / "other.db"), source=replace(shop.client.source, repeatable=False))
    shop.post("ann", "new")
    assert shop.counted("new") == {"ann": 2}


def test_erasing_an_account_does_not_give_its_order_back_to_the_visit(open_shop):
    shop = open_shop(zone=1)
    shop.post("visit-1", "new", NOW - 60, basket="o-one")
    shop.add("ann", "new", NOW - 60, "o-one")
    assert shop.counted("new") == {"ann": 1}
    shop.client.delete("/api/ratings?user=ann")
    assert shop.counted("new") == {}
    shop.post("ann", "new", basket="o-two")
    shop.add("ann", "new", NOW, "o-two")
    assert shop.counted("new") == {"ann": 1}


@pytest.mark.parametrize(("status", "age", "expected"), [("cancelled", 0, {}), ("paid", DAY, {"p1": 1})])
def test_a_row_that_comes_during_a_restart_replaces_its_post_at_once(open_shop, status, age, expected):
    shop = open_shop()
    shop.post("ann", "p1", basket="o-ann")
    shop.add("ann", "p1", NOW - age, "o-ann", status)
    shop.restart()
    assert history(shop.client, "ann") == expected


@pytest.mark.parametrize("baskets", [True, False])
def test_a_post_that_the_source_has_had_stays_out_when_its_row_is_dropped(open_shop, baskets):
    shop = open_shop(baskets=baskets)
    for user in ("ann", "bob", "waiting"):
        shop.post(user, "new", basket=f"o-{user}")
    shop.post("cy", "new", count=3)
    for user, status in (("ann", "paid"), ("bob", "cancelled"), ("cy", "paid")):
        shop.add(user, "new", NOW, f"o-{user}", status)
    assert shop.counted("new") == {"ann": 1, "cy": 3, "waiting": 1}
    shop.drop("new")
    assert shop.counted("new") == {"cy": 2, "waiting": 1}
    shop.add("u1", "p1")
    shop.restart()
    assert [history(shop.client, user) for user in ("ann", "bob", "waiting")] == [{}, {}, {"new": 1}]


@pytest.mark.parametrize("steps", ["refit erase refit", "refit erase", "erase refit"])
@pytest.mark.parametrize("status", ["paid", "cancelled"])
def test_erasing_a_buyer_erases_the_order_that_their_visit_posted(connect_to, address, tmp_path, steps, status):
    shop = Shop(lambda path: connect_to(path, address), tmp_path / "orders.csv")
    shop.post("visit-1", "new", NOW - 60, basket="o-one")
    shop.post("visit-2", "new", NOW - 60, basket="o-two")
    shop.add("ann", "new", NOW - 60, "o-one", status)
    for step in steps.split():
        shop.refit() if step == "refit" else shop.client.delete("/api/ratings?user=ann")
    assert shop.client.store.changes(0, 2**62).select("user", "basket").rows() == [("visit-2", "o-two")]
    shop.drop("new")
    assert shop.counted("new") == {"visit-2": 1}


@pytest.mark.parametrize("fate", ["held", "rolled back"])
def test_an_export_that_is_rejected_retires_no_post(open_shop, monkeypatch, fate):
    shop = open_shop()
    shop.post("ann", "new", basket="o-ann")
    shop.add("ann", "new", NOW, "o-ann", "cancelled")
    client = shop.client
    if fate == "held":
        with monkeypatch.context() as patch:
            worse = SimpleNamespace(old=None, objection=lambda: "It is worse.")
            patch.setattr(building, "quality", SimpleNamespace(hits_of=lambda *_: worse, record=lambda *_: None))
            assert shop.refit()["state"] == "held"
    else:
        assert shop.counted("new") == {}
        building.roll_back(client.store, client.versions, client.store.request_refit("rollback"))
    shop.drop("new")
    assert shop.counted("new") == {"ann": 1}


@pytest.mark.parametrize("taken_in_by", ["restart", "refit"])
def test_a_restore_is_noticed_though_the_backup_has_the_request_for_the_model(open_shop, tmp_path, taken_in_by):
    shop = open_shop()
    client = shop.client
    generation = client.store.request_refit()  # it has failed, or has yet to run
    with closing(sqlite3.connect(client.store.path)) as store, closing(sqlite3.connect(":memory:")) as backup:
        store.backup(backup)
        shop.post("ann", "p1", basket="o-ann")
        if taken_in_by == "restart":
            shop.add("u1", "p1")
            shop.restart()
        else:
            building.refit(client.source, client.store, client.versions, generation)
        assert client.versions.newest() == generation
        backup.backup(store)
    shop.restart()
    assert history(shop.client, "ann") == {}
    shop.post("ann", "p1", basket="o-ann")
    assert history(shop.client, "ann") == {"p1": 1}
