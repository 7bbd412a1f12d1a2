import logging
import math
import re

import numpy as np
import polars as pl
import pytest
import samples
from scipy import stats

import corate
from corate.evaluation import choose, trials
from corate.evaluation.splits import SplitPlan
from corate.models.spec import expand


def by_hand(train, test, spec, n=10, like=None):
    """Each user's figures, in plain Python, from what `recommend_all` and `predict_pairs` print."""
    recommender = corate.fit(train, spec)
    truth = {(user, item): rating for user, item, rating in test["user", "item", "rating"].rows()}
    each = {name: [] for name in ("ndcg", "precision", "recall", "map", "mrr", "hit_rate")}
    lists, shown = recommender.recommend_all(n), []
    for user in sorted(set(train["user"])):
        wanted = {item for (who, item), rating in truth.items() if who == user and (like is None or rating >= like)}
        wanted -= set(train.filter(user=user)["item"])
        if wanted:
            listed = lists.filter(user=user)["item"].to_list()
            ranks, reach = [rank for rank, item in enumerate(listed, 1) if item in wanted], min(n, len(wanted))
            gain, best = (sum(1 / math.log2(rank + 1) for rank in some) for some in (ranks, range(1, reach + 1)))
            precisions = sum(hits / rank for hits, rank in enumerate(ranks, 1))
            figures = gain / best, len(ranks) / n, len(ranks) / len(wanted), precisions / reach
            for values, figure in zip(
                each.values(), (*figures, 1 / min(ranks, default=math.inf), bool(ranks)), strict=True
            ):
                values.append(figure)
            shown += listed
    each["coverage"] = len(set(shown)) / train["item"].n_unique()
    each["novelty"] = [-math.log2((train["item"] == item).sum() / train["user"].n_unique()) for item in shown]
    if recommender.model.predicts:
        predicted = recommender.predict_pairs(pl.DataFrame(list(truth), schema=["user", "item"], orient="row"))
        each["mae"] = np.abs(predicted["predicted"].to_numpy() - list(truth.values()))
        each["rmse"] = math.sqrt(np.mean(each["mae"] ** 2))
        each["fallback_rows"] = (predicted["source"] != "model").sum()
    return each


@pytest.fixture(scope="module")
def halves(table):
    held = np.random.default_rng(0).random(len(table)) < 0.3
    return table.filter(~held), table.filter(held)


@pytest.mark.parametrize("spec", ["auto", "knn", "knn:axis=user,k=3,neighborhood=fixed", "textbook", "ease", "popular"])
@pytest.mark.parametrize("n", [3, 1000])
def test_metrics_equal_those_of_the_printed_outputs(halves, spec, n):
    train, test = halves
    odd = pl.DataFrame({"user": [999, 999, 0, 1], "item": [0, 999, 999, 998], "rating": [5.0, 4, 5, 4]})
    again = test.head(30).with_columns(rating=6 - pl.col("rating"))
    # Tenths are not exact in float32, and 0.7 rounds down.
    train, test = (
        frame.with_columns((pl.col("rating") / 5).round(1))
        for frame in (train, pl.concat([test, odd, again, train[:20]]))
    )
    found = corate.evaluate(train, spec, test=test, n=n, relevant=0.7).row(0, named=True)
    for name, values in by_hand(train, test, spec, n, 0.7).items():
        assert found[name] == pytest.approx(np.mean(values), abs=1e-6), name
    assert (found["rmse"] is None) == (spec in ("ease", "popular"))
    assert found["relevant"] == 0.7


def test_the_liked_level_comes_from_training_alone(halves):
    train, test = halves
    test, like = test.with_columns(rating=pl.col("rating").clip(3, 4)), corate.read(train).feedback.scale.like
    for ratings, relevant, level in [
        (train, None, like),
        (corate.read(train, like=3.5), None, 3.5),
        (train, "all", None),
    ]:
        found = corate.evaluate(ratings, "baseline", test=test, relevant=relevant).row(0, named=True)
        assert found["relevant"] == level
        assert found["ndcg"] == pytest.approx(np.mean(by_hand(train, test, "baseline", like=level)["ndcg"]))


@pytest.fixture(scope="module")
def ladder():
    """User 0 has one item. `popular` lists the others in order, from 1 to 100."""
    return [(0, 0)] + [(user, item) for item in range(1, 101) for user in range(1, 102 - item)]


def test_the_whole_catalogue_is_ranked(ladder):
    found = corate.evaluate(ladder, "popular", test=[(0, 50)])
    assert (found["precision"][0], found["rmse"][0]) == (0, None)
    assert corate.evaluate(ladder, "popular", test=[(0, 50)], n=50)["mrr"][0] == 1 / 50


def test_a_repeated_test_row_counts_once(ladder):
    assert corate.evaluate(ladder, "popular", test=[(0, 2), (0, 2)], n=3)["precision", "recall"].row(0) == (1 / 3, 1)


def test_the_last_of_repeated_test_rows_wins_whatever_its_time():
    train = samples.frame(samples.B).with_columns(time=1_600_000_000)
    test = b"user,item,rating,time\na,z,1,1700000009\na,z,5,1700000001\n"
    predicted = corate.fit(train, "baseline").predict("a", "z")
    assert corate.evaluate(train, "baseline", test=test)["mae"][0] == pytest.approx(5 - predicted)


def test_an_unknown_user_is_a_fallback(caplog):
    found = corate.evaluate(samples.frame(samples.B), "knn", test=[("new", "x", 4), ("a", "z", 5), ("a", "x", 5)])
    assert math.isfinite(found["rmse"][0])
    assert found["fallback_rows", "test_rows", "ranked_users"].row(0) == (1, 3, 1)
    assert "training data also has 1 test pair" in caplog.text


def test_ids_match_whatever_their_type(halves):
    train, test = halves
    texts = pl.concat([test.cast({"user": str, "item": str}), pl.DataFrame({"user": "u", "item": "i", "rating": 1.0})])
    assert corate.evaluate(train, "knn", test=texts)["ndcg"][0] == pytest.approx(
        corate.evaluate(train, "knn", test=test)["ndcg"][0]
    )


def test_unrated_test_rows_have_no_error_and_are_not_relevant():
    train = corate.read(samples.frame(samples.B | {"e": {"x": 0}}), zero="unrated")
    found = corate.evaluate(train, "baseline", test=[("a", "z", 5), ("a", "w", 0), ("b", "w", 0)])
    assert found["mae"][0] == pytest.approx(5 - corate.fit(train, "baseline").predict("a", "z"))
    assert found["ranked_users", "precision"].row(0) == (1, 0.1)


@pytest.mark.parametrize("kind", ["counts", "events"])
def test_without_ratings_every_row_is_relevant_and_there_is_no_rmse(halves, kind):
    train, test = halves
    found = corate.evaluate(corate.read(train.with_columns(pl.col("rating") + 2), kind=kind), test=test)
    assert found["model"].to_list() == ["auto", "knn", "ease", "als", "baseline", "popular"]
    assert (found["rmse"].count(), found["ndcg"].count(), found["relevant"][0]) == (0, 6, None)
    assert found["ranked_users"][0] == len(set(test["user"]) & set(train["user"]))


@pytest.mark.parametrize(
    "data", [{"a": dict.fromkeys("vwxyz", 3)}, {user: dict.fromkeys("xyz", 4) for user in "abcdef"}]
)
def test_flat_data_gives_no_nan(data):
    found = corate.evaluate(samples.frame(data), ["knn", "baseline"], folds=2).select(pl.selectors.float())
    assert found["rmse"].to_list() == [0, 0]
    assert not any(column.is_nan().any() for column in found)


def test_folds_give_the_mean_and_spread_of_their_splits(ratings):
    each = []
    for split in SplitPlan(folds=3, split="random").splits(ratings):
        test = {"user": ratings.users.take(split.test.users()), "item": ratings.items.take(split.test.items)}
        each.append(corate.evaluate(split.train, "knn", test=pl.DataFrame(test | {"rating": split.test.values})))
    found, each = corate.evaluate(ratings, "knn", folds=3), pl.concat(each)
    for name in ("rmse", "mae", "ndcg", "coverage"):
        assert found[name, f"{name}_sd"].row(0) == pytest.approx((each[name].mean(), each[name].std()))
    assert (found["test_rows"][0], each["rmse_sd"].count()) == (len(ratings), 0)


def test_the_ndcg_interval_is_that_of_a_paired_t_test(halves):
    found = corate.evaluate(halves[0], ["knn", "baseline"], test=halves[1], relevant=4).sort("ndcg_gap")
    best, other = (by_hand(*halves, spec, like=4)["ndcg"] for spec in found["model"])
    assert found["ndcg_gap_low", "ndcg_gap_high"].row(1) == pytest.approx(
        tuple(stats.ttest_rel(best, other).confidence_interval()), abs=1e-6
    )
    assert found["ndcg_gap", "ndcg_gap_low", "ndcg_gap_high"].row(0) == (0, 0, 0)


def test_the_rmse_interval_agrees_with_a_bootstrap_over_users(halves):
    train, test = halves
    found = corate.evaluate(train, ["knn:k=1", "baseline"], test=test).sort("rmse_gap")
    users = test["user"].rank("dense").to_numpy() - 1
    weights = np.random.default_rng(0).multinomial(users.max() + 1, np.ones(users.max() + 1) / (users.max() + 1), 4000)
    best, other = (
        np.sqrt(weights[:, users] @ by_hand(train, test, spec)["mae"] ** 2 / weights[:, users].sum(axis=1))
        for spec in found["model"]
    )
    assert found["rmse_gap_high"][1] - found["rmse_gap"][1] == pytest.approx(2 * np.std(other - best), rel=0.1)


@pytest.mark.parametrize(
    "spec",
    [
        "knn:similarity=pearson/adjusted-cosine/jaccard,weighting=none/dice,k=2/all",
        "knn:axis=user/item,predictor=mean/baseline,neighborhood=rated/fixed,keep=3/20",
        "knn:rank_by=rating/score,k=2/20",
    ],
)
@pytest.mark.parametrize("room", [1 << 28, 600])
def test_a_sweep_equals_its_settings_one_by_one(ratings, spec, room, monkeypatch):
    monkeypatch.setattr(trials, "_MOST_ESTIMATES", room)
    swept = corate.evaluate(ratings, spec)
    assert [expand(label)[0] for label in swept["model"]] == expand(spec)
    alone = pl.concat(corate.evaluate(ratings, label) for label in swept["model"])
    for name in ("rmse", "ndcg", "fallback"):
        np.testing.assert_allclose(swept[name], alone[name], atol=1e-6)


def test_a_sweep_over_k_scans_as_often_as_one_k(ratings, monkeypatch):
    from corate.kernels.neighbourhood.neighbours import Comparer

    scans = []
    for name, scan in [("compare", Comparer.compare), ("nearest", Comparer.nearest)]:
        monkeypatch.setattr(Comparer, name, lambda *given, scan=scan: scans.append(scan) or scan(*given))
    corate.evaluate(ratings, "knn:k=1/2/3/4/5,predictor=mean/centered")
    assert len(scans) == len(set(scans)) == 2


def test_rows_are_named_as_given(ratings):
    found = corate.evaluate(ratings, ["knn:k=20", corate.KNN(k=5), "knn:shrinkage=10/100", "knn:k=20"])
    assert found["model"].to_list() == ["knn:k=20", "knn:k=5", "knn:shrinkage=10", "knn:shrinkage=100"]
    assert found.columns[:6] == ["model", "rmse", "mae", "ndcg", "precision", "recall"]


@pytest.mark.parametrize(
    ("spec", "order"),
    [
        ("knn:k=1/20/2", ["rmse"]),
        ("knn:keep=1/30/2", ["ndcg"]),
        ("knn:k=1/20,keep=1/30", ["ndcg", "rmse"]),
        ("textbook:similarity=cosine/pearson/euclidean", ["rmse"]),
    ],
)
def test_a_fit_picks_by_the_metric_that_its_sweep_changes(ratings, spec, order, caplog):
    table = corate.evaluate(ratings, spec, split="user", seed=3).with_columns(-pl.col("ndcg"))
    with caplog.at_level(logging.INFO, "corate"):
        recommender = corate.fit(ratings, spec, seed=3)
    assert [recommender.model] == expand(table.sort(order)["model"][0])
    assert recommender.fitted.data.size == len(ratings)
    [said] = [line for line in caplog.messages if line.startswith("Chose")]
    assert ("RMSE" in said, "nDCG" in said) == ("rmse" in order, "ndcg" in order)


def test_a_sweep_on_too_little_data_takes_the_first_and_says_so(caplog):
    assert choose(corate.read([("a", "x", 5), ("b", "x", 3)]), expand("knn:k=7/9")).k == 7
    assert "the first is used: k=7" in caplog.text


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (["knn:k=1", "baseline"], "Best predicted ratings: baseline, with RMSE .* The lead is real: knn:k=1 is next"),
        (["knn:k=12/13"], "(?s)knn has nDCG@10.*cannot tell it from knn:k=1[23]"),
        (["knn:k=500/600"], "Every model has RMSE"),
    ],
)
def test_the_verdict_says_whether_a_lead_is_real(ratings, models, words, caplog):
    with caplog.at_level(logging.INFO, "corate"):
        corate.evaluate(ratings, models, folds=3)
    assert re.search(words, caplog.text)
