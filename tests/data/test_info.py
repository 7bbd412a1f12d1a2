import json

import polars as pl
import pytest
from typer.testing import CliRunner

import corate
from corate.cli.app import app

RATINGS = "user,item,rating\na,x,5\na,y,3\nb,x,\nb,y,3\n"


def info(*arguments):
    result = CliRunner().invoke(app, ["info", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def _own_log_handlers(monkeypatch):
    monkeypatch.setattr("corate.cli.terminal.attach", lambda: None)


def test_for_people(write):
    words = " ".join(info(write(RATINGS)).split())
    for fact in ("Ratings 3", "Users 2", "Density 75%", "Scale 3 to 5", "Left out 1 row with no rating (line 4)"):
        assert fact in words
    assert "Events 2" in " ".join(info(write("a,x\nb,x\n")).split())


def test_for_programs(write, tmp_path):
    source = write(RATINGS)
    printed = json.loads(info(source, "--format", "json"))
    assert (printed["ratings"], printed["users"], printed["items"]) == (3, 2, 2)
    for name in ("info.json", "info.csv"):
        assert not info(source, "-o", tmp_path / name)
    assert json.loads((tmp_path / "info.json").read_text()) == printed
    assert pl.read_csv(tmp_path / "info.csv").select("ratings", "scale_high").rows() == [(3, 5)]


def test_a_saved_model(write, tmp_path):
    corate.fit(corate.read(write(RATINGS)), "knn:k=7").save(tmp_path / "model")
    printed = json.loads(info(tmp_path / "model", "--format", "json"))
    assert (printed["ratings"], printed["model"]) == (3, "knn:k=7")
    assert "knn:k=7" in info(tmp_path / "model")
