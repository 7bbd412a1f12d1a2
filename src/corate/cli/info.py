"""`corate info`."""

import json
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from corate.cli.options import ReadOptions, RunOptions, Source, WriteOptions, protect
from corate.wording import counted, number_text

_BAR = 40  # characters
_NOUNS = {"bought": "Purchases", "played": "Plays", "viewed": "Views"}
_EPOCH = datetime(1970, 1, 1)
_PLAUSIBLE_DATES = range(10**8, 10**10)  # smaller times only give an order


def info(source: Source, writing: WriteOptions, running: RunOptions, reading: ReadOptions) -> None:
    """Describe data or a saved model: size, kinds of event, scale, long tails, and what reading found."""
    from corate.data.stats import summarise
    from corate.output import write_text
    from corate.reading.reader import read
    from corate.recommender import load
    from corate.storage.container import is_model_file

    protect(writing.output, source, reading.items, reading.users)
    saved = load(source) if is_model_file(source) else None
    summary = summarise(read(saved.ratings, **reading.given()) if saved else reading.read(source))
    if saved:
        summary |= {"model": str(saved.model), "choices": saved.fitted.choices()}
    extension = writing.output.suffix.lower() if writing.output else ""
    if extension == ".json" or (writing.format == "json" and not extension):
        write_text(json.dumps(summary, indent=2) + "\n", writing.output)
    elif writing.is_table:
        write_text("".join(f"{line}\n" for line in _describe(summary)), writing.output)
    else:
        import polars as pl

        writing.write([pl.DataFrame([dict(_flat(summary))])])


def _flat(summary: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the single values, for one row of a table."""
    for key, value in summary.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}_")
        elif not isinstance(value, list):
            yield prefix + key, value


def _sizes(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    is_rated, kinds = summary["kind"] == "ratings", summary["kinds"]
    noun = "Ratings" if is_rated else _NOUNS.get(summary["verb"], "Events")
    if is_rated:
        yield "Ratings", f"{summary['ratings']:,}"
    if summary["unrated"]:
        yield "  seen, not rated", f"{summary['unrated']:,}"
    if kinds or not is_rated:
        yield "Events" if kinds else noun, f"{summary['events']:,}"
    for kind in sorted(kinds, key=lambda kind: -kind["count"]):
        yield f"  {kind['name']}", f"{kind['count']:,} ({kind['role']})"
    if summary["baskets"]:
        size = summary["events"] / summary["baskets"]
        yield "Baskets", f"{summary['baskets']:,}; {size:,.1f} rows in each on average"
        if 0 < (with_goal := summary["goal_baskets"]) < summary["baskets"]:  # a lone view counts as a basket too
            size = sum(kind["count"] for kind in kinds if kind["role"] == "goal") / with_goal
            yield "  with a goal", f"{with_goal:,}; {size:,.1f} goal rows in each on average"
    if summary["events"] > summary["ratings"] or (summary["events"] and not is_rated):
        named = " and ".join(kind["name"] for kind in kinds if kind["role"] == "goal")
        goals = f"{named or 'goal'} events" if kinds else noun.lower()
        yield "Repeats", f"{summary['repeats']:.0%} of the {goals} are of an item that the user had before"
    yield "Users", f"{summary['users']:,}"
    if summary["guests"]:
        yield "Guests", f"{summary['guests']:,}, one for each order or visit with no user"
    yield "Items", f"{summary['items']:,}"


def _period(first: int, last: int) -> str:
    if first not in _PLAUSIBLE_DATES or last not in _PLAUSIBLE_DATES:
        return f"{first:,} to {last:,}"
    start, end = ((_EPOCH + timedelta(seconds=moment)).date() for moment in (first, last))
    return f"{start} to {end} ({counted((end - start).days + 1, 'day')})"


def _facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "model" in summary:
        yield "Model", summary["model"]
        for key, value in _flat(summary["choices"]):
            yield f"  {key}", f"{value:.4g}" if isinstance(value, float) else str(value)
    yield from _sizes(summary)
    yield "Density", f"{100 * summary['density']:.3g}%"
    if scale := summary["scale"]:
        low, high, mean = map(number_text, (scale["low"], scale["high"], float(f"{scale['mean']:.3g}")))
        span = f"{low} to {high}; mean {mean}"
        if summary["kind"] == "ratings":
            yield "Scale", f"{span}; liked from {number_text(summary['like'])}"
        else:
            yield "Quantity" if summary["verb"] == "bought" else "Strength", f"{span}, for each user and item"
    if period := summary["period"]:
        yield "Period", _period(period["first"], period["last"])
    for side, other in (("user", "item"), ("item", "user")) if summary["ratings"] else ():
        tail = summary[f"per_{side}"]
        spread = f"{tail['least']:,} to {counted(tail['most'], other)}; median {number_text(tail['median'])}"
        ends_hold = f"the top tenth of {side}s hold {tail['top_tenth_share']:.0%}; {tail['with_one']:,} with only one"
        yield f"Per {side}", f"{spread}; {ends_hold}"


def _describe(summary: dict[str, Any]) -> Iterator[str]:
    from corate.wording import plain

    facts = list(_facts(summary))
    width = max(len(name) for name, _ in facts)
    yield from (plain(f"{name:<{width}}  {value}") for name, value in facts)
    if bars := summary["histogram"]:
        yield ""
        block = "█" if "utf" in (sys.stdout.encoding or "").lower() else "#"
        most, width = max(bar["count"] for bar in bars), max(len(bar["label"]) for bar in bars)
        for bar in bars:
            count = f"{bar['count']:,}".rjust(len(f"{most:,}"))
            yield f"{bar['label']:>{width}}  {count}  {block * round(_BAR * bar['count'] / most)}".rstrip()
    if summary["findings"]:
        yield from ("", "Findings:", *(f"- {plain(finding)}" for finding in summary["findings"]))
