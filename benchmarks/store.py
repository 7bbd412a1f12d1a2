"""Time `corate serve` on a large store: start-up, memory, first answers, posting and a refit.

    python -m benchmarks.store --events 10000000

The store is filled after the model was fitted, which is the worst case: no stored event is in the model.
"""

import argparse
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from corate.service.state.changes import Change
from corate.service.state.store import Store

USERS, ITEMS, SOURCE_ROWS = 100_000, 10_000, 200_000
_KINDS = [("view", "interest")] * 8 + [("cart", "interest"), ("purchase", "goal")]
_rng = np.random.default_rng(0)


def _pairs(size: int) -> list[tuple[str, str]]:
    users, items = _rng.integers(USERS, size=size), (ITEMS * _rng.random(size) ** 3).astype(int)
    return [(f"u{user}", f"p{item}") for user, item in zip(users.tolist(), items.tolist(), strict=True)]


def _write_source(path: Path) -> None:
    frame = pl.DataFrame(_pairs(SOURCE_ROWS), ["user", "item"], orient="row")
    kinds = pl.Series([name for name, _ in _KINDS]).gather(_rng.integers(len(_KINDS), size=SOURCE_ROWS))
    ages = _rng.integers(86_400, 90 * 86_400, SOURCE_ROWS)
    frame.with_columns(event=kinds, time=int(time.time()) - ages).write_parquet(path)


def _fill(address: str, events: int) -> None:
    with closing(Store(address)) as store:
        for start in range(0, events, 100_000):
            now, pairs = int(time.time()), _pairs(min(100_000, events - start))
            changes = [Change("add", *pair, now, 1.0, *_KINDS[at % 10]) for at, pair in enumerate(pairs)]  # type: ignore[arg-type]
            store.write(changes, [f"filled-{start + at}" for at in range(len(pairs))])


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stderr is not None
        serving = next(line for line in process.stderr if "Serving on" in line)
        self.process = psutil.Process(process.pid)
        self._connection = http.client.HTTPConnection("127.0.0.1", int(re.findall(r":(\d+) \(", serving)[0]))
        self.ask("GET", "/health")

    def ask(self, method: str, path: str, body: str | None = None) -> Any:
        self._connection.request(method, path, body, {"content-type": "application/json"})
        answer = self._connection.getresponse()
        content = answer.read()
        assert answer.status < 300, content
        return json.loads(content)

    def report(self, name: str, requests: list[tuple[str, str, str | None]], rows: int = 1) -> None:
        seconds, cpu = [], sum(self.process.cpu_times()[:2])
        for request in requests:
            started = time.perf_counter()
            self.ask(*request)
            seconds.append(time.perf_counter() - started)
        cpu = (sum(self.process.cpu_times()[:2]) - cpu) / len(requests)
        p50, p99, most = 1000 * np.quantile(seconds, [0.5, 0.99, 1])
        print(
            f"{name}: {rows * len(requests) / sum(seconds):,.0f} a second; p50 {p50:.1f}, p99 {p99:.1f}, "
            f"most {most:.0f} ms; {1000 * cpu:.2f} ms of CPU a request; {self.process.memory_info().rss >> 20} MiB"
        )


@contextmanager
def _serving(source: Path, store: str, model: str) -> Iterator[Server]:
    options = ["--store", store, "--model", model, "--port", "0", "--refit-every", "never", "--no-key"]
    command, started = [sys.executable, "-m", "corate", "serve", str(source), *options], time.perf_counter()
    environment = {name: value for name, value in os.environ.items() if name != "CORATE_API_KEY"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process)
            print(f"Started in {time.perf_counter() - started:.1f} s, {sum(server.process.cpu_times()[:2]):.1f} of CPU")
            yield server
        finally:
            process.terminate()


def _batch() -> str:
    rows = [{"user": user, "item": item, "event": "view", "id": str(uuid.uuid4())} for user, item in _pairs(100)]
    return json.dumps(rows)


def _refit(server: Server) -> None:
    started, peak = time.perf_counter(), 0
    server.ask("POST", "/api/refit")
    while (status := server.ask("GET", "/api/refit"))["state"] == "running":
        time.sleep(0.5)
        with suppress(psutil.NoSuchProcess):
            peak = max([peak, *(child.memory_info().rss for child in server.process.children())])
    assert status["state"] == "idle", status
    print(f"Refitted in {time.perf_counter() - started:.0f} s, with {peak >> 20} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="how many the store holds")
    parser.add_argument("--batches", type=int, default=1000, help="how many batches of 100 to post")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--store", help="the URL of an empty PostgreSQL database, in place of SQLite")
    parser.add_argument("--refit", action="store_true", help="also refit, and start again on that model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, store = Path(folder, "events.parquet"), options.store or f"{folder}/store.db"
        _write_source(source)
        lists = [("GET", f"/api/recommend?user={user}", None) for user, _ in _pairs(1000)]
        with _serving(source, store, options.model) as server:
            server.report("Lists, empty store", lists)
        _fill(store, options.events)
        with _serving(source, store, options.model) as server:
            server.report("Each user's first list", lists)
            server.report("Lists again", lists)
            server.report("Events", [("POST", "/api/events", _batch()) for _ in range(options.batches)], 100)
            if options.refit:
                _refit(server)
        if options.refit:
            with _serving(source, store, options.model) as server:
                server.report("Lists after the refit", lists)


if __name__ == "__main__":
    main()
