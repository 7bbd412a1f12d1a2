"""Search by numerals, typos and abbreviations."""

import polars as pl
import pytest

import corate

# Earlier titles have more users.
TITLES = [
    "Tokyo Godfathers (2003)",
    "Godfather, The (1972)",
    "Godfather: Part II, The (1974)",
    "Rocky Balboa (2006)",
    "Rocky III (1982)",
    "Rocky II (1979)",
    "Rocky V (1990)",
    "Toy Story 2 (1999)",
    "10 Little Men",
    "X-Men (2000)",
    "12 Angry Men (1957)",
    "Ground Coffee",
    "GRND BEEF",
    "Round Beef Roast",
    "Salted Butter",
    "Butter Biscuits",
    "Batter Mix",
]


@pytest.fixture(scope="module")
def catalog():
    log = [(user, item) for user in range(len(TITLES)) for item in range(user + 1)]
    return corate.fit(log, "popular", items=pl.DataFrame({"item": range(len(TITLES)), "title": TITLES}))


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("godfather 2", "Godfather: Part II, The (1974)"),
        ("rocky 2", "Rocky II (1979)"),
        ("rocky 5", "Rocky V (1990)"),
        ("rocky three", "Rocky III (1982)"),
        ("toy story ii", "Toy Story 2 (1999)"),
        ("twelve angry men", "12 Angry Men (1957)"),
    ],
)
def test_a_number_matches_however_it_is_written(catalog, typed, first, caplog):
    assert catalog.search(typed)["title"][0] == first
    assert "as typed" not in caplog.text


def test_a_leading_letter_is_no_number_and_a_digit_is_not_found_inside_a_year(catalog):
    assert catalog.search("x men")["title"].to_list() == ["X-Men (2000)"]
    assert "Godfather, The (1972)" not in catalog.search("godfather 2")["title"]


@pytest.mark.parametrize(
    ("typed", "searched_for", "titles"),
    [
        ("ground beef", "grnd beef", ["GRND BEEF"]),
        ("ground roast", "round roast", ["Round Beef Roast"]),
        ("botter", "butter", ["Salted Butter", "Butter Biscuits"]),
        ("botter mix", "batter mix", ["Batter Mix"]),
        ("godfater 2 part", "godfather 2 part", ["Godfather: Part II, The (1974)"]),
    ],
)
def test_a_changed_word_is_announced_and_leads_to_the_best_known_items(catalog, typed, searched_for, titles, caplog):
    assert catalog.search(typed)["title"].to_list() == titles
    assert f"a search for {searched_for!r}" in caplog.text


def test_a_category_completes_a_title_so_that_the_best_seller_leads():
    items = pl.DataFrame(
        {"item": [0, 1, 2], "title": ["Lean", "Lean Beef Strips", "Lean"], "category": ["Beef", "Beef", "Pork"]}
    )
    shop = corate.fit([("ann", 0), ("bob", 0), ("ann", 1), ("bob", 2)], "popular", items=items)
    assert shop.search("lean beef")["item"].to_list() == [0, 1]
