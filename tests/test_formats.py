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

import corate
from corate.models.spec import NAMES
from corate.storage.container import FORMAT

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
def test_a_released_file_of_a_log_gives_its_recorded_answers(path):
    rec = corate.load(path)
    for question, recorded in json.loads((path.parent / "answers.json").read_text())[path.stem].items():
        found = record.answer(rec, question).select(*recorded)
        assert_frame_equal(found, pl.DataFrame(recorded, schema=found.schema), abs_tol=1e-4)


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
