"""Who did what, by number: all that a model sees."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Codes, Floats, Ints, Longs, Mask
from corate.data.clock import Clock
from corate.data.events import Events, LogShape
from corate.data.scale import Scale
from corate.kernels.rows import Rows, first_columns

Axis = Literal["item", "user"]
Mode = Literal["for-you", "next", "again", "trending"]
# When a question is asked: a time on the log's clock, "last" for each history's last event, or None for the present.
Moment = int | Literal["last"] | None


def only_rated(rows: Rows) -> Rows:
    """Drop the entries that were seen but not rated."""
    return rows.keep(~np.isnan(rows.values)) if rows.size and np.isnan(rows.values.min()) else rows


def pair_keys(rows: np.ndarray, columns: np.ndarray) -> Longs:
    """Return one integer for each pair, which sorts by row and then by column."""
    return rows.astype(np.int64) << 32 | columns


def entry_keys(rows: Rows) -> Longs:
    return pair_keys(rows.row_numbers(), rows.indices)


def rows_of_keys(keys: Longs, values: np.ndarray, height: int, width: int) -> Rows:
    """Undo `entry_keys`, for keys that rise."""
    return Rows.of(np.searchsorted(keys, np.arange(height + 1) << 32), keys & 0xFFFFFFFF, values, width)


def among(keys: Longs, others: Longs) -> Mask:
    """Do what `np.isin` does, several times sooner for keys that lie far apart."""
    rising = np.append(np.sort(others), np.iinfo(np.int64).max)
    return rising[np.searchsorted(rising, keys)] == keys


def values_at(table: Rows, places: Rows) -> Floats:
    """Return the values of a table with rising indices at the entries of other rows, or 0."""
    keys = np.append(entry_keys(table), np.iinfo(np.int64).max)
    wanted = entry_keys(places)
    found = keys.searchsorted(wanted)
    return np.where(keys[found] == wanted, np.append(table.values, np.float32(0))[found], np.float32(0))


def without(rows: Rows, unwanted: Rows) -> Rows:
    """Drop the entries that the same row of `unwanted` has too."""
    return rows.keep(~among(entry_keys(rows), entry_keys(unwanted))) if unwanted.size else rows


class Profiles(NamedTuple):
    """A batch of histories, and what is asked about them. A visitor differs from a known user only in its source."""

    rows: Rows  # the aggregate: items in rising order, with values in the data's own scale
    users: Ints  # each row's number in the training data, or -1
    events: Events | None = None  # what `rows` was merged from; None for a set of ratings with no order
    stored: bool = False  # every row is exactly as it was in training
    mode: Mode = "for-you"
    cart: bool = False  # each row's last basket is open, and is to be completed
    time: Moment = None
    impressions: Events | None = None  # what each was shown; see data/impressions.py
    facts: Codes | None = None  # profiles × columns: the context of each; see data/facts.py

    def owned(self) -> Rows:
        """Return the items that a list of new things leaves out. A viewed item is not among them."""
        return self.rows if self.events is None or self.events.kinds is None else self.events.owned()

    def in_cart(self) -> Rows:
        """Return the items of each profile's open basket."""
        events = self.events
        if not self.cart or events is None or events.baskets is None or not events.size:
            return Rows.empty(self.rows.height, self.rows.width)
        steps = np.cumsum(events.step_starts())
        return events.keep(steps == steps[events.indptr[1:] - 1].repeat(events.lengths))._replace(kinds=None).owned()

    def of_first_items(self, count: int) -> "Profiles":
        """Leave out the items from number `count` on."""
        if self.rows.width <= count:
            return self
        rows, events = first_columns(self.rows, count), self.events
        if events is not None:
            if rows.size < self.rows.size:
                events = events.keep(events.items < count)
            events = events._replace(width=count)
        return self._replace(rows=rows, events=events)

    def slice(self, start: int, stop: int) -> "Profiles":
        events = None if self.events is None else self.events.slice(start, stop)
        impressions = None if self.impressions is None else self.impressions.slice(start, stop)
        rows = self.rows.slice(start, stop)
        facts = None if self.facts is None else self.facts[start:stop]
        return self._replace(
            rows=rows, users=self.users[start:stop], events=events, impressions=impressions, facts=facts
        )

    def take(self, rows: np.ndarray) -> "Profiles":
        if len(rows) == 1:
            return self.slice(int(rows[0]), int(rows[0]) + 1)
        events = None if self.events is None else self.events.take(rows)
        impressions = None if self.impressions is None else self.impressions.take(rows)
        facts = None if self.facts is None else self.facts[rows]
        return self._replace(
            rows=self.rows.take(rows), users=self.users[rows], events=events, impressions=impressions, facts=facts
        )


class Grouping(NamedTuple):
    """Which items were variants of one product at a fit; see data/variants.py."""

    column: str
    leads: Ints  # for each item
    users: Ints  # how many users each item had by itself


class Interactions:
    """The events and their aggregate, the user × item matrix. Its other orientation is made when first needed."""

    def __init__(
        self,
        rows: Rows,
        scale: Scale,
        events: Events | None = None,
        axis: Axis = "user",
        attributes: pl.DataFrame | None = None,
        *,
        shape: LogShape | None = None,
        has_histories: bool = True,
        merged: bool = False,
        impressions: Events | None = None,
        grouping: Grouping | None = None,
    ) -> None:
        """`rows` holds one row per member of `axis`, with rising indices.

        `events` is None where the matrix says it all: the data has no times, repeats, kinds or baskets.
        `attributes` has the text columns that a model may learn from. Row i describes item i, and rows past
        `n_items` are items with no events.
        Without `has_histories` there are no rows, and `shape` is that of the log which a model learned from.
        Data that is `merged` comes from an old model file, which kept only one event for each user and item.
        A user or an item that has only `impressions` has an empty row or column.
        With a `grouping`, each product's events are all of one of its variants.
        """
        self.scale, self.events, self.size, self.attributes = scale, events, rows.size, attributes
        self.given: Axis = axis
        self.has_histories, self.merged = has_histories, merged
        self.impressions, self.grouping = impressions, grouping
        if shape is not None:
            self.shape = shape
        self.basket_ids: pl.Series | None = None  # of data that was just read: each basket's id as text, by its number
        if axis == "user":
            self.by_user, self.n_users, self.n_items = rows, rows.height, rows.width
        else:
            self.by_item, self.n_items, self.n_users = rows, rows.height, rows.width

    @staticmethod
    def of_events(events: Events, scale: Scale) -> "Interactions":
        return Interactions(events.aggregate(scale.kind), scale, events)

    def without_histories(self) -> "Interactions":
        nobody = Rows.empty(0, self.n_items)
        return Interactions(nobody, self.scale, attributes=self.attributes, shape=self.shape, has_histories=False)

    @cached_property
    def by_user(self) -> Rows:
        return self.by_item.transpose()

    @cached_property
    def by_item(self) -> Rows:
        return self.by_user.transpose()

    @property
    def log(self) -> Events:
        """The events, which for a plain matrix are its entries."""
        return Events.of_rows(self.by_user) if self.events is None else self.events

    @cached_property
    def shape(self) -> LogShape:
        return LogShape() if self.events is None else self.events.shape()

    @cached_property
    def clock(self) -> Clock | None:
        """The log's present and pace, if its events are at hand and all users share one clock."""
        if self.events is None or not self.events.size or self.shape.clock not in ("timeline", "dates"):
            return None
        return Clock.of(self.events)

    @cached_property
    def profiles(self) -> Profiles:
        users = np.arange(self.n_users, dtype=np.int32)
        return Profiles(self.by_user, users, self.events, stored=True, impressions=self.impressions)

    @cached_property
    def rated(self) -> "Interactions":
        """The same matrix without the entries that were seen but not rated."""
        values = self.along(self.given).values
        if not self.size or not np.isnan(values.min()):
            return self
        return Interactions(only_rated(self.by_user), self.scale)

    def along(self, axis: Axis) -> Rows:
        return self.by_user if axis == "user" else self.by_item
