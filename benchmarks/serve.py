"""Time `corate serve` under load, beside a plain FastAPI route around implicit's ALS, and each kind of question."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import polars as pl
from scipy import sparse

import corate
from benchmarks.prepare import ROOT, data_set, python_of
from benchmarks.serve_load import Figures, Load, ask, server
from benchmarks.synthetic import SHAPES
from benchmarks.synthetic_shop import SHOPS
from corate.demo import SOURCES
from corate.storage.container import is_model_file

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_BATCH = 100  # events
_PAUSE_MS = 100  # between the batches that arrive during lists
_LIST = "recommend?user=USER"
_DURING_EVENTS = "Lists, while events arrive"
_PEER = "implicit: lists, `{}` route"
_IN_THE_DOCS = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- /measured -->)", re.DOTALL)


class Question(NamedTuple):
    path: str
    body: Any = None
    needs: str = "for-you"  # a mode or a relation
    slow: bool = False  # it may outlast a run of wrk, and would then go on during the next


QUESTIONS = {
    "A list": Question(_LIST),
    **{f"`mode={mode}`": Question(f"{_LIST}&mode={mode}", needs=mode) for mode in ("next", "again", "trending")},
    "`history`": Question("recommend?history=ITEM&history=ITEM&history=ITEM"),
    "`cart`": Question("recommend?cart=ITEM&cart=ITEM", needs="together"),
    "`visitors`, 20": Question("recommend", {"visitors": [{"user": n // 3, "item": "ITEM"} for n in range(60)]}),
    "`why`": Question(f"{_LIST}&why=true"),
    "`where`, always new": Question(f"{_LIST}&where=price%3c%3dNUMBER"),
    "`cap`": Question(f"{_LIST}&cap=group=2"),
    "`boost`": Question(f"{_LIST}&boost=group=1:1.5"),
    "`weigh`": Question(f"{_LIST}&weigh=price"),
    "`slot`": Question(f"{_LIST}&slot=3:group=1"),
    "`exclude`, 50": Question("recommend", {"user": "USER", "exclude": ["ITEM"] * 50}),
    "`page`, 3 rows": Question("page", {"user": "USER", "rows": [{"similar": "ITEM"}, {"mode": "trending"}, {}]}),
    **{
        f"`similar`, {relation}": Question(f"similar?item=ITEM&relation={relation}", needs=relation)
        for relation in ("alike", "together", "after")
    },
    "`rank`, 50": Question("rank", {"user": "USER", "items": ["ITEM"] * 50}),
    "`audience`": Question("audience?item=ITEM", slow=True),
    "`explain`": Question("explain?user=USER&item=ITEM"),
    "Search": Question("items?q=WORD"),
}


class Bench:
    """One data set's model, in a folder of its own."""

    def __init__(self, data: str, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        if data in SHAPES | SHOPS:
            csv = data_set(data).csv
            recommender = corate.fit(corate.read(csv, items=csv.with_name("items.csv")))
        elif data in SOURCES:
            events, items = SOURCES[data]()
            recommender = corate.fit(events, items=items)
        else:
            recommender = corate.load(data) if is_model_file(data) else corate.fit(data)
        ratings, place = recommender.ratings, pl.int_range(pl.len())
        facts = pl.DataFrame({"item": ratings.items.values}).with_columns(group=place % 10, price=place * 7919 % 10**5)
        recommender.with_items(facts).save(folder / "model.corate")
        seen = sparse.csr_matrix(ratings.feedback.by_user.to_scipy(), copy=True)
        seen.data[:] = 1
        sparse.save_npz(folder / "seen.npz", seen, compressed=False)
        titles = recommender.search("", 1000).get_column("title", default=pl.Series(["item"]))
        words = titles.str.extract_all("[A-Za-z0-9]{3,}").explode().drop_nulls()
        for name, values in (("users", ratings.users.values), ("items", ratings.items.values), ("words", words)):
            (folder / f"{name}.txt").write_text("\n".join(map(quote, values.cast(pl.String))))

    @property
    def _first_item(self) -> str:
        return (self.folder / "items.txt").read_text().partition("\n")[0]

    def serving(self) -> AbstractContextManager[str]:
        command = [sys.executable, "-m", "corate", "serve", self.folder / "model.corate", "--refit-every", "never"]
        command += ["--no-key", "--store", self.options.store or self.folder / "store.db"]
        # With PostgreSQL, the service keeps its models in the user's cache.
        own_cache = {"XDG_CACHE_HOME": str(self.folder)} if self.options.store else {}
        return server(command, "/health", self.options.workers, **own_cache)

    def crowd(self, url: str, seconds: int | None = None) -> Figures:
        return Load(self.folder, url, None, self.options.connections, seconds or self.options.seconds).figures()

    def _milliseconds(self, url: str, question: Question) -> float:
        url = f"{url}/api/{question.path}"
        if not question.slow:
            return Load(self.folder, url, question.body, 1, 1).figures().p50_ms
        started = time.perf_counter()
        ask(url.replace("ITEM", self._first_item))
        return 1000 * (time.perf_counter() - started)

    def questions(self, url: str) -> dict[str, float]:
        """Return the median milliseconds of each question that the data supports, asked one at a time."""
        info = ask(f"{url}/api/info")
        return {
            name: self._milliseconds(url, question)
            for name, question in QUESTIONS.items()
            if question.needs in info["modes"] + info["relations"]
        }

    def loads(self, url: str) -> dict[str, Figures]:
        lists, seconds = f"{url}/api/{_LIST}", self.options.seconds
        batch = [{"user": "USER", "item": "ITEM", "id": "SERIAL"}] * _BATCH

        def events(load: Load) -> Figures:
            figures = load.figures()
            return figures._replace(per_second=_BATCH * figures.per_second)

        self.crowd(lists, 1)
        found = {"Lists": self.crowd(lists)}
        posting = Load(self.folder, f"{url}/api/events", batch, 1, seconds, _PAUSE_MS)
        found |= {_DURING_EVENTS: self.crowd(lists), "Those events": events(posting)}
        audiences = Load(self.folder, f"{url}/api/audience?item=ITEM", None, 1, 2 * seconds)
        found["Lists, while `audience` runs"] = self.crowd(lists)
        found["The same, one connection"] = Load(self.folder, lists, None, 1, seconds).figures()
        audiences.figures()
        ask(f"{url}/api/audience?item={self._first_item}")  # the last of those has ended by the time that this does
        found["Events alone, one connection"] = events(Load(self.folder, f"{url}/api/events", batch, 1, seconds))
        ask(f"{url}/api/refit", "POST")
        time.sleep(1)
        during = self.crowd(lists)
        if ask(f"{url}/api/refit")["state"] == "running":
            found["Lists, during a refit"] = during
        return found

    def peer(self, python: str) -> dict[str, Figures]:
        here = Path(__file__).parent
        subprocess.run([python, here / "serve_peer.py", self.folder], check=True, env=os.environ | _ONE_THREAD)
        command = [python, "-m", "uvicorn", "serve_peer:application", "--factory", "--app-dir", here]
        command += ["--no-access-log", "--log-level", "warning"]
        with server(command, "/openapi.json", self.options.workers, PEER_FOLDER=str(self.folder), **_ONE_THREAD) as url:
            self.crowd(f"{url}/def/{_LIST}", 1)
            return {_PEER.format(kind): self.crowd(f"{url}/{kind}/{_LIST}") for kind in ("def", "async")}


def _table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, rule, *rows])


def report(loads: dict[str, Figures], questions: dict[str, dict[str, float]]) -> str:
    """Return the tables in Markdown. `questions` has the times on each data set; `loads` are of the first."""
    rows = [
        [name, f"{each.per_second:,.0f}", f"{each.p50_ms:.1f}", f"{each.p99_ms:.1f}"] for name, each in loads.items()
    ]
    parts = [_table([f"Load on `{next(iter(questions))}`", "A second", "p50 (ms)", "p99 (ms)"], rows)]
    if _PEER.format("def") in loads:
        plain, on_loop = (
            loads[_DURING_EVENTS].per_second / loads[_PEER.format(kind)].per_second for kind in ("def", "async")
        )
        parts.append(f"While events arrive, lists run at {plain:.1f}x the `def` route and {on_loop:.1f}x `async`.\n")
    rows = [
        [name, *(f"{times[name]:.2f}" if name in times else "–" for times in questions.values())] for name in QUESTIONS
    ]
    return "\n".join([*parts, _table(["Median time (ms)", *(f"`{name}`" for name in questions)], rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = "synthetic or demo sets' names, ratings files or models; the first also takes the load"
    parser.add_argument("--data", nargs="+", default=["10m", "orders-3m", "demo-shop"], help=data)
    parser.add_argument("--no-peer", action="store_true", help="leave out implicit, which is installed on first use")
    parser.add_argument("--store", help="the URL of an empty PostgreSQL database, in place of SQLite; for one data set")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=5, help="of each load")
    parser.add_argument("--docs", action="store_true", help="also write the tables into docs/service.md")
    options = parser.parse_args()
    loads: dict[str, Figures] = {}
    questions: dict[str, dict[str, float]] = {}
    for place, data in enumerate(options.data):
        with tempfile.TemporaryDirectory(prefix="corate-serve-") as folder:
            bench = Bench(data, Path(folder), options)
            with bench.serving() as url:
                questions[Path(data).stem] = bench.questions(url)
                if place == 0:
                    loads = bench.loads(url)
            if place == 0 and not options.no_peer:
                loads |= bench.peer(python_of("peers"))
    print(tables := report(loads, questions))
    if options.docs:
        page = ROOT / "docs" / "service.md"
        page.write_text(_IN_THE_DOCS.sub(lambda _: tables, page.read_text()))


if __name__ == "__main__":
    main()
