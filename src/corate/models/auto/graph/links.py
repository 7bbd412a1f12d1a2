"""Which items follow, precede and go with which, and the wider neighbourhoods that those links imply."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Floats, Ints, Longs
from corate.data.events import Events
from corate.data.scale import Scale
from corate.kernels import pool
from corate.kernels.lists.select import one_list
from corate.kernels.products import multiply
from corate.kernels.rows import Rows, for_kernel, starts_of
from corate.kernels.signals import links as kernels
from corate.kernels.signals.features import RANK
from corate.kernels.signals.links import CHANNELS, CLOSE, LATELY
from corate.models.auto.encoding import AGAINST, CLASSES, GOAL, Encoding
from corate.models.auto.graph.associations import in_baskets
from corate.models.auto.graph.tables import best_products, occurrences_of, row_blocks, slots_of_common, with_usual_best
from corate.models.auto.linear.evidence import taste
from corate.models.spectral import iterate
from corate.models.state import State, require, require_indices, require_shape

NEARBY, NEXT, SOON_AFTER, AROUND, TOGETHER, LATER = range(6)
CHANNEL_NAMES = ("nearby", "next", "soon after", "around", "together", "later", "close in time", "lately")
_FURTHEST_STEP = 40
_WINDOW, _UNORDERED_WINDOW = 48, 128
_MOST_LINKS, _LINKS_AN_EVENT = 128, 12
_HOP_THROUGH = 24
_PASSES = 3
_ADDED_EVENTS = 3
# A byte for each channel of a link: 0, or one of 12 levels in each doubling, up to 4.
LEVELS = np.append(0, 4 * np.exp2(np.arange(-254, 1) / 12)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ItemGraph(State):
    """A link's channel is Σ weight · weight · share / (√(n + 3) · √(n + 3)) over the pairs of events that it joins.

    An event weighs (its user's events with the item)^−½ · (the user's events)^−¼, and n is an item's Σ weight².
    """

    strongest: Rows  # best first, by the channels' `mix`
    codes: NDArray[np.uint8]
    levels: Floats
    mix: Floats
    hops: Rows  # two hops of the links, or with baskets the items that share them
    slots: Ints
    from_item: Floats
    to_item: Floats

    def check(self, n_items: int) -> None:
        n_items += 1  # the last row is for items that the fit did not know
        for table in (self.strongest, self.hops):
            require_shape(table, (n_items, n_items), "links")
        require_shape(self.codes, (self.strongest.size, CHANNELS), "codes")
        require(self.levels.shape == (256,) and self.mix.shape == (CHANNELS,), "levels")
        require_shape(self.slots, (n_items,), "slots")
        require(self.from_item.shape == self.to_item.shape == (len(self.to_item), RANK), "the low-rank form")
        require_indices(self.slots, len(self.to_item), "slots")


def _shares(encoding: Encoding, events: Events) -> Floats:
    """Return what an event adds to each channel, by its class and by how many steps ahead it is."""
    ahead = np.arange(-_FURTHEST_STEP, _FURTHEST_STEP + 1.0)
    shares = np.zeros((CLASSES, len(ahead), CHANNELS), np.float32)
    shares[:, :, NEARBY] = 1
    if not encoding.ordered:
        for each in range(CLASSES):
            shares[each, :, 1 + each] = 1
        return shares
    shares[:, :, NEXT] = ahead == 1
    shares[:, :, SOON_AFTER] = (ahead > 0) * 0.6 ** (ahead - 1)
    shares[:, :, AROUND] = 0.85 ** abs(ahead)
    # Without baskets, nothing shares a step, and this channel holds what came just before.
    shares[:, :, TOGETHER] = (ahead < 0) * 0.5 ** (-ahead - 1) if events.baskets is None else ahead == 0
    shares[GOAL if encoding.commonest_interest else slice(None), :, LATER] = (ahead > 0) * 0.92**ahead
    return shares


def _log(events: Events, encoding: Encoding, scale: Scale, now: int, repeats: Floats) -> kernels.LinkEvents:
    classes, lengths = encoding.classes(events, scale), events.lengths
    usual = lengths @ lengths.astype(np.float64) / events.size
    user_weights = (np.maximum(lengths, 1) / usual) ** -0.25
    weights = repeats**-0.5 * user_weights.astype(np.float32).repeat(lengths)
    if scale.kind == "ratings" and events.values is not None:
        weights *= np.maximum(taste(scale, events.values), 0.05)
    elif scale.unit:
        weights *= encoding.strengths(events, scale)
    weights[classes == AGAINST] = 0.01
    steps = np.cumsum(events.step_starts(), dtype=np.int32)
    if encoding.unit and events.times is not None:
        ages = (np.maximum(now - events.times, 0) / encoding.unit).astype(np.float32)
        moments = 100 * ages
        recency = np.exp(-np.minimum(2 * ages, 20))
    else:
        moments = steps.astype(np.float32) if encoding.ordered else np.zeros_like(weights)
        recency = np.zeros_like(weights)
    indptr, items = for_kernel(events.indptr, np.int64), for_kernel(events.items, np.int32)
    return kernels.LinkEvents(indptr, items, weights, steps, classes, moments, recency)


def _low_rank(links: Rows, counts: Longs, seed: int) -> tuple[Ints, Floats, Floats]:
    """Return slots, A·V and V, where V spans the leading right singular vectors of the links A among common items."""
    slots = slots_of_common(counts)
    common = np.flatnonzero(slots)
    among = links.take(common)
    among = Rows(np.append(0, among.indptr), slots[among.indices], among.values, len(common) + 1)
    among = among.keep(among.indices > 0)
    if not among.size:
        return slots, np.zeros((among.width, RANK), np.float32), np.zeros((among.width, RANK), np.float32)
    back, start = among.transpose(), np.random.default_rng(seed).standard_normal((among.width, RANK), np.float32)
    start[:, max(len(common) // 4, 1) :] = 0  # nearer full rank, it would only repeat the links
    basis, _ = iterate(lambda basis: multiply(back, multiply(among, basis)), start, _PASSES + 1)
    return slots, multiply(among, basis), basis


def _hops(links: Rows) -> Rows:
    """A row has at most twice as many hops as links, so that the size follows the evidence."""
    hops = best_products(links, links, _HOP_THROUGH, _MOST_LINKS)
    return with_usual_best(hops.keep(hops.places() < 2 * links.lengths.repeat(hops.lengths)), 0.4)


def learn_graph(
    events: Events, encoding: Encoding, scale: Scale, now: int, repeats: Floats, alike: Rows, seed: int
) -> ItemGraph:
    """`repeats` counts, for each event, its user's events with its item."""
    log = _log(events, encoding, scale, now, repeats)
    occurrences = occurrences_of(events)
    counts, width = np.diff(occurrences.indptr), events.width
    shares = _shares(encoding, events)
    most = np.minimum(_LINKS_AN_EVENT * counts, _MOST_LINKS)
    norms = ((np.bincount(log.items, log.weights**2, width) + _ADDED_EVENTS) ** -0.5).astype(np.float32)
    mix = np.zeros(CHANNELS, np.float32)
    mix[[NEARBY, NEXT, SOON_AFTER, AROUND, LATER, CLOSE, LATELY]] = 0.1, 0.5, 0.5, 1, 0.2, 0.3, 2
    mix[TOGETHER] = 0.2 if events.baskets is None else 1
    window = _WINDOW if encoding.ordered else _UNORDERED_WINDOW

    def work(start: int, stop: int, *scratch: Any) -> tuple[Rows, NDArray[np.uint8]]:
        chosen = np.full((stop - start, _MOST_LINKS), -1, np.int32)
        values = np.empty((stop - start, _MOST_LINKS, CHANNELS), np.float32)
        kernels.count_links(log, occurrences, window, shares, mix, norms, start, stop, chosen, values, *scratch)
        kept = (chosen >= 0) & (np.arange(_MOST_LINKS) < most[start:stop, None])
        values = values[kept]
        halvings = -np.log2(np.maximum(values / LEVELS[-1], 1e-9))
        codes = np.clip(255.5 - 12 * halvings, 0, 255).astype(np.uint8)
        return Rows(starts_of(kept.sum(axis=1)), chosen[kept], values @ mix, width), codes

    def scratch() -> tuple[Any, ...]:
        return one_list(_MOST_LINKS), np.zeros((width, CHANNELS), np.float32), np.empty(width + 1, np.int32)

    tables, codes = zip(*pool.run(work, row_blocks(counts), scratch=scratch), strict=True)
    strongest = with_usual_best(Rows.stack(list(tables)), 1)
    slots, from_item, to_item = _low_rank(strongest, counts, seed)
    hops = _hops(strongest) if events.baskets is None else in_baskets(events, alike)
    return ItemGraph(strongest, np.concatenate(codes), LEVELS, mix, hops, slots, from_item, to_item)
