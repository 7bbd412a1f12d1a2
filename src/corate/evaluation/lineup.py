"""The models to compare, with the labels that their rows carry."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from corate.errors import CorateError
from corate.models.base import Model
from corate.models.spec import expand
from corate.recommender.catalog import as_list

USUAL = ("auto", "knn", "ease", "als", "baseline", "popular")


def setting_text(model: Model, key: str) -> str:
    return str(getattr(model, key)).removesuffix(".0")


def swept_keys(models: Sequence[Model]) -> list[str]:
    """Return the settings that differ between models of one class."""
    return [each.name for each in fields(models[0]) if len({getattr(model, each.name) for model in models}) > 1]


class Entry(NamedTuple):
    """One spec, and the models that it names by label."""

    spec: str
    models: dict[str, Model]


def line_up(models: Any) -> list[Entry]:
    """Expand specs. One model keeps its spec as written; a sweep's labels spell out each setting that it names."""
    entries = []
    for spec in USUAL if models is None else as_list(models):
        found, text = expand(spec), str(spec).strip()
        keys = [pair.partition("=")[0].strip() for pair in text.partition(":")[2].split(",") if pair.strip()]
        labels = [f"{one.name}:" + ",".join(f"{key}={setting_text(one, key)}" for key in keys) for one in found]
        entries.append(Entry(text, dict(zip(labels if "/" in text else [text], found, strict=True))))
    if not entries:
        raise CorateError("Give at least one model, or None for the usual line-up.")
    return entries
