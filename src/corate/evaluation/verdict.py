"""A comparison in plain words."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from corate.evaluation.glossary import MODES
from corate.evaluation.results import CONFIDENCE
from corate.evaluation.trials import Trials
from corate.wording import counted

_MOST_NAMED = 3
_JOBS = {"ndcg": ("Best lists", "popular"), "rmse": ("Best predicted ratings", "baseline")}


def metric_name(metric: str, n: int | None) -> str:
    return f"nDCG@{n}" if metric == "ndcg" else metric.upper()


def method(trials: Trials, table: pl.DataFrame, dated: bool) -> list[str]:
    """Say what was tested, why, and what counted."""
    plan, mode, cut = trials.plan, trials.plan.judged_mode, ""
    if trials.last_training_time is not None:
        cut = f", after {_moment(trials.last_training_time, dated)}"
    lines = [f"Tested on {plan}{cut}: {counted(trials.test_rows, 'row')}. {plan.reason}".strip()]
    users = counted(table["ranked_users"][0], "user")
    lines.append(f"Lists of {trials.n} in mode {mode} are judged for {users}, on {MODES[mode]}.")
    if replay := trials.replay:
        step = str(timedelta(seconds=replay.step)) if dated else replay.step
        asked = counted(replay.n_questions, "list")
        lines.append(f"{asked} are asked for, and the models take in everyone's events in steps of {step}.")
    if trials.candidates and trials.n:
        among, chance = counted(trials.candidates, "held-out item"), min(trials.n / trials.candidates, 1)
        lines.append(f"They choose among {among}, where a random order would have a recall of {chance:.4f}.")
    if trials.levels:
        levels = " or ".join(f"{level:g}" for level in sorted(trials.levels))
        lines.append(f"A test value of {levels} or more{', by fold,' if len(trials.levels) > 1 else ''} is relevant.")
    if trials.owned_pairs:
        repeats = f"{table['repeat_share'][0]:.1%} of the relevant test items are repeats of the user's own"
        left_out = "" if mode != "for-you" else ". This mode never lists those, and --mode next judges them"
        lines.append(f"{repeats}{left_out}.")
    if trials.newcomers and not plan.folds:
        lines.append(f"The list metrics leave out {counted(trials.newcomers, 'test user')} with no training row.")
    return lines


def _moment(time: int, dated: bool) -> str:
    return f"{np.datetime64(time, 's')} UTC".replace("T", " ", 1) if dated else f"time {time}"


def verdict(rankings: dict[str, pl.DataFrame], table: pl.DataFrame) -> list[str]:
    """Name the best model at each job, say whether its lead is real, and advise where the jobs disagree."""
    lines = []
    for metric, ranked in rankings.items():
        lines.append(_best(ranked, metric, *_JOBS[metric]))
        lines += _against_yardsticks(ranked) if metric == "ndcg" else _fallbacks(ranked.row(0, named=True))
    return lines + _advice(rankings, table) if len(rankings) > 1 else lines


def _relative(figure: float, other: float) -> str:
    if figure == other:
        return "level with"
    if not other:
        return "above"
    if figure >= 2 * other:
        return f"{figure / other:.1f} times"
    return f"{abs(figure / other - 1):.1%} {'above' if figure > other else 'below'}"


def _best(ranked: pl.DataFrame, metric: str, title: str, yardstick: str) -> str:
    gap, name = f"{metric}_gap", metric_name(metric, ranked["n"][0])
    best, *rest = ranked.to_dicts()
    figure = f"{name} {best[metric]:.4f}"
    if not rest:
        return f"{best['model']} has {figure}."
    if not rest[-1][gap]:
        return f"Every model has {figure}."
    line = f"{title}: {best['model']}, with {figure}"
    for row in rest:
        if row["model"] == yardstick and row[metric] and row[gap]:
            line += f", {_relative(best[metric], row[metric])} {yardstick}"
    return f"{line}. {_lead(rest, gap)}"


def _against_yardsticks(ranked: pl.DataFrame) -> list[str]:
    """Say where `auto`, or else the best learned model, stands against what a few lines of SQL would give."""
    figures = dict(ranked.select("model", "ndcg").iter_rows())
    simple = [name for name in ("repeat", "trending") if name in figures]
    others = [name for name in figures if name not in (*simple, "popular", "baseline")]
    if not simple or not others:
        return []
    name = "auto" if "auto" in others else others[0]
    standings = " and ".join(
        f"{_relative(figures[name], figures[each])} {each} ({figures[each]:.4f})" for each in simple
    )
    return [f"{name} ({figures[name]:.4f}) is {standings}."]


def _advice(rankings: dict[str, pl.DataFrame], table: pl.DataFrame) -> list[str]:
    both = table.drop_nulls(["ndcg", "rmse"]).sort("ndcg_gap", "rmse_gap", maintain_order=True)
    if both.is_empty() or not (both["ndcg_gap"][0] or both["rmse_gap"][0]):
        return []
    for_lists, for_ratings = rankings["ndcg"]["model"][0], rankings["rmse"]["model"][0]
    advice = f"To recommend, use {for_lists}: the lists are what people see. Use {for_ratings} only to predict ratings."
    if len(close := both.filter(pl.col("ndcg_gap_low") <= 0, pl.col("rmse_gap_low") <= 0)):
        advice += f" For both jobs, use {close['model'][0]}, which is not clearly behind at either."
    return [advice]


def _lead(rest: list[dict[str, Any]], gap: str) -> str:
    if rest[0][f"{gap}_low"] is None:
        return "There are too few test users to tell a lead from chance."
    close = [row for row in rest if row[f"{gap}_low"] <= 0]
    if not close:
        return f"The lead is real: {rest[0]['model']} is next, {_behind(rest[0], gap)}."
    names = " or ".join(row["model"] for row in close[:_MOST_NAMED])
    if len(close) > _MOST_NAMED:
        names += f" or {len(close) - _MOST_NAMED} more"
    if not any(row[gap] for row in close):
        return f"It ties with {names.replace(' or ', ' and ')}."
    detail = f", {_behind(close[0], gap)}" if len(close) == 1 else ""
    return f"Its lead may be chance: the test cannot tell it from {names}{detail}."


def _behind(row: dict[str, Any], gap: str) -> str:
    return f"{row[gap]:.4f} behind ({CONFIDENCE:.0%} interval {row[f'{gap}_low']:.4f} to {row[f'{gap}_high']:.4f})"


def _fallbacks(row: dict[str, Any]) -> list[str]:
    if not row["fallback_rows"]:
        return []
    rows = f"{counted(row['fallback_rows'], 'test row')} ({row['fallback']:.1%})"
    return [f"{row['model']} used a fallback for {rows}: an unknown user or item, or no neighbour."]
