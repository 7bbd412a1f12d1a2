"""How often each new item has been tried at a placement, and how often it was clicked."""

from collections import defaultdict
from typing import NamedTuple

from corate.service.results.lists import now
from corate.service.results.tables import adding
from corate.service.state.database import Database, Session

# These stand in place of an item.
USUAL = ""  # whatever the model put in the row that trials use
OTHER_ROWS = " "  # the rest of the list


class Trial(NamedTuple):
    shown: int = 0
    clicks: int = 0
    started: int | None = None


class TrialCounts:
    """What one transaction adds."""

    def __init__(self) -> None:
        self._added: dict[tuple[str, str], dict[str, int]] = defaultdict(lambda: {"shown": 0, "clicks": 0})

    def add(self, placement: str, item: str, measure: str) -> None:
        self._added[placement, item][measure] += 1

    def write(self, session: Session, recorded: int) -> None:
        """`recorded` is the number of this write."""
        columns = ("placement", "item_id", "shown", "clicks", "started", "changed")
        rows = [(*key, *counts.values(), now(), recorded) for key, counts in self._added.items()]
        on_conflict = adding("corate_trials", "placement, item_id", "shown", "clicks") + ", changed = excluded.changed"
        session.insert("corate_trials", columns, rows, on_conflict)


class KnownTrials:
    """One worker's copy of the counts."""

    def __init__(self) -> None:
        self.by_placement: dict[str, dict[str, Trial]] = {}
        self._read_until = 0

    def follow(self, database: Database) -> None:
        """A placement's trials are replaced whole, since another thread may be reading them."""
        statement = "SELECT changed, placement, item_id, shown, clicks, started FROM corate_trials WHERE changed > ?"
        changes: dict[str, dict[str, Trial]] = defaultdict(dict)
        for changed, placement, item, *counts in database.run(statement, self._read_until):
            changes[placement][item] = Trial._make(counts)
            self._read_until = max(self._read_until, changed)
        for placement, trials in changes.items():
            self.by_placement[placement] = self.by_placement.get(placement, {}) | trials
