"""Trials of new items: in simulations with known click rates, and over HTTP."""

from collections import Counter
from contextlib import ExitStack
from random import Random
from types import SimpleNamespace

import polars as pl
import pytest
from service.running import eventually, get, post

import corate
from corate.service.http.results.exploring import Exploring, _new_items
from corate.service.results.exploration import Explorer
from corate.service.results.tables import DAY
from corate.service.results.trials import OTHER_ROWS, USUAL, KnownTrials, Trial

TENTH = 0.05  # the click rate of the tenth row


def simulate(rates_at, lists, seed, others=9 * TENTH):
    """Return what each list had in its tenth row. The counts reach the explorer after every 50 lists."""
    random, shown, clicks, tenth_rows = Random(seed), Counter(), Counter(), []
    for number in range(lists):
        if number % 50 == 0:
            rates = rates_at(number)
            trials = {item: Trial(shown[item], clicks[item]) for item in shown}
            trials[OTHER_ROWS] = Trial(number, round(number * others))
            explorer = Explorer(reversed(rates), trials, 0, random, rates.__contains__)
        candidates = explorer.candidates(10)
        item = explorer.choose(candidates) if candidates else USUAL
        shown[item] += 1
        clicks[item] += random.random() < rates.get(item, TENTH)
        tenth_rows.append(item)
    return tenth_rows


def test_a_good_new_item_is_soon_in_most_lists():
    rates = {"good": 2 * TENTH} | {f"poor {number}": TENTH / 5 for number in range(4)}
    shares = [simulate(lambda _: rates, 2000, seed)[-200:].count("good") / 200 for seed in range(100)]
    assert sum(share > 0.5 for share in shares) >= 95


@pytest.mark.parametrize("worth", [0, 0.5])
@pytest.mark.parametrize("others", [9 * TENTH, 25 * TENTH])
def test_a_stream_of_poor_items_costs_under_3_percent_of_clicks(worth, others):
    rows = simulate(lambda lists: dict.fromkeys(map(str, range(lists // 50 + 1)), worth * TENTH), 20_000, 0, others)
    lost = (1 - rows.count(USUAL) / len(rows)) * (1 - worth) * TENTH / (TENTH + others)
    assert 0.01 < lost < 0.03


def test_trials_end():
    assert simulate(lambda _: {"a": 0, "b": 0}, 6000, seed=0).count(USUAL) > 6000 - 2 * 70  # 55 each would do
    trials = {USUAL: Trial(1000, 50, 1), "won": Trial(100, 30, 1)}
    assert Explorer([], trials, 13 * DAY, Random(0), bool).winners == ["won"]
    assert Explorer(["won"], trials, 15 * DAY, Random(0), bool).winners == []


@pytest.fixture
def site(shop_client, monkeypatch):
    monkeypatch.setattr("corate.service.http.results.exploring.Random", lambda: Random(0))
    monkeypatch.setattr("corate.service.results.recorder._SETTLING", 0)
    site = shop_client
    site.category = get(site, "items", item=get(site, "recommend", user="new")[0]["item"])[0]["facts"]["category"]
    post(site, "items", {"item": "fresh", "title": "Zzz", "price": 999, "category": site.category})
    return site


def explored(site, times=30, **query):
    lists = [get(site, "recommend", user="new", **query) for _ in range(times)]
    return [(rows, row) for rows in lists for row in rows if row["source"] == "explore"]


def test_only_recorded_lists_explore_and_their_rules_hold(site):
    plain = [row["item"] for row in get(site, "recommend", user="new")]
    found = explored(site, 60, placement="home", why=True)
    assert "fresh" in {row["item"] for _, row in found} and len(found) < 30
    for rows, row in found:
        assert [each["item"] for each in rows] == [*plain[:9], row["item"]]
        assert (row["rank"], row["because_kind"]) == (10, "new")
    assert explored(site) == explored(site, placement="home", explore=0) == []
    for rule in ({"where": "price<900"}, {"exclude": "fresh"}, {"cap": "category=1", "n": 5}, {"only": plain}):
        assert "fresh" not in {row["item"] for _, row in explored(site, placement="home", **rule)}


def test_clicks_win_a_new_item_its_place(site):
    def one_trial():
        return next((row for _, row in explored(site, 1, placement="home") if row["item"] == "fresh"), None)

    tried = [eventually(one_trial) for _ in range(4)]
    post(site, "events", *({"user": "ann", "item": "fresh", "event": "click", "list": row["list"]} for row in tried))
    get(site, "results")
    eventually(lambda: site.store.database.run("SELECT 1 FROM corate_trials WHERE item_id = 'fresh' AND clicks = 4"))
    eventually(lambda: sum(row["item"] == "fresh" for _, row in explored(site, 20, placement="home")) > 12)


def test_a_worker_with_a_queue_makes_fewer_trials_until_it_has_passed(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100.0)
    monkeypatch.setattr("corate.service.http.results.exploring.time", clock)
    exploring = Exploring(KnownTrials(), ask=None)
    with ExitStack() as queue:
        for _ in range(16):
            queue.enter_context(exploring.question())
    assert sum(exploring._has_time_for_a_trial() for _ in range(200)) == 15
    clock.monotonic = lambda: 102.0
    with exploring.question():
        assert sum(exploring._has_time_for_a_trial() for _ in range(200)) == 150


def test_a_new_size_of_a_known_product_is_not_tried(connect):
    events = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": ["a-s", "b-s", "a-s", "c-s", "b-s"]})
    ids = ["a-s", "b-s", "c-s", "a-m", "d-s", "d-m"]
    items = pl.DataFrame({"item": ids, "product": [item[0] for item in ids], "colour": ["red", "blue"] * 3})
    site = connect(recommender=corate.fit(corate.read(events, items=items, columns={"group": "product"})))
    assert list(_new_items(site.live.view.pipeline)) == ["d-m", "d-s"]
