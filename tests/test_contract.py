"""What every model promises."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
import pytest
import samples
from polars.testing import assert_frame_equal
from samples import B

import corate
from corate.kernels import pool
from corate.models.spec import NAMES, parse

VARIANTS = ["knn:axis=user", "knn:similarity=pearson-baseline,weighting=shrink", "knn:rank_by=rating,axis=user,k=5"]
NEED_RATINGS = ["textbook", "svd", "factor", VARIANTS[2]]
REASONS = ["because", "because_kind", "because_item", "because_item2"]
RATINGS = samples.matrix(120, 60, 0.2)
TABLE = samples.long(RATINGS)
FILMS = pl.DataFrame({"item": range(60), "title": [f"Film {n}" for n in range(60)], "genres": ["A|B", "B", "C"] * 20})


@pytest.fixture(params=[*NAMES, *VARIANTS])
def spec(request):
    return request.param


@cache
def fitted(spec):
    return corate.fit(corate.read(TABLE, items=FILMS), spec)


@cache
def on_b(spec):
    return corate.fit(samples.frame(B), spec)


def same(left, right):
    assert_frame_equal(left, right, check_exact=False, abs_tol=2e-4, rel_tol=1e-3)


def by_pair(lists):
    return lists.drop("rank").sort("user", "item")


def rated_by(user):
    return {int(item): RATINGS[user, item] for item in np.flatnonzero(~np.isnan(RATINGS[user]))}


@pytest.mark.parametrize("diversity", [0, 0.5])
@pytest.mark.parametrize("n", [1, 10, 10**6])
def test_lists_are_full_ordered_and_unseen(spec, n, diversity):
    lists = fitted(spec).recommend_all(n=n, predicted=True, why=True, diversity=diversity)
    assert lists.columns == ["user", "rank", "item", "title", "score", "predicted", "source", *REASONS]
    assert lists["score"].is_finite().all()
    assert lists["predicted"].is_between(1, 5).all()
    assert np.isnan(RATINGS[lists["user"], lists["item"]]).all()
    assert not lists["user", "item"].is_duplicated().any()
    for (user,), own in lists.group_by("user"):
        assert own["rank"].to_list() == list(range(1, 1 + min(n, np.isnan(RATINGS[user]).sum())))
        assert own["score"].is_sorted(descending=True)
    assert lists["user"].n_unique() == len(RATINGS)


def test_ties_go_to_the_lower_id(spec):
    twins = {user: {"seed": 5, "other": 1 + user % 5} | dict.fromkeys("qrp", 5) for user in range(6)} | {9: {"seed": 5}}
    found = corate.fit(samples.frame(twins), spec).recommend(user=9, only=list("pqr"))
    assert found.rows() == found.sort("score", "item", descending=[True, False]).rows()


def test_one_user_some_users_and_everyone_agree(spec):
    everyone = fitted(spec).recommend_all(n=100, predicted=True, why=True)
    same(by_pair(fitted(spec).recommend(user=7, n=100, why=True)), by_pair(everyone.filter(user=7)))
    some = fitted(spec).recommend(users=[9, "3"], n=100, why=True)
    assert some["user"].unique(maintain_order=True).to_list() == [9, 3]
    same(by_pair(some), by_pair(everyone.filter(pl.col("user").is_in([3, 9]))))


def test_small_batches_give_the_same_lists(spec, monkeypatch):
    whole = fitted(spec).recommend_all(n=100)
    monkeypatch.setattr("corate.recommender.ranking.batches._BATCH_ENTRIES", 200)
    assert len(list(fitted(spec).batches())) > 1
    same(by_pair(fitted(spec).recommend_all(n=100)), by_pair(whole))


@pytest.mark.parametrize("diversity", [0, 0.5])
def test_a_longer_list_starts_with_the_shorter(spec, diversity):
    long, short = (fitted(spec).recommend(user=4, n=n, diversity=diversity) for n in (30, 5))
    same(long.head(5), short)


def test_filters_keep_the_order(spec):
    whole = fitted(spec).recommend(user=5, n=100)
    first = whole["item"][0]
    found = fitted(spec).recommend(user=5, n=100, where="genres=b", only=range(40), exclude=[first, "Film 1"])
    right = whole.filter(pl.col("item") % 3 < 2, pl.col("item") < 40, ~pl.col("item").is_in([first, 1]))
    same(found.drop("rank"), right.drop("rank"))


def test_seen_items_can_be_included(spec):
    assert sorted(fitted(spec).recommend(user=5, n=100, include_seen=True)["item"]) == list(range(60))


def test_a_visitor_is_treated_as_the_same_known_user(spec):
    if "axis=user" in spec:
        pytest.skip("a visitor has the stored twin as a neighbour")
    visitor, known = fitted(spec).recommend(rated=rated_by(11), n=100), fitted(spec).recommend(user=11, n=100)
    same(visitor.drop("user", "rank").sort("item"), known.drop("user", "rank").sort("item"))


def test_a_visitor_leaves_the_model_unchanged(spec):
    before = on_b(spec).recommend_all()
    assert sorted(on_b(spec).recommend(rated={"x": 5, "y": 3})["item"]) == ["w", "z"]
    assert on_b(spec).recommend_all().equals(before)


@pytest.mark.parametrize("who", [{"user": 2}, {"rated": {"Film 3": 5, 4: 1}}, {"user": "nobody"}])
def test_explanations_sum_to_the_score(spec, who):
    found = fitted(spec).recommend(**who, n=100)
    for item, score in found["item", "score"].gather_every(6).rows():
        terms = fitted(spec).explain(**who, item=item)
        assert terms.columns == ["kind", "id", "title", "contribution"]
        assert terms["kind"].to_list().count("offset") == 1
        assert terms["contribution"].sum() == pytest.approx(score, abs=2e-4, rel=1e-4)


def test_reasons_name_only_what_the_user_liked(spec):
    like = fitted(spec).ratings.feedback.scale.like
    for user, because in fitted(spec).recommend(users=range(20), why=True)["user", "because"].rows():
        if because and because.startswith("because you liked "):
            named = because.removeprefix("because you liked ").split(" and ")
            assert all(RATINGS[user, int(title.split()[1])] >= like for title in named)


def test_predictions_agree_with_lists_and_keep_their_order(spec):
    found = fitted(spec).recommend(users=[8, 1]).reverse()
    pairs = fitted(spec).predict_pairs(found["user", "item"])
    assert pairs.columns == ["user", "item", "predicted", "source"]
    same(pairs.drop("source"), found["user", "item", "predicted"])
    assert fitted(spec).predict(user=1, item=found["title"][0]) == pytest.approx(found["predicted"][0], abs=1e-4)


def test_unknown_ids_get_a_labelled_estimate(spec):
    found = fitted(spec).predict_pairs(pl.DataFrame({"user": [999, 1, 999], "item": [1, 999, 999]}))
    assert found["predicted"].is_between(1, 5).all()
    assert "model" not in found["source"]


@pytest.mark.parametrize("side", ["item", "user"])
def test_similar_rows_are_ordered_and_are_others(spec, side):
    own = int(np.sum(~np.isnan(RATINGS), axis=0 if side == "item" else 1).argmax())
    found = fitted(spec).similar(**{side: own}, n=5)
    assert found.columns == ["rank", side, *["title"] * (side == "item"), "similarity"]
    assert len(found) == 5
    assert own not in found[side]
    assert found["similarity"].is_sorted(descending=True)


def test_a_saved_model_gives_the_same_answers(spec, tmp_path):
    fitted(spec).save(tmp_path / "model.corate")
    loaded = corate.load(tmp_path / "model.corate")
    assert loaded.model == parse(spec)
    assert loaded.fitted.choices() == fitted(spec).fitted.choices()
    for ask in (
        lambda rec: rec.recommend_all(predicted=True, why=True),
        lambda rec: rec.recommend(rated={"Film 3": 5}, where="genres=C"),
        lambda rec: rec.similar(item=3),
        lambda rec: rec.similar(user=3),
        lambda rec: rec.explain(user=3, item=3),
    ):
        assert ask(loaded).equals(ask(fitted(spec)))


def test_a_rerun_is_identical_and_threads_and_row_order_change_only_rounding(spec):
    first = fitted(spec).recommend_all(n=100)
    assert corate.fit(TABLE, spec, items=FILMS).recommend_all(n=100).equals(first)
    threads = pool.threads()
    try:
        corate.set_threads(1)
        other = corate.fit(TABLE.sample(fraction=1, shuffle=True, seed=1), spec, items=FILMS).recommend_all(n=100)
    finally:
        corate.set_threads(threads)
    same(by_pair(other), by_pair(first))


def test_threads_can_share_a_model(spec):
    rec = corate.fit(TABLE, spec, lazy=True)
    with ThreadPoolExecutor(4) as executor:
        found = list(executor.map(lambda user: rec.recommend(user=user, n=100), range(24)))
    same(by_pair(pl.concat(found)), by_pair(rec.recommend(users=range(24), n=100)))


def test_a_short_catalogue_has_no_filler(spec):
    assert sorted(on_b(spec).recommend(user="a", n=4)["item"]) == ["w", "z"]
    assert on_b(spec).recommend(user="a", only=["x", "z", "w"], exclude=["z"])["item"].to_list() == ["w"]
    assert on_b(spec).recommend(user="a", only=[]).is_empty()


def test_someone_who_rated_everything_is_told_so(spec, caplog):
    assert on_b(spec).recommend(user="c", why=True).is_empty()
    assert "every item is already rated" in caplog.text


def test_an_unknown_user_gets_the_popular_list(spec, caplog):
    with caplog.at_level(logging.WARNING):
        found = on_b(spec).recommend(users=["stranger", "a"])
    assert found.filter(user="stranger")["item", "source"].rows() == [(item, "popular") for item in "xzwy"]
    same(found.filter(user="a"), on_b(spec).recommend(user="a"))
    assert "stranger" in caplog.text


@pytest.mark.parametrize(
    "nested",
    [
        {"a": {"x": 3}},
        {"a": {"x": 5, "y": 1, "z": 3}},
        {"a": {"x": 4, "y": 4}, "b": {"x": 4, "z": 4}},
        {"a": {"x": 0.6, "y": 0.6}, "b": {"x": 0.6, "z": 0.6}},
        {"a": {"x": 0}, "b": {"x": 4, "y": 2}},
        {"a": {"x": -10, "y": 9.5}, "b": {"x": -8, "y": 10, "z": -2}, "c": {"z": 3, "w": -7.25}},
    ],
)
def test_odd_data_gives_finite_answers_within_its_scale(spec, nested):
    table = samples.frame(nested)
    rec = corate.fit(corate.read(table, kind="ratings"), spec)
    found = rec.recommend_all(include_seen=True, predicted=True, why=True)
    assert len(found) == len(nested) * table["item"].n_unique()
    assert found["score"].is_finite().all()
    assert found["predicted"].is_between(table["rating"].min(), table["rating"].max()).all()
    assert "x" not in rec.recommend(user="a")["item"]
    assert rec.similar(item="x")["similarity"].is_finite().all()


@pytest.mark.parametrize("kind", ["events", "counts"])
def test_data_without_ratings_is_ranked_or_refused(spec, kind):
    table = TABLE.drop("rating") if kind == "events" else TABLE.with_columns((12.8 ** pl.col("rating")).ceil())
    read = corate.read(table, kind=kind)
    if spec in NEED_RATINGS or (kind == "counts" and "pearson-baseline" in spec):
        with pytest.raises(corate.CorateError, match="ratings"):
            corate.fit(read, spec)
        return
    rec = corate.fit(read, spec)
    found = rec.recommend(user=1, why=True)
    assert len(found) == 10
    assert found["score"].is_finite().all()
    assert "predicted" not in found
    with pytest.raises(corate.CorateError, match="no rating to predict"):
        rec.predict(user=1, item=1)


def test_seen_but_unrated_items_stay_out_of_lists(spec):
    table = TABLE.with_columns(pl.when(pl.int_range(pl.len()) % 3 == 0).then(0).otherwise("rating").alias("rating"))
    table = table.with_columns(pl.when(pl.col("user") == 0).then(0).otherwise("rating").alias("rating"))
    rec = corate.fit(corate.read(table, zero="unrated"), spec)
    found = rec.recommend_all(predicted=True, why=True)
    assert np.isnan(RATINGS[found["user"], found["item"]]).all()
    assert found["score"].is_finite().all()
    assert found["predicted"].is_between(1, 5).all()
