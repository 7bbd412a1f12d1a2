"""Record the model files of a release, with their answers: `python tests/formats/record.py tests/formats/N`.

Run it once, with the release that is to be kept readable. It never replaces a file.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import corate
from corate.models.spec import NAMES
from corate.recommender import pipeline_of
from corate.storage import modelfile

USERS, ITEMS = 160, 60
# A head this small leaves most items in the tail.
SMALL = {"auto": "auto:head=20", "ease": "ease:head=20", "als": "als:factors=8", "factor": "factor:rank=4"}
SPECS = {
    "ratings": [*(SMALL.get(name, name) for name in NAMES), "knn:similarity=pearson-baseline,keep=10", "knn:axis=user"],
    "counts": ["auto:head=20", "knn:keep=10,values=bm25"],
    "events": ["auto:head=20", "repeat"],
}


def log(kind):
    """Two years of rows with tastes, a long tail, items that come into fashion, and repeats."""
    rng = np.random.default_rng(5)
    taste = rng.normal(size=(USERS, 3)) @ rng.normal(size=(3, ITEMS))
    chance = np.exp(0.7 * taste) / np.arange(2, ITEMS + 2)
    users = np.repeat(np.arange(USERS), rng.integers(4, 24, USERS))
    items = np.array([rng.choice(ITEMS, p=chance[user] / chance[user].sum()) for user in users])
    days = (700 * rng.random(len(users)) ** np.where(items % 5, 1, 0.3)).astype(int)
    frame = pl.DataFrame({"user": [f"u{user}" for user in users], "item": items, "time": 1_600_000_000 + 86_400 * days})
    if kind == "ratings":
        return frame.with_columns(rating=np.clip(np.round(3.4 + 0.7 * taste[users, items]), 1, 5))
    if kind == "counts":
        return frame.with_columns(rating=rng.geometric(0.4, len(users)))
    kinds = rng.choice(["view", "purchase", "return"], len(users), p=[0.3, 0.65, 0.05])
    month = pl.col("time") // (30 * 86_400)
    return frame.with_columns(event=kinds, basket=pl.format("{}-{}", "user", month), time=month * 30 * 86_400)


def answer(rec, question):
    """Ask a question by its name, which is a mode or one of the cases here."""
    match question:
        case "ratings":
            return rec.ratings.to_frame().head(20)
        case "events":
            return rec.ratings.to_events().head(20)
        case "visitor":
            rated = ["Film 2", 40] if rec.ratings.feedback.scale.kind == "events" else {"Film 2": 5, 40: 2}
            return rec.recommend(rated=rated, n=ITEMS).select("item", "score").sort("item")
        case "similar":
            return rec.similar(30, n=ITEMS).select("item", "similarity").sort("item")
        case "terms":
            return rec.explain(user="u3", item=30).select("id", "contribution").sort("id")
        case "user":
            return rec.recommend(user="u3", n=ITEMS).drop("user", "rank", "title").sort("item")
    include_seen = question == "trending"  # as 0.2 had it
    return rec.recommend("u3", ITEMS, mode=question, include_seen=include_seen).select("item", "score").sort("item")


def models():
    titles, shelves = [f"Film {item}" for item in range(ITEMS + 2)], [f"shelf {item % 5}" for item in range(ITEMS + 2)]
    items = pl.DataFrame({"item": range(ITEMS + 2), "title": titles, "category": shelves})
    for kind, specs in SPECS.items():
        ratings = corate.read(log(kind), kind=kind, items=items)
        for number, spec in enumerate(specs):
            yield f"{kind}-{number}-{spec.partition(':')[0]}", ratings, corate.fit(ratings, spec)
    yield "events-bare-auto", ratings.without_histories(), corate.fit(ratings, "auto:head=20")


def record(folder):
    folder.mkdir(parents=True)
    recorded = {}
    for name, ratings, fitted in models():
        modelfile.save(folder / f"{name}.corate", ratings, pipeline_of(fitted).models.parts(), {})
        rec, questions = corate.load(folder / f"{name}.corate"), ["visitor", "similar"]
        if ratings.feedback.has_histories:
            questions += ["ratings", "events", "terms", "user", *rec.modes]
        recorded[name] = {question: answer(rec, question).to_dict(as_series=False) for question in questions}
    (folder / "answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
