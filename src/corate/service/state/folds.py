"""Fold a visit into an account, when a guest logs in.

The visit's rows move to the account and keep their place in the order of writing, so none is credited twice. Two rows
of the log record it: a `fold` of the account and a `left` of the visit, each with the other's id as its `basket`.
"""

import json
import time
from collections.abc import Sequence

from corate.service.results.tables import fold_user
from corate.service.state.changes import user_key
from corate.service.state.database import Row, Session
from corate.service.state.store import BLANKS, Facts, Store

_COLUMNS = ("sequence", "place", "user_key", "action", "user_id", "time", "basket", "context")
_MOVING = "user_key = ? AND action <> 'erase'"


def fold(store: Store, visits_and_accounts: Sequence[tuple[str, str]]) -> int:
    """Fold all or none, durably. Return how many there were, less the visits that had been folded before."""
    folded, now = 0, int(time.time())
    with store.writing("logged") as (session, sequence):
        for visit, given in visits_and_accounts:
            accounts = store.accounts_of(session, [visit, given])
            account = accounts.get(given, given)
            visit_key, account_key = user_key(store.identity, visit), user_key(store.identity, account)
            if visit in accounts or visit_key == account_key:
                continue
            brings_facts = bool(_facts_of(session, visit_key))
            _move_rows(session, visit_key, account_key, account)
            fold_user(session, visit_key, account_key)
            rows: list[Row] = [
                (sequence, 3 * folded, account_key, "fold", account, now, visit, None),
                (sequence, 3 * folded + 1, visit_key, "left", visit, now, account, None),
            ]
            if brings_facts:  # workers read only the facts that are newer than those they have
                facts = json.dumps(_facts_of(session, account_key))
                rows.append((sequence, 3 * folded + 2, account_key, "facts", account, now, None, facts))
                session.run("UPDATE corate_state SET items = sequence")
            session.insert("corate_log", _COLUMNS, rows)
            folded += 1
    return folded


def _facts_of(session: Session, key: int) -> Facts:
    """Return the latest cell of each column that has been posted about a user."""
    statement = "SELECT context FROM corate_log WHERE user_key = ? AND action = 'facts' ORDER BY sequence, place"
    return {name: cell for (posted,) in session.run(statement, key) for name, cell in json.loads(posted).items()}


def _move_rows(session: Session, visit_key: int, account_key: int, account: str) -> None:
    """SQLite may move a row that grows and leave a copy behind, so there each is blanked and written again."""
    if not session.is_sqlite:
        session.run(f"UPDATE corate_log SET user_key = ?, user_id = ? WHERE {_MOVING}", account_key, account, visit_key)
        return
    names = [name for _, name, *_ in session.run("PRAGMA table_info(corate_log)") if not name.startswith("user_")]
    rows = session.run(
        f"SELECT ?, ?, {', '.join(names)} FROM corate_log WHERE {_MOVING}", account_key, account, visit_key
    )
    session.run(f"UPDATE corate_log SET {BLANKS}, event_key = NULL, place = -rowid WHERE {_MOVING}", visit_key)
    session.insert("corate_log", ["user_key", "user_id", *names], rows)
