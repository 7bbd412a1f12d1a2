"""A real server on loopback, and ways to ask one."""

import math
import os
import re
import subprocess
import sys
import threading
import time

import httpx2
import polars as pl
import psutil
from polars.testing import assert_frame_equal

from corate.service.state import building
from corate.service.state.building import install
from corate.service.state.changes import Change
from corate.service.state.refit import Refitter
from corate.service.state.source import Source

# Seconds. It only ends a hang: a wait may include compiling every kernel on a busy machine.
PATIENCE = 900


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return found


def get(client, route, **query):
    answer = client.get(f"/api/{route}", params=query)
    assert answer.status_code == 200, answer.text
    return answer.json()


def assert_same(rows, frame):
    """Compare an answer's rows with the library's."""
    assert len(rows) == len(frame)
    if rows:
        ids = dict.fromkeys({"user", "item", "id", "because_item", "because_item2"} & set(frame.columns), pl.String)
        found = pl.DataFrame(rows, infer_schema_length=None)
        assert_frame_equal(found, frame.cast(ids), check_dtypes=False, abs_tol=1e-5)


def listed(client, user, **query):
    return [row["item"] for row in get(client, "recommend", user=user, **query)]


def history(client, user):
    return {row["item"]: row["rating"] for row in get(client, "ratings", user=user)}


def rate(client, user, ratings):
    answer = client.post("/api/ratings", json=[{"user": user, "item": i, "rating": r} for i, r in ratings.items()])
    assert answer.status_code == 200, answer.text
    return answer.json()


def post(client, route, *rows):
    answer = client.post(f"/api/{route}", json=rows)
    assert answer.status_code == 200, answer.text
    return answer.json()


def put(store, ratings):
    """Set each (user, item) pair's rating in a store."""
    store.write([Change("set", user, item, int(time.time()), value) for (user, item), value in ratings.items()])


def source_of(recommender, file=None, **options):
    return Source(lambda: recommender, repr(recommender), model_file=file, **options)


def installed(source, store, models):
    return install(source, source.snapshot(), store, models)


def refit(client):
    assert client.post("/api/refit").status_code == 202
    return eventually(lambda: (status := get(client, "refit"))["state"] != "running" and status)


class Clocked:
    """A refitter whose time the test moves, and whose refits run in this process."""

    def __init__(self, client, every=None, keep=math.inf):
        self._refitter = Refitter(client.source, client.source.stamp(), client.store, client.versions, every, keep)
        self._refitter._run_refit = lambda generation: building.refit(
            client.source, client.store, client.versions, generation
        )
        self._versions, self._now = client.versions, time.monotonic()

    def refits_after(self, seconds):
        before = self._versions.newest()
        self._refitter.attend(self._now)
        self._now += seconds
        for _ in range(3):  # to ask, to refit, and to tidy
            self._refitter.attend(self._now)
        return self._versions.newest() > before


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    """It has no key, unless it is given CORATE_API_KEY or `default_access`. Its clients send none by themselves."""

    def __init__(self, folder, *arguments, default_access=False, **environment):
        own = {"XDG_DATA_HOME": str(folder / "data"), "XDG_CACHE_HOME": str(folder / "cache"), "TMPDIR": str(folder)}
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("CORATE_API_KEY", "CORATE_STORE")
        }
        command = [sys.executable, "-m", "corate", "serve", *map(str, arguments), "--port", "0"]
        if not default_access and "CORATE_API_KEY" not in environment:
            command.append("--no-key")
        self.process = subprocess.Popen(
            command, cwd=folder, env=inherited | own | environment, stderr=subprocess.PIPE, text=True
        )
        self.log = ""
        self._reading = threading.Thread(target=self._read, daemon=True)
        self._reading.start()

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log += line

    def new_client(self):
        """One for each thread. It makes a new connection for each request, so that every worker gets some."""
        return httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, headers={"connection": "close"})

    @property
    def link(self):
        """The link that opens the page with a made key."""
        return re.search(r"http://\S+#key=\S+", self.log)[0]

    def __enter__(self):
        try:
            eventually(lambda: "Serving on" in self.log or not self._reading.is_alive())
            assert "Serving on" in self.log, self.log
            self.url = re.search(r"Serving on (\S+)", self.log)[1]
            self.client = self.new_client()
            assert self.client.get("/health").status_code == 200
        except BaseException:
            self.process.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self._reading.join(PATIENCE)

    def __exit__(self, *_):
        self.client.close()
        self.stop()
