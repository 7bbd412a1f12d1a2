"""Users' histories as of now: the model's, with what the store has taken since."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from corate.recommender import History
from corate.service.state.histories import HistoryEditor, Numbered
from corate.service.state.store import Store

_FEW_CHANGES = 2000  # more are read and applied in a thread
_MOST_EVENTS = 3_000_000  # that one worker keeps
_COST_OF_A_HISTORY = 50  # in events

Reader = Callable[..., Awaitable[Any]]
InModel = Callable[[str], History]


class _Entry(NamedTuple):
    history: History
    applied: int  # the sequence of its last change
    checked: int  # it had no later one up to this


def _visits(changes: list[Numbered]) -> list[str]:
    return [change.basket for _, change in changes if change.action == "fold" and change.basket]


class HistoryCache:
    """A user's changes are read when someone asks about them. Only the event loop may use it."""

    def __init__(self, editor: HistoryEditor, merged: int, store: Store, read: Reader) -> None:
        """The model holds the store up to `merged`. `read` runs a quick read without holding up the event loop."""
        self._editor, self._merged = editor, merged
        self._store, self._read = store, read
        self._entries: dict[str, _Entry] = {}
        self._size = 0

    async def histories(self, users: list[str], in_model: InModel, logged: int) -> list[History]:
        """Return each user's history with the changes up to the sequence `logged`, at least."""
        if logged <= self._merged:
            return [in_model(user) for user in users]
        entries = {
            user: self._entries.get(user) or _Entry(in_model(user), self._merged, self._merged) for user in users
        }
        stale = {user: entry for user, entry in entries.items() if entry.checked < logged}
        if stale:
            fresh = await self._refreshed(stale, in_model, logged)
            self._keep(fresh)
            entries |= fresh
        return [entries[user].history for user in users]

    async def _refreshed(self, stale: dict[str, _Entry], in_model: InModel, logged: int) -> dict[str, _Entry]:
        applied = {user: entry.applied for user, entry in stale.items()}
        changes = await self._read(self._store.changes_of, applied, _FEW_CHANGES)
        if changes is not None and not any(map(_visits, changes.values())):
            return self._edited(stale, changes, logged)
        return await asyncio.to_thread(self._refreshed_slowly, stale, in_model, logged)

    def _refreshed_slowly(self, stale: dict[str, _Entry], in_model: InModel, logged: int) -> dict[str, _Entry]:
        """A folded visit brings rows that are older than those applied, so its account starts again from the model."""
        changes = self._store.changes_of({user: entry.applied for user, entry in stale.items()}) or {}
        accounts = {user: self._merged for user, own_changes in changes.items() if _visits(own_changes)}
        for account, own_changes in (self._store.changes_of(accounts) or {}).items():
            history, visits = in_model(account), _visits(own_changes)
            left_behind = self._store.changes_of(dict.fromkeys(visits, self._merged)) or {}
            for visit in visits:
                if not any(change.action == "erase" for _, change in left_behind.get(visit, ())):
                    history = self._editor.joined(history, in_model(visit))
            stale[account], changes[account] = _Entry(history, self._merged, self._merged), own_changes
        return self._edited(stale, changes, logged)

    def _edited(self, stale: dict[str, _Entry], changes: dict[str, list[Numbered]], logged: int) -> dict[str, _Entry]:
        fresh = {user: entry._replace(checked=logged) for user, entry in stale.items()}
        if changes:
            histories = self._editor.edited([stale[user].history for user in changes], list(changes.values()))
            for (user, own_changes), history in zip(changes.items(), histories, strict=True):
                last_sequence, _ = own_changes[-1]
                fresh[user] = _Entry(history, last_sequence, logged)
        return fresh

    def _keep(self, entries: dict[str, _Entry]) -> None:
        if self._size > _MOST_EVENTS:
            self._entries.clear()
            self._size = 0
        for user, entry in entries.items():
            old, history = self._entries.get(user), entry.history
            if old is None or old.history is not history:
                self._size += _COST_OF_A_HISTORY
                self._size += len(history.items) if history.events is None else history.events.size
            self._entries[user] = entry
