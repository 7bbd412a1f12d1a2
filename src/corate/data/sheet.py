"""A wide sheet, with a row for each user and a column for each item, read as the long table that it stands for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.data import names
from corate.data.cells import is_missing, marker_value, read_values
from corate.data.ids import as_ids, plain_integers
from corate.data.options import Options
from corate.data.table import Batch, Table, counted
from corate.errors import CorateError

_LOOKED_AT = 200  # columns
_SMALL = 10  # the top of the usual rating scales


class _Cells(NamedTuple):
    """A sample as numbers, rows × columns."""

    numbers: np.ndarray  # NaN where a cell is blank or text
    text: np.ndarray
    words: int  # different texts outside the first column


def _cells(sample: list[pl.Series], options: Options) -> _Cells:
    texts = pl.concat([column.cast(pl.String) for column in sample]).str.strip_chars()
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    missing = is_missing(texts, options) | (numbers == (marker_value(options) or np.inf)).fill_null(False)
    text = numbers.is_null() & ~missing
    words = texts.filter(text & (pl.int_range(len(texts), eager=True) >= len(sample[0]))).n_unique()
    shape = (len(sample), -1)
    return _Cells(numbers.set(missing, None).to_numpy().reshape(shape).T, text.to_numpy().reshape(shape).T, words)


def _named_long(header: list[str]) -> bool:
    """Say whether the names are those of a long table. In a large sheet, a film may be called Time."""
    roles = [
        names.roles_of(name, 2)
        - ({"user", "item"} if names.match(name, "user") is None and name.lower() == "title" else set())
        for name in header[:_LOOKED_AT]
    ]
    others = set().union(*roles[1:])
    ids = bool(others & {"user", "item"}) and {"user", "item"} <= others | roles[0]
    return ids or (len(header) <= 5 and bool(others - {"time"})) or (len(header) <= 4 and "time" in others)


def _first_row_names_items(table: Table, cells: _Cells) -> bool:
    """Say whether a first row that has numbers in it, and so was not taken as a header, is one."""
    first, rest = cells.numbers[0, 1:], cells.numbers[1:, 1:]
    filled = cells.text[0, 1:] | ~np.isnan(first)
    given = first[~np.isnan(first)]
    if (
        len(cells.numbers) < 2
        or not filled[:-1].all()
        or len(set(given)) < len(given)
        or cells.text[1:, 1:].all(axis=0).any()
    ):
        return False
    corner = table.sample[0][0]
    beyond = len(given) > 0 and given.min() > np.fmax.reduce(rest, axis=None) and len(given) > 1
    counts_up = len(given) > 2 and bool((np.diff(given) == 1).all()) and given[0] in (0, 1)
    return corner is None or 2 * cells.text[0, 1:].sum() >= len(first) or bool(beyond) or counts_up


def as_sheet(table: Table, options: Options) -> "Sheet | None":
    """Return the table as a sheet if it is one, None if it is long, and stop if it could be either."""
    forced = options.layout in ("wide", "wide-items")
    if options.layout == "long" or (options.columns and not forced):
        return None
    header = table.header
    if header and not forced and _named_long(header):
        return None
    filled = [at for at, column in enumerate(table.sample) if column.count() or (header and header[at])]
    sample = [table.sample[at] for at in filled[:_LOOKED_AT]]
    scalar = all(
        c.dtype.is_numeric() or c.dtype in (pl.String, pl.Null, pl.Boolean, pl.Categorical, pl.Enum) for c in sample
    )
    if len(sample) < (2 if forced else 3) or not len(sample[0]) or not scalar:
        if forced:
            raise CorateError(f"{table.name} is not a sheet: that needs a column of ids, then columns of numbers.")
        return None
    cells = _cells(sample, options)
    own_header = header is None and options.header != "no" and table.textual and _first_row_names_items(table, cells)
    if own_header:
        sample = [column[1:] for column in sample]
        cells = _cells(sample, options)
    named = own_header or (header is not None and header != list(map(str, range(len(header)))))
    corner = (table.sample[filled[0]][0] if own_header else header[filled[0]] if header and named else None) or ""
    first, body = cells.numbers[:, 0], cells.numbers[:, 1:]
    distinct = sample[0].drop_nulls().n_unique() == len(first)
    top = np.fmax.reduce(np.abs(body), axis=None)
    # Without a column of ids, the first column looks like the others.
    like_the_rest = not cells.text[:, 0].any() and not np.fmax.reduce(np.abs(first)) > max(top, _SMALL)
    marked = named and (not corner or bool(names.roles_of(corner)) or names.numbers_rows(corner))
    labelled = marked or not like_the_rest or (distinct and bool((np.diff(first) == 1).all()) and len(first) > 2)
    if not forced and not _looks_wide(table, cells, named, labelled, distinct, marked and not corner):
        return None
    by_item = options.layout == "wide-items" or (options.layout is None and names.roles_of(corner, 2) == {"item"})
    columns = list(range(filled[0], len(table.sample)))
    return Sheet(table, options, columns, own_header, labelled, by_item)


def _looks_wide(table: Table, cells: _Cells, named: bool, labelled: bool, distinct: bool, blank_corner: bool) -> bool:
    """Weigh the second column above all: in a long table it holds item ids, which have no gaps and no scale."""
    body, text = cells.numbers[:, 1:], cells.text[:, 1:]
    blank = np.isnan(body) & ~text
    wholly_text = text.any(axis=0) & np.isnan(body).all(axis=0)
    if (
        np.isnan(body).all()
        or cells.words > 2
        or (wholly_text[0] and not (text[:, 1:].any() and text.mean() < 0.9 and cells.words == 1))
    ):
        return False
    width, top = body.shape[1], np.fmax.reduce(np.abs(body), axis=0)
    small = not (top > _SMALL).any() or (width > 3 and not (top > 100).any())
    unrated = blank | (body == 0) | text
    gappy = unrated[:, 0].mean() >= 0.2 and unrated[:, 1:].mean() >= 0.1
    fractional = bool((body[:, 0] % 1 > 0).any())
    sparse = width > 3 and unrated.mean() >= 0.3 and unrated[:, 0].any()
    if named and labelled and distinct:
        if (
            fractional
            or sparse
            or (width > 2 and (small or gappy))
            or (blank[:, 0].any() and (gappy or small))
            or (small and blank_corner)
        ):
            return True
        plausible = small or (width > 3 and np.nanmax(top) <= 20 * np.nanmin(top))
    elif (fractional and small) or (width > 3 and (small or sparse)) or (width > 2 and gappy and blank[:, 0].any()):
        return True
    else:
        plausible = small and width > 2 and (gappy or (distinct and len(body) > 2 and labelled))
        plausible |= named and small and not labelled and gappy
    if plausible:
        raise CorateError(
            f"{table.name} could have a row for each rating, or a row for each user and a column for each item."
            " Say which with --layout long or --layout wide."
        )
    return False


class Sheet(Table):
    """Yields user, item and rating for each cell that holds a rating."""

    def __init__(
        self, table: Table, options: Options, columns: list[int], own_header: bool, labelled: bool, by_item: bool
    ) -> None:
        super().__init__(table.name)
        self._table, self._options, self._columns = table, options, columns
        self._own_header, self._labelled, self._by_item = own_header, labelled, by_item
        self.unit, self.textual, self.header = table.unit, table.textual, ["user", "item", ""]
        self.sample = [pl.Series(dtype=pl.Null)] * 3
        header = [table.sample[at][0] if own_header else table.header[at] if table.header else None for at in columns]
        titles = pl.Series([name or None for name in header[labelled:]], dtype=pl.String)
        if not own_header and table.header is None:
            titles = pl.Series(np.arange(len(titles)))
        elif plain_integers(titles).null_count() == titles.null_count():
            titles = plain_integers(titles)
        self._titles = titles
        self._zero_is_unrated = options.zero == "unrated" or (options.zero is None and options.missing in (None, "0"))

    @property
    def form(self) -> str:  # type: ignore[override]
        rows, columns = ("item", "user") if self._by_item else ("user", "item")
        numbered = "" if self._labelled or self._table.row_ids is not None else ", numbered from 0,"
        return f"{self._table.form}; a sheet with a row for each {rows}{numbered} and a column for each {columns}"

    def _read(self, wanted: list[int], types: dict[int, pl.DataType]) -> Iterator[Batch]:
        rows_before, zeros, zero_line = 0, 0, 0
        for number, batch in enumerate(self._table.batches(self._columns)):
            if self._own_header and not number:
                batch = batch.keep(np.arange(len(batch.columns[0])) > 0)
            height = len(batch.columns[0])
            lines = np.arange(height) + batch.lines if isinstance(batch.lines, int) else batch.lines
            if self._labelled:
                labels = batch.columns[0]
            elif self._table.row_ids is not None:
                labels = as_ids(self._table.row_ids).gather(lines - 1)
            else:
                labels = pl.Series(np.arange(height) + rows_before if self.textual else lines - 1)
            rows_before += height
            cells = batch.columns[self._labelled :]
            common = pl.Float32 if all(c.dtype.is_numeric() or c.dtype == pl.Boolean for c in cells) else pl.String
            stacked = pl.concat([column.cast(common) for column in cells], rechunk=True)
            filled = stacked.is_not_null().arg_true().to_numpy()
            filled = filled[np.argsort(filled % max(height, 1), kind="stable")]
            column, row = np.divmod(filled, max(height, 1))
            values = read_values(self, Batch([], lines[row]), stacked.gather(filled), self._options)
            rated = ~np.isnan(values)
            if self._zero_is_unrated and (zero := values == 0).any():
                zeros, zero_line = zeros + int(zero.sum()), zero_line or int(lines[row[zero.argmax()]])
                rated &= ~zero
            titles = self._titles.gather(column[rated])
            if titles.has_nulls():
                at = titles.is_null().arg_max() or 0
                unnamed = self._columns[self._labelled + int(column[rated][at])] + 1
                raise self.error(int(lines[row[rated][at]]), f"column {unnamed} has a rating, and no name above it.")
            ids = [labels.gather(row[rated]), titles]
            triple = [*(ids[::-1] if self._by_item else ids), pl.Series(values[rated])]
            yield Batch([triple[at] for at in wanted], lines[row[rated]])
        self.notes = self._table.findings
        if zeros:
            where = self.first(zero_line, zeros)
            self.notes.append(
                f"0 is taken as not rated in {counted(zeros, 'cell')} ({where}); --zero rating overrides."
            )
