"""Impressions are read from every source, and kept apart from what users did."""

import pickle

import numpy as np
import polars as pl
import pytest

import corate
from corate.recommender import pipeline_of

T = 1_700_000_000
COLUMNS = ["user", "item", "event", "time", "list", "position"]
ROWS = [
    ("ann", "a", "impression", T, "x", 1),
    ("ann", "b", "impression", T, "x", 2),
    ("ann", "b", "click", T + 5, "x", None),
    ("ann", "b", "purchase", T + 50, None, None),
    ("bob", "a", "purchase", T + 60, None, None),
    ("bob", "c", "click", T + 70, None, None),
    ("ann", "a", "impression", T + 90, "y", 2),
    ("ann", "unloved", "impression", T + 95, "y", 3),
    ("idle", "a", "impression", T + 99, None, None),
]
IMPRESSIONS = [
    ("ann", "a", T, 1, 1),
    ("ann", "b", T, 1, 2),
    ("ann", "a", T + 90, 2, 2),
    ("ann", "unloved", T + 95, 2, 3),
    ("idle", "a", T + 99, 3, None),
]


def table(rows=ROWS):
    return pl.DataFrame(rows, COLUMNS, orient="row")


def shown_to(rec, user, **given):
    pipeline = pipeline_of(rec)
    impressions = pipeline.people.find(user, given, None).profiles.impressions
    return [] if impressions is None else [pipeline.items.id_text(item) for item in impressions.items.tolist()]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_lists_and_positions_and_the_same_events_as_without_them(tmp_path, suffix):
    getattr(table(), f"write_{suffix}")(tmp_path / f"log.{suffix}")
    ratings = corate.read(tmp_path / f"log.{suffix}")
    assert ratings.to_impressions().rows() == IMPRESSIONS
    assert ratings.to_events().equals(corate.read(table().filter(pl.col("event") != "impression")).to_events())
    assert not ratings.findings


def test_a_flag_names_the_kind_and_the_columns():
    renamed = table().rename({"list": "strip", "position": "nth"})
    renamed = renamed.with_columns(pl.col("event").replace("impression", "served"))
    ratings = corate.read(renamed, events="served=shown", columns="list=strip,position=nth")
    assert ratings.to_impressions().rows() == IMPRESSIONS
    assert corate.read(table(), events="impression=ignore").to_impressions() is None


def test_an_id_that_a_placement_always_has_is_not_one_endless_list():
    rows = [("ann", "a", "impression", T + seconds, "home", 1) for seconds in (0, 10, 86_400)]
    assert corate.read(table(rows + ROWS[2:6])).to_impressions()["list"].to_list() == [1, 1, 2]


def test_an_impression_needs_no_quantity_and_is_no_return():
    quantities = pl.Series([0, -1, None, 2, 3, None, None, None, None])
    ratings = corate.read(table().with_columns(quantity=quantities))
    assert ratings.to_impressions().rows() == IMPRESSIONS
    assert ratings.to_events()["rating"].to_list() == [1, 2, 3, 1]


def test_only_impressions_are_nothing_to_fit():
    with pytest.raises(corate.CorateError, match="only impressions"):
        corate.read(table().filter(event="impression"))


@pytest.mark.parametrize("model", ["auto", "popular", "ease", "als", "trending"])
def test_a_shown_item_is_not_hidden_and_a_user_with_only_impressions_gets_a_list(model):
    rec = corate.fit(table(), model)
    assert "a" in rec.recommend("ann")["item"]
    assert {"a", "b"} <= set(rec.recommend("idle")["item"])
    assert rec.rank("bob", ["unloved", "b"])["score"].is_finite().to_list() == [True, True]


@pytest.mark.parametrize("model", ["auto", "popular", "trending"])
def test_later_impressions_join_the_fitted_ones_and_are_saved(tmp_path, model):
    rec = corate.fit(table(), model)
    later = rec.with_events(table([("ann", "fresh", "impression", T + 200, "z", 1)]))
    later = later.with_events(
        table([("new", "c", "impression", T + 300, "w", 1), ("bob", "b", "click", T, None, None)])
    )
    later.save(tmp_path / "m.corate")
    for each in (later, corate.load(tmp_path / "m.corate"), pickle.loads(pickle.dumps(later))):
        assert shown_to(each, "ann") == ["a", "b", "a", "unloved", "fresh"]
        assert shown_to(each, "new") == ["c"]
        assert shown_to(each, "bob") == []
        assert len(each.recommend(["ann", "bob", "new", "nobody"])["user"].unique()) == 4
        assert len(each.ratings.to_events()) == 5
    assert shown_to(rec, "ann") == ["a", "b", "a", "unloved"]
    merged = corate.read(later.ratings).to_impressions()
    assert merged.select("user", "item").rows()[4:] == [("ann", "fresh"), ("idle", "a"), ("new", "c")]
    assert later.ratings.without_histories().to_impressions() is None


@pytest.mark.parametrize("values", [{}, {"rating": [5, 3, 4]}, {"quantity": [1, 2, 1], "order_id": [1, 2, 2]}])
def test_a_log_with_no_kinds_or_times_takes_later_impressions(values):
    rec = corate.fit(pl.DataFrame({"user": ["ann", "bob", "bob"], "item": ["a", "a", "b"], **values}), "popular")
    later = rec.with_events(pl.DataFrame({"user": ["ann"], "item": ["b"], "event": ["impression"]}))
    assert shown_to(later, "ann") == ["b"]
    assert later.recommend("ann").equals(rec.recommend("ann"))
    assert later.ratings.to_events().equals(rec.ratings.to_events())


def test_a_history_and_visitors_may_hold_impressions():
    rec = corate.fit(table(), "popular")
    history = [{"item": "c", "event": "impression"}, {"item": "b", "event": "purchase"}]
    assert shown_to(rec, None, history=history) == ["c"]
    assert shown_to(rec, "ann", history=history) == ["a", "b", "a", "unloved", "c"]
    assert shown_to(rec, None, visitors={"v": history, "w": history[:1], "x": []}) == ["c", "c"]
    assert set(rec.recommend(history=history)["item"]) == {"a", "c", "unloved"}


def test_a_split_keeps_no_impression_that_leads_to_a_held_out_event():
    ratings = corate.read(table([*ROWS, ("ann", "a", "click", T + 91, "y", None)]))
    kept = ratings.with_events(np.array([True, True, False, True, True]))
    assert kept.to_impressions().rows() == IMPRESSIONS[:2]
