"""The tasks about what people do next: their targets, their files and their scorer. Nothing here comes from corate."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

# Each user's items, best first. Ids are text, and the types plain, so that lists pass between environments.
Lists = dict[str, list[str]]
LENGTH = 20


class Goal(NamedTuple):
    floor: float
    target: float
    metric: str = "nDCG@10"


# A floor is 0.2.0's figure less 1.5%. That of next-beauty allows for features that never see later events.
GOALS = {
    "future-tweetings": Goal(0.1285, 0.125),
    "future-retail": Goal(0.1339, 0.137),
    "future-beauty": Goal(0.0574, 0.057),
    "future-grocery": Goal(0.0666, 0.072),
    "basket-retail": Goal(0.3595, 0.370),
    "basket-grocery": Goal(0.2304, 0.250),
    "next-beauty": Goal(0.081, 0.088),
    "next-ml-100k": Goal(0.1527, 0.155),
    "session-retailrocket": Goal(0.5884, 0.620, "recall@20"),
    "events-taobao": Goal(0.2034, 0.215),
    "cold-beauty": Goal(0.1437, 0.150),
    "cold-citeulike": Goal(0.3443, 0.345),
}
REPLAYED_GOALS = {
    "live-globo": Goal(0.390, 0.425),
    "live-tweetings": Goal(0.112, 0.130),
    "shown-ebnerd": Goal(0.767, 0.790, "AUC"),
}


@dataclass(frozen=True)
class Task:
    folder: Path

    @property
    def mode(self) -> str:
        return json.loads((self.folder / "task.json").read_text())["mode"]

    def file(self, name: str) -> Path | None:
        return path if (path := self.folder / name).exists() else None

    def wanted(self) -> dict[str, set[str]]:
        import polars as pl  # the peers' environments lack it

        test = pl.read_parquet(self.folder / "test.parquet", columns=["user", "item"]).cast(pl.String)
        return {user: set(items) for user, items in test.group_by("user").agg("item").iter_rows()}


def lists_of(users: Any, items: Any) -> Lists:
    """Gather rows that are in the order of their ranks."""
    lists = defaultdict(list)
    for user, item in zip(users, items, strict=True):
        lists[str(user)].append(str(item))
    return dict(lists)


def score(wanted: dict[str, set[str]], lists: Lists, metric: str = "nDCG@10") -> float:
    """Return the mean nDCG@10 or recall@20 over every user who wants something. A user with no list scores 0."""
    gains, total = [1 / math.log2(rank + 1) for rank in range(1, 11)], 0.0
    for user, items in wanted.items():
        listed = lists.get(user, [])
        if len(set(listed)) < len(listed):
            raise ValueError("a list repeats an item")
        if metric == "recall@20":
            total += len(items.intersection(listed[:20])) / len(items)
        else:
            total += sum(gain for gain, item in zip(gains, listed, strict=False) if item in items) / sum(
                gains[: len(items)]
            )
    return total / len(wanted)
