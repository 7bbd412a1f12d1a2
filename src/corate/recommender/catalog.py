"""Items as people name them: by id, by title, or by what the items file says of them."""

import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data.ids import as_ids, id_text, valid_text
from corate.data.ratings import Ratings
from corate.errors import CorateError, unknown
from corate.progress import log

Where = str | Iterable[str] | Mapping[str, Any]

_MOST_CANDIDATES = 8
_SHORT_LIST = 200
_YEAR = r"\s*\(\d{4}\)\s*$"
_ALIASES = r"\s*\([^()]*\)"
_TRAILING_ARTICLE = r"^(.*?), (the|a|an|le|la|les|il|el|der|die|das)(\s*\(.*|:.*)?$"


def as_list(values: Any) -> list[Any]:
    """Accept one value where several may be given."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def _spoken(titles: pl.Series) -> pl.Series:
    """Spell titles as people say them: "Matrix, The (1999)" becomes "the matrix (1999)"."""
    return titles.str.strip_chars().str.to_lowercase().str.replace(_TRAILING_ARTICLE, "${2} ${1}${3}")


class Catalog:
    """Finds items. A number past the rated items is one that only the items file knows."""

    def __init__(self, ratings: Ratings) -> None:
        self.ids, self.table = ratings.items, ratings.catalog
        self.titles = self.table["title"] if self.table is not None and "title" in self.table else None
        self._tags: dict[str, pl.DataFrame] = {}

    @cached_property
    def labels(self) -> pl.Series:
        """Each rated item's title, or else its id."""
        ids = self.ids.values.cast(pl.String)
        return ids if self.titles is None else self.titles[: len(ids)].fill_null(ids)

    @cached_property
    def _spellings(self) -> list[pl.Series]:
        """Ever looser forms of each title: whole, without its year, without any brackets, without its article."""
        assert self.titles is not None
        whole = _spoken(self.titles)
        bare = whole.str.replace_all(_ALIASES, "")
        return [whole, whole.str.replace(_YEAR, ""), bare, bare.str.replace("^(the|an?) ", "")]

    def search(self, text: str) -> Ints:
        """Return the items whose title, or else id, holds every word of `text`."""
        names = self.labels.str.to_lowercase() if self.titles is None else self._spellings[0]
        found = pl.Series(np.ones(len(names), bool))
        for word in _spoken(pl.Series([text])).item().split()[:32]:
            found &= names.str.contains(word, literal=True)
        return found.arg_true().to_numpy().astype(np.int32)

    def find(self, wanted: Any) -> int:
        """Return the number of an id or a title, or -1. An ambiguous title is an error."""
        number = self.ids.find(wanted)
        if number >= 0 or self.table is None:
            return number
        text = valid_text(id_text(wanted))
        found = (self.table["item"] == text).arg_true()
        if not len(found) and self.titles is not None and isinstance(wanted, str) and text:
            found = (self.titles == text).arg_true()
            # A bare number is an unknown id, not the start of a title.
            for spelling in [] if len(found) or text.isdecimal() else self._spellings:
                if len(found := (spelling == _spoken(pl.Series([text])).item()).arg_true()):
                    break
        if len(found) > 1:
            raise CorateError(f"{text!r} could be any of these; give its id:\n{self._listed(found.to_numpy())}")
        return found[0] if len(found) else -1

    def _listed(self, numbers: np.ndarray) -> str:
        assert self.table is not None
        lines = [
            f"  {item}  {title}" for item, title in self.table[numbers[:_MOST_CANDIDATES], ["item", "title"]].rows()
        ]
        return "\n".join(lines + [f"  and {len(numbers) - len(lines):,} more"] * (len(numbers) > len(lines)))

    def missing(self, wanted: Any) -> CorateError:
        """Explain why an item cannot be used, with the titles that may have been meant."""
        if self.find(wanted) >= 0:
            return CorateError(f"Nobody has rated {wanted!r}, so the model knows nothing of it.")
        if self.titles is None or not isinstance(wanted, str) or wanted.strip().isdecimal() or not wanted.strip():
            by_title = isinstance(wanted, str) and self.ids.values.dtype.is_integer() and not wanted.isdecimal()
            hint = " Titles need an items file (--items)." if by_title else self.ids.hint(wanted)
            return CorateError(f"Unknown item {wanted!r}.{hint}")
        text = valid_text(wanted)
        if not len(near := self.search(text)):
            from difflib import get_close_matches

            names = self._spellings[2].head(100_000).fill_null("").to_list()
            near = np.array([names.index(name) for name in get_close_matches(text.lower()[:200], names, cutoff=0.7)])
        hint = f" Did you mean one of these?\n{self._listed(near)}" if len(near) else ""
        return CorateError(f"Unknown item {wanted!r}.{hint}")

    def require(self, wanted: Any) -> int:
        """Return the number of an item that the model knows."""
        number = self.find(wanted)
        if not 0 <= number < len(self.ids):
            raise self.missing(wanted)
        return number

    def find_all(self, wanted: pl.Series) -> Ints:
        """Return the numbers of many ids or whole titles, with -1 for those that the model does not know."""
        numbers = self.ids.find_all(wanted)
        if self.titles is not None and wanted.dtype == pl.String and (lost := np.flatnonzero(numbers < 0)).size:
            names = wanted[lost].str.strip_chars()
            known = (
                self.titles[: len(self.ids)].to_frame().with_row_index().filter(pl.col("title").is_in(names.implode()))
            )
            for title in known.filter(pl.col("title").is_duplicated())["title"].head(1):
                self.find(title)
            numbers[lost] = names.replace_strict(known["title"], known["index"].cast(pl.Int32), default=-1).to_numpy()
        return numbers

    def find_listed(self, wanted: Any, purpose: str) -> Ints:
        """Return the numbers of ids or titles, with -1 for those that the model does not know, and warn of typos."""
        if not isinstance(wanted, pl.Series | np.ndarray):
            wanted = as_list(wanted)
            if len(wanted) <= _SHORT_LIST and -1 not in (known := [self.ids.find(one) for one in wanted]):
                return np.array(known, np.int32)  # for a few ids, making a series would be most of the work
            wanted = pl.Series([valid_text(id_text(one)) for one in wanted], dtype=pl.String)
        wanted = as_ids(pl.Series(wanted))
        numbers = self.find_all(wanted)
        for place in np.flatnonzero(numbers < 0)[: 100 if self.titles is not None else 0].tolist():
            numbers[place] = self.find(wanted[place])
        if (lost := np.flatnonzero(numbers < 0)).size and log.isEnabledFor(logging.WARNING):  # a hint is costly
            log.warning("Ignored %s of %s. %s", f"{len(lost):,}", purpose, self.missing(wanted[int(lost[0])]))
        numbers[numbers >= len(self.ids)] = -1
        return numbers

    def _listed_items(self, wanted: Any, purpose: str) -> Ints:
        numbers = self.find_listed(wanted, purpose)
        return numbers[numbers >= 0]

    def tags(self, column: str) -> pl.DataFrame:
        """Return (number, tag, key) for each value of a column; a cell such as "Action|Comedy" has several."""
        if self.table is None:
            raise CorateError("Filtering by a column needs an items file (--items).")
        names = {name.lower(): name for name in self.table.columns}
        if column not in self.table and column.lower() not in names:
            raise unknown("item column", column, self.table.columns)
        column = column if column in self.table else names[column.lower()]
        if column not in self._tags:
            cells = self.table[column][: len(self.ids)]
            parts = cells.str.replace_all("[,;]", "|").str.split("|")
            # Spaces separate tags only where few words recur in many combinations.
            words = cells.str.split(" ")
            if not cells.str.contains("[|,;]").any() and 2 * words.explode().n_unique() < cells.n_unique():
                parts = words
            tags = parts.to_frame("tag").with_row_index("number").explode("tag")
            tags = tags.with_columns(pl.col("tag").str.strip_chars()).filter(pl.col("tag") != "")
            self._tags[column] = tags.with_columns(key=pl.col("tag").str.to_lowercase())
        return self._tags[column]

    def _matching(self, column: str, values: list[Any]) -> Mask:
        tags, mask = self.tags(column), np.zeros(len(self.ids), bool)
        assert self.table is not None
        cells = next(each for each in self.table if each.name.lower() == column.lower())[: len(mask)]
        for value in map(id_text, values):
            key = valid_text(value).lower()
            numbers = tags["number"].filter(tags["key"] == key)
            numbers = numbers if len(numbers) else (cells.str.to_lowercase() == key).arg_true()
            if not len(numbers):
                raise unknown(f"value of {column}", value, tags["tag"].unique().sort().head(10_000))
            mask[numbers.to_numpy()] = True
        return mask

    def allowed(self, exclude: Any, only: Any, where: Where | None) -> Mask | None:
        """Return the items that pass every filter, or None if there is no filter."""
        exclude, conditions = as_list(exclude), _conditions(where)
        if not exclude and only is None and not conditions:
            return None
        mask = np.full(len(self.ids), only is None)
        if only is not None:
            mask[self._listed_items(only, "the allow list")] = True
        if exclude:
            mask[self._listed_items(exclude, "the exclusions")] = False
        for column, values in conditions:
            mask &= self._matching(column, values)
        return mask


def _conditions(where: Where | None) -> list[tuple[str, list[Any]]]:
    if isinstance(where, Mapping):
        return [(str(column), as_list(values)) for column, values in where.items()]
    conditions = []
    for condition in as_list(where):
        column, equals, value = str(condition).partition("=")
        if not equals:
            raise CorateError(f"Write a filter as COLUMN=VALUE, such as genres=Comedy, not {condition!r}.")
        conditions.append((column.strip(), [value]))
    return conditions
