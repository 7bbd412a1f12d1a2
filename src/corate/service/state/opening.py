"""Open a store for a command: find it, bring it up to date, and recover from a restore after a crash."""

from pathlib import Path

from corate.errors import CorateError
from corate.service.state import schema
from corate.service.state.locks import exclusive
from corate.service.state.sqlite import SQLite, drop_foreign_journal
from corate.service.state.store import Store


def open_store(address: str, create: bool) -> Store:
    """Call it before this process has any connection to the store, which would replay any journal."""
    store = Store(address)
    database = store.database
    if not isinstance(database, SQLite):
        _migrate(store, create)
        return store
    if not create and not database.path.is_file():
        raise CorateError(f"There is no store at {store.name}.")
    file = database.path.resolve()
    try:
        with exclusive(Path(f"{file}-opening")):
            drop_foreign_journal(file)
            _migrate(store, create)
            if create:
                database.forget_checkpoints()
                database.checkpoint()
    except OSError as error:
        raise CorateError(f"Cannot use the store {store.name}: {error.strerror}.") from None
    return store


def _migrate(store: Store, create: bool) -> None:
    if not create and not schema.version_of(store.database):
        raise CorateError(f"{store.name} is not a store: corate serve has never used it.")
    store.create()
