"""Specs: `name` or `name:key=value,...`, where slashes sweep."""

import math
from importlib import import_module
from itertools import product

from corate.errors import CorateError, unknown
from corate.models.base import Model

MOST_SWEPT = 10_000

# Imported on demand, so that a command loads only the kernels of its own model.
_CLASSES = {
    "auto": "auto.model.Auto",
    "knn": "neighbours.knn.KNN",
    "textbook": "neighbours.knn.Textbook",
    "svd": "neighbours.svd.SVD",
    "factor": "factor.model.Factor",
    "ease": "ease.EASE",
    "als": "als.ALS",
    "baseline": "baseline.Baseline",
    "popular": "popular.Popular",
    "trending": "trending.Trending",
    "repeat": "repeat.Repeat",
}
NAMES = tuple(_CLASSES)
_PARTS = {"facts": "context.model.FactLifts"}  # a file may hold these, and no spec names them


def model_class(name: str, parts_too: bool = False) -> type[Model]:
    classes = _CLASSES | _PARTS if parts_too else _CLASSES
    if name not in classes:
        raise unknown("model", name, NAMES)
    module, attribute = classes[name].rsplit(".", 1)
    return getattr(import_module(f"corate.models.{module}"), attribute)


def expand(spec: str | Model) -> list[Model]:
    """Return every model that a spec names: one, or each combination of a sweep."""
    if isinstance(spec, Model):
        return [spec]
    if not isinstance(spec, str):
        raise CorateError(f"A model is a spec such as 'knn:k=40' or an object such as corate.KNN(), not {spec!r}.")
    name, _, rest = spec.partition(":")
    kind = model_class(name.strip())
    settings: dict[str, list[str]] = {}
    for pair in filter(str.strip, rest.split(",")):
        key, equals, values = (part.strip() for part in pair.partition("="))
        if not equals:
            raise CorateError(f"Write each setting as key=value, not {pair!r}. Slashes sweep: k=10/20/40.")
        if key in settings:
            raise CorateError(f"{key} is set twice in {spec!r}. Slashes sweep: k=10/20/40.")
        settings[key] = [value.strip() for value in values.split("/")]
    if (size := math.prod(map(len, settings.values()))) > MOST_SWEPT:
        raise CorateError(f"This sweep has {size:,} settings; the limit is {MOST_SWEPT:,}.")
    models = (kind(**dict(zip(settings, values, strict=True))) for values in product(*settings.values()))
    return list(dict.fromkeys(models))


def parse(spec: str | Model) -> Model:
    """Return the one model that a spec names."""
    models = expand(spec)
    if len(models) > 1:
        raise CorateError(f"{spec!r} is a sweep, and one model is needed here. Compare them with evaluate.")
    return models[0]
