"""Model files of every released format still open, whole, and give the answers that they gave.

`formats/1` holds each model fitted to `samples.matrix(30, 16, 0.4)`, with what `answers` returned then.
The other folders were written by their release's `formats/record.py`.
"""

import json
from pathlib import Path

import polars as pl
import pytest
from formats import record, record_whole
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

import corate
from corate.models.spec import NAMES
from corate.storage.container import FORMAT

FROM_THE_RANKER = ("user", "terms", "for-you", "next", "again")
FORMATS = Path(__file__).parent / "formats"


def answers(rec):
    return {
        "ratings": rec.ratings.to_frame().head(20),
        "user": rec.recommend(user="u3", n=100, where="genres=B").drop("rank").sort("item"),
        "visitor": rec.recommend(rated={"Film 2": 5, 7: 1}, n=100).drop("user", "rank").sort("item"),
    }


def test_the_current_format_has_a_file_for_every_model():
    assert {path.stem.rpartition("-")[2] for path in FORMATS.glob(f"{FORMAT}/*.corate")} >= set(NAMES)


@pytest.mark.parametrize("path", sorted(FORMATS.glob("1/*.corate")), ids=lambda path: path.stem)
def test_a_released_file_gives_its_recorded_answers(path):
    recorded = json.loads((path.parent / "answers.json").read_text())[path.stem]
    for question, found in answers(corate.load(path)).items():
        assert_frame_equal(found, pl.DataFrame(recorded[question], schema=found.schema), abs_tol=1e-4)


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("[0-9]*/*-*.corate")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_file_of_a_log_gives_its_recorded_answers(path, caplog):
    rec = corate.load(path)
    is_relearned = "learned again" in caplog.text
    for question, recorded in json.loads((path.parent / "answers.json").read_text())[path.stem].items():
        found = record.answer(rec, question).select(*recorded)
        recorded = pl.DataFrame(recorded, schema=found.schema)
        if is_relearned and question in FROM_THE_RANKER:
            assert found.columns == recorded.columns
            if question != "terms":
                both = found.join(recorded, on="item")
                assert len(found) == len(recorded) <= len(both) + 2  # the last rows may be other new items
                assert len(both) < 20 or spearmanr(both["score"], both["score_right"]).statistic > 0.5
        else:
            assert_frame_equal(found, recorded, abs_tol=1e-4)


def test_a_ranker_of_0_2_is_learned_again_with_a_notice_and_can_be_saved(tmp_path, caplog):
    rec = corate.load(FORMATS / "2-whole" / "shop.corate")
    assert "learned again" in caplog.text
    assert rec.recommend(cart=["Spaghetti"], n=1)["title"][0] == "Tomato Pasta Sauce"
    rec.save(tmp_path / "shop.corate")
    caplog.clear()
    assert corate.load(tmp_path / "shop.corate").recommend(1, mode="next").equals(rec.recommend(1, mode="next"))
    assert not caplog.text


def test_the_notices_advice_saves_a_current_file_with_the_same_settings(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    corate.load(FORMATS / "2-whole" / "shop.corate")
    exec(caplog.text.partition("in Python: ")[2].splitlines()[0])
    caplog.clear()
    assert corate.load("NEW.corate").model == corate.Auto(head=60, trend=0.5)
    assert not caplog.text


def test_a_file_of_0_2_without_histories_answers_from_what_survives_and_says_so(caplog):
    rec = corate.load(FORMATS / "2-whole" / "shop_bare.corate")
    assert "ignore the order" in caplog.text
    assert rec.similar("Spaghetti", 1, relation="together")["title"][0] == "Tomato Pasta Sauce"
    for mode in ("for-you", "next", "trending"):
        assert len(rec.recommend(history=["Spaghetti"], mode=mode, why=True)) == 10
    assert rec.recommend(history=["Spaghetti"], mode="again")["title"].to_list() == ["Spaghetti"]
    assert "Tomato Pasta Sauce" in rec.recommend(cart=["Spaghetti"])["title"]


def test_a_file_of_format_1_knows_that_its_events_are_merged_even_once_saved_again(tmp_path):
    corate.load(FORMATS / "1-logs" / "counts-2-knn.corate").save(tmp_path / "again.corate")
    data = corate.load(tmp_path / "again.corate").ratings.feedback
    assert (data.merged, data.has_histories, data.shape.clock, data.log.size) == (True, True, "dates", data.size)
    assert not corate.load(FORMATS / "1-logs" / "counts-bare-knn.corate").ratings.feedback.has_histories


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*-whole/*.corate")), ids=lambda path: path.stem)
def test_a_released_file_keeps_every_event_item_setting_and_predicted_rating(path):
    recorded = json.loads((path.parent / "contents.json").read_text())[path.stem]
    found = record_whole.contents(corate.load(path))
    assert found.keys() == recorded.keys()
    for name, table in found.items():
        assert_frame_equal(table, pl.DataFrame(recorded[name], schema=table.schema), abs_tol=1e-4)
