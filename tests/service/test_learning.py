"""What is posted shapes everyone's lists before any refit."""

import threading
import time

import polars as pl
import pytest
from service.running import assert_same, eventually, get, history, listed, post, rate

import corate
from corate.service.state import learning

NOW = int(time.time())


@pytest.fixture
def news(tmp_path):
    """Sixty readers of eight articles, over the ten days up to an hour ago."""
    rows = [
        (f"u{user}", f"p{(user * step) % 8}", "view", NOW - 3600 - 86_400 * step - 600 * user)
        for user in range(60)
        for step in range(10)
    ]
    pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row").write_csv(tmp_path / "news.csv")
    return tmp_path / "news.csv"


def views(item, count, prefix="u"):
    return [{"user": f"{prefix}{user}", "item": item, "event": "view", "time": NOW} for user in range(count)]


def settled(client):
    """Wait until a worker has learned all that the store holds, and nothing else."""

    def has_learned():
        view = client.portal.call(client.live.current)
        return view.learned.logged >= view.state.logged and not view.learned.is_stale

    eventually(has_learned)
    return client


def trending(client):
    return get(client, "recommend", mode="trending", n=99)


def items_of(rows):
    return [row["item"] for row in rows]


@pytest.mark.parametrize("model", ["trending", "auto"])
def test_a_posted_article_reaches_every_worker_and_survives_a_restart(connect_to, news, address, model):
    one, other = connect_to(news, address, model), connect_to(news, address, model)
    posted = [*views("scoop", 50), *views("p3", 5, "new")]
    assert post(one, "events", *posted)["new_items"] == 1
    expected = one.versions.load_newest()[1].with_events(pl.DataFrame(posted))
    for client in (settled(one), settled(other), connect_to(news, address, model)):
        assert "scoop" in items_of(trending(client))
        assert "scoop" in history(client, "u0")
        for user in ("u1", "u55", "new2", "stranger"):
            assert_same(get(client, "recommend", user=user), expected.recommend(user))
        assert get(client, "refit")["generation"] == 0


@pytest.mark.parametrize("few", [0, 2000])
def test_erased_users_leave_the_live_counts(connect_to, news, monkeypatch, few):
    monkeypatch.setattr(learning, "FEW", few)
    client = connect_to(news, model="trending")
    post(client, "events", *views("p3", 9))
    before = trending(settled(client))
    post(client, "events", *views("secret", 3, "gone"), *views("p5", 3, "gone"))
    assert "secret" in items_of(trending(settled(client)))
    for user in range(3):
        client.delete(f"/api/ratings?user=gone{user}")
    assert not any(row["user"].startswith("gone") for row in get(client, "audience", item="p1", n=99))
    assert trending(client if few else settled(client)) == before


def test_deleted_and_replaced_rows_leave_the_live_counts(connect_to, news, tmp_path):
    client, only_the_rest = (connect_to(news, str(tmp_path / name), "trending") for name in ("a.db", "b.db"))
    post(client, "events", *views("first", 1), *views("second", 9))
    post(client, "items", {"item": "p1", "available": False})
    assert history(settled(client), "u0").keys() >= {"first", "second"}
    client.delete("/api/ratings?user=u0&item=first")
    post(only_the_rest, "events", *views("second", 9))
    post(only_the_rest, "items", {"item": "p1", "available": False})
    assert trending(settled(client)) == trending(settled(only_the_rest))
    assert history(client, "u0") == history(only_the_rest, "u0")


def test_where_views_are_the_goal_one_hides_its_article_and_is_its_lists_click(connect_to, news):
    client = connect_to(news, model="trending", events="view=goal")
    first, second = listed(client, "ann", n=2, placement="front", explore=0)
    post(client, "events", {"user": "ann", "item": first, "event": "view"})
    assert listed(client, "ann", n=1) == [second]
    eventually(lambda: [(row["clicks"], row["purchases"]) for row in get(client, "results")] == [(1, 0)])


def test_a_rating_that_is_set_again_is_learned_once(connect):
    client = connect()
    for value in (5, 1):
        rate(client, "ann", {1: value})
        recommender = settled(client).portal.call(client.live.current).recommender
        assert recommender.ratings.to_events().filter(user="ann")["rating"].to_list() == [value]
        assert recommender.ratings.later.size == 1


def test_a_restart_takes_the_latest_of_a_backlog_and_lists_do_not_wait_for_the_rest(connect_to, news, monkeypatch):
    def held_back(learner, state, most):
        released.wait()
        return afresh(learner, state, most)

    post(connect_to(news, model="trending"), "events", *views("oldest", 5), *views("older", 10), *views("latest", 10))
    afresh, released = learning.Learner.afresh, threading.Event()
    monkeypatch.setattr(learning, "STEP", 10)
    monkeypatch.setattr(learning, "MOST", 20)
    monkeypatch.setattr(learning.Learner, "afresh", held_back)
    client = connect_to(news, model="trending")
    try:
        assert {"oldest", "older", "latest"} & set(listed(client, "stranger", n=99)) == {"latest"}
    finally:
        released.set()
    assert {"oldest", "older", "latest"} & set(listed(settled(client), "stranger", n=99)) == {"older", "latest"}


def test_a_model_that_cannot_learn_a_post_goes_on_serving(connect_to, news, monkeypatch, caplog):
    client = connect_to(news)
    monkeypatch.setattr(corate.Recommender, "with_events", lambda *_: 1 / 0)
    post(client, "events", {"user": "ann", "item": "p1"})
    assert history(settled(client), "ann") == {"p1": 1}
    assert "could not take in" in caplog.text


def test_a_model_files_later_events_are_not_taken_for_a_posts_own(connect_to, tmp_path):
    def orders(*rows):
        return pl.DataFrame(rows, ["user", "item", "quantity", "time"], orient="row")

    old = orders(*((f"u{n % 9}", f"p{n % 7}", 1 + n % 3, NOW - 9 * 86_400 - 61 * n) for n in range(40)))
    model = corate.fit(old, "popular").with_events(orders(("ann", "p1", 5, NOW - 60)))
    model.save(tmp_path / "shop.corate")
    client = connect_to(tmp_path / "shop.corate", model=None)
    post(client, "events", {"user": "ann", "item": "p1", "count": 2})
    assert history(client, "ann") == {"p1": 7}
    assert client.refit()["state"] == "idle"
    assert history(client, "ann") == {"p1": 7}


def shown_to(client, user):
    view = client.portal.call(client.live.current)
    [found] = client.portal.call(view.histories, [user])
    if found.impressions is None:
        return []
    items = map(view.recommender.items.id_text, found.impressions.items.tolist())
    return list(zip(items, found.impressions.values.tolist(), strict=True))


@pytest.mark.parametrize("model", ["popular", "auto"])
def test_impressions_reach_the_model_count_once_after_an_export_and_are_erased(connect_to, news, model):
    def export(*rows):
        more = pl.DataFrame(rows, ["user", "item", "event", "time", "list", "position"], orient="row")
        pl.concat([old, more], how="diagonal").write_csv(news)

    old, client = pl.read_csv(news), connect_to(news, model=model)
    for user in ("ann", "u1"):
        common = {"user": user, "event": "impression", "list": "a1", "time": NOW}
        rows = [common | {"item": item, "position": position} for position, item in enumerate(["p1", "fresh"], 1)]
        assert post(client, "events", *rows)["stored"] == 2
    client.delete("/api/ratings?user=ann&item=p1")
    expected = [("p1", 1), ("fresh", 2)]
    assert (shown_to(settled(client), "ann"), history(client, "ann")) == (expected, {})
    assert len(listed(client, "ann", n=99)) == 9
    for exported in ([], [("ann", "p1", "impression", NOW, "x", 1), ("u1", "p2", "impression", NOW - 9, "y", 1)]):
        if exported:
            export(*exported)
        assert client.refit()["state"] == "idle"
        assert (sorted(shown_to(client, "ann")), history(client, "ann")) == (sorted(expected), {})
    client.delete("/api/ratings?user=u1")
    assert shown_to(client, "u1") == []
    client.refit()
    assert set(client.versions.load_newest()[1].ratings.to_impressions()["user"]) == {"ann"}


def test_recorded_lists_are_impressions_once_and_until_their_user_is_erased(connect_to, news, address):
    client, other = connect_to(news, address, "auto"), connect_to(news, address, "auto")
    post(client, "events", {"user": "ann", "item": "p1", "event": "view"})
    listed(client, "u2")
    expected = {}
    for user in ("u1", "ann", "stranger"):
        rows = get(client, "recommend", user=user, placement="home", n=3, offset=1, explore=0)
        expected[user] = [(row["item"], row["rank"]) for row in rows]
        post(client, "events", {"user": user, "item": rows[0]["item"], "event": "impression", "list": rows[0]["list"]})
    rows = get(client, "recommend", user="passer-by", placement="home", n=2, explore=0)
    eventually(lambda: shown_to(other, "passer-by") == [(row["item"], row["rank"]) for row in rows])
    assert {user: shown_to(settled(other), user) for user in expected} == expected and shown_to(other, "u2") == []
    other.refit()
    assert {user: shown_to(other, user) for user in expected} == expected
    assert len(other.versions.load_newest()[1].ratings.users) == 62
    client.delete("/api/ratings?user=ann")
    assert shown_to(other, "ann") == []
    other.refit()
    assert set(other.versions.load_newest()[1].ratings.to_impressions()["user"]) == {"u1", "stranger"}


def test_a_restart_keeps_the_recorded_impressions_of_an_item_that_only_posts_name(connect_to, news):
    client = connect_to(news, model="trending")
    post(client, "events", *views("scoop", 3))
    get(settled(client), "rank", user="u9", items="scoop,nothing", placement="home")
    eventually(lambda: shown_to(client, "u9"))
    assert shown_to(connect_to(news, model="trending"), "u9") == shown_to(client, "u9") == [("scoop", 1)]


@pytest.mark.parametrize(
    ("columns", "model"),
    [
        ((), "ease"),
        (("rating",), "svd"),
        (("rating", "time"), "knn"),
        (("quantity", "order_id"), "als"),
        (("step",), "popular"),
        (("watch_time", "time"), "trending"),
        (("time", "order_id"), "repeat"),
    ],
)
def test_every_form_of_data_takes_posts_and_lists(connect, caplog, columns, model):
    rows = range(300)
    log = pl.DataFrame(
        {
            "user": [n % 30 for n in rows],
            "item": [(n * n) % (7 + n % 5) for n in rows],
            "rating": [1 + n % 5 for n in rows],
            "quantity": [1 + n % 3 for n in rows],
            "watch_time": [1.5 + n % 200 for n in rows],
            "time": [NOW - 86_400 - 7001 * n for n in rows],
            "step": [n // 30 for n in rows],
            "order_id": [n % 90 for n in rows],
        }
    )
    roles = {"time": "step"} if "step" in columns else None
    client = connect(recommender=corate.fit(log.select("user", "item", *columns), model, columns=roles))
    listed(client, 1, placement="home", include_seen=True)
    eventually(lambda: shown_to(client, "1"))
    count = 0 if "watch_time" in columns else 2
    post(client, "events", {"user": "ann", "item": "new", "basket": "b", "count": count}, {"user": 1, "item": 3})
    rate(client, "ann", {1: 4})
    for _ in range(2):
        assert history(settled(client), "ann").keys() == {"new", "1"} and listed(client, "ann")
        assert client.refit()["state"] == "idle" and shown_to(client, "1")
    assert "could not take in" not in caplog.text
