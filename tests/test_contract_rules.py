"""What every model promises of a shop's rules, each against the same done by hand on a whole list."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest
from test_contract_events import ALL, EVENTS, FACTS, PRODUCTS, SPECS, fitted, had

import corate
from corate import CorateError

LAST_DAY = EVENTS["time"].max().date()


@pytest.fixture(params=SPECS)
def rec(request):
    return fitted(request.param)


def items(found):
    return found["item"].to_list()


@pytest.fixture(scope="module")
def offers():
    """Item 101 + k has an offer that ends k − 10 days after the log's last day."""
    ends = [LAST_DAY + timedelta(item - 111) for item in PRODUCTS["item"]]
    exact = [datetime(day.year, day.month, day.day, 1) for day in ends]
    return corate.fit(EVENTS, "popular", items=PRODUCTS.with_columns(ends=pl.Series(ends), closes=pl.Series(exact)))


@pytest.mark.parametrize(
    ("where", "time", "first", "last"),
    [
        ("ends>=now", None, 111, 999),
        ("ends>now", None, 112, 999),
        ("ends=today", None, 111, 111),
        ("closes>=now", None, 112, 999),
        ("closes>=today", None, 111, 999),
        (["ends>=-7d", "ends<=now + 1w"], None, 104, 118),
        ("closes<+48h", None, 0, 113),
        ("ends>=NOW", LAST_DAY + timedelta(3), 114, 999),
    ],
)
def test_dates_count_from_the_moment_of_the_question(offers, where, time, first, last):
    found = offers.recommend("stranger", ALL, where=where, time=time)
    assert set(found["item"]) == {item for item in FACTS if first <= item <= last}


def test_without_dates_in_the_log_now_is_the_clocks():
    ends = [date.today() + timedelta(days) for days in (-3, 3)]
    goods = pl.DataFrame({"item": ["old", "new"], "title": ["Old", "New"], "ends": ends})
    model = corate.fit([("u", "old"), ("u", "new"), ("v", "old")], "popular", items=goods)
    assert items(model.recommend(rated=[], where="ends>=now")) == ["new"]


@pytest.mark.parametrize(
    "where",
    [
        "brand=Sunvale and price<2",
        "brand=Sunvale AND price < 2",
        "brand=Sunvale && colour=red",
        "brand=Sunvale, price<2",
        "brand=Sunvale|brand=Munch",
        "brand!=Sunvale or category=Fresh",
        "brand=Sunvale or Munch",
        "price<2 and brand=Sunvale",
    ],
)
def test_conditions_that_are_joined_are_refused_with_advice(where):
    with pytest.raises(CorateError, match="Give each by itself"):
        fitted("popular").recommend(1, where=where)


def test_a_value_that_only_looks_joined_is_a_value():
    model = fitted("popular").with_item_changes([{"item": 101, "brand": "Salt and price=2"}])
    assert items(model.recommend(rated=[], where="brand=Salt and price=2")) == [101]
    assert len(model.recommend(rated=[], where="category=Meat and tofu")) == 4
    assert model.recommend(rated=[], where="category=Home and garden > Tools").is_empty()


def test_each_user_has_their_own_exclusions(rec, tmp_path):
    both_weeks = rec.recommend_all(6, exclude=112)
    first, right = both_weeks.filter(pl.col("rank") <= 3), both_weeks.filter(pl.col("rank") > 3)["user", "item"]
    first.write_csv(tmp_path / "sent.csv")
    as_dict = {str(user): [*sent, 112] for user, sent in first.group_by("user").agg("item").rows()} | {"gone": [101]}
    assert rec.recommend_all(3, exclude=as_dict)["user", "item"].equals(right)
    for pairs in (first, tmp_path / "sent.csv"):
        assert rec.recommend_all(3, exclude=112, exclude_pairs=pairs)["user", "item"].equals(right)
    assert items(rec.recommend(7, 3, exclude=112, exclude_pairs=first)) == items(right.filter(user=7))
    some = rec.recommend(users=[9, 2], n=3, exclude=as_dict)
    assert items(some) == items(right.filter(user=9)) + items(right.filter(user=2))


def test_trending_leaves_out_what_the_user_has(rec):
    anyones = items(rec.recommend(n=ALL, mode="trending"))
    own = had(1, "purchase", "return")
    assert items(rec.recommend(1, ALL, mode="trending")) == [item for item in anyones if item not in own]
    assert items(rec.recommend(1, ALL, mode="trending", include_seen=True)) == anyones


def test_rank_is_by_what_comes_next_with_the_sold_out_last(rec):
    candidates = [item for item in FACTS if FACTS[item]["category"] == "Fresh"]
    best, *rest = items(rec.rank(1, candidates, mode="next"))
    assert items(rec.rank(1, candidates)) == [best, *rest]
    found = rec.with_item_changes([{"item": best, "available": False}]).rank(1, [999, *candidates])
    assert items(found) == [*rest, 999, best]
    assert found["rank"].to_list() == list(range(1, len(found) + 1))


def test_auto_ranks_a_weekly_staple_high():
    fresh = [item for item in FACTS if FACTS[item]["category"] == "Fresh"]
    places = [items(fitted("auto").rank(user, fresh)).index(101) for user in range(1, 21)]
    assert sum(place < 2 for place in places) >= 15
