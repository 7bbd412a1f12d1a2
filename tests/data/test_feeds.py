"""Items files as shops export them: stock, paths of categories, and prices with a currency."""

import logging

import polars as pl
import pytest

import corate
from corate import CorateError
from corate.reading.reader import read_catalog

LOG = [("ann", "p0")] + [(user, f"p{item}") for user in ("bob", "cy") for item in range(5)]


def shop(columns=None, **facts):
    items = pl.DataFrame({"id": ["p1", "p2", "p3", "p4"], "title": list("ABCD")} | facts)
    return corate.fit(corate.read(LOG, items=items, columns=columns), "popular")


def listed(recommender, **options):
    return sorted(recommender.recommend("ann", **options)["item"])


@pytest.mark.parametrize(
    "facts",
    [
        {"availability": ["out of stock", "out_of_stock", "preorder", "in stock"]},
        {"g:availability": ["https://schema.org/OutOfStock", "Discontinued", "https://schema.org/InStock", None]},
        {"In stock?": ["0", "0", "1", "backorder"], "Stock": ["0", "0", "0", None]},
        {"stock_status": ["outofstock", "outofstock", "onbackorder", "instock"]},
        {"is_available": [False, False, True, True]},
        {"soldOut": ["yes", "TRUE", "no", None]},
        {"Variant Inventory Qty": [0, -2, 10, None]},
        {"stock": [0, 5, 5, 5], "discontinued": [0, 1, 0, 0]},
        {"label": ["Sold out", "Sold out", "Available", "Available"]},
        {"available": ["false", None, "true", None], "availability": ["in stock", "sold out", "sold out", None]},
    ],
)
def test_what_cannot_be_sold_is_not_listed(facts):
    assert listed(shop(**facts)) == ["p3", "p4"]
    assert len(listed(shop("available=none", **facts))) == 4


@pytest.mark.parametrize("facts", [{"stock": [0, 0, 0, 0]}, {"organic": ["no", "yes", "no", "no"]}])
def test_other_columns_hide_nothing(facts):
    assert len(listed(shop(**facts))) == 4


def test_a_flag_names_what_can_be_sold():
    assert listed(shop("available=Published", Published=[1, 0, None, 0])) == ["p1", "p3"]


def test_stock_may_change_under_either_name():
    recommender = shop(availability=["out of stock", "out of stock", "in stock", "in stock"])
    changes = [{"item": "p1", "availability": "in stock"}, {"item": "p3", "available": False}]
    assert listed(recommender.with_item_changes(changes)) == ["p1", "p4"]


def test_the_read_says_what_it_found(write, caplog):
    names = ",".join(f"fact{n}" for n in range(11))
    with caplog.at_level(logging.INFO, "corate"):
        read_catalog(write(f"id,availability,{names}\np1,sold out{',1' * 11}\np2,in stock{',2' * 11}\n"))
    assert "fact9 and 1 more." in caplog.text and "By 'availability', 1 item cannot be sold" in caplog.text


@pytest.mark.parametrize("step", [" > ", ">", "/", " / ", "::", " » "])
def test_a_path_matches_each_of_its_ancestors(step):
    paths = ["Wear>Hats>Caps", "Sale, Wear>Coats", "Wear", "Wearables>Watches"]
    recommender = shop(category=[path.replace(">", step) for path in paths])
    assert listed(recommender, where="category=wear") == ["p1", "p2", "p3"]
    assert listed(recommender, where="category!=Wear") == ["p4"]
    assert listed(recommender, where=f"category=Wear{step}Hats") == ["p1"]


def test_a_slash_in_a_name_is_no_step():
    assert listed(shop(band=["AC/DC", "AC", "Yes", "Can"]), where="band=AC") == ["p2"]


@pytest.mark.parametrize("price", ["{}.00 USD", "USD {}", "EUR{}.00", "{},00 EUR", "R$ {},00", "{} kr"])
def test_prices_in_one_currency_are_numbers(price):
    assert listed(shop(price=[price.format(n) for n in (3, 10, 11, 120)]), where="price<=10") == ["p1", "p2"]


@pytest.mark.parametrize("cells", [["3 USD", "4 USD", "500 JPY", "6 USD"], ["ABC1", "ABC2", "ABC3", "ABC4"]])
def test_several_currencies_and_codes_are_not(cells):
    with pytest.raises(CorateError, match="needs a column of numbers"):
        listed(shop(price=cells), where="price<=10")


def test_an_encoding_is_not_told_from_the_first_accent_alone(write):
    titles = ["Misérables, Les", *["A plain title " * 10] * 1500, "Tout près de chez nous", "Une soirée à Genève"]
    text = "".join(f"{n}|{title}|1995\n" for n, title in enumerate(titles))
    assert read_catalog(write(text.encode("latin-1")))["title"].to_list()[-2:] == titles[-2:]


@pytest.mark.parametrize(
    "facts",
    [
        {"availability": ["nicht verfügbar", "Épuisé", "sofort lieferbar", "en stock"]},
        {"Status": ["archived", "draft", "active", "active"]},
        {"post_status": ["trash", "private", "publish", None]},
        {"Published": [-1, 1, 1, 1], "In stock?": [1, 0, 1, 1]},
        {"is_active": [False, True, True, True], "is_deleted": [False, True, False, False]},
        {
            "Inventory Qty": [0, 5, 0, 5],
            "Inventory Tracker": ["us", "us", None, "us"],
            "Status": ["active", "draft"] + 2 * ["active"],
        },
        {"stock": [0, 0, 0, 2], "manage_stock": ["yes", "yes", "no", "yes"]},
        {"stock": [0, 0, -1, 2], "Inventory Policy": ["deny", None, "continue", "deny"]},
        {"stock": [0, 0, 0, 2], "Backorders allowed?": [0, 0, 1, 0]},
    ],
)
def test_drafts_are_not_listed_and_uncounted_stock_is(facts):
    recommender = shop(**facts)
    assert listed(recommender) == ["p3", "p4"] and not recommender.ratings.findings[1:]


@pytest.mark.parametrize(
    "facts",
    [
        {"published": [-700, 0, 1, 1999]},
        {"status": ["Released", "Released", "Rumored", "Draft"]},
        {"style": ["draft", "draft", "live", "draft"]},
        {"status": ["draft"] * 4},
    ],
)
def test_a_year_or_a_style_is_no_state_of_listing(facts):
    assert len(listed(shop(**facts))) == 4


@pytest.mark.parametrize("name", ["availability", "available"])
def test_an_availability_that_is_not_understood_is_named(name):
    recommender = shop(**{name: ["loppu", "sold out", "in stock", None]})
    assert f"In '{name}', did not understand 'loppu', so" in recommender.ratings.findings[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["5 €", "905 €", "1.205 €", "2.000 €"],
        ["5", "905", "1.205", "12.405"],
        ["5 EUR", "9 EUR", "1.205 EUR", "1.300 EUR"],
        ["1.000 kr", "1.100 kr", "1.205 kr", "1.300 kr"],
    ],
)
def test_a_point_may_group_thousands_with_no_comma_in_sight(cells):
    recommender = shop(price=cells)
    assert listed(recommender, where="price>1200") == ["p3", "p4"]
    assert "to group thousands" in recommender.ratings.findings[0]
    changed = recommender.with_item_changes([{"item": "p4", "price": 1.299}])
    assert listed(changed, where="price>1200") == ["p3"]


@pytest.mark.parametrize(
    "cells",
    [["1.205", "2", "15", "30"], ["0.750", "1.205", "905", "30"], ["1.250 KWD", "2 KWD", "15.500 KWD", "30 KWD"]],
)
def test_three_decimals_stay_decimals(cells):
    assert listed(shop(price=cells), where="price<10") == ["p1", "p2"]
