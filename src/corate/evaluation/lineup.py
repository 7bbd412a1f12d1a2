"""The models to compare, with the labels that their rows carry."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from corate.data.events import FEW_REPEATS
from corate.data.ratings import Ratings
from corate.evaluation.splits import SplitPlan
from corate.models.base import Model
from corate.models.spec import expand
from corate.recommender.request.checks import as_list


def usual_models(ratings: Ratings, plan: SplitPlan) -> list[str]:
    """Return the default line-up, with each yardstick that the data and the split give something to go on."""
    if plan.split == "cold":  # the others know nothing of an item without events
        return ["auto", "popular"]
    names, shape = ["auto", "knn", "ease", "als", "baseline", "popular"], ratings.feedback.shape
    if shape.clock in ("timeline", "dates") and not plan.hides_times:
        names.append("trending")
    browsed = any(kind.role == "interest" for kind in shape.vocabulary)
    if shape.repeats >= FEW_REPEATS or browsed or plan.mode == "again":
        names.append("repeat")
    return names


def swept_keys(models: Sequence[Model]) -> list[str]:
    """Return the settings that differ between models of one class."""
    return [each.name for each in fields(models[0]) if len({getattr(model, each.name) for model in models}) > 1]


def _unlisted_keys(model: Model) -> tuple[str, ...]:
    """Return the settings that change a model's estimates and not its lists."""
    return ("k", "predictor", "neighborhood") if getattr(model, "rank_by", None) == "score" else ()


def same_lists(model: Model) -> Model:
    """Return the plainest model that has the same lists."""
    return replace(model, **{each.name: each.default for each in fields(model) if each.name in _unlisted_keys(model)})


class LineupEntry(NamedTuple):
    """One spec, and the models that it names by label."""

    spec: str
    models: dict[str, Model]

    @property
    def list_labels(self) -> dict[str, str]:
        """Map a sweep's labels to shorter ones, which are equal where the lists are."""
        if len(self.models) == 1:
            return {}
        keys = _written_keys(self.spec)
        return {
            label: _label(model, [key for key in keys if key not in _unlisted_keys(model)])
            for label, model in self.models.items()
        }


def _written_keys(spec: str) -> list[str]:
    return [pair.partition("=")[0].strip() for pair in spec.partition(":")[2].split(",") if pair.strip()]


def settings_text(model: Model, keys: Sequence[str]) -> str:
    return ",".join(f"{key}={str(getattr(model, key)).removesuffix('.0')}" for key in keys)


def _label(model: Model, keys: Sequence[str]) -> str:
    return f"{model.name}:{settings_text(model, keys)}" if keys else model.name


def line_up(models: Any) -> list[LineupEntry]:
    """Expand specs. One model keeps its spec as written; a sweep's labels spell out each setting that it names."""
    entries = []
    for spec in as_list(models):
        found, text = expand(spec), str(spec).strip()
        entries.append(
            LineupEntry(text, {_label(one, _written_keys(text)) if "/" in text else text: one for one in found})
        )
    return entries
