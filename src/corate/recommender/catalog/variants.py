"""Between variants and products. Models score a product by its lead, and a list shows one of its variants."""

import re
from functools import cached_property

import numpy as np

from corate.arrays import Doubles, Ints, Longs, Mask
from corate.data.cells import NO_VALUE
from corate.data.events import Events
from corate.data.interactions import Grouping, Profiles, pair_keys, rows_of_keys
from corate.data.items import Items
from corate.data.kinds import words_of
from corate.data.later import LaterEvents
from corate.data.scale import Scale
from corate.data.stock import is_about_stock
from corate.data.variants import leads_by, leads_of, pooled_later, pooled_profiles
from corate.kernels.rows import Rows, spread, starts_of

_OPTION_NAME = re.compile(r"size|option|größe|groesse|taille|talla", re.IGNORECASE)
_ROLE_WEIGHTS = {"goal": 1.0, "interest": 0.25, "against": -1.5}
_SAMPLE = 200
_RECENCY = 1e-6  # for each place in a history, so that the later of two variants wins a tie


def _sums_at(keys: Longs, weights: np.ndarray, wanted: Longs) -> Doubles:
    """Return the sum of the weights that have each wanted key."""
    distinct, places = np.unique(keys, return_inverse=True)
    distinct = np.append(distinct, np.iinfo(np.int64).max)
    sums = np.bincount(places, weights, len(distinct))
    found = distinct.searchsorted(wanted)
    return np.where(distinct[found] == wanted, sums[found], 0)


class Variants:
    """An item keeps the lead that it had at the fit. One that is described later joins the product that it names."""

    def __init__(self, grouping: Grouping, items: Items, scale: Scale) -> None:
        self._grouping, self._items, self._scale = grouping, items, scale

    @cached_property
    def _leads(self) -> Ints:
        fitted = self._grouping.leads
        if len(self._items) == len(fitted):
            return fitted
        later = leads_by(self._items, self._grouping.column)[len(fitted) :]
        return np.concatenate([fitted, leads_of(fitted, later)])

    def leads(self, items: np.ndarray) -> Ints:
        return leads_of(self._leads, items)

    def profiles(self, profiles: Profiles) -> Profiles:
        return pooled_profiles(profiles, self._leads, self._scale)

    def later(self, later: LaterEvents) -> LaterEvents:
        return pooled_later(later, self._leads)

    def rows(self, rows: Rows) -> Rows:
        """Return the leads of each row's items, rising and each once."""
        keys = np.unique(pair_keys(rows.row_numbers(), self.leads(rows.indices)))
        return rows_of_keys(keys, np.ones(len(keys), np.float32), rows.height, rows.width)

    def with_any(self, marked: Mask) -> Mask:
        """Mark the leads of the products that have a marked variant."""
        leads = np.zeros(len(marked), bool)
        leads[self.leads(np.flatnonzero(marked))] = True
        return leads

    @cached_property
    def _members(self) -> Rows:
        """Lead × its variants, starting with the one that had most users."""
        leads, count = self._leads, len(self._leads)
        users = np.pad(self._grouping.users, (0, count - len(self._grouping.users)))
        order = np.lexsort((-users, leads))
        return Rows.of(starts_of(np.bincount(leads, minlength=count)), order, np.ones(count), count)

    def siblings(self, items: Ints) -> Ints:
        """Return some items with every other variant of their products."""
        leads = self.leads(items[items >= 0])
        is_described = leads < len(self._leads)
        return np.concatenate([self._members.take(leads[is_described]).indices, leads[~is_described]])

    @cached_property
    def _lead_by_name(self) -> dict[str, int]:
        """Where products and items are numbered apart, an id could be either's, and so names no product."""
        attribute = self._items.attribute(self._grouping.column)
        codes, firsts = np.unique(attribute.codes, return_index=True)
        names = [attribute.cells[code] for code in codes.tolist()]
        lead_of = {
            name: lead
            for name, lead in zip(names, self._leads[firsts].tolist(), strict=True)
            if name and name.lower() not in NO_VALUE
        }
        for name in list(lead_of)[:: len(lead_of) // _SAMPLE + 1]:
            if (namesake := self._items.find(name)) >= 0 and self._leads[namesake] != lead_of[name]:
                return {}
        return lead_of

    def of_product(self, name: str) -> Ints:
        """Return the variants of the product with this cell in the group column, the one with most users first."""
        return self.siblings(np.array([self._lead_by_name.get(name, -1)], np.int32))

    def best_sellers(self, offered: Mask) -> Ints:
        """Return each lead's offered variant with most users. Any other item stands for itself."""
        members = self._members.keep(self._members.indices < len(offered))
        members = members.keep(offered[members.indices])
        leads = np.flatnonzero(members.lengths)
        best = np.arange(len(offered), dtype=np.int32)
        best[leads] = members.indices[members.indptr[leads]]
        return best

    @cached_property
    def _options(self) -> Rows:
        """Item × option, such as size L. They are what differs within a product: its columns, or else its titles."""
        items, leads = self._items, self._leads
        parts = []
        for name in items.columns:
            attribute = items.attribute(name)
            could_be_option = attribute.type in ("category", "tags") or _OPTION_NAME.search(name)
            if not could_be_option or is_about_stock(name) or name == self._grouping.column:
                continue
            differs = np.zeros(len(leads), bool)
            differs[leads[attribute.codes != attribute.codes[leads]]] = True
            has_option = differs[leads] & (attribute.codes > 0)
            codes = attribute.codes[has_option]
            if len(codes) > len(np.unique(codes)):  # a code that each variant has for itself says nothing
                parts.append(Rows.of(starts_of(has_option), codes, np.ones(len(codes)), len(attribute.cells)))
        return Rows.side_by_side(parts) if parts else self._title_options()

    def _options_of(self, items: Ints) -> Rows:
        described = np.flatnonzero(items < len(self._leads))
        return spread(self._options.take(items[described]), described, len(items))

    def _title_options(self) -> Rows:
        titles = [None] * len(self._leads) if self._items.titles is None else self._items.titles.to_list()
        words = [set(words_of(title or "")) for title in titles]
        leads = self._leads.tolist()
        shared: dict[int, set[str]] = {}
        for lead, own in zip(leads, words, strict=True):
            shared[lead] = shared.get(lead, own) & own
        number_of: dict[str, int] = {}
        options = [
            [number_of.setdefault(word, len(number_of)) for word in sorted(own - shared[lead])]
            for lead, own in zip(leads, words, strict=True)
        ]
        numbers = [number for own in options for number in own]
        return Rows.of(starts_of(np.array(list(map(len, options)))), numbers, np.ones(len(numbers)), len(number_of))

    def _tastes(self, profiles: Profiles) -> tuple[Ints, Ints, Doubles]:
        """Return the row, item and weight of each event. A return counts against a variant."""
        events = profiles.events
        if events is None or self._scale.kind == "ratings":
            events = Events.of_rows(profiles.rows)
            weights = np.sign(self._scale.preference(profiles.rows.values))
        elif events.kinds is None:
            weights = np.ones(events.size)
        else:
            weights = np.array([_ROLE_WEIGHTS[kind.role] for kind in events.vocabulary])[events.kinds]
        weights = weights * (1 + _RECENCY * events.places())
        is_described = events.items < len(self._leads)
        return events.users()[is_described], events.items[is_described], weights[is_described]

    def preference_order(self, profiles: Profiles, rows: Ints, variants: Ints, sets: np.ndarray) -> Longs:
        """Sort some users' variants by their `sets`, and within a set by how well they suit the user.

        First is the one that they have had most often, and then the one whose options they have had most often
        in any product. Ties stay as they are.
        """
        users, items, weights = self._tastes(profiles)
        is_decided = np.abs(weights) >= 1  # a look at another size says less than the usual one does
        own = _sums_at(pair_keys(users, items), weights * is_decided, pair_keys(rows, variants))
        had, offered = self._options.take(items), self._options_of(variants)
        had_keys = pair_keys(users[had.row_numbers()], had.indices)
        offered_keys = pair_keys(rows[offered.row_numbers()], offered.indices)
        per_option = _sums_at(had_keys, weights[had.row_numbers()], offered_keys)
        usual = np.bincount(offered.row_numbers(), per_option, len(variants))
        return np.lexsort((-usual, -own, sets))

    def had(self, profiles: Profiles) -> Ints:
        """Return, for each entry of the pooled profiles, the variant that the user really had."""
        rows, items = profiles.rows.row_numbers(), profiles.rows.indices
        products = pair_keys(rows, self.leads(items))
        order = self.preference_order(profiles, rows, items, products)
        is_first = np.diff(products[order], prepend=-1) > 0
        return items[order[is_first]]

    def shown(self, profiles: Profiles, rows: Ints, leads: Ints, offered: Mask | None = None) -> Ints:
        """Return the offered variant of each lead that suits the user in that row of the profiles."""
        places = np.flatnonzero((leads >= 0) & (leads < len(self._leads)))
        members = self._members.take(leads[places])
        if offered is not None:
            members = members.keep(members.indices < len(offered))
            members = members.keep(offered[members.indices])
        sets = members.row_numbers()
        order = self.preference_order(profiles, rows[places][sets], members.indices, sets)
        has_any = members.lengths > 0
        shown = leads.copy()
        shown[places[has_any]] = members.indices[order[members.indptr[:-1][has_any]]]
        return shown
