"""The peers' sides. Each imports its own library."""

import os
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import scorer
from benchmarks.data import Data, Part, Values
from benchmarks.measure import Timer

ENVIRONMENT = "peers"
_SCRIPTS = Path(__file__).with_name("scripts")
_TUNED = {"alpha", "factors", "k", "penalty", "regularization", "shrink"}


def _threads() -> int:
    return len(os.sched_getaffinity(0))


def _one_blas_thread() -> Any:
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def similaripy_cosine(data: Data, timed: Timer, layout: str, **options: Any) -> np.ndarray:
    import similaripy

    matrix = data.matrix().asformat(layout)
    # It counts an item among its own neighbours.
    found = timed(lambda: similaripy.cosine(matrix.T, matrix, k=101, verbose=False, format_output="csr", **options))
    return scorer.neighbour_totals(found)


def _list_inputs(data: Data) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Return half-star ratings as preferences from −0.64 to 1, and the neighbours that corate's side has left."""
    preferences = data.matrix()
    preferences.data = (preferences.data - 2.25) / 2.75
    return preferences, sparse.load_npz(data.folder / "neighbours.npz").sorted_indices()


def similaripy_lists(data: Data, timed: Timer, **options: Any) -> np.ndarray:
    import similaripy

    seen, neighbours = _list_inputs(data)
    best = timed(lambda: similaripy.dot_product(seen, neighbours, k=10, filter_cols=seen, verbose=False, **options))
    return scorer.score_totals(best.row, best.data, seen.shape[0])


def _implicit_knn(neighbours: sparse.csr_matrix) -> Any:
    from implicit.nearest_neighbours import ItemItemRecommender

    model = ItemItemRecommender(K=100)
    model.__setstate__({"similarity": neighbours.astype(np.float64)})
    return model


def implicit_lists(data: Data, timed: Timer) -> np.ndarray:
    """It loops over the users with no shared work, so time every 20th and scale up."""
    preferences, neighbours = _list_inputs(data)
    model, some = _implicit_knn(neighbours), preferences[::20].astype(np.float64)
    _, scores = timed(lambda: model.recommend(np.arange(some.shape[0]), some), calls=1 / 20)
    return np.maximum(scores, 0).sum(axis=1)


def implicit_call(data: Data, timed: Timer, model: str) -> None:
    """Time `recommend` for one user at a time. Its cost does not depend on how well the factors are trained."""
    import similaripy
    from implicit.cpu.als import AlternatingLeastSquares

    ones, users = data.matrix(values="ones"), data.some_users(300)
    with _one_blas_thread():
        if model == "kNN":
            fitted = _implicit_knn(similaripy.cosine(ones.T.tocsr(), ones, k=100, verbose=False, format_output="csr"))
            ones = ones.astype(np.float64)
        else:
            fitted = AlternatingLeastSquares(factors=64, iterations=1, random_state=1)
            fitted.fit(ones, show_progress=False)
        lists = timed(lambda: [fitted.recommend(user, ones[user])[0] for user in users], calls=len(users))
    scorer.require_lists(ones, users, np.array(lists))


def implicit_als(data: Data, timed: Timer, values: Values, **settings: Any) -> float:
    from implicit.cpu.als import AlternatingLeastSquares

    train = data.matrix("train", values)

    def fit() -> Any:
        model = AlternatingLeastSquares(random_state=1, **settings)
        model.fit(train, show_progress=False)
        return model

    with _one_blas_thread():
        model = timed(fit)
    return scorer.ndcg_of_scores(data, lambda users: model.user_factors[users] @ model.item_factors.T)


def irspack_als(data: Data, timed: Timer, alpha: float, regularization: float, iterations: int) -> float:
    """Fit 64 factors to the loss that implicit has with the same settings."""
    from irspack import IALSRecommender

    train = data.matrix("train", "ones") * (alpha - 1)
    settings = {"alpha0": 1, "reg": regularization, "nu": 0, "loss_type": "ORIGINAL", "train_epochs": iterations}
    with _one_blas_thread():
        model = timed(lambda: IALSRecommender(train, n_components=64, n_threads=_threads(), **settings).learn())
    return scorer.ndcg_of_scores(data, model.get_score)


def _ndcg_of_weights(data: Data, values: Values, learn: Callable[[sparse.csr_matrix], Any]) -> float:
    """Learn item-to-item weights without the empty columns, which slow EASE down and which similaripy rejects."""
    train = data.matrix("train", values)
    used = train.getnnz(0) > 0
    inputs = train[:, used]
    weights = learn(inputs)

    def scores(users: np.ndarray) -> np.ndarray:
        found, sums = np.zeros((len(users), len(used)), np.float32), inputs[users] @ weights
        found[:, used] = sums.toarray() if sparse.issparse(sums) else sums
        return found

    return scorer.ndcg_of_scores(data, scores)


def irspack_ease(data: Data, timed: Timer, values: Values, penalty: float) -> float:
    from irspack import DenseSLIMRecommender

    def learn(inputs: sparse.csr_matrix) -> np.ndarray:
        return np.ascontiguousarray(timed(lambda: DenseSLIMRecommender(inputs, reg=penalty).learn()).W)

    return _ndcg_of_weights(data, values, learn)


def similaripy_knn(data: Data, timed: Timer, values: Values, of_target: bool, **settings: Any) -> float:
    """Sum the cosines to the neighbours of each candidate (`of_target`) or of each item in the history."""
    import similaripy

    def learn(inputs: sparse.csr_matrix) -> sparse.csr_matrix:
        near = similaripy.cosine(inputs.T.tocsr(), inputs, verbose=False, format_output="csr", **settings)
        return near.T.tocsr() if of_target else near

    return _ndcg_of_weights(data, values, learn)


def most_liked(data: Data, timed: Timer) -> float:
    likes = data.matrix("train", "likes").getnnz(0)
    return scorer.ndcg_of_scores(data, lambda users: np.tile(likes, (len(users), 1)))


def scipy_svds(data: Data, timed: Timer, solver: str) -> np.ndarray:
    from scipy.sparse.linalg import svds

    matrix = data.matrix()
    options = {"maxiter": 1000} if solver == "propack" else {}
    return np.sort(timed(lambda: svds(matrix, 50, solver=solver, return_singular_vectors="vh", rng=1, **options))[1])


def _surprise_data(data: Data, part: Part) -> Any:
    import pandas as pd
    from surprise import Dataset, Reader

    table = pd.DataFrame(data.columns(part)).astype({"rating": float})
    return Dataset.load_from_df(table, Reader(rating_scale=(table["rating"].min(), table["rating"].max())))


def surprise_predict(data: Data, timed: Timer, algorithm: str, **settings: Any) -> float:
    import surprise

    train = _surprise_data(data, "train").build_full_trainset()
    test = list(zip(*(column.tolist() for column in data.columns("test").values()), strict=True))
    found = timed(lambda: getattr(surprise, algorithm)(**settings).fit(train).test(test))
    return scorer.rmse(data, [prediction.est for prediction in found])


def surprise_two_settings(data: Data, timed: Timer) -> float:
    """Fit and test user kNN with Pearson and with MSD. Return Pearson's MAE."""
    from surprise import KNNWithMeans, accuracy
    from surprise.model_selection import train_test_split

    train, test = train_test_split(_surprise_data(data, "all"), 0.2, random_state=1)
    models = [KNNWithMeans(k=50, sim_options={"name": name}, verbose=False) for name in ("pearson", "msd")]
    return timed(lambda: [accuracy.mae(model.fit(train).test(test), verbose=False) for model in models])[0]


def myfm_predict(data: Data, timed: Timer) -> float:
    """Bayesian SVD++ on both sides, at rank 10 with 200 draws. The time is the fit's."""
    from myfm import MyFMRegressor, RelationBlock

    ones, train, test = data.matrix("train", "ones"), data.columns("train"), data.columns("test")
    features = {
        side: sparse.hstack(
            [sparse.identity(rows.shape[0]), sparse.diags(rows.getnnz(1).clip(1) ** -0.5) @ rows], "csr"
        )
        for side, rows in {"user": ones, "item": ones.T.tocsr()}.items()
    }
    known, wanted = ([RelationBlock(part[side], features[side]) for side in features] for part in (train, test))
    settings = {"n_iter": 200, "n_kept_samples": 195, "group_shapes": [*ones.shape, *ones.shape[::-1]]}
    model = timed(lambda: MyFMRegressor(rank=10).fit(None, train["rating"], X_rel=known, **settings))
    return scorer.rmse(data, model.predict(None, wanted).clip(train["rating"].min(), train["rating"].max()))


def script_for_everyone(data: Data, timed: Timer) -> np.ndarray:
    timed.process(_SCRIPTS / "pandas_similaripy.py", data.csv, output := data.folder / "lists.csv")
    return scorer.totals_in_file(output)


def script_for_one(data: Data, timed: Timer) -> None:
    timed.process(_SCRIPTS / "surprise_list.py", data.csv, 1, output := data.folder / "lists.csv")
    scorer.require_list_in_file(data, 1, output)


def climb(data: Data, timed: Timer, side: Callable[..., float], start: dict[str, Any]) -> tuple[float, dict[str, Any]]:
    """Halve or double one number at a time, for as long as nDCG@10 on the test set gains 0.0005."""
    tried = cache(lambda **settings: side(data, Timer(1), **settings))
    best, before = start, None
    while best != before:
        before = best
        for name, factor in product([name for name in start if name in _TUNED], (2, 0.5)):
            changed = best | {name: type(best[name])(best[name] * factor)}
            if tried(**changed) > tried(**best) + 0.0005:
                best = changed
    return tried(**best), best
