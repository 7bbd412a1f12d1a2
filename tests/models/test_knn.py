import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import get_args

import numpy as np
import oracle
import polars as pl
import pytest
import samples

import corate
from corate.kernels.neighbourhood.neighbours import Comparer
from corate.models.neighbours.comparison import SIMILARITIES, WEIGHTINGS
from corate.models.neighbours.predictors import PredictorName
from corate.models.neighbours.similarity_cache import SimilarityCache
from corate.models.neighbours.sweeps import estimate_together, learn_together
from corate.models.spec import expand
from corate.recommender import pipeline_of
from corate.recommender.answers.predict import numbered_pairs

RATINGS = samples.matrix(18, 14, 0.45)
PAIRS = samples.every_pair(RATINGS)


@cache
def data():
    return corate.read(samples.long(RATINGS))


def oriented(matrix, axis):
    return matrix if axis == "user" else matrix.T


def predictions(rec, ratings=RATINGS):
    return rec.predict_pairs(samples.every_pair(ratings))["predicted"].to_numpy().reshape(ratings.shape)


@pytest.mark.parametrize("axis", ["item", "user"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_every_weighting_and_predictor_equals_the_oracle(similarity, axis):
    rows, expected = oriented(RATINGS, axis), oriented(oracle.baseline(RATINGS), axis)
    plain = oracle.similarities(rows, similarity, expected)
    for weighting in WEIGHTINGS:
        similar = plain * oracle.weights(rows, weighting, threshold=4, shrinkage=3)
        for predictor in get_args(PredictorName):
            for k, neighborhood in [("all", "rated"), (3, "rated"), (4, "fixed")]:
                settings = {"weighting": weighting, "predictor": predictor, "k": k, "neighborhood": neighborhood}
                model = corate.KNN(axis=axis, similarity=similarity, threshold=4, shrinkage=3, **settings)
                fixed = neighborhood == "fixed"
                right, doubtful = oracle.estimates(rows, similar, predictor, None if k == "all" else k, fixed, expected)
                found = oriented(predictions(corate.fit(data(), model, lazy=True)), axis)
                assert doubtful.mean() < 0.05
                np.testing.assert_allclose(found[~doubtful], right[~doubtful], atol=2e-4, err_msg=str(model))


@pytest.mark.parametrize("scan", ["panel", "scatter", "both"])
@pytest.mark.parametrize("step", [0.5, None])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_each_scan_finds_the_oracles_neighbours(similarity, step, scan, monkeypatch):
    ratings = samples.matrix(40, 75, 0.2, seed=1, step=step) - 3  # zeros and negative values too
    monkeypatch.setattr(Comparer, "_best_head", lambda *_: {"panel": 75, "scatter": 0, "both": 32}[scan])
    plain = oracle.similarities(ratings.T, similarity, oracle.baseline(ratings).T)
    read = corate.read(samples.long(ratings), zero="rating", kind="ratings")
    for weighting, least in [("none", 1), ("dice", 2)]:
        similar = plain * oracle.weights(ratings.T, weighting) * (oracle.overlaps(ratings.T) >= least)
        model = corate.KNN(similarity=similarity, weighting=weighting, min_overlap=least, keep=6)
        found = corate.fit(read, model).fitted.neighbours.to_dense()
        np.testing.assert_allclose(np.sort(found), np.sort(oracle.nearest(similar, 6)), atol=2e-5)
        np.testing.assert_allclose(found[found > 0], similar[found > 0], atol=2e-5)


@pytest.mark.parametrize("axis", ["item", "user"])
def test_lists_sum_similarity_times_preference(axis):
    similar = oracle.similarities(oriented(RATINGS, axis), "full-cosine")
    kept, taste = oracle.nearest(similar, 5), np.nan_to_num((RATINGS - 2.5) / 2.5)
    right = taste @ kept if axis == "item" else (kept * (taste @ taste.T > -1e-5)) @ taste
    rec = corate.fit(
        corate.read(data(), like=4), corate.KNN(axis=axis, similarity="full-cosine", weighting="none", keep=5)
    )
    found = rec.recommend_all(n=100)
    assert len(found) == np.isnan(RATINGS).sum()
    np.testing.assert_allclose(found["score"], right[found["user"], found["item"]], atol=1e-5)


@pytest.mark.parametrize("settings", ["k=3", "k=all,predictor=zscore", "k=all,predictor=mean", "axis=user,k=4"])
def test_rank_by_rating_orders_by_the_estimate(settings):
    found = corate.fit(data(), f"knn:rank_by=rating,{settings}").recommend_all(n=100, predicted=True)
    found = found.filter(source="model")
    assert len(found) > 50
    np.testing.assert_allclose(found["score"].clip(1, 5), found["predicted"], atol=1e-4)


def test_a_sweep_equals_its_settings_one_by_one():
    spec = "knn:axis=user/item,similarity=msd/pearson/jaccard/adjusted-cosine,weighting=none/dice,k=2/5"
    models = expand(f"{spec},predictor=mean/baseline,neighborhood=rated/fixed")
    fitted = [model.fit(data().feedback) for model in models]
    pipeline = pipeline_of(corate.fit(data(), "popular"))
    pairs = numbered_pairs(pipeline, PAIRS["user"], pipeline.items.find_all(PAIRS["item"])).known
    together = dict(estimate_together(fitted, *pairs))
    assert len(together) == 128
    for each in fitted:
        np.testing.assert_allclose(together[each].values, each.estimates(*pairs).values, atol=1e-5)


def test_neighbours_found_together_equal_those_found_alone():
    models = expand("knn:similarity=msd/pearson/jaccard/adjusted-cosine,weighting=none/dice,keep=4")
    batches = list(learn_together([model.fit(data().feedback) for model in models]))
    assert sorted(map(len, batches)) == [2, 6]
    for each in max(batches, key=len):
        alone = each.model.fit(data().feedback).neighbours
        assert each.state.neighbours.is_known
        np.testing.assert_allclose(each.neighbours.to_dense(), alone.to_dense(), atol=1e-6)


@pytest.fixture(params=[0, 5, 1000], ids="room for {}".format)
def any_room(request, monkeypatch):
    """Remember the similarities of no item, some or all."""
    for name in ("_ROOM_FOR_ESTIMATES", "_ROOM_FOR_SCORES"):
        monkeypatch.setattr(f"corate.models.neighbours.neighbourhood.{name}", (request.param, 1 << 20))


@pytest.mark.usefixtures("any_room")
@pytest.mark.parametrize(
    "spec",
    [
        "knn:k=3",
        "knn:k=3,axis=user",
        "knn:k=4,neighborhood=fixed",
        "knn:k=3,similarity=adjusted-cosine",
        "textbook",
        "svd:rank=4",
    ],
)
def test_one_prediction_equals_the_same_among_many(spec):
    right, rec = predictions(corate.fit(data(), spec)), corate.fit(data(), spec)
    singly = [rec.predict(user=user, item=item) for user, item in PAIRS.rows()]
    np.testing.assert_allclose(singly, right.ravel(), atol=1e-5)
    np.testing.assert_allclose(predictions(rec), right, atol=1e-5)


def test_threads_that_remember_at_once_all_get_whole_rows():
    similar = np.random.default_rng(0).random((200, 200), np.float32)
    remembered, everyone_began = SimilarityCache(np.arange(200), 150, 1 << 20), threading.Barrier(4)

    def ask(first):
        began = []

        def rows(items):
            if not began:
                began.append(everyone_began.wait(60))
            return similar[items]

        items = np.arange(first, 200, 2, dtype=np.int32)
        slots = remembered.slots(items, rows)
        assert ((slots >= 0) == (items >= 50)).all()
        return remembered.cells(slots[slots >= 0], np.arange(200)), similar[items[slots >= 0]]

    with ThreadPoolExecutor(4) as pool:
        for found, right in pool.map(ask, range(4)):
            np.testing.assert_array_equal(found, right)


@pytest.mark.parametrize("n", [2, 3, 4, 100])
def test_similar_items_do_not_depend_on_how_many_are_kept(n):
    right = np.sort(oracle.similarities(RATINGS.T, "jaccard")[0, 1:])[::-1][:n]
    learned, lazy = (
        corate.fit(data(), "knn:similarity=jaccard,weighting=none,keep=3", lazy=lazy).similar(0, n)
        for lazy in (False, True)
    )
    assert learned["item"].equals(lazy["item"])
    np.testing.assert_allclose(learned["similarity"], right[right > 0], atol=1e-6)


@pytest.mark.parametrize("axis", ["item", "user"])
@pytest.mark.parametrize("similarity", ["cosine", "msd", "pearson", "pearson-baseline"])
@pytest.mark.parametrize(
    ("predictor", "peer"),
    [("weighted", "KNNBasic"), ("centered", "KNNWithMeans"), ("zscore", "KNNWithZScore"), ("baseline", "KNNBaseline")],
)
def test_agrees_with_surprise(axis, similarity, predictor, peer):
    surprise = pytest.importorskip("surprise", reason="needs scikit-surprise, from the check extra")
    ratings = samples.matrix(30, 25, 0.4, seed=2, step=1)
    table = samples.long(ratings)
    train = surprise.Dataset.load_from_df(table.to_pandas(), surprise.Reader(rating_scale=(1, 5))).build_full_trainset()
    options = {"name": similarity.replace("-", "_"), "user_based": axis == "user"}
    theirs = getattr(surprise, peer)(k=1000, sim_options=options, verbose=False).fit(train)
    weighting = "shrink" if similarity == "pearson-baseline" else "none"
    ours = corate.fit(
        table, corate.KNN(axis=axis, similarity=similarity, weighting=weighting, predictor=predictor, k="all")
    )
    unrated = np.isnan(ratings)
    right = [theirs.predict(user, item).est for user, item in np.argwhere(unrated)]
    np.testing.assert_allclose(predictions(ours, ratings)[unrated], right, atol=1e-4)


def weighted_over_all(similar):
    return oracle.estimates(RATINGS.T, similar, "weighted", None, False, RATINGS.T)[0].T


@pytest.mark.usefixtures("any_room")
@pytest.mark.parametrize("similarity", ["cosine", "pearson", "euclidean"])
def test_textbook_equals_the_oracle(similarity):
    similar, shared = oracle.similarities(RATINGS.T, similarity), oracle.overlaps(RATINGS.T)
    similar = similar if similarity == "euclidean" else (0.5 + 0.5 * similar).round(12)
    similar = np.where(shared < 3, 1, similar) if similarity == "pearson" else similar
    similar = similar * (shared > 0) * (1 - np.eye(len(similar)))
    rec = corate.fit(data(), corate.Textbook(similarity=similarity))
    np.testing.assert_allclose(predictions(rec), weighted_over_all(similar), atol=1e-4)
    lists = rec.recommend_all(n=100, include_seen=True).filter(source="model")
    assert len(lists) > 200
    np.testing.assert_allclose(lists["score"], weighted_over_all(similar)[lists["user"], lists["item"]], atol=1e-4)


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "euclidean"])
@pytest.mark.parametrize("size", [{"rank": 4}, {"energy": 0.8}, {}])
def test_svd_equals_the_oracle(similarity, size):
    _, strengths, across = np.linalg.svd(np.nan_to_num(RATINGS), full_matrices=False)
    rank = size.get("rank") or 1 + np.argmax(np.cumsum(strengths**2) >= size.get("energy", 0.9) * np.nansum(RATINGS**2))
    points = across[:rank].T
    points = points * np.sign(points[abs(points).argmax(axis=0), np.arange(rank)])
    similar = oracle.similarities(points, similarity)
    similar = (similar if similarity == "euclidean" else 0.5 + 0.5 * similar) * (1 - np.eye(len(similar)))
    rec = corate.fit(data(), corate.SVD(similarity=similarity, **size))
    assert rec.fitted.choices() == {"rank": rank}
    np.testing.assert_allclose(predictions(rec), weighted_over_all(similar), atol=1e-4)
    lists = rec.recommend_all(n=100, include_seen=True).filter(source="model")
    np.testing.assert_allclose(lists["score"], weighted_over_all(similar)[lists["user"], lists["item"]], atol=1e-4)


@pytest.mark.parametrize("shape", [(900, 700), (700, 900)])
@pytest.mark.parametrize("size", [{"rank": 8}, {"energy": 0.4}, {"energy": 0.9}])
def test_iterative_svd_equals_the_full_decomposition(shape, size, monkeypatch):
    read = corate.read(samples.long(samples.matrix(*shape, 0.2)))
    whole = corate.fit(read, corate.SVD(**size)).fitted.state.vectors
    monkeypatch.setattr("corate.models.neighbours.lanczos._SMALL_SIDE", 10)
    np.testing.assert_allclose(corate.fit(read, corate.SVD(**size)).fitted.state.vectors, whole, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
def test_iterative_svd_of_data_with_fewer_directions_than_asked(unit, monkeypatch):
    ratings = np.tile(samples.matrix(5, 400, 0.5), (100, 1)) * unit
    monkeypatch.setattr("corate.models.neighbours.lanczos._SMALL_SIDE", 10)
    data = corate.read(samples.long(ratings), kind="ratings")
    vectors = corate.fit(data, "svd:rank=20").fitted.state.vectors
    across = np.linalg.svd(data.feedback.by_user.to_dense().astype(np.float64))[2][:5]
    np.testing.assert_allclose(abs(across @ vectors), np.eye(5), atol=1e-4)


def test_baseline_equals_the_oracle():
    np.testing.assert_allclose(predictions(corate.fit(data(), "baseline")), oracle.baseline(RATINGS).clip(1, 5))


def test_popular_counts_likes():
    found = corate.fit(corate.read(data(), like=4), "popular").recommend(user=0, n=100, include_seen=True)
    likes = (RATINGS >= 4).sum(axis=0)
    assert found["item"].to_list() == np.argsort(-likes, kind="stable").tolist()
    assert found["score"].to_list() == sorted(likes, reverse=True)


@pytest.mark.parametrize("values", ["auto", "tfidf", "bm25"])
def test_counts_are_weighted_as_stated(values):
    counts = np.rint(np.exp(RATINGS * 2)).T
    lengths, known = np.sum(~np.isnan(counts), axis=1, keepdims=True), np.sum(~np.isnan(counts), axis=0)
    idf = np.log(1 + len(counts) / known)
    weighted = {
        "auto": np.log2(1 + counts),
        "tfidf": np.sqrt(counts) * idf,
        "bm25": idf * counts * 2.2 / (counts + 1.2 * (0.25 + 0.75 * lengths / lengths.mean())),
    }[values]
    rec = corate.fit(corate.read(samples.long(counts.T), kind="counts"), corate.KNN(weighting="none", values=values))
    np.testing.assert_allclose(
        rec.fitted.neighbours.to_dense(), oracle.similarities(weighted, "full-cosine"), atol=1e-5
    )


@pytest.mark.parametrize(("similarity", "right"), [("pearson", 1.0), ("centered-cosine", 0.7365)])
def test_pearson_centres_on_the_shared_columns_only(similarity, right):
    table = samples.frame({"a": {"p": 1, "q": 2, "r": 3, "s": 5}, "b": {"p": 2, "q": 4, "r": 6}})
    found = corate.fit(table, f"knn:axis=user,similarity={similarity},weighting=none").similar(user="a")
    assert found["similarity"].to_list() == pytest.approx([right], abs=1e-4)


@pytest.mark.parametrize("spec", ["knn", "knn:axis=user"])
def test_one_opposite_rating_does_not_make_perfect_neighbours(spec):
    found = corate.fit(samples.frame({"a": {"x": 1}, "b": {"x": 5}}), spec).similar(user="a")
    assert found["similarity"].sum() < 0.1


def test_constant_rows_have_no_correlation_on_any_scale():
    table = samples.frame({"a": dict.fromkeys("pqr", 0.7), "b": {"p": 0.1, "q": 0.3, "r": 0.9}})
    for similarity in ("pearson", "centered-cosine"):
        assert corate.fit(table, f"knn:axis=user,similarity={similarity}").similar(user="a").is_empty()


def test_axis_auto_takes_the_smaller_side():
    assert corate.fit(data(), "knn:axis=auto").fitted.choices()["axis"] == "item"
    assert corate.fit(samples.long(RATINGS.T), "knn:axis=auto").fitted.choices()["axis"] == "user"


def test_a_fallback_is_named():
    table = samples.frame({"a": {"x": 5, "y": 3}, "b": {"z": 1, "w": 2}})
    pairs = pl.DataFrame({"user": ["a", "a", "new", "a"], "item": ["y", "z", "x", "new"]})
    found = corate.fit(table, "knn:predictor=centered").predict_pairs(pairs)
    assert found["source"].to_list() == ["model", "item-mean", "baseline", "baseline"]
    assert found["predicted"][1] == 1


def test_a_very_long_history_counts_only_with_its_most_rated_items(caplog):
    ratings = samples.matrix(40, 30, 0.1)
    ratings[0] = np.arange(30) % 5 + 1
    longest = int((~np.isnan(ratings[1:])).sum(axis=1).max())
    cut = ratings.copy()
    cut[0, np.argsort(-(~np.isnan(ratings)).sum(axis=0), kind="stable")[longest:]] = np.nan
    found = corate.fit(samples.long(ratings), corate.KNN(weighting="none", longest_history=longest)).fitted
    expected = oracle.similarities(cut.T, "full-cosine")
    np.testing.assert_allclose(found.neighbours.to_dense(), expected, atol=1e-5)
    np.testing.assert_allclose(found.similar_items(3), expected[3], atol=1e-5)
    assert "of 1 user. longest_history=all" in caplog.text
