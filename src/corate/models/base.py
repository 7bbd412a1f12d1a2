"""What every model is: settings that fit, and a fitted model that scores profiles."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from typing_extensions import TypeVar

from corate.arrays import Doubles, Floats, Ints, Mask
from corate.data.interactions import Axis, Interactions, Mode, Profiles
from corate.data.later import LaterEvents
from corate.errors import CorateError, unknown
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.models.settings import checked_settings
from corate.models.shards import Local, Shards
from corate.models.state import Lazy, State

_HUGE_CATALOGUE = 500_000


class Scores(NamedTuple):
    """The scores of a batch of profiles: offset + dense + inputs · weights. Any part may be left out.

    Before the offset, a score above 0 is for an item, one below 0 is against it, and 0 is no evidence.
    """

    dense: Floats | None = None  # profiles × items, or profiles × dense_items
    dense_items: Ints | None = None
    inputs: Rows | None = None  # profiles × anything
    weights: Rows | None = None  # the same anything × items
    offset: Doubles | None = None  # one per profile
    # In place of dense and sparse parts, where everyone gets one order: items best first, and each item's score.
    common: tuple[Ints, Floats] | None = None
    from_attributes: Rows | None = None  # profiles × items: the part of a score that is owed to attributes

    @staticmethod
    def of_rows(*tables: Rows) -> "Scores":
        """Return the sum of some sparse tables, which have a row for each profile."""
        height, count = tables[0].height, len(tables)
        own_rows = np.arange(height * count, dtype=np.int32).reshape(count, height).T.ravel()
        adding = Rows(np.arange(height + 1) * count, own_rows, np.ones(len(own_rows), np.float32), len(own_rows))
        return Scores(inputs=adding, weights=Rows.stack(list(tables)))


class Selection(NamedTuple):
    """Which items a batch of lists may hold. A model that cuts candidates must apply this first."""

    n: int
    hidden: Rows  # for each profile
    allowed: Mask | None = None  # for all profiles
    top_up: Ints | None = None  # what fills a list where the model has no evidence, best first; not all allowed
    among: Rows | None = None  # for each profile, the only items to score, as for `again`

    def slice(self, start: int, stop: int) -> "Selection":
        among = None if self.among is None else self.among.slice(start, stop)
        return self._replace(hidden=self.hidden.slice(start, stop), among=among)


class Estimates(NamedTuple):
    """Ratings in the data's scale, not yet clipped."""

    values: Doubles
    fell_back: Mask | None = None
    fallback: str = ""  # names what stands in where `fell_back`


class Terms(NamedTuple):
    """Why each of some (profile, item) pairs has its score: offset + the row's contributions = score."""

    offset: Doubles
    contributions: Rows  # pairs × the items or users that contribute
    axis: Axis = "item"
    offset_is_popularity: bool = False  # and not the level of a rating, or nothing

    def totals(self) -> Doubles:
        return self.offset + self.contributions.sums()[0]


class Closest(NamedTuple):
    """Some items' largest similarities."""

    rows: Rows  # the items × all items
    kept: int  # how many of its best a row stands for; a shorter row lacks nothing


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise CorateError(f"seed must be a whole number from 0 to {2**32 - 1:,}, not {seed!r}.")
    return int(seed)


def setting(default: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """Declare a numeric setting with its range, ends included."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A model's settings. Their annotations are the one definition of what a spec may say."""

    name: ClassVar[str]
    predicts: ClassVar[bool] = True  # False for a model that only ranks
    uses_times: ClassVar[bool] = False

    def __new__(cls, *unnamed: Any, **settings: Any) -> Self:
        """Name a mistaken keyword. The keywords themselves are those of each model's `__init__`."""
        if unnamed:
            raise CorateError(f"Give {cls.__name__}'s settings by name, as in KNN(k=40), not as {unnamed[0]!r}.")
        keys = [each.name for each in fields(cls)]
        for key in settings:
            if key not in keys:
                raise unknown(f"{cls.name} setting", key, keys)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, value in checked_settings(self).items():
            object.__setattr__(self, name, value)

    @abstractmethod
    def fit(self, data: Interactions, seed: int = 0) -> "Fitted[Any]":
        """Bind the model to its data. What it learns is computed when first used, or by `prepare`.

        To fit a table or a file, call `corate.fit(ratings, model)`.
        """

    def fit_on(self, shards: Shards, data: Interactions, seed: int = 0) -> Any:
        """Bind the model to `data`, and have it learn from `shards`. On a cluster, `data` has no histories."""
        fitted = self.fit(data, seed)
        fitted.shards = shards
        return fitted

    def restore(self, data: Interactions, state: State, seed: int = 0) -> Any:
        """Bind the model to data and to a state that it has learned before."""
        fitted = self.fit(data, seed)
        fitted._state = Lazy.of(state)
        return fitted

    def for_lists(self) -> Self:
        """Return settings with the same lists, which learn nothing that only predictions need."""
        return self

    def __str__(self) -> str:
        """Return the shortest spec for these settings."""
        changed = [f"{f.name}={getattr(self, f.name)}" for f in fields(self) if getattr(self, f.name) != f.default]
        return f"{self.name}:{','.join(changed)}" if changed else self.name


Settings = TypeVar("Settings", bound=Model)
Learned = TypeVar("Learned", bound=State, default=Any)


class Fitted(ABC, Generic[Settings, Learned]):
    """A model bound to its data. Pairs are given as `rows` of the profiles and `items`, of equal length."""

    # Whether `estimates` takes item -1 and empty profiles, and marks them as fallbacks. Else the baseline answers.
    knows_newcomers = False

    def __init__(self, model: Settings, data: Interactions, seed: int = 0) -> None:
        if not isinstance(data, Interactions):
            raise CorateError(f"To fit this model, call corate.fit(ratings, corate.{type(model).__name__}(...)).")
        self.model, self.data, self.seed = model, data, seed
        self.shards: Shards = Local(data)  # learning reads the ratings through this
        self._state: Lazy[Learned] = Lazy(self.learn)

    @abstractmethod
    def learn(self) -> Learned:
        """Learn from `shards`. A costly field that some questions do not need can be `Lazy`, or another model."""

    @property
    def state(self) -> Learned:
        return self._state.get()

    @property
    def is_learned(self) -> bool:
        return self._state.is_known

    def part(self, model: Model) -> Any:
        """Bind another model to the same data."""
        return model.fit_on(self.shards, self.data, self.seed)

    def prepare(self) -> None:
        """Learn everything now."""
        self._prepare(self.state)

    def _prepare(self, part: Any) -> None:
        if isinstance(part, Fitted):
            part.prepare()
        elif isinstance(part, Lazy):
            self._prepare(part.get())
        elif isinstance(part, State):
            self.learn_parts(*(partial(self._prepare, inner) for inner in _lazy_parts(part)))

    def learn_parts(self, *jobs: Callable[[], Any]) -> list[Any]:
        """Run jobs side by side, or in turn on a huge catalogue, where each can take gigabytes."""
        return pool.each(*jobs) if self.data.n_items <= _HUGE_CATALOGUE else [job() for job in jobs]

    def with_data(self, data: Interactions) -> Self:
        """Return the model on other histories of the same items. What it has learned is shared, not copied."""
        return self.model.restore(data, _on_data(self.state, data), self.seed)

    def with_state(self, state: Learned) -> Self:
        return self.model.restore(self.data, state, self.seed)

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release saved some of its parts in a form that is gone."""
        return False

    def renewed(self) -> Self:
        """Return the model with such parts learned again, if its data has histories."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what a file would hold, and none of what is worked out from that."""
        return self.model.restore, (self.data, self.state, self.seed)

    def choices(self) -> dict[str, Any]:
        """Return the settings that the model chose from its data, as JSON values."""
        return {}

    @property
    def n_items(self) -> int:
        """How many items the model scores. Those past the data's have no events, and stand on their attributes."""
        return self.data.n_items

    @property
    def modes(self) -> tuple[Mode, ...]:
        """The modes that the model tells apart. The recommender answers the others."""
        return ("for-you",)

    @property
    def relations(self) -> tuple[str, ...]:
        """The relations between items that it knows: alike, and those of `related_items`."""
        return ("alike",)

    @property
    def dense_width(self) -> int:
        """How many dense scores one profile takes; batches are sized by it."""
        return self.data.n_items

    @abstractmethod
    def scores(self, profiles: Profiles) -> Scores:
        """Score items for each profile. Seen items may get any score."""

    def scores_for(self, profiles: Profiles, selection: Selection) -> Scores:
        """Return `scores`, where items that cannot be in the selection's lists may be left at 0."""
        return self.scores(profiles)

    @abstractmethod
    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        """Split the score of each pair into its terms."""

    def pair_scores(self, profiles: Profiles, rows: Ints, items: Ints) -> Doubles:
        """Return each pair's score, without scoring every item."""
        return self.terms(profiles, rows, items).totals()

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        """Predict each pair's rating. Called only where the model `predicts` and the data has ratings."""
        raise NotImplementedError

    def similar_items(self, item: int) -> Floats:
        """Return each item's similarity to one; only positive values count. The default is the full cosine."""
        if item >= self.data.n_items:
            return np.zeros(self.data.n_items, np.float32)
        tastes, norms = self._tastes
        users = self.data.by_item.slice(item, item + 1)
        products = users.with_values(self.data.scale.preference(users.values)).to_scipy() @ tastes
        return (products.toarray()[0] / (norms * norms[item])).astype(np.float32)

    @cached_property
    def _tastes(self) -> tuple[Any, Doubles]:
        """The users' preferences, and the length of each item's column of them, or 1 where that is 0."""
        rows = self.data.by_user.with_values(self.data.scale.preference(self.data.by_user.values))
        norms = np.sqrt(np.bincount(rows.indices, rows.values**2, rows.width))
        return rows.to_scipy(), np.where(norms > 0, norms, 1)

    def closest_items(self, items: Ints, n: int) -> Closest | None:
        """Return at least the best `n` of each item's `similar_items`, if there is a quicker way to those."""
        return None

    def embedding(self) -> Floats | None:
        """Return a row for each of the first items, whose cosines say how alike they are, if the model has any."""
        return None

    def related_items(self, items: Ints, relation: Literal["together", "after"]) -> Rows:
        """Return how well other items go in a basket with each, or follow it; only positive values count."""
        raise CorateError(f"{self.model.name} knows only which items are alike. relation={relation} needs auto.")

    def with_attributes(self, items: Ints, attributes: pl.DataFrame) -> "Fitted[Any]":
        """Return the model with no refit, where row r of `attributes` now describes `items[r]`.

        Numbers from `n_items` on are new items. A model that does not learn from attributes returns itself.
        """
        return self

    def with_events(self, later: LaterEvents) -> "Fitted[Any]":
        """Return the model once it has taken in later events. One that learns only at a fit returns itself.

        Afterwards `n_items` may be as large as the events' width.
        """
        return self

    @property
    def ranks_newcomers(self) -> bool:
        """Whether the model has learned what to list for an empty history. Otherwise that gets what is popular."""
        return False

    def fatigue(self, profiles: Profiles) -> Rows | None:
        """Return profiles × items: factors below 1 for the items that each has been shown too often, if any."""
        return None

    def has_no_events(self, items: Ints) -> Mask:
        return items >= self.data.n_items

    def shared_attributes(self, items: Ints, others: Ints) -> list[str]:
        """Say for each pair of items what they share that counts most, or "" if nothing."""
        return [""] * len(items)

    def similar_users(self, profile: Profiles) -> Floats:
        """Return each user's similarity to one profile, as `similar_items` does for items."""
        return _cosines(self.data, self.data.by_user, profile.rows)


def _lazy_parts(state: State) -> Iterator[Lazy[Any] | Fitted[Any]]:
    for each in fields(state):
        part = getattr(state, each.name)
        if isinstance(part, State):
            yield from _lazy_parts(part)
        elif isinstance(part, Lazy | Fitted):
            yield part


def _on_data(part: Any, data: Interactions) -> Any:
    """Return part of a state, all learned, with the models in it bound to other data."""
    if isinstance(part, Fitted):
        return part.with_data(data)
    if isinstance(part, Lazy):
        return Lazy.of(_on_data(part.get(), data))
    if isinstance(part, State):
        return replace(part, **{each.name: _on_data(getattr(part, each.name), data) for each in fields(part)})
    return part


def _cosines(data: Interactions, rows: Rows, target: Rows) -> Floats:
    """Σxy / (‖a‖·‖b‖) of preferences; 0 for an empty row."""
    tastes = rows.with_values(data.scale.preference(rows.values))
    wanted = target.with_values(data.scale.preference(target.values)).to_dense()[0]
    norms = np.sqrt(tastes.sums()[1]) * np.linalg.norm(wanted)
    return (tastes.to_scipy() @ wanted / np.where(norms > 0, norms, 1)).astype(np.float32)
