"""Which events are held out. Training data is merged and measured afresh, so not even its scale knows of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data import splits
from corate.data.events import Events
from corate.data.interactions import Interactions, Mode, Moment
from corate.data.ratings import Ratings
from corate.data.scale import Kind
from corate.data.splits import Cuts, TooLittleData
from corate.errors import CorateError, unknown
from corate.evaluation.given import read_test, warn_of_mismatches
from corate.models.base import checked_seed
from corate.wording import counted

SPLITS = ("time", "replay", "last", "random", "user", "cold")
NEXT_STEP_MODES = ("next", "again")
MOST_FOLDS = 1000
USUAL_HOLDOUT = 0.2
_NAME_THE_TIMES = "Name them: --columns time=NAME."
# A time split is the default with that many returning users, or with the few if they are half of the later users.
_MANY_RETURNING, _FEW_RETURNING = 200, 20


class Split(NamedTuple):
    train: Ratings
    test: Events  # its users and items are numbered as in `source`, and so alike in every fold
    source: Ratings
    users: Ints  # each test user's number in `train`, or -1
    items: Ints  # each test item's row in the catalogue of `train`, or -1
    candidates: Ints | None = None  # the only items that lists may hold, by those rows

    @property
    def test_kind(self) -> Kind:
        return self.source.feedback.scale.kind


def item_numbers(ratings: Ratings, ids: pl.Series) -> Ints:
    """Number some items as a recommender does, where those that are only in the items file come last."""
    numbers, first = ratings.items.find_all(ids), len(ratings.items)
    if ratings.catalog is None or len(ratings.catalog) == first:
        return numbers
    rest = ratings.catalog["item"][first:]
    places = ids.cast(pl.String).replace_strict(rest, np.arange(len(rest)) + first, default=-1, return_dtype=pl.Int32)
    return np.where(numbers >= 0, numbers, places.to_numpy())


@dataclass(frozen=True)
class SplitPlan:
    """How to split and which mode to judge, checked. `settled` fills in what was left to the data."""

    test: Any = None
    folds: int | None = None
    holdout: float | None = None
    split: str | None = None
    seed: int = 0
    sample: int | None = None  # test only this many users; training is the same
    mode: str | None = None
    reason: str = ""  # why this split, where it was left to the data

    def __post_init__(self) -> None:
        given = [name for name in ("test", "folds", "holdout") if getattr(self, name) is not None]
        if len(given) > 1:
            raise CorateError(f"Give only one of {' and '.join(given)}: each says which ratings to test on.")
        if self.split is not None and self.split not in SPLITS:
            raise unknown("split", self.split, SPLITS)
        if self.mode is not None and self.mode not in get_args(Mode):
            raise unknown("mode", self.mode, get_args(Mode))
        if self.test is not None and self.split not in (None, "random"):
            raise CorateError(f"A test file is already a split, so split={self.split} does not apply.")
        if self.split == "last" and given:
            raise CorateError(f"split=last tests each user's last step, so {given[0]} does not apply.")
        if self.split == "replay" and self.folds is not None:
            raise CorateError("split=replay plays the latest share of the log once, so folds does not apply.")
        if self.mode in ("next", "trending") and self.hides_times:
            raise CorateError(f"split={self.split} hides the times that mode={self.mode} needs. Use time or last.")
        if self.split == "cold" and self.mode in ("again", "trending"):
            raise CorateError(f"split=cold tests items that nobody has yet, which mode={self.mode} never lists.")
        if self.folds is not None and not (isinstance(self.folds, Integral) and self.folds >= 2):
            raise CorateError(f"folds must be a whole number of at least 2, not {self.folds!r}.")
        if self.holdout is not None and not (isinstance(self.holdout, Real) and 0 < self.holdout < 1):
            raise CorateError(f"holdout must be a share above 0 and below 1, such as 0.2, not {self.holdout!r}.")
        if self.sample is not None and not (isinstance(self.sample, Integral) and self.sample >= 1):
            raise CorateError(f"sample must be a whole number of users, at least 1, not {self.sample!r}.")
        checked_seed(self.seed)

    @property
    def share(self) -> float:
        return float(self.holdout or USUAL_HOLDOUT)

    @property
    def hides_times(self) -> bool:
        return self.test is None and self.split in ("random", "user")

    @property
    def judged_mode(self) -> Any:
        return self.mode or ("next" if self.split in ("last", "replay") else "for-you")

    @property
    def judged_moment(self) -> Moment:
        return "last" if self.split == "last" else None

    @property
    def about_next_step(self) -> bool:
        return self.judged_mode in NEXT_STEP_MODES

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, other than the test data."""
        given = {name: getattr(self, name) for name in ("mode", "split", "folds", "holdout", "sample", "seed")}
        return {name: value for name, value in given.items() if value is not None}

    def __str__(self) -> str:
        return self._held_out + (f", for a sample of {counted(self.sample, 'user')}" if self.sample else "")

    @property
    def _held_out(self) -> str:
        if self.test is not None:
            return "the given test data"
        share = f"{100 * self.share:g}%"
        once, in_folds = {
            "time": (f"the latest {share}", "successive periods"),
            "replay": (f"a replay of the latest {share}", ""),
            "last": ("each user's last step", ""),
            "random": (f"a random {share}", "random folds"),
            "user": (f"a random {share} of each user's rows", "folds of each user's rows"),
            "cold": (f"all the rows of a random {share} of the items", "folds of the items"),
        }[self.split or "random"]
        return f"{self.folds} {in_folds}" if self.folds else once

    def settled(self, ratings: Ratings) -> "SplitPlan":
        """Read the test data, or choose the split: by time where the data allows, since that is how a site is used."""
        if self.test is not None:
            return replace(self, test=read_test(self.test, ratings, self.about_next_step))
        if self.split is not None:
            return self
        obstacle, shape = self._against_time(ratings), ratings.feedback.shape
        if not obstacle:
            reason = "The split is by time, because the data has real times and enough users who come back."
            return replace(self, split="time", reason=reason)
        if self.judged_mode == "for-you":
            hidden = " The models do not see the times." if shape.clock != "none" else ""
            return replace(self, split="random", reason=f"The split is random, because {obstacle}.{hidden}")
        if shape.clock == "none" and not shape.baskets:
            if self.mode == "again":
                return replace(self, split="random", reason=f"The split is random, because {obstacle}.")
            raise CorateError(f"Judging mode={self.mode} needs times, and this data has none. {_NAME_THE_TIMES}")
        return replace(self, split="last", reason=f"The split is not by time, because {obstacle}.")

    def _against_time(self, ratings: Ratings) -> str:
        """Say why a time split would judge little or nothing, if so."""
        events, clock = ratings.feedback.log, ratings.feedback.shape.clock
        if events.times is None or clock == "none":
            return "the data has no times" if events.times is None else "every row has the same time"
        if clock == "order":
            return "the times only order each user's own rows"
        returning, later = np.zeros(events.height, bool), np.zeros(events.height, bool)
        try:
            for train, test in splits.by_time(events.times, self.share, self.folds):
                tested = np.logical_or.reduceat(test & splits.goals_of(events), events.indptr[:-1])
                returning |= tested & np.logical_or.reduceat(train, events.indptr[:-1])
                later |= tested
        except TooLittleData:
            return "the data has too few different times"
        count, of = int(returning.sum()), int(later[: ratings.users.named].sum())
        needed = min(max(_FEW_RETURNING, math.ceil(of / 2)), _MANY_RETURNING)
        if count >= needed:
            return ""
        return f"a time split would leave only {counted(count, 'returning user')} to judge, and needs {needed}"

    def splits(self, ratings: Ratings) -> Iterator[Split]:
        """Yield each fold of a settled plan."""
        if self.test is not None:
            users, items = ratings.users.find_all(self.test.users.values), item_numbers(ratings, self.test.items.values)
            users = np.pad(users, (0, self.test.users.guests), constant_values=-1)
            split = Split(ratings, self._testable(self.test, self.test.feedback.log), self.test, users, items)
            warn_of_mismatches(ratings, split.test, users, items)
            yield split
            return
        if not ratings.feedback.by_user.lengths.all():  # a matrix may have empty rows, which the cuts do not expect
            ratings = ratings.without_unused()
        source = _without_times(ratings) if self.hides_times else ratings
        events = source.feedback.log
        for train, test in self._cuts(source):
            if not test.any() or not train.any():
                side = "test" if train.any() else "training"
                size = f"{counted(events.size, 'row')} from {counted(source.users.named, 'user')}"
                raise TooLittleData(f"Holding out {self._held_out} leaves the {side} set empty: the data has {size}.")
            kept = source.with_events(train)
            users = _renumbered(np.logical_or.reduceat(train, events.indptr[:-1]))
            items = item_numbers(kept, ratings.items.values)
            candidates = items[items >= len(kept.items)] if self.split == "cold" else None
            yield Split(kept, self._testable(source, events.keep(test)), source, users, items, candidates)

    def _testable(self, source: Ratings, test: Events) -> Events:
        """Leave out the guests, whom nobody can ask about, and the users outside the sample."""
        if self.sample is None and not source.users.guests:
            return test
        chosen = np.arange(test.height) < source.users.named
        if self.sample is not None:
            order = np.random.default_rng(int(self.seed)).permutation(test.height)
            chosen[order[(chosen & (test.lengths > 0))[order]][self.sample :]] = False
        return test.keep(np.repeat(chosen, test.lengths))

    def _cuts(self, ratings: Ratings) -> Cuts:
        events, folds, seed = ratings.feedback.log, self.folds, int(self.seed)
        if folds and folds > events.size:
            raise TooLittleData(f"{folds:,} folds are more than the data's {counted(events.size, 'rating')}.")
        if folds and folds > MOST_FOLDS:
            raise CorateError(f"{folds:,} folds are too many; the limit is {MOST_FOLDS:,}.")
        if self.split == "replay" and ratings.feedback.clock is None:
            raise CorateError(f"split=replay needs times that all users share. {_NAME_THE_TIMES}")
        if self.split in ("time", "replay"):
            if events.times is None:
                raise CorateError(f"A time split needs times, and this data has none. {_NAME_THE_TIMES}")
            return splits.by_time(events.times, self.share, folds)
        if self.split == "last":
            if events.times is None and events.baskets is None:
                raise CorateError(f"split=last needs times or baskets, and this data has none. {_NAME_THE_TIMES}")
            return splits.last_step(events)
        if self.split == "cold":
            if ratings.feedback.attributes is None:
                raise CorateError("split=cold tests items by their titles and attributes. Give those with --items.")
            return splits.whole_items(events, self.share, folds, seed)
        if self.split == "user":
            return splits.at_random(events.indptr, self.share, folds, seed, keep_one=True)
        return splits.at_random(np.array([0, events.size], np.int64), self.share, folds, seed, keep_one=False)


def _renumbered(kept: Mask) -> Ints:
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)


def _without_times(ratings: Ratings) -> Ratings:
    """Hide times, baskets and order. After a random cut they would show a model the test rows' own moment."""
    data, events = ratings.feedback, ratings.feedback.events
    if events is None:
        return ratings
    if events.size == data.size and events.kinds is None:
        return replace(ratings, feedback=Interactions(data.by_user, data.scale))
    order, _, _ = events.pairs()
    unordered = events._replace(times=None, baskets=None).at(events.indptr, order)
    return replace(ratings, feedback=Interactions(data.by_user, data.scale, unordered))
