"""corate's sides."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl
from scipy import sparse

import corate
from benchmarks import scorer
from benchmarks.data import Data
from benchmarks.measure import Timer
from benchmarks.serial import serial_share
from benchmarks.sides.commands import COMMAND, saved_model
from corate.models.neighbours.comparison import Similarity, Weighting
from corate.reading.formats.sources import locate
from corate.reading.infer.columns import find_columns
from corate.reading.options import Options
from corate.reading.rows.entries import collect

PLAIN_COSINE = "knn:similarity=full-cosine,weighting=none"


def _neighbours(source: Any, model: Any) -> Any:
    return corate.fit(source, model, lazy=True).fitted.neighbours


def _lists(data: Data, recommender: corate.Recommender, **options: Any) -> np.ndarray:
    users = data.judged_users().tolist()
    return recommender.recommend(users=users, predicted=False, **options)["item"].to_numpy().reshape(-1, 10)


def _test_pairs(data: Data) -> pl.DataFrame:
    return pl.DataFrame(data.columns("test")).drop("rating")


def cosine(data: Data, timed: Timer, layout: str) -> np.ndarray:
    matrix = data.matrix().asformat(layout)
    return scorer.neighbour_totals(timed(lambda: corate.fit(matrix, PLAIN_COSINE)).fitted.neighbours.to_scipy())


def similarities(data: Data, timed: Timer, axis: str) -> None:
    matrix = data.matrix().asformat("csc" if axis == "item" else "csr")
    for similarity, weighting in product(get_args(Similarity), get_args(Weighting)):
        model = corate.KNN(axis=axis, similarity=similarity, weighting=weighting)
        timed(partial(_neighbours, matrix, model), f"{similarity}, {weighting}", most=3)


def predict(data: Data, timed: Timer, model: str) -> float:
    train, pairs = data.matrix("train"), _test_pairs(data)
    return scorer.rmse(data, timed(lambda: corate.fit(train, model).predict_pairs(pairs))["predicted"])


def lists(data: Data, timed: Timer) -> np.ndarray:
    """Leave the neighbours for the peers, so that every side ranks by the same scores."""
    matrix = data.matrix()
    recommender = corate.fit(corate.read(matrix, like=4), PLAIN_COSINE)
    sparse.save_npz(data.folder / "neighbours.npz", recommender.fitted.neighbours.to_scipy(), compressed=False)
    found = timed(recommender.recommend_all).filter(pl.col("source") == "model")
    return scorer.score_totals(found["user"].to_numpy(), found["score"].to_numpy(), matrix.shape[0])


def call(data: Data, timed: Timer, model: str) -> None:
    matrix, users = data.matrix(), data.some_users(300)
    recommender = corate.fit(matrix, model)
    for user in users:  # as in a running service, the neighbourhood models then remember the most rated items
        recommender.recommend(user)
    for label, options in {"predicted=False": {"predicted": False}, "default": {}}.items():
        ask = partial(recommender.recommend, **options)
        found = timed(lambda ask=ask: [ask(user) for user in users], label, len(users))
        scorer.require_lists(matrix, users, np.array([each["item"] for each in found]))


def fit_events(data: Data, timed: Timer, model: str) -> float:
    train = data.matrix("train", "ones")
    return scorer.ndcg(data, _lists(data, timed(lambda: corate.fit(train, model))))


def fit_ratings(data: Data, timed: Timer, model: str) -> None:
    train = data.matrix("train")
    timed(lambda: corate.fit(train, model))


def svd(data: Data, timed: Timer) -> np.ndarray:
    matrix = data.matrix()
    vectors = timed(lambda: corate.fit(matrix, "svd:rank=50")).fitted.state.vectors
    return np.sort(np.linalg.norm((matrix @ vectors).astype(np.float64), axis=0))


def accuracy(data: Data, timed: Timer, model: str) -> dict[str, float]:
    """Fit a real training file with no option."""
    recommender = timed(lambda: corate.fit(data.folder / "train.csv", model), most=3)
    scores = {"nDCG@10": scorer.ndcg(data, _lists(data, recommender))}
    if recommender.has_ratings and recommender.model.predicts:
        scores["RMSE"] = scorer.rmse(data, recommender.predict_pairs(_test_pairs(data))["predicted"])
    return scores


def diversity(data: Data, timed: Timer) -> dict[str, dict[str, float]]:
    recommender, found = corate.fit(data.folder / "train.csv"), {}
    for level in (0, 0.25, 0.5, 1):
        ranked = timed(partial(_lists, data, recommender, diversity=level), str(level), len(data.judged_users()), 3)
        found[str(level)] = {"nDCG@10": scorer.ndcg(data, ranked), **scorer.variety(data, ranked)}
    return found


def study(data: Data, timed: Timer) -> float:
    matrix = data.matrix()
    table = timed(lambda: corate.study(matrix))
    return table.filter(similarity="pearson", weighting="none", neighborhood="rated", k=50)["mae"].item()


def sweep(data: Data, timed: Timer, k: str) -> float:
    ratings = corate.read(data.matrix())
    table = timed(lambda: corate.evaluate(ratings, [f"knn:k={k}"]))
    return table.filter(pl.col("model").str.contains(r"k=50\b"))["rmse"].item()


def read(data: Data, timed: Timer) -> tuple[int, float]:
    ratings = timed(lambda: corate.read(data.csv))
    return len(ratings), ratings.to_frame()["rating"].cast(pl.Float64).sum()


def parse(data: Data, timed: Timer) -> tuple[int, float]:
    """The part of reading before the rows are sorted into a matrix."""

    def work() -> np.ndarray:
        table = locate(data.csv, options := Options.of(None)).table
        return collect(table, find_columns(table, options), options, of_log=False).log.values

    values = timed(work)
    return len(values), values.sum(dtype=np.float64)


def bare_read(data: Data, timed: Timer) -> tuple[int, float]:
    table = timed(lambda: pl.read_csv(data.csv))
    return len(table), table["rating"].sum()


def serial_shares(data: Data, timed: Timer, models: list[str]) -> dict[str, float]:
    made: dict[str, Any] = {}
    shares = {"Read the CSV file": serial_share(lambda: made.update(ratings=corate.read(data.csv)))}
    like = made["ratings"].feedback.scale.like
    for model in models:
        # The ratings are made afresh, so that no fit finds another's work cached.
        shares[f"Fit `{model}`"] = serial_share(
            lambda model=model: made.update(fitted=corate.fit(made["ratings"].with_like(like), model))
        )
        if model in ("knn", "auto"):
            shares[f"Top 10 for all, `{model}`"] = serial_share(made["fitted"].recommend_all)
    return shares


def command_for_everyone(data: Data, timed: Timer) -> np.ndarray:
    output = data.folder / "lists.csv"
    timed.process(*COMMAND, "recommend", data.csv, "--all", "--model", PLAIN_COSINE, "--like", 4, "-o", output)
    return scorer.totals_in_file(output)


def command_for_one(data: Data, timed: Timer) -> None:
    output = data.folder / "lists.csv"
    timed.process(*COMMAND, "recommend", data.csv, "--user", 1, "--model", "knn", "-o", output)
    scorer.require_list_in_file(data, 1, output)


def saved_for_one(data: Data, timed: Timer, model: str) -> None:
    """Ask the model that `fit_and_list` has saved."""
    output = data.folder / "lists.csv"
    timed.process(*COMMAND, "recommend", saved_model(data, model), "--user", 1, "--why", "-o", output)
    if pl.read_csv(output)["item"].n_unique() != 10:
        raise ValueError("the list does not hold ten items")


def _write_extras(data: Data, folder: Path) -> tuple[Path, Path, Path]:
    """Write the ratings with text ids, the test pairs, and an allow list of every other item."""
    files = folder / "text.csv", folder / "pairs.csv", folder / "only.csv"
    named = {"user": pl.format("customer-{}", "user"), "item": pl.format("sku-{}", "item")}
    pl.read_csv(data.csv).with_columns(**named).write_csv(files[0])
    _test_pairs(data).write_csv(files[1])
    pl.read_csv(data.folder / "items.csv").select("item").gather_every(2).write_csv(files[2])
    return files


def python_paths(data: Data, timed: Timer) -> None:
    """Labels are "group: path", and the first of a group is what the others are compared with."""
    items, matrix, users = data.folder / "items.csv", data.matrix(), data.some_users(50)
    with tempfile.TemporaryDirectory() as scratch:
        (text, pairs, only), saved = _write_extras(data, Path(scratch)), Path(scratch) / "saved.corate"
        ratings = timed(lambda: corate.read(data.csv, items=items), "Read: integer ids", most=3)
        timed(lambda: corate.read(text), "Read: text ids", most=3)
        models = ["knn", "auto", "knn:axis=user", "textbook"]
        fitted = {name: timed(partial(corate.fit, ratings, name), f"Fit: `{name}`", most=1) for name in models}
        auto, allowed = fitted["auto"], pl.read_csv(only)["item"].to_list()
        options = {"why": True, "predicted": True, "where": "genres=Comedy", "only": allowed, "diversity": 0.5}
        visitor = dict(zip(matrix[0].indices.tolist(), matrix[0].data.tolist(), strict=True))
        many = {
            **{f"Top 10 for all: `{name}`": fitted[name].recommend_all for name in models[:3]},
            "Top 10 for all, `auto`: plain": auto.recommend_all,
            **{f"Top 10 for all, `auto`: `{k}`": partial(auto.recommend_all, **{k: v}) for k, v in options.items()},
            **{f"Predict a fifth: `{name}`": partial(fitted[name].predict_pairs, pairs) for name in models},
            "Model file: save": partial(auto.save, saved),
            "Model file: load": partial(corate.load, saved),
            "Evaluate: `knn`": partial(corate.evaluate, ratings, ["knn"]),
            "Evaluate: the default line-up": partial(corate.evaluate, ratings),
        }
        for label, work in many.items():
            timed(work, label, most=1 if label.startswith("Evaluate") else 3)
        single = {
            "recommend": auto.recommend,
            **{f"with `{k}`": partial(auto.recommend, **{k: v}) for k, v in options.items() if k != "predicted"},
            "for a visitor": lambda _: auto.recommend(rated=visitor),
            "predict": lambda user: auto.predict(user, 1),
            "explain": lambda user: auto.explain(user, 1),
            "similar items": lambda user: auto.similar(user % matrix.shape[1]),
            "similar users": lambda user: auto.similar(user=user),
            **{f"recommend with `{name}`": fitted[name].recommend for name in models[2:]},
        }
        for label, ask in single.items():
            some = users[:3] if "textbook" in label else users
            timed(lambda ask=ask, some=some: [ask(user) for user in some], f"One call, `auto`: {label}", len(some), 3)


def command_paths(data: Data, timed: Timer) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (text, pairs, only), saved = _write_extras(data, Path(scratch)), Path(scratch) / "saved.corate"
        output, titles = ("-o", Path(scratch) / "out.csv"), ("--items", data.folder / "items.csv")
        one, everyone = ("recommend", saved, "--user", 1), ("recommend", saved, "--all", *output)
        from_file = "recommend", data.csv, "--user", 1, "--model"
        commands = {
            "Start: `--help`": ["--help"],
            "Fit: integer ids": ["fit", data.csv, *titles, "-o", saved],
            "Fit: text ids": ["fit", text, "-o", Path(scratch) / "text.corate"],
            "Saved model: `recommend --user`": one,
            "Saved model: with `--where` and `--only`": [*one, "--where", "genres=Comedy", "--only", only],
            "Saved model: `recommend --rated TITLE`": ["recommend", saved, "--rated", "Film number 7=5"],
            "Saved model: `similar`": ["similar", saved, "--item", 1],
            "Saved model: `explain`": ["explain", saved, "--user", 1, "--item", 1],
            "Saved model: `predict --pairs`": ["predict", saved, "--pairs", pairs, *output],
            "Saved model: `recommend --all`": everyone,
            "Saved model: `recommend --all --why`": [*everyone, "--why"],
            **{f"File to one list: `{name}`": [*from_file, name] for name in ("knn", "knn:axis=user", "textbook")},
            "Evaluate: `knn`": ["evaluate", data.csv, "--model", "knn"],
        }
        for label, arguments in commands.items():
            timed.process(*COMMAND, *arguments, label=label, most=1)
