"""`factor` against a dense, row-by-row statement of its method."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import samples
from scipy.sparse import csr_array

import corate
from corate.data.interactions import Interactions, Profiles
from corate.data.scale import Scale
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.products import multiply
from corate.kernels.rows import Rows
from corate.models import spectral
from corate.models.factor import fitting as factor_fit
from corate.models.factor.model import Factor
from corate.models.shards import Local

SEEN = np.inf  # in a test's matrix: seen but not rated. NaN is no entry.


def rows_of(matrix):
    matrix = np.atleast_2d(np.asarray(matrix, float))
    there = ~np.isnan(matrix)
    values = np.where(matrix == SEEN, np.nan, matrix)[there]
    return Rows.of(np.append(0, there.sum(axis=1).cumsum()), np.nonzero(there)[1], values, matrix.shape[1])


def feedback(matrix, kind="ratings"):
    rows = rows_of(matrix)
    return Interactions(rows, Scale.measure(kind, rows.values))


def visitors(matrix):
    rows = rows_of(matrix)
    return Profiles(rows, np.full(rows.height, -1, np.int32))


def all_pairs(profiles):
    return np.indices((profiles.rows.height, profiles.rows.width), np.int32).reshape(2, -1)


def predicted(fitted, profiles=None):
    profiles = profiles or fitted.data.profiles
    return fitted.estimates(profiles, *all_pairs(profiles)).values.reshape(profiles.rows.height, -1)


def tastes(users=90, items=70, seed=0, noise=0.4):
    """Return ratings of rank 3, of which people see more of what they like, and the truth behind them."""
    random = np.random.default_rng(seed)
    truth = 3 + random.normal(0, 0.6, (users, 3)) @ random.normal(0, 0.8, (3, items))
    ratings = truth + random.normal(0, noise, truth.shape)
    ratings[random.random(truth.shape) < 0.05] = SEEN
    ratings[random.random(truth.shape) > 0.1 * truth] = np.nan
    return ratings, truth


def shortened(rows, softness=1e-8):
    return rows / np.sqrt((rows**2).sum(axis=1, keepdims=True) + softness)


def posteriors(ratings, other, prior_means, precision, firmness, noise):
    """Return each row's mean, covariance, weight, weighted squared error and spare degrees of freedom."""
    found = []
    for row, prior, firm in zip(ratings, prior_means, firmness, strict=True):
        rated = np.isfinite(row)
        means, covariances, weights = (each[rated] for each in other)
        blur = np.tensordot(weights, covariances, 1)
        inverse = np.linalg.inv(means.T * weights @ means + blur + firm * precision)
        mean = inverse @ (means.T @ (weights * row[rated]) + firm * precision @ prior)
        error = weights @ (row[rated] - means @ mean) ** 2 + mean @ blur @ mean
        penalty = firm * (mean - prior) @ precision @ (mean - prior)
        weight = (40 + rated.sum()) / (40 + (error + penalty) / noise)
        spare = rated.sum() - len(mean) + firm * np.trace(inverse @ precision)
        found.append((mean, inverse * noise / weight, weight, weight * error, spare))
    return [np.array(each) for each in zip(*found, strict=True)]


def oracle(matrix, rank, sweeps, neighbor_weight):
    """Predict every cell. Only the singular vectors, which are tested by themselves, come from the package."""
    data, there, rated = feedback(matrix), ~np.isnan(matrix), np.isfinite(matrix)
    ratings = (matrix - matrix[rated].mean()) / matrix[rated].std()
    directions, strengths, _ = spectral.spectrum(Local(data), 128, 0)
    pattern = there / np.outer(there.sum(axis=1), there.sum(axis=0)) ** 0.25
    features = []
    for axis, place in ((1, pattern @ directions[:, :48]), (0, (directions * strengths)[:, :48])):
        activity, softness = np.log1p(there.sum(axis=axis)), 0.6 * (strengths[:48] ** 2).sum() / len(place)
        features.append(np.c_[np.full(len(place), 10), activity - activity.mean(), shortened(place, softness)])
    leading = features[1][:, 2:rank] - features[1][:, 2:rank].mean(axis=0)
    start = 0.3 * np.random.default_rng([0, 1]).standard_normal((len(leading), rank), np.float32).astype(float)
    start[:, 2:] = 0.2**0.5 * (start[:, 2:] + leading / (leading.std(axis=0) + 0.01))
    start[:, 0], start[:, 1] = 1, np.where(rated, ratings, 0).sum(axis=0) / (rated.sum(axis=0) + 10)

    first_regressions, first_covariances = np.zeros((2, 50, rank)), np.array([0.2 * np.eye(rank)] * 2)
    first_regressions[[0, 1], 0, [1, 0]], first_covariances[[0, 1], [1, 0], [1, 0]] = 0.1, 0.03
    regressions, covariances, noise = first_regressions.copy(), first_covariances.copy(), 0.4
    firmness = np.ones(len(matrix)), np.exp(0.35 * features[1][:, 1])
    sides = [None, (start, np.zeros((len(start), rank, rank)), np.ones(len(start)))]

    def infer(side):
        prior = features[side] @ regressions[side], noise * np.linalg.inv(covariances[side])
        return posteriors(ratings.T if side else ratings, sides[1 - side][:3], *prior, firmness[side], noise)

    for sweep in range(sweeps):
        for side in (0, 1):
            sides[side] = means, blurs, weights, _, _ = infer(side)
            counts, known = rated.sum(axis=1 - side), features[side]
            say = counts / (counts + 3)
            say = say * (counts > 0).sum() / say.sum() * firmness[side] * weights
            target = known.T * say @ means + 2.5 * first_regressions[side]
            best = np.linalg.solve(known.T * say @ known + 2.5 * np.eye(50), target)
            scatter = (means - known @ best).T * say @ (means - known @ best) + np.tensordot(say, blurs, 1)
            covariances[side] = (scatter + 5 * first_covariances[side]) / ((counts > 0).sum() + 5)
            regressions[side] += (1.6 if 0 < sweep < sweeps - 1 else 1) * (best - regressions[side])
            if side == 0:
                variety = np.cov(means.T, aweights=say, bias=True)
        noise = (sides[0][3].sum() + 5 * 0.4) / (sides[0][4].sum() + 5)

    base = infer(0)[0] @ sides[1][0].T
    centred = sides[1][0] - np.average(sides[1][0], axis=0, weights=there.sum(axis=0))
    taste, places = centred @ variety @ centred.T, shortened(directions * strengths)
    nearness = ((places @ places.T).clip(0) * taste.clip(0)) ** 2 / np.outer(np.diag(taste), np.diag(taste))
    extra = np.where(rated, ratings - base, 0) @ nearness / (1.5 + rated @ nearness)
    return matrix[rated].mean() + matrix[rated].std() * (base + neighbor_weight * extra)


@pytest.fixture(scope="module")
def fitted():
    return Factor().fit(feedback(tastes()[0]))


@pytest.mark.parametrize("width", [1, 16, 20, 48, 130])
@pytest.mark.parametrize("pattern", [False, True])
def test_multiply(width, pattern):
    rows, dense = feedback(tastes()[0]).rated.by_user, np.random.default_rng(0).normal(size=(70, width))
    left = rows.to_dense() != 0 if pattern else rows.to_dense()
    np.testing.assert_allclose(multiply(rows, dense, pattern), left @ dense, atol=1e-4)


@pytest.mark.parametrize("rank", [16, 128])
def test_spectrum_matches_the_exact_decomposition(rank):
    random = np.random.default_rng(0)
    there = random.random((200, 60)) < np.where(np.arange(200)[:, None] % 3 == np.arange(60) % 3, 0.7, 0.05)
    _, strengths, directions = np.linalg.svd(there / np.outer(there.sum(axis=1), there.sum(axis=0)) ** 0.25)
    found = spectral.spectrum(Local(feedback(np.where(there, 1, np.nan))), rank, 0)
    exact = 3 if rank < 60 else 60
    np.testing.assert_allclose(found.strengths[:exact], strengths[:exact], rtol=1e-3)
    np.testing.assert_allclose(np.abs(directions[:3] @ found.directions[:, :3]), np.eye(3), atol=1e-2)
    assert not found.directions[:, 60:].any()


@pytest.mark.parametrize(("rank", "sweeps", "weight"), [(2, 3, 0), (5, 1, 1), (16, 6, 0), (19, 4, 1.2), (33, 3, 0.5)])
def test_estimates_match_the_oracle(rank, sweeps, weight):
    matrix = tastes()[0]
    model = Factor(rank=rank, sweeps=sweeps, neighbor_weight=weight).fit(feedback(matrix))
    np.testing.assert_allclose(predicted(model), oracle(matrix, rank, sweeps, weight), atol=2e-3)


def test_recovers_hidden_tastes_and_the_noise():
    matrix, truth = tastes(400, 200)
    model = Factor().fit(feedback(matrix))
    assert np.sqrt(np.mean((predicted(model) - truth)[np.isnan(matrix)] ** 2)) < 0.2
    assert 0.4 < model.choices()["noise"] < 0.5  # what is still uncertain about the items counts as noise


def test_learns_where_everyone_rated_everything():
    truth = tastes(200, 40)[1]
    model = Factor().fit(feedback(truth[:-20]))
    half = np.where(np.arange(40) % 2, truth[-20:], np.nan)
    assert np.sqrt(np.mean((predicted(model, visitors(half)) - truth[-20:]) ** 2)) < 0.15


class Partitions(Local):
    def total(self, function, *arguments):
        cuts = [(0, 31), (31, 31), (31, self.n_users)]
        parts = [function(Interactions(self.data.by_user.slice(*cut), self.scale), *arguments) for cut in cuts]
        return tuple(map(sum, zip(*parts, strict=True))) if isinstance(parts[0], tuple) else sum(parts)


def test_partitions_chunks_and_threads_change_only_rounding(fitted, monkeypatch):
    expected = predicted(fitted)
    monkeypatch.setattr(factor_fit, "_USER_TABLE_BYTES", 1)
    monkeypatch.setattr(factor_fit, "_MOST_SUMS_BYTES", 40_000)
    monkeypatch.setattr(factor_fit, "_BLOCK_PRODUCTS", 5_000)
    monkeypatch.setattr(spectral, "_MOST_USER_VALUES", 1)
    monkeypatch.setattr(pool, "_threads", 3)
    split = Factor().fit_on(Partitions(fitted.data), fitted.data)
    np.testing.assert_allclose(predicted(split), expected, atol=2e-3)


def test_a_seed_repeats_exactly(fitted):
    np.testing.assert_array_equal(predicted(Factor().fit(fitted.data)), predicted(fitted))


@pytest.mark.parametrize(("times", "plus"), [(0.2, 0), (5, -15), (1000, 0)])
def test_the_scale_does_not_matter(fitted, times, plus):
    scaled = Factor().fit(feedback(tastes()[0] * times + plus))
    np.testing.assert_allclose((predicted(scaled) - plus) / times, predicted(fitted), atol=2e-3)
    np.testing.assert_allclose(*(each.scores(each.data.profiles).dense for each in (scaled, fitted)), atol=2e-3)


def test_a_visitor_is_a_stored_user(fitted):
    visitor = visitors(tastes()[0][37])
    np.testing.assert_allclose(predicted(fitted, visitor)[0], predicted(fitted)[37], atol=1e-5)
    np.testing.assert_allclose(
        fitted.scores(visitor).dense[0], fitted.scores(fitted.data.profiles).dense[37], atol=1e-5
    )


def test_pairs_may_come_in_any_order(fitted):
    rows, items = np.random.default_rng(0).integers(0, 70, (2, 500), np.int32)
    values = fitted.estimates(fitted.data.profiles, rows, items).values
    np.testing.assert_allclose(values, predicted(fitted)[rows, items], atol=1e-5)


def test_vectors_multiply_to_the_estimate_without_neighbors(fitted):
    plain = Factor(neighbor_weight=0).fit(fitted.data)
    np.testing.assert_allclose(
        plain.user_vectors(plain.data.profiles) @ plain.item_vectors.T, predicted(plain), atol=1e-4
    )


def test_terms_sum_to_the_score_and_name_own_items(fitted):
    profiles = fitted.data.profiles
    rows, items = np.array([[5, 5, 9, 5, 0], [1, 2, 3, 4, 69]], np.int32)
    terms = fitted.terms(profiles, rows, items)
    shares, scores = terms.contributions.sums()[0], fitted.scores(profiles).dense[rows, items]
    np.testing.assert_allclose(terms.offset + shares, scores, atol=1e-5)
    np.testing.assert_array_equal(terms.contributions.indices, profiles.rows.take(rows).indices)
    assert np.abs(terms.offset).sum() < np.abs(shares).sum()


def test_newcomers_are_like_the_rarest_known_and_labelled():
    random = np.random.default_rng(0)
    matrix = np.full((60, 100), np.nan)
    matrix[:, :20] = random.normal(4, 0.3, (60, 20))
    matrix[np.arange(80) % 60, np.arange(20, 100)] = random.normal(2, 0.3, 80)
    profiles = visitors([matrix[0], np.full(100, np.nan)])
    found = Factor().fit(feedback(matrix)).estimates(profiles, *np.array([[0, 0, 1], [-1, 3, 3]], np.int32))
    np.testing.assert_allclose(found.values, [2, 4, 4], atol=0.4)
    assert found.fell_back.tolist() == [True, False, True]


@pytest.mark.parametrize("rate_the_others", [False, True])
def test_opposite_groups_get_their_own_lists(rate_the_others):
    own = np.arange(10)[:, None] // 5 == np.arange(10) // 5
    matrix = np.c_[np.where(own, 5, 1 if rate_the_others else np.nan), [5] + [np.nan] * 9]
    matrix[np.arange(10), np.arange(10)] = matrix[np.arange(10), np.arange(10)[::-1]] = np.nan
    model = Factor().fit(feedback(matrix))
    scores = np.where(np.isnan(matrix), model.scores(model.data.profiles).dense, -np.inf)
    assert scores.argmax(axis=1).tolist() == list(range(10))
    assert set(np.argsort(-model.similar_items(1))[:5]) == set(range(5))


def test_a_lone_rating_pulls_or_pushes_its_neighbours():
    random = np.random.default_rng(0)
    own = np.arange(200)[:, None] % 4 == np.arange(40) // 10
    ratings = np.where(own, random.integers(3, 6, own.shape), random.integers(1, 4, own.shape))
    model = Factor().fit(feedback(np.where(random.random(own.shape) < np.where(own, 0.7, 0.1), ratings, np.nan)))
    fan, hater = model.scores(visitors([[rating] + [np.nan] * 39 for rating in (5, 1)])).dense[:, 1:].argsort() + 1
    assert fan[-5:].max() < 10 <= hater[-5:].min()


@pytest.mark.parametrize(
    "matrix",
    [
        [[5, 3, np.nan], [4, np.nan, 2], [np.nan, np.nan, 1]],
        [[5, 1, 3]],
        [[5], [1], [3]],
        [[4]],
        [[3, 3, np.nan], [np.nan, 3, 3]],
        [[5, SEEN, np.nan], [np.nan, SEEN, np.nan], [np.nan] * 3, [1, np.nan, np.nan]],
        np.where(np.eye(50), np.arange(50) % 21 - 10, np.nan),
    ],
)
def test_tiny_and_degenerate_data(matrix):
    model = Factor().fit(feedback(matrix))
    scale, values = model.data.scale, predicted(model)
    margin = (scale.high - scale.low) / 2
    assert scale.low - margin <= values.min() <= values.max() <= scale.high + margin
    assert np.isfinite(model.scores(model.data.profiles).dense).all()
    assert np.isfinite(model.similar_items(0)).all()


def test_learned_state_answers_without_the_ratings(fitted):
    loaded = fitted.with_data(fitted.data.without_histories())
    profiles = fitted.data.profiles
    np.testing.assert_array_equal(predicted(loaded, profiles), predicted(fitted))
    np.testing.assert_array_equal(loaded.scores(profiles).dense, fitted.scores(profiles).dense)
    assert loaded.choices() == fitted.choices()


@pytest.mark.parametrize("kind", ["counts", "events"])
def test_refuses_data_without_ratings(kind):
    with pytest.raises(CorateError, match="als, ease"):
        Factor().fit(feedback([[1, 1]], kind))


@pytest.mark.skipif("CORATE_DATA" not in os.environ, reason="CORATE_DATA does not name a folder of real data")
@pytest.mark.parametrize(
    ("name", "most"), [("ml-100k", 0.88), ("ml-latest-small", 0.812), ("movietweetings-100k", 1.495)]
)
def test_accuracy_on_real_data(name, most):
    train, test = (pl.read_csv(Path(os.environ["CORATE_DATA"], name, part)) for part in ("train.csv", "test.csv"))
    users, items = ({key: at for at, key in enumerate(train[side].unique().sort())} for side in ("user", "item"))

    def numbers(frame):
        sides = ("user", users, len(users)), ("item", items, -1)
        return [frame[side].replace_strict(ids, default=new).to_numpy().astype(np.int32) for side, ids, new in sides]

    matrix = csr_array((train["rating"].to_numpy(), numbers(train)), shape=(len(users) + 1, len(items)))
    rows = Rows.of(matrix.indptr, matrix.indices, matrix.data, len(items))
    scale = Scale.measure("ratings", rows.values)
    model = Factor().fit(Interactions(rows.slice(0, len(users)), scale))
    values = model.estimates(Profiles(rows, np.full(rows.height, -1, np.int32)), *numbers(test)).values
    assert np.sqrt(np.mean((values.clip(scale.low, scale.high) - test["rating"].to_numpy()) ** 2)) < most


def test_in_a_wide_catalogue_items_with_one_rating_take_little_room(monkeypatch, tmp_path):
    common, rare = np.where(np.isfinite(seen := tastes()[0]), seen, np.nan), 3000
    singles = np.full((len(common), rare), np.nan)
    singles[np.arange(rare) % 60, np.arange(rare)] = np.arange(rare) % 5 + 1
    table = samples.long(np.hstack([common, singles]))
    monkeypatch.setattr("corate.models.factor.model.WIDE_CATALOGUE", 100)
    found = {}
    for fewest in (1, 3):
        monkeypatch.setattr("corate.models.factor.model.FEWEST_FOR_A_SLOT", fewest)
        corate.fit(table, "factor:neighbor_weight=1").save(path := tmp_path / f"{fewest}.corate")
        rec = corate.load(path)
        estimates = rec.predict_pairs(samples.every_pair(common))["predicted"].to_numpy().reshape(common.shape)
        found[fewest] = path.stat().st_size, estimates
        best = rec.recommend(user=0, n=1)
        assert rec.explain(0, best["item"][0])["contribution"].sum() == pytest.approx(best["score"][0], abs=1e-4)
        assert len(rec.similar(0)) == 10 and len(rec.vectors()) == len(rec.ratings.items)
    assert found[1][0] - found[3][0] > 900 * rare
    np.testing.assert_allclose(found[3][1][60:], found[1][1][60:], atol=1e-5)  # users without a rare item
