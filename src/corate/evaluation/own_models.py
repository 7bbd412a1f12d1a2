"""A user's own recommender, judged beside corate's: any object with `fit` and `recommend`."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from corate.data.ids import id_text
from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.evaluation.given import GivenLists, read_lists
from corate.models.base import Model
from corate.recommender.request.checks import as_list
from corate.wording import shown

_PLURALS = ("users", "user_ids", "userids")


def _is_own(model: Any) -> bool:
    has_methods = all(callable(getattr(model, name, None)) for name in ("fit", "recommend"))
    return has_methods and not isinstance(model, Model)


def _items_of(found: Any) -> list[str]:
    """Read one list: ids, (id, score) pairs, or a table with the column `item`."""
    if "item" in getattr(found, "columns", ()):
        found = found["item"]
    return [id_text(entry[0] if isinstance(entry, tuple | list) else entry) for entry in as_list(found)]


def _table(lists: Iterable[tuple[Any, Any]]) -> pl.DataFrame:
    rows = [(id_text(user), item) for user, found in lists for item in _items_of(found)]
    return pl.DataFrame(rows, {"user": pl.String, "item": pl.String}, orient="row")


class OwnModel(NamedTuple):
    label: str
    model: Any

    def fit(self, train: Ratings) -> "OwnModel":
        """`fit` may change the object itself, or return another that recommends."""
        fitted = self.model.fit(train.to_events())
        return self._replace(model=fitted) if callable(getattr(fitted, "recommend", None)) else self

    def lists(self, users: list[Any], n: int) -> GivenLists:
        recommend = self.model.recommend
        found: Any
        if next(iter(inspect.signature(recommend).parameters), "") not in _PLURALS:
            found = _table((user, recommend(user, n)) for user in users)
        elif isinstance(found := recommend(users, n), Mapping):
            found = _table(found.items())
        elif not hasattr(found, "columns"):
            if len(found := as_list(found)) != len(users):
                raise CorateError(f"{self.label}.recommend gave {len(found):,} lists for {len(users):,} users.")
            found = _table(zip(users, found, strict=True))
        return read_lists({self.label: found})[0]


def split_off_own(models: Any) -> tuple[list[Any], list[OwnModel]]:
    """Return the specs and models that are corate's, and the others, each labelled by its `name` or its class."""
    given = [models] if _is_own(models) else as_list(models)
    own: list[OwnModel] = []
    for model in filter(_is_own, given):
        if isinstance(model, type):
            raise CorateError(f"Give an object such as {model.__name__}(), not its class.")
        name = getattr(model, "name", None)
        label = name if isinstance(name, str) else type(model).__name__
        if label in [each.label for each in own]:
            raise CorateError(f"Two models are labelled {shown(label)}. Give each an attribute `name`.")
        own.append(OwnModel(label, model))
    return [model for model in given if not _is_own(model)], own
