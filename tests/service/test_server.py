"""The command, as real processes: crashes, refits, restarts and workers."""

import itertools
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest
from service.running import eventually, get, history, listed, rate, refit

import corate


def test_kill_9_loses_no_acknowledged_rating_and_no_part_of_a_batch(serve, connect, model_file, address):
    server, acknowledged, sent = serve(model_file, "--store", address), [], []

    def write(writer):
        with suppress(httpx.TransportError):
            for turn in itertools.count():
                sent.append(user := f"{writer}-{turn}")
                rate(server.client, user, {1: 5, 2: 4, 3: 3})
                acknowledged.append(user)

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        try:
            eventually(lambda: len(acknowledged) >= 60)
        finally:
            server.process.kill()
        list(writers)
    client = connect(address)
    for user in sent:
        assert history(client, user) in [{"1": 5, "2": 4, "3": 3}] + [{}] * (user not in acknowledged)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="file sizes cannot be limited here")
def test_a_full_disk_gives_503_fails_a_refit_and_then_recovers(serve, tmp_path):
    server = serve("demo")
    client, process = server.client, psutil.Process(server.process.pid)
    assert str(tmp_path / "data" / "corate" / "demo.store.db") in server.log
    assert client.head("/health", headers={"connection": "keep-alive"}).status_code == 200  # a head with no body
    before = listed(client, 1)
    process.rlimit(psutil.RLIMIT_FSIZE, (90_000, psutil.RLIM_INFINITY))
    status = refit(client)
    assert status["state"] == "failed" and "Cannot write" in status["error"]
    rows = [{"user": f"u{user}", "item": 1, "rating": 3} for user in range(5000)]
    assert client.post("/api/ratings", json=rows).status_code == 503
    assert listed(client, 1) == before and history(client, "u0") == {}
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert client.post("/api/ratings", json=rows).status_code == 200
    assert refit(client)["state"] == "idle" and get(client, "info")["users"] == 5400


def test_workers_share_ratings_and_swap_together_with_no_failed_request(serve, model_file, tmp_path):
    source = shutil.copy(model_file, tmp_path)
    server, done = serve(source, "--workers", 2), threading.Event()
    client = server.client
    for user in range(10):
        rate(client, f"fan{user}", {"Opening Night": 5, 33: 5})
        assert history(client, f"fan{user}") == {"33": 5}
    client.delete("/api/ratings?user=1")

    def watch(_):
        swapped = []
        while not done.is_set() or not swapped[-1]:
            swapped.append("900" in listed(client, 2, n=100))
            done.wait(0.01)
        return swapped

    with ThreadPoolExecutor(3) as pool:
        watchers = pool.map(watch, range(3))
        try:
            assert refit(client)["state"] == "idle"
        finally:
            done.set()
        for swapped in watchers:
            assert swapped == sorted(swapped) and not swapped[0]
    assert all(history(client, "fan0") == {"33": 5, "900": 5} for _ in range(10))
    assert "corate_ratings_stored_total 20.0" in client.get("/metrics").text
    [shelf] = (tmp_path / "films.corate.store.db.models").iterdir()
    [kept] = eventually(lambda: len(found := list(shelf.iterdir())) == 1 and found)
    assert corate.load(kept).ratings.users.find(1) == -1
    assert (tmp_path / "films.corate").read_bytes() == model_file.read_bytes()

    children = psutil.Process(server.process.pid).children()
    server.process.kill()
    eventually(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children))


def test_a_scheduled_refit_survives_a_restart_but_not_a_newer_source(serve, films, tmp_path):
    frame = films.ratings.to_frame()
    frame.write_csv(tmp_path / "ratings.csv")
    server = serve("ratings.csv", "--model", "knn", "--refit-every", "0.5s")
    rate(server.client, "ann", {"sku-1": 5, 33: 4})
    eventually(lambda: get(server.client, "items", q="sku-1"))
    rate(server.client, "bob", {33: 2})
    server.stop()

    server = serve("ratings.csv", "--model", "knn")
    assert "model of the last run" in server.log
    assert history(server.client, "ann") == {"sku-1": 5, "33": 4}
    server.stop()

    frame.filter(frame["user"] != 5).write_csv(tmp_path / "ratings.csv")
    client = serve("ratings.csv", "--model", "knn").client
    assert [history(client, user) for user in (5, "ann", "bob")] == [{}, {"sku-1": 5, "33": 4}, {"33": 2}]
    eventually(lambda: len(list((tmp_path / "ratings.csv.store.db.models").iterdir())) == 1)


def test_servers_on_one_database_refit_together(serve, model_file, database, tmp_path):
    one, other = (serve(model_file, CORATE_STORE=database, XDG_CACHE_HOME=str(tmp_path / name)) for name in "ab")
    rate(one.client, "ann", {"Opening Night": 5})
    generation = refit(one.client)["generation"]
    eventually(lambda: other.client.get("/health").json()["generation"] == generation)
    assert listed(one.client, "ann") == listed(other.client, "ann")
    assert history(other.client, "ann") == {"900": 5}
    assert database.split(":")[2].partition("@")[0] not in one.log


@pytest.mark.parametrize(
    ("options", "cause"), [(["--store", "films.corate"], "not a database"), (["--refit-every", "soon"], "such as 90s")]
)
def test_a_mistake_exits_with_2_and_harms_nothing(model_file, tmp_path, options, cause):
    shutil.copy(model_file, tmp_path)
    command = [sys.executable, "-m", "corate", "serve", "films.corate", "--port", "0", *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 2 and cause in ended.stderr and "Traceback" not in ended.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"films.corate": model_file.read_bytes()}


def test_schemathesis_finds_no_fault(serve, model_file, tmp_path):
    pytest.importorskip("schemathesis")
    server = serve(model_file)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--max-examples", "20", "--seed", "1", "--phases", "coverage,fuzzing"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0 and " passed" in ended.stdout, (ended.stdout + ended.stderr)[-3000:]
    assert "Traceback" not in server.log
