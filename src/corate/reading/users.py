"""Files about users: their ids, and facts such as a country or an age."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from corate.data.facts import Facts, as_text, context_column, fact_name
from corate.data.ids import id_text, plain_integers
from corate.data.ratings import Ratings, ReadAs
from corate.errors import CorateError
from corate.output import unescape_formulas
from corate.progress import log
from corate.reading.formats.sources import locate
from corate.reading.infer import names
from corate.reading.options import Options
from corate.reading.table import Table
from corate.wording import counted, plain, shown


def cell_texts(cells: pl.Series, table: Table) -> pl.Series:
    """Return a column's facts as text, with null for a blank or a marker of one."""
    texts = as_text(cells)
    distinct = texts.unique().drop_nulls()
    blanks = distinct.filter(distinct.str.to_lowercase().is_in(list(names.NO_ID - {"na"})))  # NA is a region
    texts = texts.replace(blanks, None) if len(blanks) else texts
    return unescape_formulas(texts) if table.escaped else texts


def _id_column(header: list[str], log_name: str) -> int:
    """It is named as in the log, or else as a user's id is, or else it is the first."""

    def doubts(at: int) -> tuple[object, ...]:
        found, simple = names.match(header[at], "user"), names.simplified(header[at])
        is_id = simple == "id" or (found is not None and found.rank == 0 and found.is_id and not found.qualified)
        return not simple or simple != names.simplified(log_name), not is_id, found is None or not is_id, at

    return min(range(len(header)), key=doubts)


def users_of(table: Table, log_name: str = "") -> pl.DataFrame:
    """Return text columns: `user`, and then the rest. `log_name` is that of the log's column of users."""
    header = table.names or [f"column{at + 1}" for at in range(len(table.sample))]
    batches = table.batches(list(range(len(header)))) if table.sample else ()
    parts = [
        pl.DataFrame({str(at): cells for at, cells in enumerate(map(as_text, batch.columns))}) for batch in batches
    ]
    if not parts:
        return pl.DataFrame(schema={"user": pl.String})
    columns = pl.concat(parts, rechunk=True).get_columns()
    id_at = _id_column(header, log_name)
    ids = unescape_formulas(columns[id_at]) if table.escaped else columns[id_at]
    whole = ids.str.strip_suffix(".0")  # as pandas writes whole numbers
    chosen = {"user": whole if plain_integers(whole).count() == ids.count() else ids}
    for at, name in enumerate(header):
        if at != id_at and fact_name(name):
            chosen.setdefault(fact_name(name), cell_texts(columns[at], table))
    frame = pl.DataFrame(chosen)
    return frame.filter(frame["user"].is_not_null())


def read_users(source: Any, read_as: ReadAs, encoding: str | None = None) -> pl.DataFrame:
    """Return `users_of` for any source that `read` takes, or for {user: {column: value}}."""
    if isinstance(source, Mapping) and source and all(isinstance(facts, Mapping) for facts in source.values()):
        users = pl.DataFrame({"user": list(map(id_text, source))})
        facts = context_column(list(source.values()))
        source = users.hstack(facts.struct.unnest().drop("user", strict=False)) if facts.dtype == pl.Struct else users
    table = locate(source, Options(encoding=encoding), for_items=True).table
    return users_of(table, dict(read_as.columns).get("user", ""))


def read_some_users(source: Any, read_as: ReadAs, encoding: str | None) -> pl.DataFrame:
    if (users := read_users(source, read_as, encoding)).is_empty():
        raise CorateError("The users table has no rows.")
    return users


def no_user_described(described: pl.Series, logged: pl.Series) -> CorateError:
    examples = f"its ids are like {shown(described[0])}, and the log's like {shown(logged[0])}"
    advice = "Ids must match exactly. If another column holds them, name it user."
    return CorateError(f"The users table describes none of the log's users: {examples}. {advice}")


def with_users(ratings: Ratings, source: Any, encoding: str | None) -> Ratings:
    """Give a data set its users' facts."""
    users = read_some_users(source, ratings.read_as, encoding)
    if ratings.users.named and ratings.users.find_all(users["user"]).max() < 0:
        raise no_user_described(users["user"], ratings.users.values)
    described = ratings.with_user_facts(users)
    say_users_read(users, described.facts)
    return described


def say_users_read(users: pl.DataFrame, facts: Facts) -> None:
    used = [name for name in users.columns[1:] if facts.place(name) >= 0]
    unused = [name for name in users.columns[1:] if name not in used]
    ignored = f"; not used: {', '.join(unused[:12])}" if unused else ""
    log.info(
        plain(f"Read {counted(len(users), 'user')} with {', '.join(used) or 'no facts that they share'}{ignored}.")
    )
