"""Follow the log, and credit each posted event once, whichever worker comes to it first."""

from collections.abc import Callable
from dataclasses import fields
from operator import attrgetter

from corate.data.kinds import EventKind
from corate.service.results.acts import act_of
from corate.service.results.crediting import CLICK_WINDOW, CLOCK_SLACK, Credit, Event, Ledger, Membership
from corate.service.results.lists import ShownList, now, read_id, time_of
from corate.service.results.tables import SECOND, adding, progress, select_for, writing
from corate.service.state.changes import event_key
from corate.service.state.database import Database, Session
from corate.service.state.store import Store

_EVENTS_A_STEP = 2000
_LONGEST_WAIT = 5 * SECOND  # for a list that an event names, and that its worker has yet to write
_CREDIT = [each.name for each in fields(Credit)]

_STEP_END = f"SELECT sequence FROM corate_log WHERE sequence > ? ORDER BY sequence LIMIT 1 OFFSET {_EVENTS_A_STEP}"
_EVENTS = """SELECT sequence, place, user_key, item_id, event, role, time, list_id, basket, value, revenue
    FROM corate_log WHERE sequence > ? AND sequence <= ? AND action = 'add'"""
_LISTS = f"SELECT {', '.join(ShownList._fields)} FROM {{wanted}} CROSS JOIN corate_lists"
_CREDITS = f"""SELECT {", ".join(_CREDIT)} FROM {{wanted}} CROSS JOIN corate_credits
    WHERE user_key = column1 AND item_id = column2"""
_MEMBERS = """SELECT user_key, experiment, metric, joined FROM {wanted} CROSS JOIN corate_members
    CROSS JOIN corate_experiments WHERE user_key = column1 AND name = experiment AND ended IS NULL"""


def credit_step(store: Store, until: int, variants_of: Callable[[str], list[str]] = lambda item: []) -> bool:
    """Credit some of the events that were posted up to a moment. Return whether more may be waiting.

    It reads before it takes the store's lock, and gives up its work if another worker, an erasure or a fold
    came between.
    """
    database = store.database
    before = progress(database)
    until = min(until, before.logged)
    if not 0 < before.credited < until:
        return False
    end = min([until, *(sequence for (sequence,) in database.run(_STEP_END, before.credited))])
    events = _events(store, before.credited, end, variants_of)
    named = _named_lists(database, events)
    if (waiting := _first_to_wait(events, named)) is not None:
        until = end = waiting - 1
        events = [event for event in events if event.sequence <= end]
    if end <= before.credited:
        return False

    ledger = _ledger(database, events, named)
    # A click may be posted after its purchase, in one batch.
    for event in sorted(events, key=attrgetter("time", "sequence", "place")):
        ledger.take(event)
    with writing(store) as (session, latest):
        if (latest.credited, latest.erased) != (before.credited, before.erased):
            return True
        if _has_folded_since(session, before.logged, events):
            return True
        _write(session, ledger, latest.recorded)
        session.run("UPDATE corate_state SET credited = ?", end)
    return end < until


def _has_folded_since(session: Session, sequence: int, events: list[Event]) -> bool:
    """Whether a user of these events has since logged in, which moves their credits and their part in experiments."""
    folded = session.run("SELECT user_key FROM corate_log WHERE sequence > ? AND action IN ('fold', 'left')", sequence)
    return not {user_key for (user_key,) in folded}.isdisjoint(event.user_key for event in events)


def _events(store: Store, after: int, until: int, variants_of: Callable[[str], list[str]]) -> list[Event]:
    events, identity = [], store.identity
    for row in store.database.run(_EVENTS, after, until):
        sequence, place, user_key, item, name, role, time, named, basket, quantity, revenue = row
        if act := act_of(EventKind(name or "purchase", role or "goal")):
            basket_key = None if basket is None else event_key(identity, basket)
            details = read_id(named), basket_key, quantity or 1.0, revenue, frozenset([item, *variants_of(item)])
            events.append(Event(sequence, place, user_key, item, act, time * SECOND, *details))
    return events


def _named_lists(database: Database, events: list[Event]) -> list[ShownList]:
    ids = {(event.list_id,) for event in events if event.list_id}
    return list(map(ShownList._make, select_for(database, f"{_LISTS} WHERE id = column1", list(ids))))


def _first_to_wait(events: list[Event], named: list[ShownList]) -> int | None:
    written, moment = {each.id for each in named}, now()

    def waits(event: Event) -> bool:
        if event.list_id is None or event.list_id in written:
            return False
        return moment - _LONGEST_WAIT < time_of(event.list_id) < event.sequence

    return min((event.sequence for event in events if waits(event)), default=None)


def _ledger(database: Database, events: list[Event], named: list[ShownList]) -> Ledger:
    click_times: dict[int, list[int]] = {}
    for event in events:
        if event.act in ("click", "interest"):
            click_times.setdefault(event.user_key, []).append(event.time)
    spans = [(user, min(times) - CLICK_WINDOW, max(times) + CLOCK_SLACK) for user, times in click_times.items()]
    recent = select_for(database, f"{_LISTS} WHERE user_key = column1 AND time BETWEEN column2 AND column3", spans)
    credits = select_for(
        database, _CREDITS, list({(event.user_key, item) for event in events for item in event.product})
    )
    members = select_for(database, _MEMBERS, list({(event.user_key,) for event in events}))
    return Ledger(
        {*named, *map(ShownList._make, recent)},
        (Credit(*row) for row in credits),
        map(Membership._make, members),
    )


def _write(session: Session, ledger: Ledger, recorded: int) -> None:
    ledger.sums.write(session)
    ledger.trials.write(session, recorded)
    credits = list(map(attrgetter(*_CREDIT), ledger.changed.values()))
    what_is_left = "(sequence, place) DO UPDATE SET quantity = excluded.quantity, revenue = excluded.revenue"
    session.insert("corate_credits", _CREDIT, credits, what_is_left)
    # Each of these members has a row already, so only the value is taken.
    columns = ("user_key", "experiment", "value", "arm", "joined", "past_events", "past_revenue")
    gains = [(*key, gain, "", 0, 0.0, 0.0) for key, gain in ledger.gains.items()]
    session.insert("corate_members", columns, gains, adding("corate_members", "user_key, experiment", "value"))
