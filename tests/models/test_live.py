"""Lists are made for the present, learn from later events, and cannot be steered by one user or a few new ones."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import news

import corate
from corate.demo.shop import shop_tables
from corate.kernels.rows import Rows
from corate.models.live.counts import FadingCounts

LOG = news(hours=48, visits=3000)
END, NEWEST = LOG["time"].max(), LOG["item"].max()


@pytest.fixture(scope="module")
def site():
    return corate.fit(LOG)


def events(users, items, times):
    size = max(np.size(each) for each in (users, items, times))
    columns = (np.broadcast_to(each, size) for each in (users, items, times))
    return pl.DataFrame(dict(zip(LOG.columns, columns, strict=True))).cast(LOG.schema)


def test_fading_counts_are_the_plain_sums_however_they_are_added():
    rng, lifetimes = np.random.default_rng(0), np.array([0.5, 4.0])
    counts, right, versions = FadingCounts(lifetimes), np.zeros((3, 400, 2)), []
    for size in [2000, *rng.integers(0, 12, 60)]:
        sources, items = rng.integers(3, size=size), rng.integers(400, size=size).astype(np.int32)
        amounts, ticks = rng.random((size, 2), np.float32) + 0.1, rng.random() / 10
        counts, right = counts.added(sources, items, amounts, ticks), right * np.exp(-ticks / lifetimes)
        np.add.at(right, (sources, items), amounts)
        versions.append((counts, right))
    assert 1 < max(len(counts.runs) for counts, _ in versions) <= 4
    weights = Rows.of([0, 2], [0, 2], [1, 3], 3)
    for counts, right in versions[::6]:
        np.testing.assert_allclose(counts.at(np.arange(400, dtype=np.int32), source=1), right[1], atol=1e-4)
        np.testing.assert_allclose(counts.rows(np.arange(3), 1).to_scipy().toarray(), right[..., 1], atol=1e-4)
        for items in (np.arange(400), np.array([7, 3])):  # walked, and searched
            candidates = Rows.of([0, len(items)], items, [], 400)
            sums = counts.weighted_sums(weights, np.arange(2, dtype=np.int32), 2, candidates, np.zeros(400, np.int32))
            np.testing.assert_allclose(sums, np.hstack([right[0, items], 3 * right[2, items]]), atol=1e-3)


def test_a_reader_who_returns_gets_todays_articles_and_as_of_then_that_days(site):
    user, last_item, last_time = LOG.group_by("user").last().sort("time", "user").row(30)
    assert last_item < NEWEST - 40
    assert (site.recommend(user, mode="next")["item"] > NEWEST - 20).all()
    for time in ("last", last_time):
        then = site.recommend(user, 5, mode="next", time=time)["item"]
        assert ((then - last_item).abs() < 20).all()


def test_events_after_the_moment_do_not_count(site):
    early, late = {"item": 30, "time": 1_700_040_000}, {"item": 120, "time": 1_700_150_000}
    lists = [site.rank(history=each, items=range(25, 40), time=1_700_040_100) for each in ([early], [early, late])]
    assert_frame_equal(*lists)


@pytest.mark.parametrize("model", ["auto", "trending", "trending:half_life=0.1"])
@pytest.mark.parametrize("first_reader", [0, 10_000], ids=["known readers", "new readers"])
def test_an_article_that_many_read_reaches_everyones_list_with_no_refit(site, model, first_reader):
    rec = site if model == "auto" else corate.fit(LOG, model)
    after = rec.with_events(events(first_reader + np.arange(300), 999, END + np.arange(300)))
    for asked in ({"mode": "trending"}, {"user": "stranger"}):
        assert after.recommend(**asked)["item"][0] == 999
        assert 999 not in rec.recommend(**asked)["item"]
    for mode in ("for-you", "next"):
        assert len(after.recommend(users=range(600, 700), mode=mode).filter(item=999)) >= 95


def test_what_follows_what_is_learned_with_no_refit(site):
    readers = np.arange(40)
    paths = [(readers, 900, 0), (readers, 901, 60), (readers + 40, 902, 0), (readers + 40, 903, 60)]
    after = site.with_events(pl.concat(events(users, item, END + wait + readers) for users, item, wait in paths))
    assert [after.recommend(history=[item], mode="next", n=1)["item"][0] for item in (900, 902)] == [901, 903]


def test_later_events_count_the_same_in_one_table_and_in_many():
    rec, later = corate.fit(LOG[:-600]), LOG[-600:]
    stepwise = rec
    for _, part in later.group_by(pl.col("time") // 600, maintain_order=True):
        stepwise = stepwise.with_events(part)
    asked = {"users": range(20), "mode": "next", "n": 3}
    assert_frame_equal(stepwise.recommend(**asked), rec.with_events(later).recommend(**asked), rel_tol=0.02)


@pytest.mark.parametrize("seconds_apart", [0, 1, 600])
@pytest.mark.parametrize("n_items", [1, 10, 100])
def test_a_bot_does_not_steer_what_is_trending(site, n_items, seconds_apart):
    bot = events(9999, np.arange(5000) % n_items, END + np.arange(5000) * seconds_apart)
    right = set(site.recommend(mode="trending", n=5)["item"])
    for rec in (corate.fit(pl.concat([LOG, bot]), "trending"), site.with_events(bot)):
        assert right <= set(rec.recommend(mode="trending", n=8)["item"])
    lists = [rec.recommend(users=range(50), mode="next") for rec in (site, site.with_events(bot))]
    assert len(lists[0].join(lists[1], on=["user", "item"])) > 0.9 * len(lists[0])


def test_a_bot_with_half_of_the_rows_changes_neither_the_questions_nor_others_lists():
    log = LOG.unique(["user", "item"], keep="first", maintain_order=True)
    rng = np.random.default_rng(0)
    bot = events(9999, rng.integers(NEWEST, size=len(log)), END - rng.integers(3600, size=len(log)))
    clean, crawled = corate.fit(log), corate.fit(pl.concat([log, bot]))
    assert crawled.fitted.modes == clean.fitted.modes
    assert crawled.fitted.state.ranker("for-you").split == "time"
    lists = [rec.recommend(users=range(100), mode="next") for rec in (clean, crawled)]
    assert len(lists[0].join(lists[1], on=["user", "item"])) > 0.85 * len(lists[0])


def test_one_users_reloads_count_once():
    everyone = events(np.arange(40), 1, END - np.arange(40) * 3600)
    reloads = events(0, 12, END + np.arange(500))
    assert corate.fit(pl.concat([everyone, reloads]), "trending").recommend(mode="trending")["item"][0] == 1


def test_new_accounts_do_not_put_a_rare_item_into_lists_where_newcomers_are_few():
    log, products = shop_tables()
    rare = log.group_by("item").len().sort("len", "item")["item"][0]
    accounts = pl.DataFrame({"user": range(10_000, 10_030), "item": rare, "event": "purchase"})
    accounts = accounts.with_columns(time=pl.lit(log["time"].max()), basket=pl.col("user") + 10**7)
    accounts = accounts.select(log.columns).cast(log.schema)
    clean, users = corate.fit(log, items=products, lazy=True), log["user"].unique()
    refitted = corate.fit(pl.concat([log, accounts]), items=products, lazy=True)
    deserved = clean.recommend(users=users).filter(item=rare).height
    for rec in (refitted, clean.with_events(accounts)):
        assert rec.recommend(users=users).filter(item=rare).height - deserved < 0.05 * len(users)
        assert rare not in rec.recommend(mode="trending")["item"]


def test_a_visits_clicks_are_steps_in_order():
    rng, rows = np.random.default_rng(0), []
    for visit in range(600):
        first = int(rng.integers(60))
        rows += [(visit % 150, visit, (first + click) % 60, END + 5000 * visit + 30 * click) for click in range(4)]
    rec = corate.fit(pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row"))
    nexts = rec.recommend(visitors={item: [item] for item in range(60)}, mode="next", n=1)
    assert (nexts["item"] == (nexts["user"].cast(int) + 1) % 60).all()


def test_repeat_lists_an_item_that_came_after_the_fit():
    after = corate.fit(LOG, "repeat").with_events(events(5, 999, END + np.arange(30)))
    assert after.recommend(5, mode="again")["item"][0] == 999
