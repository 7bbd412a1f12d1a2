"""The commands give what the Python calls give, for modes, visits, rules and new items."""

import json
import shlex

import polars as pl
import pytest
from typer.testing import CliRunner

import corate
from corate import demo
from corate.cli.app import app
from corate.progress import log

EVENTS, PRODUCTS = demo.shop_tables()
VISITORS = pl.DataFrame({"user": ["v", "v", "w"], "item": [129, 101, 112], "event": ["view", "purchase", "view"]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    corate.fit(EVENTS.filter(pl.col("user") <= 80), "knn", items=PRODUCTS).save(folder / "shop.corate")
    VISITORS.write_csv(folder / "visitors.csv")
    (folder / "sent.csv").write_text("user,item\n1,101\n")
    (folder / "earlier.csv").write_text("user,item\n1,Whole Milk\n2,101\n")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)
    yield
    log.handlers.clear()


def run(line, source="shop.corate"):
    verb, *rest = shlex.split(line)
    return CliRunner().invoke(app, [verb, source, *rest])


def rows(line, source="shop.corate"):
    result = run(f"{line} --format json", source)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("line", "ask"),
    [
        ("recommend --user 1 --mode again --why", lambda rec: rec.recommend(1, mode="again", why=True)),
        ("recommend --mode trending -n 3 --offset 2", lambda rec: rec.recommend(n=3, offset=2, mode="trending")),
        ("recommend --all --mode next -n 2", lambda rec: rec.recommend_all(2, mode="next")),
        ("recommend --visitors visitors.csv", lambda rec: rec.recommend(visitors=VISITORS)),
        ("recommend --user 1 --cart 129,101", lambda rec: rec.recommend(1, cart=[129, 101])),
        (
            "recommend --history Spaghetti=view 101 nothing",
            lambda rec: rec.recommend(history=[{"item": 129, "event": "view"}, 101]),
        ),
        (
            "recommend --user 2 --where 'price<=4' --cap category=1 --boost brand=Sunvale:2",
            lambda rec: rec.recommend(2, where="price<=4", cap="category=1", boost="brand=Sunvale:2"),
        ),
        (
            "recommend --user 2 --weigh price:0.5 --slot 3:category=Kitchen",
            lambda rec: rec.recommend(2, weigh="price:0.5", slot="3:category=Kitchen"),
        ),
        (
            "recommend --all --mode next --exclude 112 --exclude-pairs sent.csv",
            lambda rec: rec.recommend_all(mode="next", exclude={1: [101, 112]} | dict.fromkeys(range(2, 81), 112)),
        ),
        (
            "recommend --user 1 --user 2 --mode next --exclude-pairs sent.csv --exclude-pairs earlier.csv",
            lambda rec: rec.recommend([1, 2], mode="next", exclude={1: [101, 112], 2: [101]}),
        ),
        (
            """page --user 1 -n 2 --row '{"mode": "again"}' --row '{"similar": 129, "n": 3}' --where 'price>2'""",
            lambda rec: rec.page([{"mode": "again"}, {"similar": 129, "n": 3}], 1, 2, where="price>2"),
        ),
        ("rank --user 1 --item 101 170 --weigh price", lambda rec: rec.rank(1, [101, 170], weigh="price")),
        ("explain --user 1 --item 101 --mode again", lambda rec: rec.explain(1, 101, mode="again")),
        ("rank --user 1 --item 999 Spaghetti 101", lambda rec: rec.rank(1, [999, 129, 101])),
        ("audience --item Spaghetti -n 3", lambda rec: rec.audience(129, 3)),
        ("similar --item 129 --user 1 --where 'price>2'", lambda rec: rec.similar(129, user=1, where="price>2")),
        ("similar --all -n 2", lambda rec: rec.similar_all(2)),
        ("search pasta sauce", lambda rec: rec.search("pasta sauce")),
        ("vectors", lambda rec: rec.vectors()),
    ],
)
def test_a_command_gives_the_rows_of_its_python_call(line, ask):
    right = ask(corate.load("shop.corate"))
    assert len(right)
    assert rows(line) == json.loads(right.write_json())


def test_a_csv_file_holds_each_vector_as_one_json_array():
    assert run("vectors -o vectors.csv").exit_code == 0
    written = [json.loads(cell) for cell in pl.read_csv("vectors.csv")["vector"]]
    assert written == [row["vector"] for row in rows("vectors")]


def test_a_filter_that_matches_nothing_is_no_error():
    result = run("recommend --user 1 --where category=Promotion --format json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, [])
    assert "no item matches 'category=Promotion'" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend", "Give one of"),
        ("recommend --all --cart 101", "one person"),
        ("recommend --user 1 2 --history 101", "one person"),
        ("recommend --user 1 --cap category", "COLUMN=COUNT"),
        ("similar --all --item 101", "Give one of"),
        ("similar --item 101 --relation together", "needs auto"),
        ("similar --user 1 --where price=1", "not to similar users"),
        ("audience --item nothing", "Unknown item"),
    ],
)
def test_mistakes_exit_with_their_cause(line, message):
    result = run(line)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_rating_is_not_taken_for_the_number_of_a_sequel(folder):
    (folder / "r.csv").write_text("user,item,rating\na,x,5\na,y,4\nb,x,2\nb,z,1\n")
    (folder / "i.csv").write_text("item,title\nx,Toy Story\ny,Toy Story 2\nz,Heat\n")
    found = rows("recommend --items i.csv --model knn --rated 'Toy Story=2'", "r.csv")
    assert sorted(row["title"] for row in found) == ["Heat", "Toy Story 2"]


def test_a_model_that_ignores_times_still_has_the_modes(folder):
    EVENTS.filter(pl.col("user") <= 80).write_parquet(folder / "events.parquet")
    for asked in ("--user 1 --mode again", "--user stranger", "--all -n 1 --mode trending"):
        found = rows(f"recommend --model knn {asked}", "events.parquet")
        assert [row["item"] for row in found] == [row["item"] for row in rows(f"recommend {asked}")]


def test_an_items_file_changes_a_saved_model(folder):
    first, second = (row["item"] for row in rows("recommend --user 1 -n 2"))
    (folder / "stock.csv").write_text(f"item,available\n{first},no\n")
    [row] = rows("recommend --user 1 -n 1 --items stock.csv")
    assert (row["item"], row["title"]) == (second, PRODUCTS.filter(pl.col("item").cast(int) == second)["title"].item())


def test_a_given_encoding_reaches_the_other_files(tmp_path):
    model, only, pairs = (tmp_path / name for name in ("dos.corate", "only.txt", "pairs.csv"))
    corate.fit([("ann", "tea", 4), ("bob", "tea", 5), ("bob", "süß", 3)], "knn").save(model)
    only.write_bytes("süß\n".encode("cp437"))
    pairs.write_bytes("user,item\nann,süß\n".encode("cp437"))
    for line in (f"recommend --user ann --only {only}", f"predict --pairs {pairs}"):
        assert rows(f"{line} --encoding cp437", str(model))[0]["item"] == "süß"
    items = tmp_path / "items.csv"
    items.write_bytes("item,title\ntea,Grüner Tee\n".encode("cp437"))
    assert rows(f"search tee --items {items} --encoding cp437", str(model))[0]["title"] == "Grüner Tee"


def test_a_question_takes_a_moment():
    line, asked = "recommend --user 7 --history 150 --mode again", {"user": 7, "history": [150], "mode": "again"}
    expected = corate.load("shop.corate").recommend(**asked, time="2031-01-01")["score"].to_list()
    assert [row["score"] for row in rows(f"{line} --time 2031-01-01")] == pytest.approx(expected)
    assert [row["score"] for row in rows(f"{line} --time last")] != pytest.approx(expected)
    refused = run(f"{line} --time soon", source="absent.csv")  # before any reading
    assert refused.exit_code == 2 and "time must be last" in refused.output
