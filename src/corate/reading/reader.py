"""Read ratings, items, pairs and lists from whatever people have."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import polars as pl

from corate.data.ids import Ids, plain_integers
from corate.data.ratings import Ratings
from corate.errors import CorateError, unknown
from corate.files import readers_of
from corate.forks import require_polars
from corate.progress import log
from corate.reading.formats.sources import Found, locate
from corate.reading.infer import names
from corate.reading.infer.choice import given_column
from corate.reading.infer.columns import find_columns
from corate.reading.infer.context import known_context
from corate.reading.infer.layout import as_sheet
from corate.reading.infer.positions import NoUsers
from corate.reading.items.catalog import catalog_of, described, open_items, report
from corate.reading.items.file import ItemsFile, listed_ids
from corate.reading.options import ROLES, Options
from corate.reading.rows.assemble import Assembly, assemble
from corate.reading.rows.entries import collect
from corate.reading.table import Table
from corate.reading.users import users_of, with_users
from corate.reading.wide.matrix import is_matrix, read_matrix
from corate.wording import plain, shown

Columns = str | Mapping[str, str | int | None] | None


def read(
    source: Any,
    *,
    items: Any = None,
    users: Any = None,
    columns: Columns = None,
    events: str | Mapping[str, str] | None = None,
    kind: str | None = None,
    like: float | None = None,
    zero: str | None = None,
    strays: str | None = None,
    blank_ids: str | None = None,
    missing: str | float | None = None,
    layout: str | None = None,
    header: str | bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    query: str | None = None,
    times: bool = True,
    **misspelled: object,
) -> Ratings:
    """Read who rated or bought what. Whatever is left as None is worked out from the data.

    Args:
        source: A file, folder, zip archive, "-" for standard input, MovieLens name or database URL;
            a pandas, Polars or Arrow table; a NumPy or SciPy matrix; or rows of (user, item, rating, time).
        items: Titles and other facts about the items, from any such source.
        users: Facts about the users, such as a country or an age, from any such source.
        columns: Which column is which, by name or by number from 1: "user=A,item=B,rating=C,time=D", or a dict.
            "event" is the kind of event, "basket" the order, "session" the visit, and "visitor" the browser of a user
            who may not have logged in. "list" and "position" say where an impression was shown.
            "context=device|store" or "context=none" says which columns are facts about the request.
            In `items`, "id" and "title" name those columns, and
            "features=a|b" or "features=none" says which a model may learn from.
        events: What kinds of event mean, where their names do not say: "wish=interest,gift=ignore", or a dict.
            The roles are "goal", "interest", "against", "shown" (an impression) and "ignore".
        kind: "ratings", "counts", "strengths" (durations or graded weights) or "events".
        like: The lowest rating that counts as liked.
        zero: Whether 0 is a "rating" or means "unrated".
        strays: Whether to "drop" or "keep" ratings far off the scale.
        blank_ids: Whether a row with an empty user or item is an "error", or one to "drop". Otherwise, in a log of
            orders or visits, each one with no user is a guest.
        missing: The marker of a missing rating, such as 99.
        layout: "long" (a row per rating), "wide" (a row per user) or "wide-items" (a row per item).
        header: Whether the first row names the columns.
        separator: The character between fields.
        decimal: The decimal mark: "point" or "comma".
        dates: The order in 01/02/24: "dmy", "mdy" or "ymd".
        encoding: The encoding of text files.
        sheet: The sheet of a workbook.
        query: A SQL query, or the name of a table.
        times: False leaves the times out, which is quicker. They still decide between repeated ratings.
    """
    for key in misspelled:
        keywords = read.__kwdefaults__ or {}
        raise unknown("keyword", key, [each for each in keywords if each.startswith(key)] or keywords)
    options = Options.of(
        columns,
        events,
        kind=kind,
        zero=zero,
        strays=strays,
        blank_ids=blank_ids,
        missing=missing,
        layout=layout,
        header=header,
        separator=separator,
        decimal=decimal,
        dates=dates,
        encoding=encoding,
        sheet=sheet,
        query=query,
    )
    check_like(like)
    with memory_errors():
        items_file = None if items is None else open_items(items, options)
        if isinstance(source, Ratings):
            if ignored := options.about_the_table():
                log.warning(f"These ratings are already read, so {', '.join(ignored)} cannot change them.")
            ratings = source.with_later_merged()
            ratings = ratings if like is None else ratings.with_like(like)
        elif is_matrix(source) and options.layout != "long" and not options.columns:
            require_polars("Reading a matrix")
            ratings = read_matrix(source, options, like)
            log.info(f"Read a matrix: {ratings}.")
            report(ratings.findings)
        else:
            table, companion = _locate_table(source, options)
            items_file = open_items(companion, options) if companion and not items_file else items_file
            ratings = replace(_read_table(table, options, like, times, items_file), readers=readers_of(source))
            report(ratings.findings)
        if users is not None:
            ratings = with_users(ratings, users, options.encoding)
        return described(ratings, items_file, options)


def check_like(like: object) -> None:
    if like is not None and not (isinstance(like, Real) and math.isfinite(like)):
        raise CorateError(f"like must be a number, not {shown(like)}.")


@contextmanager
def memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise CorateError("There is not enough memory to read this. Use a part of it, or a larger machine.") from None


def _locate_table(source: Any, options: Options) -> Found:
    if hasattr(source, "tocsr"):
        raise CorateError(
            "A sparse matrix has a row for each user and a column for each item; it has no named columns."
        )
    table, companion = locate(source, options)
    if not table.sample:
        raise CorateError(f"{table.name} is empty.")
    if table.odd_shape and not (options.layout or options.columns):
        raise CorateError(f"{table.name} is not a plain table. {table.odd_shape}")
    return Found(table, companion)


def _read_table(table: Table, options: Options, like: float | None, times: bool, items: ItemsFile | None) -> Ratings:
    if sheet := as_sheet(table, options):
        roles = {"user": 0, "item": 1} | ({} if options.kind == "events" else {"rating": 2})
        ratings = assemble(sheet, roles, replace(options, zero="rating", context=()), like, times=False)
        log.info(plain(f"Read {table.name} ({sheet.form}): {ratings}."))
        return ratings
    guessed = not (options.header or options.columns)
    if guessed and table.header_line and table.header and not any(map(names.roles_of, table.header)):
        table.notes.append(f"Took {table.place(table.header_line)} as the names of the columns; --header no overrides.")
    elif guessed and table.textual and table.header is None and _starts_by_counting(table):
        table.notes.append("Took the first row, 0, 1, 2, as data; if it numbers the columns, give --header yes.")
    roles = choose_columns(table, options, items)
    ratings = assemble(table, roles, options, like, times)
    if ratings.catalog is None:
        roles.pop("title", None)
    if table.form != "Polars" or set(table.names) != set(roles):  # a frame with just our own names needs no explaining
        context = [column.name for column in ratings.facts.columns]
        log.info(plain(f"Read {table.name} ({_understood(table, roles, context)}): {ratings}."))
    return ratings


def choose_columns(table: Table, options: Options, items: ItemsFile | None) -> dict[str, int]:
    """Find each role's column. --columns title is about the items file if there is one, and else about this table."""
    if options.title and items is None:
        try:
            given_column(table, "title", options.title)
        except CorateError as error:
            raise CorateError(f"{error} If the titles are in another file, give it with --items.") from None
        options = replace(options, columns=options.columns | {"title": options.title})
    return find_columns(table, options, (*ROLES, "title"), items.possible_ids() if items else ())


def _starts_by_counting(table: Table) -> bool:
    """pandas heads columns that have no names with 0, 1, 2. Were that a rating, user 0 would likely have more."""
    first = [column.head(1).to_list() for column in table.sample]
    return first == [[str(at)] for at in range(max(len(first), 3))] and "0" not in table.sample[0][1:]


def _understood(table: Table, roles: dict[str, int], context: list[str]) -> str:
    used = ", ".join(f"{role}={table.label(at)}" for role, at in roles.items())
    used += f", context={'|'.join(map(shown, context))}" if context else ""
    taken = {*roles.values(), *(at for at, name in enumerate(table.names) if name in context)}
    unused = [at for at, column in enumerate(table.sample) if at not in taken and column.count()]
    ignored = f"; not used: {table.labels(unused)}" if unused else ""
    return f"{table.form}{', no header' if table.header is None else ''}; {used}{ignored}"


def read_catalog(
    source: Any,
    *,
    columns: Columns = None,
    encoding: str | None = None,
    known: Ids | None = None,
    facts: Iterable[str] = (),
) -> pl.DataFrame:
    """Read an items file as text columns: `item`, `title` if there is one, and the rest.

    Where several columns could hold its ids, the one that covers the `known` items is taken.
    A column that is named in `facts` is not taken for the titles.
    """
    frame, findings = catalog_of(open_items(source, Options.of(columns, encoding=encoding), facts), known)
    report(findings)
    return frame


def read_events(
    source: Any, *, events: str | Mapping[str, str] | None = None, fitted: Ratings | None = None
) -> pl.DataFrame:
    """Read histories as the rows of `Ratings.to_events`, without guests. `events` is as in `read`.

    Without times, each user's rows keep their order. A table that names no user is the history of one "visitor".
    Impressions are rows too, with a `list` and a `position`. The facts that `fitted` data knows are the `context`.
    A table of nothing but users and such facts gives rows with no item.
    """
    options = Options.of(events=events)
    with memory_errors():
        table = _locate_table(source, options).table
        options = replace(options, context=())
        if fitted is not None:
            context = known_context(table, fitted.facts)
            options = replace(options, context=context, unit=fitted.feedback.scale.unit)
            if context and len(table.names) == len(context) + 1 and not _names_items(table):
                return _without_items(users_of(table))
        if not options.context and (sheet := as_sheet(table, options)):
            table, roles, options = sheet, {"user": 0, "item": 1, "rating": 2}, replace(options, zero="rating")
        else:
            try:
                roles = find_columns(table, options)
            except NoUsers as error:
                roles = error.columns
        work = Assembly(table, roles, options)
        frame, _ = work.frame()
    report([f"{table.name}: {finding}" for finding in work.findings])
    return frame.drop("person").drop_nulls("user")


def _without_items(users: pl.DataFrame) -> pl.DataFrame:
    numbers = plain_integers(users["user"])
    rows = pl.DataFrame([users["user"] if numbers.has_nulls() else numbers, users.drop("user").to_struct("context")])
    return rows.with_columns(item=pl.lit(None, pl.String)).sort("user", maintain_order=True)


def _names_items(table: Table) -> bool:
    return any(names.match(name, "item") for name in table.names)


def read_pairs(
    source: Any, *, columns: Columns = None, encoding: str | None = None, numbers: Iterable[str] = ()
) -> pl.DataFrame:
    """Read the columns `user` and `item`, in their order and with their repeats.

    The first of the columns named in `numbers` that the table has is read too.
    """
    options = Options.of(columns, encoding=encoding, blank_ids="error")
    table = locate(source, options).table
    if not table.sample:
        return pl.DataFrame(schema={"user": pl.String, "item": pl.String})
    sheet = None
    with suppress(CorateError):  # where either layout fits, pairs are long
        sheet = as_sheet(table, options) if table.header else None
    if sheet:
        table, roles = sheet, {"user": 0, "item": 1}
    else:
        roles = find_columns(table, options, ("user", "item"))
    with memory_errors():
        entries = collect(table, roles, options, of_log=False)
    report([f"{table.name}: {finding}" for finding in table.findings])
    pairs = pl.DataFrame({"user": entries.users.take(entries.log.users), "item": entries.items.take(entries.log.items)})
    others = {names.simplified(name): at for at, name in enumerate(table.names) if at not in roles.values()}
    name = next((each for each in numbers if each in others), None)
    if name is None or pairs.is_empty():
        return pairs
    return pairs.with_columns(_numbers_beside(table, roles, others[name], name))


def _numbers_beside(table: Table, roles: dict[str, int], column: int, name: str) -> pl.Series:
    """Return a number for each pair. The ids are read again, so that the same rows are skipped."""
    parts = []
    for whole in table.batches([roles["user"], roles["item"], column]):
        batch = whole.keep(whole.columns[0].is_not_null().to_numpy())
        parts.append(batch.columns[2].cast(pl.Float64, strict=False))
        if not (finite := parts[-1].is_finite().fill_null(False)).all():
            raise table.error(batch.line(finite.index_of(False) or 0), f"the {name} is not a number.")
    return pl.concat(parts).alias(name)


def read_ids(source: Any, encoding: str | None = None) -> pl.Series:
    """Read a list of items as text: an id or a title on each line, or a table with an item column."""
    return listed_ids(locate(source, Options.of(encoding=encoding), for_items=True).table)
