"""auto with attributes, on made-up shops where each user keeps to one theme."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import corate
from corate.demo.films import tables
from corate.kernels import pool
from corate.kernels.signals import content
from corate.models.content.demand import Demand, unseen_demand
from corate.models.content.features import describe
from corate.models.content.fields import fields_of
from corate.models.content.nearest import Index, nearest_items
from corate.models.shards import Local

THEMES = ["garden", "kitchen", "camping", "guitar", "tennis", "pottery"]
KNOWN, NEW = 240, 60
IDS = [f"i{number}" for number in range(KNOWN + NEW)]
RANDOM = np.random.default_rng(0)


def theme(item):
    return int(item[1:]) % len(THEMES)


def column(cell):
    return [cell(number % len(THEMES), number) for number in range(len(IDS))]


CHINESE = ["园艺工具", "厨房用品", "露营装备", "吉他配件", "网球器材", "陶瓷艺术"]
TELLING = {
    "words": column(lambda kind, number: f"{THEMES[kind].title()} set {number}"),
    "chinese": column(
        lambda kind, number: "".join(map(chr, RANDOM.integers(0x5000, 0x6000, 9))) + CHINESE[kind] + "款" * 20
    ),
    "category": column(lambda kind, number: f"c{kind}"),
    "tags": column(lambda kind, number: f"sale{number % 7}|{THEMES[kind]}"),
    "price": column(lambda kind, number: f"{10 * kind + 5 * RANDOM.random():.3f}"),
    "added": column(lambda kind, number: f"{2000 + 3 * kind}-0{1 + number % 7}-{10 + number % 17}"),
    "vector": column(lambda kind, number: str((np.eye(8)[kind] + RANDOM.normal(0, 0.1, 8)).round(3).tolist())),
}
JUNK = {
    "sku": [f"S{number}" for number in RANDOM.permutation(len(IDS))],
    "url": [f"https://shop.example/p/{number}.html" for number in RANDOM.permutation(len(IDS))],
    "gift_wrap": RANDOM.choice(["yes", "no"], len(IDS)),
    "noise": RANDOM.random(len(IDS)),
}
TITLES = pl.DataFrame({"item": IDS, "title": TELLING["words"]})


def purchases(users=400):
    random = np.random.default_rng(1)
    rows = []
    for user in range(users):
        own = np.arange(user % len(THEMES), KNOWN, len(THEMES))
        chances = 1 / np.arange(3, len(own) + 3)
        items = {*random.choice(own, 7, replace=False, p=chances / chances.sum()), user % KNOWN}
        rows += [(f"u{user}", f"i{item}") for item in sorted(items)]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


LOG = purchases()


def on_theme(lists):
    return np.mean([theme(user) == theme(item) for user, item in lists.select("user", "item").rows()])


@pytest.fixture(scope="module")
def shop():
    return corate.fit(LOG, items=TITLES)


@pytest.mark.parametrize("name", TELLING)
def test_each_type_of_column_finds_new_items_their_users_among_junk(name):
    cells = [*TELLING[name]]
    cells[0], cells[1], cells[-1], cells[-2] = None, "?? [1,", "", "n/a"
    model = corate.fit(LOG, items=pl.DataFrame({"item": IDS, name: cells, **JUNK}), columns="title=sku")
    lists = model.recommend_all(3, only=IDS[KNOWN:])
    assert on_theme(lists) > 0.95
    assert set(lists["source"]) == {"attributes"}
    assert model.fitted.choices()[f"trust in {name}"] > 0.8
    assert len(model.recommend("u0", 1000, only=IDS[KNOWN:])) == NEW  # broken cells lose no item


def test_junk_alone_changes_no_list():
    plain, junk = corate.fit(LOG), corate.fit(LOG, items=pl.DataFrame({"item": IDS, **JUNK}))
    assert junk.fitted.content.reliability == 0
    assert junk.recommend_all(10)["item"].equals(plain.recommend_all(10)["item"])


def test_features_none_leaves_new_items_out():
    model = corate.fit(LOG, items=TITLES, columns="features=none")
    assert model.fitted.n_items == KNOWN


def test_a_new_item_works_in_a_history_in_similar_and_in_reasons(shop):
    new = IDS[-1]
    for asked in ({"rated": [new]}, {"history": [new]}):
        listed = shop.recommend(n=10, **asked)
        assert {theme(item) for item in listed["item"]} == {theme(new)}
        assert set(listed["source"]) == {"attributes"}
    assert {theme(item) for item in shop.similar(new)["item"]} == {theme(new)}
    assert {theme(item) for item in shop.similar("i5", 5, only=IDS[KNOWN:])["item"]} == {theme("i5")}
    assert "title: garden" in shop.recommend("u0", 1, only=IDS[KNOWN:], why=True)["because"][0]


@pytest.mark.parametrize("timed", [False, True])
def test_terms_add_up_to_the_scores(shop, timed):
    model = corate.fit(launches(fresh=True), items=TITLES) if timed else shop
    rare = IDS[int(np.argmax(shop.fitted.content.novelties))]
    for history in (IDS[:3], [rare], [IDS[3], IDS[-1]], [IDS[-2], IDS[-5]]):
        listed = model.recommend(history=history, n=len(IDS)).filter(pl.col("source") != "popular")
        assert listed["item"].is_in(IDS[-NEW // 2 :]).any()
        ranked = model.rank(history=history, items=listed["item"], mode="for-you").sort("item")
        np.testing.assert_allclose(ranked["score"], listed.sort("item")["score"], rtol=1e-3, atol=1e-6)
        for item, score in listed["item", "score"].gather_every(12).rows():
            assert model.explain(history=history, item=item)["contribution"].sum() == pytest.approx(score, rel=1e-3)


def test_a_history_of_new_items_leads_the_ranker_to_their_theme():
    model = corate.fit(launches(fresh=True), items=TITLES)
    listed = model.recommend(history=[IDS[-1]], n=5)
    assert {theme(item) for item in listed["item"]} == {theme(IDS[-1])}
    assert set(listed["source"]) == {"attributes"}


def test_new_items_with_no_link_to_the_history_still_go_by_their_attributes(monkeypatch):
    monkeypatch.setattr("corate.models.content.links._MOST_LINKS", 3)
    model = corate.fit(LOG, items=TITLES)
    lists = model.recommend_all(8, only=IDS[KNOWN:])
    assert on_theme(lists) > 0.95
    ranked = model.rank("u0", IDS[KNOWN:], mode="for-you")
    assert ranked["score"].head(8).to_list() == pytest.approx(lists.filter(user="u0")["score"].to_list(), rel=1e-4)
    last = lists.row(7, named=True)
    assert model.explain(last["user"], last["item"])["contribution"].sum() == pytest.approx(last["score"], rel=1e-4)


def launches(fresh):
    """A log in which the latest purchases are of items that were just launched, or else of the same old ones."""
    random = np.random.default_rng(2)
    log = LOG.with_columns(time=1_600_000_000 + pl.Series(random.integers(0, 10**7, len(LOG))))
    if not fresh:
        return log
    users = np.arange(330)
    items = KNOWN + users % len(THEMES) + len(THEMES) * random.integers(0, 5, len(users))
    late = {
        "user": [f"u{user}" for user in users],
        "item": [IDS[item] for item in items],
        "time": 1_611_000_000 + users,
    }
    return pl.concat([log, pl.DataFrame(late)])


def test_new_items_appear_as_far_as_new_items_were_wanted():
    def share(fresh):
        lists = corate.fit(launches(fresh), items=TITLES).recommend_all(10)
        return lists["item"].is_in(IDS[KNOWN + NEW // 2 :]).mean()

    assert share(fresh=False) < 0.01
    assert share(fresh=True) > 0.1


@pytest.mark.parametrize("unwanted", [0, 1])
def test_a_posted_film_reaches_its_fans_where_the_log_says_little_about_new_items(unwanted):
    ratings, films = tables()
    extra = pl.DataFrame({"item": [900], "title": ["Opening Night"], "genres": ["Horror"]}).cast(films.schema)
    model = corate.fit(ratings, items=pl.concat([films, extra.head(unwanted)]))
    model = model.with_item_changes([{"item": 901, "title": "Vampire Graveyard Ferry", "genres": "Horror"}])

    def titles(genre, n):
        liked = films.filter(genres=genre)["item"].head(7)
        return model.recommend(rated=dict.fromkeys(liked, 5), n=n)["title"].to_list()

    assert "Vampire Graveyard Ferry" in titles("Horror", 10)
    assert "Vampire Graveyard Ferry" not in titles("Romance", 10)
    assert (
        model.recommend_all(10)["title"].eq("Vampire Graveyard Ferry").sum() > 0.05 * model.fitted.data.by_user.height
    )


def test_items_join_a_saved_model_with_no_refit(tmp_path):
    corate.fit(LOG, items=TITLES[:KNOWN]).save(tmp_path / "old.corate")
    old = corate.load(tmp_path / "old.corate")
    before = old.recommend_all(5)
    grown = old.with_items(TITLES[KNOWN:-10]).with_items(TITLES)
    lists = grown.recommend_all(3, only=IDS[KNOWN:])
    assert on_theme(lists) > 0.95
    assert grown.fitted.content.later.tolist() == list(range(KNOWN, KNOWN + NEW))
    assert_frame_equal(old.recommend_all(5), before)
    grown.save(tmp_path / "grown.corate")
    assert_frame_equal(corate.load(tmp_path / "grown.corate").recommend_all(3, only=IDS[KNOWN:]), lists)


def test_a_changed_item_follows_its_new_attributes_and_new_words_can_be_shared(shop):
    titles = {"item": ["i240", "x", "y"], "title": ["Tennis set", "Zeppelin", "Zeppelin model"]}
    changed = shop.with_items(pl.DataFrame(titles))
    assert {theme(item) for item in changed.similar("i240")["item"]} == {THEMES.index("tennis")}
    assert {theme(user) for user in changed.audience("i240", 20)["user"]} == {THEMES.index("tennis")}
    assert changed.similar("x")["item"].to_list() == ["y"]


def test_a_new_item_is_predicted_like_the_items_that_it_resembles():
    random = np.random.default_rng(3)
    users, items = np.nonzero(random.random((150, KNOWN)) < 0.2)
    stars = np.where(users % 2 == items % 2, 5, 2) - random.integers(0, 2, len(users))
    model = corate.fit(pl.DataFrame({"user": users, "item": [IDS[i] for i in items], "rating": stars}), items=TITLES)
    assert model.predict(0, "i240") > 3.8
    assert model.predict(0, "i241") < 2.2
    assert model.prediction(0, "i240")["source"][0] == "attributes"


def test_a_fit_is_the_same_on_any_number_of_threads(shop):
    threads = pool.threads()
    try:
        pool.set_threads(1 if threads > 1 else 2)
        other = corate.fit(LOG, items=TITLES).fitted.content
        np.testing.assert_array_equal(other.inward.values, shop.fitted.content.inward.values)
        assert other.weights == shop.fitted.content.weights
    finally:
        pool.set_threads(threads)


@pytest.mark.parametrize("users", [1, 3])
def test_a_tiny_log_uses_the_titles_as_they_are(users):
    log = pl.DataFrame({"user": list("abc")[:users], "item": list("123")[:users]})
    items = pl.DataFrame({"item": list("12345"), "title": ["Red tea", "Blue cup", "Pen", "Green tea", "Tall cup"]})
    model = corate.fit(log, items=items)
    assert model.recommend("a", 1, only=["4", "5"])["title"].to_list() == ["Green tea"]


def test_words_ignore_case_accents_and_width():
    field, _ = next(fields_of(pl.Series("title", ["Amélie's CAFÉ", "x"])))
    rows = field.encode(pl.Series(["Amélie's CAFÉ", "ａｍｅｌｉｅｓ café"])).to_dense()
    assert rows[0].sum() == 2
    np.testing.assert_array_equal(rows[0], rows[1])


@pytest.fixture(scope="module")
def features():
    attributes = pl.DataFrame({name: TELLING[name] for name in ("words", "tags", "vector")})
    return describe(Local(corate.read(LOG[:20]).feedback), attributes, 0).features


def test_nearest_items_match_the_dense_product(features):
    cosines = features.to_dense() @ features.to_dense().T
    np.testing.assert_allclose(cosines.diagonal(), 1, rtol=1e-5)
    np.fill_diagonal(cosines, 0)
    near = nearest_items(features, 7)
    np.testing.assert_allclose(near.values.reshape(-1, 7), -np.sort(-cosines)[:, :7], atol=1e-6)
    np.testing.assert_allclose(near.values, cosines[near.row_numbers(), near.indices], atol=1e-6)


def test_the_evidence_for_links_matches_its_formulas(features):
    every, dense = np.arange(features.height, dtype=np.int32), features.to_dense()
    company = nearest_items(features, 40)
    near = Index(features, every, 1000).nearest(features, every, 8)
    sources, evidence = content.link_evidence(features, every, features, company, *near, 4, 3.0)
    for target in (0, 17, 299):
        own, voters = sources[target], sources[target, :4]
        cosines = dense @ dense[target]
        ridge = np.linalg.solve(dense[voters] @ dense[voters].T + 3 * np.eye(4), cosines[voters])
        votes = cosines[voters] ** 2 @ company.to_dense()[voters]
        expected = [cosines[own], np.pad(ridge, (0, 8)), votes[own], (ridge @ company.to_dense()[voters])[own]]
        np.testing.assert_allclose(evidence[:, target], expected, atol=1e-4)
        votes[[target, *own[:8]]] = 0
        np.testing.assert_allclose(np.sort(votes[own[8:]]), np.sort(votes)[-4:], atol=1e-6)


def test_demand_matches_a_dense_ridge_regression(features):
    counts, items = np.random.default_rng(4).integers(1, 50, KNOWN), np.arange(KNOWN)
    tokens, roots = (features.to_dense() != 0).astype(float), np.sqrt(counts)
    known = tokens[:KNOWN]
    duals = np.linalg.solve(known @ known.T + 20 * np.eye(KNOWN), roots / roots.mean() - 1)
    expected = np.log(np.maximum(1 + tokens @ known.T @ duals, 0.3))
    np.testing.assert_allclose(Demand.learn(features, counts, items).of(features), expected, atol=1e-3)


def test_an_items_own_users_do_not_reach_the_demand_that_it_practises_with(features):
    counts, items = np.random.default_rng(4).integers(1, 50, KNOWN), np.arange(KNOWN)
    before = unseen_demand(features, counts, items)
    counts[7] = 5000
    assert np.flatnonzero(unseen_demand(features, counts, items) == before).tolist() == list(range(2, KNOWN, 5))
