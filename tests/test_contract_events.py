"""What every model promises of modes, visits, rules and the questions about given items, on a shop's log."""

import multiprocessing
import pickle
from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import corate
from corate import demo
from corate.models.spec import NAMES
from corate.recommender import Query, Request, pipeline_of
from corate.recommender.request.request import item_rows

NEED_RATINGS = ["textbook", "svd", "factor"]
SPECS = [*(name for name in NAMES if name not in NEED_RATINGS), "knn:axis=user"]
MODES = ["for-you", "next", "again", "trending"]
EVENTS, PRODUCTS = demo.shop_tables()
EVENTS = EVENTS.filter(pl.col("user") <= 80)
PRODUCTS = PRODUCTS.with_columns(pl.col("item").cast(int), pl.col("price").cast(float))
PRODUCTS = PRODUCTS.filter(pl.col("item").is_in(EVENTS["item"].implode()))
FACTS = {row["item"]: row for row in PRODUCTS.to_dicts()}
ALL = len(PRODUCTS)


@pytest.fixture(params=SPECS)
def rec(request):
    return fitted(request.param)


@cache
def fitted(spec):
    return corate.fit(corate.read(EVENTS, items=PRODUCTS), spec)


def same(left, right):
    assert_frame_equal(left, right, check_exact=False, abs_tol=2e-4, rel_tol=1e-3)


def scores(found):
    return found.select("item", "score").sort("item")


def had(user, *kinds):
    return set(EVENTS.filter(pl.col("event").is_in(kinds), user=user)["item"])


def kept(user):
    """The items that a user bought more often than they returned them."""
    counts = (
        EVENTS.filter(user=user)
        .group_by("item")
        .agg(bought=(pl.col("event") == "purchase").sum(), returned=(pl.col("event") == "return").sum())
    )
    return set(counts.filter(pl.col("bought") > pl.col("returned"))["item"])


@pytest.mark.parametrize("user", [1, 7])
def test_each_mode_holds_the_items_that_it_should(rec, user):
    items = {mode: set(rec.recommend(user, ALL, mode=mode)["item"]) for mode in MODES}
    assert items["for-you"] == set(FACTS) - had(user, "purchase", "return")
    assert items["for-you"] & had(user, "view")
    assert kept(user) <= items["again"] <= had(user, "purchase")
    assert items["next"] == items["for-you"] | items["again"]
    assert items["trending"] == items["for-you"]


@pytest.mark.parametrize("mode", MODES)
def test_a_mode_is_the_same_alone_for_everyone_and_by_pages(rec, mode):
    alone = rec.recommend(3, ALL, mode=mode)
    assert alone["score"].is_sorted(descending=True)
    same(scores(rec.recommend_all(ALL, mode=mode).filter(user=3)), scores(alone))
    same(pl.concat(rec.recommend(3, 4, offset=offset, mode=mode) for offset in (0, 4)), alone.head(8))


def test_an_unknown_user_gets_what_is_popular_now(rec):
    now = rec.recommend(mode="trending")
    assert now["item"].to_list() == fitted("trending").recommend(user="stranger")["item"].to_list()
    for found in (
        rec.recommend("stranger"),
        rec.recommend(history=["no such item"]),
        rec.recommend(2, mode="trending", include_seen=True),
    ):
        same(found.drop("user"), now.drop("user"))
    assert rec.recommend("stranger", mode="again").is_empty()


@pytest.mark.parametrize("mode", ["for-you", "next", "again"])
def test_a_history_or_a_table_of_them_is_answered_as_the_stored_user(rec, mode):
    if "axis=user" in str(rec.model):
        pytest.skip("a visitor has the stored twin as a neighbour")
    own, right = EVENTS.filter(user=5), scores(rec.recommend(5, ALL, mode=mode))
    same(scores(rec.recommend(history=own.drop("user"), n=ALL, mode=mode)), right)
    found = rec.recommend(visitors=EVENTS.filter(pl.col("user").is_in([5, 6])), n=ALL, mode=mode)
    same(scores(found.filter(user=5)), right)


def test_a_history_follows_the_stored_one_and_a_cart_is_never_listed(rec, caplog):
    first, second, *rest = rec.recommend(1, ALL)["item"]
    found = rec.recommend(1, ALL, history=[first, second, "no such item"])
    assert set(found["item"]) == set(rest)
    assert set(rec.recommend(1, ALL, cart=[second])["item"]) == {first, *rest, *kept(1)}  # a cart may need staples
    assert "no such item" in caplog.text
    for mode in MODES:
        cart = sorted(kept(1))[:2]
        assert not set(cart) & set(rec.recommend(1, ALL, cart=cart, mode=mode, include_seen=True)["item"])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("who", [{"user": 2}, {"user": 2, "cart": [101]}, {"history": [101, 112, 101]}])
def test_explanations_sum_to_the_score(rec, mode, who):
    for item, score in rec.recommend(**who, n=ALL, mode=mode)["item", "score"].gather_every(20).rows():
        assert rec.explain(**who, item=item, mode=mode)["contribution"].sum() == pytest.approx(
            score, abs=2e-4, rel=1e-3
        )


@pytest.mark.parametrize("mode", ["next", "again"])
def test_where_cap_and_boost_equal_the_same_done_by_hand(rec, mode):
    whole = rec.recommend(4, ALL, mode=mode)
    items = whole["item"].to_list()
    cheap = [item for item in items if FACTS[item]["price"] <= 3 and FACTS[item]["category"] != "Fresh"]
    assert rec.recommend(4, 8, mode=mode, where=["price<=3", "category!=fresh"])["item"].to_list() == cheap[:8]

    capped, counts = [], Counter()
    for item in items:
        if counts[FACTS[item]["category"]] < 2 and counts[FACTS[item]["brand"]] < 1:
            capped.append(item)
            counts.update([FACTS[item]["category"], FACTS[item]["brand"]])
    assert rec.recommend(4, ALL, mode=mode, cap=["category=2", "brand=1"])["item"].to_list() == capped

    boosted = rec.recommend(4, ALL, mode=mode, boost="category=Dairy:3")
    assert sorted(boosted["item"]) == sorted(items)
    assert boosted["score"].is_sorted(descending=True)
    for item, rank in boosted["item", "rank"].rows():
        moved_up = items.index(item) + 1 - rank
        assert moved_up >= 0 if FACTS[item]["category"] == "Dairy" else moved_up <= 0


def test_each_row_of_a_batch_has_its_own_exclusions(rec):
    histories = [pipeline_of(rec).people.history(user) for user in (1, "stranger", 2)]
    unwanted = [rec.recommend(each.user, 2)["item"].to_list() for each in histories]
    excluded = [[*map(rec.items.find, items), -1] for items in unwanted]
    profiles = pipeline_of(rec).histories.profiles(histories)
    request = Request(profiles, Query.of(5), excluded=item_rows(excluded, rec.n_items))
    lists = pipeline_of(rec).ranked(request, as_if_alone=True)
    assert lists.bounds().tolist() == [0, 5, 10, 15]
    right = [item for each in histories for item in rec.recommend(each.user, 5, offset=2)["item"]]
    assert [int(rec.items.id_text(number)) for number in lists.items.tolist()] == right


@pytest.mark.parametrize("user", [1, "stranger"])
def test_rank_keeps_every_candidate_in_the_order_of_a_list(rec, user):
    candidates = [*list(FACTS)[::3], *kept(1)]
    found = rec.rank(user, [999, *candidates, 998], mode="next")
    listed = rec.recommend(user, ALL, mode="next", include_seen=True, only=candidates)
    assert found["item"].to_list() == [*listed["item"], 999, 998]
    assert found["rank"].to_list() == list(range(1, len(found) + 1))
    np.testing.assert_allclose(found["score"][:-2], listed["score"], atol=2e-4, rtol=1e-3)
    assert found["score", "source"].tail(2).rows() == [(None, "unknown")] * 2


@pytest.mark.parametrize("mode", ["for-you", "again"])
def test_an_audience_is_the_users_whose_lists_score_the_item_highest(rec, mode):
    right = rec.recommend_all(ALL, mode=mode).filter(item=129)
    found = rec.audience(129, 1000, mode=mode)
    assert found.columns == ["rank", "user", "score"]
    assert found["score"].is_sorted(descending=True)
    same(found["user", "score"].sort("user"), right["user", "score"])
    assert rec.audience(129, 3, mode=mode, exclude_users=found["user"][0])["user"].equals(found["user"][1:4])


def test_similar_takes_the_filters_and_gives_the_whole_table(rec):
    whole = rec.similar(129, ALL)
    items = [item for item in whole["item"] if FACTS[item]["price"] > 2 and item not in had(1, "purchase", "return")]
    assert rec.similar(129, 5, user=1, where="price>2")["item"].to_list() == items[:5]
    categories = [FACTS[item]["category"] for item in rec.similar(129, cap="category=1")["item"]]
    assert len(set(categories)) == len(categories) > 0
    table = rec.similar_all(3)
    assert table.columns == ["item", "rank", "similar_item", "similar_title", "similarity"]
    assert table.filter(item=129)["similar_item"].to_list() == whole["item"].head(3).to_list()


def test_an_unavailable_item_leaves_every_list_but_can_still_be_asked_about(rec):
    gone = rec.similar(129)["item"][0]
    after = rec.with_item_changes([{"item": gone, "available": False}])
    assert gone not in after.similar(129, ALL)["item"]
    for mode in MODES:
        assert gone not in after.recommend_all(ALL, mode=mode)["item"]
    assert len(after.similar(gone)) > 0
    assert after.rank(1, [gone])["source"][0] != "unknown"
    assert gone in rec.similar(129)["item"]
    assert gone in after.with_item_changes([{"item": gone, "available": True}]).similar(129)["item"]


def test_vectors_put_items_that_go_together_close(rec):
    table = rec.vectors()
    vectors = table["vector"].to_numpy()
    assert sorted(table["item"]) == sorted(FACTS)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)
    closeness = vectors @ vectors[table["title"].index_of("Spaghetti")]
    assert "Tomato Pasta Sauce" in table["title"][np.argsort(-closeness)[:4]]


def questions(rec):
    answers = [rec.recommend(1, mode=mode, why=True, where="price<9", cap="brand=2") for mode in MODES]
    answers += [
        rec.recommend(users=[2, "stranger"], boost="category=Dairy:2", exclude="bananas", diversity=0.5),
        rec.recommend(history=["spaghetti", "nothing"], cart=[101], why=True),
        rec.recommend_all(2),
        rec.rank(1, [101, "nothing"]),
        rec.audience(129),
        rec.similar(129, where="category=Dairy|Pantry"),
        rec.similar(user=1),
        rec.similar_all(2),
        rec.explain(1, 129),
        rec.search("spagetti"),
        rec.vectors(),
    ]
    return [answer.to_dicts() for answer in answers]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_saved_or_pickled_model_answers_alike_even_in_a_forked_child(rec, tmp_path):
    right = questions(rec)
    rec.save(tmp_path / "shop.corate")
    loaded = corate.load(tmp_path / "shop.corate")
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(questions(loaded)), daemon=True)
    child.start()
    sender.close()
    try:
        assert receiver.poll(120), "the child hangs"
        assert receiver.recv() == right
    finally:
        child.kill()
    assert questions(pickle.loads(pickle.dumps(rec))) == right


@cache
def with_a_new_sauce():
    sauce = {"item": 900, "title": "Spicy Tomato Pasta Sauce", "category": "Pantry", "brand": "Nonna Pia", "price": 2.1}
    return fitted("auto").with_items(pl.DataFrame([sauce]))


@pytest.mark.parametrize("mode", ["for-you", "next"])
def test_an_item_with_no_events_is_listed_ranked_and_explained_by_its_attributes(mode):
    rec, who = with_a_new_sauce(), {"history": ["Tomato Pasta Sauce", "Spaghetti"], "mode": mode}
    [row] = rec.recommend(**who, only=[900], why=True).to_dicts()
    assert (row["item"], row["source"], row["because_kind"]) == (900, "attributes", "attributes")
    assert "which shares" in row["because"]
    assert row["score"] > 0
    assert rec.explain(**who, item=900)["contribution"].sum() == pytest.approx(row["score"], rel=1e-3)
    assert rec.rank(**who, items=[900])["score", "source"].row(0) == (
        pytest.approx(row["score"], rel=1e-3),
        "attributes",
    )


def test_an_item_with_no_events_takes_part_in_every_other_verb():
    rec = with_a_new_sauce()
    assert rec.similar(900)["title", "source"].row(0) == ("Tomato Pasta Sauce", "attributes")
    assert 900 in rec.similar("Tomato Pasta Sauce")["item"]
    assert len(rec.audience(900)) == 10
    assert rec.search("spicy")["item"].to_list() == [900]
    assert np.linalg.norm(rec.vectors().filter(item=900)["vector"][0]) == pytest.approx(1)
    assert rec.recommend(history=[900], mode="again", why=True)["item"].to_list() == [900]
    for who in ({"user": "stranger"}, {"mode": "trending"}, {"rated": [101]}):
        assert rec.recommend(**who, only=[900], why=True)["item"].to_list() == [900]
    for who in ({"rated": [900]}, {"history": [900]}, {"cart": [900]}, {"visitors": {"v": [900]}}):
        found = rec.recommend(**who, why=True)
        assert len(found) == 10
        assert 900 not in found["item"]


@pytest.mark.parametrize("mode", ["for-you", "again"])
def test_among_many_users_auto_scores_those_with_the_closest_ties(mode, monkeypatch):
    rec = fitted("auto")
    exact = rec.audience(129, 1000, mode=mode)
    monkeypatch.setattr("corate.recommender.answers.audience._SHORTLIST", len(exact) // 2)
    monkeypatch.setattr("corate.recommender.answers.audience._SHORTLIST_A_ROW", 0)
    found = rec.audience(129, 1000, mode=mode)
    assert len(found) == len(exact) // 2
    same(found["user", "score"], exact.filter(pl.col("user").is_in(found["user"].implode()))["user", "score"])
    alike, scale = rec.fitted.similar_items(rec.items.find(129)), rec.ratings.feedback.scale

    def tie(user):
        events = pipeline_of(rec).people.history(user).events
        tastes = 1 if events.values is None else scale.preference(events.values)
        return np.average(alike[events.items] ** 3 * tastes, weights=1 / np.arange(events.size, 0, -1))

    assert set(found["user"]) == set(sorted(exact["user"], key=tie, reverse=True)[: len(found)])


@pytest.mark.parametrize("rules", [{}, {"where": "price>4"}, {"cap": "category=1"}])
@pytest.mark.parametrize("spec", ["auto", "knn:keep=8"])
def test_similar_items_from_the_closest_are_those_from_all(spec, rules, monkeypatch):
    changes = [{"item": 129, "category": FACTS[min(FACTS)]["category"]}, {**FACTS[129], "item": 9999}]
    rec = fitted(spec).with_item_changes(changes)
    right = rec.similar_all(ALL, **rules).filter(pl.col("rank") <= 5)
    monkeypatch.setattr("corate.models.auto.model._WIDE_CATALOGUE", 0)
    monkeypatch.setattr("corate.models.auto.model.CLOSEST", 8)
    monkeypatch.setattr("corate.models.auto.similar.CLOSEST", 8)
    table = rec.similar_all(5, **rules)
    same(table, right)
    assert table.filter(item=129)["similarity"].equals(rec.similar(129, 5, **rules)["similarity"])
