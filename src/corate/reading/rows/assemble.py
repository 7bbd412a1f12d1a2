"""From a long table to a data set: leave out the rows that say nothing, and put the rest in order."""

from dataclasses import replace

import numpy as np
import polars as pl

from corate.arrays import Doubles, Ints, Mask
from corate.data.events import Events
from corate.data.facts import Facts
from corate.data.ids import Ids
from corate.data.impressions import impressions_of
from corate.data.log import Log
from corate.data.ratings import Ratings, ReadAs, people_frame
from corate.data.scale import Kind
from corate.errors import CorateError
from corate.reading.infer.context import find_context
from corate.reading.infer.names import roles_of, says_verb
from corate.reading.options import ROLES, Options
from corate.reading.parse.dates import LATEST
from corate.reading.parse.times import Times
from corate.reading.rows.cleaning import CleaningRules, Tally, check_named_kinds, clean
from corate.reading.rows.context import ContextTally, facts_of
from corate.reading.rows.entries import Entries, collect, is_log
from corate.reading.rows.export import cancelled_rows, has_zoned_times
from corate.reading.rows.orders import REVERSALS, with_checkouts
from corate.reading.rows.titles import titles_of
from corate.reading.table import Table
from corate.wording import counted

_FEW_ROWS = 20


class NoEvents(CorateError):
    """A table has no rows, or every one was left out."""


class Assembly:
    """A table's rows on their way to being events."""

    def __init__(self, table: Table, columns: dict[str, int], options: Options) -> None:
        self.table, self.columns, self.options = table, columns, options
        context = find_context(table, columns, options)
        self.entries: Entries = collect(table, columns, options, is_log(table, columns), context)
        if not self.entries.lines.rows:
            raise NoEvents(f"{table.name} has no rows of data.")
        self.rules = CleaningRules.of(Tally.of(self.entries), table, columns, options)
        self.findings = table.findings + self.rules.findings
        self._kept: Ints | None = None  # the table's row for each that is left, once some are left out
        self.impressions: Events | None = None  # once the rows are sorted

    def _place(self, row: int, count: int) -> str:
        table_row = row if self._kept is None else int(self._kept[row])
        return self.table.first(self.entries.lines.of(table_row), count)

    def _note(self, sentence: str, rows: Mask) -> None:
        count = int(np.count_nonzero(rows))
        where = f" ({self._place(int(rows.argmax()), count)})"
        self.findings.append(sentence.replace("{rows}", counted(count, "row"), 1).replace("{where}", where, 1))

    def sort(self) -> tuple[Ids, Events, Ints | None, Kind]:
        """Clean the rows and put them in order. Return the users, the events, each one's row, and the values' kind."""
        entries, log, rules = self.entries, self.entries.log, self.rules
        if (kept := clean(log, entries.users, entries.kind_names, rules, self._note)) is not None:
            self._kept = np.flatnonzero(kept).astype(np.int32)
        if not len(log):
            raise NoEvents(f"{self.table.name} has no ratings. {' '.join(self.findings)}")
        users = Ids(entries.users.values, log.number_guests(len(entries.users)))
        self._set_impressions_apart(len(users))
        events, rows = log.into_events(len(users), len(entries.items), rules.vocabulary)
        if rules.finds_checkouts:
            events = with_checkouts(events)
        if unreadable := entries.times.unreadable:
            outcome = "times are not used" if events.times is None else "its row has no time"
            self.findings.append(f"{unreadable}, so {outcome}.")
        if ambiguity := entries.times.ambiguity:
            first, other = ("day", "mdy") if entries.times.order == "dmy" else ("month", "dmy")
            self.findings.append(f"{ambiguity}. The {first} is taken first; --dates {other} overrides.")
        return users, events, rows, rules.kind

    def _set_impressions_apart(self, n_users: int) -> None:
        if self.rules.shown and (taken := self.entries.log.take_impressions()):
            shown, is_shown = taken
            self.impressions = impressions_of(shown, n_users, len(self.entries.items))
            self._kept = np.flatnonzero(~is_shown).astype(np.int32) if self._kept is None else self._kept[~is_shown]

    def _context(self, rows: Ints | None) -> list[pl.Series]:
        """Return the columns of context, with a cell for each event."""
        if self._kept is not None and self.entries.context:
            rows = self._kept if rows is None else self._kept[rows]
        return [cells if rows is None else cells.gather(rows) for cells in self.entries.context]

    def _facts(self, events: Events, rows: Ints | None) -> tuple[Facts, Events]:
        """Number the events' context."""
        context = self._context(rows)
        facts = facts_of(ContextTally.of_each(context, events), self.options)
        return facts, events._replace(facts=facts.codes(context, events.size)) if facts.columns else events

    def frame(self) -> tuple[pl.DataFrame, Events]:
        """Sort the rows. Return them as `people_frame` does, and the events among them."""
        users, events, rows, kind = self.sort()
        columns = [cells.cast(pl.String) for cells in self._context(rows)]
        context = pl.DataFrame(columns).to_struct("context") if columns else None
        shown_as = next(iter(self.rules.shown), "")
        return people_frame(users, self.entries.items, events, kind, self.impressions, shown_as, context), events

    def build(self, like: float | None, times_unread: bool = False) -> Ratings | None:
        """Return the data set, or None if times that were not read have to decide between repeats."""
        self.findings += check_named_kinds(self.table.name, self.entries.kind_names, self.rules, self.options)
        cancelled = cancelled_rows(self.table, self.columns, self.entries, self.rules)
        entries = self.entries
        users, events, rows, kind = self.sort()
        if not events.size:
            raise NoEvents(f"{self.table.name} has only impressions. Add the clicks or purchases that they led to.")
        facts, events = self._facts(events, rows)
        ratings = Ratings.of(users, entries.items, events, kind, like, self.impressions, self.rules.meaning.unit)
        if len(ratings) < events.size:
            rivals = kind == "ratings" and events.has_rival_ratings()
            if times_unread and (rivals or events.kinds is not None):
                return None
            if kind == "ratings" and events.kinds is None:
                self._note_repeats(events, np.arange(events.size, dtype=np.int32) if rows is None else rows, rivals)
            elif len(ratings) < events.size / 2 and events.size > _FEW_ROWS:
                self._note_merging(events.size - len(ratings), events.size)
        if entries.baskets is not None and events.baskets is not None:
            blanks = max(int(events.baskets.max()) + 1 - len(entries.baskets), 0)
            ratings.feedback.basket_ids = entries.baskets.values.cast(pl.String).extend_constant(None, blanks)
        if self._kept is not None or not events.lengths.all():
            ratings = ratings.without_unused(keep_shown=True)
        if entries.titles is not None:
            ratings = ratings.with_catalog(titles_of(ratings.items, entries.titles))
        ratings = replace(ratings, cancelled=cancelled, zoned_times=has_zoned_times(self.table, self.columns))
        how = read_as(self.table, self.columns, self.options, self.rules, entries.times.order)
        ratings = replace(ratings, read_as=how, facts=facts)
        verb = says_verb(self.table.names, kind)
        return replace(ratings, findings=tuple(self.findings), event_roles=self.options.events, verb=verb)

    def _note_merging(self, repeats: int, rows: int) -> None:
        """So many repeats may come of a wrong guess at the ids."""
        for role in ("item", "user"):
            name = self.table.names[self.columns[role]] if self.table.names else ""
            if role not in self.options.columns and role not in roles_of(name, 0):
                share = f"{repeats / rows:.0%} of the rows repeat a user and an item"
                label = self.table.label(self.columns[role])
                self.findings.append(f"{share}. If {label} is not the {role}, give --columns {role}=NAME.")
                return

    def _note_repeats(self, events: Events, rows: Ints, rivals: bool) -> None:
        """Say which of a user's ratings of one item counts, and stop if that is in doubt."""
        order, starts, _ = events.pairs()
        rule = "their ratings agree"
        if rivals:
            self._refuse_doubt(events, rows, self.entries.times)
            rule = "the last row wins" if events.times is None else "the later rating wins"
        by_pair = rows[order]
        first_rows = np.minimum.reduceat(by_pair, starts)
        again = by_pair[by_pair != np.repeat(first_rows, np.diff(starts, append=len(rows)))]
        repeated = counted(len(again), "repeated row")
        self.findings.append(
            f"Merged {repeated} for the same user and item ({self._place(int(again.min()), len(again))}): {rule}."
        )

    def _refuse_doubt(self, events: Events, rows: Ints, times: Times) -> None:
        if times.unreadable and events.times is None:
            raise unreadable_times(self.table.name, times.unreadable)
        if times.unreadable and events.times is not None:
            table_rows = rows if self._kept is None else self._kept[rows]
            as_newest = np.where(np.isin(table_rows, times.unreadable_rows), LATEST, events.times)
            if _other_ratings_win(events, rows, as_newest):
                raise unreadable_times(self.table.name, times.unreadable)
        if times.swapped is not None:
            swapped = times.swapped if self._kept is None else times.swapped[self._kept]
            if _other_ratings_win(events, rows, np.nan_to_num(swapped[rows], nan=-LATEST)):
                problem = f"{self.table.name}: {times.ambiguity}, which decides between repeated ratings"
                raise CorateError(f"{problem}. Give --dates dmy or --dates mdy.")


def read_as(table: Table, roles: dict[str, int], options: Options, rules: CleaningRules, date_order: str) -> ReadAs:
    """Return what was given or guessed, as keywords that read more rows of this log alike."""
    # Naming the first column of a date and a time of day, or of a status and its reversals, would lose the others.
    spread = {"time"} if "clock" in roles else set()
    spread |= {"event"} if roles.keys() & REVERSALS else set()
    role_at: dict[int, str] = {}
    for role in ROLES:
        if role in roles and role not in spread:
            role_at.setdefault(roles[role], role)
    header = table.header
    columns = {role: header[at] if header else str(at + 1) for at, role in role_at.items()}
    columns |= {role: "none" for role in options.columns if role not in roles and role != "time"}

    given = {name: getattr(options, name) for name in ("missing", "decimal", "dates", "blank_ids")}
    kept = {name: value for name, value in given.items() if value is not None}
    kept["zero"] = "unrated" if 0 in rules.meaning.unrated else options.zero or "rating"
    if date_order != "dmy":
        kept["dates"] = date_order
    return ReadAs(tuple(columns.items()), tuple(kept.items()))


def _other_ratings_win(events: Events, rows: Ints, seconds: Doubles) -> bool:
    """Say whether any pair's latest rating would be another if the events had other times."""
    assert events.values is not None
    back = np.argsort(rows)  # to the table's order, which breaks ties
    retimed = Log(events.users()[back], events.items[back], events.values[back], seconds[back])
    winners = retimed.into_events(events.height, events.width, ())[0].aggregate("ratings").values
    return not np.array_equal(winners, events.aggregate("ratings").values, equal_nan=True)


def unreadable_times(name: str, doubt: str) -> CorateError:
    advice = "Correct it, or give --columns time=none to let the last row win."
    return CorateError(f"{name}: {doubt}, and times decide between repeated ratings. {advice}")


def assemble(table: Table, columns: dict[str, int], options: Options, like: float | None, times: bool) -> Ratings:
    """Without `times`, they are read only if they decide between a user's events of one item."""
    if not times and "time" in columns and not is_log(table, columns):
        timeless = {role: at for role, at in columns.items() if role not in ("time", "clock")}
        notes = list(table.notes)
        if (ratings := Assembly(table, timeless, options).build(like, times_unread=True)) is not None:
            return ratings
        table.notes = notes
    ratings = Assembly(table, columns, options).build(like)
    assert ratings is not None
    if not times and (events := ratings.feedback.events) is not None and events.kinds is None:
        ratings.feedback.events = events._replace(times=None)
    return ratings
