"""The rules that decide what each row means. One machine and Spark both tally the rows, set rules and apply them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Longs, Mask
from corate.data.ids import Ids
from corate.data.kinds import MOST_KINDS, EventKind, Treatment, find_kind, kind_key, role_of
from corate.data.log import SHOWN, Log
from corate.data.scale import Kind, as_written, usual_value
from corate.errors import CorateError, unknown
from corate.kernels.logs import ingest
from corate.reading.infer import names
from corate.reading.infer.evidence import columns_of
from corate.reading.infer.meaning import Meaning, interpret
from corate.reading.infer.positions import is_fact_about
from corate.reading.options import Options
from corate.reading.rows.entries import Entries, is_log
from corate.reading.rows.orders import count_checkouts
from corate.reading.table import Table
from corate.wording import shown

# Called with a sentence that holds {rows} and {where}, and with the rows that it is about.
Note = Callable[[str, Mask], None]
_BLANK = "unspecified"
_LEAST_UNIT_WITH_KINDS = 2  # with kinds, values under 1 stand for roles
_AT_ONCE = 1e-3  # a duration of 0, in units
_GUEST_IDS = (0, -1)  # shops give all guests one of these, which then has far more orders than anyone


def counts_finding(values: Floats) -> str:
    low, high = (as_written(end) for end in ingest.ends(values))
    span = f"{low:,.8g} to {high:,.8g}"
    return f"Values from {span} are taken as counts (strengths, not stars); --kind ratings overrides."


class Tally(NamedTuple):
    """What the rules depend on. The tallies of a table's parts can be joined."""

    levels: Floats  # with `counts`, the values' coarse histogram
    counts: Longs
    ends: Floats  # the lowest and highest value
    kinds: dict[str, tuple[float, float]]  # each kind's lowest and highest value, NaN if it has none
    earliest: float  # NaN without times
    orders: tuple[int, int, int]  # of the users 0 and -1, and of the busiest other
    checkouts: Counter[str]

    @staticmethod
    def of(entries: Entries) -> "Tally":
        log = entries.log
        values = np.empty(0, np.float32) if log.values is None else log.values
        lows, highs = np.full((2, len(entries.kind_names)), np.nan, np.float32)
        if log.kinds is not None and len(values):
            np.fmin.at(lows, log.kinds, values)
            np.fmax.at(highs, log.kinds, values)
        kinds = dict(zip(entries.kind_names, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))
        earliest = np.nan if log.seconds is None else ingest.ends(log.seconds)[0]
        levels, counts = ingest.coarse_histogram(values)
        checkouts = count_checkouts(log, entries.kind_names)
        return Tally(levels, counts, ingest.ends(values), kinds, float(earliest), _orders(entries), checkouts)

    def join(self, other: "Tally") -> "Tally":
        levels, places = np.unique(np.append(self.levels, other.levels), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts)).astype(np.int64)
        kinds = dict(self.kinds)
        for name, (low, high) in other.kinds.items():
            known = kinds.get(name, (low, high))
            kinds[name] = np.fmin(low, known[0]), np.fmax(high, known[1])
        ends = ingest.ends(np.append(self.ends, other.ends))
        orders = tuple(np.add(self.orders, other.orders).tolist())
        earliest = float(np.fmin(self.earliest, other.earliest))
        return Tally(levels, counts, ends, kinds, earliest, orders, self.checkouts + other.checkouts)

    def values_name_kinds(self) -> bool:
        """Say whether each kind has one value of its own, as in 1 for a view and 5 for a purchase."""
        spans = self.kinds.values()
        return all(low == high for low, high in spans) and len({low for low, _ in spans}) > 1


def _orders(entries: Entries) -> tuple[int, int, int]:
    log, marked = entries.log, [entries.users.find(marker) for marker in _GUEST_IDS]
    groups = log.baskets if log.sessions is None else log.sessions
    if groups is None or max(marked) < 0:
        return 0, 0, 0
    owners = np.full(max(groups.max(), 0) + 2, -1)
    owners[groups] = log.users
    orders = np.bincount(owners[:-1] + 1, minlength=len(entries.users) + 1)
    orders[0] = 0
    zero, minus_one = (int(orders[number + 1]) for number in marked)
    orders[np.add(marked, 1)] = 0
    return zero, minus_one, int(orders.max())


class CleaningRules(NamedTuple):
    meaning: Meaning
    vocabulary: tuple[EventKind, ...]
    shown: tuple[str, ...]  # the kinds that are impressions
    returns: int | None  # the kind of a row with a negative count, or -1 to leave it out
    earliest: float
    guest_ids: tuple[int, ...]
    drops_guests: bool
    finds_checkouts: bool  # no column names the orders, but purchases come together within visits
    findings: list[str]

    @property
    def kind(self) -> Kind:
        return self.meaning.kind

    @staticmethod
    def of(tally: Tally, table: Table, columns: dict[str, int], options: Options) -> "CleaningRules":
        findings: list[str] = []
        meaning = _meaning(tally, table, columns, options, findings)
        is_status = "event" in columns and bool(table.names) and names.is_status(table.names[columns["event"]])
        roles = _roles(list(tally.kinds), options, "goal" if is_status else "interest", findings)
        if meaning.unit and not any(map(names.is_purchase, roles)):
            roles |= dict.fromkeys(_measured_interests(tally, roles, options), "goal")
        has_returns = meaning.kind == "counts" and tally.ends[0] < 0 and not meaning.unit
        if has_returns:
            roles = roles or {"purchase": role_of("purchase", options.events) or "goal"}
            roles.setdefault("return", role_of("return", options.events) or "against")
        vocabulary = _vocabulary(roles, table)
        returns = find_kind(vocabulary, "return") if has_returns else None
        guest_ids = () if options.blank_ids == "error" else _guest_ids(tally, findings)
        has_checkouts = 10 * tally.checkouts["together"] > tally.checkouts["purchases"]
        finds_checkouts = has_checkouts and "basket" not in columns and "basket" not in options.columns
        if finds_checkouts:
            findings.append("Took a visit's purchases at one time as a basket; --columns basket=none overrides.")
        drops_guests = options.blank_ids == "drop"
        impressions = tuple(name for name, role in roles.items() if role == "shown")
        return CleaningRules(
            meaning,
            vocabulary,
            impressions,
            returns,
            tally.earliest,
            guest_ids,
            drops_guests,
            finds_checkouts,
            findings,
        )


def _measured_interests(tally: Tally, roles: dict[str, Treatment], options: Options) -> list[str]:
    """Return the kinds such as `view` that have durations. Those say how much they mean, unless --events does."""
    given = {kind_key(name) for name, _ in options.events}
    measured = [name or _BLANK for name, (_, highest) in tally.kinds.items() if highest > 0]
    return [name for name in measured if roles[name] == "interest" and kind_key(name) not in given]


def _vocabulary(roles: dict[str, Treatment], table: Table) -> tuple[EventKind, ...]:
    vocabulary: list[EventKind] = []
    for name, role in roles.items():
        if role != "ignore" and role != "shown" and find_kind(vocabulary, name) < 0:
            vocabulary.append(EventKind(name, role))
    if len(vocabulary) >= MOST_KINDS:
        raise CorateError(f"{table.name} has over {MOST_KINDS - 1} kinds of event. Give --columns event=none.")
    return tuple(vocabulary)


def _guest_ids(tally: Tally, findings: list[str]) -> tuple[int, ...]:
    *of_marked, of_busiest = tally.orders
    if not of_busiest:
        return ()
    guest_ids = tuple(id for id, orders in zip(_GUEST_IDS, of_marked, strict=True) if orders > 2 * of_busiest)
    for id in guest_ids:
        taken = f"Took the user {id}, who has far more orders than any other, as no user"
        findings.append(f"{taken}; --blank-ids error overrides.")
    return guest_ids


def _meaning(tally: Tally, table: Table, columns: dict[str, int], options: Options, findings: list[str]) -> Meaning:
    if "rating" not in columns:
        if options.kind in ("ratings", "counts"):
            problem = f"{table.name} has no column of {options.kind}"
            raise CorateError(f"{problem}. If it has, name it with --columns rating=NAME.")
        return Meaning("events")
    label = table.label(columns["rating"])
    if options.unit:
        return Meaning("counts", unit=options.unit)
    if not options.kind and np.isnan(tally.ends[0]) and is_log(table, columns):
        findings.append(f"{label} is empty, so each row is one event.")
        return Meaning("events")
    if not options.kind and tally.values_name_kinds():
        findings.append(f"{label} says no more than the kind of event, so it is not used; --kind ratings overrides.")
        return Meaning("events")
    name = table.header[columns["rating"]] if table.header else ""
    named = names.says_kind(name)
    are_shares = 0 < tally.ends[0] < tally.ends[1] <= 1  # such as how much of a video was watched
    if are_shares and table.names and (named is None or name.lower().endswith("score")):
        named = "weights"
    meaning = interpret((tally.levels, tally.counts), options, named)
    if meaning.kind == "counts" and (options.strengths or (not options.kind and _are_graded(named, table, columns))):
        unit = usual_value(tally.levels, tally.counts)
        if unit >= _LEAST_UNIT_WITH_KINDS or not tally.kinds:
            taken = f"Took {label} as how much each item was liked, where {unit:,.3g} is usual"
            findings += [] if options.kind else [f"{taken}; --kind counts or --kind ratings overrides."]
            return meaning._replace(unit=unit)
    if meaning.guessed_counts and (named != "counts" or not is_log(table, columns)):
        findings.append(counts_finding(tally.ends))
    blanks = tally.counts[np.isnan(tally.levels)].sum()
    return meaning._replace(mostly_missing=2 * blanks > tally.counts.sum())


def _are_graded(named: str | None, table: Table, columns: dict[str, int]) -> bool:
    """In an order, or where each item has its own, a weight is in kilograms."""
    if named not in ("durations", "weights") or "basket" in columns:
        return False
    sample = columns_of(table)
    return named == "durations" or not is_fact_about(sample[columns["item"]], sample[columns["rating"]])


def _roles(found: list[str], options: Options, otherwise: Treatment, findings: list[str]) -> dict[str, Treatment]:
    """Return the role of each kind. A name that is not known has the role `otherwise`."""
    found = sorted(name or _BLANK for name in found)
    roles = {name: role_of(name, options.events) for name in found}
    if strange := [name for name, role in roles.items() if role is None]:
        taken = "a goal, like a purchase" if otherwise == "goal" else "interest, like a view"
        listed = ", ".join(map(shown, strange[:8])) + (", ..." if len(strange) > 8 else "")
        advice = f"--events {shown(strange[0] + '=goal')} (or interest, against, shown, ignore) says what it means"
        findings.append(f"Took each unknown kind of event as {taken}: {listed}. {advice}.")
    return {name: role or otherwise for name, role in roles.items()}


def check_named_kinds(table_name: str, found: list[str], rules: CleaningRules, options: Options) -> list[str]:
    """Return a note for each kind that --events names and the table lacks. It must have some kinds."""
    found = sorted({*(name or _BLANK for name in found), *(kind.name for kind in rules.vocabulary)})
    if options.events and not found:
        raise CorateError(f"{table_name} has no kinds of event for --events. Name them with --columns event=NAME.")
    keys = [*map(kind_key, found), "return"]
    return [str(unknown("kind of event", name, found)) for name, _ in options.events if kind_key(name) not in keys]


def clean(log: Log, users: Ids, kind_names: list[str], rules: CleaningRules, note: Note) -> Mask | None:
    """Apply the rules to a log, in place. Return the rows that are kept, unless all are.

    Impressions are kept, with the kind `SHOWN`.
    """
    work = _Cleaning(log, rules, note)
    work.settle_kinds(kind_names)
    work.settle_ids(users)
    work.settle_values()
    work.settle_times()
    if work.kept is not None:
        log.keep(work.kept)
    return work.kept


class _Cleaning:
    def __init__(self, log: Log, rules: CleaningRules, note: Note) -> None:
        self.log, self.rules, self._note = log, rules, note
        self.kept: Mask | None = None
        self._spared: Mask | None = None  # the rows that the rules at work are not about

    def note(self, sentence: str, rows: Mask) -> bool:
        rows = rows if self.kept is None else rows & self.kept
        rows = rows if self._spared is None else rows & ~self._spared
        if found := bool(rows.any()):
            self._note(sentence, rows)
        return found

    def leave_out(self, rows: Mask, why: str, advice: str = "") -> None:
        rows = rows if self._spared is None else rows & ~self._spared
        if self.note(f"Left out {{rows}} {why}{{where}}{advice}.", rows):
            self.kept = ~rows if self.kept is None else self.kept & ~rows

    def has_role(self, role: str) -> Mask:
        if self.log.kinds is None:
            return np.full(len(self.log), role == "goal")
        has_role = np.zeros(SHOWN + 1, bool)
        has_role[: len(self.rules.vocabulary)] = [kind.role == role for kind in self.rules.vocabulary]
        return has_role[self.log.kinds]

    def settle_kinds(self, kind_names: list[str]) -> None:
        """Renumber the kinds as in the vocabulary. One that is ignored takes the number after its last."""
        log, vocabulary = self.log, self.rules.vocabulary
        if log.kinds is None:
            log.kinds = np.zeros(len(log), np.uint8) if vocabulary else None
            return
        places = np.array([find_kind(vocabulary, name or _BLANK) for name in kind_names])
        places[[(name or _BLANK) in self.rules.shown for name in kind_names]] = SHOWN
        for ignored in np.flatnonzero(places < 0):
            name = kind_names[ignored] or _BLANK
            advice = f"; --events {shown(name + '=goal')} keeps them"
            self.leave_out(log.kinds == ignored, f"of the kind {shown(name)}", advice)
        log.kinds = np.where(places < 0, len(vocabulary), places).astype(np.uint8)[log.kinds]

    def settle_ids(self, users: Ids) -> None:
        log = self.log
        for id in self.rules.guest_ids:
            log.users[log.users == users.find(id)] = -1
        if log.items.min() < 0:
            self.leave_out(log.items < 0, "with no item")
        if log.users.min() < 0 and self.rules.drops_guests:
            self.leave_out(log.users < 0, "with no user")
        elif log.users.min() < 0:
            sentence = (
                "Kept {rows} with no user{where}: each order or visit is a guest; --blank-ids drop leaves them out."
            )
            self.note(sentence, log.users < 0)

    def settle_values(self) -> None:
        """An impression has no value, whatever its cell says."""
        log = self.log
        if self.rules.kind == "events" or log.values is None:
            log.values = None
            return
        if self.rules.shown and log.kinds is not None:
            self._spared = log.kinds == SHOWN
            log.values[self._spared] = np.nan
        if self.rules.meaning.unit:
            self.settle_strengths(log.values, self.rules.meaning.unit)
        elif self.rules.kind == "counts":
            self.settle_counts(log.values)
        else:
            self.settle_ratings(log.values)
        self._spared = None

    def settle_strengths(self, values: Floats, unit: float) -> None:
        """Someone who left at once has still seen the item."""
        unmeasured = np.isnan(values) | (values < 0)
        self.note("Counted {rows} with no duration or weight as usual{where}.", unmeasured & self.has_role("goal"))
        values[unmeasured] = unit
        values[values == 0] = _AT_ONCE * unit

    def settle_counts(self, values: Floats) -> None:
        log, returns = self.log, self.rules.returns
        if values.min() > 0:
            return
        if returns is not None and returns < 0:
            self.leave_out(values < 0, "with a negative count")
        elif returns is not None and log.kinds is not None:
            returned = (values < 0) & ~self.has_role("against")
            self.note(
                "Took {rows} with a negative count as returns{where}; --events return=ignore overrides.", returned
            )
            log.kinds[returned] = returns
        self.leave_out((values == 0) & self.has_role("goal"), "with a count of 0")
        if log.kinds is None and not self.rules.meaning.mostly_missing:
            self.leave_out(np.isnan(values), "with no rating")
        else:  # a view has no quantity
            self.note("Counted {rows} with no quantity as 1{where}.", np.isnan(values) & self.has_role("goal"))
            values[np.isnan(values) | (values == 0)] = 1
        np.abs(values, out=values)

    def settle_ratings(self, values: Floats) -> None:
        meaning = self.rules.meaning
        if meaning.has_missing and self.log.kinds is None:
            self.leave_out(np.isnan(values), "with no rating")
        for marker in meaning.unrated:
            advice = "--strays keep" if marker else "--zero rating"
            self.note(
                f"{marker:g} is taken as seen but not rated in {{rows}}{{where}}; {advice} overrides.", values == marker
            )
            values[values == marker] = np.nan
        if meaning.zero_is_doubtful:
            self.note(
                "0 is taken as the lowest rating in {rows}{where}. If it means not rated, give --zero unrated.",
                values == 0,
            )
        if meaning.valid:
            why = f"with a rating far off the scale of {meaning.scale[0]:g} to {meaning.scale[1]:g}"
            strays = meaning.strays(values)
            self.leave_out(strays, f"{why}: {values[strays.argmax()]:g}", "; --strays keep overrides")
        if meaning.has_missing and self.log.kinds is not None:
            against = np.isnan(values) & self.has_role("against")
            self.note("Took {rows} against an item, with no rating, as the lowest rating{where}.", against)
            values[against] = meaning.scale[0]

    def settle_times(self) -> None:
        seconds = self.log.seconds
        if np.isnan(self.rules.earliest):
            self.log.seconds = None
        elif seconds is not None and np.isnan(seconds.min()):
            self.note("Took {rows} with no time as the oldest{where}.", np.isnan(seconds))
            seconds[np.isnan(seconds)] = self.rules.earliest
