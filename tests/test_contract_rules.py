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


@pytest.mark.parametrize("item", [101, 999], ids=["known", "new"])
def test_rules_follow_later_events(offers, item):
    rules = {"n": ALL + 1, "where": "ends>=now", "weigh": "price", "cap": "brand=99"}
    before = offers.recommend("stranger", **rules)
    three_days_on = EVENTS["time"].max() + timedelta(3)
    later = offers.with_events(pl.DataFrame({"user": [1, 2, 3], "item": item, "time": three_days_on}))
    assert min(items(later.recommend("stranger", **rules))) == 114
    assert item in items(later.recommend("stranger", ALL + 1, weigh="price", cap="brand=99"))
    assert offers.recommend("stranger", **rules).equals(before)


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


@pytest.mark.parametrize("who", [{"user": 4}, {"user": 4, "mode": "again"}, {"user": "stranger"}, {"cart": [129]}])
@pytest.mark.parametrize(("weigh", "power"), [("price", 1), ({"Price": 0.5}, 0.5), (["price:-2", "price"], -1)])
@pytest.mark.parametrize("spec", [spec for spec in SPECS if spec != "baseline"])  # its offset is not weighed
def test_weigh_multiplies_the_scores(spec, who, weigh, power):
    rec = fitted(spec)
    plain = dict(rec.recommend(**who, n=ALL)["item", "score"].rows())
    right = {item: score * FACTS[item]["price"] ** power for item, score in plain.items()}
    found = rec.recommend(**who, n=ALL, weigh=weigh)
    assert dict(found["item", "score"].rows()) == pytest.approx(right, rel=1e-3, abs=1e-5)
    assert found["score"].is_sorted(descending=True)
    assert items(rec.recommend(**who, n=3, offset=2, weigh=weigh)) == items(found)[2:5]


def test_weigh_works_in_batches_ranks_and_similar_items(rec):
    alone = rec.recommend(4, 5, weigh="price", mode="next")
    assert items(rec.recommend_all(5, weigh="price", mode="next").filter(user=4)) == items(alone)
    assert items(rec.rank(4, items(alone)[::-1], weigh="price")) == items(alone)
    right = {item: value * FACTS[item]["price"] for item, value in rec.similar(129, ALL)["item", "similarity"].rows()}
    assert items(rec.similar(129, 4, weigh="price")) == sorted(right, key=right.get, reverse=True)[:4]


def test_a_blank_weight_is_the_median_and_a_loss_comes_last():
    goods = pl.DataFrame({"item": [*"abcde"], "title": [*"ABCDE"], "margin": [-1, 1, None, 3, 5]})
    model = corate.fit([("u", item) for item in "abcde"], "popular", items=goods)
    assert "".join(model.recommend(rated=[], weigh="margin:0.5")["item"]) == "edcba"


def slotted(whole, slots):
    placed = {}
    for row, category in slots.items():
        fitting = [item for item in whole if FACTS[item]["category"] == category and item not in placed.values()]
        if fitting:
            placed[row] = fitting[0]
    rows = [item for item in whole if item not in placed.values()]
    for row, item in placed.items():
        rows.insert(row - 1, item)
    return rows, set(placed.values())


@pytest.mark.parametrize("who", [{"user": 4}, {"user": 4, "mode": "again"}, {"user": "stranger"}])
def test_a_slot_holds_the_best_item_that_meets_its_condition(rec, who):
    slots = {1: "Kitchen", 2: "No such thing", 3: "Fresh", 4: "Fresh", 500: "Dairy"}
    slot = [f"{row}:category={category}" for row, category in reversed(slots.items())]
    right, placed = slotted(items(rec.recommend(**who, n=ALL)), slots)
    found = rec.recommend(**who, n=ALL, slot=slot, why=True)
    assert items(found) == right
    assert set(found.filter(source="slot")["item"]) == placed
    pages = [rec.recommend(**who, n=2, offset=offset, slot=slot) for offset in (0, 2, 4)]
    assert pl.concat(pages)["rank", "item", "source"].equals(found["rank", "item", "source"].head(6))


def test_a_slot_keeps_to_the_filters_and_counts_towards_the_caps(rec):
    lists = rec.recommend_all(6, mode="next", slot="3:category=Fresh", cap="category=1", where="price>2", exclude=102)
    for _, found in lists.group_by("user"):
        facts = [FACTS[item] for item in found["item"]]
        assert found["source"].index_of("slot") == 2
        assert facts[2]["category"] == "Fresh" and facts[2]["price"] > 2 and facts[2]["item"] != 102
        assert len({each["category"] for each in facts}) == 6


def test_a_page_is_its_lists_in_turn_with_no_item_twice(rec):
    rows = [
        {"mode": "again", "n": 3},
        {"mode": "next", "where": "category!=Fresh", "exclude": [112]},
        {"similar": "Spaghetti"},
        {"mode": "trending", "slot": "1:category=Kitchen"},
    ]
    found = rec.page(rows, user=4, n=5, where="price<30", exclude=101, why=True)
    taken = [101, 129]
    taken += items(rec.recommend(4, 3, mode="again", where="price<30", exclude=taken))
    taken += items(rec.recommend(4, 5, mode="next", where=["price<30", "category!=Fresh"], exclude=[*taken, 112]))
    taken += items(rec.similar(129, 5, user=4, where="price<30", exclude=taken))
    taken += items(rec.recommend(4, 5, mode="trending", slot="1:category=Kitchen", where="price<30", exclude=taken))
    assert items(found) == taken[2:]
    assert found["row"].to_list() == [1] * 3 + [2] * 5 + [3] * 5 + [4] * 5
    assert found["rank"].to_list() == [1, 2, 3, *[1, 2, 3, 4, 5] * 3]
    assert items(rec.page([{}, {}], n=2)) == items(rec.recommend("stranger", 4))


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda rec: rec.recommend(1, weigh="brand"), "column of numbers"),
        (lambda rec: rec.recommend(1, weigh="prize"), "Did you mean 'price'"),
        (lambda rec: rec.recommend(1, weigh="price:9"), "from -4 to 4"),
        (lambda rec: rec.recommend(1, slot="brand=Munch"), "ROW:CONDITION"),
        (lambda rec: rec.recommend(1, slot="0:brand=Munch"), "first row is 1"),
        (lambda rec: rec.recommend(1, slot=["2:brand=Munch", "2:price<1"]), "same row"),
        (lambda rec: rec.similar(129, exclude={1: [101]}), "go with recommend"),
        (lambda rec: rec.page([]), "list of 1 to 20"),
        (lambda rec: rec.page([{}, {"mod": "next"}]), "Row 2: .*Did you mean 'mode'"),
        (lambda rec: rec.page([{"user": 1}]), "one person"),
        (lambda rec: rec.page([{"similar": 129, "mode": "next"}]), "mode goes only in a row without similar"),
        (lambda rec: rec.page([{}, {"where": "colour=red"}]), "Row 2: Unknown item column"),
    ],
)
def test_a_mistake_in_a_rule_is_named(ask, cause):
    with pytest.raises(CorateError, match=cause):
        ask(fitted("popular"))
