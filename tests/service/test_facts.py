"""Context and users' facts over HTTP, between refits and through them."""

import time

import polars as pl
from service.running import eventually, get, listed, post

NOW = int(time.time())


def items_for(client, context):
    return [row["item"][0] for row in get(client, "recommend", context=context, n=4)]


def test_facts_last_through_posts_refits_and_erasure(connect_to, tmp_path):
    rows = [
        (user, f"{'ns'[user % 2]}{(user // 2 + step) % 6}", NOW - 86_400 * step - 600 * user)
        for user in range(80)
        for step in range(1, 4)
    ]
    pl.DataFrame(rows, ["user", "item", "time"], orient="row").write_csv(tmp_path / "log.csv")
    pl.DataFrame({"user": range(100), "store": ["north", "south"] * 50}).write_csv(tmp_path / "users.csv")
    client = connect_to(tmp_path / "log.csv", model="ease", users=tmp_path / "users.csv")
    assert items_for(client, "store=south") == ["s"] * 4

    context = {"store": "west", "device": "phone"}
    post(client, "events", *({"user": user % 30, "item": f"w{user % 7}", "context": context} for user in range(120)))
    eventually(lambda: items_for(client, "store=west") == ["w"] * 4)
    assert client.delete("/api/ratings", params={"user": 97}).status_code == 200
    assert client.refit()["generation"] > 0
    assert items_for(client, "store=west") == ["w"] * 4
    assert [item[0] for item in listed(client, 99, n=4)] == ["s"] * 4
    known = client.versions.load_newest()[1].ratings.facts.user_ids()
    assert "99" in known
    assert "97" not in known
