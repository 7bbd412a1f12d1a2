"""A store is applied only to the data that it was filled for."""

import re
import subprocess
import sys
from contextlib import closing
from hashlib import sha256

import numpy as np
import polars as pl
import pytest
from service.running import PATIENCE, history, installed, put, source_of

import corate
from corate.recommender import pipeline_of
from corate.service.state.default_store import default_store
from corate.service.state.model_versions import models_folder
from corate.service.state.store import Store


def shop(seed, titles=None, prefix=""):
    """Every such shop numbers its users and items from 0, so their ids collide."""
    rng = np.random.default_rng(seed)
    columns = {"user": rng.integers(200, size=3000), "item": rng.integers(60, size=3000)}
    frame = pl.DataFrame(columns | {"rating": rng.integers(1, 6, 3000)}).unique(["user", "item"], maintain_order=True)
    frame = frame.with_columns(item=prefix + pl.col("item").cast(str))
    return frame, titles and {f"{prefix}{item}": f"{titles} {item}" for item in range(60)}


@pytest.fixture
def start(store, tmp_path):
    def start(frame, titles=None, model="popular", same_data=False):
        source = source_of(corate.fit(corate.read(frame, items=titles), model), same_data=same_data)
        return installed(source, store, tmp_path / "models").load_newest()[1]

    return start


@pytest.mark.parametrize("change", [lambda store: put(store, {("1", "2"): 5}), lambda store: store.erase("1", 0)])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (shop(0), shop(1)),
        (shop(0), (shop(1)[0].filter(pl.col("user") < 80), None)),  # the users that it lacks are no sign in its favour
        (shop(0, "Film"), shop(1, "Book")),
        (shop(0), shop(0, prefix="sku-")),
    ],
)
def test_the_store_of_other_data_is_refused_until_it_is_vouched_for(start, store, old, new, change):
    start(*old)
    change(store)
    for _ in range(2):
        with pytest.raises(corate.CorateError, match=r"other data.*only \d+ of [\d,]+ .*--same-data"):
            start(*new)
    start(*new, same_data=True)
    start(*new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((shop(0)[0].head(300), None), shop(0)),  # it has grown
        (shop(0), (shop(0)[0].tail(1000), None)),  # older ratings have been dropped
        (shop(0, "Film"), shop(1, "Film")),  # all of them have
        (shop(0, "Film"), shop(0, "Pelicula")),
        (shop(0), shop(0, "Film")),
        (shop(0), (shop(0)[0].drop("rating"), None)),
        (shop(0), (shop(1)[0].with_columns(pl.col("user") + 1000).filter(pl.col("item") != "0"), None)),  # new users
    ],
)
def test_a_newer_source_keeps_its_store_even_if_most_ratings_are_of_new_users_and_items(start, store, caplog, old, new):
    put(store, {(f"new{user}", f"new{item}"): 4 for user in range(150) for item in range(100)})
    store.request_refit()
    assert len(start(*old).ratings) > 15_000
    caplog.clear()
    assert len(pipeline_of(start(*new)).people.history("new1").items) == 100 and "other data" not in caplog.text


def test_an_empty_store_goes_with_any_data(start):
    start(*shop(0, "Film"))
    assert start(*shop(1, "Book")).items.titles[0] == "Book 0"


def test_with_no_earlier_model_only_the_posted_ratings_can_tell(start, store, caplog):
    put(store, {("ann", "sku-1"): 40})
    with pytest.raises(corate.CorateError, match=r"other data.*off the scale"):
        start(*shop(0))
    start(shop(0)[0].with_columns(pl.col("rating") * 10))
    assert "none of its items" in caplog.text


def test_a_refit_refuses_other_data_and_fit_can_be_overruled(connect_to, tmp_path):
    def fit(*options):
        words = ["fit", file, "--model", "popular", "--store", tmp_path / "store.db", "-o", tmp_path / "new.corate"]
        return subprocess.run([sys.executable, "-m", "corate", *words, *options], capture_output=True, timeout=PATIENCE)

    shop(0)[0].write_csv(file := tmp_path / "ratings.csv")
    client = connect_to(file)
    put(client.store, {("ann", "1"): 5})
    shop(1)[0].write_csv(file)
    assert "other data" in client.refit()["error"] and history(client, "ann") == {"1": 5}
    (tmp_path / "models").rename(tmp_path / "store.db.models")
    assert (ended := fit()).returncode == 2 and b"other data" in ended.stderr
    assert fit("--same-data").returncode == 0


def test_a_reworded_query_never_silently_starts_an_empty_store(tmp_path):
    def place(query, seed=0):
        return default_store(str(source), None, query, corate.read(shop(seed)[0]))

    (source := tmp_path / "shop.db").touch()
    first = place("SELECT * FROM orders WHERE region = 'EU'")
    assert place("select *  from Orders\nwhere region='EU';") == first
    assert place("SELECT * FROM orders WHERE region = 'eu'") != first
    with closing(Store(str(first))) as store:
        store.create()
        installed(source_of(corate.fit(shop(0)[0], "popular")), store, models_folder(first))
        put(store, {("ann", "1"): 5})
        with pytest.raises(corate.CorateError, match=f"--store {re.escape(str(first))}"):
            place("SELECT user, item, rating FROM orders")
        assert place("SELECT * FROM loans", seed=1) != first
    (of_0_1_0 := tmp_path / f"shop.db.{sha256(repr([None, 'SELECT 1']).encode()).hexdigest()[:8]}.store.db").touch()
    assert place("SELECT 1") == of_0_1_0
