"""Rows that go to the best item which meets a condition, such as a sponsored one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Ints
from corate.data.interactions import Profiles, without
from corate.kernels.lists.topn import Top
from corate.kernels.rows import Rows, starts_of
from corate.recommender.ranking.modes import Scope, union
from corate.recommender.ranking.selection import Picked, ScoreSource, Selector


class SlotRule(NamedTuple):
    row: int  # from 1
    selector: Selector  # of one row, among the items that meet the condition


def _hiding(scope: Scope, items: Ints) -> Scope:
    """Hide one more item from each list; -1 is none."""
    found = items[items >= 0]
    hidden = Rows.of(starts_of(items >= 0), found, np.ones(len(found)), scope.hidden.width)
    return Scope(union(scope.hidden, hidden), None if scope.among is None else without(scope.among, hidden))


def _inserted(table: np.ndarray, places: np.ndarray, values: np.ndarray | int) -> NDArray:
    """Put a value at a place in each row. Later cells move along, and the last falls off."""
    columns, places = np.arange(table.shape[1]), places[:, None]
    moved = np.where(columns > places, np.roll(table, 1, axis=1), table)
    return np.where(columns == places, np.reshape(values, (-1, 1)), moved).astype(table.dtype)


class SlotSelector:
    """Fills the slots first, from the top down, and then the other rows without those items.

    A slot that no item can fill is an ordinary row. One past the end of a short list comes at its end.
    """

    def __init__(self, n: int, others: Selector, slots: list[SlotRule]) -> None:
        """`others` picks a row more for each slot, since a slot's item counts towards its caps."""
        self.n, self.depth = n, others.depth
        self.offers = [*others.offers, *(mask for slot in slots for mask in slot.selector.offers)]
        self._others, self._slots = others, slots

    def pick(self, source: ScoreSource, profiles: Profiles, scope: Scope, fatigue: Rows | None = None) -> Picked:
        fillers = []
        for slot in self._slots:
            fillers.append(slot.selector.pick(source, profiles, scope, fatigue).top)
            scope = _hiding(scope, fillers[-1].items[:, 0])
        placed = np.hstack([filler.items for filler in fillers])
        picked = self._others.pick(source, profiles, scope, fatigue, placed)

        items, scores = picked.top
        slots = np.zeros(items.shape, np.uint8)
        for number, (slot, filler) in enumerate(zip(self._slots, fillers, strict=True), 1):
            lengths = np.count_nonzero(items >= 0, axis=1)
            places = np.where(filler.items[:, 0] >= 0, np.minimum(slot.row - 1, lengths), items.shape[1])
            items = _inserted(items, places, filler.items)
            scores = _inserted(scores, places, filler.scores)
            slots = _inserted(slots, places, number)
        return picked._replace(top=Top(items[:, : self.n], scores[:, : self.n]), slots=slots[:, : self.n])


AnySelector = Selector | SlotSelector
