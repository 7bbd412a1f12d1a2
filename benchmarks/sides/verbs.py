"""Every verb and mode on a shop's log, from Python and as a command."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

import corate
from benchmarks.data import Data
from benchmarks.measure import Timer
from benchmarks.sides.commands import COMMAND

_USERS = 30
_ITEMS = [3, 57, 120]
_LONG_HISTORY = 100_000
_LATER_EVENTS = 1000
_RULES = {"where": "price<=5", "cap": "category=2", "boost": "brand=brand-3:1.5"}
_SLOT = "3:brand=brand-3"
_PAGE = [{"similar": _ITEMS[0]}, {"mode": "trending"}, {}]


def _flags(name: str, values: list[Any]) -> list[Any]:
    return [word for value in values for word in (f"--{name}", value)]


def _single(rec: corate.Recommender, user: int) -> dict[str, tuple[Callable[[int], Any], list[Any]]]:
    """Each question for one user as a call, and as the arguments of a command."""
    ask, about, candidates = ["recommend", "--user", user], ["--item", _ITEMS[0]], list(range(100))
    questions = {
        f"`{mode}`": (lambda user, mode=mode: rec.recommend(user, mode=mode), [*ask, "--mode", mode])
        for mode in ("for-you", "next", "again", "trending")
    }
    rules = [word for name, rule in _RULES.items() for word in (f"--{name}", rule)]
    questions |= {
        "`history`": (lambda _: rec.recommend(history=_ITEMS), ["recommend", *_flags("history", _ITEMS)]),
        "`cart`": (lambda user: rec.recommend(user, cart=_ITEMS), [*ask, *_flags("cart", _ITEMS)]),
        "`where`, `cap` and `boost`": (lambda user: rec.recommend(user, **_RULES), [*ask, *rules]),
        "`weigh`": (lambda user: rec.recommend(user, weigh="price"), [*ask, "--weigh", "price"]),
        "`slot`": (lambda user: rec.recommend(user, slot=_SLOT), [*ask, "--slot", _SLOT]),
        "`page`, 3 rows": (
            lambda user: rec.page(_PAGE, user=user),
            ["page", "--user", user, *_flags("row", [json.dumps(row) for row in _PAGE])],
        ),
        "`why`": (lambda user: rec.recommend(user, why=True), [*ask, "--why"]),
        "`explain`": (lambda user: rec.explain(user, _ITEMS[0]), ["explain", "--user", user, *about]),
        "`rank` 100 items": (
            lambda user: rec.rank(user, candidates),
            ["rank", "--user", user, *_flags("item", candidates)],
        ),
    }
    for relation in rec.relations:
        questions[f"`similar`, `{relation}`"] = (
            lambda user, relation=relation: rec.similar(user % 100, relation=relation),
            ["similar", *about, "--relation", relation],
        )
    return questions


def _bulk(
    rec: corate.Recommender, visitors: Path, new_items: Path, user: int
) -> dict[str, tuple[Callable[[], Any], list[Any]]]:
    return {
        "`audience`": (lambda: rec.audience(_ITEMS[0], 100), ["audience", "--item", _ITEMS[0], "-n", 100]),
        "All lists, `for-you`": (rec.recommend_all, ["recommend", "--all"]),
        "All lists, `next`": (lambda: rec.recommend_all(mode="next"), ["recommend", "--all", "--mode", "next"]),
        "1,000 `visitors`": (lambda: rec.recommend(visitors=visitors), ["recommend", "--visitors", visitors]),
        "`similar` for all": (rec.similar_all, ["similar", "--all"]),
        "`vectors`": (rec.vectors, ["vectors"]),
        "100 more items, one list": (
            lambda: rec.with_items(new_items).recommend(user),
            ["recommend", "--user", user, "--items", new_items],
        ),
    }


def verbs(data: Data, timed: Timer) -> None:
    """Labels are "interface: question"."""
    items, events = data.folder / "items.csv", pl.read_csv(data.csv)
    everyone = events.filter(event="purchase")["user"].unique().sort().shuffle(0)
    users = everyone.head(_USERS).to_list()
    with tempfile.TemporaryDirectory() as scratch:
        saved, visitors, new_items = (Path(scratch) / name for name in ("m.corate", "visitors.csv", "new.csv"))
        events.filter(pl.col("user").is_in(everyone.head(1000).implode())).write_csv(visitors)
        pl.read_csv(items).head(100).with_columns(pl.col("item") + 10**7).write_csv(new_items)

        def command(label: str, verb: str, *arguments: Any) -> None:
            output = Path(scratch) / "out.parquet"
            timed.process(*COMMAND, verb, saved, *arguments, "-o", output, label=f"command: {label}", most=1)

        rec = timed(lambda: corate.fit(data.csv, items=items), "Python: Fit", most=1)
        timed.process(*COMMAND, "fit", data.csv, "--items", items, "-o", saved, label="command: Fit", most=1)
        for label, (ask, arguments) in _single(rec, users[0]).items():
            timed(lambda ask=ask: [ask(user) for user in users], f"Python: {label}", len(users), most=3)
            command(label, *arguments)
        for label, (work, arguments) in _bulk(rec, visitors, new_items, users[0]).items():
            timed(work, f"Python: {label}", most=1)
            command(label, *arguments)
        later = events.tail(_LATER_EVENTS).with_columns(time=events["time"].max())
        timed(lambda: rec.with_events(later), f"Python: `with_events`, {_LATER_EVENTS:,}", most=3)
        history = events["item"].sample(_LONG_HISTORY, with_replacement=True, seed=0).to_list()
        timed(lambda: rec.recommend(history=history, mode="next"), f"Python: A history of {_LONG_HISTORY:,}", most=1)
