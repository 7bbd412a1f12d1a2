import os
import secrets
from contextlib import ExitStack, closing

import polars as pl
import pytest

pytest.importorskip("fastapi")

import sqlalchemy
from postgres import postgres_url  # noqa: F401
from service.running import PATIENCE, Server, eventually, get, installed, source_of
from starlette.testclient import TestClient

import corate
from corate.cli.options import ReadOptions
from corate.cli.serve import served_source
from corate.demo import shop_tables, tables
from corate.service.http.app import build
from corate.service.state import building
from corate.service.state.live import Live
from corate.service.state.store import Store

MARKUP = "<img src=x onerror=\"document.title='run'\"> & Sons"


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A slow disk must not pass for a lost store. The tests of those limits set their own."""
    monkeypatch.setattr("corate.service.state.database.Database.patience", PATIENCE)
    monkeypatch.setattr("corate.service.state.async_store._PATIENCE", PATIENCE)


@pytest.fixture
def store(tmp_path):
    """The new SQLite store that `connect` uses by default."""
    with closing(Store(str(tmp_path / "store.db"))) as store:
        store.create()
        yield store


@pytest.fixture
def versions(films, store, tmp_path):
    return installed(source_of(films), store, tmp_path / "models")


@pytest.fixture(scope="session")
def films():
    """A model of the demo data, with one title that looks like markup and one film that nobody has rated."""
    ratings, items = tables()
    items = items.with_columns(pl.col("title").replace("Planet of Glass", MARKUP), pl.col("item").cast(pl.Int64))
    items = pl.concat([items, pl.DataFrame({"item": [900], "title": ["Opening Night"], "genres": ["Horror"]})])
    return corate.fit(corate.read(ratings, items=items))


@pytest.fixture(scope="session")
def shop():
    events, products = shop_tables()
    return corate.fit(events, items=products)


@pytest.fixture(scope="session")
def model_file(films, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "films.corate"
    films.save(path)
    return path


@pytest.fixture(scope="session")
def shop_file(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shop.corate"
    shop.save(path)
    return path


@pytest.fixture
def database(request):
    """The URL of a new PostgreSQL database."""
    server, name = request.getfixturevalue("postgres_url"), f"store_{secrets.token_hex(4)}"
    with sqlalchemy.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool).connect() as sql:
        sql.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{server.rpartition('/')[0]}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("database")


class Worker(TestClient):
    """A worker inside this process, and a client of it."""

    def __init__(self, source, store, models, key, access_log):
        self.source, self.store, self.versions = source, store, installed(source, store, models)
        self.live = Live(store, self.versions)
        super().__init__(build(self.live, key, access_log), base_url="http://127.0.0.1")

    def refit(self, **asked):
        """Do what the server's refit process does, and return the status."""
        generation = self.post("/api/refit", json=asked or None).json()["requested"]
        try:
            building.refit(self.source, self.store, self.versions, generation)
        except corate.CorateError as error:
            self.versions.record_failure(generation, str(error))
        eventually(lambda: get(self, "refit")["generation"] == self.versions.newest())
        return get(self, "refit")


@pytest.fixture
def connect(films, tmp_path, monkeypatch):
    """Start a Worker on a recommender, or on a source."""
    monkeypatch.setattr("corate.service.state.swaps._NOTICE", 0)
    monkeypatch.setattr("corate.service.state.source._QUIET", 0)
    with ExitStack() as running:

        def start(
            address=str(tmp_path / "store.db"), recommender=films, key=None, access_log=False, file=None, source=None
        ):
            store = Store(address)
            store.create()
            worker = Worker(source or source_of(recommender, file), store, tmp_path / "models", key, access_log)
            return running.enter_context(worker)

        yield start


@pytest.fixture
def shop_client(connect, shop_file):
    """A Worker on the shop's model file, which spares each test a fit."""
    return connect(recommender=corate.load(shop_file), file=shop_file)


@pytest.fixture
def connect_to(connect, tmp_path):
    """Start a Worker on a file, with the options of `corate serve`."""

    def start(file, address=str(tmp_path / "store.db"), model="popular", **reading):
        options = ReadOptions(**{name: os.fspath(value) for name, value in reading.items()})
        return connect(address, source=served_source(str(file), options, model, 0, False))

    return start


@pytest.fixture
def serve(tmp_path):
    """Start `corate serve` as a user would."""
    with ExitStack() as running:
        yield lambda *arguments, **environment: running.enter_context(Server(tmp_path, *arguments, **environment))
