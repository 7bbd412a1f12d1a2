"""All that is learned from attributes, and how more items are taken in with no refit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Floats, Ints, Longs
from corate.data.interactions import Interactions
from corate.kernels import pool
from corate.kernels.rows import Rows, spread
from corate.models.content.alike import AttributeSimilarity
from corate.models.content.features import Described, FeatureSpace
from corate.models.content.links import Linker
from corate.models.content.nearest import Index
from corate.models.content.priors import RARE, MatchWeights, Mixing, Priors, novelty
from corate.models.content.training import likes_of
from corate.models.cooccurrence import sample_of
from corate.models.shards import Shards
from corate.models.state import State, require, require_indices, require_shape

_SAMPLED_RATINGS = 3_000_000
_RARE_LINKS, _OUTWARD_LINKS = 32, 16
_POPULARITY_POWER = 0.25
_ITEMS_AT_ONCE = 1 << 12


def _counts_and_likes(part: Interactions) -> tuple[Longs, Longs]:
    return part.by_user.column_lengths(), likes_of(part).column_lengths()


def least_of_strongest(links: Rows, keep: int) -> tuple[Floats, Floats]:
    """Return the least of each row's `keep` largest values, which is 0 in a shorter row, and the largest."""

    def work(start: int, stop: int) -> Floats:
        rows = links.slice(start, stop)
        table = np.zeros((rows.height, max(rows.lengths.max(initial=0), keep)), np.float32)
        table[rows.row_numbers(), rows.places()] = rows.values
        table.sort(axis=1)
        return table[:, [-keep, -1]]

    least, largest = np.concatenate(pool.run(work, pool.blocks(links.height, _ITEMS_AT_ONCE) or [(0, 0)])).T
    return least, largest


def strongest(links: Rows, keep: int) -> tuple[Rows, Floats]:
    """Keep about `keep` of each row's largest values. Also return the largest."""
    least, largest = least_of_strongest(links, keep)
    return links.keep(links.values >= least.repeat(links.lengths)), largest


def turned(links: Rows, appeals: Floats) -> Rows:
    """Turn the links to some items into links from them, which favour appeal. Each item's best is 1."""
    links, largest = strongest(links.with_values(links.values * appeals[links.indices]), _OUTWARD_LINKS)
    return links.with_values(links.values / np.maximum(largest, 1e-30).repeat(links.lengths))


class _Links(NamedTuple):
    """The fields of `ContentState` that follow from how many users each item has."""

    novelties: Floats
    approvals: Floats
    appeals: Floats
    inward: Rows
    outward: Rows


def _targets(counts: Longs, n_items: int) -> Ints:
    """Return the new and rare items."""
    return np.flatnonzero(np.pad(counts, (0, n_items - len(counts))) < RARE).astype(np.int32)


def _link_all(linker: Linker, counts: Longs, liked: Longs) -> _Links:
    features, known = linker.features, len(counts)
    targets = _targets(counts, features.height)
    links = linker.link(features.take(targets), targets)
    rare = targets[targets < known]
    to_rare = links.slice(0, len(rare))
    has_events = np.pad(counts, (0, features.height - known))[targets] > 0
    approvals = ((liked + 1) / (counts + 1)).astype(np.float32)
    appeals = approvals * counts.astype(np.float32) ** _POPULARITY_POWER
    # Behaviour scores a rare item too, so it needs fewer links than a new one.
    floors = np.where(has_events, least_of_strongest(links, _RARE_LINKS)[0], -np.inf)
    kept = links.keep(links.values >= floors.repeat(links.lengths))
    return _Links(
        novelties=novelty(counts),
        approvals=approvals,
        appeals=appeals,
        inward=spread(kept, targets, features.height).transpose(),
        outward=spread(turned(to_rare, appeals), rare, known),
    )


@dataclass(frozen=True, eq=False)
class ContentState(State):
    """Items with events are numbered first. Those that were added or changed since the fit are `later`."""

    version: ClassVar[int] = 2

    space: FeatureSpace
    linker: Linker
    reliability: float
    novelties: Floats  # of each item with events
    approvals: Floats  # the share of each one's users who liked it
    appeals: Floats  # approval × users^¼
    inward: Rows  # items with events × the rare and new items that their users should want
    outward: Rows  # rare items × the items that their users should want
    weights: MatchWeights  # in linear scores
    mixing: Mixing
    n_items: int
    later: Ints  # rising
    later_features: Rows
    later_links: Rows  # later items × items with events

    @classmethod
    def upgraded(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        kept = {name: part for name, part in saved.items() if name not in ("bars", "exposure")}
        linker = {"cooccurring" if name == "company" else name: part for name, part in saved["linker"].items()}
        return kept | {"weights": saved["exposure"], "linker": linker}

    @staticmethod
    def learn(shards: Shards, described: Described, seed: int) -> "ContentState":
        features, known = described.features, shards.n_items
        counts, liked = shards.total(_counts_and_likes)
        sample = sample_of(shards, _SAMPLED_RATINGS, seed)
        linker = Linker.learn(features, likes_of(sample), counts, len(_targets(counts, features.height)), seed)
        return ContentState(
            space=described.space,
            linker=linker,
            reliability=described.reliability,
            **_link_all(linker, counts, liked)._asdict(),
            weights=Priors.of(linker, sample, described.reliability).weights(features.height - known),
            mixing=Mixing(),
            n_items=features.height,
            later=np.zeros(0, np.int32),
            later_features=Rows.empty(0, features.width),
            later_links=Rows.empty(0, known),
        )

    def relinked(self, past: Interactions) -> "ContentState":
        """Return the links of the fit's items as they would be if only some of the events were known."""
        old, (counts, liked) = self.linker, _counts_and_likes(past)
        linker = Linker.of(old.features, likes_of(past), counts, old.depth, old.links, old.network)
        return replace(
            self,
            linker=linker,
            **_link_all(linker, counts, liked)._asdict(),
            n_items=old.features.height,
            later=self.later[:0],
            later_features=self.later_features.slice(0, 0),
            later_links=self.later_links.slice(0, 0),
        )

    def check(self, n_items: int) -> None:
        features = self.linker.features
        self.space.check(features.width)
        self.linker.check(n_items)
        require(self.n_items == max(features.height, self.later.max(initial=-1) + 1), "n_items")
        for per_item in (self.novelties, self.approvals, self.appeals):
            require_shape(per_item, (n_items,), "novelties")
        require_shape(self.inward, (n_items, features.height), "inward")
        require_shape(self.outward, (n_items, n_items), "outward")
        require_indices(self.later, self.n_items, "later")
        require_shape(self.later_features, (len(self.later), features.width), "later_features")
        require_shape(self.later_links, (len(self.later), n_items), "later_links")

    @property
    def known(self) -> int:
        """The number of items with events."""
        return len(self.novelties)

    def features_of(self, items: np.ndarray) -> Rows:
        """Return some items' features. An item that was never described has none."""
        fitted = self.linker.features
        if not len(self.later) and items.max(initial=0) < fitted.height:
            return fitted.take(items)
        places = self.later.searchsorted(items)
        is_later = places < self.later.searchsorted(items, "right")
        is_fitted = ~is_later & (items < fitted.height)
        parts = [self.later_features.take(places[is_later]), fitted.take(items[is_fitted]), Rows.empty(1, fitted.width)]
        numbers = np.where(is_later, is_later.cumsum(), is_later.sum() + is_fitted.cumsum()) - 1
        return Rows.stack(parts).take(np.where(is_later | is_fitted, numbers, is_later.sum() + is_fitted.sum()))

    @cached_property
    def similarity(self) -> AttributeSimilarity:
        return AttributeSimilarity(self.space, self.linker.features)

    @cached_property
    def _later_index(self) -> Any:
        return self.later_index.features.to_scipy()

    @cached_property
    def later_index(self) -> Index:
        """The later items, by their places in `later`."""
        places = np.arange(len(self.later), dtype=np.int32)
        return Index(self.similarity.balanced(self.later_features), places, self.linker.depth)

    def alike(self, item: int) -> Floats:
        """Return how alike each item's attributes are to one's, from 0 to 1."""
        query = self.similarity.balanced(self.features_of(np.array([item])))
        alike = self.similarity.products(query, self.n_items)
        if len(self.later):
            alike[self.later] = self._later_index @ query.to_dense()[0]
        return alike

    def with_attributes(self, items: Ints, attributes: pl.DataFrame) -> "ContentState":
        """Describe some items anew. The work follows their number and that of the other later items."""
        items, rows = np.unique(items[::-1], return_index=True)  # an item's last row counts
        features = self.space.encode(attributes[attributes.height - 1 - rows])
        change = abs(features.to_scipy() - self.features_of(items).to_scipy())
        changed = np.flatnonzero((change.sum(axis=1) > 1e-5) | (items >= self.n_items))
        if not len(changed):
            return self
        items, features = items[changed].astype(np.int32), features.take(changed)
        later, order = np.unique(np.concatenate([items, self.later]), return_index=True)
        changed_state = replace(
            self,
            n_items=max(self.n_items, int(later[-1]) + 1),
            later=later,
            later_features=Rows.stack([features, self.later_features]).take(order),
            later_links=Rows.stack([self.linker.link(features, items), self.later_links]).take(order),
        )
        # It indexes the whole catalogue, so build it once.
        object.__setattr__(changed_state, "similarity", self.similarity)
        return changed_state

    def shared(self, items: Ints, others: Ints) -> list[str]:
        """Say what each pair of items shares."""
        ones, twos = self.features_of(items), self.features_of(others)
        return [self.space.shared(ones.slice(at, at + 1), twos.slice(at, at + 1)) for at in range(len(items))]

    def choices(self) -> dict[str, Any]:
        return {
            **{f"trust in {column}": round(share, 3) for column, share in self.space.trust().items()},
            "reliability of attributes": round(self.reliability, 2),
        }
