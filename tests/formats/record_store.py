"""Record a used store, with its answers: `PYTHONPATH=tests python tests/formats/record_store.py FOLDER`.

Run it once, with the release that is to be kept readable. It needs PostgreSQL, and never replaces a file.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import polars as pl
from postgres import running_postgres
from service.running import Server, eventually, get, history, post, refit

from corate.service.state.store import Store

USERS = ("1", "2", "ann", "bob", "eve", "visit-1", "Zoë O'Neil")
EXPORTED = {"user": "bob", "item": 8, "event": "purchase", "basket": "o-bob"}
ARMS = {"a": {}, "b": {"diversity": 0.3}}


def _export(folder, *later):
    start = int(time.time()) - 86_400
    rows = [
        {"user": str(user), "item": 1 + user * step % 16, "event": event, "basket": f"o{user}-{step // 3}"}
        for user in range(1, 31)
        for step, event in enumerate(("view", "purchase", "purchase", "view", "cart", "purchase"))
    ]
    orders = pl.DataFrame([*rows, *later]).with_columns(time=start + 60 * pl.int_range(pl.len()))
    orders.write_csv(folder / "orders.csv")
    pl.DataFrame([{"item": item, "title": f"Product {item}"} for item in range(1, 17)]).write_csv(folder / "items.csv")


def _use(client, folder):
    """Leave rows in every table."""
    for name, placement in (("variety", "home"), ("ended", "cart")):
        experiment = {"name": name, "placement": placement, "metric": "revenue", "arms": ARMS}
        client.post("/api/experiments", json=experiment).raise_for_status()
    post(client, "items", {"item": "sku-1", "title": "New Kettle"}, {"item": 3, "available": False})
    post(client, "users", {"user": "ann", "country": "DE"})
    for user in USERS:
        shown = get(client, "recommend", user=user, placement="home")[0]
        get(client, "recommend", user=user, placement="cart")
        pair = {"user": user, "item": shown["item"]}
        post(client, "events", pair | {"event": "click", "list": shown["list"], "context": {"device": "phone"}})
        post(client, "events", pair | {"event": "purchase", "revenue": 12.5, "id": f"bought-{user}"})
    post(client, "events", pair | {"event": "return", "revenue": 2.5}, EXPORTED)
    post(client, "events", {"user": "1", "item": 5, "event": "impression", "list": "mail", "position": 2})
    eventually(lambda: sum(row["returns"] for row in get(client, "results")))
    for _ in range(100):  # enough for the new item to be tried
        get(client, "recommend", user="2", placement="home")
    post(client, "users", {"user": "ann", "same_as": "visit-1"})
    client.delete("/api/experiments/ended").raise_for_status()
    client.delete("/api/ratings", params={"user": "1", "item": 2}).raise_for_status()
    _export(folder, EXPORTED)
    refit(client)
    client.delete("/api/ratings", params={"user": "eve"}).raise_for_status()
    refit(client)
    post(client, "events", {"user": "bob", "item": "sku-2"})


def answers(client):
    """Return what depends neither on the model nor on today's date."""
    arms = {
        report["name"]: [[arm["arm"], arm["users"], arm["value"]] for arm in report["arms"]]
        for report in get(client, "experiments")
    }
    return {
        "histories": {user: history(client, user) for user in USERS},
        "events": {user: get(client, "events", user=user) for user in USERS},
        "results": get(client, "results", by="day"),
        "arms": arms,
        "titles": {item: get(client, "items", item=item)[0]["title"] for item in ("3", "sku-1")},
    }


def row_counts(store, tables):
    return {table: store.database.run(f"SELECT count(*) FROM {table}")[0][0] for table in tables}


def _record(folder, address, tables_query):
    _export(folder)
    options = "--items", "items.csv", "--model", "knn", "--refit-every", "never", "--store", address
    with Server(folder, "orders.csv", *options) as server:
        _use(server.client, folder)
        found = eventually(lambda: (found := answers(server.client))["histories"]["bob"].get("sku-2") and found)
    with closing(Store(address if "://" in address else str(folder / address))) as store:
        tables = sorted(name for (name,) in store.database.run(tables_query))
        return {"answers": found, "rows": row_counts(store, tables)}


def record(folder):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second, running_postgres() as url:
        recorded = {
            "sqlite": _record(Path(first), "store.db", "SELECT name FROM sqlite_schema WHERE type = 'table'"),
            "postgresql": _record(Path(second), url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"),
        }
        for name in ("orders.csv", "items.csv", "store.db"):
            shutil.copy(Path(first, name), folder)
        shutil.copytree(Path(first, "store.db.models"), folder / "store.db.models", ignore=shutil.ignore_patterns(".*"))
        dump = ["pg_dump", "--inserts", "--no-owner", "--file", folder / "store.sql", url.replace("+psycopg", "")]
        subprocess.run(dump, check=True)
    (folder / "answers.json").write_text(json.dumps(recorded, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
