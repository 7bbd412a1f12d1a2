import io
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import samples
import typer
from typer.testing import CliRunner

import corate
from corate.cli.app import app
from corate.progress import log
from corate.recommender import pipeline_of
from corate.storage import modelfile

CORATE = [sys.executable, "-m", "corate"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.frame(samples.B).write_csv("b.csv")
    titles = ["Ex", "E=mc2", "[red]Zed\x1b[2J", "=1+1"]
    pl.DataFrame({"item": list("xyzw"), "title": titles, "genres": ["A", "A|B", "B", "C"]}).write_csv("items.csv")
    yield tmp_path
    log.handlers.clear()


def run(*words):
    return CliRunner().invoke(app, " ".join(words).split())


def rows(*words):
    result = run(*words, "--format json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_the_table_gives_titles_predictions_and_reasons():
    result = run("recommend b.csv --items items.csv --user a --model knn")
    assert result.stdout.split()[:6] == ["rank", "item", "title", "score", "predicted", "because"]
    assert "because you liked Ex" in result.stdout
    assert r"[red]Zed\x1b[2J" in result.stdout
    assert "b.csv" in result.stderr


def test_other_outputs_have_reasons_and_predictions_on_request():
    base = ["user", "rank", "item", "score"]
    assert list(rows("recommend b.csv --user a")[0]) == [*base, "predicted", "source"]
    assert list(rows("recommend b.csv --all")[0]) == [*base, "source"]
    reasons = ["because", "because_kind", "because_item", "because_item2"]
    assert list(rows("recommend b.csv --all --why --predicted")[0]) == [*base, "predicted", "source", *reasons]


def test_all_does_not_predict_unless_asked(monkeypatch):
    monkeypatch.setattr("corate.recommender.ranking.modes.Pairs", None)
    assert len(rows("recommend b.csv --all --model knn")) == 4


@pytest.mark.parametrize("users", ["--user a --user d", "--user a d"])
def test_several_users(users):
    assert [row["user"] for row in rows("recommend b.csv -n 1", users)] == ["a", "d"]


def test_a_visitor_by_id_and_title_gets_the_known_users_list():
    known = rows("recommend b.csv --items items.csv --model knn --user a")
    visitor = rows("recommend b.csv --items items.csv --model knn --rated x=5 E=mc2=3")
    assert [row | {"user": "a"} for row in visitor] == known
    assert len(rows("recommend b.csv --items items.csv --rated E=mc2")) == 3


def test_filters(folder):
    (folder / "allowed.txt").write_text("x\nz\nw\n")
    assert [row["item"] for row in rows("recommend b.csv --user a --only allowed.txt --exclude z")] == ["w"]
    found = rows("recommend b.csv --user a --items items.csv --where genres=B --include-seen")
    assert sorted(row["item"] for row in found) == ["y", "z"]


@pytest.mark.parametrize(
    ("name", "reader"), [("o.csv", pl.read_csv), ("o.parquet", pl.read_parquet), ("o.json", pl.read_json)]
)
def test_output_files(name, reader):
    assert run("recommend b.csv --all -o", name).stdout == ""
    assert reader(name)["user", "item"].rows() == [(row["user"], row["item"]) for row in rows("recommend b.csv --all")]


def test_a_saved_model_answers_every_verb_without_the_ratings(folder):
    (folder / "pairs.csv").write_text("user,item\na,z\nnobody,x\n")
    verbs = ["recommend {} --user a", "predict {} --pairs pairs.csv", "predict {} --user a --item z"]
    verbs += ["similar {} --item x", "similar {} --user a", "explain {} --user a --item z"]
    before = [rows(verb.format("b.csv --items items.csv")) for verb in verbs]
    assert run("fit b.csv --items items.csv -o saved").exit_code == 0
    os.remove("b.csv")
    assert [rows(verb.format("saved")) for verb in verbs] == before
    assert sum(row["contribution"] for row in rows(verbs[-1].format("saved"))) == pytest.approx(
        next(row["score"] for row in before[0] if row["item"] == "z"), abs=1e-5
    )


def test_titles_can_be_added_to_a_saved_model():
    run("fit b.csv --model knn -o m.corate")
    found = pl.read_csv(io.StringIO(run("recommend m.corate --items items.csv --user b --format csv").stdout))
    assert found["title"].to_list() == ["'=1+1"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("recommend nothing.csv --user a", "nothing.csv"),
        ("recommend nothing.corate --user a", "nothing.corate"),
        ("recommend b.csv", "--user"),
        ("recommend b.csv --user a --all", "one of"),
        ("recommend b.csv --usr a", "--user"),
        ("recommend b.csv --user a -n 0", "n must be"),
        ("recommend b.csv --user a --threads 0", "--threads"),
        ("recommend b.csv --user a --format xml", "xml"),
        ("recommend b.csv --user a --columns user=who", "who"),
        ("recommend b.csv --user a --model knn:similarty=pearson", "'similarity'"),
        ("recommend b.csv --user a --where genres=A", "--items"),
        ("recommend b.csv --user a --only nothing.txt", "nothing.txt"),
        ("recommend b.csv --rated x=five", "five"),
        ("recommend b.csv --all -o nowhere/out.csv", "nowhere"),
        ("recommend b.csv --all -o b.csv", "also an input"),
        ("fit b.csv -o b.csv", "also an input"),
        ("fit b.csv", "--output"),
        ("predict b.csv --user a", "--item"),
        ("similar b.csv --item nothing", "nothing"),
        ("explain b.csv --item x", "--user"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause(command, cause, folder):
    before = (folder / "b.csv").read_bytes()
    result = run(command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert (folder / "b.csv").read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        "recommend . --all -o ratings.csv",
        "recommend . --all -o items.csv",
        "recommend ratings.csv --all --output=~/ratings.csv",
        "recommend ~/ratings.csv --all -o ratings.csv",
        "fit m.corate --items items.csv -o items.csv",
        "fit sqlite:///ratings.csv -o ratings.csv",
    ],
)
def test_no_input_is_overwritten_however_it_is_named(command, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "b.csv").rename("ratings.csv")
    run("fit ratings.csv --model popular -o m.corate")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "also an input" in run(command, "--model popular").stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_output_beside_a_folders_ratings_can_be_written_again(folder):
    (folder / "b.csv").rename("ratings.csv")
    assert [run("recommend . --all --model popular -o lists.csv").exit_code for _ in range(2)] == [0, 0]


def test_a_saved_model_refuses_options_that_it_would_ignore():
    run("fit b.csv --model knn -o m.corate")
    result = run("recommend m.corate --user a --model popular")
    assert result.exit_code == 2
    assert "--model" in result.stderr


def test_the_demo_is_labelled_and_follows_its_viewers_taste():
    result = run("demo --format json")
    assert "Made-up" in result.stderr
    found = json.loads(result.stdout)
    assert len(found) == 10
    assert all(row["item"] <= 28 and row["because"].startswith("because you liked") for row in found)


def test_help_lists_every_command_whole_with_a_sites_verbs_first():
    text = run("--help").stdout
    listed = re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert listed[:3] == ["demo", "info", "recommend"]
    assert listed.index("serve") < listed.index("results") < listed.index("predict") < listed.index("study")
    assert "..." not in text.partition("Start:")[2]


def test_help_loads_no_heavy_library():
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", *CORATE[1:], "recommend", "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in traced.stderr.splitlines()}
    assert "--rated" in traced.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "polars", "scipy", "fastapi", "matplotlib", "pyspark", "sqlalchemy"}


def test_only_the_first_process_compiles(folder):
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [*CORATE, "recommend", "b.csv", "--user", "a", "--model", "popular"]
    first, second = (subprocess.run(command, env=env, capture_output=True, text=True, check=True) for _ in range(2))
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    assert first.stdout == second.stdout


def test_a_full_disk_does_not_stop_a_first_run(folder):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [*CORATE, "recommend", "b.csv", "--user", "a", "--model", "popular", "--format", "csv"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [line.split(",")[2] for line in done.stdout.splitlines()] == ["item", "z", "w"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_long_work_shows_progress_and_stops_on_ctrl_c(folder):
    rng, size = np.random.default_rng(0), 2_000_000
    table = {
        "user": rng.integers(200_000, size=size),
        "item": rng.integers(300, size=size),
        "rating": rng.integers(1, 6, size),
    }
    pl.DataFrame(table).write_parquet("big.parquet")
    (folder / "out.csv").write_text("old")
    code = "from corate.cli import main, terminal; terminal._LINE_EVERY = 0; main()"
    command = [
        sys.executable,
        "-c",
        code,
        "recommend",
        "big.parquet",
        "--all",
        "--model",
        "knn:axis=user",
        "-o",
        "out.csv",
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        assert any(line.startswith("Recommending: ") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert (folder / "out.csv").read_text() == "old"
    assert not list(folder.glob(".corate*"))


def test_a_model_without_histories_serves_visitors_and_refuses_the_rest():
    whole = corate.fit("b.csv", "knn")
    ratings = whole.ratings.without_histories()
    modelfile.save("m.corate", ratings, pipeline_of(whole).models.parts(), {})
    assert rows("info m.corate")["items"] == 4
    assert "knn" in run("info m.corate").stdout
    assert len(rows("recommend m.corate --rated x")) == 3
    for command in ("recommend m.corate --all", "fit m.corate -o other.corate", "evaluate m.corate"):
        result = run(command)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "without its users' histories" in result.stderr


@pytest.mark.parametrize(
    ("source", "files"), [("demo", "ratings.csv movies.csv"), ("demo-shop", "orders.csv products.csv")]
)
def test_the_demo_files_hold_the_demo_data(source, files):
    assert run("demo --files new/data").exit_code == 0
    events, items = files.split()
    question = "--model popular --user 1 2 --why"
    assert rows(f"recommend new/data/{events} --items new/data/{items}", question) == rows(
        "recommend", source, question
    )
    assert run(f"info new/data/{events} --items new/data/{items}").stdout == run("info", source).stdout


def test_the_demo_files_never_replace_anything(folder):
    (folder / "products.csv").write_text("mine")
    before = sorted(folder.iterdir())
    for options, cause in [(".", "products.csv already exists"), ("b.csv", "in the way"), ("new -o x.csv", "neither")]:
        result = run("demo --files", options)
        assert result.exit_code == 2
        assert cause in result.stderr
    assert sorted(folder.iterdir()) == before
    assert (folder / "products.csv").read_text() == "mine"


def test_notices_about_unknown_names_say_what_happened_and_what_to_do():
    source = "b.csv --items items.csv --model knn"
    assert "Give an id or a whole title" in run("recommend", source, "--history x Quux").stderr
    assert "Gave no score to 1 of the candidates" in run("rank", source, "--user a --item x Quux").stderr
    assert "no history to go by" in run("recommend", source, "--user nobody").stderr


def test_a_mistyped_event_is_offered_the_usual_kinds_too(folder):
    (folder / "orders.csv").write_text("user,item,event\na,x,purchase\nb,y,purchase\nb,x,return\n")
    assert (
        "Choose from: cart, purchase, return, view"
        in run("recommend orders.csv --model popular --history x=veiw").stderr
    )


def test_many_orders_on_two_days_are_not_called_two(folder):
    orders = [f"a,x,{day}{hour},2024-03-0{day} {hour}:00" for day in (1, 2) for hour in (10, 12, 14)]
    (folder / "orders.csv").write_text("\n".join(["customer,sku,order_id,date", *orders, "b,y,1,2024-03-01 09:00"]))
    (row,) = rows("recommend orders.csv --model repeat --user a --mode again --why")
    assert row["because"] == "you bought this on two different days"


def test_the_advice_for_a_log_with_nothing_to_measure_works(folder):
    early = [f"{user},{item},view,{100 + item}" for user in range(6) for item in range(4)]
    bought = [f"{user},{5 + user % 2},purchase,{user}" for user in range(6)]
    (folder / "log.csv").write_text("\n".join(["user,item,event,time", *bought, *early]))
    refused = run("evaluate log.csv --model popular --split time")
    assert refused.exit_code == 2
    advice = refused.stderr.rpartition(": ")[2].strip().removesuffix(".")
    assert rows("evaluate log.csv --model popular", advice)[0]["ranked_users"] > 0


def test_info_tells_orders_from_lone_views_and_names_what_it_counts(folder):
    lines = ["a,x,view,,1", "a,y,view,,2", "a,x,purchase,o1,3", "a,y,purchase,o1,3", "a,z,purchase,o1,3"]
    (folder / "log.csv").write_text("\n".join(["user,item,event,order_id,time", *lines, "b,x,purchase,o2,4"]))
    said = " ".join(run("info log.csv").stdout.split())
    assert "with a goal 2; 2.0 goal rows in each" in said
    assert "Per user 1 to 3 items;" in said
    assert "Per item 1 to 2 users;" in said
