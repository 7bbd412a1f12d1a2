"""`--spark` on the command line."""

import inspect
import os
import re
import subprocess
import sys

import polars as pl
import pytest
import samples
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import corate
from corate.cli.app import app
from corate.progress import log


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.long(samples.matrix(60, 30, 0.3)).write_csv("ratings.csv")
    yield tmp_path
    log.handlers.clear()


def command(words):
    """Run as a user who has set none of Spark's variables."""
    plain = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    done = subprocess.run([sys.executable, "-m", "corate", *words.split()], env=plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not os.path.exists(re.search(r"its log in (.*)\.", done.stderr)[1])
    return done


def refusal(words):
    result = CliRunner().invoke(app, words.split())
    assert result.exit_code == 2
    [line] = result.stderr.splitlines()
    return line


def test_a_model_without_histories_serves_posted_profiles(on_spark, folder):
    pytest.importorskip("fastapi")
    from starlette.testclient import TestClient

    from corate.service.http.app import build
    from corate.service.state.building import install
    from corate.service.state.live import Live
    from corate.service.state.source import Source
    from corate.service.state.store import Store

    done = command("fit ratings.csv -o model.corate --model knn --no-histories --spark local-cluster[2,1,2048]")
    assert done.stdout == ""
    assert "WARN" not in done.stderr
    assert sorted(os.listdir(folder)) == ["model.corate", "ratings.csv"]
    (store := Store(str(folder / "store.db"))).create()
    file = folder / "model.corate"
    source = Source(lambda: corate.load(file), "", model_file=file)
    service = build(Live(store, install(source, source.snapshot(), store, folder / "models")), None)
    wanted = corate.fit("ratings.csv", "knn").recommend(rated={3: 5, 4: 2})
    with TestClient(service, base_url="http://127.0.0.1") as client:
        posted = client.post("/api/recommend", json={"rated": {"3": 5, "4": 2}}).json()
        client.post(
            "/api/ratings", json=[{"user": "9", "item": "3", "rating": 5}, {"user": "9", "item": "4", "rating": 2}]
        )
        stored = client.get("/api/recommend?user=9").json()
    for rows in (posted, stored):
        assert [int(row["item"]) for row in rows] == wanted["item"].to_list()
        assert [row["predicted"] for row in rows] == pytest.approx(wanted["predicted"].to_list(), abs=1e-4)


@pytest.mark.parametrize("output", ["-o lists.parquet", "-o lists --format json"])
def test_a_saved_model_lists_for_everyone(on_spark, folder, output):
    (model := corate.fit("ratings.csv", "knn")).save("model.corate")
    command(f"recommend model.corate --all -n 3 --spark local[2] {output}")
    found = pl.read_json("lists") if "json" in output else pl.read_parquet("lists.parquet/*.parquet")
    assert_frame_equal(found, model.recommend_all(3), check_dtypes=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit ratings.csv -o m.corate --spark local --model svd", "svd runs only on one machine"),
        ("fit ratings.csv -o m.corate --spark local --model knn:axis=user", "axis=item"),
        ("fit ratings.csv -o m.corate --spark local --model knn:rank_by=rating", "rank_by=score"),
        ("fit ratings.csv -o m.corate --spark local --model knn:k=1/2", "is a sweep"),
        (
            "fit ratings.csv -o m.corate --spark local --model knn:predictor=zscore --no-histories",
            "needs the histories",
        ),
        ("fit ratings.csv -o m.corate --spark locla", "not a Spark master"),
        ("fit ratings.csv -o m.corate --no-histories", "goes with --spark"),
        ("recommend ratings.csv --user 1 --spark local", "goes with --all"),
        ("recommend ratings.csv --all --spark local --cap brand", "COLUMN=COUNT"),
        ("recommend ratings.csv --all --spark local --model knn --predicted", "Leave predicted out"),
        ("recommend ratings.csv --all --spark local -o .", "exists"),
        ("recommend ratings.csv --all --spark local --sheet first", "Spark reads Parquet and CSV"),
    ],
)
def test_what_spark_cannot_do_is_refused_before_it_starts(on_spark, folder, words, message):
    assert message in refusal(words)
    assert os.listdir(folder) == ["ratings.csv"]


@pytest.mark.parametrize("option", ["--like 2", "--kind counts"])
def test_what_a_fit_has_settled_is_refused_with_new_ratings(on_spark, option):
    corate.fit("ratings.csv", "popular").save("model.corate")
    line = refusal(f"recommend ratings.csv --model model.corate --all --spark local {option}")
    assert f"{option.split()[0]} cannot change a model" in line


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"zero": "rating"}, "--zero cannot change"),
        ({"columns": "user=a"}, "--columns cannot change"),
        ({"encoding": "cp1251"}, "--encoding cannot change"),
        ({"exclued": [1]}, "exclude"),
        ({"visitors": {"v": [1]}}, "as the ratings"),
    ],
)
def test_keywords_that_would_be_ignored_for_a_models_own_histories_are_refused(on_spark, option, message):
    with pytest.raises(corate.CorateError, match=message):
        on_spark.recommend_all(corate.fit("ratings.csv", "popular"), **option)


def test_the_list_functions_spell_out_the_keywords_of_one_machine(on_spark):
    def keywords(function):
        parameters = inspect.signature(function).parameters.values()
        return {(each.name, each.default) for each in parameters if each.kind == each.KEYWORD_ONLY}

    wanted = keywords(corate.Recommender.recommend_all) - {("visitors", None)}
    assert ("mode", "for-you") in wanted
    for function in (on_spark.recommend_all, on_spark.write_all):
        assert keywords(function) >= wanted


def test_without_java_one_line_says_what_to_install(on_spark, folder, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(folder))
    assert "Java 17" in refusal("fit ratings.csv -o m.corate --spark local")


def test_without_the_extra_one_line_says_what_to_install():
    program = "import sys; sys.modules['pyspark'] = None; from corate.cli import main; main()"
    words = ["fit", "ratings.csv", "-o", "m.corate", "--spark", "local"]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines() == ["Error: This needs pyspark. Add it with: pip install 'corate[spark]'"]


def test_an_old_pyspark_is_named():
    old = "types.SimpleNamespace(__version__='3.5.1')"
    program = f"import sys, types; sys.modules['pyspark'] = {old}; from corate.cli import main; main()"
    words = ["fit", "ratings.csv", "-o", "m.corate", "--spark", "local"]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.startswith("Error: corate needs PySpark 4, and 3.5.1")
