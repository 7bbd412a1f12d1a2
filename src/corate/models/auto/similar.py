"""Which items are alike: by who chose them, by how they were rated, and by their attributes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Mask
from corate.data.interactions import entry_keys, rows_of_keys, values_at
from corate.kernels.lists.topn import top_n
from corate.kernels.rows import Rows, spread
from corate.models.auto.linear.ranker import LinearRanker
from corate.models.content.nearest import Index, Neighbours, search_depth
from corate.models.content.state import ContentState, strongest

CLOSEST = 100  # the longest list that `closest` serves
_CANDIDATES = 128  # from each of the low-rank space and the attributes
_MOST_CLOSE = 64


class Likeness(NamedTuple):
    """The constants of `Similarity`."""

    taste_power: float = 2
    doubt: float = 5  # behaviour is trusted n / (n + doubt) for an item of n users
    looks_power: float = 1.5
    guess: float = 0.6
    usual_looks: float = 0.3
    least_floor: float = 0.03
    least_doubt: float = 0.7  # of a guess from attributes, what is left between two well-known items
    unproven: float = 0.25  # and what is left for an item that nobody has chosen, unless it is a newcomer
    newcomer_trust: float = 0.5
    few_unsold: float = 0.05  # of the sold items; from twice as many on, the unsold are taken for dead stock


def _similarities_by_attributes(items: Ints, others: Rows, content: ContentState) -> Floats:
    """Return how alike the attributes of each item are to those of the others in its row."""
    ones, twos = (content.similarity.balanced(content.features_of(each)) for each in (items, others.indices))
    shared = values_at(_merged([ones], ones.width), twos._replace(indptr=twos.indptr[others.indptr]))
    return np.bincount(twos.row_numbers(), shared * twos.values, others.size).astype(np.float32)


def _merged(parts: list[Rows], width: int) -> Rows:
    """Return each row's entries from all the parts, rising. Where two have an entry, the first counts."""
    keys, firsts = np.unique(np.concatenate([entry_keys(part) for part in parts]), return_index=True)
    return rows_of_keys(keys, np.concatenate([part.values for part in parts])[firsts], parts[0].height, width)


class Similarity:
    def __init__(self, ranker: LinearRanker, likeness: Likeness) -> None:
        self.ranking, self.places, self.rating_gate = ranker.state, ranker.tastes.places, ranker.rating_gate
        self.likeness, self._ranker = likeness, ranker
        self._index: Index | None = None

    def _links(self, items: Ints) -> Rows:
        """Return the weights from each item, as a share of its largest. An item with no events has none."""
        ranking, known = self.ranking, np.flatnonzero(items < len(self.places))
        near, far = ranking.near.take(self.places[items[known]]), ranking.far.take(self.places[items[known]])
        links = _merged([far, near._replace(indices=self._items[near.indices])], far.width)
        # A weight grows with its audience.
        weights = links.values / (ranking.counts[self.places[links.indices]] + 1) ** ranking.damping_power
        largest = strongest(links.with_values(weights), 1)[1].repeat(links.lengths)
        return spread(links.with_values(weights / np.where(largest > 0, largest, 1)), known, len(items))

    @cached_property
    def _items(self) -> Ints:
        """The item at each place."""
        return np.argsort(self.places).astype(np.int32)

    @cached_property
    def _trust(self) -> Floats:
        counts = self.ranking.counts[self.places]
        return counts / np.maximum(counts + np.float32(self.likeness.doubt), 1)

    def _trust_in(self, items: Ints) -> Floats:
        return np.where(items < len(self.places), self._trust.take(items, mode="clip"), 0)

    def _has_direction(self, items: Ints) -> Mask:
        return (items < len(self.places)) & (self.places.take(items, mode="clip") < len(self.ranking.basis))

    def _by_behaviour(self, items: Ints, chosen: Rows) -> Floats:
        """Average the two views whose sum is `chosen`: the cosine in the low-rank space, and the links.

        Both follow who chose the items, so with ratings that is multiplied by a power of (1 + the cosine in taste) / 2.
        """
        alike = np.maximum(chosen.values, 0)
        alike *= self._trust_in(items).repeat(chosen.lengths) / 2
        if self.rating_gate.active:
            some = np.flatnonzero(alike)
            tastes = self.rating_gate.rating.rated_alike(items[chosen.row_numbers()[some]], chosen.indices[some])
            alike[some] *= np.maximum((1 + tastes) / 2, 0) ** self.likeness.taste_power
        return alike

    def _newness(self, items: Ints, content: ContentState) -> Floats:
        """Return how surely each item is a newcomer and not dead stock: it came after the fit, or few are unsold."""
        known, described = len(self.places), content.linker.features.height
        unsold_share = (described - known) / max(known, 1)
        in_catalogue = np.clip(2 - unsold_share / self.likeness.few_unsold, 0, 1)
        return np.select([items >= described, items >= known], [1, in_catalogue], 0).astype(np.float32)

    def _with_attributes(self, items: Ints, behaviour: Rows, alike: Floats, content: ContentState) -> Floats:
        """Return √(b × ((alike + floor) / (1 + floor))^1.5), where alike is how similar the attributes are.

        b is the similarity by behaviour, plus a guess of 0.6 × alike³ × doubt × the other item's standing.
        The doubt is (the distrust in the rarer item)², and at least 0.7.
        The floor is high where the items closest by behaviour share few attributes, so that they stay first.
        """
        likeness, rows, others = self.likeness, behaviour.row_numbers(), behaviour.indices
        is_known = items < len(self.places)
        newness = self._newness(others, content)
        faith = content.reliability + (1 - content.reliability) * newness  # a newcomer has only its attributes
        alike = np.where(is_known[rows], alike * faith, alike).clip(0)
        alike[others == items[rows]] = 0
        close, largest = strongest(behaviour, _MOST_CLOSE)
        close = close.keep((close.values > 0) & (close.values >= largest.repeat(close.lengths) / 2))
        close_alike = alike[entry_keys(behaviour).searchsorted(entry_keys(close))]
        usual = np.bincount(close.row_numbers(), close_alike, len(items)) / np.maximum(close.lengths, 1)
        floors = np.where(is_known, np.maximum(likeness.usual_looks - usual, likeness.least_floor), 0)
        floor, trust = floors.astype(np.float32)[rows], self._trust_in(others)
        distrust = 1 - np.minimum(trust, self._trust_in(items)[rows])
        doubt = np.maximum(distrust**2, likeness.least_doubt)
        # Of items that look the same, the better known come first, and dead stock last.
        standing = likeness.unproven + (1 - likeness.unproven) * (trust + likeness.newcomer_trust * newness)
        guess = likeness.guess * alike**3 * doubt * standing
        evidence = np.minimum(behaviour.values + guess, 1)
        return np.sqrt(evidence * ((alike + floor) / (1 + floor)) ** likeness.looks_power)

    def _cosines(self, items: Ints, others: Ints) -> Floats:
        """Return each pair's cosine in the low-rank space where it is positive, and else 0."""
        cosines, both = np.zeros(len(items), np.float32), self._has_direction(items) & self._has_direction(others)
        firsts, seconds = (
            self._ranker.directions[self.places[items[both]]],
            self._ranker.directions[self.places[others[both]]],
        )
        cosines[both] = np.einsum("ij,ij->i", firsts, seconds).clip(0)
        return cosines

    def _combined(self, items: Ints, chosen: Rows, alike: Floats, content: ContentState | None) -> Rows:
        behaviour = chosen.with_values(self._by_behaviour(items, chosen))
        if content is None:
            return behaviour
        return behaviour.with_values(self._with_attributes(items, behaviour, alike, content))

    def to(self, item: int, content: ContentState | None) -> Floats:
        """Return each item's similarity to one."""
        items, width = np.array([item], np.int32), len(self.places) if content is None else content.n_items
        chosen = self._links(items)._replace(width=width).to_dense()[0]
        if self._has_direction(items)[0]:
            cosines = self._ranker.directions @ self._ranker.directions[self.places[item]]
            chosen[self._items[: len(cosines)]] += np.maximum(cosines, 0)
        alike = np.zeros_like(chosen) if content is None else content.alike(item)
        some = np.flatnonzero((alike > 0) | (chosen > 0))
        found = self._combined(items, Rows.of([0, len(some)], some, chosen[some], width), alike[some], content)
        alike = found.to_dense()[0]
        alike[item] = 1
        return alike

    def _nearest_directions(self, items: Ints) -> Rows:
        directions, placed = self._ranker.directions, np.flatnonzero(self._has_direction(items))
        if not len(placed):
            return Rows.empty(len(items), len(self.places))
        cosines = directions[self.places[items[placed]]] @ directions.T
        found = Neighbours(*top_n(_CANDIDATES, Rows.empty(*cosines.shape), cosines)).rows(len(self.places))
        return spread(found._replace(indices=self._items[found.indices]), placed, len(items))

    def _lookalikes(self, items: Ints, content: ContentState) -> list[Rows]:
        """Return the items whose attributes are nearest, among those of the fit and among those described since."""
        if self._index is None:  # the features of the fit never change, so one index serves after any change of items
            fitted = content.linker.features
            features = Rows.stack([content.similarity.balanced(fitted.slice(*span)) for span in fitted.blocks()])
            order = np.append(self.ranking.order, np.arange(len(self.places), fitted.height, dtype=np.int32))
            self._index = Index(features, order, search_depth(features))
        queries, later = content.similarity.balanced(content.features_of(items)), content.later
        found = self._index.nearest(queries, items, _CANDIDATES).rows(content.n_items)
        if not len(later):
            return [found]
        more = content.later_index.nearest(queries, np.full_like(items, -1), _CANDIDATES).rows(content.n_items)
        return [found.keep(~np.isin(found.indices, later)), more._replace(indices=later[more.indices])]

    def closest(self, items: Ints, content: ContentState | None) -> Rows:
        """Return about the best `CLOSEST` of `to` for each item, with work that does not grow with the catalogue.

        An item is compared with those that it links to, and with its nearest in the low-rank space and by attributes.
        """
        links = self._links(items)
        pairs = _merged([links, self._nearest_directions(items)], links.width)
        if content is not None:
            pairs = pairs.with_values(_similarities_by_attributes(items, pairs, content))
            pairs = _merged([pairs, *self._lookalikes(items, content)], content.n_items)
        chosen = values_at(links, pairs) + self._cosines(items.repeat(pairs.lengths), pairs.indices)
        found = self._combined(items, pairs.with_values(chosen), pairs.values, content)
        return strongest(found, CLOSEST + 1)[0]  # one may be the item itself
