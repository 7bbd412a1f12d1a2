"""Which items of a history may be given as a reason for another: those tied to it beyond chance."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from corate.arrays import Ints, Mask
from corate.data.interactions import values_at
from corate.kernels.rows import Rows, first_columns
from corate.models.auto.signal_set import SignalSet
from corate.models.auto.signals.families import Families
from corate.models.auto.signals.links import Links
from corate.models.content.state import strongest

_CLOSELY_ALIKE = 0.2  # where an item and its nearest by attributes usually have 0.5
_MOST_SIMILAR = 30


def _both_ways(tables: list[Rows]) -> Rows:
    """Return the sum of some square tables and their transposes, with rising indices."""
    total = reduce(add, (table.to_scipy().copy() for table in tables))
    total = (total + total.T).tocsr()
    total.sort_indices()
    return Rows.of(total.indptr, total.indices, total.data, tables[0].width)


class MostSimilar:
    """Each item's most similar others, which are found when they are first asked for."""

    def __init__(self, closest: Callable[[Ints], Rows]) -> None:
        self._closest = closest
        self._found: dict[int, Rows] = {}

    def to(self, items: Ints) -> Rows:
        distinct, places = np.unique(items, return_inverse=True)
        if missing := [item for item in distinct.tolist() if item not in self._found]:
            similar, _ = strongest(self._closest(np.array(missing, np.int32)), _MOST_SIMILAR)
            self._found |= {item: similar.slice(row, row + 1) for row, item in enumerate(missing)}
        return Rows.stack([self._found[item] for item in distinct.tolist()]).take(places)


class Ties:
    """Two items are tied if people take them together or in turn, if their families are so tied, or if they are alike.

    People rate in the order that a site offers, so rated items must also be among the `most_similar`.
    Items that came after the fit have no ties here.
    """

    def __init__(self, relations: list[Rows], signals: SignalSet, most_similar: MostSimilar | None) -> None:
        self._most_similar = most_similar
        count = relations[0].height
        alike = first_columns(signals.find(Links).alike.slice(0, count), count)
        families = next((signal for signal in signals.signals if isinstance(signal, Families)), None)
        self._items = _both_ways([*relations, alike.keep(alike.values >= _CLOSELY_ALIKE)])
        self._families = None if families is None else (families.of_items, _both_ways([families.partners]))

    def between(self, items: Ints, histories: Rows) -> Mask:
        """Mark the entries of each item's history that are tied to it."""
        count = self._items.height
        are_known = (items < count).repeat(histories.lengths) & (histories.indices < count)
        fitted_items = np.minimum(items, count - 1)
        is_tied = values_at(self._items.take(fitted_items), histories) > 0
        if self._most_similar is not None:
            is_tied &= values_at(self._most_similar.to(fitted_items), histories) > 0
        if self._families is not None:
            of_items, partners = self._families
            own, others = of_items.take(items, mode="clip"), of_items.take(histories.indices, mode="clip")
            is_tied |= own.repeat(histories.lengths) == others
            is_tied |= values_at(partners.take(own), histories._replace(indices=others)) > 0
        return is_tied & are_known
