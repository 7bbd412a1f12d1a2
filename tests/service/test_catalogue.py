"""What the page reads about items and histories."""

import polars as pl
import pytest
from service.running import get, post

import corate

ORDERS = [
    ("ann", "milk", "purchase", "2024-01-01 09:00:00"),
    ("ann", "oats", "purchase", "2024-01-02 09:00:00"),
    ("ann", "milk", "purchase", "2024-01-08 09:30:00"),
    ("ann", "tea", "view", "2024-01-09 10:00:00"),
    ("bob", "soy milk", "purchase", "2024-01-10 10:00:00"),
]


@pytest.fixture
def client(connect):
    log = pl.DataFrame(ORDERS, schema=["user", "item", "event", "time"], orient="row")
    return connect(recommender=corate.fit(log, "popular"))


def test_a_history_has_counts_and_dates_and_can_be_ordered_by_time(client):
    rows = get(client, "ratings", user="ann", order="time")
    assert [(row["item"], row["count"], row["last_time"]) for row in rows] == [
        ("tea", 0, "2024-01-09T10:00:00"),
        ("milk", 2, "2024-01-08T09:30:00"),
        ("oats", 1, "2024-01-02T09:00:00"),
    ]
    assert [row["item"] for row in get(client, "ratings", user="ann")] == ["milk", "oats", "tea"]
    assert [row["item"] for row in get(client, "ratings", user="ann", order="count")] == ["milk", "oats", "tea"]
    post(client, "events", {"user": "ann", "item": "oats", "event": "purchase"})
    latest = get(client, "ratings", user="ann", order="time")[0]
    assert (latest["item"], latest["count"]) == ("oats", 2)
    post(client, "events", {"user": "ann", "item": "tea", "event": "purchase"})
    assert [row["item"] for row in get(client, "ratings", user="ann", order="count")] == ["oats", "milk", "tea"]
    assert get(client, "ratings", user="nobody", order="time") == []


def test_a_history_can_be_searched_and_a_changed_word_is_named(client):
    answer = client.get("/api/ratings?user=ann&q=mlik")
    assert [row["item"] for row in answer.json()] == ["milk"]
    assert (answer.headers["x-total-count"], answer.headers["corate-searched-for"]) == ("1", "milk")
    assert client.get("/api/items?q=mlik").headers["corate-searched-for"] == "milk"
    assert "corate-searched-for" not in client.get("/api/items?q=milk").headers
    for item, count in (("oats", 1), ("soy milk", 0), ("no such item", 0)):
        assert len(get(client, "ratings", user="ann", item=item)) == count


def test_info_and_items_follow_posted_items(connect):
    client = connect()
    before = get(client, "info")
    post(client, "items", {"item": 33, "available": False}, {"item": 901, "title": "Sequel", "genres": "Horror"})
    after = get(client, "info")
    assert (before["listable_items"], before["unavailable_items"]) == (71, 0)
    assert (after["listable_items"], after["unavailable_items"]) == (72, 1)
    assert after["revision"] != before["revision"]
    assert [row["available"] for row in get(client, "items", item=[33, 34])] == [False, True]
