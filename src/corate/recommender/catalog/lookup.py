"""Items as people name them: by id, by title, or by their product."""

import logging
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints, Mask
from corate.data.ids import as_ids, id_text, valid_text
from corate.data.items import Items
from corate.errors import CorateError
from corate.forks import polars_works
from corate.progress import log
from corate.recommender.catalog.search import Search
from corate.recommender.catalog.variants import Variants
from corate.recommender.request.checks import as_list

_MOST_CANDIDATES = 8


class Catalog:
    """Finds items. A number from `n_items` on is an item that cannot be listed."""

    def __init__(
        self, items: Items, n_items: int, model: str, search: Search | None, variants: Variants | None
    ) -> None:
        """`search` covers the catalogued items, since those that only later events name have no words."""
        self.items, self._n_items, self._model = items, n_items, model
        self._variants = variants
        self.has_titles = items.catalogued.titles is not None
        self.search = search or Search(items.catalogued)

    def _titled(self, wanted: Any) -> list[int]:
        """Return the items that have a title, in its strictest spelling that any has."""
        if not self.has_titles or not isinstance(wanted, str):
            return []
        text = valid_text(wanted.strip())
        # A bare number is an unknown id, not the start of a title.
        return next(filter(None, self.search.titles.matches(text, loosely=not text.isdecimal())), [])

    def _named(self, wanted: Any) -> list[int]:
        """Return the items that something other than an item's id could mean: a product's id, or else a title."""
        if self._variants is not None and len(variants := self._variants.of_product(id_text(wanted).strip())):
            return variants.tolist()
        return self._titled(wanted)

    def _is_one_product(self, items: list[int]) -> bool:
        if len(items) < 2 or self._variants is None:
            return len(items) == 1
        return len(set(self._variants.leads(np.array(items)).tolist())) == 1

    def _ambiguous(self, wanted: Any, items: list[int]) -> CorateError:
        return CorateError(f"{wanted!r} could be any of these; give its id:\n{self._listed(items)}")

    def find(self, wanted: Any) -> int:
        """Return the number of an id or a title, or -1. An ambiguous title is an error.

        A product's id, or a title that only its variants share, stands for its available variant with most users.
        """
        if (number := self.items.find(wanted)) >= 0:
            return number
        found = self._named(wanted)
        if len(found) < 2:
            return found[0] if found else -1
        if self._variants is None or not self._is_one_product(found):
            raise self._ambiguous(wanted, found)
        variants = [item for item in self._variants.siblings(np.array(found[:1])).tolist() if item in found]
        available = self.items.catalogued.available
        return next((item for item in variants if available is None or available[item]), variants[0])

    def refuse_a_product(self, wanted: Any) -> None:
        """A change to an item or a deletion must not fall on one of several variants by chance."""
        if self.items.find(wanted) < 0 and len(found := self._named(wanted)) > 1:
            raise self._ambiguous(wanted, found)

    def known(self, wanted: Any) -> int:
        """Return the number of an item that the model can score, or -1."""
        number = self.find(wanted)
        return number if number < len(self.items.rated) or number < self._n_items else -1

    def _listed(self, numbers: list[int]) -> str:
        lines = [f"  {self.items.id_text(item)}  {self.items.title(item) or ''}" for item in numbers[:_MOST_CANDIDATES]]
        if len(numbers) > len(lines):
            lines.append(f"  and {len(numbers) - len(lines):,} more")
        return "\n".join(lines)

    def missing(self, wanted: Any) -> CorateError:
        """Explain why an item cannot be used, with the titles that may have been meant."""
        if self.find(wanted) >= 0:
            advice = "" if self._model == "auto" else " The model auto can use its attributes."
            return CorateError(f"Nobody has rated {wanted!r}, so the model knows nothing of it.{advice}")
        rated = self.items.rated
        if not self.has_titles or not isinstance(wanted, str) or wanted.strip().isdecimal() or not wanted.strip():
            by_title = isinstance(wanted, str) and rated.values.dtype.is_integer() and not wanted.isdecimal()
            hint = " Titles need an items file (--items)." if by_title else rated.hint(wanted)
            return CorateError(f"Unknown item {wanted!r}.{hint}")
        near = self.search.find(valid_text(wanted), np.zeros(len(self.items)), in_attributes=False).items.tolist()
        near = near or self.search.titles.nearest(valid_text(wanted))
        hint = f" Did you mean one of these?\n{self._listed(near)}" if near else ""
        return CorateError(f"Unknown item {wanted!r}.{hint}")

    def require(self, wanted: Any) -> int:
        if (number := self.known(wanted)) < 0:
            raise self.missing(wanted)
        return number

    def find_all(self, wanted: Any, strict: bool = True) -> Ints:
        """Return the numbers of many ids or titles, with -1 for those that the model cannot score.

        Unless `strict`, an ambiguous title in a column is -1 too.
        """
        if not isinstance(wanted, pl.Series | np.ndarray) or not polars_works():
            return np.array([self.known(one) for one in as_list(wanted)], np.int32)
        wanted = as_ids(pl.Series(wanted))
        numbers = self.items.find_all(wanted)
        has_other_names = self._variants is not None or (self.has_titles and wanted.dtype == pl.String)
        if has_other_names and (lost := np.flatnonzero(numbers < 0)).size:
            names = wanted[lost].to_list()
            distinct = [name for name in dict.fromkeys(names) if name is not None]
            number_of = {
                name: self.find(name) for name in distinct if strict or self._is_one_product(self._named(name))
            }
            numbers[lost] = [number_of.get(name, -1) for name in names]
        if numbers.max(initial=-1) >= len(self.items.rated):
            numbers[numbers >= self._n_items] = -1
        return numbers

    def find_listed(self, wanted: Any, purpose: str, fate: str = "Ignored") -> Ints:
        """Return `find_all`, with a notice for the items that are unknown."""
        wanted = wanted if isinstance(wanted, pl.Series | np.ndarray) else as_list(wanted)
        numbers = self.find_all(wanted)
        if (lost := np.flatnonzero(numbers < 0)).size and log.isEnabledFor(logging.WARNING):  # a hint is costly
            first = wanted[int(lost[0])]
            name = first if isinstance(first, str | int) else id_text(first)
            log.warning("%s %s of %s. %s", fate, f"{len(lost):,}", purpose, self.missing(name))
        return numbers

    def _variants_named(self, wanted: Any) -> list[int]:
        """Return every variant of the products among some names."""
        if self._variants is None:
            return []
        if isinstance(wanted, list) or not polars_works():
            names = [name for name in as_list(wanted) if self.items.find(name) < 0]
        else:
            ids = as_ids(pl.Series(wanted))
            names = ids.filter(self.items.find_all(ids) < 0).to_list()
        return [item for name in names for item in self._named(name) if item < self._n_items]

    def allowed(self, exclude: Any = None, only: Any = None) -> Mask | None:
        """Mark the items that are on the allow list and not excluded, or return None if there is neither."""
        if exclude is None and only is None:
            return None
        # The spare last place takes the unknown items.
        marked = np.full(self._n_items + 1, only is None)
        if only is not None:
            only = only if isinstance(only, pl.Series | np.ndarray) else as_list(only)
            marked[self.find_listed(only, "the allow list")] = True
            marked[self._variants_named(only)] = True
        if exclude is not None:
            unwanted = self.find_listed(exclude, "the exclusions")
            if self._variants is not None:
                unwanted = self._variants.siblings(unwanted)
            marked[unwanted[unwanted < self._n_items]] = False
        return marked[:-1]
