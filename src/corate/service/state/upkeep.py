"""Look after a store while a server runs: checkpoints, old copies of erased rows, and failovers."""

from corate.service.log import service_log
from corate.service.state.erasures import KnownErasures
from corate.service.state.store import Store, StoreState


class Upkeep:
    def __init__(self, store: Store) -> None:
        self._store, self._erasures = store, KnownErasures(store)
        self._seen = self._purged = 0  # sequences

    def attend(self) -> StoreState:
        """Do whatever is due, and return the store's state."""
        store = self._store
        state = store.state(self._seen)
        if not state.intact:
            service_log.error("The store has gone back to an older copy, and has lost writes. A refit follows it.")
            self._erasures.restore()
            store.request_refit()
            state = store.state()
        self._seen = state.sequence
        self._erasures.follow(state)
        if state.erased > self._purged and store.database.purge():
            self._purged = state.erased
        store.database.maintain()
        return state
