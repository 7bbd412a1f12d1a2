import polars as pl
import pytest

import corate

# MAE without and with dice, from a dense NumPy computation on another random split of MovieLens-100K.
CUTS = [("fixed", 10), ("fixed", 20), ("fixed", 50), ("rated", 10), ("rated", 50)]
DENSE = {
    "euclidean": [(0.862, 0.838), (0.866, 0.810), (0.871, 0.774), (0.798, 0.748), (0.769, 0.741)],
    "pearson": [(0.863, 0.804), (0.868, 0.776), (0.864, 0.753), (0.765, 0.737), (0.743, 0.732)],
    "adjusted-cosine": [(0.863, 0.832), (0.867, 0.801), (0.869, 0.767), (0.775, 0.747), (0.751, 0.739)],
    "tanimoto": [(0.863, 0.810), (0.870, 0.780), (0.859, 0.754), (0.770, 0.746), (0.751, 0.740)],
}


def test_each_row_is_the_error_of_its_own_model(table):
    train, test = table.gather_every(2), table.gather_every(2, 1)
    found = corate.study(train, test=test)
    assert found.columns == ["similarity", "weighting", "neighborhood", "k", "mae", "rmse"]
    assert len(found) == found.n_unique(found.columns[:4]) == 4 * 3 * 2 * 11
    assert found["k"].unique().sort().to_list() == [5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
    for row in found.filter(k=5).to_dicts() + found.gather_every(23).to_dicts():
        mae, rmse = row.pop("mae"), row.pop("rmse")
        recommender = corate.fit(train, corate.KNN(axis="user", predictor="centered", **row), lazy=True)
        errors = recommender.predict_pairs(test)["predicted"] - test["rating"]
        assert (mae, rmse) == pytest.approx((errors.abs().mean(), (errors**2).mean() ** 0.5), abs=1e-6)


def test_the_study_needs_ratings(table):
    with pytest.raises(corate.CorateError, match="holds events"):
        corate.study(table.drop("rating"))


def test_movielens_agrees_with_a_dense_computation(real_data):
    found = corate.study(real_data / "ml-100k" / "u.data").filter(pl.col("weighting") != "product")
    for similarity, expected in DENSE.items():
        for (neighborhood, k), errors in zip(CUTS, expected, strict=True):
            own = found.filter(similarity=similarity, neighborhood=neighborhood, k=k)["mae"]
            assert own.to_list() == pytest.approx(errors, abs=0.01)
