"""Reasons, relations and lists of `auto` that a shopper would believe."""

import numpy as np
import polars as pl
import pytest

import corate
from corate.demo.shop import shop_tables

START, DAY = 1_700_000_000, 86_400
BRANDS = 30
SHELVES = ["Pasta", "Sauce", *(f"Shelf {number}" for number in range(14))]
STAPLES = ["Petrol", "Milk", "Bread", "Bananas", "Eggs", "Butter"]


def orders(users=200):
    """Staples go with everything. Pasta brings sauce, whose sales are spread over many brands, and a cup its saucer."""
    rng, rows = np.random.default_rng(0), []
    for basket in range(users * 12):
        items = [staple for staple in STAPLES if rng.random() < 0.3]
        shelves = list(rng.choice(["Pasta", *SHELVES[2:]], 2, replace=False))
        if "Pasta" in shelves and rng.random() < 0.7:
            shelves.append("Sauce")
        items += [f"{shelf}/{rng.integers(BRANDS)}" for shelf in shelves]
        if rng.random() < 0.05:
            items += ["Cup", "Saucer"] if rng.random() < 0.8 else ["Cup"]
        rows += [(basket % users, item, START + basket * 3600, basket) for item in items]
    return pl.DataFrame(rows, ["user", "item", "time", "basket"], orient="row")


def products():
    ids = [*STAPLES, "Cup", "Saucer", *(f"{shelf}/{brand}" for shelf in SHELVES for brand in range(BRANDS))]
    ids += [f"Sauce/unsold {brand}" for brand in range(100)]
    return pl.DataFrame({"item": ids, "title": [each.partition("/")[0] for each in ids]})


@pytest.fixture(scope="module")
def shop():
    return corate.fit(orders(), items=products(), lazy=True)


@pytest.fixture(scope="module")
def lists(shop):
    carts = [["Petrol", "Milk", item] for item in ("Cup", "Pasta/1", "Pasta/2", "Sauce/4", "Shelf 3/3")]
    return [(cart, row) for cart in carts for row in shop.recommend(cart=cart, n=6, why=True).to_dicts()]


def test_what_everyone_buys_is_no_reason_for_other_things(lists):
    named = {row[column] for _, row in lists for column in ("because_item", "because_item2")}
    assert "Cup" in named
    assert named.isdisjoint(STAPLES)


def test_a_reason_is_the_same_alone_and_is_the_largest_term(shop, lists):
    for cart, row in lists:
        assert shop.recommend(cart=cart, only=[row["item"]], why=True)["because"].item() == row["because"]
        if row["because_item"] is not None:
            terms = shop.explain(cart=cart, item=row["item"])
            assert terms["id"][0] == row["because_item"]
            assert terms["contribution"][-1] <= row["score"] / 2


def test_another_product_of_one_title_is_called_that():
    items = pl.DataFrame({"item": list("ab"), "title": "Lettuce"})
    rec = corate.fit([(user, item) for user in "uvw" for item in "ab"], "knn", items=items)
    assert rec.recommend(rated=["a"], why=True)["because"].item() == "because you chose another item called Lettuce"


def test_only_what_many_chose_is_called_popular(shop):
    found = shop.recommend("stranger", only=["Milk", "Sauce/unsold 0"], why=True)
    assert found["because", "because_kind"].rows() == [("popular now", "trending"), (None, None)]


def test_a_best_seller_that_is_rising_says_so():
    rows = [(user, "Tea", START + user * DAY) for user in range(300)]
    rows += [(user, "Tinsel", START + 299 * DAY + user) for user in range(300, 600)]
    rows += [(user, "Tea", START + 299 * DAY + user) for user in range(600, 660)]
    rows += [(user, "Sun hat", START + user) for user in range(700, 1000)]
    log = pl.DataFrame([*rows, (-1, "Other", START)], ["user", "item", "time"], orient="row")
    found = dict(corate.fit(log, "popular").recommend(-1, why=True)["item", "because"].rows())
    assert found == {"Tinsel": "popular now", "Tea": "popular with other users", "Sun hat": "popular with other users"}


def test_a_habit_is_told_as_of_the_moment_of_the_question(shop):
    milk = orders().filter(user=0, item="Milk")["time"]
    before, after_one = (shop.recommend(0, mode="next", only=["Milk"], time=milk[0] + gap, why=True) for gap in (-1, 1))
    assert "repeat" not in before["because_kind"].to_list()
    assert after_one["because"].item() == "you bought this before"


def test_in_a_small_catalogue_what_nearly_always_follows_is_related():
    walks = [(user, visit, (user + 5 * visit) % 12) for user in range(20) for visit in range(3)]
    rows = [
        (user, (first + step) % 12, "view", START + (visit * 20 + user) * DAY + 30 * step)
        for user, visit, first in walks
        for step in range(4)
    ]
    rec = corate.fit(pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row"), lazy=True)
    assert rec.similar(3, relation="after")["item"][0] == 4


def test_a_fee_is_no_reason():
    rows = [(user, item, user) for user in range(3) for item in ("POSTAGE", "Cup")] + [(0, "Jug", 0), (9, "Jug", 9)]
    rec = corate.fit(pl.DataFrame(rows, ["user", "item", "basket"], orient="row"), "knn")
    assert rec.explain(rated=["POSTAGE", "Jug"], item="Cup")["id"][0] == "POSTAGE"
    assert rec.recommend(rated=["POSTAGE", "Jug"], why=True)["because"].item() == "because you bought Jug"


def test_together_is_the_share_of_baskets_and_is_empty_without_evidence(shop):
    baskets = orders().group_by("basket").agg("item")["item"]
    share = baskets.filter(baskets.list.contains("Cup")).list.contains("Saucer").mean()
    assert shop.similar("Cup", relation="together")["item", "similarity"].rows() == [("Saucer", pytest.approx(share))]
    assert shop.similar("Petrol", relation="together").is_empty()
    assert shop.similar("Petrol", relation="after").is_empty()


@pytest.mark.parametrize("brand", range(4))
def test_pasta_brings_a_sauce_although_no_brand_of_it_sells_much(shop, brand):
    assert "Sauce" in shop.recommend(cart=[f"Pasta/{brand}", "Shelf 1/1", "Shelf 2/2"], n=5)["title"]


def test_a_small_shop_completes_a_cart_by_its_baskets():
    events, items = shop_tables()
    rec = corate.fit(events.filter(events[:, 0].rank("dense") <= 20), items=items, lazy=True)
    assert rec.recommend(cart=["Spaghetti"], n=2)["title"].to_list() == ["Tomato Pasta Sauce", "Parmesan Cheese"]


def test_a_set_of_ratings_names_only_tied_items_too(shop):
    found = shop.recommend(rated=["Petrol", "Cup"], n=50, why=True)
    assert ("Saucer", "Cup") in found["item", "because_item"].rows()
    assert "Petrol" not in {*found["because_item"], *found["because_item2"]}
    for item, score in found["item", "score"][:10].rows():
        terms = shop.explain(rated=["Petrol", "Cup"], item=item)
        assert terms["contribution"].sum() == pytest.approx(score, rel=1e-3)


def test_of_equally_alike_items_those_that_sell_come_first_and_a_newcomer_before_dead_stock(shop):
    assert not shop.similar("Sauce/0")["item"].str.contains("unsold").any()
    later = shop.with_items(pl.DataFrame({"item": ["Sauce/new"], "title": ["Sauce"]}))
    found = later.similar("Sauce/0", n=BRANDS + 1)["item"]
    assert "Sauce/new" in found


def test_a_clear_taste_beats_a_passing_hit():
    rng, rows = np.random.default_rng(0), []
    for user in range(900):
        time = START + int(rng.integers(100)) * DAY
        films = [user % 30 * 6 + film for film in rng.permutation(6)[:4]]
        rows += [(user, int(film), int(rng.integers(8, 11)), time + at) for at, film in enumerate(films)]
        rows.append((user, int(rng.integers(180)), int(rng.integers(1, 8)), time + 9))
        if rng.random() < 0.1:
            rows.append((user, 999, 9, START + 100 * DAY + int(rng.integers(10 * DAY))))
    log = pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row").unique(
        ["user", "item"], maintain_order=True
    )
    rec = corate.fit(log, lazy=True)
    history = [{"item": film, "rating": 10} for film in (0, 1, 2)]
    found = rec.recommend(history=history, only=[3, 4, 5, 999], why=True)
    assert found["item"][-1] == 999
    assert found["score"][-1] < 0.005 * found["score"][0]
    assert set(found["because_kind"][:3]) == {"liked"}


def test_likely_fees_are_named_until_they_are_unavailable():
    titles = ["POSTAGE", "Bank Charges", "Standard shipping", "Shipping box", "Ground coffee", "Phone charger"]
    log = pl.DataFrame({"user": 1, "item": range(6), "basket": 1})
    items = pl.DataFrame({"item": range(6), "title": titles})
    (finding,) = (each for each in corate.read(log, items=items).findings if "fee" in each)
    assert [title in finding for title in titles] == [True] * 3 + [False] * 3
    marked = items.with_columns(available=pl.col("item") >= 3)
    assert not any("fee" in each for each in corate.read(log, items=marked).findings)


def test_a_rated_film_is_a_reason_only_for_those_most_like_it():
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        films = [*rng.choice(40, 12, replace=False) + 40 * (user % 3)]
        # Everyone is shown the same two hits in turn, and fans of one dislike the other.
        rated = [(0, 5 if user % 3 == 0 else 2), (40, 5 if user % 3 == 1 else 2)]
        rated += [(film, rng.integers(4, 6)) for film in films if film % 40]
        if user % 6 == 1:
            rated += [(200, 5), (201, 5)]
        rows += [(user, film, stars, START + user * DAY + 60 * step) for step, (film, stars) in enumerate(rated)]
    rec = corate.fit(pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row"), lazy=True)
    assert rec.similar(0, relation="after")["item"][0] == 40
    assert 0 not in rec.explain(history={0: 5}, item=40)["id"]
    assert 200 in rec.explain(history={200: 5}, item=201)["id"]
