"""A data set in a few figures."""

from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Floats, Longs
from corate.data.ratings import Ratings
from corate.data.scale import as_written
from corate.kernels.logs import ingest
from corate.wording import number_text

_MOST_BARS = 21
_BINS = 10
_CURVE_POINTS = 100


def _histogram(values: Floats, counts: bool) -> list[dict[str, Any]]:
    """A bar for each value, or for each range if there are many. Ranges of counts grow geometrically."""
    if len(ingest.coarse_histogram(values)[0]) <= _MOST_BARS:
        found = pl.Series("value", values).value_counts().sort("value")
        if len(found) <= _MOST_BARS:
            return [
                {"label": number_text(as_written(v)), "low": as_written(v), "high": as_written(v), "count": n}
                for v, n in found.iter_rows()
            ]
    low, high = float(values.min()), float(values.max())
    edges = np.geomspace(low, high, _BINS + 1) if counts else np.linspace(low, high, _BINS + 1)
    if counts and low >= 1 and high >= low + _BINS:
        edges[1:-1] = edges[1:-1].round()
    edges = np.unique(edges)
    bars = zip(edges[:-1], edges[1:], np.histogram(values, edges)[0].tolist(), strict=True)
    return [
        {
            "label": f"{number_text(float(f'{a:.6g}'))} to {number_text(float(f'{b:.6g}'))}",
            "low": as_written(a),
            "high": as_written(b),
            "count": n,
        }
        for a, b, n in bars
    ]


def _tail(lengths: Longs) -> dict[str, Any]:
    """How entries are spread over users or items. `curve` is [rank, entries], busiest first, spaced for a log plot."""
    falling = np.sort(lengths)[::-1]
    ranks = np.unique(np.geomspace(1, len(falling), _CURVE_POINTS).round().astype(int))
    return {
        "least": int(falling[-1]),
        "median": float(np.median(falling)),
        "mean": float(falling.mean()),
        "most": int(falling[0]),
        "with_one": int((falling == 1).sum()),
        "top_tenth_share": float(falling[: -(-len(falling) // 10)].sum() / falling.sum()),
        "curve": np.column_stack([ranks, falling[ranks - 1]]).tolist(),
    }


def _log(ratings: Ratings) -> dict[str, Any]:
    events, shape = ratings.feedback.log, ratings.feedback.shape
    counts = np.zeros(0) if events.kinds is None else np.bincount(events.kinds, minlength=len(events.vocabulary))
    times = events.times if events.size else None
    baskets = goal_baskets = None
    if events.baskets is not None:
        baskets = int(events.step_starts().sum())
        goal_baskets = int(events.keep(events.has_role("goal")).step_starts().sum())
    return {
        "events": events.size,
        "kinds": [
            {"name": kind.name, "role": kind.role, "count": int(count)}
            for kind, count in zip(events.vocabulary, counts, strict=False)
        ],
        "verb": ratings.verb,
        "guests": ratings.users.guests,
        "baskets": baskets,
        "goal_baskets": goal_baskets,
        "repeats": shape.repeats,
        "period": None if times is None else {"first": int(times.min()), "last": int(times.max())},
    }


def summarise(ratings: Ratings) -> dict[str, Any]:
    """Describe a data set in JSON values. `scale` and `like` are None for events; `period` is in epoch seconds.

    `ratings` counts the pairs of a user and an item, and `events` the rows that they were merged from.
    """
    data, scale = ratings.feedback, ratings.feedback.scale
    rows, valued = data.by_user, scale.kind != "events"
    rated = data.rated.by_user.values
    values, (low, high), mean = rated, scale.ends, scale.mean
    if scale.has_kinds and len(goals := rated[rated >= 1]):  # the others only stand for a role
        values, low, mean = goals, as_written(goals.min()), float(goals.mean())
    return {
        "ratings": data.size,
        "users": data.n_users - ratings.users.guests,
        "items": data.n_items,
        "density": data.size / max(data.n_users * data.n_items, 1),
        "kind": scale.kind,
        "scale": {"low": low, "high": high, "mean": mean} if valued else None,
        "like": as_written(scale.like) if valued else None,
        "unrated": data.size - len(rated),
        "histogram": _histogram(values, scale.kind == "counts" and low > 0) if valued and len(values) else [],
        "per_user": _tail(rows.lengths) if data.size else None,
        "per_item": _tail(rows.column_lengths()) if data.size else None,
        **_log(ratings),
        "findings": list(ratings.findings),
    }
