"""The store's tables. A new store and an old one reach the current schema by the same steps."""

import secrets
from collections.abc import Callable

from corate.errors import CorateError
from corate.service.results import tables as results
from corate.service.state.changes import user_key
from corate.service.state.database import Database, Session

_PAGE = 50_000


def _to_schema_1(session: Session) -> None:
    session.run(
        """CREATE TABLE corate_state (id INTEGER NOT NULL PRIMARY KEY, version INTEGER NOT NULL,
        identity TEXT NOT NULL, sequence BIGINT NOT NULL, refit BIGINT NOT NULL, refit_source TEXT NOT NULL)"""
    )
    session.run(
        """CREATE TABLE corate_ratings (user_id TEXT NOT NULL, item_id TEXT NOT NULL, rating DOUBLE PRECISION,
        time BIGINT NOT NULL, sequence BIGINT NOT NULL, PRIMARY KEY (user_id, item_id))"""
    )
    session.run("INSERT INTO corate_state VALUES (1, 1, ?, 0, 0, '')", secrets.token_hex(8))


# Rows of the log are appended or blanked, and only `pruning` deletes any. SQLite then never moves one within its file,
# which could leave a copy that erasure would miss. Index entries do move, so they hold only hashes.
_TABLES_OF_2 = (
    """CREATE TABLE corate_log (sequence BIGINT NOT NULL, place INTEGER NOT NULL, user_key BIGINT, event_key BYTEA,
    action TEXT, user_id TEXT, item_id TEXT, time BIGINT, value DOUBLE PRECISION, event TEXT, role TEXT, basket TEXT,
    known DOUBLE PRECISION, PRIMARY KEY (sequence, place))""",
    "CREATE INDEX corate_log_users ON corate_log (user_key, sequence)",
    "CREATE UNIQUE INDEX corate_log_events ON corate_log (event_key) WHERE event_key IS NOT NULL",
    "CREATE INDEX corate_log_erasures ON corate_log (sequence) WHERE action = 'erase'",
    "CREATE TABLE corate_items (item_id TEXT NOT NULL PRIMARY KEY, facts TEXT NOT NULL, sequence BIGINT NOT NULL)",
    "CREATE INDEX corate_items_sequence ON corate_items (sequence)",
    "CREATE TABLE corate_writes (sequence BIGINT NOT NULL PRIMARY KEY)",
    "ALTER TABLE corate_state DROP COLUMN refit_source",
    *(
        f"ALTER TABLE corate_state ADD COLUMN {name} BIGINT NOT NULL DEFAULT 0"
        for name in ("logged", "items", "erased", "run")
    ),
)


def _to_schema_2(session: Session) -> None:
    """The latest word on each pair becomes a row of the log. A blank item had marked a deleted user."""
    for statement in _TABLES_OF_2:
        session.run(statement)
    [(identity,)] = session.run("SELECT identity FROM corate_state")
    columns = ("sequence", "place", "user_key", "action", "user_id", "item_id", "time", "value", "known")
    page = f"""SELECT user_id, item_id, rating, time, sequence FROM corate_ratings
        WHERE (user_id, item_id) > (?, ?) ORDER BY user_id, item_id LIMIT {_PAGE}"""
    last, moved = ("", ""), 0
    while old := session.run(page, *last):
        new = []
        for place, (user, item, rating, time, sequence) in enumerate(old, moved):
            change = ("delete" if rating is None else "set", user, item) if item else ("erase", None, None)
            new.append((sequence, place, user_key(identity, user), *change, time, rating, 0.0))
        moved += session.insert("corate_log", columns, new)
        last = old[-1][:2]
    session.run("DROP TABLE corate_ratings")
    session.run(
        """INSERT INTO corate_writes SELECT 0 UNION SELECT sequence FROM corate_log
        UNION SELECT sequence FROM corate_state UNION SELECT refit FROM corate_state"""
    )
    session.run(
        """UPDATE corate_state SET logged = (SELECT coalesce(max(sequence), 0) FROM corate_log),
        erased = (SELECT coalesce(max(sequence), 0) FROM corate_log WHERE action = 'erase')"""
    )


_QUALITY = """CREATE TABLE corate_quality (generation BIGINT NOT NULL PRIMARY KEY, time BIGINT NOT NULL,
    users INTEGER NOT NULL, hits INTEGER NOT NULL)"""
# It stands beside the log, since a row that grew could move.
_RETIRED = (
    """CREATE TABLE corate_retired (sequence BIGINT NOT NULL, place INTEGER NOT NULL,
    remaining DOUBLE PRECISION NOT NULL, buyer_key BIGINT, merged BIGINT NOT NULL, PRIMARY KEY (sequence, place))""",
    "CREATE INDEX corate_retired_buyers ON corate_retired (buyer_key) WHERE buyer_key IS NOT NULL",
)


def _to_schema_3(session: Session) -> None:
    """Results get tables, events gain columns, SQLite notes checkpoints, and PostgreSQL keeps no personal samples."""
    for column in ("list_id TEXT", "position INTEGER", "revenue DOUBLE PRECISION", "context TEXT"):
        session.run(f"ALTER TABLE corate_log ADD COLUMN {column}")
    session.run("ALTER TABLE corate_state RENAME COLUMN run TO checkpointed")
    session.run("UPDATE corate_state SET checkpointed = 0")
    for column in ("forced", "rolled_back", "pruned"):  # each is the sequence of the latest such write
        session.run(f"ALTER TABLE corate_state ADD COLUMN {column} BIGINT NOT NULL DEFAULT 0")
    for action, column in (("facts", "sequence"), ("fold", "sequence"), ("left", "user_key")):
        session.run(f"CREATE INDEX corate_log_{action} ON corate_log ({column}) WHERE action = '{action}'")
    for statement in (_QUALITY, *_RETIRED, *results.STATEMENTS):
        session.run(statement)
    if not session.is_sqlite:
        for column in ("user_id", "basket", "list_id", "context"):
            # Naming the type again drops the samples that there are, and rewrites no row.
            session.run(f"ALTER TABLE corate_log ALTER COLUMN {column} TYPE TEXT")
            session.run(f"ALTER TABLE corate_log ALTER COLUMN {column} SET STATISTICS 0")


# Step n leads from schema n to the next. A released step is never changed.
MIGRATIONS: list[Callable[[Session], None]] = [_to_schema_1, _to_schema_2, _to_schema_3]


def version_of(database: Database, session: Session | None = None) -> int:
    """Return 0 if there is no store yet."""
    run = (session or database).run
    if database.path:
        tables = run("SELECT 1 FROM sqlite_master WHERE name = 'corate_state'")
    else:
        tables = run("SELECT 1 FROM pg_class WHERE relname = 'corate_state' AND pg_table_is_visible(oid)")
    version = run("SELECT version FROM corate_state")[0][0] if tables else 0
    if version > len(MIGRATIONS):
        raise CorateError(f"The store {database.name} is of version {version}, from a newer corate. Upgrade.")
    return version


def migrate(database: Database) -> None:
    """Take all missing steps in one transaction, so that a kill leaves the store as it was."""
    version = version_of(database)
    database.prepare()
    if version == len(MIGRATIONS):
        return
    if database.path and version == 1:
        database.run("VACUUM")  # its free pages may hold what was deleted
    with database.migration() as session:
        if version := version_of(database, session):
            session.run("UPDATE corate_state SET id = id")  # wait for any write of an older server
        for step in MIGRATIONS[version:]:
            step(session)
        session.run("UPDATE corate_state SET version = ?", len(MIGRATIONS))
