"""Tell a wide sheet, with a column for each item, from a long table with a row for each rating."""

from collections import Counter
from typing import Literal

import numpy as np
import polars as pl

from corate.errors import CorateError
from corate.reading.infer import names
from corate.reading.infer.choice import given_column, wide_flags
from corate.reading.infer.evidence import USUAL_TOP
from corate.reading.options import Options
from corate.reading.parse.numbers import is_missing, marker_value
from corate.reading.table import TEXT_TYPES, Table
from corate.reading.wide.sheet import Sheet

_LOOKED_AT = 200  # columns
_HIGHEST_TOP = 100  # of a rating scale


class _Cells:
    """A sample's first column, and the rest of it as rows × columns."""

    def __init__(self, sample: list[pl.Series], options: Options) -> None:
        texts = pl.concat([column.cast(pl.String) for column in sample]).str.strip_chars()
        numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
        missing = is_missing(texts, options) | numbers.eq_missing(marker_value(options) or np.inf)
        is_word = numbers.is_null() & ~missing
        height = len(sample[0])
        grid = numbers.set(missing, None).to_numpy().reshape(-1, height).T
        words = is_word.to_numpy().reshape(-1, height).T
        self.first, self.first_has_words = grid[:, 0], bool(words[:, 0].any())
        self.first_is_distinct = sample[0].drop_nulls().n_unique() == sample[0].count()
        self.numbers, self.words = grid[:, 1:], words[:, 1:]  # a blank or a word is NaN
        self.tops = np.fmax.reduce(np.abs(self.numbers), axis=0)
        # Words that stand among numbers are typing slips or a marker. A column of other words holds no ratings.
        spelled = texts[height:].to_numpy().reshape(-1, height).T
        self._spelled = spelled
        self.slips = set(spelled[self.words & ~np.isnan(self.tops)])
        self.is_text = np.array([bool(set(spelled[rows, at]) - self.slips) for at, rows in enumerate(self.words.T)])

    def leading_text(self, may_be_ticks: bool) -> list[int]:
        """Return the columns of words alone, counted from the first, that stand between it and the ratings.

        Ticks are words too, but they are one letter or sign, or else other columns have them as well.
        """
        words = [[word.lower() for word in self._spelled[rows, at]] for at, rows in enumerate(self.words.T)]
        columns_with = Counter(word for column in words for word in set(column))
        for at, column in enumerate(words):
            one_sign = len(set(column)) == 1 and len(column[0]) == 1
            shared = 2 * sum(columns_with[word] > 1 for word in column) > len(column)
            yes_or_no = column and set(column) <= set(names.YES_OR_NO)
            if not np.isnan(self.tops[at]) or yes_or_no or (may_be_ticks and (one_sign or shared)):
                return [before + 1 for before in range(at) if words[before]]
        return []

    def first_row_is_header(self) -> bool:
        """A header with numbers in it has distinct names that are words, count up, or lie above the ratings."""
        top, words = self.numbers[0], self.words[0]
        numbers = top[~np.isnan(top)]
        if len(self.numbers) < 2 or (np.isnan(top) & ~words)[:-1].any() or len(set(numbers)) < len(numbers):
            return False
        above = len(numbers) > 1 and numbers.min() > np.fmax.reduce(self.numbers[1:], axis=None)
        counts_up = len(numbers) > 2 and numbers[0] in (0, 1) and (numbers[1:] == numbers[:-1] + 1).all()
        return bool(above or counts_up or 2 * words.sum() >= len(top))

    def first_counts_the_rest(self) -> bool:
        """Say whether each row starts with its number of ratings. The other cells are blank, or hold one marker."""
        height, width = self.numbers.shape
        if height < 5 or width < 5 or len(set(self.first)) < 2 or np.isnan(self.numbers).all():
            return False
        rated = ~np.isnan(self.numbers)
        markers = (np.nan, 0, np.nanmax(self.numbers), np.nanmin(self.numbers))
        return any(((rated & (self.numbers != marker)).sum(axis=1) == self.first).all() for marker in markers)

    def first_is_unlike_the_rest(self) -> bool:
        counts_up = len(self.first) > 2 and (self.first[1:] == self.first[:-1] + 1).all()
        larger = np.fmax.reduce(np.abs(self.first)) > np.fmax.reduce([*self.tops, USUAL_TOP])
        return bool(self.first_has_words or counts_up or larger)


def _layout_of(cells: _Cells, has_header: bool, has_ids: bool, blank_corner: bool) -> Literal["wide", "long", "either"]:
    """The second column says most. In a long table it holds item ids, which have no gaps, fractions or scale."""
    numbers, words = cells.numbers[:, ~cells.is_text], cells.words[:, ~cells.is_text]
    height, width = numbers.shape
    if cells.is_text[0] or width < 2 or len(cells.slips) > 2 or np.isnan(numbers).all():
        return "long"
    second = numbers[:, 0]
    blank = np.isnan(numbers) & ~words
    unrated = np.isnan(numbers) | (numbers == 0)
    highest, lowest_top = np.nanmax(cells.tops), np.nanmin(cells.tops)
    on_scale = highest <= (_HIGHEST_TOP if width > 3 else USUAL_TOP)
    has_gaps = unrated[:, 0].mean() >= 0.2 and unrated[:, 1:].mean() >= 0.1
    has_blanks = blank[:, 0].any() and (has_gaps or on_scale)
    if on_scale and ((second > np.floor(second)).any() or width > 20):
        return "wide"

    one_row_each = has_ids and cells.first_is_distinct
    if has_header and one_row_each:
        is_sparse = width > 20 and unrated.mean() > 0.3
        if has_blanks or is_sparse or (on_scale and blank_corner):
            return "wide"
        if width > 2 and (on_scale or has_gaps):
            return "wide"
        are_alike = highest <= (20 if width > 3 else 3) * lowest_top
        return "either" if on_scale or are_alike else "long"

    if has_gaps and (width > 3 or (width > 2 and has_blanks)):
        return "wide"
    if not on_scale:
        return "long"
    if width == 2:
        return "either" if has_gaps and has_header and not has_ids else "long"
    return "either" if width > 3 or has_gaps or (one_row_each and height > 2) else "long"


def _named_as_long(header: list[str]) -> bool:
    """One usual name settles a narrow table. A large sheet may well have a film called Time, so it takes two ids."""
    first, *others = [names.roles_of(name, 2) for name in header[:_LOOKED_AT]]
    later: set[str] = set().union(*others)
    both_ids = {"user", "item"} <= later | first and bool(later & {"user", "item"})
    if both_ids:
        return True
    telling = later if len(header) <= 3 else later - {"time"}
    return len(header) <= 5 and bool(telling)


def _given_ids(table: Table, options: Options) -> int | None:
    """Return the column that --columns names as a sheet's ids. It can name nothing else there."""
    if not options.columns:
        return None
    roles = ["item"] if options.layout == "wide-items" else ["user", "item"]
    (role, given), *others = options.columns.items()
    if others or role not in roles:
        takes = " or ".join(f"{each}=NAME" for each in roles)
        raise CorateError(f"With --layout {options.layout}, --columns names only the column of ids: {takes}.")
    return given_column(table, role, given)


def _sample_without_totals(table: Table, filled: list[int]) -> list[pl.Series]:
    sample = [table.sample[at] for at in filled[:_LOOKED_AT]]
    if len(sample) > 3 and table.header and table.header[filled[-1]].lower() in names.TOTALS:
        sample.pop()
    if sample and sample[0].dtype == pl.String:
        is_total = sample[0].str.to_lowercase().is_in(names.TOTALS).fill_null(False)
        if is_total.any():
            sample = [column.filter(~is_total) for column in sample]
    return sample


def _has_a_sheets_shape(sample: list[pl.Series], forced: bool) -> bool:
    types = (*TEXT_TYPES, pl.Null, pl.Boolean, *((pl.Date, pl.Datetime) if forced else ()))
    are_simple = all(each.dtype.is_numeric() or each.dtype in types for each in sample)
    return are_simple and len(sample) >= (2 if forced else 3) and len(sample[0]) > 0


def _starts_with_header(table: Table, options: Options, first_column: pl.Series, cells: _Cells) -> bool:
    """A sheet's header may be numbers, and so have been taken for a row."""
    corner, *ids = first_column
    if table.header is not None or not table.textual or options.header is not None or not ids or corner in ids:
        return False
    return corner is None or cells.first_row_is_header()


def _has_a_row_for_each_item(options: Options, corner: str | None, titles: list[str]) -> bool:
    of_rows = set(options.columns) or names.roles_of(corner or "", 2)
    if options.layout == "wide-items" or of_rows == {"item"}:
        return True
    return options.layout != "wide" and not of_rows and bool(titles) and all(map(names.stands_for_a_user, titles))


def as_sheet(table: Table, options: Options) -> Sheet | None:
    """Return the table as a sheet if it is one, None if it is long, and stop if it could be either."""
    header = table.header
    forced = options.layout in ("wide", "wide-items")
    if not forced and (options.layout or options.columns or (header and _named_as_long(header))):
        return None
    filled = [at for at, column in enumerate(table.sample) if column.count() or (header and header[at])]
    given = _given_ids(table, options)
    if given is not None:
        filled = [given, *(at for at in filled if at > given)]
    sample = _sample_without_totals(table, filled)
    if not _has_a_sheets_shape(sample, forced):
        if forced:
            raise CorateError(f"{table.name} is not a sheet: that needs a column of ids, then columns of numbers.")
        return None

    cells = _Cells(sample, options)
    starts_with_header = _starts_with_header(table, options, sample[0], cells)
    if starts_with_header:
        header = [column[0] or "" for column in table.sample]
        cells = _Cells([column[1:] for column in sample], options)
    if header is None and given is None and cells.first_counts_the_rest():
        table.notes.append("Column 1 counts each row's ratings, so it is left out and the rows are numbered.")
        rest = list(range(filled[1], len(table.sample)))
        return Sheet(table, options, None, rest, labelled=False, by_item=options.layout == "wide-items")

    corner = header[filled[0]] if header and (starts_with_header or table.names) else None
    corner_names_ids = corner is not None and bool(names.numbers_rows(corner) or names.roles_of(corner))
    has_ids = given is not None or corner_names_ids or cells.first_is_unlike_the_rest()
    if not forced:
        layout = _layout_of(cells, has_header=corner is not None, has_ids=has_ids, blank_corner=corner == "")
        if layout == "long":
            return None
        # The last of four may be the time of a rating, or a film called Time.
        if layout == "either" or (header and len(header) == 4 and names.roles_of(header[3], 2)):
            layouts = "a row for each rating, or a row for each user and a column for each item"
            raise CorateError(f"{table.name} could have {layouts}. Say which with --layout long or --layout wide.")

    titles = [header[at] for at in filled[1:_LOOKED_AT]] if header else []
    by_item = _has_a_row_for_each_item(options, corner, titles)
    may_be_ticks = given is None or options.kind == "events"
    texts = [filled[at] for at in cells.leading_text(may_be_ticks)] if forced else []
    if texts and given is None:
        problem = f"In {table.name}, the ids could be in any of {table.labels([filled[0], *texts])}"
        raise CorateError(f"{problem}. Say which, as in {wide_flags(table, by_item)}.")
    used = [at for at in range(filled[0], len(table.sample)) if at not in texts]
    return Sheet(table, options, header, used, has_ids, by_item)
