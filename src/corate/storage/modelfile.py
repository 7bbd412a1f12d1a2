"""What a model file holds: ids, items, events, and the state of each model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.data.clock import Clock
from corate.data.events import Events, LogShape
from corate.data.facts import Facts
from corate.data.ids import Ids
from corate.data.interactions import Grouping, Interactions
from corate.data.kinds import EventKind
from corate.data.later_log import LaterLog, NewIds, Run
from corate.data.ratings import Ratings, ReadAs
from corate.data.scale import Scale
from corate.data.variants import pooled
from corate.errors import CorateError
from corate.files import ANYONE, Location, Readers, readers_of
from corate.kernels.rows import Rows
from corate.models.base import Fitted
from corate.models.repeat import Repeat
from corate.models.state import require, require_shape
from corate.progress import log
from corate.storage import container, migrations
from corate.storage.codec import Decoder, Newer, encode, hints_of
from corate.storage.container import Arrays

Models = dict[str, Fitted[Any]]


class _Data(NamedTuple):
    users: pl.Series  # ends in a null for each guest
    items: pl.Series
    histories: Rows
    events: Events | None
    scale: Scale
    shape: LogShape
    has_histories: bool
    merged: bool

    @staticmethod
    def of(ratings: Ratings) -> "_Data":
        data, ids = ratings.feedback, ratings.users.values
        users = pl.concat([ids, ids.clear(ratings.users.guests)]) if ratings.users.guests else ids
        users, items = users.alias("id"), ratings.items.values.alias("id")
        return _Data(users, items, data.by_user, data.events, data.scale, data.shape, data.has_histories, data.merged)

    def feedback(self, impressions: Events | None) -> Interactions:
        size = len(self.users), len(self.items)
        require_shape(self.histories, size, "data/histories")
        require(self.events is None or (self.events.height, self.events.width) == size, "data/events")
        if impressions is not None:
            require((impressions.height, impressions.width) == size and impressions.values is not None, "impressions")
        return Interactions(
            self.histories,
            self.scale,
            self.events,
            shape=self.shape,
            has_histories=self.has_histories,
            merged=self.merged,
            impressions=impressions,
        )


class _Later(NamedTuple):
    """The events that were taken in after the fit. What the models learned from them is in their states."""

    users: pl.Series  # the new ids, in the order of their numbers; null is a guest
    items: pl.Series
    run: Run | None
    width: int
    vocabulary: tuple[EventKind, ...]
    clock: Clock | None

    @staticmethod
    def of(later: LaterLog) -> "_Later":
        users, items = (pl.Series("id", ids.texts(), pl.String) for ids in (later.users, later.items))
        return _Later(users, items, later.as_one_run(), later.width, later.vocabulary, later.clock)

    def log(self, ratings: Ratings) -> LaterLog:
        users = NewIds(len(ratings.users)).extended(self.users.to_list())
        items = NewIds(len(ratings.all_items())).extended(self.items.to_list())
        require(self.width <= items.stop, "later/width")
        if self.run is not None:
            require(len(self.run.users) == self.run.events.height > 0, "later/run")
            require(self.run.events.items.max(initial=0) < self.width, "later/run")
            if (impressions := self.run.impressions) is not None:
                require(impressions.height == len(self.run.users) and impressions.width <= self.width, "later/run")
        runs = () if self.run is None else (self.run,)
        return LaterLog(users, items, runs, self.width, self.vocabulary, self.clock)


class _Pooled(NamedTuple):
    """What makes the models' data from the saved events, where items are variants."""

    grouping: Grouping
    shape: LogShape

    @staticmethod
    def of(data: Interactions) -> "_Pooled | None":
        return None if data.grouping is None else _Pooled(data.grouping, data.shape)

    def feedback(self, ratings: Ratings) -> Interactions:
        column, leads, users = self.grouping
        catalog = ratings.catalog
        require(catalog is not None and column in catalog and len(users) <= len(leads) <= len(catalog), "pooled")
        require(bool(((leads >= 0) & (leads <= np.arange(len(leads)))).all()), "pooled/leads")
        return pooled(ratings.feedback, self.grouping, self.shape)


# The fields of Ratings that are saved as they are.
_APART = ("users", "items", "feedback", "readers", "cancelled", "zoned_times", "read_as", "group", "facts", "later")
_ABOUT = {name: hint for name, hint in hints_of(Ratings).items() if name not in _APART}


def save(path: Location, ratings: Ratings, models: Models, notes: dict[str, Any]) -> None:
    arrays: Arrays = {}
    description = {
        "data": encode(_Data.of(ratings), _Data, "data", arrays),
        "about": {name: encode(getattr(ratings, name), hint, f"about/{name}", arrays) for name, hint in _ABOUT.items()},
        "models": encode(models, Models, "models", arrays),
        "notes": notes,
        "read_as": encode(ratings.read_as, ReadAs, "read_as", arrays),
        "facts": encode(ratings.facts, Facts, "facts", arrays),
        "group": encode(ratings.group, str | None, "group", arrays),
        "pooled": encode(_Pooled.of(models["fitted"].data), _Pooled | None, "pooled", arrays),
        "later": encode(ratings.later and _Later.of(ratings.later), _Later | None, "later", arrays),
        "impressions": encode(ratings.feedback.impressions, Events | None, "impressions", arrays),
    }
    container.write(path, description, arrays, ratings.readers if ratings.feedback.has_histories else ANYONE)


def _decode(
    description: dict[str, Any], arrays: Arrays, migrated: bool, readers: Readers | None
) -> tuple[Ratings, Models, dict[str, Any]]:
    decoder = Decoder(arrays, migrated)
    data = decoder.decode(description["data"], _Data, "data")
    about = decoder.parts(description["about"], Ratings, _ABOUT, "about")
    impressions = decoder.decode(description["impressions"], Events | None, "impressions")
    ratings = Ratings(Ids(data.users), Ids(data.items), data.feedback(impressions), readers=readers, **about)
    require(ratings.catalog is None or len(ratings.catalog) >= len(data.items), "about/catalog")
    ratings = replace(
        ratings,
        read_as=decoder.decode(description["read_as"], ReadAs, "read_as"),
        facts=decoder.decode(description["facts"], Facts, "facts"),
        group=decoder.decode(description["group"], str | None, "group"),
    )
    require(all(len(layer.users) == len(layer.codes) for layer in ratings.facts.layers), "facts")
    if later := decoder.decode(description["later"], _Later | None, "later"):
        ratings = replace(ratings, later=later.log(ratings))
    variants = decoder.decode(description["pooled"], _Pooled | None, "pooled")
    learned_from = ratings.feedback if variants is None else variants.feedback(ratings)
    models = Decoder(arrays, migrated, learned_from).decode(description["models"], Models, "models")
    # A missing fallback would be learned at the first question.
    needed = {"fitted", "popular", "baseline"} if data.scale.kind == "ratings" else {"fitted", "popular"}
    if absent := needed - models.keys():
        raise ValueError(f"models lacks {', '.join(sorted(absent))}")
    return ratings, models, description["notes"]


def load(path: Location) -> tuple[Ratings, Models, dict[str, Any]]:
    """Open a file of any released format. Only what an upgrade has outdated is learned again."""
    ratings, models, notes = _read(path)
    if models["fitted"].is_outdated:
        if ratings.feedback.has_histories:
            log.warning(
                "%s is from corate 0.2, so its ranker is being learned again from its events. To do that only once, "
                "run this in Python: corate.load(%r).save('NEW.corate')",
                path,
                str(path),
            )
        else:
            log.warning(
                "%s is from corate 0.2 and has no histories to learn its ranker again from, so its lists ignore the "
                "order of events. Fit it again on the original data.",
                path,
            )
            models.setdefault("repeat", Repeat().fit(ratings.feedback))  # its ranker used to answer `again`
        models["fitted"] = models["fitted"].renewed()
    return ratings, models, notes


def _read(path: Location) -> tuple[Ratings, Models, dict[str, Any]]:
    version, description, arrays = container.read(path)
    try:
        description = migrations.to_current(version, description, arrays)
        return _decode(description, arrays, version < container.FORMAT, readers_of(path))
    except Newer as error:
        raise CorateError(f"{path} holds a model from a newer corate. Upgrade to open it. ({error})") from error
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        raise CorateError(f"{container.damaged(path)} ({error})") from error
