"""How what people give becomes events with the columns of the data's own, and joins a history."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Codes, Doubles, Ints, Longs, Mask
from corate.data.events import Events
from corate.data.ids import id_text
from corate.data.impressions import impressions_of
from corate.data.interactions import Moment, Profiles
from corate.data.kinds import EventKind, Treatment, given_role, place_kind
from corate.data.log import Log
from corate.data.ratings import Ratings
from corate.kernels.rows import Rows, starts_of
from corate.reading.parse.lists import list_numbers, positions
from corate.recommender.catalog.lookup import Catalog
from corate.recommender.histories.given import Row, in_steps, rows_of
from corate.recommender.histories.history import History
from corate.recommender.histories.stored import profile_width
from corate.recommender.histories.times import LogTimes
from corate.recommender.histories.values import checked_value, unstated_value
from corate.recommender.request.moment import read_time

_UNSTATED = math.inf  # NaN is taken: it is an item that was seen but not rated
_PURCHASE = EventKind("purchase", "goal")  # every event of data that has no kinds


class _Given(NamedTuple):
    """Some people's events as they were given, each person's together and oldest first."""

    indptr: Longs
    items: Ints  # -1 is unknown
    values: Doubles
    times: Longs | None
    kind_names: list[Any]  # None is the first goal
    kinds: Ints  # places in `kind_names`
    baskets: Ints | None
    facts: Codes | None = None


class HistoryBuilder:
    def __init__(self, ratings: Ratings, catalog: Catalog, times: LogTimes, n_items: int) -> None:
        self._ratings, self._data = ratings, ratings.feedback
        self._catalog, self._log_times, self._n_items = catalog, times, n_items

    def _width(self, items: Ints) -> int:
        return profile_width(self._data, self._n_items, items)

    def profiles(self, histories: Sequence[History]) -> Profiles:
        """Put together histories of one `form`."""
        find = self._ratings.users.find
        users = np.array([-1 if each.user is None else find(each.user) for each in histories], np.int32)
        indptr = starts_of(np.array([len(each.items) for each in histories]))
        items = np.concatenate([each.items for each in histories], dtype=np.int32)
        values = np.concatenate([each.values for each in histories], dtype=np.float32)
        width = self._width(items)
        logs = [each.events for each in histories if each.events is not None]
        events = Events.stack(logs)._replace(width=width) if logs else None
        shown = [each.impressions for each in histories if each.impressions is not None]
        impressions = Events.stack(shown) if shown else None
        rows = Rows(indptr, items, values, width)
        facts = self._ratings.facts.of_users([each.user for each in histories])
        return Profiles(rows, users, events, cart=histories[0].cart, impressions=impressions, facts=facts)

    def of_rated(self, rated: Any, strict: bool) -> History:
        """Build a visitor's set of ratings. If `strict`, an unknown item is an error."""
        find = self._catalog.require if strict else self._catalog.known
        value_of, skipped = {}, []
        for row in rows_of(rated, by_index=True):
            value = checked_value(self._data, row.value, row.item)
            if (number := find(row.item)) >= 0:
                value_of[number] = value
            else:
                skipped.append(id_text(row.item))
        items = sorted(value_of)
        values = np.array([value_of[item] for item in items], np.float32)
        return History(None, np.array(items, np.int32), values, skipped=tuple(skipped))

    def extended(self, base: History, history: Any, cart: Any, moment: Moment) -> History:
        """Add recent events, and then an open basket, to a history."""
        skipped = list(base.skipped)
        rows = self._by_time(self._known_rows(history, skipped))
        is_shown = {name: self._role(name) == "shown" for name in {row.event for row in rows}}
        impressions = self._with_shown(base.impressions, [row for row in rows if is_shown[row.event]], moment)
        steps = in_steps([row for row in rows if not is_shown[row.event]])
        in_cart = [row._replace(event=None) for row in self._known_rows(cart, skipped)]
        if in_cart:
            steps.append(in_cart)
        old = self._events_of(base, moment)
        given = self._of_steps(steps, old, moment, has_cart=bool(in_cart))
        new = self._conformed(given, old.vocabulary)
        if new.size:
            base = History.of_events(base.user, self.joined(old, new), self._data.scale, bool(in_cart))
        return base._replace(skipped=tuple(skipped), impressions=impressions)

    def _with_shown(self, earlier: Events | None, rows: list[Row], moment: Moment) -> Events | None:
        """Add the impressions of a history to one person's earlier ones. Each counts as a list of its own."""
        if not rows:
            return earlier
        items = np.array([row.item for row in rows], np.int32)
        times = self._times(rows, earlier or Events.empty(1, 0), moment)
        no_positions = np.full(len(rows), np.nan, np.float32)
        lists = np.arange(len(rows), dtype=np.int32)
        shown = Events(np.array([0, len(rows)]), items, self._n_items, no_positions, times, baskets=lists)
        return shown if earlier is None else earlier.followed_by(shown)

    def impressions_of_table(self, table: pl.DataFrame, indptr: Longs, items: Ints, moment: Moment) -> Events | None:
        """Return the impressions among the rows that `of_table` takes."""
        is_shown = self._shown_rows(table)
        if is_shown is None:
            return None
        height = len(indptr) - 1
        times = table["time"].to_numpy() if "time" in table else self._all_at(moment, len(table))
        log = Log(np.arange(height, dtype=np.int32).repeat(np.diff(indptr)), items)
        log.seconds = None if times is None else times.astype(np.float64)
        log.lists = list_numbers(table["list"]) if "list" in table else None
        log.positions = positions(table["position"]) if "position" in table else None
        log.keep(is_shown & (items >= 0))
        return impressions_of(log, height, self._n_items)

    def _shown_rows(self, table: pl.DataFrame) -> Mask | None:
        """Mark the rows that are impressions, if any is."""
        kinds = table["event"].unique().to_list() if "event" in table else []
        shown = [name for name in kinds if self._role(name) == "shown"]
        return table["event"].is_in(shown).fill_null(False).to_numpy() if shown else None

    def of_table(
        self,
        table: pl.DataFrame,
        indptr: Longs,
        items: Ints,
        moment: Moment,
        vocabulary: tuple[EventKind, ...] = (),
        facts: Codes | None = None,
    ) -> Events:
        """Return the rows of `read_events` as events. `items` has their numbers, and `indptr` each user's rows."""
        if (is_shown := self._shown_rows(table)) is not None:
            kept = np.flatnonzero(~is_shown)
            table, indptr, items = table[kept], kept.searchsorted(indptr), items[kept]
            facts = None if facts is None else facts[kept]
        values = np.full(len(table), _UNSTATED)
        if "rating" in table and self._data.scale.kind != "events":
            values = table["rating"].to_numpy()
            stated = np.flatnonzero(~np.isnan(values) & (items >= 0))
            extremes = [stated[values[stated].argmin()], stated[values[stated].argmax()]] if len(stated) else []
            for row in extremes:
                checked_value(self._data, float(values[row]), table["item"][int(row)])
        times = table["time"].to_numpy() if "time" in table else self._all_at(moment, len(table))
        kind_names: list[Any] = [None]
        kinds = np.zeros(len(table), np.int32)
        if "event" in table and table["event"].count():
            kind_names = table["event"].unique(maintain_order=True).to_list()
            kinds = table["event"].cast(pl.Enum(kind_names)).to_physical().to_numpy()
        baskets = table["basket"].to_numpy().astype(np.int32) if "basket" in table else None
        return self._conformed(_Given(indptr, items, values, times, kind_names, kinds, baskets, facts), vocabulary)

    def joined(self, old: Events, new: Events) -> Events:
        """Return `old.followed_by(new)`. Where times only order each user's own events, they are counted anew."""
        events = old.followed_by(new)
        return events._replace(times=events.places()) if self._log_times.kind == "order" else events

    def _known_rows(self, given: Any, skipped: list[str]) -> list[Row]:
        """Return rows with numbers for their items and checked values. Unknown items are added to `skipped`."""
        rows = []
        for row in rows_of(given):
            if (number := self._catalog.known(row.item)) < 0:
                skipped.append(id_text(row.item))
                continue
            value = _UNSTATED if row.value is None else checked_value(self._data, row.value, row.item)
            time = None if row.time is None else self._log_times.number(read_time(row.time))
            rows.append(Row(number, value, row.event, time, row.basket))
        return rows

    @staticmethod
    def _by_time(rows: list[Row]) -> list[Row]:
        """Rows that all have times are sorted by them. Otherwise they stand as they were given."""
        return rows if any(row.time is None for row in rows) else sorted(rows, key=lambda row: row.time)

    def _untimed(self, moment: Moment) -> int | None:
        """Return when an event with no time happens, if no earlier event tells."""
        return moment if isinstance(moment, int) else self._log_times.present

    def _all_at(self, moment: Moment, count: int) -> Longs | None:
        time = self._untimed(moment)
        return None if time is None else np.full(count, time, np.int64)

    def _events_of(self, history: History, moment: Moment) -> Events:
        """A set of ratings becomes events too, which all happen at the moment."""
        if history.events is not None:
            return history.events
        size = len(history.items)
        values = None if self._data.scale.kind == "events" else history.values
        return Events(
            np.array([0, size]), history.items, self._width(history.items), values, self._all_at(moment, size)
        )

    def _times(self, rows: list[Row], old: Events, moment: Moment) -> Longs | None:
        """Return the rows' times. What is given follows what came before, whatever its times say."""
        latest = int(old.times[-1]) if old.times is not None and old.size else None
        times = []
        for row in rows:
            time = row.time
            if time is None:
                time = latest if moment == "last" and latest is not None else self._untimed(moment)
            if time is None:
                return None
            latest = int(time) if latest is None else max(latest, int(time))
            times.append(latest)
        return np.array(times, np.int64)

    def _of_steps(self, steps: list[list[Row]], old: Events, moment: Moment, has_cart: bool) -> _Given:
        rows = [row for step in steps for row in step]
        place_of: dict[Any, int] = {}
        kinds = [place_of.setdefault(row.event, len(place_of)) for row in rows]
        baskets = None
        if has_cart or len(steps) < len(rows):
            baskets = np.array([number for number, step in enumerate(steps) for _ in step], np.int32)
        return _Given(
            indptr=np.array([0, len(rows)]),
            items=np.array([row.item for row in rows], np.int32),
            values=np.array([row.value for row in rows], np.float64),
            times=self._times(rows, old, moment),
            kind_names=list(place_of),
            kinds=np.array(kinds, np.int32),
            baskets=baskets,
        )

    def _conformed(self, given: _Given, vocabulary: tuple[EventKind, ...] = ()) -> Events:
        """Give events the columns of the data's own. Unknown items, and kinds that are ignored, are left out."""
        shape, scale = self._data.shape, self._data.scale
        places, vocabulary = self._placed(given.kind_names if len(given.items) else [], vocabulary or shape.vocabulary)
        kinds = places[given.kinds]
        events = Events(given.indptr, given.items, self._width(given.items), baskets=given.baskets, facts=given.facts)
        if scale.kind != "events":
            roles = [kind.role for kind in vocabulary] or ["goal"]
            unstated = np.array([unstated_value(scale, role) for role in roles])
            values = np.where(given.values == _UNSTATED, unstated[kinds], given.values)
            events = events._replace(values=values.astype(np.float32))
        if shape.clock != "none" or self._log_times.present is not None:
            events = events._replace(times=given.times)
        if vocabulary:
            events = events._replace(kinds=kinds.astype(np.uint8), vocabulary=vocabulary)
        if shape.baskets and given.baskets is None:
            events = events._replace(baskets=np.arange(events.size, dtype=np.int32))
        usable = (given.items >= 0) & (kinds >= 0)
        return events if usable.all() else events.keep(usable)

    def _role(self, name: Any, vocabulary: tuple[EventKind, ...] = ()) -> Treatment:
        later = self._ratings.later
        vocabulary = vocabulary or (later.vocabulary if later else self._data.shape.vocabulary)
        return "goal" if name is None else given_role(str(name), vocabulary, self._ratings.event_roles)

    def _placed(self, names: list[Any], vocabulary: tuple[EventKind, ...]) -> tuple[Ints, tuple[EventKind, ...]]:
        """Number some kinds of event, with -1 for those to ignore. Also return the vocabulary, which may have grown."""
        kinds, places = list(vocabulary or [_PURCHASE]), []
        for name in names:
            role = self._role(name, vocabulary)
            if role == "ignore" or role == "shown":
                places.append(-1)
            else:
                places.append(place_kind(kinds, None if name is None else str(name), role))
        has_kinds = bool(vocabulary) or len(kinds) > 1
        return np.array(places, np.int32), tuple(kinds) if has_kinds else ()
