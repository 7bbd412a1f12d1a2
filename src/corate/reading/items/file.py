"""Files about items: their titles and facts, and lists of them."""

from collections.abc import Iterable

import polars as pl

from corate.data.ids import Ids, as_ids, plain_integers
from corate.data.stock import AVAILABLE, is_about_stock
from corate.errors import CorateError
from corate.output import unescape_formulas
from corate.reading.formats import movielens
from corate.reading.formats.delimited import Delimited
from corate.reading.infer import names
from corate.reading.infer.choice import given_column
from corate.reading.infer.evidence import columns_of
from corate.reading.options import Options
from corate.reading.table import Lines, Table
from corate.wording import counted, shown

_AS_TITLE = (4,)
_LIST_MEMBER = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""
_SPELLED_LIST = r"""(?s)^\[\s*(["'].*["']|[-+.,\deE\s]*)\s*\]$"""


def _as_text(column: pl.Series, escaped: bool) -> pl.Series:
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join("|")
    texts = as_ids(column).cast(pl.String).replace("", None)
    return unescape_formulas(texts) if escaped else texts


def _without_brackets(texts: pl.Series) -> pl.Series:
    """Spell a column of lists such as ["a", "b"] or [0.1 0.2] as a|b and 0.1|0.2."""
    first = texts.drop_nulls().head(100)
    if 2 * first.str.contains(_SPELLED_LIST).sum() <= len(first):
        return texts
    members = texts.str.extract_all(_LIST_MEMBER).list.eval(pl.element().str.replace(r"""(?s)^["'](.*)["']$""", "$1"))
    return members.list.join("|").replace("", None).zip_with(texts.str.contains(_SPELLED_LIST).fill_null(False), texts)


def _id_doubt(name: str, ratings_name: str = "") -> tuple[int, ...] | None:
    """Rank a name as the ids': as in the ratings; else as an item's id, as any id, or as a title."""
    found = names.match(name, "item")
    if names.simplified(name) == names.simplified(ratings_name) != "":
        return (0,)
    if found and found.qualified:  # parent_product_id is another item's
        found = None
    if found and found.is_id and names.title_rank(name) is None:
        return (1 if found.ending < names.BARE else 3, found.rank, found.ending)
    if names.simplified(name) in ("id", "编号"):
        return (2,)
    return _AS_TITLE if found else None


def _item_column(header: list[str], ratings_name: str = "") -> int | None:
    ranked = [(rank, at) for at, name in enumerate(header) if (rank := _id_doubt(name, ratings_name))]
    if not ranked:
        return None
    rank, at = min(ranked)
    first_may_be_ids = at > 0 and header[0] and names.title_rank(header[0]) is None
    return None if rank == _AS_TITLE and first_may_be_ids else at


class ItemsFile:
    """An items file as text, before it is known which of its columns joins the ratings."""

    def __init__(self, table: Table, options: Options, facts: Iterable[str] = ()) -> None:
        """`facts` names columns that are known not to hold titles."""
        self._facts = set(map(str.casefold, facts))
        self.table, self._options, self._lines = table, options, Lines()
        parts = []
        for batch in table.batches(list(range(len(table.sample)))) if table.sample else ():
            self._lines.add(batch)
            parts.append(pl.DataFrame({str(at): _as_text(c, table.escaped) for at, c in enumerate(batch.columns)}))
        if not parts:
            raise CorateError(f"{table.name} has no items.")
        self._frame, self.findings = pl.concat(parts), table.findings
        self._header = table.header or [""] * self._frame.width
        self._filled = [at for at, column in enumerate(self._frame) if column.count()] or [0]
        self._usual = self._usual_id_column()

    def _usual_id_column(self) -> int:
        if self._options.id:
            return given_column(self.table, "id", self._options.id) or 0
        named = _item_column(self._header, self._options.columns.get("item", ""))
        return named if named is not None and named in self._filled else self._filled[0]

    def _id_columns(self) -> list[int]:
        """Return the columns that could hold the ids, the usual one first. Row numbers would join by chance."""

        def could(name: str) -> bool:
            return bool(_id_doubt(name)) or (names.is_serial(name) and not names.numbers_rows(name))

        others = [at for at in self._filled if at != self._usual and (could(self._header[at]) or not self.table.header)]
        distinct = [at for at in others if 2 * self._frame.to_series(at).n_unique() > self._frame.to_series(at).count()]
        return [self._usual] if self._options.id else [self._usual, *distinct]

    def possible_ids(self) -> list[pl.Series]:
        return [self._frame.to_series(at) for at in self._id_columns()]

    def _joining(self, items: Ids) -> int:
        """Keep to the usual column, unless another covers nearly all of the items and it covers far fewer."""

        def coverage(at: int) -> float:
            return float((items.find_all(self._frame.to_series(at).unique()) >= 0).sum()) / max(len(items), 1)

        if (usual := coverage(self._usual)) >= 0.6:
            return self._usual
        best = max(self._id_columns(), key=coverage)
        cover = coverage(best)
        is_far_better = cover >= 0.9 and usual <= 0.6 * cover
        is_the_only_one = usual == 0 and cover > 0
        if not (is_far_better or is_the_only_one):
            return self._usual
        passed = columns_of(self.table)[self._usual]
        self.findings.append(
            f"Took {self.table.label(best)} as the item id, since it covers {cover:.0%} of the items and"
            f" {passed.label} covers {usual:.0%}; --columns id={passed.as_typed} overrides."
        )
        return best

    def catalog(self, items: Ids | None) -> pl.DataFrame:
        """Return text columns `item`, `title` if there is one, and the rest. `items` are those to be described."""
        is_unnamed = self.table.header is None and not self._options.title
        frame = movielens.name_columns(self._frame) if is_unnamed else None
        if frame is None:
            frame = self._named(self._usual if items is None else self._joining(items))
        if self._options.available:
            frame = frame.drop(name for name in frame.columns if name.casefold() == AVAILABLE)
            frame = frame.with_columns(self._given_availability(self._options.available).alias(AVAILABLE))
        frame = _complete_variants(frame)
        blank, again = frame["item"].is_null(), frame["item"].is_not_null() & ~frame["item"].is_first_distinct()
        for rows, why in (
            (blank.arg_true(), "with no item id"),
            (again.arg_true(), "for an item that was already described"),
        ):
            if len(rows):
                where = self.table.first(self._lines.of(rows[0]), len(rows))
                where = where if (item := frame["item"][rows[0]]) is None else f"{shown(item)}, {where}"
                self.findings.append(f"Left out {counted(len(rows), 'row')} {why} ({where}).")
        if blank.all():
            raise CorateError(f"{self.table.name} has no item ids. Name their column with --columns id=NAME.")
        return frame.filter(~blank) if blank.any() else frame

    def _given_availability(self, given: str) -> pl.Series:
        """Return the column that --columns available names, where a blank and `none` mean that an item can be sold."""
        at = given_column(self.table, AVAILABLE, given)
        if at is None:
            return pl.repeat("true", len(self._frame), eager=True)
        return self._frame.to_series(at).fill_null("true")

    def _title_by_place(self, others: list[int]) -> int | None:
        """With no name for them, the titles are in the first column of words."""
        if not others or names.is_other_fact(self._header[others[0]] or "?x"):
            return None
        columns = columns_of(self.table)
        worded = [at for at in others if columns[at].numbers < 0.5]
        if not self.table.header:
            return (worded or others)[0]  # a year may come first
        first, name = others[0], self._header[others[0]]
        is_fact = name.casefold() in self._facts or is_about_stock(name)
        return first if first in worded and not is_fact and _could_be_titles(self._frame.to_series(first)) else None

    def _title_column(self, others: list[int]) -> int | None:
        if self._options.title:
            return given_column(self.table, "title", self._options.title)
        ranked = [(rank, at) for at in self._filled if (rank := names.title_rank(self._header[at])) is not None]
        return min(ranked)[1] if ranked else self._title_by_place(others)

    def _named(self, item: int) -> pl.DataFrame:
        frame, header = self._frame, self._header
        others = [at for at in self._filled if at != item]
        title = self._title_column(others)
        chosen = {"item": frame.to_series(item)}
        if title is not None:
            chosen["title"] = frame.to_series(title)
            # A title chosen by hand may be a category too, so it also keeps its own name.
            if not self._options.title or header[title] == "title":
                others = [at for at in others if at != title]
        for at in others:
            are_genres = not self.table.header and self._filled[1:] == [title, at]
            name = header[at] or ("genres" if are_genres else f"column{at + 1}")
            while name in chosen or name == "title":
                name += "_"
            chosen[name] = _without_brackets(frame.to_series(at))
        # A blank column stays, so that a filter on it does not break when its last value is cleared.
        for name, cells in zip(header, frame, strict=True):
            if name and not cells.count() and name.casefold() not in ("title", *map(str.casefold, chosen)):
                chosen[name] = cells
        return pl.DataFrame(chosen)


def _could_be_titles(texts: pl.Series) -> bool:
    """Titles differ, and are not lists of tags or numbers."""
    mostly_differ = texts.n_unique() > 0.8 * len(texts)
    n_lists = texts.str.contains(r"\||^\[").sum()
    return mostly_differ and 2 * n_lists < len(texts)


def _complete_variants(frame: pl.DataFrame) -> pl.DataFrame:
    """Where only the first row of each product has its title, give its other rows that and its other facts."""
    if "title" not in frame or not frame["title"].has_nulls():
        return frame
    rows = frame.filter(pl.col("item").is_not_null())
    titled = rows["title"].is_not_null()
    for product in rows.drop("item", "title"):
        if not product.has_nulls() and (product.is_first_distinct() == titled).all():
            shared = [each.name for each in rows.drop("item") if not (each.is_not_null() & ~titled).any()]
            return frame.with_columns(pl.col(shared).forward_fill().over(product.name))
    return frame


def _starts_with_numbers(table: Table) -> bool:
    """Tell lines such as `7,Heat` from titles such as `12 Monkeys` and `10,000 BC`."""
    if not isinstance(table, Delimited) or table.separator == " " or table.header or table.notes:
        return False
    ids, beside = table.sample[:2]
    return len(ids) > 1 and not plain_integers(ids).has_nulls() and not beside.str.contains(r"^000\b").any()


def listed_ids(table: Table) -> pl.Series:
    """Return a table's item column. Text with no such header has an id or a title on each line, commas and all."""
    named = None if table.header is None else _item_column(table.header)
    is_table = len(table.sample) > 1 and (named is not None or _starts_with_numbers(table))
    if isinstance(table, Delimited) and table.unit == "line" and not is_table:
        lines = table.whole_lines()
        has_header = _item_column([lines[0]]) is not None
        return unescape_formulas(lines[int(has_header) :]).alias("item")
    if not table.sample:
        return pl.Series("item", [], pl.String)
    parts = [_as_text(batch.columns[0], table.escaped) for batch in table.batches([named or 0])]
    return pl.concat(parts or [pl.Series(dtype=pl.String)]).drop_nulls().alias("item")
