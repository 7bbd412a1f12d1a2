"""corate's side of the replayed tasks, through its public calls alone."""

import math
from statistics import mean

import polars as pl

import corate
from benchmarks.measure import Timer
from benchmarks.tasks import Task

_NOT_EVENTS = ("asked", "step", "number")
_CONTEXT = ("device", "region")


def _gains(recommender: corate.Recommender, log: pl.DataFrame, step: pl.DataFrame) -> list[float]:
    """Ask for a list just before each marked event, and return the nDCG@10 of each."""
    context = [name for name in _CONTEXT if name in step]
    questions = step.filter("asked").select("user", *context, question="number", wanted="item")
    if questions.is_empty():
        return []
    histories = log.drop(context).join(questions, on="user").filter(pl.col("number") < pl.col("question"))
    histories = histories.sort("question", "number").drop("user", "number", "wanted").rename({"question": "user"})
    lists = recommender.recommend(visitors=histories, mode="next", predicted=False)
    rank_of = {(int(question), str(item)): rank for question, item, rank in lists["user", "item", "rank"].iter_rows()}
    ranks = [rank_of.get((question, str(item))) for question, item in questions["question", "wanted"].iter_rows()]
    return [0.0 if rank is None else 1 / math.log2(rank + 1) for rank in ranks]


def _aucs(recommender: corate.Recommender, step: pl.DataFrame) -> list[float]:
    """Rank each shown list, and return the share of its (clicked, not clicked) pairs that are in the right order."""
    aucs = []
    for _, rows in step.drop_nulls("list").group_by("list", maintain_order=True):
        user, time, device = rows["user", "time", "device"].row(0)
        shown = rows.filter(event="impression")["item"].to_list()
        ranked = recommender.rank(user, shown, mode="next", time=time, context={"device": device})
        is_clicked = ranked["item"].cast(pl.String).is_in(rows.filter(event="click")["item"].cast(pl.String).implode())
        clicks, others = is_clicked.sum(), (~is_clicked).sum()
        if clicks and others:
            aucs.append(is_clicked.cum_sum().filter(~is_clicked).sum() / (clicks * others))
    return aucs


def replay(task: Task, timed: Timer, model: str) -> float:
    """Fit once. Then answer each step's questions, and take in its events."""
    train, stream = (pl.read_parquet(task.folder / f"{part}.parquet") for part in ("train", "stream"))
    stream = stream.with_row_index("number", len(train))
    log = pl.concat([train.with_row_index("number"), stream.drop("asked", "step")])

    def work() -> float:
        recommender, figures = corate.fit(train, model, items=task.file("items.parquet")), []
        for _, step in stream.group_by("step", maintain_order=True):
            figures += _aucs(recommender, step) if "list" in step else _gains(recommender, log, step)
            recommender = recommender.with_events(step.drop(_NOT_EVENTS))
        return mean(figures)

    return timed(work, most=1)
