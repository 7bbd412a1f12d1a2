"""Splits and modes on an event log, against the same cuts and metrics made by hand."""

import io
import logging
import math
from itertools import product

import numpy as np
import polars as pl
import pytest

import corate
from corate.demo import shop_tables
from corate.evaluation import choose
from corate.evaluation.splits import SplitPlan
from corate.models.spec import expand

PAIR = ["user", "item"]
EVENTS, PRODUCTS = shop_tables()
EVENTS = EVENTS.filter(pl.col("user") <= 60).with_columns(pl.col("time").dt.epoch("s"))
ORDERS = EVENTS.filter(event="purchase").drop("event")
LATER = pl.col("time") > pl.col("time").quantile(0.8, "lower")


def scored(lists, wanted, n=10):
    """Return the mean nDCG and recall over every user who wants something."""
    ndcgs, recalls = [], []
    for user, items in wanted.group_by("user").agg(pl.col("item").unique()).rows():
        ranks = lists.filter(pl.col("item").is_in(items), pl.col("rank") <= n, user=user)["rank"]
        ideal = sum(1 / math.log2(rank + 2) for rank in range(min(n, len(items))))
        ndcgs.append(sum(1 / math.log2(rank + 1) for rank in ranks) / ideal)
        recalls.append(len(ranks) / len(items))
    return pytest.approx((np.mean(ndcgs), np.mean(recalls)), abs=1e-6)


def wanted_by_hand(train, test, mode):
    """Return the new pairs and the repeats that a mode should foresee."""
    test = test.join(train, on="user", how="semi")
    if "event" in train:
        train, test = train.filter(pl.col("event").is_in(["purchase", "return"])), test.filter(event="purchase")
    if mode in ("next", "again"):
        test = test.filter(pl.col("basket") == pl.col("basket").first().over("user"))
    new, repeats = (test.join(train, on=PAIR, how=how) for how in ("anti", "semi"))
    return new.clear() if mode == "again" else new, repeats.clear() if mode == "for-you" else repeats


@pytest.mark.parametrize("log", [ORDERS, EVENTS], ids=["orders", "events"])
@pytest.mark.parametrize(
    ("spec", "mode"), [("auto", "next"), *product(["knn", "repeat"], ["for-you", "next", "again", "trending"])]
)
def test_a_time_split_equals_the_same_cut_made_by_hand(log, mode, spec):
    train, test = log.filter(~LATER), log.filter(LATER)
    lists = corate.fit(train, spec).recommend_all(mode=mode, include_seen=mode == "trending")
    new, repeats = wanted_by_hand(train, test, mode)
    for found in (
        corate.evaluate(log, spec, split="time", mode=mode),
        corate.evaluate(train, spec, test=test, mode=mode),
    ):
        assert found["ndcg", "recall"].row(0) == scored(lists, pl.concat([new, repeats]))
        for part, wanted in {"new": new, "repeat": repeats}.items():
            expected = scored(lists, wanted) if len(wanted) and mode != "for-you" else (None, None)
            assert found[f"ndcg_{part}", f"recall_{part}"].row(0) == expected


def test_a_rebought_item_stays_in_training_and_is_no_discovery():
    rows = [
        (user, item, 1_600_000_000 + day * 86_400)
        for user in "ab"
        for item, day in zip("xyyx", (0, 1, 2, 9), strict=True)
    ]
    log = corate.read(pl.DataFrame([*rows, ("a", "z", 1_600_000_001)], ["user", "item", "time"], orient="row"))
    found = corate.evaluate(log, "repeat", split="time", holdout=0.2, mode="next")
    assert found["repeat_share", "recall_repeat", "recall_new"].row(0) == (1, 1, None)
    with pytest.raises(corate.CorateError, match="nothing to measure"):
        corate.evaluate(log, "repeat", split="time", holdout=0.2)


@pytest.mark.parametrize("log", [ORDERS, EVENTS], ids=["orders", "events"])
def test_the_last_split_holds_out_each_users_last_basket_and_judges_next(log):
    bought = pl.col("time").filter(pl.col("basket").is_not_null())
    held = ((pl.col("time") >= bought.max()) & (bought.max() > pl.col("time").min())).over("user")
    train, test = log.filter(~held), log.filter(held)
    found = corate.evaluate(log, "repeat", split="last")
    assert found["mode", "test_rows"].row(0) == ("next", len(test))
    lists = corate.fit(train, "repeat").recommend_all(mode="next")
    assert found["ndcg", "recall"].row(0) == scored(lists, pl.concat(wanted_by_hand(train, test, "next")))


def test_the_cold_split_holds_out_whole_items_and_chooses_among_them(caplog):
    ratings = corate.read(ORDERS, items=PRODUCTS)
    [split] = SplitPlan(split="cold").splits(ratings)
    cold = split.train.catalog["item"][split.candidates].cast(int).to_list()
    train, test = ORDERS.filter(~pl.col("item").is_in(cold)), ORDERS.filter(pl.col("item").is_in(cold))
    assert 5 < len(cold) < 25
    assert (split.train.feedback.log.size, split.test.size) == (len(train), len(test))
    with caplog.at_level(logging.INFO, "corate"):
        found = corate.evaluate(ratings, split="cold", n=3)
    assert f"a random order would have a recall of {3 / len(cold):.4f}" in caplog.text
    lists = corate.fit(split.train).recommend_all(3, only=cold)
    assert found["model"].to_list() == ["auto", "popular"]
    assert found["ndcg", "recall"].row(0) == scored(lists, test, 3)
    folds = [set(fold.test.items) for fold in SplitPlan(split="cold", folds=3).splits(ratings)]
    assert sorted(item for fold in folds for item in fold) == list(range(len(ratings.items)))


@pytest.mark.parametrize("split", ["random", "user"])
def test_a_random_split_cuts_events_and_hides_their_times_and_order(split):
    [cut] = SplitPlan(split=split).splits(corate.read(EVENTS))
    events = cut.train.feedback.log
    assert (events.times, events.baskets) == (None, None)
    assert events.size + cut.test.size == len(EVENTS)
    assert (np.diff(events.items)[np.diff(events.users()) == 0] >= 0).all()


def test_a_random_split_of_ratings_is_the_same_with_and_without_times(table):
    timed = table.with_columns(time=np.random.default_rng(0).integers(10**9, 2 * 10**9, len(table)))
    plain, hidden = (corate.evaluate(each, "knn", split="random") for each in (table, timed))
    assert plain["rmse", "ndcg"].equals(hidden["rmse", "ndcg"])


@pytest.mark.parametrize(
    ("log", "mode", "split", "why", "yardsticks"),
    [
        (ORDERS, None, "time", "real times and enough users", ["trending", "repeat"]),
        (ORDERS.unique(PAIR, keep="last"), None, "time", "real times", ["trending"]),
        (ORDERS.select(PAIR), None, "random", "has no times", ["repeat"]),
        (
            ORDERS.with_columns(pl.col("time") + 10**8 * pl.col("user") // 4),
            None,
            "random",
            "returning user",
            ["repeat"],
        ),
        (ORDERS.select(*PAIR, time=pl.int_range(pl.len()).over("user")), None, "random", "only order", ["repeat"]),
        (ORDERS.select(*PAIR, time=pl.int_range(pl.len()).over("user")), "next", "last", "only order", ["repeat"]),
    ],
)
def test_the_default_split_and_line_up_follow_the_data(log, mode, split, why, yardsticks, caplog):
    with caplog.at_level(logging.INFO, "corate"):
        found = corate.evaluate(log, mode=mode)
    assert found["model"].to_list() == ["auto", "knn", "ease", "als", "baseline", "popular", *yardsticks]
    assert found["split"][0] == split
    assert why in caplog.text
    assert f"{yardsticks[0]} ({found['ndcg'][6]:.4f})" in caplog.text


def test_guests_teach_the_models_and_are_not_judged():
    guests = ORDERS.with_columns(user=pl.when(pl.col("user") > 10).then("user"))
    found = corate.evaluate(corate.read(guests), "popular", split="random")
    assert 0 < found["ranked_users"][0] <= 50


@pytest.fixture(scope="module")
def task():
    train = ORDERS.filter(~LATER)
    wanted = pl.concat(wanted_by_hand(train, ORDERS.filter(LATER), "next")).select(PAIR)
    return train, wanted, corate.fit(train, "repeat").recommend_all(20, mode="next")


@pytest.mark.parametrize(
    "written",
    [
        lambda lists: lists.sample(fraction=1, shuffle=True, seed=0),
        lambda lists: lists.select("user", pl.col("rank") - 1, "item"),
        lambda lists: lists.select(*PAIR, score=-pl.col("rank")).reverse(),
        lambda lists: lists.select(PAIR),
    ],
)
def test_lists_from_elsewhere_score_as_the_model_that_made_them(task, written, tmp_path):
    train, wanted, lists = task
    written(lists).write_csv(tmp_path / "theirs.csv")
    found = corate.evaluate(train, "repeat", test=wanted, mode="next", lists=tmp_path / "theirs.csv")
    assert found["model"].to_list() == ["repeat", "theirs.csv"]
    ours, theirs = found.select("ndcg", "recall", "map", "recall_repeat", "coverage", "novelty").rows()
    assert theirs == pytest.approx(ours)
    assert theirs[:2] == scored(lists, wanted)


def test_lists_may_be_joined_files_that_come_down_a_pipe(task):
    train, wanted, lists = task
    halves = lists.select("rank", *PAIR).reverse().iter_slices(len(lists) // 2 + 1)
    piped = io.StringIO("\n".join(half.write_csv() for half in halves))
    found = corate.evaluate(train, test=wanted, mode="next", lists=piped)
    assert found["ndcg", "recall"].row(0) == scored(lists, wanted)


def test_a_user_without_a_list_scores_nothing_and_a_visitor_with_one_is_judged(task, caplog):
    train, wanted, lists = task
    wanted = pl.concat([wanted, pl.DataFrame({"user": [900, 901], "item": [999, 999]})])
    rows = [*lists.filter(pl.col("user") > 9)["user", "rank", "item"].rows(), (900, 2, 999)]
    lists = pl.DataFrame(rows, ["user", "rank", "item"], orient="row")
    found = corate.evaluate(train, test=wanted, mode="next", lists=lists)
    assert found["model"].to_list() == ["lists"]
    assert found["ndcg", "recall"].row(0) == scored(lists, wanted)
    assert "has no list for" in caplog.text


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        (b"user,rank,item\n1,1,101\n1,2,101\n", "same item twice"),
        (b"user,rank,item\n1,1,101\n1,1,102\n", "same rank twice"),
        (b"user,rank,item\n1,first,101\n", "rank is not a number"),
        (b"user,rank,item\n1,1,101\n1,,102\n", "line 3: the rank is not a number"),
        (b"user,rank,item\n1,1.5,101\n", "whole numbers"),
        (b"user,rank,item\n", "no lists"),
    ],
)
def test_broken_lists_are_refused(task, lists, cause):
    with pytest.raises(corate.CorateError, match=cause):
        corate.evaluate(task[0], test=task[1], lists=lists)


def test_a_test_file_of_bare_pairs_is_wanted_whole(table):
    train, test = table.gather_every(2), table.gather_every(2, 1).select(PAIR)
    found = corate.evaluate(train, "knn", test=test)
    assert found["ndcg", "recall"].row(0) == scored(corate.fit(train, "knn").recommend_all(), test)
    assert found["rmse"][0] is None


@pytest.mark.parametrize(("spec", "mode"), [("trending:half_life=5/1000", None), ("repeat:half_life=0.1/100", "next")])
def test_a_sweep_of_a_model_that_uses_times_is_settled_by_time(spec, mode):
    table = corate.evaluate(ORDERS, spec, split="time", mode=mode)
    assert table["ndcg_gap"].arg_min() == 1
    assert choose(corate.read(ORDERS), expand(spec)) == expand(spec)[1]


def test_the_cold_split_of_a_small_catalogue_holds_out_an_item():
    ratings = corate.read(
        ORDERS.filter(pl.col("item").is_in(ORDERS["item"].unique().sort().head(5).implode())), items=PRODUCTS
    )
    for seed in range(8):
        [split] = SplitPlan(split="cold", seed=seed).splits(ratings)
        assert split.test.size


def test_evaluate_takes_the_items_as_fit_does():
    direct = corate.evaluate(ORDERS, "popular", items=PRODUCTS, split="cold")
    assert direct["ndcg"].equals(corate.evaluate(corate.read(ORDERS, items=PRODUCTS), "popular", split="cold")["ndcg"])
