"""corate's sides of the tasks."""

import numpy as np
import polars as pl

import corate
from benchmarks.measure import Timer
from benchmarks.tasks import LENGTH, Lists, Task, lists_of, score

_CARTS = 2000


def lists(task: Task, timed: Timer, model: str) -> list[Lists]:
    """Read, fit with no option, and make everyone's list."""

    def work() -> pl.DataFrame:
        recommender = corate.fit(task.folder / "train.parquet", model, items=task.file("items.parquet"))
        only = pl.read_csv(file)["item"].to_list() if (file := task.file("only.csv")) else None
        if visitors := task.file("visitors.parquet"):
            return recommender.recommend(visitors=visitors, n=LENGTH, mode=task.mode, only=only, predicted=False)
        time = "last" if task.folder.name.startswith("next-") else None
        return recommender.recommend_all(LENGTH, mode=task.mode, only=only, time=time)

    found = timed(work, most=1)
    return [lists_of(found["user"].to_list(), found["item"].to_list())]


def carts(task: Task, timed: Timer) -> dict[str, float]:
    """Hold out the latest tenth of the training file. Of each sampled basket, show half and hide the rest."""
    events, random = pl.read_parquet(task.folder / "train.parquet"), np.random.default_rng(0)
    later = pl.col("time").min().over("basket") > pl.col("time").quantile(0.9, "lower")
    train, held = events.filter(~later), events.filter(later)
    held = held.join(train, on="item", how="semi").unique(["basket", "item"]).sort("basket", "item")
    baskets = held.group_by("basket", maintain_order=True).agg(pl.col("user").first(), "item")
    baskets = baskets.filter(pl.col("item").list.len() > 1)
    questions, wanted = {}, {}
    for basket, user, items in baskets.sample(min(_CARTS, len(baskets)), seed=0).iter_rows():
        random.shuffle(items)
        questions[str(basket)] = user, items[: len(items) // 2]
        wanted[str(basket)] = set(map(str, items[len(items) // 2 :]))
    auto = corate.fit(train, items=task.file("items.parquet"))
    as_users = corate.read(train.select("item", user="basket").unique(maintain_order=True), kind="events")
    by_basket, popular = corate.fit(as_users), corate.fit(as_users, "popular")
    sides = {
        "Cart alone": lambda user, cart: auto.recommend(cart=cart),
        "Cart and user": lambda user, cart: auto.recommend(user, cart=cart),
        "Basket as the user": lambda user, cart: by_basket.recommend(rated=dict.fromkeys(cart, 1)),
        "Most bought": lambda user, cart: popular.recommend(rated=dict.fromkeys(cart, 1)),
    }
    return {
        label: score(wanted, {key: list(map(str, ask(*question)["item"])) for key, question in questions.items()})
        for label, ask in sides.items()
    }
