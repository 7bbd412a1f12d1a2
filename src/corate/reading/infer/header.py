"""Where a table starts among the first rows of a file, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Collection

from corate.reading.infer import names

Row = list[str]
HEADER_WITHIN = 30  # rows
_LOOKED_AT = 100  # rows or columns


def _is_value(cell: str) -> bool:
    return names.is_number(cell) or names.is_date(cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def names_columns(row: Row, given: Collection[str] = ()) -> bool:
    """Say whether a row has two of the usual names, or all the names that the user gave."""
    if given and set(map(names.simplified, given)) <= set(map(names.simplified, row)):
        return True
    usual_names = set(filter(names.is_known, row[:_LOOKED_AT]))
    starts_with_a_value = any(map(_is_value, row[:2]))
    return len(usual_names) > 1 and not starts_with_a_value


def _could_be_above(note: Row, header: Row) -> bool:
    """A title or a note is narrower than the table; above sure names, it may also be more names, or a key and value."""
    if _filled(note) < _filled(header):
        return True
    roles = set().union(*map(names.roles_of, header[:_LOOKED_AT]))
    is_key_and_value = _filled(note) == 2
    is_more_names = not any(map(_is_value, note))
    return {"user", "item"} <= roles and (is_key_and_value or is_more_names)


def _differs_from_data(first: Row, rest: list[Row]) -> bool:
    """Say whether a row without two usual names is a header all the same."""
    columns = [[row[at] for row in rest if at < len(row) and row[at]] for at in range(min(len(first), _LOOKED_AT))]
    pairs = list(zip(first, columns, strict=False))
    if any(cell in column for cell, column in pairs[:2]) and first not in rest:
        return False  # what comes again in its column is an id
    if any(map(_is_value, first)):  # only a sheet's header has numbers in it
        return bool(rest and names.roles_of(first[0], 0) & {"user", "item"})
    if any(map(names.is_known, first[:_LOOKED_AT])) or {"u", "i"} <= {cell.lower() for cell in first}:
        return True
    above_values = [cell for cell, column in pairs if 2 * sum(map(_is_value, column)) > len(column)]
    return any(cell.lower() not in names.MISSING for cell in above_values)


def odd_shape(above: list[Row], header: Row | None, rows: list[Row]) -> str:
    """Return the cause and the cure if the rows' lengths show that they are not a plain table."""
    lengths = Counter(map(len, rows))
    if headings := [row[0] for row in above + rows if len(row) == 1 and re.fullmatch(r"\d+:", row[0])]:
        return (
            f"The rows stand in blocks under lines such as {headings[0]!r}, as in the Netflix Prize files. Rewrite them"
            " with that id on every row, under a header such as item,user,rating,time."
        )
    if header and set(lengths) == {len(header) + 1} and len({row[0] for row in rows}) == len(rows) > 1:
        return (
            "The header has one field fewer than the rows, as when R's write.table adds row names."
            " Put a name such as row at the start of the header, or write the file with row.names=FALSE."
        )
    if len(rows) < 4 or 2 * max(lengths.values()) > len(rows) or (header and names_columns(header)):
        return ""
    top = rows[:_LOOKED_AT]
    if not all(all(row[:-1]) for row in top):
        return ""  # a sheet has gaps, and a basket has none
    if all(_is_value(row[-1]) for row in top) and not all(_is_value(cell) for row in top for cell in row[:_LOOKED_AT]):
        return ""  # titles that hold the separator, each followed by its rating
    return (
        f"The lines have from {min(lengths)} to {max(lengths)} fields, as with one basket a line, or an adjacency list"
        " that has a user and then all their items. Rewrite them with a line for each item, under the header"
        " basket,item or user,item."
    )


def find_start(rows: list[Row], given: Collection[str], header: str | None) -> tuple[int, bool]:
    """Return the table's first row among `rows`, which are not empty, and whether it is a header."""
    usual = Counter(map(_filled, rows)).most_common(1)[0][0]
    top = rows[:HEADER_WITHIN]
    for at, row in enumerate(top if header != "no" else []):
        wide_enough = 2 * _filled(row) > usual
        if wide_enough and names_columns(row, given) and all(_could_be_above(note, row) for note in rows[:at]):
            return at, True
    start = next((at for at, row in enumerate(top) if _filled(row) > 1), 0)
    if start == 1 and len(rows[0]) == len(rows[1]) == 2 and not names.is_known(rows[1][0]):
        start = 0  # not a title, but a pair that lacks an id
    if header:
        return start, header == "yes"
    return start, _differs_from_data(rows[start], rows[start + 1 : start + _LOOKED_AT])
