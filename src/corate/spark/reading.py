"""Deal a table's rows out to ranges of users, and clean each range by the ordinary reader's rules."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyspark import RDD

from corate.arrays import Mask
from corate.data.ids import Ids
from corate.data.impressions import impressions_of, no_impressions
from corate.data.log import Log
from corate.data.ratings import ReadAs
from corate.errors import CorateError
from corate.kernels.rows import for_kernel
from corate.progress import log
from corate.reading.infer.names import says_verb
from corate.reading.rows.assemble import read_as, unreadable_times
from corate.reading.rows.cleaning import CleaningRules, clean
from corate.reading.rows.orders import complete_orders, with_checkouts
from corate.spark.parts import Part
from corate.spark.source import Given, open_source
from corate.spark.survey import Chunk, Survey, parse
from corate.spark.tasks import cached, each, fold, partition_count, per_partition, regroup
from corate.wording import counted


class Dealing(NamedTuple):
    """What every executor must agree on."""

    name: str
    rules: CleaningRules
    kind_names: list[str]
    items: Ids
    cuts: pl.Series
    of_guests: int  # partitions, after those of the ranges
    doubt: str
    keeps_times: bool
    keeps_order: bool
    context: list[str]


class Dealt(NamedTuple):
    parts: RDD  # a Part for each range of users that has rows, in order
    dealing: Dealing
    titles: pl.DataFrame | None  # how many rows have each item and title
    verb: str
    findings: list[str]
    read_as: ReadAs


def _take(values: pl.Series, places: np.ndarray) -> pl.Series:
    """Return `values[places]`, with null at -1."""
    return Ids(values, 1).take(np.where(places < 0, len(values), places)) if places.min() < 0 else values.gather(places)


def _deal(dealing: Dealing, _: int, chunks: Iterator[Chunk]) -> Iterator[tuple[int, Any]]:
    item_type = np.min_scalar_type(-len(dealing.items) - 1)  # a blank is -1
    for position, entries, _survey in chunks:
        rows, items = entries.log, dealing.items.find_all(entries.items.values)
        if (items < 0).any():
            raise CorateError(f"{dealing.name} gave other rows when Spark read it again. Write it to a file first.")
        ids, users = entries.users.values.cast(dealing.cuts.dtype), rows.users
        for id in dealing.rules.guest_ids:
            users = np.where(users == entries.users.find(id), -1, users.astype(np.int32))
        ranges = np.append(dealing.cuts.search_sorted(ids, "right").to_numpy(), 0)[users]
        columns = {"user": _take(ids, users), "item": np.append(items, -1).astype(item_type)[rows.items]}
        if rows.values is not None:
            columns["rating"] = rows.values
        if rows.seconds is not None and not dealing.doubt:
            columns["time"] = rows.seconds
        if rows.kinds is not None:
            columns["event"] = np.array(list(map(dealing.kind_names.index, entries.kind_names)), np.uint8)[rows.kinds]
        if rows.baskets is not None and entries.baskets is not None:
            columns["basket"] = _take(entries.baskets.values.cast(pl.String).hash(), rows.baskets)
        if rows.sessions is not None and entries.sessions is not None:
            columns["session"] = _take(entries.sessions.values.cast(pl.String).hash(), rows.sessions)
        if dealing.rules.shown and rows.lists is not None:
            columns["list"] = pl.Series(rows.lists).replace(-1, None)
        if dealing.rules.shown and rows.positions is not None:
            columns["position"] = rows.positions
        if entries.context:
            columns["context"] = pl.DataFrame(entries.context).to_struct()
        frame = pl.DataFrame(columns)
        if dealing.of_guests:  # each guest's rows stay together
            orders = frame[next(name for name in ("session", "basket", "time", "item") if name in frame)].hash()
            ranges = np.where(
                users < 0, len(dealing.cuts) + 1 + (orders % dealing.of_guests).to_numpy().astype(int), ranges
            )
        frame = frame.with_columns(range=pl.Series(ranges))
        for (number,), piece in frame.partition_by("range", as_dict=True, include_key=False).items():
            yield int(number), (position, piece)


def _settle(dealing: Dealing, _: int, pieces: list[pl.DataFrame]) -> Iterator[Part]:
    if not pieces:
        return
    frame, rules, notes = pl.concat(pieces, how="vertical_relaxed"), dealing.rules, Counter[str]()
    pieces.clear()

    def note(sentence: str, rows: Mask) -> None:
        notes[re.sub(r"(: \S+)?\{where\}", "", sentence)] += int(rows.sum())

    users = Ids(frame["user"].unique().drop_nulls().sort())
    rows = Log.of(frame, users.find_all(frame["user"]), for_kernel(frame["item"].to_numpy(), np.int32))
    context = frame["context"] if dealing.context else None
    del frame
    complete_orders(rows, dealing.kind_names)  # an order may have been split between chunks
    kept = clean(rows, users, dealing.kind_names, rules._replace(guest_ids=()), note)
    users = Ids(users.values, rows.number_guests(len(users)))
    taken = rows.take_impressions()
    impressions = taken and impressions_of(taken[0], len(users), len(dealing.items))
    has_times = not np.isnan(rules.earliest)
    events, order = rows.into_events(len(users), len(dealing.items), rules.vocabulary)
    if rules.finds_checkouts:
        events = with_checkouts(events)
    if dealing.doubt and rules.kind == "ratings" and events.has_rival_ratings():
        raise unreadable_times(dealing.name, dealing.doubt)
    present = np.flatnonzero(events.lengths if impressions is None else events.lengths + impressions.lengths)
    events = events._replace(indptr=np.append(events.indptr[present], events.size))
    if not dealing.keeps_times and events.kinds is None:
        events = events._replace(times=None)
    part = Part.of(users.take(present), events, rules.kind, dealing.keeps_order or context is not None)
    if context is not None:
        context = context if kept is None else context.filter(kept)
        context = context.filter(~taken[1]) if taken else context
        part = part._replace(context=(context if order is None else context.gather(order)).struct.unnest())
    if rules.shown:
        impressions = impressions or no_impressions(len(users), events.width, has_times)
        part = part._replace(impressions=impressions.take(present))
    yield part._replace(notes=notes)


def findings_of(notes: Counter[str]) -> list[str]:
    return [sentence.replace("{rows}", counted(count, "row"), 1) for sentence, count in notes.items()]


def deal(source: Any, given: Given, times: bool, stack: ExitStack, order: bool = False) -> Dealt:
    """Survey a source and plan its partitions. What is cached on the way lasts as long as `stack`."""
    raw, layout, sample, roles = open_source(source, given)
    log.info("Reading %s on Spark.", layout.name)
    chunks = cached(per_partition(raw, partial(parse, layout)), stack)
    survey: Survey | None = fold(each(chunks, lambda chunk: chunk.survey), Survey.join)
    if survey is None:
        raise CorateError(f"{layout.name} has no rows of data.")
    tally = survey.tally._replace(earliest=np.nan) if survey.doubt else survey.tally
    rules, kind_names = CleaningRules.of(tally, sample, roles, given.options), list(tally.kinds)
    findings = [
        *sample.notes,
        *(f"Skipped {counted(count, what)}." for what, count in survey.skipped.items() if what == "blank-id row"),
        *rules.findings,
        *([f"{survey.doubt}, so times are not used."] if survey.doubt else []),
    ]
    cuts, of_guests = survey.ranges(partition_count(raw.context, survey.rows), rules.guest_ids)
    items, context = Ids(survey.items.sort()), list(layout.context)
    dealing = Dealing(layout.name, rules, kind_names, items, cuts, of_guests, survey.doubt, times, order, context)
    dealt = per_partition(chunks, partial(_deal, dealing))
    parts = regroup(dealt, len(cuts) + 1 + of_guests, partial(_settle, dealing))
    how = read_as(sample, roles, given.options, rules, layout.options.dates or "dmy")
    return Dealt(parts, dealing, survey.titles, says_verb(sample.names, rules.kind), findings, how)
