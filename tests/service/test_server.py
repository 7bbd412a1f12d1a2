"""The command, as real processes: crashes, refits, restarts and workers."""

import itertools
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx2
import psutil
import pytest
from service.running import PATIENCE, Server, eventually, get, has_ended, history, listed, post, rate, refit

import corate
from corate.service.state.model_versions import ModelVersions


@pytest.fixture(scope="module")
def small_model(films, tmp_path_factory):
    """A server starts quickly on it."""
    path = tmp_path_factory.mktemp("model") / "films.corate"
    corate.fit(films.ratings, "popular").save(path)
    return path


def test_kill_9_loses_no_acknowledged_event_and_no_part_of_a_batch(serve, connect_to, address, tmp_path):
    def batch(user):
        return [{"user": user, "item": item, "id": f"{user}/{item}"} for item in (1, 2, 3)]

    (tmp_path / "orders.csv").write_text("user,item,quantity\n1,1,2\n1,2,1\n2,3,7\n")
    server, acknowledged, sent = serve("orders.csv", "--model", "popular", "--store", address), [], []

    def write(writer):
        with server.new_client() as client, suppress(httpx2.TransportError):
            for turn in itertools.count():
                sent.append(user := f"{writer}-{turn}")
                post(client, "events", *batch(user))
                acknowledged.append(user)

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        try:
            eventually(lambda: len(acknowledged) >= 60)
        finally:
            server.process.kill()
        list(writers)
    client = connect_to(tmp_path / "orders.csv", address)
    for user in sent:
        assert post(client, "events", *batch(user))["stored"] in ((0,) if user in acknowledged else (0, 3))
        assert history(client, user) == {"1": 1, "2": 1, "3": 1}


def test_after_a_clean_stop_the_store_is_one_file_and_after_a_crash_a_backup_restores(serve, small_model, tmp_path):
    server = serve(small_model, "--store", "first.db", "--workers", 2)
    rate(server.client, "ann", {33: 5})
    server.client.delete("/api/ratings?user=1")
    server.stop()
    assert {path.name for path in tmp_path.glob("first.db*")} == {"first.db", "first.db.models"}
    store = (tmp_path / "first.db").rename(tmp_path / "moved.db")

    server = serve(small_model, "--store", store)
    assert (history(server.client, "ann"), history(server.client, 1)) == ({"33": 5}, {})
    with closing(sqlite3.connect(store)) as live, closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        live.backup(backup)
    rate(server.client, "bob", {33: 5})
    server.process.kill()
    server.process.wait()
    shutil.copy(tmp_path / "backup.db", store)
    client = serve(small_model, "--store", store).client
    assert (history(client, "ann"), history(client, "bob")) == ({"33": 5}, {})


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="file sizes cannot be limited here")
def test_a_full_disk_gives_503_fails_a_refit_and_then_recovers(serve, tmp_path):
    server = serve(
        "demo", "--model", "knn", PYTHONDONTWRITEBYTECODE="1"
    )  # Python would keep bytecode that the limit had cut short
    client, process = server.client, psutil.Process(server.process.pid)
    assert str(tmp_path / "data" / "corate" / "demo.store.db") in server.log
    with server.new_client() as kept_alive:
        assert kept_alive.head("/health", headers={"connection": "keep-alive"}).status_code == 200  # it has no body
    rate(client, 2, {1: 3})
    assert refit(client)["state"] == "idle"  # whatever a refit compiles is now on the disk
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


def test_workers_share_ratings_and_swap_together_with_no_failed_request(serve, small_model, tmp_path):
    source = shutil.copy(small_model, tmp_path)
    server, done = serve(source, "--workers", 2), threading.Event()
    client = server.client
    for user in range(10):
        rate(client, f"fan{user}", {"sku-1": 5, 33: 5})
        assert history(client, f"fan{user}")["33"] == 5
    best = listed(client, 2)[0]
    post(client, "items", {"item": best, "available": False})
    assert not any(best in listed(client, 2) for _ in range(10))

    watching = threading.Barrier(4, timeout=PATIENCE)

    def has_swapped(own):
        assert listed(own, 2)
        return own.get("/health").json()["generation"] > 0

    def watch(_):
        with server.new_client() as own:
            try:
                swapped = [has_swapped(own)]
            finally:
                watching.wait()
            while not done.wait(0.01):
                swapped.append(has_swapped(own))
            return [*swapped, has_swapped(own)]

    with ThreadPoolExecutor(3) as pool:
        watchers = pool.map(watch, range(3))
        try:
            watching.wait()
            assert refit(client)["state"] == "idle"
        finally:
            done.set()
        for swapped in watchers:
            assert swapped == sorted(swapped) and swapped[-1] and not swapped[0]
    assert all(history(client, "fan0") == {"33": 5, "sku-1": 5} for _ in range(10))
    assert "corate_ratings_stored_total 20.0" in client.get("/metrics").text
    client.delete("/api/ratings?user=1")
    refit(client)
    [folder] = (tmp_path / "films.corate.store.db.models").iterdir()
    [kept] = eventually(lambda: len(found := list(folder.glob("*.corate"))) == 1 and found)
    assert corate.load(kept).ratings.users.find(1) == -1
    assert (tmp_path / "films.corate").read_bytes() == small_model.read_bytes()

    children = psutil.Process(server.process.pid).children()
    server.process.kill()
    eventually(lambda: all(map(has_ended, children)))


def test_scheduled_refits_take_in_posts_and_a_changed_file(serve, films, tmp_path):
    frame = films.ratings.to_frame()
    frame.write_csv(tmp_path / "ratings.csv")
    server = serve("ratings.csv", "--model", "popular", "--refit-every", "0.5s")
    rate(server.client, "ann", {"sku-1": 5, 33: 4})
    frame.filter(frame["user"] != 5).write_csv(tmp_path / "ratings.csv")
    eventually(lambda: history(server.client, 5) == {} and history(server.client, "ann") == {"sku-1": 5, "33": 4})


def test_servers_that_start_at_once_share_one_model(small_model, address, tmp_path):
    with ExitStack() as running:
        servers = [Server(tmp_path, small_model, "--store", address) for _ in range(2)]
        for server in servers:
            running.callback(server.stop)
        first, *others = (running.enter_context(server).client for server in servers)
        rate(first, "ann", {33: 5})
        assert [history(client, "ann") for client in others] == [{"33": 5}]
    assert sorted("model of the last run" in server.log for server in servers) == [False, True]


def test_a_stop_is_not_a_failed_refit(serve, small_model, tmp_path):
    def start_refit(server):
        assert server.client.post("/api/refit").status_code == 202
        return eventually(lambda: [each for each in parent.children() if "spawn_main" in " ".join(each.cmdline())])[0]

    server = serve(small_model, "--store", "store.db")
    [folder], parent = (tmp_path / "store.db.models").iterdir(), psutil.Process(server.process.pid)
    versions = ModelVersions(folder)
    with versions.turn():  # no refit can end meanwhile
        child = start_refit(server)
        for stop in (signal.SIGINT, signal.SIGTERM):  # as Ctrl-C and systemd send to every process
            child.send_signal(stop)
    assert eventually(lambda: (state := get(server.client, "refit")["state"]) != "running" and state) == "idle"
    eventually(lambda: "Refitted" in server.log)
    with versions.turn():
        child = start_refit(server)
        requested = get(server.client, "refit")["requested"]
        server.stop()
        eventually(lambda: has_ended(child))
    assert versions.newest() < requested and "failed" not in server.log and "Traceback" not in server.log
    client = serve(small_model, "--store", "store.db").client
    eventually(lambda: get(client, "refit")["generation"] == requested)


def test_servers_on_one_database_refit_together(serve, small_model, database, tmp_path):
    one, other = (serve(small_model, CORATE_STORE=database, XDG_CACHE_HOME=str(tmp_path / name)) for name in "ab")
    rate(one.client, "ann", {"sku-1": 5})
    generation = refit(one.client)["generation"]
    eventually(lambda: other.client.get("/health").json()["generation"] == generation)
    assert listed(one.client, "ann") == listed(other.client, "ann")
    assert history(other.client, "ann") == {"sku-1": 5}
    assert database.split(":")[2].partition("@")[0] not in one.log


@pytest.mark.parametrize(
    ("options", "cause"), [(["--store", "films.corate"], "not a database"), (["--refit-every", "soon"], "such as 90s")]
)
def test_a_mistake_exits_with_2_and_harms_nothing(small_model, tmp_path, options, cause):
    shutil.copy(small_model, tmp_path)
    command = [sys.executable, "-m", "corate", "serve", "films.corate", "--port", "0", *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 2 and cause in ended.stderr and "Traceback" not in ended.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"films.corate": small_model.read_bytes()}


def test_schemathesis_finds_no_fault(serve, model_file, tmp_path):
    pytest.importorskip("schemathesis")
    server = serve(model_file)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--max-examples", "20", "--seed", "1", "--phases", "coverage,fuzzing"]
    # Its time limit and health checks would judge the machine: a first request with diversity compiles kernels.
    options += ["--request-timeout", str(PATIENCE), "--suppress-health-check", "all"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 0 and " passed" in ended.stdout, (ended.stdout + ended.stderr)[-3000:]
    assert "Traceback" not in server.log


_STOPPED_IN_A_FINALIZER = """
import signal, sys, time
import corate.cli.app

class Finalized:
    def __del__(self):
        signal.raise_signal(int(sys.argv[1]))

def command(prog_name):
    try:
        Finalized()
        for _ in range(2000):
            time.sleep(0.01)
    except KeyboardInterrupt:
        sys.exit(130)

signal.signal(signal.SIGINT, signal.default_int_handler)
corate.cli.app.app = command
corate.cli.main()
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_that_arrives_during_a_finalizer_still_stops_the_command(stop):
    ended = subprocess.run([sys.executable, "-c", _STOPPED_IN_A_FINALIZER, str(stop.value)], capture_output=True)
    assert (ended.returncode, ended.stderr) == (128 + stop, b"")
