"""The events of a range of users, in few bytes."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Codes, Ints
from corate.data.events import Events
from corate.data.facts import Facts, overlaid
from corate.data.impressions import renumbered
from corate.data.interactions import Profiles
from corate.data.kinds import EventKind, find_kind
from corate.data.scale import Kind
from corate.kernels.rows import Rows
from corate.reading.rows.context import ContextTally
from corate.spark.tasks import Packed, narrow


class Part(NamedTuple):
    users: pl.Series  # null for a guest
    kind: Kind
    packed: Packed
    is_matrix: bool  # the events say no more than their aggregate, and are kept as that
    earliest: int = 0
    later: np.ndarray | None = None  # each event's seconds after that
    kinds: np.ndarray | None = None
    step_starts: np.ndarray | None = None  # with baskets, a bit for each event
    vocabulary: tuple[EventKind, ...] = ()
    notes: Counter[str] | None = None  # how many rows each of the reader's sentences is about
    impressions: Events | None = None  # every part has them if any has
    context: pl.DataFrame | None = None  # each event's cells, until `with_facts` numbers them
    facts: Codes | None = None  # of each event
    own_facts: Codes | None = None  # of each user

    @staticmethod
    def of(users: pl.Series, events: Events, kind: Kind, in_order: bool = False) -> "Part":
        """`in_order` keeps the order of events that have no times and no repeats."""
        is_plain = not in_order and events.is_bare and events.facts is None
        if is_plain and (rows := events.aggregate(kind)).size == events.size:
            return Part(users, kind, Packed.of(rows), is_matrix=True)
        values = np.ones(events.size, np.float32) if events.values is None else events.values
        earliest = 0 if events.times is None or not events.size else int(events.times.min())
        return Part(
            users,
            kind,
            Packed.of(Rows.of(events.indptr, events.items, values, events.width)),
            is_matrix=False,
            earliest=earliest,
            later=None if events.times is None else narrow(events.times - earliest),
            kinds=events.kinds,
            step_starts=None if events.baskets is None else np.packbits(events.step_starts()),
            vocabulary=events.vocabulary,
            facts=events.facts,
        )

    def events(self) -> Events:
        rows, times, baskets = self.packed.rows(), None, None
        if self.later is not None:
            times = np.add(self.later, self.earliest, dtype=np.int64, casting="unsafe")
        if self.step_starts is not None:
            baskets = np.unpackbits(self.step_starts, count=rows.size).cumsum(dtype=np.int32)
        values = None if self.kind == "events" else rows.values
        events = Events(rows.indptr, rows.indices, rows.width, values, times, self.kinds, baskets, self.vocabulary)
        return events._replace(facts=self.facts)

    def profiles(self, has_events: bool = False) -> Profiles:
        """`has_events` says that other parts have them, so this one must too."""
        unknown = np.full(len(self.users), -1, np.int32)
        if self.is_matrix and not has_events:
            return Profiles(self.packed.rows(), unknown, impressions=self.impressions)
        events = self.events()
        rows = self.packed.rows() if self.is_matrix else events.aggregate(self.kind)
        return Profiles(rows, unknown, events, impressions=self.impressions, facts=self.own_facts)

    def tallies(self) -> list[ContextTally]:
        return [] if self.context is None else ContextTally.of_each(self.context, self.events())

    def with_facts(self, facts: Facts, in_order: bool = False) -> "Part":
        """Number the context, and fill its blanks with the users' own facts. `in_order` is as in `of`."""
        events, own = self.events(), facts.of_users(self.users)
        if facts.columns:
            logged = facts.codes(() if self.context is None else self.context, events.size)
            events = events._replace(
                facts=overlaid(None if own is None else own.repeat(events.lengths, axis=0), logged)
            )
        part = Part.of(self.users, events, self.kind, in_order)
        return part._replace(notes=self.notes, impressions=self.impressions, own_facts=own)

    def renumbered(self, numbers: Ints, width: int) -> "Part":
        """Give the items other numbers, leaving out those with -1."""
        events = self.events()
        events = events._replace(items=numbers[events.items], width=width)
        part = Part.of(self.users, events.keep(events.items >= 0), self.kind, in_order=not self.is_matrix)
        impressions = self.impressions and renumbered(self.impressions, np.arange(len(self.users)), numbers, width)
        return part._replace(impressions=impressions, own_facts=self.own_facts)

    def in_vocabulary(self, known: tuple[EventKind, ...]) -> "Part":
        """Number the kinds as a model does, with any others after its own."""
        if self.kinds is None:
            return self
        vocabulary = (*known, *(each for each in self.vocabulary if find_kind(known, each.name) < 0))
        places = np.array([find_kind(vocabulary, each.name) for each in self.vocabulary], np.uint8)
        return self._replace(kinds=places[self.kinds], vocabulary=vocabulary)
