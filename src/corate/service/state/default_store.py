"""Where a source's store is, unless the user says."""

import glob
import hashlib
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from platformdirs import user_data_path

from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.reading.formats.database import database_url
from corate.service.state.model_versions import last_served, models_folder
from corate.service.state.source_check import difference

_SUFFIX = ".store.db"
_SQL_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\w+|\S""")


def default_store(source: str, sheet: str | None, query: str | None, ratings: Ratings) -> Path:
    """Return a place beside the source, or in the user's data folder if the source is not a file.

    Each sheet or query has a store of its own. Rather than start an empty one for the same data, refuse.
    """
    path, database = Path(os.path.abspath(os.path.expanduser(source))), []
    if "://" in source:
        path, database = Path("database"), [database_url(source)[1]]
    elif path.exists() and not (path.is_file() or path.is_dir()):
        raise CorateError(f"{source} is a pipe or a device, with no place for a store beside it. Give --store.")
    if database or not path.exists():
        try:
            path = user_data_path("corate", ensure_exists=True) / path.name
        except OSError as error:
            raise CorateError(f"Cannot make {error.filename}: {error.strerror}. Give --store.") from None
    # Release 0.1.0 named a store after the query as it was typed.
    as_typed, wanted = (_named(path, [*database, sheet, text]) for text in (query, query and _plain_sql(query)))
    for store in (as_typed, wanted):
        if store.exists():
            return store
    for name in [*sorted(glob.glob(f"{glob.escape(str(path))}.{'[0-9a-f]' * 8}{_SUFFIX}")), f"{path}{_SUFFIX}"]:
        if _has_writes_for(Path(name), ratings):
            raise CorateError(
                f"This data was served before with another query, sheet or address, and what was posted is in {name}. "
                f"Go on with it by giving --store {name}, or start an empty store with --store {wanted}"
            )
    return wanted


def store_for(source: str) -> str:
    """Find the store of a source that was served with no sheet or query. Failing that, it is a store itself."""
    beside = Path(os.path.expanduser(source) + _SUFFIX)
    for store in (beside, user_data_path("corate") / beside.name):
        if os.path.isfile(store):
            return str(store)
    return source


def _named(path: Path, parts: list[str | None]) -> Path:
    digest = f".{hashlib.sha256(repr(parts).encode()).hexdigest()[:8]}" if any(parts) else ""
    return Path(f"{path}{digest}{_SUFFIX}")


def _plain_sql(query: str) -> str:
    """Drop differences of letter case and spacing, except inside quotes."""
    tokens = _SQL_TOKEN.findall(query.strip().rstrip(";"))
    return " ".join(token if token[0] in "'\"" else token.lower() for token in tokens)


def _has_writes_for(store: Path, ratings: Ratings) -> bool:
    try:
        with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as reading:
            [(identity, sequence)] = reading.execute("SELECT identity, sequence FROM corate_state").fetchall()
    except sqlite3.Error:  # there is none, or it is no store
        return False
    earlier = last_served(models_folder(store), identity)
    return sequence > 0 and any(difference(model.ratings, ratings) is None for model in earlier)
