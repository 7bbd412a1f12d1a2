"""Durations and graded weights say how much someone liked an item."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import corate


def videos(name="watch_time", short=2, long=600):
    """Everyone opens most of the clickbait and leaves at once, and watches a few films of their own genre."""
    random, rows = np.random.default_rng(0), []
    for user in range(240):
        baits = [(f"bait{item}", short) for item in random.choice(12, 6, replace=False)]
        films = [(f"{'ab'[user % 2]}{item}", long) for item in random.choice(25, 5, replace=False)]
        for step, at in enumerate(random.permutation(11)):
            item, value = (baits + films)[at]
            rows.append((user, item, 1_700_000_000 + 3600 * user + 30_000 * step, value * random.uniform(0.5, 1)))
    return pl.DataFrame(rows, ["user", "item", "time", name], orient="row")


def baits(found):
    return found["item"].str.starts_with("bait").sum()


@pytest.fixture(scope="module")
def rec():
    return corate.fit(videos(), lazy=True)


@pytest.mark.parametrize("model", ["auto", "ease", "als", "knn", "popular", "trending"])
def test_clickbait_stays_out_of_every_models_lists(model):
    assert baits(corate.fit(videos().drop("time" if model == "auto" else []), model).recommend(users=range(20))) <= 4


@pytest.mark.parametrize("mode", ["for-you", "next", "trending"])
def test_clickbait_stays_out_of_every_mode(rec, mode):
    assert baits(rec.recommend(users=range(20), mode=mode)) <= 4


def test_the_longer_watch_leads(rec):
    for long, short in ("ab", "ba"):
        history = [{"item": f"{long}1", "rating": 900}, {"item": f"{short}1", "rating": 0}]
        assert rec.recommend(history=history)["item"].str.starts_with(long).sum() >= 9


def test_later_events_count_by_their_durations(rec):
    later = pl.DataFrame({"user": range(200), "time": 1_701_200_000})
    left_at_once, watched = (
        later.with_columns(item=pl.lit("x"), watch_time=1),
        later.with_columns(item=pl.lit("y"), watch_time=500),
    )
    trending = rec.with_events(pl.concat([left_at_once, watched[:50]])).recommend(mode="trending", n=5)["item"]
    assert trending[0] == "y"
    assert "x" not in trending


@pytest.mark.parametrize(
    "log",
    [
        videos("ms_played", 2000, 200_000),
        videos("percent_watched", 4, 100),
        videos("watch_ratio", 0.04, 1),
        videos("weight", 0.1, 1),
        videos("dwell").with_columns(event=pl.lit("view"), session=pl.col("user") + 1000),
        videos("Duration").with_columns(Duration=(pl.col("Duration") * 1e9).cast(int).cast(pl.Time).dt.to_string("%T")),
        videos().with_columns(watch_time=pl.col("watch_time") * timedelta(seconds=1)),
        videos().with_columns(watch_time=pl.when(pl.int_range(pl.len()) == 0).then(1e9).otherwise("watch_time")),
    ],
)
def test_strengths_as_people_write_them(log):
    assert baits(corate.fit(log, "popular").recommend(history=[])) == 0


def test_what_is_no_strength():
    log = videos("quantity")
    assert not corate.read(log).feedback.scale.unit
    assert corate.read(log, kind="strengths").feedback.scale.unit
    assert not corate.read(videos(), kind="counts").feedback.scale.unit
    assert not corate.read(videos("weight").with_columns(basket="user")).feedback.scale.unit
    lengths = log.drop("quantity").with_columns(duration=pl.col("item").rank("dense") * 60)
    assert corate.read(lengths).feedback.scale.kind == "events"
    shop = videos("dwell").with_columns(event=pl.Series(["view", "purchase"] * 1320))
    assert corate.read(shop).feedback.scale.kind == "events"


def test_a_file_keeps_the_unit(tmp_path):
    rec = corate.fit(videos(), "ease")
    rec.save(tmp_path / "m.corate")
    assert corate.load(tmp_path / "m.corate").recommend(0).equals(rec.recommend(0))


@pytest.mark.parametrize("name", ["plays", "views", "listens", "total_plays", "play_count", "times_played"])
def test_a_count_of_plays_is_no_duration(name):
    log = pl.DataFrame({"user": list("aabbc"), "item": list("xyxzy"), name: [3, 40, 5, 1, 2]})
    scale = corate.read(log).feedback.scale
    assert (scale.kind, scale.unit) == ("counts", 0)
