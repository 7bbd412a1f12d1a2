"""Links to an item from the items whose users should want it, found from its attributes and never its events."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.kernels import pool
from corate.kernels.rows import Rows
from corate.kernels.signals import content
from corate.kernels.signals.content import COOCCURRING, COSINE, RIDGE, RIDGE_COOCCURRING
from corate.models.content.demand import Demand, unseen_demand
from corate.models.content.nearest import Index, Neighbours, search_depth
from corate.models.content.network import LinkNetwork, train
from corate.models.state import require, require_indices, require_shape

# Each item gets as many links as keep them all within this number.
_LINKS, _FEWEST_LINKS, _MOST_LINKS = 4_000_000, 24, 400
_COOCCURRING_PAIRS, _FEWEST_COOCCURRING, _MOST_COOCCURRING = 1_000_000, 8, 100
_PENALTY = 1.5
_PRACTICE_ITEMS, _PRACTICE_LINKS = 8192, 2_000_000
_BLOCK_LINKS = 1 << 15
_TRAITS, _INPUTS = 5, 20


def by_popularity(counts: Longs) -> Ints:
    """Return the items with a count, the largest first."""
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)


def _cooccurring(likes: Rows) -> Rows:
    """Return each item's closest items by the cosine of their fans, where a fan of n items weighs 1 / √n."""
    fans = likes.with_values(np.repeat(np.maximum(likes.lengths, 1) ** -0.25, likes.lengths)).transpose()
    fans = fans.with_values(fans.values / np.sqrt(fans.sums()[1] + 0.5).repeat(fans.lengths))
    keep = min(max(_COOCCURRING_PAIRS // fans.height, _FEWEST_COOCCURRING), _MOST_COOCCURRING)
    index = Index(fans, by_popularity(fans.lengths), search_depth(fans))
    return index.nearest(fans, np.arange(fans.height, dtype=np.int32), keep, exact=False).rows(fans.height)


def _shape(features: Rows, centre: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Return the logs of how many tokens each item has, and of its mean cosine with the items that have events."""
    crowding = features.with_values(features.values * centre[features.indices]).sums()[0]
    return np.log1p(features.lengths), np.log(crowding + 1e-3)


@dataclass(frozen=True, eq=False)
class Linker:
    """All that is needed to link one more item."""

    features: Rows  # of every item at the fit
    order: Ints  # the items with events, which are the sources of links, the most popular first
    cooccurring: Rows
    traits: Floats  # traits × sources: logs of popularity, its fans' activity, its cooccurrences, and its `_shape`
    centre: Floats  # the sources' mean features
    demand: Demand
    depth: int
    links: int  # for each target
    network: LinkNetwork

    @staticmethod
    def learn(features: Rows, likes: Rows, counts: Longs, targets: int, seed: int) -> "Linker":
        """Practise on items with events, as if each were new. `targets` items are to be linked afterwards."""
        links = min(max(_LINKS // max(targets, 1), _FEWEST_LINKS), _MOST_LINKS, max(len(counts), 3))
        untrained = LinkNetwork(*(np.zeros(0, np.float32) for _ in LinkNetwork._fields))
        linker = Linker.of(features, likes, counts, search_depth(features), links, untrained)
        liked = np.flatnonzero(likes.column_lengths()).astype(np.int32)
        items = np.random.default_rng(seed).permutation(liked)[: min(_PRACTICE_ITEMS, _PRACTICE_LINKS // links)]
        spans = linker._blocks(len(items)) or [(0, 0)]
        index, demand = linker.index, unseen_demand(features, counts, linker.order)[items]
        parts = pool.run(lambda a, b: linker._inputs(index, features.take(items[a:b]), items[a:b], demand[a:b]), spans)
        sources, inputs = np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts], 1)
        return replace(linker, network=train(inputs, sources, items, likes, seed))

    @staticmethod
    def of(features: Rows, likes: Rows, counts: Longs, depth: int, links: int, network: LinkNetwork) -> "Linker":
        """`counts` has each item's number of users in all the data, and `likes` may be a sample."""
        cooccurring, order, known = _cooccurring(likes), by_popularity(counts), features.slice(0, len(counts))
        sums = np.bincount(known.indices, known.values * np.repeat(counts > 0, known.lengths), known.width)
        centre = (sums / max(len(order), 1)).astype(np.float32)
        activity = np.log(np.maximum(likes.lengths, 1)).repeat(likes.lengths)
        activity -= activity.sum() / max(likes.size, 1)
        activity = np.bincount(likes.indices, activity, likes.width) / (likes.column_lengths() + 1)
        popularity = np.log1p(counts) - np.log1p(counts).sum() / max(len(order), 1)
        traits = np.array(
            [popularity, activity, np.log(cooccurring.sums()[0] + 0.1), *_shape(known, centre)], np.float32
        )
        return Linker(
            features, order, cooccurring, traits, centre, Demand.learn(features, counts, order), depth, links, network
        )

    @cached_property
    def index(self) -> Index:
        return Index(self.features, self.order, self.depth)

    def check(self, known: int) -> None:
        require(known <= self.features.height and self.depth > 0 and 3 <= self.links <= _MOST_LINKS, "linker")
        require_indices(self.order, known, "order")
        require_shape(self.cooccurring, (known, known), "cooccurring")
        require_shape(self.traits, (_TRAITS, known), "traits")
        require_shape(self.centre, (self.features.width,), "centre")
        require_shape(self.demand.effects, (self.features.width,), "demand")
        require_shape(self.network.inner, (len(self.network.outer), _INPUTS), "network")
        require_shape(self.network.direct, (_INPUTS,), "network")

    def _blocks(self, count: int) -> list[pool.Block]:
        return pool.blocks(count, max(_BLOCK_LINKS // self.links, 1))

    def _inputs(self, index: Index, targets: Rows, selves: Ints, demand: Floats) -> tuple[Ints, Floats]:
        """Return each target's sources, and the network's inputs × targets × sources."""
        more = self.links // 3
        near = index.nearest(targets, selves, self.links - more)
        sources, evidence = content.link_evidence(
            targets, selves, self.features, self.cooccurring, *near, more, _PENALTY
        )
        cosines, ridge, traits = evidence[COSINE], evidence[RIDGE], self.traits.take(sources, axis=1)
        squares = cosines**2
        density = squares.sum(axis=1, keepdims=True) + np.float32(0.05)
        columns = [
            np.log(cosines + 0.01),
            cosines,
            np.arcsinh(100 * ridge),
            np.log(evidence[COOCCURRING] / density + 0.001),
            np.arcsinh(200 * evidence[RIDGE_COOCCURRING]),
            np.log1p(np.minimum(np.arange(self.links), self.links - more)),
            *traits,
            np.log(density),
            cosines[:, :1],
            *(each[:, None] for each in _shape(targets, self.centre)),
            # The target's popularity and its fans' activity, as its neighbours foretell them.
            np.vecdot(ridge, traits[0])[:, None],
            np.vecdot(squares, traits[0])[:, None] / density,
            np.vecdot(ridge, traits[1])[:, None],
            demand[:, None],
            1,
        ]
        inputs = np.empty((_INPUTS, *sources.shape), np.float32)
        for place, column in enumerate(columns):
            inputs[place] = column
        return sources, inputs

    def link(self, targets: Rows, selves: Ints) -> Rows:
        """Return targets × sources, given the targets' features and their own item numbers."""
        index, width = self.index, self.cooccurring.width

        def work(start: int, stop: int) -> Rows:
            some = targets.slice(start, stop)
            sources, inputs = self._inputs(index, some, selves[start:stop], self.demand.of(some))
            return Neighbours(sources, self.network.links(inputs.reshape(_INPUTS, -1))).rows(width)

        return Rows.stack(pool.run(work, self._blocks(len(selves)), "Linking new items") or [Rows.empty(0, width)])
