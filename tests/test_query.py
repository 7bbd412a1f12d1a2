"""Filters, caps, boosts, search, reasons and visits, each against a result worked out by hand."""

import inspect
from collections import Counter
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import samples

import corate
from corate import CorateError
from corate.recommender import pipeline_of

GOODS = pl.DataFrame(
    [
        ("a", "Apple", "2.50", "2024-01-05", "Fruit", "red|sweet"),
        ("b", "Boat", "1,299", "2024-01-05 18:30:00", "Toys", "red"),
        ("c", "Chair", "299", "2023-12-31", "Home, garden", "wood"),
        ("d", "Doll", "10", "2024-02-10", "Toys", "sweet|wood"),
        ("e", "Egg", None, None, None, None),
        ("f", "Fig", "2.5", "2025-03-01", "Fruit", "sweet"),
    ],
    schema=["item", "title", "price", "added", "category", "tags"],
    orient="row",
)


def with_everything(items, spec="popular"):
    """Fit a log in which the earlier items have more users."""
    ids = items["item"].to_list()
    return corate.fit([(f"u{user}", item) for user in range(len(ids)) for item in ids[: user + 1]], spec, items=items)


@pytest.fixture(scope="module")
def goods():
    return with_everything(GOODS)


def listed(rec, **options):
    return "".join(rec.recommend(rated=[], **options)["item"])


@pytest.mark.parametrize(
    ("where", "right"),
    [
        ("price=299", "c"),
        ("price=1299", "b"),
        ("price=1,299", "b"),
        ("price=2.5", "af"),
        ({"price": 2.5}, "af"),
        ({"price": [10, 299]}, "cd"),
        ("price = 10|299", "cd"),
        ("price<10", "af"),
        ("price<=10", "adf"),
        ("price>10", "bc"),
        ("price>=10", "bcd"),
        ("price!=2.50", "bcde"),
        (["price>2.5", "price<1000"], "cd"),
        ("price=", "e"),
        ("added=2024-01-05", "ab"),
        ({"added": date(2024, 1, 5)}, "ab"),
        ("added<=2024-01-05", "abc"),
        ("added>2024-01-05", "df"),
        ("added>2024-01-05T12:00", "bdf"),
        ("added=2024", "abd"),
        ("added>=2024-02", "df"),
        ("Category=toys", "bd"),
        ("category!=Toys|Fruit", "ce"),
        ("category=Home, garden", "c"),
        ({"category": ("Toys", "Fruit")}, "abdf"),
        ("tags=red|wood", "abcd"),
        (["tags=sweet", "tags!=red"], "df"),
    ],
)
def test_where_compares_by_the_type_of_the_column(goods, where, right):
    assert listed(goods, where=where) == right


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ("category=Toyz", "no item matches 'category=Toyz'. Did you mean 'Toys'?"),
        ("price>5000", "no item matches 'price>5000'"),
        (["category=Toys", "price<1000", "price>10"], "all the conditions"),
        ("category='; DROP TABLE items; --", "no item matches"),
        ("category=.*", "no item matches"),
    ],
)
def test_a_value_that_matches_nothing_gives_an_empty_list_and_its_reason(goods, where, reason, caplog):
    for ask in (lambda: goods.recommend("u0", where=where), lambda: goods.recommend_all(where=where)):
        caplog.clear()
        assert ask().is_empty()
        assert reason in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "prize<5"}, "Did you mean 'price'"),
        ({"where": {"price": (1, 3)}}, "range or a choice"),
        ({"where": {"price": range(3)}}, "range or a choice"),
        ({"where": {"added": ("2024-01-01", "2024-02-01")}}, "range or a choice"),
        ({"where": {"price": "<=5"}}, "price<=5"),
        ({"where": "price=>5"}, "price<=5"),
        ({"where": "1<price<3"}, "two conditions"),
        ({"where": "price<3|5"}, "one value"),
        ({"where": "price<cheap"}, "with a number"),
        ({"where": "added<soon"}, "with a date"),
        ({"where": "category<5"}, "holds text"),
        ({"cap": "category"}, "COLUMN=COUNT"),
        ({"cap": "category=0"}, "least is 1"),
        ({"cap": "colour=1"}, "Unknown item column"),
        ({"boost": "category=Toys"}, "CONDITION:FACTOR"),
        ({"boost": "category=Toys:0"}, "use where"),
        ({"boost": "category=Toys:nan"}, "CONDITION:FACTOR"),
        ({"mode": "nxt"}, "Did you mean 'next'"),
        ({"mode": "next"}, "no times or baskets"),
        ({"mode": "again"}, "come back to an item"),
        ({"mode": "trending"}, "--columns time="),
        ({"offset": -1}, "offset must be"),
        ({"history": [{"item": "a", "when": 1}]}, "Unknown field"),
        ({"history": [{"item": "a", "event": "frobnicate"}]}, "Unknown kind of event"),
        ({"history": [{"item": "a", "time": "yesterday"}]}, "A time must be"),
        ({"visitors": [("v", "a")]}, "in one way"),
    ],
)
def test_mistakes_name_their_cause(goods, options, message):
    with pytest.raises(CorateError, match=message):
        goods.recommend("u0", **options)


def test_dates_whose_day_and_month_could_be_swapped_are_not_compared():
    rec = with_everything(
        pl.DataFrame({"item": ["a", "b"], "title": ["A", "B"], "added": ["01/02/2024", "03/04/2024"]})
    )
    with pytest.raises(CorateError, match="day or the month first"):
        listed(rec, where="added>2024-02-15")


def test_a_cap_counts_each_tag_and_no_blank(goods):
    assert listed(goods, cap="category=1") == "abce"
    assert listed(goods, cap={"tags": 1}) == "ace"
    assert listed(goods, cap="price=1") == "abcde"


def test_boosts_multiply_and_combine(goods):
    found = goods.recommend(rated=[], boost=["category=Toys:2", "tags=wood:3", "added<2024-01-05T12:00:0.5"])
    assert found["item", "score"].rows() == [("d", 18), ("b", 10), ("c", 6), ("a", 3), ("e", 2), ("f", 1)]
    assert listed(goods, n=1, boost={"title=Fig": 10}) == "f"


@pytest.mark.parametrize("spec", ["knn", "als", "popular"])
def test_a_cap_reaches_as_deep_as_it_must(spec):
    ratings = samples.long(samples.matrix(60, 900, 0.05))
    rec = corate.fit(ratings, spec)
    order = rec.recommend(1, 900)["item"].to_list()
    shelf_of = {item: place // 250 for place, item in enumerate(order)}
    rec = rec.with_items(
        pl.DataFrame({"item": order, "title": order, "shelf": [f"s{shelf_of[item]}" for item in order]})
    )
    right = [item for first in range(0, len(order), 250) for item in order[first : first + 2]]
    assert rec.recommend(1, 50, cap="shelf=2")["item"].to_list() == right
    assert rec.recommend(1, 3, cap="shelf=2", offset=3)["item"].to_list() == right[3:6]


def test_diversity_spreads_a_list_over_categories():
    rng = np.random.default_rng(0)
    items = pl.DataFrame({"item": range(400), "aisle": [f"aisle {item // 10}" for item in range(400)]})
    items = items.with_columns(title=pl.format("Product {}", "item"))
    rows = {
        (user, 10 * aisle + item) for user in range(300) for aisle in rng.choice(40, 5) for item in rng.choice(10, 4)
    }
    rec = corate.fit(sorted(rows), "knn", items=items)

    def crowded(diversity):
        lists = rec.recommend_all(5, diversity=diversity).group_by("user").agg("item")["item"]
        return np.mean([max(Counter(item // 10 for item in own).values()) > 2 for own in lists])

    assert crowded(0.5) < crowded(0) / 2


def test_every_loose_title_is_excluded():
    items = pl.DataFrame({"item": range(300), "title": [f"Film {number}, The (1999)" for number in range(300)]})
    loose = [f"the film {number}" for number in range(299)]
    for exclude in (loose, pl.Series(loose)):
        assert with_everything(items).recommend(rated=[], exclude=exclude)["item"].to_list() == [299]


FILMS = [
    ("1", "Napoleon Dynamite (2004)", "Comedy"),
    ("2", "Godfather, The (1972)", "Crime"),
    ("3", "There's Something About Her Mother (1998)", "Comedy"),
    ("300", "Quiz Show (1994)", "Drama"),
    ("5", "Léon: The Professional (a.k.a. The Professional) (1994)", "Crime"),
    ("6", "Misérables, Les (2012)", "Drama"),
    ("7", "WALL·E (2008)", "Animation"),
    ("8", "Spider-Man (2002)", "Action"),
    ("9", "Schindler's List (1993)", "Drama"),
    ("10", "Her (2013)", "Drama"),
    ("11", "300 (2007)", "Action"),
    ("12", "Marinara", "Pasta Sauce"),
    ("13", "千与千寻", "Animation"),
]


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("leon", ["5", "1"]),
        ("les miserables", ["6"]),
        ("wall-e", ["7"]),
        ("walle", ["7"]),
        ("spiderman", ["8"]),
        ("schindlers list", ["9"]),
        ("godfater", ["2"]),
        ("her", ["10", "3", "2"]),
        ("300", ["11", "300"]),
        ("pasta sauce", ["12"]),
        ("crime godf", ["2"]),
        ("千寻", ["13"]),
        ("zzzz", []),
        ("(*", []),
        (" ", ["1", "2", "3"]),
    ],
)
def test_search_finds_what_people_type(text, right):
    rec = with_everything(pl.DataFrame(FILMS, schema=["item", "title", "genre"], orient="row"))
    assert rec.search(text, 3)["item"].to_list() == right


@pytest.fixture(scope="module")
def shop():
    start = datetime(2024, 1, 1)
    rows = [("ann", "milk", "purchase", start + timedelta(9 * week)) for week in range(4)]
    rows += [("ann", "tea", "view", start), ("ann", "jam", "add_to_cart", start)]
    for user, pair in enumerate([("milk", "oats"), ("tea", "cup"), ("jam", "bread")] * 2):
        rows += [(f"u{user}", item, "purchase", start + timedelta(user)) for item in pair]
    return corate.fit(pl.DataFrame(rows, schema=["user", "item", "event", "time"], orient="row"), "knn")


def test_reasons_use_the_verb_of_the_data_and_carry_their_ids(shop):
    found = shop.recommend("ann", only=["oats", "cup", "bread"], why=True).sort("item")
    assert found["because", "because_kind", "because_item", "because_item2"].rows() == [
        ("because you put jam in your cart", "carted", "jam", None),
        ("because you viewed tea", "viewed", "tea", None),
        ("because you bought milk", "bought", "milk", None),
    ]
    again = shop.recommend("ann", mode="again", why=True)
    assert again["because", "because_kind", "because_item"].rows() == [
        ("you buy this about every 9 days", "repeat", "milk")
    ]
    assert shop.recommend(cart="tea", n=1, why=True)["because"].item() == "because you have tea in your cart"
    assert shop.recommend("stranger", 1, why=True)["because", "because_kind"].row(0) == ("popular now", "trending")


def test_a_reason_never_names_one_title_twice():
    items = pl.DataFrame({"item": list("abcx"), "title": ["Milk", "Milk", "Eggs", "Flour"]})
    rec = corate.fit([(user, item) for user in "uvw" for item in "abcx"], "knn", items=items)
    assert rec.recommend(rated=list("abc"), why=True)["because"].item() == "because you chose Milk and Eggs"
    assert rec.recommend(rated=list("ab"), only="x", why=True)["because"].item() == "because you chose Milk"


def test_a_reason_names_the_largest_terms_in_their_order():
    log = {f"u{user}": {"x": 5, "near": 5} | ({"far": 5} if user < 4 else {}) for user in range(6)}
    rec = corate.fit(samples.frame(log | {"other": {"y": 1}}), "knn", like=3.5)
    assert rec.similar("x")["item"].to_list() == ["near", "far"]
    terms = rec.explain(rated={"far": 5, "near": 3.5}, item="x")
    assert terms["id"].to_list() == ["far", "near", None]
    found = rec.recommend(rated={"far": 5, "near": 3.5}, why=True)
    assert found["item", "because_item", "because_item2"].row(0) == ("x", "far", "near")


def test_a_history_may_come_in_any_usual_form(shop):
    rows = [
        {"item": "milk", "event": "Purchase", "time": "2024-02-02"},
        {"item": "tea", "event": "click", "time": date(2024, 2, 1)},
    ]
    visit = pipeline_of(shop).people.visit(history=rows)
    assert [shop.items.id_text(item) for item in visit.events.items.tolist()] == ["tea", "milk"]
    assert [visit.events.vocabulary[kind].name for kind in visit.events.kinds] == ["view", "purchase"]
    assert visit.events.times.tolist() == [1706745600, 1706832000]
    for table in (pd.DataFrame(rows), pl.DataFrame([row | {"time": str(row["time"])} for row in rows])):
        assert shop.recommend(history=table).equals(shop.recommend(history=rows))


def test_a_series_or_tuples_can_be_a_history(shop):
    assert shop.recommend(history=pd.Series(["tea", "jam"])).equals(shop.recommend(history=["tea", "jam"]))
    viewed = shop.recommend(history=[{"item": "tea", "event": "view"}])
    assert shop.recommend(history=[("tea", None, "view")]).equals(viewed)
    with pytest.raises(CorateError, match="must be a number"):
        shop.recommend(history=[("tea", "view")])


def test_items_with_no_time_happen_at_the_end_of_the_log_and_not_today(shop):
    assert pipeline_of(shop).people.visit("u0", history=["tea"]).events.times[-1] == shop.ratings.feedback.clock.now


def test_a_view_is_no_purchase_even_where_the_data_has_only_purchases(goods):
    assert listed(goods, history=["a", {"item": "b", "event": "view"}]) == "bcdef"


def test_visitors_may_be_a_dict_and_their_unknown_items_are_skipped(goods, caplog):
    found = goods.recommend(visitors={"u0": ["b", "nothing"], "v": ["nothing"]}, n=2)
    assert found["user", "item"].rows() == [("u0", "a"), ("u0", "c"), ("v", "a"), ("v", "b")]
    assert "'nothing'" in caplog.text


def test_guests_get_no_list_and_are_no_audience():
    frame = pl.DataFrame({"user": ["ann", "bob", None, None], "item": list("abac"), "basket": [1, 2, 3, 3]})
    rec = corate.fit(corate.Ratings.from_frame(frame, kind="events"), "knn")
    assert rec.recommend_all(1)["user", "item"].rows() == [("ann", "c"), ("bob", "a")]
    assert rec.audience("b")["user"].to_list() == ["ann"]
    assert rec.similar(user="ann").is_empty()


def test_more_items_add_to_the_catalogue_and_leave_the_rest(goods):
    more = goods.with_items(pl.DataFrame({"item": ["f", "g"], "price": ["20", "30"], "available": [True, True]}))
    assert listed(more, where="price>10") == "bcf"
    assert more.recommend(rated=[], only="f")["title"].item() == "Fig"
    moved = goods.with_items(pl.DataFrame({"item": ["a", "b"], "category": ["Snacks", "Vehicles"]}))
    assert moved.recommend(rated=[], where="category=Snacks")["title"].to_list() == ["Apple"]
    assert more.rank("u0", ["g", "a"])["item", "source"].rows() == [("a", "model"), ("g", "unknown")]


def test_the_usual_scale_around_the_ratings_so_far_is_accepted():
    ratings = pl.DataFrame(
        {"user": np.arange(1200) // 4, "item": np.arange(1200) % 7, "rating": 2 + np.arange(1200) % 4}
    )
    rec = corate.fit(ratings, "popular")
    assert len(rec.recommend(rated={0: 1})) == 6
    with pytest.raises(CorateError, match="off the scale"):
        rec.recommend(rated={0: 6})


def test_the_notice_for_an_unknown_item_names_what_stood_in(caplog):
    ratings = samples.frame(samples.B)
    assert corate.fit(ratings, "knn").prediction("a", "new")["source"].item() == "baseline"
    assert "the baseline's estimate" in caplog.text
    caplog.clear()
    assert corate.fit(ratings, "factor").prediction("a", "new")["source"].item() == "newcomer"
    assert "any new item" in caplog.text


def test_fit_spells_out_every_keyword_of_read():
    assert set(inspect.signature(corate.fit).parameters) >= set(inspect.signature(corate.read).parameters) - {"source"}


@pytest.mark.parametrize("mode", ["next", "again", "trending"])
def test_a_file_of_the_first_format_says_what_a_mode_would_need(mode):
    rec = corate.load(next((Path(__file__).parent / "formats" / "1-logs").glob("*-auto.corate")))
    assert rec.modes == ("for-you",)
    with pytest.raises(CorateError, match="Fit the model again"):
        rec.recommend(rated=[], mode=mode)


def test_a_column_whose_cells_are_all_blank_can_be_filtered_on(tmp_path):
    (products := tmp_path / "products.csv").write_text("item,title,notes,\na,Apple,,\nb,Boat,,\nc,Chair,,\n")
    rec = corate.fit({"user": [1, 2, 2, 2], "item": list("aabc")}, items=products)
    assert rec.items.columns == ["notes"]
    assert set(rec.recommend(1, where="notes!=discontinued")["item"]) == {"b", "c"}
    assert rec.recommend(1, where="notes=new").is_empty()
