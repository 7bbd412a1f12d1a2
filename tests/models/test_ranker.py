"""What `auto` makes of order, times, baskets and kinds of event."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import corate
from corate.demo.shop import shop_tables
from corate.kernels import pool
from corate.recommender import pipeline_of

START, DAY, HOUR = 1_700_000_000, 86_400, 3600
GENRES, FILMS = 6, 600


def viewings(users=500, seed=0):
    """Film f is of genre f % 6. People watch one genre for a while, and often the sequel f + 6 straight after."""
    rng, rows = np.random.default_rng(seed), []
    fame = 1 / (np.arange(FILMS // GENRES) + 15)
    for user in range(users):
        time, film, seen = START + rng.integers(200) * DAY, rng.integers(FILMS), set()
        for _ in range(rng.integers(8, 40)):
            genre = rng.integers(GENRES) if rng.random() < 0.1 else film % GENRES
            sequel = rng.random() < 0.3 and genre == film % GENRES
            film = (film + GENRES) % FILMS if sequel else genre + GENRES * rng.choice(len(fame), p=fame / fame.sum())
            time += rng.integers(HOUR, 8 * DAY)
            if film not in seen and time < START + 240 * DAY:
                seen.add(film)
                rows.append((user, int(film), int(time)))
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def films():
    return corate.fit(viewings())


@pytest.fixture(scope="module")
def shop():
    events, products = shop_tables()
    return corate.fit(events, items=products)


def ndcg(lists, wanted):
    hits = lists.join(wanted.select("user", "item").unique(), on=["user", "item"], how="semi")
    return (1 / np.log2(hits["rank"].to_numpy() + 1)).sum() / wanted["user"].n_unique()


@pytest.mark.parametrize("mode", ["for-you", "next"])
def test_recent_films_count_for_more_than_old_ones(films, mode):
    cartoons, horror = list(range(0, 180, 6)), list(range(1, 61, 6))
    shares = [
        (films.recommend(history=history, mode=mode)["item"] % GENRES == 1).mean()
        for history in (cartoons + horror, horror + cartoons)
    ]
    assert shares[0] >= 0.7
    assert shares[1] <= 0.3


def test_a_set_of_likes_has_no_order(films):
    assert films.recommend(rated=[0, 6, 1]).equals(films.recommend(rated=[1, 6, 0]))


def test_the_sequel_comes_next_and_after(films):
    for film in range(12, 24):
        assert films.recommend(history=[50, film], mode="next", n=1)["item"][0] == film + GENRES
        assert films.similar(film, 1, relation="after")["item"][0] == film + GENRES


def test_together_says_that_it_needs_baskets(films):
    with pytest.raises(corate.CorateError, match="basket"):
        films.similar(12, relation="together")


@pytest.mark.parametrize("mode", ["for-you", "next"])
def test_explanations_sum_to_the_score_and_the_top_reason_matters_most(films, mode):
    rng, faithful = np.random.default_rng(0), []
    for history in viewings(60, seed=1).group_by("user", maintain_order=True).agg("item")["item"].to_list():
        best = films.recommend(history=history, mode=mode, n=1, why=True)
        item, score, top = best["item", "score", "because_item"].row(0)
        terms = films.explain(history=history, item=item, mode=mode)
        assert terms["contribution"].sum() == pytest.approx(score, rel=1e-3)
        assert (top is None) == (terms["contribution"][-1] > score / 2)  # only then may a row go unjudged
        if top is None:
            continue
        assert top == terms["id"][0]
        other = rng.choice([each for each in history if each != top])
        without_top, without_other = (
            films.rank(history=[each for each in history if each != gone], items=[item], mode=mode)["score"][0]
            for gone in (top, other)
        )
        faithful.append(without_top < without_other)
    assert len(faithful) >= 30
    assert np.mean(faithful) >= 0.9


def test_pages_are_cut_from_one_order_however_deep(films):
    whole = films.recommend(3, n=FILMS)
    assert len(whole) == len(films.ratings.items) - len(pipeline_of(films).people.history(3).items)
    assert whole["score"].is_sorted(descending=True)
    pages = [films.recommend(3, n=50, offset=offset) for offset in range(0, FILMS, 50)]
    assert pl.concat(pages)["item"].equals(whole["item"])


def test_a_narrow_filter_still_gives_a_personal_list(films):
    obscure = list(range(480, FILMS))
    for genre in range(GENRES):
        found = films.recommend(history=list(range(genre, 48, GENRES)), only=obscure, n=5)
        assert (found["item"] % GENRES == genre).mean() >= 0.8
        assert (found["source"] == "model").all()


def test_one_list_and_all_lists_agree_and_survive_a_file(shop, tmp_path):
    shop.save(tmp_path / "shop.corate")
    loaded = corate.load(tmp_path / "shop.corate")
    for mode in ("for-you", "next", "again"):
        everyone = shop.recommend_all(n=5, mode=mode)
        assert loaded.recommend_all(n=5, mode=mode).equals(everyone)
        assert_frame_equal(shop.recommend(7, n=5, mode=mode), everyone.filter(user=7), rel_tol=1e-3)


def test_spaghetti_brings_sauce_and_not_bananas(shop):
    assert shop.recommend(cart=["Spaghetti"], n=2)["title"].to_list() == ["Tomato Pasta Sauce", "Parmesan Cheese"]
    together = shop.similar("Spaghetti", 5, relation="together")["title"].to_list()
    assert together[0] == "Tomato Pasta Sauce"
    assert "Bananas" not in together


def next_basket_ndcg(log, model):
    later = pl.col("time") > pl.col("time").quantile(0.9, "lower")
    wanted = log.filter(later).filter(pl.col("basket") == pl.col("basket").first().over("user"))
    return ndcg(corate.fit(log.filter(~later), model, lazy=True).recommend_all(include_seen=True), wanted)


@pytest.mark.parametrize("shoppers", [25, 300])
def test_the_next_basket_is_found_no_worse_than_by_simple_rules(shoppers):
    log = shop_tables()[0].filter(pl.col("event") == "purchase").drop("event")
    shops = [part for _, part in log.group_by((pl.col("user") - 1) // shoppers)]
    found = {
        model: sum(next_basket_ndcg(each, model) for each in shops)
        for model in ("auto", "repeat", "trending", "popular")
    }
    assert found.pop("auto") > max(found.values()) * (1 if shoppers > 100 else 0.98)


def test_where_only_fashion_matters_lists_follow_it():
    rng = np.random.default_rng(0)
    days = rng.integers(100, size=4000)
    items = days * 4 + rng.geometric(0.08, len(days))
    log = pl.DataFrame({"user": rng.integers(1500, size=len(days)), "item": items, "time": START + days * DAY})
    train, wanted = log.filter(days < 98), log.filter(days >= 98)
    auto, trending = (ndcg(corate.fit(train, model).recommend_all(), wanted) for model in ("auto", "trending"))
    assert auto > 0.85 * trending


def test_views_that_tend_to_convert_lead_whatever_the_order_of_the_rows():
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        for item in rng.choice(60, 12, replace=False).tolist():
            rows += [(user, item, "view")] + [(user, item, "purchase")] * (rng.random() < (0.5 if item < 20 else 0.02))
    log = pl.DataFrame(rows, ["user", "item", "event"], orient="row")
    lists = corate.fit(log).recommend_all(n=1)
    assert (lists["item"] < 20).mean() > 0.9
    assert len(lists.join(log, on=["user", "item"], how="semi")) > 0.8 * len(lists)
    shuffled = corate.fit(log.sample(fraction=1, shuffle=True, seed=1)).recommend_all(n=1)
    assert_frame_equal(shuffled, lists, rel_tol=1e-2)


def test_trend_still_favours_items_on_the_rise():
    log = viewings(150)
    rising = pl.DataFrame({"user": range(0, 150, 10), "item": 599, "time": log["time"].max()}, log.schema)
    scores = [
        corate.fit(pl.concat([log, rising]), f"auto:trend={trend}", lazy=True).rank(1, [599, 0]).sort("item")["score"]
        for trend in (0, 2)
    ]
    assert scores[1][1] / scores[1][0] > 3 * scores[0][1] / scores[0][0]


def test_times_that_are_noise_are_left_out_and_real_ones_are_not():
    log = viewings(1500)
    stamped = log.with_columns(pl.col("time").shuffle(0))
    assert "next" in corate.fit(log, lazy=True).fitted.modes
    assert "next" not in corate.fit(stamped, lazy=True).fitted.modes


@pytest.mark.parametrize(
    "rows",
    [
        [(1, 1, 5, 1)],
        [(1, 1, 5, 1), (1, 2, 6, 2)],
        [(1, 1, 5, 1), (2, 2, 6, 2)],
        [(1, 1, 5, 1), (1, 1, 6, 2), (1, 1, 7, 3), (2, 2, 7, 4), (2, 1, 7, 4)],
    ],
)
@pytest.mark.parametrize("columns", [["time"], ["basket"], ["time", "basket"]])
def test_a_tiny_log_gives_finite_answers(rows, columns):
    log = pl.DataFrame(rows, ["user", "item", "time", "basket"], orient="row").select("user", "item", *columns)
    recommender = corate.fit(log)
    for mode in recommender.modes:
        assert recommender.recommend_all(mode=mode, include_seen=True, why=True)["score"].is_finite().all()
    assert recommender.recommend(cart=[1])["score"].is_finite().all()


def test_only_the_end_of_a_very_long_history_is_read_in_order(films):
    history = np.random.default_rng(0).integers(60, size=100_000).tolist()
    assert films.recommend(history=[*history, 70], mode="next", n=1, why=True)["item"][0] == 76


def test_threads_and_laziness_change_nothing(films):
    threads = pool.threads()
    try:
        corate.set_threads(1)
        other = corate.fit(viewings(), lazy=True).recommend(users=range(20))
    finally:
        corate.set_threads(threads)
    assert_frame_equal(other, films.recommend(users=range(20)), rel_tol=1e-4)


def test_reasons_compare_pairs_and_not_the_whole_catalogue(shop, monkeypatch):
    monkeypatch.delattr(corate.models.base.Fitted, "similar_items")
    monkeypatch.delattr(type(shop.fitted), "similar_items")
    assert shop.recommend(users=range(1, 20), why=True)["because"].str.starts_with("because you").any()
