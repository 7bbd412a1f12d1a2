"""Load `corate serve` and a plain FastAPI route around implicit's ALS with wrk, on loopback. Prints JSON."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

import polars as pl
from scipy import sparse

import corate
from benchmarks.prepare import data_set
from benchmarks.synthetic import SHAPES
from corate.storage.container import is_model_file

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_COMMON = """
local function lines(name)
  local all = {}
  for line in io.lines(name) do all[#all + 1] = line end
  return all
end
local users, items = lines("users.txt"), lines("items.txt")
local function any(all) return all[math.random(#all)] end
function init(arguments) math.randomseed(tonumber(arguments[1])) end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format(
    '{"per_second": %.0f, "p50_ms": %.2f, "p99_ms": %.2f, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""
_READ = """
local function filled(text)
  return (text:gsub("USER", function() return any(users) end):gsub("ITEM", function() return any(items) end))
end
function request() return wrk.format("GET", filled(wrk.path)) end
"""
_VISIT = """
function request()
  local body = string.format('{"rated": ["%s", "%s", "%s", "%s"]}', any(items), any(items), any(items), any(items))
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end
"""
_WRITE = """
function delay() return 5 end
function request()
  local body = string.format('[{"user": "%s", "item": "%s", "rating": RATING}]', any(users), any(items))
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end
"""

Figures = dict[str, Any]


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.runs = folder, options, 0

    def prepare(self) -> None:
        source = data_set(self.options.data).csv if self.options.data in SHAPES else self.options.data
        recommender = corate.load(source) if is_model_file(source) else corate.fit(source)
        ids = recommender.ratings.items.values
        groups = pl.DataFrame({"item": ids, "group": pl.int_range(len(ids), eager=True) % 10})
        recommender.with_items(groups).save(self.folder / "model.corate")
        ratings = recommender.ratings
        seen = sparse.csr_matrix(ratings.feedback.by_user.to_scipy(), copy=True)
        seen.data[:] = 1
        sparse.save_npz(self.folder / "seen.npz", seen, compressed=False)
        for name, ids in (("users", ratings.users), ("items", ratings.items)):
            (self.folder / f"{name}.txt").write_text("\n".join(quote(str(each)) for each in ids.values))
        (self.folder / "read.lua").write_text(_COMMON + _READ)
        (self.folder / "visit.lua").write_text(_COMMON + _VISIT)
        (self.folder / "write.lua").write_text(_COMMON + _WRITE.replace("RATING", str(ratings.feedback.scale.high)))

    @contextmanager
    def server(self, command: list[Any], probe: str, **environment: str) -> Iterator[str]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        url, words = f"http://127.0.0.1:{port}", [*command, "--port", port, "--workers", self.options.workers]
        inherited = {name: value for name, value in os.environ.items() if name != "CORATE_API_KEY"}
        with subprocess.Popen(list(map(str, words)), env=inherited | environment, stdout=sys.stderr) as process:
            try:
                while not _answers(url + probe):
                    if process.poll() is not None:
                        raise SystemExit(f"{words[2]} did not start.")
                    time.sleep(0.1)
                time.sleep(2 * (self.options.workers > 1))  # for the other workers
                yield url
            finally:
                process.terminate()

    def start(self, url: str, script: str, connections: int, seconds: int) -> subprocess.Popen[str]:
        self.runs += 1
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, url, "--", str(self.runs)]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)

    def load(self, url: str, connections: int | None = None, seconds: int | None = None) -> Figures:
        return _figures(
            self.start(url, "read.lua", connections or self.options.connections, seconds or self.options.seconds)
        )

    def peer(self) -> Figures:
        here, python = Path(__file__).parent, self.options.peers
        subprocess.run([python, here / "serve_peer.py", self.folder], check=True, env=os.environ | _ONE_THREAD)
        command = [python, "-m", "uvicorn", "serve_peer:application", "--factory", "--app-dir", here]
        command += ["--no-access-log", "--log-level", "warning"]
        with self.server(command, "/openapi.json", PEER_FOLDER=str(self.folder), **_ONE_THREAD) as url:
            threaded, on_loop = (f"{url}/{kind}/recommend?user=USER&n=10" for kind in ("def", "async"))
            self.load(threaded, seconds=1)
            return {
                "def": self.load(threaded),
                "async def": self.load(on_loop),
                "async def, one connection": self.load(on_loop, 1, 2),
            }

    def ours(self) -> Figures:
        store = self.options.store or self.folder / "store.db"
        command = [sys.executable, "-m", "corate", "serve", self.folder / "model.corate", "--store", store]
        with self.server(command, "/health", XDG_CACHE_HOME=str(self.folder)) as url:
            lists = f"{url}/api/recommend?user=USER&n=10"
            self.load(lists, seconds=1)
            found = {"lists": self.load(lists), "one connection": self.load(lists, 1, 2)}
            found["with why"] = self.load(f"{lists}&why=true", seconds=2)
            found["with exclude"] = self.load(f"{lists}&exclude=ITEM,ITEM", seconds=2)
            found["with where"] = self.load(f"{lists}&where=group=1", seconds=2)
            found["visitors"] = _figures(self.start(f"{url}/api/recommend", "visit.lua", self.options.connections, 2))
            posting = self.start(f"{url}/api/ratings", "write.lua", 1, self.options.seconds)
            found |= {"while ratings are posted": self.load(lists), "the posts": _figures(posting)}
            _ask(f"{url}/api/refit", "POST")
            time.sleep(1)
            found["during a refit"] = self.load(lists)
            found["during a refit"]["state_after"] = _ask(f"{url}/api/refit")["state"]
            return found


def _ask(url: str, method: str = "GET") -> Any:
    with build_opener(ProxyHandler({})).open(Request(url, method=method)) as answer:
        return json.load(answer)


def _answers(url: str) -> bool:
    try:
        return bool(_ask(url))
    except OSError:
        return False


def _figures(wrk: subprocess.Popen[str]) -> Figures:
    return json.loads(wrk.communicate()[0].splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="10m", help="a synthetic set's name, a ratings file or a model")
    parser.add_argument("--peers", help="a Python that has implicit, fastapi and uvicorn[standard]")
    parser.add_argument("--store", help="the URL of an empty PostgreSQL database, in place of SQLite")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=3, help="of each main run")
    parser.add_argument("-o", "--output", type=Path, help="also save the JSON here")
    options = parser.parse_args()
    found: Figures = {name: getattr(options, name) for name in ("workers", "connections", "seconds")}
    with tempfile.TemporaryDirectory(prefix="corate-serve-") as folder:
        bench = Bench(Path(folder), options)
        bench.prepare()
        found["corate"] = bench.ours()
        if options.peers:
            found["implicit"] = bench.peer()
            best = max(figures["per_second"] for figures in found["implicit"].values())
            found["times_the_faster_route"] = round(found["corate"]["lists"]["per_second"] / best, 2)
    print(json.dumps(found, indent=1))
    if options.output:
        options.output.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
