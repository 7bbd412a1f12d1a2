"""Time what recording costs the service's rate of lists, and its results on many recorded lists.

python -m benchmarks.recording --lists 10000000
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.serve import Bench
from benchmarks.serve_load import ask
from corate.service.results.lists import ShownList, first_id_at, now
from corate.service.results.recording import Batch, record
from corate.service.results.tables import DAY
from corate.service.state.store import Store

_LISTS = {"Plain": "", "Recorded": "&placement=home", "Recorded, with `explore=0`": "&placement=home&explore=0"}
_ROUNDS = 5
_SPAN = 28 * DAY  # none is old enough to be pruned
_PLACEMENTS, _LISTS_A_USER, _AT_ONCE = 20, 10, 100_000


def rates(bench: Bench, url: str) -> None:
    """The kinds of list take turns, so that a drift of the machine's speed falls on them all."""
    found: dict[str, list[float]] = {name: [] for name in _LISTS}
    bench.crowd(f"{url}/api/recommend?user=USER", 1)
    for _ in range(_ROUNDS):
        for name, fields in _LISTS.items():
            found[name].append(bench.crowd(f"{url}/api/recommend?user=USER{fields}").per_second)
    for name, each in found.items():
        print(f"{name}: {median(each):,.0f} lists a second, {median(each) / median(found['Plain']):.0%} of plain")


def fill(address: str, lists: int) -> None:
    first, step, items = now() - _SPAN, _SPAN // lists, json.dumps([str(item) for item in range(101, 111)])

    def shown(number: int) -> ShownList:
        moment, placement = first + number * step, f"place {number % _PLACEMENTS}"
        return ShownList(first_id_at(moment) + bytes(5), moment, number // _LISTS_A_USER, placement, items, 1, 0)

    with closing(Store(address)) as store:
        store.create()
        for start in range(0, lists, _AT_ONCE):
            record(store, Batch([shown(number) for number in range(start, min(start + _AT_ONCE, lists))]))


def results(url: str) -> None:
    for by in ("placement", "day"):
        started = time.perf_counter()
        rows = ask(f"{url}/api/results?by={by}")
        print(f"Results by {by}: {time.perf_counter() - started:.2f} s for {sum(row['lists'] for row in rows):,} lists")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo-shop", help="a synthetic or demo set's name, a ratings file or a model")
    parser.add_argument("--lists", type=int, default=0, help="how many recorded lists the store holds at the start")
    parser.add_argument("--store", help="the URL of an empty PostgreSQL database, in place of SQLite")
    parser.add_argument("--seconds", type=int, default=2, help="of each load")
    parser.set_defaults(workers=1, connections=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="corate-recording-") as folder:
        bench = Bench(options.data, Path(folder), options)
        if options.lists:
            fill(options.store or f"{folder}/store.db", options.lists)
        with bench.serving() as url:
            results(url)
            rates(bench, url)


if __name__ == "__main__":
    main()
