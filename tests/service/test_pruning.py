"""--keep bounds the store, and so the model."""

import math
import random
import time
from contextlib import closing

import polars as pl
import pytest
from service.running import Clocked, eventually, history, post, rate

import corate
from corate.cli.serve import _keeping_time
from corate.service.state.changes import Change
from corate.service.state.pruning import prune
from corate.service.state.store import Store

NOW = int(time.time())
DAY = 86_400


def test_rows_that_an_export_has_dropped_return_from_the_store_only_until_they_are_pruned(
    connect_to, tmp_path, address
):
    rows = [(f"u{n % 9}", f"p{n % 7}", 1 + n % 3, NOW - DAY - 61 * n) for n in range(40)]
    pl.DataFrame(rows, ["user", "item", "quantity", "time"], orient="row").write_csv(file := tmp_path / "orders.csv")
    client = connect_to(file, address)
    post(client, "events", *({"user": "ann", "item": f"p{n}", "time": NOW - n * 50 * DAY} for n in range(4)))
    rate(client, "bob", {"p1": 2})
    client.refit()
    assert not Clocked(client).refits_after(61) and len(history(client, "ann")) == 4
    clock = Clocked(client, keep=90 * DAY)
    assert clock.refits_after(61) and not clock.refits_after(4000)
    client.refit()
    assert (history(client, "ann"), history(client, "bob")) == ({"p0": 1, "p1": 1}, {"p1": 2})
    assert client.store.changes(0, 2**62)["item"].to_list() == ["p0", "p1", "p1"]


def test_an_old_event_is_pruned_though_refits_never_come(connect):
    client = connect()
    post(client, "events", {"user": "ann", "item": 1, "time": NOW - 9 * DAY})
    assert not Clocked(client, math.inf, keep=DAY).refits_after(1)
    assert client.store.changes(0, 2**62).is_empty()


def test_a_file_stops_growing_and_keeps_no_copy_of_a_row_that_is_then_erased(store):
    rng, sizes, lasting = random.Random(0), [], []
    store.erase("gone", NOW)
    for day in range(12):
        events = [Change("add", f"secret{rng.randrange(20)}", "p" * rng.randrange(1, 60), day, 1) for _ in range(3000)]
        ratings = [Change("set", f"secret{n}", f"p{day}", day, n) for n in range(20)]
        for start in range(0, 3000, 150):
            store.write([*events[start : start + 150], ratings[start // 150]])
        lasting += [(each.user, each.item, each.value) for each in ratings]
        list(prune(store, day - 2, store.state().sequence))
        changes = store.changes(0, 2**62)
        assert changes.filter(action="add")["time"].unique().sort().to_list() == [*range(max(day - 2, 0), day + 1)]
        assert changes.filter(action="set").select("user", "item", "value").rows() == lasting
        store.database.checkpoint()
        sizes.append(store.path.stat().st_size)
    assert sizes[-1] < 1.15 * sizes[5] and len(store.erasures(0)) == 1
    for user in range(20):
        store.erase(f"secret{user}", NOW)
    store.database.purge()
    assert b"secret" not in store.path.read_bytes()


def test_the_record_of_writes_is_pruned_but_not_past_the_oldest_model(store):
    first, model, last = (store.request_refit() for _ in range(3))
    list(prune(store, int(time.time()) + 2 * DAY, model))
    assert [store.state(seen).intact for seen in (0, first, model, last)] == [True, False, True, True]


@pytest.mark.parametrize("given", ["400", "0d", "never", "1y"])
def test_keep_needs_a_time_with_its_unit(given):
    with pytest.raises(corate.CorateError, match="with its unit"):
        _keeping_time(given)


def test_a_real_server_prunes(serve, model_file, tmp_path):
    client = serve(model_file, "--store", tmp_path / "store.db", "--keep", "5s").client
    post(client, "events", {"user": "ann", "item": 1, "time": NOW - DAY})
    with closing(Store(str(tmp_path / "store.db"))) as store:
        eventually(lambda: store.changes(0, 2**62).is_empty())
