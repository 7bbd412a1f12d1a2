"""A recommender takes in later events with no refit."""

import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import corate
from corate import CorateError
from corate.data import later_log
from corate.models.popular import FittedPopular
from corate.recommender import pipeline_of
from corate.recommender.histories.stored import StoredUsers

START = 1_704_067_200
SPECS = ["auto", "knn", "als", "ease", "popular", "trending", "repeat"]
COLUMNS = ["user", "item", "event", "time"]


def clicks(seed, count, users, items, start):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "user": rng.integers(0, users, count),
            "item": rng.integers(0, items, count),
            "event": rng.choice(["view", "purchase"], count),
            "time": start + 60 * np.arange(count),
        }
    )


LOG = clicks(0, 600, 30, 40, START)
LATER = clicks(1, 200, 40, 46, START + 36_000)


def frame(*rows, columns=COLUMNS):
    return pl.DataFrame(list(rows), schema=columns[: len(rows[0])], orient="row")


@cache
def fitted(spec):
    return corate.fit(LOG, spec)


@cache
def stepped(spec):
    rec = fitted(spec)
    for step in LATER.iter_slices(30):
        rec = rec.with_events(step)
    return rec


def history(rec, user):
    events = pipeline_of(rec).people.history(user).events
    return [rec.items.id_text(item) for item in events.items.tolist()]


def test_histories_are_those_of_the_whole_log_however_it_is_cut_or_late_its_rows_are():
    rec = fitted("popular")
    for step in LATER.sample(fraction=1, shuffle=True, seed=0).iter_slices(7):
        rec = rec.with_events(step)
    whole = pl.concat([LOG, LATER]).sort("user", "time")
    for (user,), rows in whole.group_by("user"):
        assert history(rec, user) == rows["item"].cast(pl.String).to_list()
    assert rec.ratings.to_events()[COLUMNS].rows() == whole.rows()
    assert len(rec.ratings.later.runs) <= 5


@pytest.mark.parametrize("spec", SPECS)
def test_a_stored_user_is_answered_as_a_visitor_with_the_same_events(spec):
    rec, whole = stepped(spec), pl.concat([LOG, LATER])
    for mode in rec.modes:
        everyone = rec.recommend_all(5, mode=mode).sort("user", "rank")
        assert everyone["user", "item"].equals(rec.recommend_all(5, mode=mode, visitors=whole)["user", "item"])
        for user in (3, 35):
            alone = rec.recommend(user, 5, mode=mode, why=True)
            assert alone["item"].to_list() == everyone.filter(user=user)["item"].to_list()
    bought = whole.filter(user=35, event="purchase")["item"].to_list()
    assert bought and not set(bought) & set(rec.recommend(35, 50)["item"])


@pytest.mark.parametrize("spec", SPECS)
def test_an_audience_reads_a_block_of_users_at_a_time(spec, monkeypatch):
    rec, read, sizes = stepped(spec), StoredUsers.profiles, []
    monkeypatch.setattr("corate.recommender.answers.audience._BATCH_ENTRIES", 500)
    monkeypatch.setattr(StoredUsers, "profiles", lambda self, users: sizes.append(len(users)) or read(self, users))
    audience = rec.audience(3, 100)
    assert 1 < max(sizes) <= 6 < len(audience)
    alone = [rec.rank(user, [3], mode="for-you")["score"][0] for user in audience["user"]]
    assert audience["score"].to_list() == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("spec", SPECS)
def test_every_question_takes_a_new_user_and_a_new_item(spec):
    rec = stepped(spec)
    assert sorted(rec.rank(35, [44, 1, 2])["item"]) == [1, 2, 44]
    score = rec.rank(35, [44], mode="for-you")["score"][0]
    assert rec.explain(35, 44)["contribution"].sum() == pytest.approx(score, abs=1e-4)
    buyers = set(LATER.filter(item=44, event="purchase")["user"])
    assert set(rec.audience(44, 100, exclude_users=[36])["user"]) == set(range(40)) - buyers - {36}
    assert 44 not in rec.similar(44)["item"]
    assert len(rec.similar(user=35)) and len(rec.similar_all(2))
    assert rec.vectors()["item"].sort().to_list() == list(range(46))
    assert rec.search("44")["item"][0] == 44
    assert len(rec.recommend(history=[44], n=3, diversity=0.5, why=True)) == 3
    assert 44 in rec.recommend("stranger", 46)["item"]


@pytest.mark.parametrize("spec", SPECS)
def test_saving_and_pickling_lose_nothing(spec, tmp_path):
    rec = stepped(spec)
    rec.save(tmp_path / "m.corate")
    more = frame(("new", 99, "purchase", START + 49_000), (35, 44, "view", START + 49_001))
    for copy in (corate.load(tmp_path / "m.corate"), pickle.loads(pickle.dumps(rec))):
        assert copy.ratings.to_events().equals(rec.ratings.to_events())
        for mode in rec.modes:
            assert copy.recommend_all(mode=mode).equals(rec.recommend_all(mode=mode))
        assert copy.with_events(more).recommend_all().equals(rec.with_events(more).recommend_all())


def test_the_old_recommender_is_unchanged_and_can_branch():
    rec = stepped("knn")
    before = rec.recommend_all()
    first, second = (rec.with_events(frame((user, item))) for user, item in (("a", "x"), ("b", "y")))
    assert rec.recommend_all().equals(before) and rec.items.find("x") < 0
    assert (history(first, "a"), history(first, "b"), history(second, "b")) == (["x"], [], ["y"])


def test_a_refit_learns_from_the_later_events():
    refitted, whole = corate.fit(stepped("knn").ratings, "knn"), corate.fit(pl.concat([LOG, LATER]), "knn")
    assert refitted.recommend_all().equals(whole.recommend_all())


def test_a_model_gets_the_new_events_among_their_users_latest(monkeypatch):
    given = []
    monkeypatch.setattr(FittedPopular, "with_events", lambda self, later: given.append(later) or self)
    monkeypatch.setattr(later_log, "EARLIER_EVENTS", 2)
    rec = fitted("popular").with_events(frame((3, 7, "view", START + 40_000)))
    rec.with_events(frame((77, 50, "view", START + 40_002), (3, 8, "view", START + 39_000)))
    assert len(given) == 2  # it is its own fallback, and is told once
    users, histories, is_later, *_ = given[-1]
    assert (users.tolist(), histories.indptr.tolist(), histories.width) == ([3, 30], [0, 3, 4], 41)
    assert histories.items.tolist() == [LOG.filter(user=3)["item"][-1], 8, 7, 40]
    assert is_later.tolist() == [False, True, False, True]


def test_later_events_move_the_present():
    rec = stepped("knn")
    assert pipeline_of(rec).people.visit(history=[1]).events.times.tolist() == [LATER["time"].max()]


def test_later_rows_are_read_as_the_log_was(tmp_path):
    (tmp_path / "log.csv").write_text("a,b,stars,when\nx,1,5,01/20/2024\nx,2,1,01/21/2024\ny,1,3,01/22/2024\n")
    (tmp_path / "later.csv").write_text("a,b,stars,when\nz,1,2,02/03/2024\n")
    corate.fit(tmp_path / "log.csv", "knn", columns="user=b,item=a").save(tmp_path / "m.corate")
    rec = corate.load(tmp_path / "m.corate").with_events(tmp_path / "later.csv")
    assert rec.ratings.to_events().filter(item="z").row(0) == (1, "z", 2.0, START + 33 * 86_400)


def test_a_later_rating_replaces_the_first_and_one_off_the_scale_is_refused():
    columns = ["user", "item", "rating"]
    ratings = frame(*[(user, item, 1 + (user + item) % 5) for user in range(8) for item in range(6)], columns=columns)
    for spec in ("auto", "knn", "svd", "baseline", "popular"):
        rec = corate.fit(ratings, spec).with_events(frame((0, 0, 5), (9, 1, 2), (9, 70, 4), columns=columns))
        assert pipeline_of(rec).people.history(0).values.tolist() == [5, 2, 3, 4, 5, 1]
        assert rec.predict(9, 2) == pytest.approx(rec.predict(rated={1: 2, 70: 4}, item=2))
        pairs = rec.predict_pairs(frame((9, 2), (9, 70), (0, 70), (50, 70)))
        assert pairs["predicted"][0] == pytest.approx(rec.predict(9, 2)) and pairs["predicted"].is_between(1, 5).all()
        assert rec.recommend(0)["item"].to_list() == [70]
    with pytest.raises(CorateError, match="off the scale"):
        rec.with_events(frame((0, 0, 99), columns=columns))
    with pytest.raises(CorateError, match="fitted on ratings"):
        rec.with_events(frame((0, 0)))
    with pytest.raises(CorateError, match="Did you mean 'columns'"):
        rec.with_events(ratings, colums="user=user")
    matrix = sparse.csr_array(([4.0], ([1], [2])), shape=(2, 3))
    for source in (matrix, corate.read(frame((1, 2, 4), columns=columns))):
        assert pipeline_of(rec.with_events(source)).people.history(1).values[2] == 4


def test_an_order_may_go_on_in_the_next_table_and_a_guests_order_is_kept():
    columns = ["user", "item", "order_id", "time"]
    orders = [(user, item, f"o{user}", START + user) for user in range(5) for item in (user, user + 1)]
    rec = corate.fit(frame(*orders, columns=columns), "knn")
    rec = rec.with_events(frame((0, 3, "p", START + 10), (0, 4, "q", START + 11), columns=columns))
    rec = rec.with_events(frame((0, 5, "p", START + 12), (None, 2, "g", START + 13), columns=columns))
    events = rec.ratings.to_events()
    baskets = events.filter(user=0).group_by("basket", maintain_order=True).agg("item")
    assert baskets["item"].to_list() == [[0, 1], [3, 5], [4]]
    assert events.filter(pl.col("user").is_null())["item"].to_list() == [2]
    assert rec.recommend_all(1)["user"].to_list() == [0, 1, 2, 3, 4]


def test_a_table_with_nothing_to_take_in_changes_nothing():
    rec = fitted("knn")
    for table in (LATER.clear(), LATER.with_columns(event=pl.lit("cancelled"))):
        assert rec.with_events(table).ratings.later is None


@pytest.mark.parametrize("spec", ["auto", "knn"])
def test_a_new_item_meets_the_filters_and_can_be_described_afterwards(spec, tmp_path):
    items = pl.DataFrame({"item": range(42), "title": [f"Item {item}" for item in range(42)], "size": ["S", "L"] * 21})
    rec = corate.fit(LOG, spec, items=items.with_columns(available=pl.col("item") > 0)).with_events(LATER)
    assert rec.recommend("stranger", 50, where="size=")["item", "title"].sort("item").rows() == [
        (item, None) for item in range(42, 46)
    ]
    rec = rec.with_item_changes([{"item": 44, "title": "Late", "size": "XL"}]).with_events(frame((1, 60)))
    rec.save(tmp_path / "m.corate")
    for each in (rec, corate.load(tmp_path / "m.corate")):
        assert each.recommend("stranger", where="size=XL")["item", "title"].rows() == [(44, "Late")]
        assert history(each, 1)[-1] == "60"
        assert len(each.recommend(1, cap="size=1", boost="size=XL:2")) >= 3
