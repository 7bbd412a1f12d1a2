"""A data set: the events and their matrix, with the ids and what is known about the items."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Mask
from corate.data.events import Events
from corate.data.facts import Facts, context_of, overlaid, widened
from corate.data.ids import Ids, as_ids, with_more_ids
from corate.data.impressions import impressions_frame, impressions_of, known_with, renumbered
from corate.data.interactions import Grouping, Interactions
from corate.data.items import Items
from corate.data.kinds import EventKind, Treatment
from corate.data.later_log import LaterLog, NewIds
from corate.data.log import Log
from corate.data.scale import Kind, Scale
from corate.data.variants import grouping_of
from corate.errors import CorateError
from corate.files import Readers
from corate.kernels.logs import ingest
from corate.kernels.rows import Rows
from corate.wording import counted, number_text

_NOUNS = {"bought": "purchase", "viewed": "view"}


class ReadAs(NamedTuple):
    columns: tuple[tuple[str, str], ...] = ()
    options: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Who rated or bought what. `corate.read` makes one."""

    users: Ids
    items: Ids
    feedback: Interactions
    # Text columns `item`, `title` if there is one, and the rest of the items file. Row i describes
    # item number i; items that nobody has rated follow.
    catalog: pl.DataFrame | None = None
    # What reading dropped, changed or assumed, one sentence each.
    findings: tuple[str, ...] = ()
    # The liked level, if the user set one.
    like: float | None = None
    # The columns of the catalog that models may learn from, if the user chose them.
    features: tuple[str, ...] | None = None
    # The column of the catalog that ties variants, if the user named it; "" if they said that none does.
    group: str | None = None
    # What the user said that kinds of event mean.
    event_roles: tuple[tuple[str, Treatment], ...] = ()
    # Who may read the file that this came from, and so a model file that holds it. None if there was no file.
    readers: Readers | None = None
    # What people did to the items, such as "bought", where the source's names hint at it.
    verb: str = ""
    # Of a table that was just read: the rows of cancelled orders, which are not among the events. The columns are
    # user (null for a guest), item, amount, time and basket, with ids as text.
    cancelled: pl.DataFrame | None = None
    # Of a table that was just read: whether its times name their zone, or count from the epoch.
    zoned_times: bool = False
    # How the source was read, so that later events are read alike: the column of each role, and other keywords.
    read_as: ReadAs = field(default_factory=ReadAs)
    # What the numbers of the events' facts stand for, and what each user is known for.
    facts: Facts = field(default_factory=Facts)
    # What a recommender has taken in since its fit. The other fields know nothing of it until `with_later_merged`.
    later: LaterLog | None = None

    def __post_init__(self) -> None:
        columns = [] if self.catalog is None else self.catalog.get_columns()
        chosen = [
            each for each in columns if each.name != "item" and (self.features is None or each.name in self.features)
        ]
        if chosen or self.feedback.attributes is not None:
            feedback = copy(self.feedback)
            # Polars would take a name such as ^size$ for a pattern.
            feedback.attributes = pl.DataFrame({each.name.lstrip("^"): each for each in chosen}) if chosen else None
            object.__setattr__(self, "feedback", feedback)

    @property
    def basket_ids(self) -> pl.Series | None:
        """The source's id of each basket, or null. Only data that was just read has them."""
        return self.feedback.basket_ids

    def __len__(self) -> int:
        return self.feedback.size

    def __repr__(self) -> str:
        scale, events = self.feedback.scale, self.feedback.events
        users = counted(self.users.named, "user")
        if self.users.guests:
            users += f", {counted(self.users.guests, 'guest')}"
        if scale.kind == "events" or (scale.kind == "counts" and events is not None):
            noun = _NOUNS.get(self.verb, "event") if events is None or events.kinds is None else "event"
            what = counted(len(self) if events is None else events.size, noun)
        else:
            low, high = map(number_text, scale.ends)
            what = counted(len(self), scale.kind[:-1]) + (f" of {low}" if low == high else f" from {low} to {high}")
        later = "" if self.later is None else f", and {counted(self.later.size, 'later event')}"
        if (impressions := self.feedback.impressions) is not None:
            what += f", {counted(impressions.size, 'impression')}"
        return f"{what}, {users}, {counted(len(self.items), 'item')}{later}"

    @staticmethod
    def of(
        users: Ids,
        items: Ids,
        events: Events,
        kind: Kind,
        like: float | None,
        impressions: Events | None = None,
        unit: float = 0,
    ) -> "Ratings":
        """Build from events, merging them and measuring the scale. They are kept if they say more than the matrix."""
        rows = events.aggregate(kind)
        scale = Scale.measure(kind, rows.values, like, events.kinds is not None, unit)
        plain = rows.size == events.size and events.is_bare and events.facts is None
        return Ratings(
            users, items, Interactions(rows, scale, None if plain else events, impressions=impressions), like=like
        )

    @staticmethod
    def from_frame(
        frame: pl.DataFrame,
        *,
        kind: Kind,
        catalog: pl.DataFrame | None = None,
        like: float | None = None,
        vocabulary: tuple[EventKind, ...] = (),
        impressions: pl.DataFrame | None = None,
        facts: Facts | None = None,
        unit: float = 0,
    ) -> "Ratings":
        """Build from clean columns user, item, rating (unless events) and any of time, event and basket.

        Times are in epoch seconds, and `event` holds names from `vocabulary`. A basket with a null user is a guest.
        `impressions` are as `to_impressions` gives them, with ids of the same types; time, list and position may lack.
        The columns and values of any `context`, a struct of texts, are added to `facts`. `unit` is that of `Scale`.
        """
        if frame.is_empty():
            raise CorateError("There are no ratings to learn from.")
        frames = [frame] if impressions is None else [frame, impressions]
        users, items = (_distinct_ids([each[name] for each in frames]) for name in ("user", "item"))
        if "event" in frame:
            numbers = {each.name: number for number, each in enumerate(vocabulary)}
            frame = frame.with_columns(pl.col("event").cast(pl.String).replace_strict(numbers))
        frame = frame.drop("rating", strict=False) if kind == "events" else frame
        log = Log.of(frame, users.find_all(frame["user"]), items.find_all(frame["item"]))
        users = Ids(users.values, log.number_guests(len(users)))
        events, rows = log.into_events(len(users), len(items), vocabulary)
        context = [cells if rows is None else cells.gather(rows) for cells in context_of(frame)]
        facts = (facts or Facts()).with_columns(context, events.users())
        if facts.columns:
            own = facts.of_users(users.take(np.arange(len(users))))
            own = None if own is None else own.repeat(events.lengths, axis=0)
            events = events._replace(facts=overlaid(own, facts.codes(context, events.size)))
        shown = None
        if impressions is not None:
            log = Log.of(impressions, users.find_all(impressions["user"]), items.find_all(impressions["item"]))
            shown = impressions_of(log, len(users), len(items))
        return replace(Ratings.of(users, items, events, kind, like, shown, unit), facts=facts).with_catalog(catalog)

    def with_histories(self) -> "Ratings":
        """Return these ratings, unless they come from a model that was saved without any."""
        if not self.feedback.has_histories:
            raise CorateError(
                "This model was saved without its users' histories. Use the ratings, or ask for a visitor."
            )
        return self

    def without_histories(self) -> "Ratings":
        later = self.later and self.later._replace(users=NewIds(0), runs=())
        nobody = Ids(self.users.values.clear())
        facts = Facts(self.facts.columns)
        return replace(self, users=nobody, feedback=self.feedback.without_histories(), facts=facts, later=later)

    def with_user_facts(self, users: pl.DataFrame) -> "Ratings":
        """Take text columns, `user` first, as facts about users. They also fill the blanks in their events' facts."""
        facts = self.facts.with_users_table(users)
        of_users = facts.of_users(self._all_user_ids())
        if of_users is None:
            return self
        feedback, events = copy(self.feedback), self.feedback.log
        codes = of_users.repeat(events.lengths, axis=0)
        logged = None if events.facts is None else widened(events.facts, len(facts.columns))
        values = None if feedback.scale.kind == "events" else events.values
        feedback.events = events._replace(values=values, facts=overlaid(codes, logged))
        vars(feedback).pop("profiles", None)
        return replace(self, feedback=feedback, facts=facts)

    def grouping(self) -> Grouping | None:
        """Return which items are variants of one product, if any are."""
        if self.catalog is None or self.group == "":
            return None
        return grouping_of(Items(self.items, self.catalog), self.feedback, self.group)

    def all_items(self) -> Items:
        """Return the items with events at the fit, then the rest of the catalog, and then those of later events."""
        items = Items(self.items, self.catalog)
        return items if self.later is None else items.with_later(self.later.items)

    def _all_user_ids(self) -> pl.Series:
        """Return the id of each fitted and later user by number, with null for a guest."""
        fitted = self.users.values.extend_constant(None, self.users.guests)
        return fitted if self.later is None else with_more_ids(fitted, self.later.users.texts())

    def with_later_merged(self) -> "Ratings":
        """Return one data set of the fitted and the later events, numbered anew."""
        if self.later is None or not self.feedback.has_histories:
            return self
        kind = self.feedback.scale.kind
        events = self.later.histories(self.feedback, np.arange(self.later.users.stop, dtype=np.int32))
        new = Ratings.from_frame(
            events_frame(self._all_user_ids(), self.all_items().ids, events, kind, self.facts),
            kind=kind,
            catalog=self.catalog,
            like=self.like,
            vocabulary=events.vocabulary,
            impressions=self.to_impressions(),
            facts=self.facts,
            unit=self.feedback.scale.unit,
        )
        return replace(
            self,
            users=new.users,
            items=new.items,
            feedback=new.feedback,
            catalog=new.catalog,
            facts=new.facts,
            later=None,
        )

    def to_frame(self) -> pl.DataFrame:
        """Return user, item, rating (unless events; NaN is seen but not rated) and time (if any), by user."""
        if (whole := self.with_later_merged()) is not self:
            return whole.to_frame()
        rows = self.feedback.by_user
        columns = {"user": self.users.take(rows.row_numbers()), "item": self.items.take(rows.indices)}
        if self.feedback.scale.kind != "events":
            columns["rating"] = pl.Series(rows.values)
        if self.feedback.events is not None and (times := self.feedback.events.latest_times()) is not None:
            columns["time"] = pl.Series(times)
        return pl.DataFrame(columns)

    def to_events(self, context: bool = False) -> pl.DataFrame:
        """Return a row for each event, by user and in order: user, item and any of rating, time, event and basket.

        With `context`, any facts are a struct of that name.
        """
        whole = self.with_later_merged()
        facts = whole.facts if context else None
        return events_frame(whole.users, whole.items, whole.feedback.log, whole.feedback.scale.kind, facts)

    def to_impressions(self) -> pl.DataFrame | None:
        """Return a row for each impression but those of guests: user, item, any time, list and position."""
        impressions = self.feedback.impressions
        if self.later is not None:
            impressions = self.later.impressions(self.feedback, np.arange(self.later.users.stop, dtype=np.int32), None)
        if impressions is None:
            return None
        return impressions_frame(self._all_user_ids(), self.all_items().ids, impressions).drop_nulls("user")

    def with_events(self, marked: Mask) -> "Ratings":
        """Keep the marked events of `feedback.log`, and only the users and items that still have one."""
        events, kind = self.feedback.log.keep(marked), self.feedback.scale.kind
        rows = self.feedback.by_user.keep(marked) if self.feedback.events is None else events.aggregate(kind)
        kept = None if self.feedback.events is None else events
        scale = Scale.measure(kind, rows.values, self.like, events.kinds is not None, self.feedback.scale.unit)
        impressions = self.feedback.impressions and known_with(self.feedback.impressions, self.feedback.log, marked)
        return replace(self, feedback=Interactions(rows, scale, kept, impressions=impressions)).without_unused()

    def without_unused(self, keep_shown: bool = False) -> "Ratings":
        """Drop the users and items that have no entry, or with `keep_shown` neither an entry nor an impression."""
        rows, impressions = self.feedback.by_user, self.feedback.impressions
        is_active, used = rows.lengths > 0, rows.column_lengths() > 0
        if impressions is not None and keep_shown:
            is_active |= impressions.lengths > 0
            used[impressions.items] = True
        users, indices = np.flatnonzero(is_active), rows.indices
        items, catalog, events = self.items, self.catalog, self.feedback.events
        if not used.all():
            numbers = np.cumsum(used, dtype=np.int32) - np.int32(1)
            indices = ingest.gather(numbers, indices, np.empty_like(indices))
            events = None if events is None else events._replace(items=ingest.take(numbers, events.items))
            items = Ids(self.items.values.filter(used))
            if catalog is not None:
                catalog = catalog[np.argsort(~np.pad(used, (0, len(catalog) - len(used))), kind="stable")]
        rows = Rows(np.append(rows.indptr[users], rows.size), indices, rows.values, len(items))
        if events is not None:
            events = events._replace(indptr=np.append(events.indptr[users], events.size), width=len(items))
        if impressions is not None:
            new_numbers = np.where(used, np.cumsum(used) - 1, -1).astype(np.int32)
            impressions = renumbered(impressions, users, new_numbers, len(items))
        feedback = Interactions(rows, self.feedback.scale, events, impressions=impressions)
        feedback.basket_ids = self.feedback.basket_ids
        return replace(self, users=Ids(self.users.take(users)), items=items, feedback=feedback, catalog=catalog)

    def with_catalog(self, frame: pl.DataFrame | None) -> "Ratings":
        """Describe the items by a table with an `item` column, in any order. An item's first row counts."""
        if frame is None:
            return replace(self, catalog=None)
        frame = frame.with_columns(as_ids(frame["item"])).cast(pl.String)
        frame = frame.drop_nulls("item").unique("item", keep="first", maintain_order=True)
        numbers = self.items.find_all(frame["item"])
        known, unrated = np.flatnonzero(numbers >= 0)[::-1], np.flatnonzero(numbers < 0)
        rows = np.full(len(self.items), -1)
        rows[numbers[known]] = known
        ids = pl.concat([self.items.values.cast(pl.String), frame["item"][unrated]], rechunk=True)
        described = frame.select(pl.all().gather(pl.Series(np.append(rows, unrated)).replace(-1, None)))
        return replace(self, catalog=described.with_columns(item=ids).select("item", pl.exclude("item")))

    def with_like(self, like: float) -> "Ratings":
        """Count ratings of at least `like` as liked."""
        old = self.feedback
        scale = Scale.measure(old.scale.kind, old.by_user.values, like, old.scale.graded_kinds, old.scale.unit)
        feedback = Interactions(old.by_user, scale, old.events, merged=old.merged, impressions=old.impressions)
        feedback.basket_ids = old.basket_ids
        return replace(self, feedback=feedback, like=like)


def _distinct_ids(columns: list[pl.Series]) -> Ids:
    return Ids(as_ids(pl.concat([column.unique() for column in columns])).unique().drop_nulls().sort())


def people_frame(
    users: Ids,
    items: Ids,
    events: Events,
    kind: Kind,
    impressions: Events | None,
    shown_as: str,
    context: pl.Series | None = None,
) -> pl.DataFrame:
    """Return `events_frame` with each user's number as `person`, and their impressions as the event `shown_as`."""
    frame = events_frame(users, items, events, kind).with_columns(person=events.users())
    if context is not None:
        frame = frame.with_columns(context)
    if impressions is None:
        return frame
    shown = impressions_frame(users, items, impressions).with_columns(
        person=impressions.users(), event=pl.lit(shown_as)
    )
    return pl.concat([frame, shown], how="diagonal_relaxed").sort("person", maintain_order=True)


def events_frame(
    users: Ids | pl.Series, items: Ids, events: Events, kind: Kind, facts: Facts | None = None
) -> pl.DataFrame:
    """`users` are the ids of the rows of `events`, with null for a guest."""
    owners = users.take(events.users()) if isinstance(users, Ids) else users.gather(events.users())
    columns = {"user": owners, "item": items.take(events.items)}
    if kind != "events" and events.values is not None:
        columns["rating"] = pl.Series(events.values)
    if events.times is not None:
        columns["time"] = pl.Series(events.times)
    if events.kinds is not None:
        columns["event"] = pl.Series([each.name for each in events.vocabulary], dtype=pl.String)[events.kinds]
    if events.baskets is not None:
        columns["basket"] = pl.Series(np.cumsum(events.step_starts()))
    if facts is not None and events.facts is not None:
        columns["context"] = facts.texts(events.facts)
    return pl.DataFrame(columns)
