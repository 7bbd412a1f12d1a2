"""Time what recording costs `corate serve`, and how fast results answer on a SQLite store with many lists."""

import argparse
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.serve import Bench
from benchmarks.serve_load import ask
from corate.service.results.lists import first_id_at, now
from corate.service.results.tables import DAY
from corate.service.state.store import Store

_DAYS, _PLACEMENTS, _USERS = 25, 20, 1_000_000
_LOADS = {
    "no placement": "",
    "recorded": "&placement=home",
}


def fill(path: Path, lists: int) -> None:
    """Put lists straight into a new store, with their sums."""
    with closing(Store(str(path))) as store:
        store.create()
    first, items = now() - _DAYS * DAY, json.dumps([str(item) for item in range(1000, 1010)])
    times = range(first, first + _DAYS * DAY, _DAYS * DAY // max(lists, 1))[:lists]
    rows = ((first_id_at(at), at, hash(f"user {n % _USERS}"), f"p{n % _PLACEMENTS}") for n, at in enumerate(times))
    with closing(sqlite3.connect(path)) as database, database:
        [(index,)] = database.execute("SELECT sql FROM sqlite_master WHERE name = 'corate_lists_users'")
        database.execute("DROP INDEX corate_lists_users")
        columns = "id, time, user_key, placement, items, first_rank, model"
        database.executemany(f"INSERT INTO corate_lists ({columns}) VALUES (?, ?, ?, ?, '{items}', 1, 0)", rows)
        database.execute(index)
        sums = f"SELECT time / {DAY}, placement, count(*) FROM corate_lists GROUP BY 1, 2"
        database.execute(f"INSERT INTO corate_sums (day, placement, lists) {sums}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo-shop", help="a synthetic or demo set's name, a ratings file or a model")
    parser.add_argument("--lists", type=int, default=10_000_000, help="that a new store starts with")
    parser.add_argument("--store", help="an existing store, in place of a new one")
    parser.add_argument("--seconds", type=int, default=10, help="of each load")
    parser.set_defaults(workers=1, connections=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="corate-results-") as folder:
        if not options.store:
            fill(Path(folder) / "store.db", options.lists)
        bench = Bench(options.data, Path(folder), options)
        with bench.serving() as url:
            bench.crowd(f"{url}/api/recommend?user=USER", 1)
            # In this order, since recorded lists become impressions, which make every later list cost more.
            for name, query in _LOADS.items():
                rate = bench.crowd(f"{url}/api/recommend?user=USER{query}").per_second
                print(f"Lists a second, {name}: {rate:,.0f}")
            started = time.perf_counter()
            lists = sum(row["lists"] for row in ask(f"{url}/api/results?by=day"))
            print(f"Results by day, on {lists:,} lists: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main()
