import numpy as np
import polars as pl
import pytest
import samples
from ranking import Partitions, dense_scores, feedback, genres, visitor
from scipy.optimize import nnls

import corate
from corate.kernels.linear import gram
from corate.kernels.linear.lowrank import Gate, gated
from corate.models import cooccurrence
from corate.models.auto.linear import evidence as auto_evidence
from corate.models.auto.linear import tuning as auto_tuning
from corate.models.auto.linear.evidence import gather, readout
from corate.models.auto.linear.ranker import Blend
from corate.models.auto.model import Auto
from corate.models.auto.stages import Stages
from corate.models.shards import Local

FILMS = genres(400, 240, 4, 20)


@pytest.fixture(scope="module")
def fitted():
    return Auto(head=100).fit(feedback(FILMS))


def interest(ratings, scale):
    return np.nan_to_num(0.35 + 0.65 * np.tanh(0.8 + 0.4 * (ratings - scale.like) / scale.spread))


def weighted_products(ratings, scale):
    lengths = (~np.isnan(ratings)).sum(axis=1)
    weights = np.maximum(lengths, 1) ** -0.55
    return interest(ratings, scale).T * (weights * lengths.sum() / (weights @ lengths)) @ interest(ratings, scale)


def best(scores, seen, n):
    return np.argsort(np.where(seen, np.inf, -scores), axis=-1, kind="stable")[..., :n]


def test_regression_is_non_negative_least_squares_on_the_closest_columns():
    x = np.nan_to_num(samples.matrix(120, 30, 0.3, step=0) - 2)
    products = x.T @ x
    for penalty, found in zip((5, 80), gram.regress(products.astype(np.float32), 8, (5, 80), 200), strict=True):
        for target, weights in enumerate(found.to_dense()):
            closeness = products[target] / np.sqrt(products.diagonal() + 5)
            closeness[target] = 0
            near = [other for other in np.argsort(-closeness)[:8] if closeness[other] > 0]
            padded = np.vstack([x[:, near], np.sqrt(penalty) * np.eye(len(near))])
            expected = np.zeros(30)
            expected[near] = nnls(padded, np.pad(x[:, target], (0, len(near))))[0]
            np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_the_low_rank_filter_is_that_of_a_dense_eigendecomposition():
    data = feedback(FILMS)
    evidence = gather(Local(data), 3072, 0)
    damping = (evidence.popular.counts + 1) ** -0.25
    products = weighted_products(FILMS[:, evidence.popular.order], data.scale)
    values, vectors = np.linalg.eigh(products * damping * damping[:, None])
    gains = np.maximum(1 - (values[-17] / values.clip(1e-9)) ** 2, 0)
    expected = (vectors * gains * damping[:, None]) @ vectors.T / damping
    found = evidence.basis * evidence.filters[0] @ readout(evidence.basis, evidence.popular.counts, 240).T
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_scores_follow_the_documented_formula(fitted):
    data, scale, blend = fitted.data, fitted.data.scale, Stages(fitted)._blend.get()
    evidence = gather(Local(data), 100, 0)
    order, counts = evidence.popular
    ratings, weights = FILMS[:, order], np.zeros((240, 240))
    for factor, part in zip(blend.weights, [*evidence.into_head, evidence.into_tail], strict=False):
        weights[: part.height, : part.width] += factor * part.to_dense()
    low_rank = evidence.basis * (blend.weights[4:7] @ evidence.filters) @ evidence.basis[:100].T
    weights[: len(low_rank), :100] += low_rank * np.sqrt(counts[:100] + 1)
    tastes = interest(ratings, scale)
    preferences = np.nan_to_num((ratings - scale.neutral) / (5 - scale.neutral))
    tastes += (preferences - tastes) * 10 / (10 + data.by_user.lengths[:, None])
    approval = np.maximum(tastes, 0).sum(axis=0)
    linear = tastes @ weights + blend.weights[7] * approval / 400 * (np.arange(240) < 100)
    traits = np.log([counts + 0.03 * counts[0], (approval + 2) / (counts + 3)])
    lift = np.exp(blend.powers @ (traits - np.average(traits, axis=1, weights=counts)[:, None]))
    predicted = fitted.rating.user_vectors(data.profiles) @ fitted.rating.item_vectors[order].T
    gate = (1 + blend.slope / 8 * np.clip((predicted - scale.like) / scale.spread, -2, 1)) ** 8
    gate *= np.clip(2 * (predicted - scale.neutral) / (scale.like - scale.neutral), 0.05, 1)
    np.testing.assert_allclose(dense_scores(fitted, data.profiles)[:, order], linear * lift * gate, atol=2e-5)


def test_terms_sum_to_the_score_in_head_and_tail(fitted):
    profiles = fitted.data.profiles.slice(0, 5)
    rows, items = np.indices((5, 240), np.int32).reshape(2, -1)
    terms = fitted.terms(profiles, rows, items)
    expected = dense_scores(fitted, profiles).ravel()
    np.testing.assert_allclose(terms.offset + terms.contributions.sums()[0], expected, atol=1e-5)


def test_a_rare_item_is_reached_from_its_neighbours(fitted):
    tail = fitted.state.linear.get().order[100:]
    scores = np.where(np.isnan(FILMS), dense_scores(fitted, fitted.data.profiles), 0)[:, tail]
    assert (scores.max(axis=0) > 0).all()
    assert np.mean(scores.argmax(axis=0) % 4 == tail % 4) > 0.9


def test_love_draws_a_genre_and_dislike_repels_it(fitted):
    seen = np.isin(np.arange(240), [1, 5, 9])
    for rating, expected in ((5, 10), (1, 0)):
        scores = dense_scores(fitted, visitor(fitted.data, dict.fromkeys([1, 5, 9], rating)))[0]
        assert np.sum(best(scores, seen, 10) % 4 == 1) == expected


def test_a_film_that_everyone_sees_and_hates_leads_no_list():
    ratings = FILMS.copy()
    ratings[:, 0] = np.where(np.arange(400) % 10, 1, np.nan)
    data = feedback(ratings)
    assert (best(dense_scores(Auto().fit(data), data.profiles), ~np.isnan(ratings), 3) != 0).all()


def test_the_gate_never_falls_as_the_prediction_rises():
    factors = gated(Gate(*np.float32([2, 4, 2.5, 1, -2, 1, 0.05])), np.linspace(-20, 20, 999, dtype=np.float32))
    assert factors.min() > 0
    assert (np.diff(factors) >= 0).all()


@pytest.mark.parametrize("change", [lambda r: r / 5, lambda r: 5 * r - 15])
def test_another_scale_gives_the_same_scores(fitted, change):
    other = Auto(head=100).fit(feedback(change(FILMS)))
    expected = dense_scores(fitted, fitted.data.profiles)
    np.testing.assert_allclose(dense_scores(other, other.data.profiles), expected, atol=1e-3)


def test_the_blend_recovers_the_one_that_made_the_choices():
    rng = np.random.default_rng(0)
    truth = Blend(np.array([1, 0.05, 0.05, 0.05, 0.05, 0.05, 0.6, 0.05]), np.array([0.3, -0.5]), 0.8)
    scorers, traits = rng.lognormal(0, 1, (8, 6000, 20)), rng.normal(0, 0.5, (3, 6000, 20))
    logs = np.log(np.tensordot(truth.weights, scorers, 1)) + np.tensordot([*truth.powers, truth.slope], traits, 1)
    chosen = np.eye(20)[(1.5 * logs + rng.gumbel(size=logs.shape)).argmax(axis=1)]
    candidates = auto_tuning.TuningLists(*(part.astype(np.float32) for part in (scorers, traits, 0 * logs, chosen)))
    numbers = prior = auto_tuning._numbers(auto_tuning.DEFAULT, 2)
    for _ in range(8):
        numbers = auto_tuning._step(candidates, numbers, prior)
    shares = np.exp(numbers[:8]) / np.exp(numbers[:8]).sum()
    np.testing.assert_allclose(shares, truth.weights / truth.weights.sum(), atol=0.03)
    np.testing.assert_allclose(numbers[8:], [0.3, -0.5, 0.8, 1.5], atol=0.08)


def test_popularity_counts_for_more_where_tastes_do_not_differ():
    def share(count):
        choices = Auto().fit(feedback(genres(2000, 200, count, 6) * 0 + 1, "events")).choices()
        assert choices["validated"]
        return choices["popularity"] / choices["rank 16"]

    assert share(1) > 3 * share(8)


def test_sparse_data_with_no_pattern_gets_lists_as_good_as_the_popular_one():
    rng, shares = np.random.default_rng(0), 1 / np.arange(10, 610)
    shares /= shares.sum()
    events = pl.DataFrame({"user": rng.integers(200, size=1000), "item": rng.choice(600, 1000, p=shares)})
    chances = {name: shares[corate.fit(events, name).recommend_all()["item"]].mean() for name in ("auto", "popular")}
    assert chances["auto"] > 0.96 * chances["popular"]


def club(members, seed):
    """Members rate most of 18 books: high in their own genre of three, and low in the others."""
    rng, own = np.random.default_rng(seed), np.arange(members)[:, None] % 3 == np.arange(18) % 3
    ratings = np.where(own, rng.choice([4, 5, 5], own.shape), rng.choice([1, 2, 2, 3], own.shape))
    return corate.fit(samples.long(np.where(rng.random(own.shape) < 0.6, ratings, np.nan)))


def test_where_ratings_run_low_a_poor_prediction_seldom_leads_a_good_one():
    lists = pl.concat(club(15, seed).recommend_all(n=18, predicted=True).with_columns(seed=seed) for seed in range(10))
    leads = lists.group_by("seed", "user").agg(first=pl.col("predicted").first(), best=pl.col("predicted").max())
    assert (leads.filter(pl.col("best") >= 4)["first"] < 3).mean() < 0.02


def test_items_rated_in_opposite_ways_are_not_similar():
    recommender = club(45, 0)
    assert np.mean([recommender.similar(book, 5)["item"] % 3 == book % 3 for book in range(18)]) > 0.8


def test_an_item_on_the_rise_gains_by_the_documented_trend():
    known, rng = ~np.isnan(FILMS), np.random.default_rng(0)
    times = rng.integers(1000, size=FILMS.shape)
    times[:, 8] = 990
    data = feedback(FILMS, times=times)
    start, tenth, now = np.quantile(times[known], [0.85, 0.9, 1], method="lower")
    # Nobody is new in the latest tenth, so what users did on their first visit counts for a fiftieth.
    firsts = np.where(known, times, 1000).min(axis=1, keepdims=True)
    weights = known * np.where(times <= firsts + (now - tenth) // 20, 0.02, 1)
    recent = (weights * 0.5 ** ((now - times) / (now - start))).sum(axis=0)
    trend = (recent + 2) / (weights.sum(axis=0) * recent.sum() / weights.sum() + 2)
    unordered = data.profiles._replace(events=None)
    plain, tilted = (dense_scores(model.fit(data), unordered) for model in (Auto(trend=0), Auto()))
    assert trend.argmax() == 8
    np.testing.assert_allclose(tilted, plain * trend**0.25, atol=1e-5)


def test_equal_times_are_no_trend():
    assert Auto().fit(feedback(FILMS, times=np.ones(FILMS.shape))).choices()["trend"] == 0


def test_chunks_and_partitions_change_only_rounding(monkeypatch):
    data = feedback(FILMS * 0 + 1, "events", np.random.default_rng(0).integers(1000, size=FILMS.shape))
    expected = dense_scores(Auto().fit(data), data.profiles)
    monkeypatch.setattr(cooccurrence, "_CHUNK_ENTRIES", 1000)
    parted = Auto().fit_on(Partitions(data, 3), data)
    np.testing.assert_allclose(dense_scores(parted, data.profiles), expected, atol=1e-3)


def test_predicting_does_not_fit_the_ranking_head():
    fitted = Auto().fit(feedback(FILMS))
    fitted.estimates(fitted.data.profiles, np.zeros(1, np.int32), np.zeros(1, np.int32))
    assert not fitted.state.linear.is_known


def test_a_higher_count_is_more_interest_within_bounds():
    counts = np.array([[1, 10, 1000, 350_000]], float)
    data = feedback(counts, "counts")
    tastes = auto_evidence.taste(data.scale, data.by_user.values)
    assert (np.diff(tastes) > 0).all()
    assert 0.5 <= tastes.min() < tastes.max() <= 1.5


@pytest.mark.parametrize("model", ["auto", "ease", "als"])
def test_a_shared_purchase_comes_before_a_strangers(model):
    events = pl.DataFrame({"user": list("abbc"), "item": list("xxyz")})
    assert corate.fit(events, model).recommend(user="a")["item"].to_list() == ["y", "z"]


@pytest.mark.parametrize("model", ["auto", "ease", "als"])
def test_opposite_groups_get_their_own_lists_and_a_single_vote_is_not_first(model):
    nested = {
        f"{group}{user}": {f"{kind}{at}": 5 if kind == group else 1 for kind in "pq" for at in range(5) if at != user}
        for group in "pq"
        for user in range(5)
    }
    nested["p4"]["lone"] = 5
    recommender = corate.fit(samples.frame(nested), model)
    assert [recommender.recommend(user=user)["item"][0] for user in ("p0", "q0")] == ["p0", "q0"]


@pytest.mark.parametrize("seed", range(25))
def test_any_handful_of_ratings_gives_finite_scores(seed):
    rng = np.random.default_rng(seed)
    ratings = samples.matrix(*rng.integers(1, 6, 2), 0.3, seed, step=2)
    data = feedback(ratings, rng.choice(["ratings", "counts"]))
    assert np.isfinite(dense_scores(Auto(head=rng.integers(1, 6)).fit(data), data.profiles)).all()


@pytest.mark.parametrize(
    ("name", "least"),
    [("ml-100k", 0.49), ("ml-latest-small", 0.325), ("movietweetings-100k", 0.149), ("grocery", 0.255)],
)
def test_ndcg_on_real_data(real_data, name, least):
    report = corate.evaluate(real_data / name / "train.csv", ["auto"], test=real_data / name / "test.csv")
    assert report["ndcg"][0] >= least
