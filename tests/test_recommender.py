"""What lists mean, and how items and people are named."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import samples
from samples import B

import corate
from corate import CorateError, demo
from corate.kernels.lists.topn import top_n
from corate.kernels.rows import Rows

PERSONAL = ["auto", "knn", "knn:axis=user", "ease", "als", "factor"]
TITLES = pl.DataFrame(
    {
        "item": ["x", "y", "z", "w", "new"],
        "title": ["Matrix, The (1999)", "Heat (1995)", "Heat (1972)", "Seven (a.k.a. Se7en) (1995)", "Unseen (2020)"],
        "genres": ["Action|Sci-Fi", "Action", "Drama", "Crime, Drama", "Drama"],
    }
)


@pytest.fixture(scope="module")
def rec():
    return corate.fit(corate.read(samples.frame(B), items=TITLES), "knn")


@pytest.fixture(scope="module")
def films():
    ratings, titles = demo.tables()
    return corate.read(ratings, items=titles)


def genres(films, found):
    return films.catalog.filter(pl.col("title").is_in(found["title"].implode()))["genres"].to_list()


@pytest.mark.parametrize("spec", PERSONAL)
def test_opposite_groups_get_different_lists_and_one_vote_does_not_lead(spec):
    nested = {}
    for user in range(10):
        loved, hated = ("p", "q") if user < 5 else ("q", "p")
        nested[user] = {f"{loved}{n}": 5 for n in range(5)} | {f"{hated}{n}": 1 for n in range(5)}
        del nested[user][f"p{user % 5}"], nested[user][f"q{user % 5}"]
    nested[1]["lone"] = 5
    fitted = corate.fit(samples.frame(nested), spec)
    assert fitted.recommend(users=[0, 5], n=1)["item"].to_list() == ["p0", "q0"]


@pytest.mark.parametrize("spec", PERSONAL)
def test_a_visitors_love_draws_and_a_low_rating_repels(films, spec):
    fitted, seeds = corate.fit(films, spec), ["Android Summer", "The Mars Relay", "Planet of Glass"]
    assert genres(films, fitted.recommend(rated=seeds, n=5)) == ["Sci-Fi"] * 5
    assert "Sci-Fi" not in genres(films, fitted.recommend(rated={seeds[0]: 1}, n=3))


def test_diversity_widens_lists(films):
    fitted = corate.fit(films, "knn")
    plain, varied = (fitted.recommend(users=range(1, 40), diversity=amount) for amount in (0, 0.8))
    spread = [np.mean([len(set(genres(films, own))) for _, own in found.group_by("user")]) for found in (plain, varied)]
    assert spread[1] > spread[0] + 0.3


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_the_scale_of_ratings_does_not_matter(spec):
    table = samples.frame(B)
    whole = corate.fit(table, spec).recommend_all(predicted=True)
    fifths = corate.fit(table.with_columns(pl.col("rating") / 5), spec).recommend_all(predicted=True)
    assert fifths["user", "item"].equals(whole["user", "item"])
    np.testing.assert_allclose(fifths["predicted"] * 5, whole["predicted"], rtol=1e-4)


@pytest.mark.parametrize("spec", ["auto", "knn", "ease"])
def test_plain_events_follow_co_occurrence(spec):
    table = pl.DataFrame({"user": list("abbcd"), "item": list("xzxyy")})
    assert corate.fit(table, spec).recommend(user="a")["item"].to_list() == ["z", "y"]


def test_the_top_up_ranks_above_items_scored_against():
    nested = {"a": {"x": 1}, "b": {"x": 5, "near": 5}, "c": {"x": 5, "near": 5}, "d": {"far": 5}}
    found = corate.fit(samples.frame(nested), "knn").recommend(user="a")
    assert found["item", "source"].rows() == [("far", "popular"), ("near", "model")]


@pytest.mark.parametrize("name", ["ann", "97"])
def test_a_nearly_right_id_is_offered(name, caplog):
    ids = ["Ann", "97.0"]
    rec, right = corate.fit(pl.DataFrame({"user": ids, "item": ids}), "knn"), ids[name == "97"]
    assert rec.recommend(user=name)["source"].to_list() == ["popular"] * 2
    assert f"Did you mean '{right}'?" in caplog.text
    for ask in (lambda: rec.recommend(rated=[name]), lambda: rec.similar(user=name)):
        with pytest.raises(corate.CorateError, match=f"Did you mean '{right}'"):
            ask()


@pytest.mark.parametrize("seed", range(150))
def test_top_n_equals_a_plain_sort(seed):
    rng = np.random.default_rng(seed)
    n, width, (with_dense, filtered) = int(rng.integers(1, 31)), int(rng.choice([7, 90, 3000])), rng.random(2) < 0.5

    def sparse(height, columns, density):
        dense = rng.integers(-2, 4, (height, columns)) * (rng.random((height, columns)) < density)
        rows, indices = np.nonzero(dense)
        return dense, Rows.of(np.searchsorted(rows, np.arange(height + 1)), indices, dense[rows, indices], columns)

    (inputs, input_rows), (weights, weight_rows) = sparse(4, 6, 0.5), sparse(6, width, min(0.5, 15 / width))
    seen, seen_rows = sparse(4, width, 0.3)
    scores, head, dense = inputs @ weights, rng.permutation(width)[:5].astype(np.int32), rng.integers(-2, 3, (4, 5))
    scores[:, head] += dense * with_dense
    allowed = rng.random(width) < (0.5 if filtered else 2)
    order = np.array([item for item in rng.permutation(width) if allowed[item]], np.int32)
    parts = (dense, head) if with_dense else (None, None)
    top = top_n(n, seen_rows, *parts, input_rows, weight_rows, allowed if filtered else None, order)
    for row in range(4):
        open_items = [item for item in order if not seen[row, item]]
        right = sorted(open_items, key=lambda item: (-scores[row, item], item if scores[row, item] else 0))[:n]
        assert top.items[row].tolist() == right + [-1] * (n - len(right))
        assert top.scores[row, : len(right)].tolist() == scores[row, right].tolist()


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("x", "x"),
        (" x ", "x"),
        ("Heat (1972)", "z"),
        ("the matrix", "x"),
        ("Matrix, The", "x"),
        ("SEVEN", "w"),
        ("matrix", "x"),
    ],
)
def test_an_item_is_named_by_id_or_title(rec, name, item):
    assert rec.prediction("a", name)["item"][0] == item


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda rec: rec.similar(item="Heat"), r"(?s)y  Heat \(1995\).*z  Heat \(1972\)"),
        (lambda rec: rec.similar(item="the matrics"), r"(?s)Did you mean.*Matrix"),
        (lambda rec: rec.similar(item="Unseen"), "Nobody has rated"),
        (lambda rec: rec.similar(user="nobody"), "Unknown user 'nobody'"),
        (lambda rec: rec.similar(), "either"),
        (lambda rec: rec.recommend(), "Say who"),
        (lambda rec: rec.recommend(user="a", rated={"x": 5}), "Say who"),
        (lambda rec: rec.recommend(user="a", n=0), "n must be"),
        (lambda rec: rec.recommend(user="a", n=2.5), "n must be"),
        (lambda rec: rec.recommend(user="a", diversity=3), "diversity"),
        (lambda rec: rec.recommend(user="a", exlude=["x"]), "Did you mean 'exclude'"),
        (lambda rec: rec.recommend(user="a", where="genre=Drama"), "Did you mean 'genres'"),
        (lambda rec: rec.recommend(user="a", where="Drama"), "COLUMN=VALUE"),
        (lambda rec: rec.recommend(rated={"x": "five"}), "must be a number"),
        (lambda rec: rec.recommend(rated={"x": float("nan")}), "must be a number"),
        (lambda rec: rec.recommend(rated={"x": 50}), "off the scale"),
        (lambda rec: rec.recommend(rated={"nothing": 5}), "Unknown item"),
        (lambda rec: rec.explain(user="a"), "which item"),
        (lambda rec: corate.fit(rec.ratings, "knn:similarty=pearson"), "Did you mean 'similarity'"),
        (lambda rec: corate.fit(rec.ratings, "knn:similarity=person"), "Did you mean 'pearson'"),
        (lambda rec: corate.fit(rec.ratings, "kn"), "Did you mean 'knn'"),
        (lambda rec: corate.fit(rec.ratings, "knn:k=0"), "k must be"),
        (lambda rec: corate.fit(rec.ratings, "knn:k"), "key=value"),
        (lambda rec: corate.fit(rec.ratings, "svd:rank=2,energy=0.5"), "not both"),
        (lambda rec: corate.fit(rec.ratings, "knn", seed=-1), "seed"),
        (lambda rec: corate.KNN("pearson"), "by name"),
        (lambda rec: corate.set_threads("2"), "threads"),
        (lambda rec: corate.load(None), "path"),
        (lambda rec: rec.save(5), "path"),
        (lambda rec: corate.KNN(k=2.5), "whole number"),
        (lambda rec: corate.KNN(similarty="pearson"), "Did you mean 'similarity'"),
    ],
)
def test_mistakes_name_their_cause(rec, ask, message):
    with pytest.raises(CorateError, match=message):
        ask(rec)


def test_a_visitors_ratings_may_come_in_any_usual_form(rec):
    right = rec.recommend(rated={"x": 1, "y": 5})
    for rated in (pd.Series({"x": 1, "y": 5}), [("x", 1), "y"]):
        assert rec.recommend(rated=rated).equals(right)


@pytest.mark.parametrize(
    "history",
    [
        {"x": 1, "y": 5},
        [{"item": "x", "rating": 1}, "y"],
        [{"item": "x", "event": "view"}, "y"],
        [{"item": "x", "event": "dislike"}, "y"],
        "xy",
    ],
)
def test_a_dict_of_visitors_reads_each_history_as_a_question_does(rec, history):
    found, right = rec.recommend(visitors={"v": history}), rec.recommend(history=history)
    assert found.drop("user").equals(right.drop("user"))


def test_a_mistyped_exclusion_is_reported_with_the_nearest_title(rec, caplog):
    rec.recommend(user="a", exclude="the matrics")
    assert "Matrix, The (1999)" in caplog.text


def test_rounding_is_never_given_as_a_reason():
    found = corate.fit([("a", "x"), ("b", "x"), ("b", "y"), ("c", "z")]).recommend("a", why=True)
    assert found["because"].to_list() == ["because you chose x", None]


def test_where_matches_whole_tags_and_all_conditions(rec):
    def items(where):
        return sorted(rec.recommend(user="a", where=where, include_seen=True)["item"])

    assert items("genres=drama") == ["w", "z"]
    assert items(["genres=Action", "genres=Sci-Fi"]) == ["x"]
    assert items({"genres": ["Crime", "Sci-Fi"]}) == ["w", "x"]


def test_ids_keep_their_type_and_spelling():
    numbers = corate.fit(samples.frame({7: {1: 5}, 8: {1: 4, 2: 5}}), "knn")
    assert numbers.recommend(user="7")["user", "item"].rows() == [(7, 2)]
    texts = corate.fit(samples.frame({"7": {"x": 5}, "007": {"y": 4}}), "knn")
    assert texts.recommend(user=7)["user", "item"].rows() == [("7", "y")]


@pytest.mark.parametrize(
    ("users", "items", "each", "spec"), [(100_000, 5000, 3, "knn:axis=user"), (20_000, 20_000, 2, "knn")]
)
def test_memory_follows_the_ratings_not_the_pairs(users, items, each, spec):
    rng = np.random.default_rng(0)
    size = users * each
    table = pl.DataFrame(
        {"user": np.arange(size) // each, "item": rng.integers(items, size=size), "rating": rng.integers(1, 6, size)}
    )
    ratings = corate.read(table)
    corate.fit(ratings, spec).recommend(users=[0, 1])  # compile before tracing
    tracemalloc.start()
    try:
        rows = sum(map(len, corate.fit(ratings, spec).batches()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == users * 10
    assert peak < (100 + 10 * corate.kernels.pool.threads()) << 20


def test_a_table_of_lists_that_cannot_fit_is_refused():
    ids = np.arange(300_000)
    with pytest.raises(CorateError, match="batches"):
        corate.fit(pl.DataFrame({"user": ids, "item": ids}), "popular").recommend_all(n=10**6)


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_asking_about_nobody_gives_an_empty_table(spec):
    fitted = corate.fit(samples.frame(B), spec)
    assert fitted.recommend(users=[], why=True).shape == (0, 10)
    assert fitted.predict_pairs(samples.frame(B).clear()).shape == (0, 4)


@pytest.mark.parametrize("name", ["^size$", "*", "a.b"])
@pytest.mark.parametrize("model", ["popular", "auto"])
def test_a_column_whose_name_looks_like_a_pattern_is_a_column(name, model, tmp_path):
    ratings = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": ["a", "b", "b", "c", "a"]})
    pl.DataFrame({"item": ["a", "b", "c"], "title": ["A", "B", "C"], name: [1, 1, 2]}).write_parquet(
        tmp_path / "i.parquet"
    )
    recommender = corate.fit(ratings, model, items=tmp_path / "i.parquet")
    assert recommender.recommend(3, where={name: 2})["item"].to_list() == ["c"]
    recommender.with_item_changes([{"item": "b", name: 7}, {"item": "d", name: 2}]).save(tmp_path / "m.corate")
    assert corate.load(tmp_path / "m.corate").recommend(3, where={name: 7}, cap={name: 1})["item"].to_list() == ["b"]


def test_the_memory_for_visitors_lists_does_not_count_the_stored_users(rec, monkeypatch):
    asked = []
    monkeypatch.setattr("corate.recommender.answers.lists.ensure_memory", lambda size, what, advice: asked.append(what))
    assert rec.recommend_all(2, visitors={"guest": ["x"]})["user"].to_list() == ["guest"] * 2
    assert asked == ["A table of 2 rows"]
