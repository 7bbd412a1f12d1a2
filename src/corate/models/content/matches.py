"""How well new and rare items match a history, by the links that their attributes give them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Mask
from corate.data.scale import Scale
from corate.kernels.lists.topn import sparse_terms
from corate.kernels.products import sparse_product
from corate.kernels.rows import Rows, first_columns, joined_rows, spread
from corate.models.base import Selection
from corate.models.content.state import ContentState, turned

_NEW_TO_NEW, _NEW_NEIGHBOURS = 0.3, 10
# A cosine counts as a link this weak, for a new item that the history has no link to.
_FAINT = 1e-4


class Matches(NamedTuple):
    """Two tables of histories × items. A history's weight w is Σ|taste|, and at least 1."""

    inward: Rows  # of a new or rare item: its novelty · Σ taste · link / w^0.6
    outward: Rows  # of any item: Σ taste · novelty · link over the history's new and rare items / about w
    weights: Floats


class _Tastes(NamedTuple):
    """Histories as the links take them, already divided by their weight."""

    inward: Rows
    outward: Rows  # 0 where an item is neither new nor rare
    weights: Floats


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the largest positive values. Of equal ones, the first are taken."""
    places = np.flatnonzero(values > 0)
    if len(places) > count:
        places = places[values[places] >= np.partition(values[places], -count)[-count]]
    return places[np.argsort(-values[places], kind="stable")[:count]]


def _terms(tastes: Rows, links: Rows, rows: Ints, items: Ints, width: int) -> Floats:
    """Split (tastes · links)[row, item] into a term for each entry of the row."""
    if tastes.indices.max(initial=0) >= links.height:
        links = links._replace(indptr=np.pad(links.indptr, (0, width - links.height), mode="edge"))
    return sparse_terms(tastes, links._replace(width=width), rows, items).values


class Matcher:
    def __init__(self, state: ContentState, scale: Scale) -> None:
        self.state, self._scale = state, scale

    @cached_property
    def _novelties(self) -> Floats:
        """How far each item stands on its attributes. The last value is for every item that was never described."""
        state = self.state
        novelties = np.ones(state.n_items + 1, np.float32)
        novelties[: state.known] = state.novelties * state.reliability
        novelties[-1] = 0
        return novelties

    @cached_property
    def _inward_links(self) -> list[tuple[Rows, Floats]]:
        """Tables of links into new and rare items, each with a factor for every item."""
        state = self.state
        factors = self._novelties.copy()
        factors[: state.known] *= state.approvals
        if not len(state.later):
            return [(state.inward, factors)]
        fitted_factors = factors.copy()
        fitted_factors[state.later] = 0  # they were described anew
        later = state.later_links.transpose()
        later = Rows(later.indptr, state.later[later.indices], later.values, state.n_items)
        return [(state.inward, fitted_factors), (later, factors)]

    @cached_property
    def most_matches(self) -> int:
        """About how many matches one history can have."""
        return min(int(np.count_nonzero(self._novelties)), 4096)

    def _tastes(self, rows: Rows) -> _Tastes:
        growth, _, yielded = self.state.mixing
        tastes = self._scale.preference(rows.values)
        novel = tastes * self._novelties.take(rows.indices, mode="clip")
        whose = rows.row_numbers()
        weights = np.maximum(np.bincount(whose, np.abs(tastes), rows.height), 1)
        behaviour_weights = weights - yielded * np.bincount(whose, np.abs(novel), rows.height)
        inward = rows.with_values(tastes / (weights**growth)[whose])
        outward = rows.with_values(novel / behaviour_weights[whose])
        return _Tastes(inward, outward, weights.astype(np.float32))

    def _outward_links(self, items: Ints) -> Rows:
        """Return the links from some items. Few histories hold a new item, so its links wait until one does."""
        state = self.state
        if items.max(initial=0) < state.known:
            return state.outward
        items = np.unique(items[items < state.n_items])
        new = items[items >= state.known]
        to_known = turned(state.linker.link(state.features_of(new), new), state.appeals)
        rows = [state.outward.take(items[items < state.known])._replace(width=state.n_items)]
        for place, item in enumerate(new.tolist()):
            alike = state.alike(item)
            alike[item] = 0
            near = state.known + _largest(alike[state.known :], _NEW_NEIGHBOURS)
            to_new = _NEW_TO_NEW * (alike[near] / (alike.max() or 1)) ** 2
            own = to_known.slice(place, place + 1)
            targets = np.append(own.indices, near)
            rows.append(Rows.of([0, len(targets)], targets, np.append(own.values, to_new), state.n_items))
        return spread(Rows.stack(rows), items, int(items.max(initial=0)) + 1)

    def matches(self, rows: Rows, selection: Selection | None = None) -> Matches:
        """Given a selection that links alone would not fill, its other new items get faint matches."""
        tastes, tables = self._tastes(rows), []
        for links, factors in self._inward_links:
            found = sparse_product(tastes.inward, links)
            tables.append(found.with_values(found.values * factors[found.indices]))
        inward = joined_rows(tables, self.state.n_items)
        if selection is not None and (faint := self._faint(tastes.inward, inward, selection)) is not None:
            inward = joined_rows([inward, faint], self.state.n_items)
        if tastes.outward.values.any():
            novel = tastes.outward.keep(tastes.outward.values != 0)
            outward = sparse_product(novel, self._outward_links(novel.indices))
        else:
            outward = Rows.empty(rows.height, self.state.n_items)
        return Matches(inward, outward, tastes.weights)

    def _faint(self, tastes: Rows, linked: Rows, selection: Selection) -> Rows | None:
        state = self.state
        if state.n_items == state.known:
            return None
        if (among := selection.among) is not None:
            new = first_columns(among.keep(among.indices >= state.known), state.n_items)
            asked = np.flatnonzero(new.lengths)
            found = [
                self._by_cosines(tastes, linked, row, new.slice(row, row + 1).indices, new.size)
                for row in asked.tolist()
            ]
            return spread(Rows.stack(found), asked, tastes.height) if found else None

        allowed = selection.allowed
        known_choices = state.known if allowed is None else int(np.count_nonzero(allowed[: state.known]))
        if known_choices >= selection.n + selection.hidden.size:  # the longest row is slower to find
            return None
        is_open: Mask = np.ones(state.n_items, bool) if allowed is None else allowed[: state.n_items].copy()
        is_open[: state.known] = False
        is_linked = is_open[linked.indices] & (linked.values > 0)
        choices = known_choices + np.bincount(linked.row_numbers(), is_linked, linked.height)
        room = selection.n + selection.hidden.lengths
        short, items = np.flatnonzero(choices < room), np.flatnonzero(is_open)
        if not len(short) or not len(items):
            return None
        features = state.features_of(items)
        found = [self._by_cosines(tastes, linked, row, items, room[row], features) for row in short.tolist()]
        return spread(Rows.stack(found), short, tastes.height)

    def _by_cosines(
        self, tastes: Rows, linked: Rows, row: int, items: np.ndarray, most: int, features: Rows | None = None
    ) -> Rows:
        """Match one history with the best of some items that it has no link to. `features` are theirs, if at hand."""
        own = tastes.slice(row, row + 1)
        own_features = self.state.features_of(own.indices)
        weighted = own_features.values * own.values.repeat(own_features.lengths)
        centre = np.bincount(own_features.indices, weighted, own_features.width).astype(np.float32)
        cosines = (features or self.state.features_of(items)).to_scipy() @ centre
        scored = linked.slice(row, row + 1)
        cosines[np.isin(items, scored.indices[scored.values != 0], kind="table")] = 0
        best = _largest(cosines, most)
        return Rows.of([0, len(best)], items[best], _FAINT * cosines[best], self.state.n_items)

    def terms(self, profiles: Rows, rows: Ints, items: Ints) -> Matches:
        """Split each pair's matches into tables of pairs × the items of its history."""
        state, tastes = self.state, self._tastes(profiles)
        width = max(state.n_items, profiles.width, int(items.max(initial=0)) + 1)
        own = tastes.inward.take(rows)
        inward = np.zeros(own.size, np.float32)
        for links, factors in self._inward_links:
            item_factors = factors.take(items, mode="clip").repeat(own.lengths)
            inward += _terms(tastes.inward, links, rows, items, width) * item_factors
        outward = _terms(tastes.outward, self._outward_links(profiles.indices), rows, items, width)

        totals = np.bincount(own.row_numbers(), inward, own.height)
        unlinked = np.flatnonzero((items >= state.known) & (totals == 0))
        if len(unlinked):
            _, entries = own.entries_of(unlinked)
            pairs = unlinked.repeat(own.lengths[unlinked])
            sources, targets = state.features_of(own.indices[entries]), state.features_of(items[pairs])
            faint = _FAINT * own.values[entries] * (sources.to_scipy() * targets.to_scipy()).sum(axis=1)
            is_for = np.bincount(pairs, faint, own.height) > 0
            inward[entries] = faint * is_for[pairs]
        return Matches(own.with_values(inward), own.with_values(outward), tastes.weights[rows])
