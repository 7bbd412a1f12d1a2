"""Drop the rows that results no longer need. Their sums stay."""

from corate.service.results.lists import first_id_at
from corate.service.results.tables import DAY, writing
from corate.service.state.store import Store

KEEP_LISTS = 30 * DAY
_KEEP_CREDITS = 120 * DAY  # a return may come long after its list
_ROWS_A_STEP = 2000
_ENDED = "experiment IN (SELECT name FROM corate_experiments WHERE ended IS NOT NULL)"


def prune_step(store: Store, now: int) -> bool:
    """Delete a few rows, so as to hold up no other write for long. Return whether there were any."""
    old_rows: tuple[tuple[str, str, str, list[bytes | int]], ...] = (
        ("corate_lists", "id", "id < ?", [first_id_at(now - KEEP_LISTS)]),
        ("corate_credits", "sequence, place", "sequence < ?", [now - _KEEP_CREDITS]),
        ("corate_members", "user_key, experiment", _ENDED, []),
    )
    for table, key, is_old, parameters in old_rows:
        chosen = f"SELECT {key} FROM {table} WHERE {is_old}"
        if store.database.run(f"{chosen} LIMIT 1", *parameters):
            with writing(store) as (session, _):
                session.run(f"DELETE FROM {table} WHERE ({key}) IN ({chosen} LIMIT {_ROWS_A_STEP})", *parameters)
            return True
    return False
