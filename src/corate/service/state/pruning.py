"""Remove the posted events that are older than `--keep` allows."""

from collections.abc import Iterator

from corate.service.state.database import placeholders
from corate.service.state.store import BLANKS, Store

_BATCH = 5000  # rows in one transaction, for which posts wait
_MARGIN = 1000  # blank rows, which fill at least five of SQLite's pages
_SECOND = 1_000_000  # in sequences
_DAY = 86_400

# The second part is what an erasure left of an event: the hash of its id.
_EXPIRED = "(action = 'add' AND time < ? OR action IS NULL AND event_key IS NOT NULL AND sequence < ?)"
_BLANK = "action IS NULL AND event_key IS NULL"
_IS_EVENT = "(action = 'add' OR action IS NULL AND event_key IS NOT NULL)"


def prune(store: Store, before: int, oldest_model: int) -> Iterator[None]:
    """Remove the events whose time is before a moment. It yields after each batch, and may be left at any of them."""
    limits = (before, before * _SECOND)
    find = f"SELECT sequence FROM corate_log WHERE sequence > ? AND {_EXPIRED} ORDER BY sequence LIMIT {_BATCH}"
    is_sqlite = store.path is not None
    remove = f"UPDATE corate_log SET {BLANKS}, event_key = NULL" if is_sqlite else "DELETE FROM corate_log"
    last = -1
    while rows := store.database.run(find, last, *limits):
        writes = sorted({sequence for (sequence,) in rows})
        in_batch = f"sequence IN ({placeholders(len(writes))})"
        with store.writing("logged", "pruned") as (session, _):
            posts = f"SELECT sequence, place FROM corate_log WHERE {in_batch} AND {_EXPIRED}"
            session.run(f"DELETE FROM corate_retired WHERE (sequence, place) IN ({posts})", *writes, *limits)
            session.run(f"{remove} WHERE {in_batch} AND {_EXPIRED}", *writes, *limits)
        last = writes[-1]
        yield
    if is_sqlite:
        yield from _drop_blank_rows(store)
    yield from _forget_writes(store, min((before - _DAY) * _SECOND, oldest_model))


def _drop_blank_rows(store: Store) -> Iterator[None]:
    """Give SQLite back the space of the blank rows at the start of the log.

    Deleting a row moves those on the two pages beside it, which could leave a copy that erasure would miss. So only
    rows that are followed by many blank ones are deleted, and ratings among them are first written again at the end.
    """
    # It ends before it comes to what it has written again, and starts only if a tenth of the way is blank.
    [(end,)] = store.database.run(
        f"""SELECT coalesce((SELECT rowid FROM corate_log WHERE {_IS_EVENT} ORDER BY rowid LIMIT 1), max(rowid) + 1, 0)
        FROM (SELECT max(rowid) AS rowid FROM corate_log)"""
    )
    [(size, blank)] = store.database.run(f"SELECT count(*), total({_BLANK}) FROM corate_log WHERE rowid < ?", end)
    if blank < max(2 * _MARGIN, size / 10):
        return
    start = f"SELECT rowid FROM corate_log WHERE rowid < ? ORDER BY rowid LIMIT {_BATCH + _MARGIN}"
    while len(store.database.run(start, end)) > _MARGIN:
        with store.writing() as (session, _):
            places = [place for (place,) in session.run(start, end)]
            if len(places) > _MARGIN:  # another server may have been quicker
                lasting = f"rowid <= {places[-1]} AND NOT ({_BLANK})"
                rows = session.run(f"SELECT * FROM corate_log WHERE {lasting} ORDER BY rowid")
                session.run(f"UPDATE corate_log SET {BLANKS}, place = -rowid WHERE {lasting}")
                columns = [name for _, name, *_ in session.run("PRAGMA table_info(corate_log)")]
                session.insert("corate_log", columns, rows)
                session.run("DELETE FROM corate_log WHERE rowid < ?", places[-_MARGIN])
        yield


def _forget_writes(store: Store, before: int) -> Iterator[None]:
    """A server looks for the write that it saw last, to notice a restore. None has seen less than its model."""
    old = f"SELECT sequence FROM corate_writes WHERE sequence > 0 AND sequence < ? ORDER BY sequence LIMIT {_BATCH}"
    while store.database.run(old, before):
        with store.writing() as (session, _):
            session.run(f"DELETE FROM corate_writes WHERE sequence IN ({old})", before)
        yield
