"""The API gives the library's rows."""

import asyncio
import json

import numpy as np
import polars as pl
import pytest
from service.running import assert_same, get, history, listed, put

import corate
from corate.recommender import pipeline_of
from corate.service.http import lists
from corate.service.http.batching import Batcher
from corate.service.http.schemas import ListBody
from corate.service.state.live import Live
from corate.storage import modelfile


def test_each_verb_gives_the_rows_of_the_library(connect, films):
    client = connect()
    assert_same(get(client, "recommend", user=7), films.recommend(7))
    assert_same(get(client, "recommend", n=3, user=7, why=True), films.recommend(7, 3, why=True))
    assert_same(get(client, "recommend", user=7, diversity=0.5), films.recommend(7, diversity=0.5))
    assert_same(get(client, "predict", user=7, item="Vampire Ferry"), films.prediction(7, 33))
    assert_same(get(client, "similar", item=33, n=4), films.similar(33, 4))
    assert_same(get(client, "similar", user=7), films.similar(user=7))
    assert_same(get(client, "explain", user=7, item=33), films.explain(7, 33))
    visitor = {"Vampire Ferry": 5, "61": 1}
    assert_same(client.post("/api/recommend", json={"rated": visitor}).json(), films.recommend(rated=visitor))
    explained = client.post("/api/explain", json={"rated": visitor, "item": 30}).json()
    assert_same(explained, films.explain(rated=visitor, item=30))


def test_filters(connect, films):
    client = connect()
    first, second, *rest = listed(client, 7)
    assert listed(client, 7, exclude=[first, second], n=8) == rest
    assert listed(client, 7, exclude=f"{first},{second}", n=8) == rest
    assert listed(client, 7, exclude="", where="") == [first, second, *rest]
    assert "25" not in listed(client, "new", exclude="Yours, Eventually", n=70)
    assert_same(get(client, "recommend", user=7, where="genres=western"), films.recommend(7, where="genres=Western"))
    body = {"user": 7, "only": [int(second), rest[3]]}
    assert [row["item"] for row in client.post("/api/recommend", json=body).json()] == [second, rest[3]]


@pytest.mark.parametrize("form", [list, lambda items: dict.fromkeys(items, 5)])
def test_new_items_in_a_basket_are_ignored(connect, films, form):
    client, new = connect(), ["sku-1", "12345"]
    for known in (["33", "vampire ferry", "61", "Opening Night"], []):
        body = {"rated": form(new + known)}
        assert_same(client.post("/api/recommend", json=body).json(), films.recommend(rated=known))
        assert_same(client.post("/api/explain", json=body | {"item": 30}).json(), films.explain(rated=known, item=30))
    assert "off the scale" in client.post("/api/recommend", json={"rated": {"sku-1": 50}}).json()["error"]


def test_an_unknown_user_gets_the_popular_list(connect):
    rows = get(connect(), "recommend", user="nobody yet")
    assert [(row["user"], row["source"]) for row in rows] == [("nobody yet", "popular")] * 10


@pytest.mark.parametrize("options", [{}, {"diversity": 0.7}, {"where": "genres=Horror"}, {"exclude": "3,33,34"}])
def test_pages_never_overlap_and_make_up_the_whole_list(connect, options):
    client = connect()
    for user in (1, 2, "new"):
        pages = [get(client, "recommend", user=user, n=7, **options)]
        pages += [get(client, "recommend", user=user, n=7, offset=start, **options) for start in range(7, 84, 7)]
        rows = [row for page in pages for row in page]
        assert [row["item"] for row in rows] == listed(client, user, n=1000, **options)
        assert [row["rank"] for row in rows] == list(range(1, len(rows) + 1))
        assert len({row["item"] for row in rows}) == len(rows) > 0


def test_requests_answered_together_each_get_their_own_list(films, store, versions, monkeypatch):
    put(store, {("all", str(item)): 3 for item in range(1, 71)} | {("most", str(item)): 4 for item in range(3, 71)})
    live, sizes, answer_all = Live(store, versions), [], lists.answer_all
    monkeypatch.setattr(lists, "answer_all", lambda *given: sizes.append(len(given[2])) or answer_all(*given))
    users = ["1", "all", "2", "new", "most", "1", 'a"},{\\ b']
    people = [{"user": user} for user in users] + [{"user": "2", "history": ["33"]}, {"history": ["5", "61"]}]
    people += [{"rated": rated} for rated in ({"33": 5}, {"5": 1, "61": 4}, [], ["Vampire Ferry"])]
    options = [{}, {"n": 1}, {"n": 100}, {"offset": 3, "why": True}, {"include_seen": True}, {"diversity": 0.5}]
    options += [{"where": "genres=Horror"}, {"where": {"genres": "Western"}, "offset": 1}, {"cap": "genres=2"}]
    options += [{"only": ["1", "2", "9"]}, {"only": ["3", "4"]}]
    rng = np.random.default_rng(0)
    asked = [
        who | option | {"exclude": [str(item) for item in rng.choice(70, size, replace=False) + 1]}
        for who in people
        for option in options
        for size in (0, 30)
    ]

    async def ask_all():
        batcher = Batcher(live)
        off_scale = batcher.ask(ListBody(rated={"1": 50}))
        found = await asyncio.gather(*(batcher.ask(ListBody(**each)) for each in asked))
        assert "off the scale" in str(off_scale.exception())
        return found, dict(zip(users, await (await live.current()).histories(users), strict=True))

    found, histories = asyncio.run(ask_all())
    for each, answer in zip(asked, found, strict=True):
        alone = films.recommend(histories.get(each.pop("user", None)), **each)
        assert_same(json.loads(answer.body), alone)
    assert max(sizes) == 16


def test_search(connect):
    client = connect()
    [found] = get(client, "items", q="ferry VAMP")
    assert (found["item"], found["title"], found["facts"]) == ("33", "Vampire Ferry", {"genres": "Horror"})
    assert get(client, "items", q="33") == get(client, "items", item=[33, 12345]) == [found]
    audiences = [row["users"] for row in get(client, "items", n=1000)]
    assert len(audiences) == 71 and audiences == sorted(audiences, reverse=True)
    assert get(client, "items", q="%' OR 1=1 --") == []
    assert [(row["item"], row["users"]) for row in get(client, "items", q="Opening Night")] == [("900", 0)]


def test_without_histories_search_is_by_likes_and_gives_no_counts(connect, films, tmp_path):
    whole = corate.fit(films.ratings, "knn")
    whole.prepare()
    ratings = whole.ratings.without_histories()
    modelfile.save(tmp_path / "bare.corate", ratings, pipeline_of(whole).models.parts(), {})
    client = connect(recommender=corate.load(tmp_path / "bare.corate"), file=tmp_path / "bare.corate")
    found, info = get(client, "items", n=70), get(client, "info")
    assert [row["item"] for row in found] == listed(client, "nobody", n=70)
    assert "users" not in found[0] and (info["ratings"], info["users"], info["items"]) == (None, None, 70)


def test_text_ids_without_titles_or_ratings(connect):
    pairs = [(f"u{user}", f"0{item}") for user in range(9) for item in range(6) if (user + item) % 3]
    client = connect(recommender=corate.fit(pl.DataFrame(pairs, schema=["user", "item"], orient="row"), "knn"))
    assert client.post("/api/ratings", json=[{"user": "é/?", "item": "01"}]).json() == {"stored": 1, "new_items": 0}
    assert history(client, "é/?") == {"01": 1}
    assert listed(client, "é/?")[0] == "04"
    assert list(get(client, "recommend", user="u1")[0]) == ["user", "rank", "item", "score", "source"]
    assert get(client, "items", q="05") == [{"item": "05", "users": 6}]
    assert "no rating to predict" in client.get("/api/predict?user=u1&item=01").json()["error"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/explain?item=1", 422, "Say who this is for"),
        ("/api/recommend?user=1&n=0", 422, "n:"),
        ("/api/recommend?user=1&n=1001", 422, "1000"),
        ("/api/recommend?user=1&offset=10001", 422, "offset"),
        ("/api/recommend?user=1&exlude=3", 422, "'exlude'. Did you mean 'exclude'?"),
        ("/api/recommend?user=1&nn=2", 422, "Did you mean 'n'?"),
        ("/api/ratings?usr=1", 422, "Did you mean 'user'?"),
        ("/api/recommend?user=%20", 422, "blank"),
        ("/api/recommend?user=" + "x" * 257, 422, "256"),
        ("/api/recommend?user=" + "%41" * 257, 422, "256"),
        ("/api/recommend?user=1&where=genre=Horror", 422, "Did you mean 'genres'"),
        ("/api/similar?item=Vampire+Fery", 404, "Vampire Ferry"),
        ("/api/similar?user=nobody", 404, "no ratings"),
        ("/api/similar", 422, "either"),
        ("/api/similar?user=1&where=genres=Horror", 422, "not to similar users"),
        ("/api/recommend?user=1&mode=soon", 422, "for-you"),
        ("/api/recommend?user=1&cap=genres", 422, "COLUMN=COUNT"),
        ("/api/rank?user=1", 422, "which items"),
        ("/api/audience?item=12345", 404, "Unknown item"),
        ("/api/explain?user=1&item=901", 404, "Unknown item"),
        ("/api/nothing", 404, "Not Found"),
    ],
)
def test_a_mistake_is_named(connect, path, status, cause):
    answer = connect().get(path)
    assert answer.status_code == status and cause in answer.json()["error"]


def test_metrics_count_requests_by_route(connect):
    client = connect()
    for path in ("/api/recommend?user=1", "/api/recommend?user=2&why=1", "/api/recommend?n=0", "/made-up"):
        client.get(path)
    text = client.get("/metrics").text
    assert 'corate_requests_total{method="GET",route="/api/recommend",status="200"} 2.0' in text
    assert 'corate_requests_total{method="GET",route="/api/recommend",status="422"} 1.0' in text
    assert "made-up" not in text and "corate_model_items 70.0" in text and "corate_store_up 1.0" in text
