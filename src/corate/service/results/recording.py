"""Write the lists that a worker has shown, and the users whom they brought into experiments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corate.service.results import experiments
from corate.service.results.lists import ShownList
from corate.service.results.sums import Sums
from corate.service.results.tables import SECOND, select_for, writing
from corate.service.results.trials import OTHER_ROWS, TrialCounts
from corate.service.state.changes import user_key
from corate.service.state.database import Database, Session
from corate.service.state.store import Store

_CLOCK_DRIFT = 60 * SECOND  # between servers

_PAST_REVENUE = """SELECT column1, column2, sum(revenue) FROM {wanted} CROSS JOIN corate_log
    WHERE user_key = column1 AND sequence < column2 AND coalesce(role, 'goal') = 'goal' AND revenue IS NOT NULL
    GROUP BY column1, column2"""


class Member(NamedTuple):
    user_key: int
    experiment: str
    arm: str
    joined: int
    past_events: int


@dataclass
class Batch:
    lists: list[ShownList] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lists) + len(self.members)

    def folded(self, accounts: dict[int | None, int]) -> "Batch":
        """Give some visits' rows to their accounts. All are named by their keys."""
        if not accounts:
            return self
        lists = [each._replace(user_key=accounts.get(each.user_key, each.user_key)) for each in self.lists]
        members = [each._replace(user_key=accounts.get(each.user_key, each.user_key)) for each in self.members]
        return Batch(lists, members)


def record(store: Store, batch: Batch) -> None:
    """Write all or none. To write a batch again is harmless, as when a commit's answer was lost."""
    earliest = min([each.time for each in batch.lists[:1]] + [each.joined for each in batch.members[:1]])
    past_revenue = _past_revenue(store.database, batch.members)
    identity = store.identity
    with writing(store) as (session, progress):
        if not progress.credited:
            session.run("UPDATE corate_state SET credited = ?", earliest - _CLOCK_DRIFT)
        batch = batch.folded(_logins_after(session, identity, earliest))
        erased = _erasures_after(session, earliest) if progress.erased > earliest else {}
        lists = [each for each in batch.lists if each.time > erased.get(each.user_key, 0)]
        if session.insert("corate_lists", ShownList._fields, lists):
            _count(session, lists, progress.recorded)
        if batch.members:
            running = {each.name for each in experiments.running(session).values()}
            members = [
                (*each, past_revenue.get((each.user_key, each.joined), 0.0))
                for each in batch.members
                if each.experiment in running and each.joined > erased.get(each.user_key, 0)
            ]
            session.insert("corate_members", (*Member._fields, "past_revenue"), members)


def _past_revenue(database: Database, members: Sequence[Member]) -> dict[tuple[int, int], float]:
    rows = select_for(database, _PAST_REVENUE, [(each.user_key, each.joined) for each in members])
    return {(key, joined): revenue for key, joined, revenue in rows}


def _logins_after(session: Session, identity: str, moment: int) -> dict[int | None, int]:
    """A visit may have logged in while its list waited to be written."""
    statement = "SELECT user_key, basket FROM corate_log WHERE sequence > ? AND action = 'left' AND basket IS NOT NULL"
    return {visit_key: user_key(identity, account) for visit_key, account in session.run(statement, moment)}


def _erasures_after(session: Session, moment: int) -> dict[int | None, int]:
    """A user may have been erased while their list waited to be written."""
    statement = "SELECT user_key, sequence FROM corate_log WHERE action = 'erase' AND sequence > ?"
    return dict(sorted(session.run(statement, moment)))


def _count(session: Session, lists: Sequence[ShownList], recorded: int) -> None:
    sums, trials = Sums(), TrialCounts()
    for shown in lists:
        sums.add(shown.id, shown.placement, "lists")
        if shown.trial is not None:
            trials.add(shown.placement, shown.trial, "shown")
            trials.add(shown.placement, OTHER_ROWS, "shown")
    sums.write(session)
    trials.write(session, recorded)
