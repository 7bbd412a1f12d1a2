"""`split="replay"`, against a replay through the public calls."""

import numpy as np
import polars as pl
import pytest
from samples import news

import corate

STEP = 300


def by_hand(log, model):
    cut = log["time"].quantile(0.8, "lower")
    log = log.with_row_index("row")
    rec, gains = corate.fit(log.filter(pl.col("time") <= cut).drop("row"), model), []
    later = log.filter(pl.col("time") > cut)
    for _, step in later.group_by(pl.col("time") // STEP, maintain_order=True):
        asked = step.select("user", question="row", wanted="item")
        earlier = asked.join(log, on="user").filter(pl.col("row") < pl.col("question")).sort("question", "row")
        if len(earlier):
            lists = rec.recommend(visitors=earlier.select("item", "time", user="question"), mode="next")
            ranks = dict(zip(lists["user", "item"].cast(int).rows(), lists["rank"], strict=True))
            questions = earlier["question", "wanted"].unique().rows()
            gains += [1 / np.log2(ranks[each] + 1) if each in ranks else 0 for each in questions]
        rec = rec.with_events(step.drop("row"))
    return np.mean(gains)


def test_a_replay_agrees_with_one_by_hand_and_rewards_learning():
    log = news(hours=30, visits=1500)
    table = corate.evaluate(log, ["auto", "trending", "popular"], split="replay")
    found = dict(table["model", "ndcg"].rows())
    for model in ("auto", "trending"):
        assert found[model] == pytest.approx(by_hand(log, model), abs=0.002)
    assert found["auto"] > found["trending"] > 3 * found["popular"]
    assert set(table["mode"]) == {"next"}


def test_shown_lists_are_judged_by_auc():
    rows = []
    for visit in range(200):
        user, time = visit % 20, 1_700_000_000 + 3600 * visit
        rows += [(user, item, "impression", time) for item in ("dull", "hit", "also dull")]
        rows.append((user, "hit" if visit < 160 or visit % 4 else "dull", "click", time + 5))
        rows += [(100 + visit, "also dull", "click", time + 9)] * (visit == 0)
    log = pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row")
    # Three times in four the first item is clicked. The fourth click is on the last, or later on the second.
    assert 0.75 <= corate.evaluate(log, "popular", split="replay")["auc"][0] <= 0.875


@pytest.mark.parametrize(
    ("change", "options", "advice"),
    [(lambda log: log.drop("time"), {}, "needs times"), (lambda log: log, {"folds": 3}, "folds")],
)
def test_what_cannot_be_replayed_is_refused(change, options, advice):
    with pytest.raises(corate.CorateError, match=advice):
        corate.evaluate(change(news(hours=5, visits=100)), "popular", split="replay", **options)
