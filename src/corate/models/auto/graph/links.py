"""Which items follow, precede and go with which, and the wider neighbourhoods that those links imply."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.events import Events
from corate.data.interactions import entry_keys, rows_of_keys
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
from corate.models.auto.known import Known, Part
from corate.models.auto.linear.evidence import taste
from corate.models.spectral import iterate
from corate.models.state import State, require, require_indices, require_shape

NEARBY, NEXT, SOON_AFTER, AROUND, TOGETHER, LATER = range(6)
CHANNEL_NAMES = ("nearby", "next", "soon after", "around", "together", "later", "close in time", "lately")
_FURTHEST_STEP = 40
_WINDOW, _UNORDERED_WINDOW = 48, 128
_MOST_LINKS, _LINKS_AN_EVENT = 128, 6
_HOP_THROUGH, _MOST_HOPS = 24, 64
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


def _weights(part: Part, usual_length: float) -> Floats:
    events, scale, lengths = part.events, part.scale, part.events.lengths
    user_weights = (np.maximum(lengths, 1) / usual_length) ** -0.25
    weights = part.repeats**-0.5 * user_weights.astype(np.float32).repeat(lengths)
    if scale.kind == "ratings" and events.values is not None:
        weights *= np.maximum(taste(scale, events.values), 0.05)
    elif scale.unit:
        weights *= part.encoding.strengths(events, scale)
    weights[part.classes == AGAINST] = 0.01
    return weights


def _counts_and_squares(part: Part, usual_length: float) -> tuple[Longs, Doubles]:
    items, width = part.events.items, part.events.width
    squares = np.bincount(items, _weights(part, usual_length) ** 2, width)
    return np.bincount(items, minlength=width), squares.astype(np.float64, copy=False)


def _columns(part: Part, usual_length: float) -> tuple[np.ndarray, ...]:
    """Return the fields of `LinkEvents` but the first."""
    weights = _weights(part, usual_length)
    steps = np.cumsum(part.events.step_starts(), dtype=np.int32)
    if part.ages is not None:
        moments = 100 * part.ages
        recency = np.exp(-np.minimum(2 * part.ages, 20))
    else:
        moments = steps.astype(np.float32) if part.encoding.ordered else np.zeros_like(weights)
        recency = np.zeros_like(weights)
    return part.events.items, weights, steps, part.classes, moments, recency


def _log(part: Part, usual_length: float) -> kernels.LinkEvents:
    dtypes = np.int32, np.float32, np.int32, np.uint8, np.float32, np.float32
    columns: list[Any] = [np.empty(part.events.size, dtype) for dtype in dtypes]
    start = 0
    for block in part.in_blocks(_columns, usual_length):
        stop = start + len(block[0])
        for column, piece in zip(columns, block, strict=True):
            column[start:stop] = piece
        start = stop
    return kernels.LinkEvents(for_kernel(part.events.indptr, np.int64), *columns)


def _codes(channels: Floats) -> NDArray[np.uint8]:
    halvings = -np.log2(np.maximum(channels / LEVELS[-1], 1e-9))
    return np.clip(255.5 - 12 * halvings, 0, 255).astype(np.uint8)


class _Counting(NamedTuple):
    """What each partition's count must know of the whole log."""

    usual_length: float  # of the history that an event is in
    norms: Floats
    most: Longs  # links of each item
    mix: Floats


@dataclass(frozen=True, eq=False)
class _Counted:
    """Each item's strongest links among some users."""

    links: Rows
    codes: NDArray[np.uint8]
    counting: _Counting

    def __add__(self, other: "_Counted") -> "_Counted":
        """A link that was too weak to be kept among the other users gains nothing from them."""
        keys, places = np.unique(np.append(entry_keys(self.links), entry_keys(other.links)), return_inverse=True)
        channels = np.zeros((len(keys), CHANNELS), np.float32)
        channels[places[: self.links.size]] = LEVELS[self.codes]
        channels[places[self.links.size :]] += LEVELS[other.codes]
        both = rows_of_keys(keys, channels @ self.counting.mix, self.links.height, self.links.width)
        best_first = np.lexsort((-both.values, both.row_numbers()))
        is_kept = both.places() < self.counting.most.repeat(both.lengths)
        links = both._replace(indices=both.indices[best_first], values=both.values[best_first]).keep(is_kept)
        return _Counted(links, _codes(channels[best_first[is_kept]]), self.counting)


def _count_links(part: Part, counting: _Counting) -> _Counted:
    usual_length, norms, most, mix = counting
    log, width = _log(part, usual_length), part.events.width
    occurrences = occurrences_of(Events(log.indptr, log.items, width))
    shares = _shares(part.encoding, part.events)
    window = _WINDOW if part.encoding.ordered else _UNORDERED_WINDOW

    def work(start: int, stop: int, *scratch: Any) -> tuple[Rows, NDArray[np.uint8]]:
        chosen = np.full((stop - start, _MOST_LINKS), -1, np.int32)
        values = np.empty((stop - start, _MOST_LINKS, CHANNELS), np.float32)
        kernels.count_links(log, occurrences, window, shares, mix, norms, start, stop, chosen, values, *scratch)
        kept = (chosen >= 0) & (np.arange(_MOST_LINKS) < most[start:stop, None])
        values = values[kept]
        return Rows(starts_of(kept.sum(axis=1)), chosen[kept], values @ mix, width), _codes(values)

    def scratch() -> tuple[Any, ...]:
        return one_list(_MOST_LINKS), np.zeros((width, CHANNELS), np.float32), np.empty(width + 1, np.int32)

    tables, codes = zip(*pool.run(work, row_blocks(np.diff(occurrences.indptr)), scratch=scratch), strict=True)
    return _Counted(Rows.stack(list(tables)), np.concatenate(codes), counting)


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
    hops = best_products(links, links, _HOP_THROUGH, _MOST_HOPS)
    return with_usual_best(hops.keep(hops.places() < 2 * links.lengths.repeat(hops.lengths)), 0.4)


def learn_graph(known: Known) -> ItemGraph:
    events = known.events
    usual_length = float(events.lengths @ events.lengths.astype(np.float64) / events.size)
    counts, squares = known.total(_counts_and_squares, usual_length)
    norms = ((squares + _ADDED_EVENTS) ** -0.5).astype(np.float32)
    most = np.minimum(_LINKS_AN_EVENT * counts, _MOST_LINKS)
    mix = np.zeros(CHANNELS, np.float32)
    mix[[NEARBY, NEXT, SOON_AFTER, AROUND, LATER, CLOSE, LATELY]] = 0.1, 0.5, 0.5, 1, 0.2, 0.3, 2
    mix[TOGETHER] = 0.2 if events.baskets is None else 1

    counted = known.total_of_partitions(_count_links, _Counting(usual_length, norms, most, mix))
    strongest = with_usual_best(counted.links, 1)
    slots, from_item, to_item = _low_rank(strongest, counts, known.seed)
    hops = _hops(strongest) if events.baskets is None else in_baskets(events, known.alike)
    return ItemGraph(strongest, counted.codes, LEVELS, mix, hops, slots, from_item, to_item)
