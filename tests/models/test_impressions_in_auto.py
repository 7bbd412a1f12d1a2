"""`auto` on made-up logs of impressions, whose true click rates are known."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import corate
from corate.data.clock import Clock
from corate.data.events import Events
from corate.models.live.showings import answered_impressions
from corate.models.live.traffic import TrafficMeter

START, STEP, LISTS, ITEMS, USERS, LENGTH = 1_700_000_000, 60, 12_000, 60, 1000, 6
END = START + LISTS * STEP
COLUMNS = ["user", "item", "event", "time", "list", "position"]


def table(rows):
    return pl.DataFrame(rows, COLUMNS, orient="row")


def site(choose, chance):
    """Show `choose(random)` to one user after another. `chance(item, position, times ignored)` is that of a click."""
    random, rows, ignored = np.random.default_rng(0), [], np.zeros((USERS, ITEMS), int)
    for number in range(LISTS):
        user, time = int(random.integers(USERS)), START + number * STEP
        for position, item in enumerate(choose(random).tolist(), 1):
            rows.append((user, item, "impression", time, number, position))
            ignored[user, item] += 1
            if random.random() < chance(item, position, ignored[user, item] - 1):
                rows.append((user, item, "click", time + 5, None, None))
                ignored[user, item] = 0
    return table(rows)


def any_items(random):
    return random.choice(ITEMS, LENGTH, replace=False)


def mean_ranks(rec, mode):
    lists = rec.recommend(list(range(50)), n=ITEMS, mode=mode)
    return lists.group_by("item").agg(pl.col("rank").mean()).sort("item")["rank"].to_numpy()


def shown(user, item, times, start=END):
    return [(user, item, "impression", start + at, LISTS + at, 1) for at in range(times)]


@cache
def by_appeal():
    """Items 0 to 9 are pushed, and so have the most clicks. Items 10 to 19 are the ones that people like."""
    exposure = np.where(np.arange(ITEMS) < 10, 20.0, 1.0)
    log = site(
        lambda random: random.choice(ITEMS, LENGTH, replace=False, p=exposure / exposure.sum()),
        lambda item, *_: 0.3 if 10 <= item < 20 else 0.08,
    )
    clicks = np.bincount(log.filter(event="click")["item"])
    assert clicks[:10].min() > clicks[10:].max()
    return corate.fit(log, lazy=True)


@pytest.mark.parametrize("mode", ["for-you", "next"])
def test_a_high_click_rate_beats_high_exposure(mode):
    assert set(np.argsort(mean_ranks(by_appeal(), mode))[:10]) == set(range(10, 20))


def test_a_visitor_with_no_history_gets_what_is_clicked_and_not_what_is_pushed():
    assert set(by_appeal().recommend("nobody", n=5)["item"]) <= set(range(10, 20))


def test_clicks_that_a_position_earns_are_not_an_items():
    """Items 0 to 9 nearly always come first, which gives them the highest raw click rates."""

    def choose(random):
        items = any_items(random)
        return items[np.argsort(items >= 10, kind="stable")] if random.random() < 0.9 else items

    log = site(choose, lambda item, position, _: (0.8 if 10 <= item < 20 else 0.45) / position**1.5)
    rates = np.bincount(log.filter(event="click")["item"]) / np.bincount(log.filter(event="impression")["item"])
    assert rates[:10].min() > rates[10:].max()
    ranks, blind = (mean_ranks(corate.fit(each, lazy=True), "next") for each in (log, log.drop("position")))
    assert ranks[10:20].mean() < ranks[:10].mean()
    assert blind[10:20].mean() > blind[:10].mean()


@pytest.mark.parametrize(("kept", "low", "high"), [(0.5, 0.1, 0.65), (1, 0.75, 1.3)])
def test_the_ranker_learns_how_fast_interest_fades(kept, low, high):
    rec = corate.fit(site(any_items, lambda item, position, ignored: 0.2 * kept**ignored), lazy=True)
    history = [{"item": 50, "event": "click", "time": END - 9000}]
    ignoring = [{"item": item, "event": "impression", "time": END - at} for item in range(20) for at in (8000, 4000)]
    before, after = (
        rec.rank(None, list(range(40)), history=each, mode="next").sort("item")["score"].to_numpy()
        for each in (history, history + ignoring)
    )
    assert low < (after / before)[:20].mean() < high


def test_later_impressions_and_clicks_change_everyones_lists_and_are_saved(tmp_path):
    rows = [row for user in range(100, 300) for item in (100, 101) for row in shown(user, item, 1, END + user)]
    rec = by_appeal().with_events(table(rows[:100] + rows[101::2]))
    clicks = [(user, item, "click", END + user + 5, None, None) for user in range(100, 125) for item in (100, 101)]
    rec = rec.with_events(table(clicks))
    ranked = rec.rank(1, [101, 30, 100], mode="next")
    assert ranked["item"][0] == 100  # as many clicks as 101, from a quarter of the showings
    rec.save(tmp_path / "m.corate")
    assert corate.load(tmp_path / "m.corate").rank(1, [101, 30, 100], mode="next").equals(ranked)


def test_one_user_can_neither_bury_an_item_nor_raise_one():
    rec = by_appeal()
    clicks = [(7, 30, "click", END + at, None, None) for at in range(900)]
    buried, raised = rec.with_events(table(shown(7, 10, 900))), rec.with_events(table(shown(7, 30, 900) + clicks))
    assert buried.rank(1, [10])["score"][0] == pytest.approx(rec.rank(1, [10])["score"][0], rel=0.15)
    assert raised.rank(1, [30, *range(10, 20)])["item"][-1] == 30


@cache
def without_impressions(form):
    random = np.random.default_rng(1)
    size = 3000
    log = pl.DataFrame({"user": random.integers(0, 300, size), "item": (ITEMS * random.random(size) ** 2).astype(int)})
    if form == "timed":
        log = log.with_columns(time=END - STEP * pl.int_range(size), event=pl.lit("view"))
    return corate.fit(log, lazy=True)


@pytest.mark.parametrize("form", ["timed", "plain"])
@pytest.mark.parametrize("user", [1, 9999])
def test_with_no_such_log_an_ignored_item_gives_way_for_that_user_alone(form, user):
    rec = without_impressions(form)
    first = rec.recommend(user)["item"][0]
    assert rec.with_events(table(shown(user, first, 3))).recommend(user).equals(rec.recommend(user))
    later = rec.with_events(table(shown(user, first, 20)))
    assert first not in later.recommend(user, n=3)["item"]
    assert first in later.recommend(user, n=ITEMS)["item"]
    assert later.recommend(2).equals(rec.recommend(2))
    together = later.recommend([user, 2])
    assert together.filter(user=user)["item"].to_list() == later.recommend(user)["item"].to_list()


def test_fatigue_ends_with_an_event_and_fades_with_time():
    rec = without_impressions("timed")
    view = [(1, 0, "view", END + 100, None, None)]

    def score(rows):
        return rec.with_events(table(rows)).rank(1, [0], time=END + 100)["score"][0]

    assert score(shown(1, 0, 20) + view) == pytest.approx(score(view))
    assert score(shown(1, 0, 20, END - 90 * 86_400)) > 10 * score(shown(1, 0, 20))


def test_an_event_answers_the_latest_impression_of_the_last_half_hour():
    random = np.random.default_rng(2)

    def log(size):
        times = np.sort(START + 600 * random.integers(0, 40, (5, size)), axis=1).ravel()
        return Events(np.arange(6) * size, random.integers(0, 4, 5 * size, np.int32), 4, times=times)

    events, impressions = log(20), log(30)
    rows = list(enumerate(zip(impressions.users(), impressions.items, impressions.times, strict=True)))
    expected = [
        max((at for at, (u, i, t) in rows if (u, i) == (user, item) and 0 <= time - t <= 1800), default=-1)
        for user, item, time in zip(events.users(), events.items, events.times, strict=True)
    ]
    assert answered_impressions(events, impressions, TrafficMeter(Clock.of(events))).tolist() == expected
