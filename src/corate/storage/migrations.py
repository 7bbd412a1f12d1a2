"""From each released format to the next.

A step rewrites a file's description, and may add arrays. The numbers here are the ones that the old release
scored with, so they never change, whatever becomes of the models' own constants.
"""

from typing import Any

import polars as pl

from corate.data.events import Events, LogShape
from corate.forks import require_polars
from corate.kernels.rows import Rows
from corate.storage.codec import encode
from corate.storage.container import FORMAT, Arrays

Description = dict[str, Any]


def _untagged(value: Description) -> Any:
    """Format 1 wraps each value in an object whose one key names its type."""
    [(tag, content)] = value.items()
    if tag == "parts":
        return {key: _untagged(part) for key, part in content.items()}
    return content if tag in ("value", "array") else _untagged(content)


class _Format1:
    """0.1.0 saved what a model learned under loose keys, no scoring constants, and one time for each pair."""

    def __init__(self, description: Description, arrays: Arrays) -> None:
        self._data, self._models = _untagged(description["data"]), _untagged(description["models"])
        self._notes, self._arrays = description["notes"], arrays
        rows = self._data["histories"]
        self._rows = Rows(arrays[rows["indptr"]], arrays[rows["indices"]], arrays[rows["values"]], rows["width"])

    def as_format_2(self) -> Description:
        old, arrays = self._data, self._arrays
        events = None if old["times"] is None else Events.of_rows(self._rows, arrays.pop(old["times"]))
        shape = LogShape() if events is None else events.shape()
        require_polars("Opening a model file of 0.1.0")
        for name in filter(None, (old["users"], old["items"], old["catalog"])):
            encode(pl.read_ipc(arrays[name].tobytes()), pl.DataFrame, name, arrays)
        data = {
            "users": old["users"],
            "items": old["items"],
            "histories": old["histories"],
            "events": encode(events, Events | None, "data/events", arrays),
            "scale": old["scale"] | {"unrated_preference": 0.25},
            "shape": encode(shape, LogShape, "data/shape", arrays),
            "has_histories": self._rows.size > 0,
            "merged": True,
        }
        about = {key: old[key] for key in ("catalog", "findings", "like")}
        models = {name: self._model(model) for name, model in self._models.items()}
        return {"data": data, "about": about, "models": models, "notes": self._notes}

    def _model(self, old: Description | None) -> Description | None:
        if old is None:
            return None
        name, settings, learned = old["name"], old["settings"], old["learned"]
        match name:
            case "auto":
                state = self._auto(learned)
            case "factor":
                state = self._factor(learned)
            case "knn":
                settings = settings | {"longest_history": "all"}
                state = self._knn(settings, learned)
            case "textbook":
                state = self._knn(_TEXTBOOK | settings, learned)
            case "ease":
                scale = self._data["scale"]
                inputs = settings["inputs"] if scale["kind"] == "ratings" and scale["spread"] else 1
                state = learned | {"inputs": inputs, "short_profile": 10}
            case "als":
                state = learned | {"dislike_target": -0.25}
            case "baseline":
                state = learned | {"user_damping": 15}
            case _:
                state = learned
        return {"name": name, "settings": settings, "seed": old["seed"], "state": {"version": 1, **state}}

    def _auto(self, learned: Description) -> Description:
        ranking = {
            "version": 1,
            **learned["ranking"],
            "chosen": learned["chosen"],
            "damping_power": 0.25,
            "few_ratings": 10,
        }
        ranking["gate"] = {"slope": ranking.pop("slope"), "good": 0.75, "margins": [-2, 1], "disliked": 0.05}
        ranking["curve"] = {
            "middle": 0.35,
            "reach": 0.65,
            "shift": 0.8,
            "slope": 0.4,
            "unrated": 0.6,
            "count_reach": 0.5,
            "count_slope": 0.5,
            "short_profile": 10,
        }
        likeness = {"taste_power": 1, "doubt": 0, "looks_power": 0, "guess": 0, "usual_looks": 0, "least_floor": 0}
        rating = self._model(learned["rating"])
        return {"rating": rating, "ranking": ranking, "content": None, "likeness": likeness, "forecast": None}

    def _factor(self, learned: Description) -> Description:
        state = dict(learned["state"])
        numbers = dict(zip(("softness", "usual_activity", "mean", "per_spread"), state.pop("lens"), strict=True))
        state["features"] = {"directions": state.pop("directions"), **numbers, "intercept": 10.0}
        constants = {"neighbor_damping": 1.5, "ranking_directions": 32, "quality": 0.2, "few_ratings": 10}
        return state | {"neighbor_weight": learned["neighbor_weight"]} | constants

    def _knn(self, settings: Description, learned: Description) -> Description:
        axis = settings["axis"]
        if axis == "auto":
            axis = "user" if 0 < self._rows.height < self._rows.width else "item"
        usual = {
            "axis": axis,
            "similarity": "full-cosine" if axis == "item" else "msd",
            "weighting": "significance" if axis == "item" else "dice",
            "values": "log" if self._data["scale"]["kind"] == "counts" else "raw",
        }
        return {
            "settings": {key: usual[key] if value == "auto" else value for key, value in settings.items()},
            "bm25": {"saturation": 1.2, "length": 0.75},
            "neighbours": learned.get("neighbours"),
            "baseline": self._model(learned.get("baseline")),
        }


_TEXTBOOK = {
    "axis": "item",
    "weighting": "none",
    "predictor": "weighted",
    "k": "all",
    "neighborhood": "rated",
    "min_overlap": 1,
    "threshold": 50,
    "shrinkage": 100.0,
    "keep": 100,
    "rank_by": "rating",
    "values": "auto",
    "longest_history": "all",
}


def _as_format_2(description: Description, arrays: Arrays) -> Description:
    return _Format1(description, arrays).as_format_2()


def _as_format_3(description: Description, _: Arrays) -> Description:
    """0.2.0 had no impressions, facts, variants or later events, and did not keep how its log was read."""
    absent = dict.fromkeys(("impressions", "group", "pooled", "later"))
    return description | absent | {"facts": {}, "read_as": {}}


_STEPS = {1: _as_format_2, 2: _as_format_3}


def to_current(version: int, description: Description, arrays: Arrays) -> Description:
    for step in range(version, FORMAT):
        description = _STEPS[step](description, arrays)
    return description
