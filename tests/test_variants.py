"""A shop in three sizes gives the lists of the same shop in one, each in a size that suits."""

import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from test_contract_events import ALL, EVENTS, FACTS, MODES, PRODUCTS, SPECS, fitted

import corate
from corate import CorateError

SIZES = "SML"
VARIANTS = pl.concat(
    PRODUCTS.with_columns(
        item=pl.col("item") * 10 + place,
        title=pl.col("title") + f" {size}",
        item_group_id=pl.col("item"),
        size=pl.lit(size),
        price=pl.col("price") + 100 * place,
    )
    for place, size in enumerate(SIZES)
)
# A user's usual size is their id modulo 3, and one event in five is of any size.
_RNG = np.random.default_rng(0)
_PLACES = np.where(_RNG.random(len(EVENTS)) < 0.8, EVENTS["user"].to_numpy() % 3, _RNG.integers(3, size=len(EVENTS)))
SIZED = EVENTS.with_columns(item=pl.col("item") * 10 + pl.Series(_PLACES))


@cache
def sized(spec):
    return corate.fit(SIZED, spec, items=VARIANTS)


def products(found):
    return (found["item"] // 10).to_list()


def sizes(found):
    return "".join(SIZES[item % 10] for item in found["item"])


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("mode", MODES)
def test_a_list_holds_each_product_once(spec, mode):
    for who in ({"user": 1}, {"user": "stranger"}):
        found = sized(spec).recommend(**who, n=3 * ALL, mode=mode, why=True)
        assert sorted(products(found)) == sorted(fitted(spec).recommend(**who, n=ALL, mode=mode)["item"])


@pytest.mark.parametrize("spec", ["knn", "popular", "trending", "repeat"])
def test_pooled_evidence_gives_the_scores_of_the_shop_in_one_size(spec):
    later = {"user": [1, 2], "event": "purchase", "time": EVENTS["time"].max()}
    rec = sized(spec).with_events(pl.DataFrame({**later, "item": [1692, 1691]}))
    plain = fitted(spec).with_events(pl.DataFrame({**later, "item": [169, 169]}))
    for mode in MODES:
        found, right = rec.recommend_all(5, mode=mode), plain.recommend_all(5, mode=mode)
        assert products(found) == right["item"].to_list()
        np.testing.assert_allclose(found["score"], right["score"], rtol=1e-4)
    assert products(rec.similar(1292)) == plain.similar(129)["item"].to_list()
    assert rec.audience(1291)["user"].equals(plain.audience(129)["user"])
    assert rec.similar(user=1)["user"].equals(plain.similar(user=1)["user"])
    assert rec.explain(1, 1292)["contribution"].sum() == pytest.approx(plain.explain(1, 129)["contribution"].sum())


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_a_user_gets_their_usual_size(spec):
    rec = sized(spec)
    assert [sizes(rec.recommend(user, 5)) for user in (3, 4, 5)] == ["SSSSS", "MMMMM", "LLLLL"]
    assert sizes(rec.similar(1290, 3, user=5)) == "LLL"
    assert (
        rec.recommend(history=[1012, 1012, 1010, 1290, 1300], mode="again", only=[1010, 1011, 1012])["item"][0] == 1012
    )
    returned = [1012, {"item": 1012, "event": "return"}, 1011, 1292]
    assert rec.recommend(history=returned, mode="next", only=[1010, 1011, 1012])["item"].to_list() == [1011]


def test_titles_tell_the_size_where_no_column_does():
    rec = corate.fit(SIZED, "popular", items=VARIANTS.drop("size"))
    assert [sizes(rec.recommend(user, 3)) for user in (3, 4, 5)] == ["SSS", "MMM", "LLL"]


def test_a_stranger_gets_the_variant_with_most_users():
    users = dict(SIZED.group_by("item").agg(pl.col("user").n_unique()).rows())
    for item in sized("popular").recommend("stranger")["item"]:
        assert users[item] == max(users.get(item // 10 * 10 + place, 0) for place in range(3))


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_the_variant_is_available_and_passes_the_filters(spec):
    rec = sized(spec)
    usual = rec.recommend(5, 4, mode="next")
    first, second = products(usual)[:2]
    gone = [first * 10 + 2, *(second * 10 + place for place in range(3))]
    found = rec.with_item_changes([{"item": item, "available": False} for item in gone]).recommend(5, 3, mode="next")
    assert products(found) == [first, *products(usual)[2:]] and sizes(found)[0] != "L"
    cheap = rec.recommend(5, 4, mode="next", where="price<100")
    assert products(cheap) == products(usual) and sizes(cheap) == "SSSS"
    found = rec.recommend(3, 4, slot=["2:size=M", "3:size=L"])
    assert sizes(found) == "SMLS" and len(set(products(found))) == 4


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_no_other_size_follows_an_exclusion_an_item_or_an_earlier_row(spec):
    rec = sized(spec)
    best = products(rec.recommend(5, 1))[0]
    assert best not in products(rec.recommend(5, exclude=best * 10))
    assert best not in products(rec.recommend_all(exclude=best * 10 + 1))
    assert best not in products(rec.recommend_all(exclude={5: [best * 10]}).filter(user=5))
    assert 129 not in products(rec.similar(1291, 3 * ALL))
    assert 129 not in products(rec.recommend(cart=[1291], n=3 * ALL))
    rows = [{"where": "size=S"}, {"where": "size=L"}, {"similar": 1291}]
    listed = products(rec.page(rows, user=5, n=5))
    assert len({129, *listed}) == len(listed) + 1 > 11


def test_rank_keeps_every_variant_and_reasons_name_the_users_own():
    rec = sized("knn")
    ranked = rec.rank(5, [1010, 1290, 1011, 1012])
    assert sorted(ranked["item"]) == [1010, 1011, 1012, 1290]
    bananas = ranked.filter(pl.col("item") < 1290)
    assert bananas["score"].n_unique() == 1 and bananas["item"][0] == 1012
    row = rec.recommend(history=[1292], n=1, why=True).row(0, named=True)
    assert row["because_item"] == 1292 and "Spaghetti L" in row["because"]
    looked = rec.recommend(history=[1700, {"item": 1292, "event": "view"}], n=ALL, why=True)
    plain = fitted("knn").recommend(history=[170, {"item": 129, "event": "view"}], n=ALL, why=True)
    assert looked["because_item"].to_list() == plain["because_item"].replace({170: 1700, 129: 1292}).to_list()
    assert 1292 in looked["because_item"]
    assert rec.explain(history=[1292], item=row["item"])["id"][0] == 1292
    vectors = dict(rec.vectors()["item", "vector"].rows())
    assert vectors[1290] == vectors[1292] != vectors[1010]


@pytest.mark.parametrize("name", [129, "129", "Spaghetti"])
def test_a_product_can_be_named_by_its_id_or_by_its_variants_one_title(name):
    rec = corate.fit(SIZED, "knn", items=VARIANTS.with_columns(pl.col("title").str.head(-2)))
    plain = fitted("knn")
    assert products(rec.similar(name)) == plain.similar(129)["item"].to_list()
    assert products(rec.recommend(cart=[name])) == plain.recommend(cart=[129])["item"].to_list()
    for names in ([name], pl.Series([name])):
        assert 129 not in products(rec.recommend("stranger", ALL, exclude=names))
        in_each_size = [rec.recommend(history=[1010 + size], only=names)["item"].item() for size in range(3)]
        assert in_each_size == [1290, 1291, 1292]
    for left in (1290, 1291, 1292):
        stock = pl.DataFrame({"item": [1290, 1291, 1292]}).with_columns(available=pl.col("item") == left)
        assert rec.with_items(stock).rank(1, [name])["item"].item() == left


def test_an_id_names_no_product_where_products_and_items_are_numbered_apart():
    rec = corate.fit(SIZED, "knn", items=VARIANTS.with_columns(pl.col("item_group_id") + 1000))
    assert len(rec.similar(1120))  # both the small milk's id and the white bread's group
    with pytest.raises(CorateError, match="Unknown item 1129"):
        rec.similar(1129)


def test_a_new_variant_joins_its_product():
    extra = {**FACTS[101], "item": 1013, "title": "Bananas XL", "item_group_id": 101, "size": "XL"}
    rec = sized("auto").with_item_changes([extra])
    found = rec.recommend(5, 3 * ALL, mode="next")
    assert products(found).count(101) == 1
    only_new = rec.recommend(5, mode="next", where="size=XL")
    assert only_new["item"].to_list() == [1013]
    assert only_new["score"][0] == pytest.approx(found.filter(pl.col("item") // 10 == 101)["score"][0], rel=1e-3)


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_saving_and_pickling_keep_the_variants(spec, tmp_path):
    rec = sized(spec).with_item_changes([{"item": 1010, "item_group_id": "moved"}])
    rec.save(tmp_path / "shop.corate")
    for copy in (corate.load(tmp_path / "shop.corate"), pickle.loads(pickle.dumps(rec))):
        assert copy.recommend_all(mode="next", why=True).equals(rec.recommend_all(mode="next", why=True))


def test_ratings_with_no_order_are_pooled():
    goods = pl.DataFrame({"item": ["a1", "a2", "b"], "title": ["A one", "A two", "B"], "Handle": ["a", "a", "b"]})
    rec = corate.fit([("u", "a1", 5), ("u", "b", 2), ("v", "a2", 4), ("w", "b", 1)], "baseline", items=goods)
    assert rec.recommend("v")["item"].to_list() == ["b"]
    assert rec.predict("w", "a1") == rec.predict("w", "a2") == rec.predict_pairs([("w", "a2")])["predicted"][0]


def test_another_size_is_a_repeat():
    goods = pl.DataFrame({"item": ["a1", "a2", "b"], "title": ["A one", "A two", "B"], "Handle": ["a", "a", "b"]})
    log = pl.DataFrame({"user": [*"uuuv"], "item": ["a1", "b", "a2", "b"], "time": [10, 20, 30, 40]})
    assert corate.fit(log, "popular", items=goods).recommend("u", 1, mode="again")["item"].to_list() == ["a2"]


def is_pooled(items, **reading):
    found = corate.fit(SIZED, "popular", items=items, **reading).recommend("stranger")
    return len(set(products(found))) == len(found)


@pytest.mark.parametrize("name", ["Handle", "g:item_group_id", "parent", "Parent SKU", "group"])
def test_the_column_is_found_by_its_usual_names(name):
    assert is_pooled(VARIANTS.rename({"item_group_id": name}))


def test_the_column_can_be_named_or_switched_off():
    family = VARIANTS.rename({"item_group_id": "family"})
    assert not is_pooled(family) and is_pooled(family, columns="group=Family")
    assert not is_pooled(VARIANTS, columns="group=none")
    with pytest.raises(CorateError, match="Did you mean 'family'"):
        is_pooled(family, columns="group=famly")


@pytest.mark.parametrize("name", ["parent", "group"])
def test_a_category_by_such_a_name_ties_no_variants(name):
    rec = corate.fit(EVENTS, "popular", items=PRODUCTS.rename({"category": name}))
    assert len(rec.recommend("stranger", ALL)) == ALL


def test_an_item_that_others_name_as_their_parent_is_one_of_them():
    parents = pl.when(pl.col("size") != "S").then(pl.format("id:{}", pl.col("item_group_id") * 10))
    assert is_pooled(VARIANTS.with_columns(Parent=parents).drop("item_group_id"))
