"""The guides' commands run as written, and give what the guides say that they give."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from corate import demo
from corate.cli.app import app
from corate.progress import log

GUIDES = Path(__file__).parents[1] / "docs" / "guides"

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("CORATE_API_KEY", "CORATE_STORE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    log.handlers.clear()


@contextmanager
def serving(words):
    """Start the server on a free port, and give its address."""
    command = [sys.executable, "-m", *words, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (address := re.search(r"Serving on http://(127\.0\.0\.1:\d+)", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield address[1]
        finally:
            server.terminate()


def follow(guide):
    """Run each command of a guide. Return a function that finds the answer to the one that holds some text."""
    blocks = re.findall(r"```sh\n(.*?)```", (GUIDES / guide).read_text(), re.DOTALL)
    answers, address = {}, None
    with ExitStack() as running:
        for line in "".join(blocks).splitlines():
            words = shlex.split(line)
            if words[:2] == ["corate", "serve"]:
                address = running.enter_context(serving(words))
            elif words[0] == "corate":
                result = CliRunner().invoke(app, words[1:])
                assert result.exit_code == 0, f"{line}\n{result.stderr}"
                answers[line] = result.stdout
            elif words[0] == "sleep":  # for what the server learns in the background, which a busy machine delays
                time.sleep(3 * float(words[1]))
            else:
                assert words[0] == "curl"
                assert words[1:3] == ["-X", "DELETE"] or words[1].startswith("localhost:8000/")
                words = [word.replace("localhost:8000", address) for word in words]
                result = subprocess.run([*words, "--fail-with-body"], capture_output=True, text=True, check=False)
                assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
                answers[line] = json.loads(result.stdout)

    def answer(text):
        (found,) = (each for line, each in answers.items() if text in f"{line}$")
        return found

    return answer


def listed(answer):
    """Return the items of a printed table or of the service's rows."""
    if isinstance(answer, str):
        return [int(item) for item in re.findall(r"^ *\d+ +(\d+) ", answer, re.MULTILINE)]
    return [int(row["item"]) for row in answer]


def figures(table, metric):
    header, _, *rows = (line.split() for line in table.split("\n\n")[0].splitlines())
    return {row[0]: float(row[header.index(metric)]) for row in rows if len(row) == len(header)}


def test_from_a_ratings_file_to_a_film_site():
    answer = follow("films.md")
    ratings, films = demo.tables()
    genre_of = dict(films.select("item", "genres").rows())

    def genres(text):
        return [genre_of[item] for item in listed(answer(text))]

    assert genres("--user 1 -n 5$")[:3] == ["Sci-Fi"] * 3
    assert not set(listed(answer("--user 1 -n 5$"))) & set(ratings.filter(user=1)["item"])
    assert "predicted" in answer("--user 1 -n 5$")
    assert genres("--where") == ["Romance"] * 5
    assert genres("--rated") == ["Horror"] * 5
    assert genres("corate similar") == ["Western"] * 5
    errors = figures(answer("evaluate"), "rmse")
    assert errors["auto"] < errors["baseline"]
    assert os.path.getsize("report.html")
    assert genres("recommend?user=ann") == ["Western"] * 3
    assert answer("q=vampyre")[0]["title"] == "Vampire Ferry"
    assert genres("api/similar") == ["Horror"] * 3
    assert answer("DELETE")["user"] == "ann"
    assert os.path.exists("ratings.csv.store.db")


def test_from_an_order_export_to_a_live_shop():
    answer = follow("shop.md")
    events, products = demo.shop_tables()
    bought = set(events.filter(user=1, event="purchase")["item"])

    home = products.filter(pl.col("item").is_in(listed(answer("--cap"))))
    assert len(home) == 10
    assert home["price"].max() <= 3
    assert home["category"].value_counts()["count"].max() <= 2
    assert not bought & set(home["item"])
    assert len(bought & set(listed(answer("--mode again")))) == 5
    assert "Tomato Pasta Sauce" in answer("--cart")
    assert "Coffee Filters" in answer("--relation after")
    assert len(pl.read_csv("newsletter.csv").drop_nulls("because")) == 5 * demo.SHOPPERS
    ndcg = figures(answer("evaluate"), "ndcg")
    assert ndcg["auto"] > ndcg["repeat"]

    sauce, newcomer = 130, 900
    assert answer('"e1"')["stored"] == 1
    assert sauce in listed(answer("user=ann"))
    assert "because you bought Spaghetti" in [row["because"] for row in answer("user=ann")]
    assert len(answer("cart=129")) == 3
    assert sauce not in listed(answer("cart=129")) + listed(answer("api/similar"))
    assert newcomer in listed(answer("api/similar"))

    [earned] = answer("api/results")
    assert [earned[name] for name in ("placement", "lists", "clicks", "revenue")] == ["home", 1, 1, 2.4]
    assert "2.4" in answer("corate results")
    report = answer("curl localhost:8000/api/experiments/worth")
    [joined] = (arm for arm in report["arms"] if arm["users"])
    assert (joined["arm"], joined["value"]) == ("list" if answer("user=cat") else "none", 1.3)
    assert "too early" in report["summary"]
    assert answer("DELETE")["ended"]
    assert os.path.exists("orders.csv.store.db")


def test_from_a_click_log_to_a_live_news_site():
    answer = follow("news.md")
    clicks, articles = (pl.read_csv(name, try_parse_dates=True) for name in ("clicks.csv", "articles.csv"))

    def described(text):
        return articles.filter(pl.col("article_id").is_in(listed(answer(text))))

    assert "Strength" in answer("corate info")
    ndcg = figures(answer("evaluate"), "ndcg")
    assert ndcg["auto"] > ndcg["trending"] > 5 * ndcg["popular"]

    front = described("placement=front")
    assert len(front) == 5
    assert front["published"].min() >= clicks["time"].max() - timedelta(hours=24)
    assert front["section"].value_counts()["count"].max() <= 2
    assert not set(clicks.filter(reader_id=1)["article_id"]) & set(front["article_id"])
    assert described("device=phone")["section"].to_list() == ["Sport"] * 3
    assert described("history=96")["published"].min() >= clicks["time"].max() - timedelta(hours=48)
    assert described("api/similar")["title"].str.starts_with("Harbour Rovers").to_list() == [True] * 3
    assert (listed(answer("items=101,1")), listed(answer("items=1,101"))) == ([1, 101], [101, 1])
