"""Modes, histories, carts, rules and the newer verbs, over HTTP."""

from urllib.parse import unquote

import polars as pl
import pytest
from service.running import assert_same, get, listed, rate

from corate.recommender import pipeline_of


@pytest.fixture
def client(shop_client):
    return shop_client


def post(client, route, **body):
    answer = client.post(f"/api/{route}", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def test_lists_are_the_librarys_in_the_address_and_in_a_body(client, shop):
    assert get(client, "info")["modes"] == ["for-you", "next", "again", "trending"]
    questions = [{"user": 7, "mode": mode, "why": True} for mode in shop.modes]
    questions += [{"mode": "trending"}, {"history": [103, 110, 103], "mode": "next"}, {"user": 7, "history": [150]}]
    questions += [{"cart": [101, 120], "why": True}, {"user": 7, "cart": [101]}, {"user": 7, "only": [101, 150, 160]}]
    rules = [{"where": ["price<=5", "price>1"]}, {"cap": "category=1"}, {"boost": "price>5:3"}, {"offset": 4}]
    for asked in questions + [{"user": 7, "mode": "next"} | rule for rule in rules]:
        expected = shop.recommend(**asked)
        assert len(expected)
        assert_same(get(client, "recommend", **asked), expected)
        assert_same(post(client, "recommend", **asked), expected)
    assert get(client, "recommend", cart="101,120") == get(client, "recommend", cart=[101, 120])
    as_objects = {
        "user": 7,
        "where": {"price": [float(row["facts"]["price"]) for row in get(client, "items")]},
        "cap": {"category": 1},
        "boost": {"price>5": 3},
    }
    assert_same(post(client, "recommend", **as_objects), shop.recommend(**as_objects))


def test_rows_of_events_and_tables_of_visitors(client, shop):
    rows = [
        {"user": "7", "item": "101", "event": "view", "time": 1_700_000_000},
        {"user": "7", "item": "130", "event": "purchase", "time": 1_700_000_500},
        {"user": "b", "item": "150", "event": "purchase", "time": 1_700_000_100},
    ]
    own = [{name: row[name] for name in ("item", "event", "time")} for row in rows[:2]]
    assert_same(post(client, "recommend", history=own, mode="next"), shop.recommend(history=own, mode="next"))
    assert_same(post(client, "recommend", visitors=rows, n=3), shop.recommend(visitors=pl.DataFrame(rows), n=3))
    assert post(client, "recommend", visitors=[]) == []
    crowd = [{"user": user, "item": 101} for user in range(101)]
    assert "in parts" in client.post("/api/recommend", json={"visitors": crowd, "n": 1000}).json()["error"]


def test_an_empty_list_and_skipped_items_are_explained_in_headers(client):
    for route, who in (("recommend", {"user": 7}), ("similar", {"item": 101})):
        answer = client.get(f"/api/{route}", params=who | {"where": "brand=Über\r\nX: 1"})
        assert answer.json() == [] and "Über" in unquote(answer.headers["corate-empty-reason"])
        assert "corate-empty-reason" not in client.get(f"/api/{route}", params=who).headers
    answer = client.post("/api/recommend", json={"history": [101, "no, né", *range(5000, 6000)]})
    skipped = answer.headers["corate-skipped-items"]
    assert [unquote(item) for item in skipped.split(",")[:2]] == ["no, né", "5000"] and len(skipped) <= 1000
    assert answer.json() == post(client, "recommend", history=[101])


def test_similar_takes_relations_filters_and_a_user(client, shop):
    assert get(client, "info")["relations"] == list(shop.relations)
    filters = [{"where": "price<=5"}, {"exclude": [102, 103]}, {"user": 7}, {"cap": "category=1", "offset": 1}]
    for asked in [{"relation": relation} for relation in shop.relations] + filters:
        assert_same(get(client, "similar", item=101, **asked), shop.similar(101, **asked))


def test_rank_keeps_every_candidate(client, shop):
    items = ["150", "unheard of", "101", "120"]
    expected = shop.rank(7, items, mode="next")
    assert sorted(expected["item"]) == sorted(items)
    assert_same(get(client, "rank", user=7, items=",".join(items), mode="next"), expected)
    assert_same(get(client, "rank", user=7, item=items, mode="next"), expected)
    assert_same(post(client, "rank", user=7, items=items, mode="next"), expected)
    assert_same(post(client, "rank", cart=[102], items=items), shop.rank(items=items, cart=[102]))
    assert post(client, "rank", user=7, items=[]) == []


def test_explain_takes_a_mode_and_a_history(client, shop):
    for asked in ({"user": 7, "mode": "next"}, {"history": [101, 120]}):
        assert_same(get(client, "explain", item=102, **asked), shop.explain(item=102, **asked))
        assert_same(post(client, "explain", item=102, **asked), shop.explain(item=102, **asked))


def test_an_audience_leaves_out_deleted_users_and_those_who_have_just_taken_the_item(connect, films):
    client, expected = connect(), films.audience(33, 40)
    assert_same(get(client, "audience", item="Vampire Ferry", n=40), expected)
    deleted, *others = expected["user"].cast(pl.String)
    client.delete("/api/ratings", params={"user": deleted})
    for user in others[:30]:
        rate(client, user, {33: 4})
    found = get(client, "audience", item=33, n=2, offset=1)
    assert [(row["rank"], row["user"]) for row in found] == [(2, others[31]), (3, others[32])]


def test_a_user_of_a_models_later_events_is_served_and_can_be_deleted(connect, films, tmp_path):
    later = films.with_events(pl.DataFrame({"user": ["late"], "item": [1], "rating": [5]}))
    later.save(tmp_path / "later.corate")
    client = connect(recommender=later, file=tmp_path / "later.corate")
    assert_same(get(client, "recommend", user="late"), later.recommend("late"))
    assert "late" in [row["user"] for row in get(client, "audience", item=33, n=1000)]
    assert client.delete("/api/ratings", params={"user": "late"}).is_success
    assert get(client, "ratings", user="late") == []
    assert "late" not in [row["user"] for row in get(client, "audience", item=33, n=1000)]


def test_search_and_histories_have_pages_and_a_total(client, shop):
    for asked in ({"q": ""}, {"q": "coffee"}, {"q": "", "where": "price<=3"}):
        whole = shop.search(asked["q"], 1000, where=asked.get("where"))["item"].cast(pl.String).to_list()
        page = client.get("/api/items", params=asked | {"n": 2, "offset": 1})
        assert [row["item"] for row in page.json()] == whole[1:3] != []
        assert page.headers["x-total-count"] == str(len(whole))
    page = client.get("/api/ratings?user=7&n=2")
    assert len(page.json()) == 2 and page.headers["x-total-count"] == str(
        len(pipeline_of(shop).people.history(7).items)
    )


def test_of_equal_values_the_latest_comes_first(client, shop):
    assert client.post(
        "/api/events", json=[{"user": "ann", "item": 101 + n, "time": 1e9 + n} for n in (1, 2, 0)]
    ).is_success
    assert [row["item"] for row in get(client, "ratings", user="ann")] == ["103", "102", "101"]


def test_a_mode_that_the_data_lacks_says_so(connect):
    client = connect()
    answer = client.get("/api/recommend?user=7&mode=again")
    assert answer.status_code == 422 and "Mode again" in answer.json()["error"]
    assert "again" not in get(client, "info")["modes"] and listed(client, 7)


def test_the_description_names_every_column_of_every_answer(client):
    description = client.get("/openapi.json").json()
    asked = {"recommend": {"user": 7, "why": True}, "rank": {"user": 7, "item": 101}, "audience": {"item": 150}}
    asked |= {"similar": {"item": 101}, "explain": {"user": 7, "item": 101}, "items": {}, "ratings": {"user": 7}}
    for route, query in asked.items():
        operation = description["paths"][f"/api/{route}"]["get"]
        name = operation["responses"]["200"]["content"]["application/json"]["schema"]["items"]["$ref"].split("/")[-1]
        row, schema = get(client, route, **query)[0], description["components"]["schemas"][name]
        assert set(schema["required"]) <= row.keys() <= schema["properties"].keys()
        assert query.keys() <= {parameter["name"] for parameter in operation["parameters"]}


def test_every_question_takes_a_moment(client, shop):
    asked = {"user": 7, "history": [150], "mode": "again"}
    far_off = shop.ratings.feedback.clock.now + 400 * 86_400
    assert not shop.recommend(**asked, time=far_off).equals(shop.recommend(**asked))
    for time in ("last", far_off, far_off * 1000, "2031-01-01T00:00:00Z"):
        assert_same(get(client, "recommend", **asked, time=time), shop.recommend(**asked, time=time))
        assert_same(post(client, "recommend", **asked, time=time), shop.recommend(**asked, time=time))
    assert_same(get(client, "recommend", **asked, time=""), shop.recommend(**asked))
    for route in (
        "recommend?user=7",
        "rank?user=7&item=101",
        "explain?user=7&item=101",
        "audience?item=101",
        "similar?item=101",
    ):
        assert client.get(f"/api/{route}&time=last").status_code == 200
        refused = client.get(f"/api/{route}&time=soon")
        assert refused.status_code == 422 and "time must be last" in refused.text
