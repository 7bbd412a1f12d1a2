"""Weights, slots, pages and each user's exclusions, over HTTP."""

from datetime import date, timedelta

import pytest
from service.running import assert_same, get
from test_variants import SIZED, VARIANTS

import corate


@pytest.fixture
def client(shop_client):
    return shop_client


def post(client, route, **body):
    answer = client.post(f"/api/{route}", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def items(rows):
    return [int(row["item"]) for row in rows]


def test_rules_are_the_librarys(client, shop):
    for rule in ({"weigh": "price:0.5"}, {"slot": "2:category=Kitchen"}):
        assert_same(get(client, "recommend", user=7, **rule), shop.recommend(7, **rule))
        assert_same(post(client, "recommend", user=7, **rule), shop.recommend(7, **rule))
    as_objects = {"weigh": {"price": 0.5}, "slot": {2: "category=Kitchen"}}
    assert_same(post(client, "recommend", user=7, **as_objects), shop.recommend(7, **as_objects))
    assert_same(get(client, "similar", item=129, weigh="price"), shop.similar(129, weigh="price"))
    assert_same(get(client, "rank", user=7, item=[170, 101], weigh="price"), shop.rank(7, [170, 101], weigh="price"))


def test_nobody_gets_what_is_popular_now(client, shop):
    assert items(get(client, "recommend")) == shop.recommend(mode="trending")["item"].to_list()
    first, second, third = items(get(client, "recommend", n=3))
    assert items(get(client, "rank", item=[third, first, second])) == [first, second, third]


def test_each_user_has_their_own_exclusions(client):
    visitors = [{"user": user, "item": 129} for user in "ab"]
    best, second = items(post(client, "recommend", visitors=visitors[:1], n=2))
    assert items(post(client, "recommend", visitors=visitors, n=1, exclude={"b": [best]})) == [best, second]
    best, second = items(get(client, "recommend", user=7, n=2))
    assert items(post(client, "recommend", user=7, n=1, exclude={"7": [best], "8": [second]})) == [second]


@pytest.mark.parametrize("who", [{"user": 7}, {}, {"user": 7, "cart": [120]}])
def test_a_page_is_the_librarys(client, shop, who):
    rows = [{"mode": "next", "n": 3}, {"similar": 129, "relation": "together"}, {"where": {"category": "Fresh"}}, {}]
    shared = {"n": 4, "where": "price<9", "exclude": [101], **who}
    found, right = post(client, "page", rows=rows, **shared), shop.page(rows, **shared)
    assert [(row["row"], row["rank"], int(row["item"])) for row in found] == right["row", "rank", "item"].rows()


def test_each_row_of_a_page_is_recorded_under_its_placement(client):
    rows = [{"placement": "top"}, {"similar": 129, "placement": "side"}, {"mode": "again"}]
    found = post(client, "page", user=7, n=2, rows=rows)
    lists = [row.get("list") for row in found]
    assert lists[0] == lists[1] != lists[2] == lists[3] is not None and lists[4:] == [None, None]


@pytest.mark.parametrize(
    ("rows", "status", "cause"),
    [
        ([], 422, "rows"),
        ([{"user": 1}], 422, "one person"),
        ([{}, {"weigh": "brand"}], 422, "Row 2: Weights and values need"),
        ([{"similar": "no such thing"}], 404, "Unknown item"),
    ],
)
def test_a_mistake_in_a_page_is_named(client, rows, status, cause):
    answer = client.post("/api/page", json={"rows": rows})
    assert answer.status_code == status and cause in answer.json()["error"]


def test_a_products_id_goes_in_an_event_but_changes_and_deletes_no_variant(connect):
    client = connect(recommender=corate.fit(SIZED, "knn", items=VARIANTS))
    assert client.post("/api/events", json=[{"user": "ann", "item": 129}]).json()["new_items"] == 0
    assert [item // 10 for item in items(get(client, "recommend", user="ann", n=1))] == [130]
    sold_out = client.post("/api/items", json=[{"item": 129, "available": False}])
    for answer in (sold_out, client.delete("/api/ratings?user=ann&item=129")):
        assert answer.status_code == 422
        assert "1292  Spaghetti L" in answer.json()["error"]


def test_variants_hold_through_posts_and_a_refit(connect):
    goods = VARIANTS.rename({"item_group_id": "family"})
    client = connect(recommender=corate.fit(SIZED, "knn", items=goods, columns="group=family"))
    assert client.post("/api/events", json=[{"user": "ann", "item": "1292", "event": "purchase"}]).is_success
    for _ in ("posted", "refitted"):
        listed = items(get(client, "recommend", user="ann", n=100))
        assert listed[0] == 1302
        assert len({129, *(item // 10 for item in listed)}) == len(listed) + 1
        client.refit()


def test_a_list_earns_the_click_and_purchase_of_another_size(connect):
    client = connect(recommender=corate.fit(SIZED, "knn", items=VARIANTS))
    [shown] = items(get(client, "recommend", user="ann", only=1290, placement="home"))
    events = [{"item": shown + 1, "event": "click"}, {"item": shown + 2, "revenue": 5}, {"item": 1300, "revenue": 9}]
    assert client.post("/api/events", json=[{"user": "ann", **event} for event in events]).is_success
    [home] = get(client, "results")
    assert (home["clicks"], home["purchases"], home["revenue"]) == (1, 1, 5)


def test_an_offer_ends_by_the_clock_however_quiet_the_shop(client):
    ends = {101: date.today() - timedelta(2), 102: date.today() + timedelta(2)}
    assert client.post("/api/items", json=[{"item": item, "ends": str(day)} for item, day in ends.items()]).is_success
    assert items(get(client, "recommend", where="ends>=now")) == [102]
    assert set(items(get(client, "recommend", where="ends>=now", time=str(date.today() - timedelta(9))))) == {101, 102}
