"""The value of hits, variants and a user's own model, against figures worked out by hand."""

import polars as pl
import pytest

import corate
from corate import CorateError, demo

GOODS = pl.DataFrame({"item": [*"abcd"], "title": [*"ABCD"], "price": [1, 2, 30, 4]})
# By users, the order is a, b, c, d. The tested users, x and y, have only d.
TRAIN = [(f"u{user}", item) for user in range(5) for item in "abc"[: 3 - user // 2]] + [("x", "d"), ("y", "d")]
TEST = [("x", "a"), ("x", "c"), ("y", "a"), ("y", "b")]


def test_weighing_trades_hits_for_their_value():
    plain = corate.evaluate(TRAIN, "popular", items=GOODS, test=TEST, n=1, value="price")
    assert plain["precision", "value"].row(0) == (1, 1)
    weighed = corate.evaluate(TRAIN, "popular", items=GOODS, test=TEST, n=1, weigh="price")
    assert weighed["precision", "value"].row(0) == (0.5, 15)
    assert "value" not in corate.evaluate(TRAIN, "popular", items=GOODS, test=TEST)


def test_another_size_of_a_wanted_item_is_a_hit():
    sized = pl.concat(GOODS.with_columns(item=pl.col("item") + size, Handle="item") for size in "SL")
    train = [(user, item + "SL"[place % 2]) for place, (user, item) in enumerate(TRAIN)]
    lists = pl.DataFrame({"user": ["x", "x", "y"], "item": ["aS", "aL", "bS"]})
    test = [(user, item + "L") for user, item in TEST]
    found = corate.evaluate(train, "popular", items=sized, test=test, n=2, lists=lists)
    assert found["precision"].to_list() == [0.75, 0.5]


class BestSellers:
    def fit(self, events):
        self.best = events["item"].value_counts().sort(["count", "item"], descending=[True, False])["item"].to_list()

    def recommend(self, user, n):
        return self.best[:n]


class AsTable(BestSellers):
    name = "a table"

    def recommend(self, users, n):
        return pl.DataFrame([(user, item) for user in users for item in self.best[:n]], ["user", "item"], orient="row")


class AsPairs(BestSellers):
    def recommend(self, users, n):
        return {user: [(item, 1.0) for item in self.best[:n]] for user in users}


def test_a_users_own_model_is_judged_beside_corates(tmp_path):
    models = ["popular", BestSellers(), AsTable(), AsPairs()]
    found = corate.evaluate(TRAIN, models, items=GOODS, test=TEST, n=2, value="price", report=tmp_path / "out.html")
    assert found["model"].to_list() == ["popular", "BestSellers", "a table", "AsPairs"]
    assert found["precision", "value", "ndcg_gap"].rows() == [(0.75, 2, 0)] * 4
    assert found["fit_seconds"].count() == 4
    assert "from outside corate" in (tmp_path / "out.html").read_text()


def test_an_own_model_is_fitted_on_each_folds_training_rows_alone():
    sizes = []

    class Counting(BestSellers):
        def fit(self, events):
            sizes.append(len(events))
            super().fit(events)

    log = [(user, (user + step) % 9) for user in range(30) for step in range(4)]
    assert corate.evaluate(log, Counting(), folds=3)["model"].to_list() == ["Counting"]
    assert len(sizes) == 3 and sum(sizes) == 2 * len(log)


@pytest.mark.parametrize(
    ("models", "cause"), [([BestSellers(), BestSellers()], "attribute `name`"), (BestSellers, "not its class")]
)
def test_a_mistake_in_own_models_is_named(models, cause):
    with pytest.raises(CorateError, match=cause):
        corate.evaluate(TRAIN, models, test=TEST)


def test_a_replay_values_its_hits():
    events, products = demo.shop_tables()
    events, products = events.filter(pl.col("user") <= 20), products.with_columns(flat=2)
    options = {"items": products, "split": "replay", "holdout": 0.03, "n": 5}
    plain = corate.evaluate(events, "repeat", value="flat", **options)
    assert plain["value"][0] == pytest.approx(2 * 5 * plain["precision"][0])
    assert corate.evaluate(events, "repeat", weigh="price:4", **options)["ndcg"][0] < plain["ndcg"][0]
