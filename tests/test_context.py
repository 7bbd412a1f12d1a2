"""Facts about requests and users shape lists. The logs are made so that the right items are known."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import corate
from corate.cli.app import app
from corate.data.facts import Facts

SHELVES = {"north": range(20), "south": range(20, 40)}


def shop(n_users=200, roaming=False, timed=True, seed=0):
    """Most events are of the shelf of their store. Roaming users go to either store, and others keep to one."""
    random, rows = np.random.default_rng(seed), []
    for user in range(n_users):
        for step in range(8):
            store = random.choice(list(SHELVES)) if roaming else list(SHELVES)[user % 2]
            item = random.choice(SHELVES[store]) if random.random() < 0.9 else random.integers(40)
            rows.append((user, int(item), 1_700_000_000 + 3600 * user + 40_000 * step, str(store)))
    log = pl.DataFrame(rows, ["user", "item", "time", "store"], orient="row")
    return log if timed else log.drop("time")


def people(log):
    return log.select("user", "store").unique().sort("user")


def from_shelf(found, store):
    return sum(int(item) in SHELVES[store] for item in found["item"])


@pytest.fixture(scope="module")
def rec():
    log = shop()
    users = pl.concat([people(log), pl.DataFrame({"user": [900], "store": ["south"]})])
    return corate.fit(log.drop("store"), users=users.with_columns(email=pl.format("{}@example.org", "user")))


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("model", ["auto", "ease"])
def test_a_newcomer_gets_what_goes_with_their_context(model, timed):
    rec = corate.fit(shop(timed=timed), model, lazy=True)
    for store in SHELVES:
        found = rec.recommend(context={"Store": store.upper()}, why=True)
        assert from_shelf(found, store) == 10
        assert set(found["because"]) == {f"popular with people whose store is {store}"}


@pytest.mark.parametrize("timed", [True, False])
def test_context_shapes_a_known_users_list(timed):
    rec = corate.fit(shop(600, roaming=True, timed=timed), lazy=True)
    for store in SHELVES:
        assert from_shelf(rec.recommend(users=range(20), n=5, context={"store": store}), store) >= 85


def test_users_facts_are_their_default_context(rec):
    assert from_shelf(rec.recommend(900), "south") == 10
    assert from_shelf(rec.recommend(900, context="store=north"), "north") == 10
    assert rec.recommend(900, context={"store": "moon", "colour": "red"}).equals(rec.recommend(900))
    assert rec.recommend(context={"store": "moon"})["item"].equals(rec.recommend(history=[])["item"])
    assert rec.recommend(900, mode="trending")["item"].equals(rec.recommend(mode="trending")["item"])


def test_every_question_agrees_on_a_newcomers_scores(rec):
    listed = rec.recommend(900, n=4)
    assert rec.rank(900, listed["item"].reverse())["item"].equals(listed["item"])
    assert rec.explain(900, listed["item"][0])["contribution"].sum() == pytest.approx(listed["score"][0])
    assert rec.recommend(900, n=2, offset=2)["item"].equals(listed["item"][2:])
    assert rec.recommend(users=[0, 900, 901], n=4).filter(user=900)["item"].equals(listed["item"])


def test_a_visitors_table_brings_context(rec):
    unknown_items = pl.DataFrame({"user": ["a", "b"], "item": [998, 999], "store": ["north", "south"]})
    for visitors in (unknown_items, unknown_items.drop("item")):
        found = rec.recommend(visitors=visitors)
        assert from_shelf(found.filter(user="a"), "north") == from_shelf(found.filter(user="b"), "south") == 10


def test_facts_change_with_no_refit(rec):
    changed = rec.with_users(pl.DataFrame({"user": [900, 901], "store": ["north", "south"], "shoe": [1, 2]}))
    assert from_shelf(changed.recommend(900), "north") == from_shelf(changed.recommend(901), "south") == 10
    assert from_shelf(rec.recommend(900), "south") == 10
    cleared = changed.with_user_changes([{"user": 900, "store": None}, {"user": 901, "shoe": 3}])
    assert cleared.recommend(900)["item"].equals(rec.recommend(history=[])["item"])
    assert cleared.recommend(901).equals(changed.recommend(901))


def test_later_events_teach_a_new_value(rec):
    later = pl.DataFrame({"user": range(1000, 1060), "item": 77, "time": 1_701_000_000, "store": "west"})
    live = rec.with_events(later)
    west, north = (live.rank(items=[77], context={"store": store})["score"][0] for store in ("west", "north"))
    assert west > 10 * north
    assert corate.read(live.ratings).to_events(context=True).unnest("context").filter(store="west").height == 60


def test_useless_and_unique_columns_change_nothing():
    log, random = shop().drop("store"), np.random.default_rng(1)
    noisy = log.with_columns(device=random.choice(["phone", "desktop"], len(log)), region=pl.int_range(pl.len()))
    users = pl.DataFrame({"user": range(200), "age": random.integers(18, 80, 200), "name": map(str, range(200))})
    plain, described = corate.fit(log, lazy=True), corate.fit(noisy, users=users, lazy=True)
    asked = {"users": [0, 1, 999], "context": {"device": "phone", "age": 30}}
    assert described.recommend(**asked).equals(plain.recommend(**asked))


def test_which_columns_are_context():
    log = shop(roaming=True).rename({"store": "weather"})
    log = log.with_columns(
        aisle=pl.format("a{}", pl.col("item") % 5), price=pl.col("item") + 0.5, store=pl.col("user") % 3
    )

    def found(**options):
        return {column.name for column in corate.read(log, **options).facts.columns}

    assert found() == {"weather", "store"}
    assert corate.read(log).feedback.scale.kind == "events"
    assert found(columns="context=aisle") == {"aisle"}
    assert found(columns="context=none") == set()


def test_context_stays_with_its_row():
    log = shop(20, roaming=True).with_columns(event=pl.Series(["view", "cancelled", "impression", "buy"] * 40))
    events = corate.read(log.sample(fraction=1, shuffle=True, seed=0)).to_events(context=True).unnest("context")
    assert events.equals(log.filter(pl.col("event").is_in(["view", "buy"])).select(events.columns))


def test_numbers_go_in_bands():
    [column] = Facts().with_columns([pl.Series("age", range(20, 70)).cast(str)], np.arange(50)).columns
    labels = [column.label(column.code(age)) for age in ("3", "35.5", "99")]
    assert labels == ["under 29", "at least 29 and under 39", "at least 59"]
    assert column.code("old") == column.code("nan") == 0


def test_a_file_keeps_facts_and_no_unique_value(rec, tmp_path):
    rec.save(tmp_path / "m.corate")
    assert corate.load(tmp_path / "m.corate").recommend(users=[0, 900]).equals(rec.recommend(users=[0, 900]))
    assert b"example.org" not in (tmp_path / "m.corate").read_bytes()
    assert rec.ratings.without_histories().facts.user_ids().is_empty()


def test_users_that_match_nobody_are_refused():
    with pytest.raises(corate.CorateError, match="describes none"):
        corate.read(shop(10), users={"x": {"age": 3}})


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop(timed=False).drop("store").write_csv("log.csv")
    people(shop()).write_csv("users.csv")
    CliRunner().invoke(app, "fit log.csv --users users.csv --model ease -o m.corate")
    CliRunner().invoke(app, "recommend m.corate --context store=south -o out.csv")
    assert from_shelf(pl.read_csv("out.csv"), "south") == 10


def test_an_item_that_a_newcomer_ignores_gives_way(rec):
    best = rec.recommend(900)["item"][0]
    ignored = [{"item": best, "event": "impression"}] * 20
    assert rec.recommend(900, history=ignored)["item"][0] != best
