"""Keep erased users erased when a failover takes the store back to an older copy."""

from corate.service.log import service_log
from corate.service.state.store import Erasure, Store, StoreState
from corate.wording import counted


class KnownErasures:
    """Every erasure that this process has seen in the store, by the hash of its user's id."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[int, Erasure] = {}
        self._read_until = 0  # a sequence

    def follow(self, state: StoreState) -> None:
        if state.erased > self._read_until:
            self._known |= self._store.erasures(self._read_until)
            self._read_until = state.erased

    def restore(self) -> None:
        """Erase again the users whose erasure the store has lost, unless another server has already."""
        kept = self._store.erasures(0)
        lost = {
            key: erasure.until
            for key, erasure in self._known.items()
            if key not in kept or kept[key].sequence < erasure.sequence
        }
        if lost:
            self._store.erase_keys(lost)
            service_log.warning("Erased %s again, whom an older copy had brought back.", counted(len(lost), "user"))
