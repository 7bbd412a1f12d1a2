"""The default model on real data, scored by code that shares nothing with the package."""

import numpy as np
import polars as pl
import pytest

import corate


def ndcg_at_10(lists, relevant):
    listed = dict(lists.group_by("user", maintain_order=True).agg("item").rows())
    gains, scores = 1 / np.log2(np.arange(2, 12)), []
    for user, wanted in relevant.group_by("user").agg("item").rows():
        if user in listed:
            scores.append(np.isin(listed[user], wanted) @ gains / gains[: len(wanted)].sum())
    return np.mean(scores)


@pytest.mark.parametrize(
    ("name", "like", "most_rmse", "least_ndcg"),
    [("ml-100k", 4, 0.888, 0.475), ("ml-latest-small", 4, 0.822, 0.315), ("movietweetings-100k", 8, 1.508, 0.143)],
)
def test_the_default_model_keeps_its_accuracy(real_data, name, like, most_rmse, least_ndcg):
    rec = corate.fit(real_data / name / "train.csv")
    test = pl.read_csv(real_data / name / "test.csv", infer_schema=False).cast({"rating": float})
    errors = rec.predict_pairs(test["user", "item"])["predicted"] - test["rating"]
    lists = rec.recommend_all().cast({"user": str, "item": str})
    assert rec.ratings.feedback.scale.like == like
    assert (errors**2).mean() ** 0.5 <= most_rmse
    assert ndcg_at_10(lists, test.filter(pl.col("rating") >= like)) >= least_ndcg


def test_the_main_job_gives_ten_explained_titles(real_data):
    folder = real_data / "ml-latest-small"
    rec = corate.fit(corate.read(folder / "ratings.csv", items=folder / "movies.csv"))
    found = rec.recommend(user=42, why=True)
    assert found["title"].n_unique() == 10
    # Any one list depends on the seed, so all are judged.
    ratings = pl.read_csv(folder / "ratings.csv")
    rows = pl.concat(rec.recommend(user=user, why=True) for user in ratings["userId"].unique())
    assert rows["because"].str.starts_with("because you liked").sum() > len(rows) / 3
    # A row has no reason only where nothing true can be said, and a much-liked film can be called that.
    unexplained = rows.filter(pl.col("because").is_null())
    most_liked = ratings.filter(pl.col("rating") >= 4)["movieId"].value_counts(sort=True)["movieId"].head(500)
    assert len(unexplained) < 0.05 * len(rows)
    assert set(unexplained["item"]).isdisjoint(most_liked)
    # Popular lists reach 0.94.
    assert rec.recommend_all(predicted=True)["predicted"].is_between(3, 5).mean() > 0.97


def test_the_films_that_people_go_on_to_like_are_foreseen(real_data):
    text = (real_data / "movietweetings-100k" / "ratings.dat").read_bytes().replace(b"::", b",")
    log = pl.read_csv(text, has_header=False, new_columns=["user", "item", "rating", "time"])
    is_later = pl.col("time") > pl.col("time").quantile(0.9, "lower")
    train, later = log.filter(~is_later), log.filter(is_later)
    liked = later.filter(pl.col("rating") >= 8).join(train, on="user", how="semi")
    lists = corate.fit(train, lazy=True).recommend(users=liked["user"].unique(), predicted=False)
    assert ndcg_at_10(lists, liked) >= 0.122


def test_each_users_last_film_is_foreseen(real_data):
    columns = ["user", "item", "rating", "time"]
    log = pl.read_csv(real_data / "ml-100k" / "u.data", separator="\t", has_header=False, new_columns=columns)
    log = log.drop("rating").sort("user", "time", maintain_order=True)
    is_last = pl.col("user").is_last_distinct()
    lists = corate.fit(log.filter(~is_last), lazy=True).recommend_all(mode="next", time="last")
    assert ndcg_at_10(lists, log.filter(is_last)) >= 0.143
