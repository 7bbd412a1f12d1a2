"""How often items go together: exactly for the most rated items, the head, and as short lists for the tail."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints, Longs
from corate.data.interactions import Interactions
from corate.kernels import pool
from corate.kernels.linear import gram
from corate.kernels.rows import Rows, starts_of
from corate.models.shards import Local, Shards
from corate.progress import task

# Turns ratings into a model's inputs. It is sent to other processes, so it is no closure.
Encoder = Callable[[Rows], Rows]

TAIL_NEIGHBOURS = 20
# One machine finds the tail's neighbours from this many ratings at most.
MOST_TAIL_RATINGS = 32_000_000
LONGEST_HISTORY = 2048
SHORT_PROFILE = 10
_CHANCE_SHARE = 0.95
_FEWEST_HEAD_RATINGS = 4
_SMALL_CATALOGUE = 1024
_CHUNK_ENTRIES = 1 << 21
_PIECE_ENTRIES = 1 << 16


def _item_counts(part: Interactions) -> Longs:
    return part.by_user.column_lengths()


class PopularityOrder(NamedTuple):
    """Items by falling number of ratings. An item's position in that order is its place."""

    order: Ints  # the item at each place
    counts: Longs  # at each place

    @staticmethod
    def take(shards: Shards) -> "PopularityOrder":
        counts = shards.total(_item_counts)
        order = np.argsort(-counts, kind="stable").astype(np.int32)
        return PopularityOrder(order, counts[order])

    def head(self, most: int) -> int:
        """Count the items that are worth dense work: all of a small catalogue, else those with a few ratings."""
        common = int(np.count_nonzero(self.counts >= _FEWEST_HEAD_RATINGS))
        return min(max(common, _SMALL_CATALOGUE), most, len(self.order))


def places_of(order: Ints) -> Ints:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def brevity(rows: Rows, short: float) -> Floats:
    """Return short / (short + n) for each entry of a profile of n.

    In a long history even a low rating shows what the user tends to choose. In a short one it says what to avoid.
    """
    lengths = rows.lengths
    return np.divide(short, short + lengths, dtype=np.float32).repeat(lengths)


def sample_of(shards: Shards, ratings: int, seed: int) -> Interactions:
    """Return all the data, or as many users as have about this many ratings."""
    return shards.sample(max(shards.n_users * ratings // max(shards.size, 1), 1), seed)


def _encoded(rows: Rows, encode: Encoder) -> Rows:
    return Rows.stack(pool.run(lambda start, stop: encode(rows.slice(start, stop)), rows.blocks(_PIECE_ENTRIES)))


def chunks(part: Interactions, encode: Encoder, label: str = "") -> Iterator[Rows]:
    """Encode a few users at a time, so that no copy of the whole matrix is made."""
    spans = part.by_user.blocks(_CHUNK_ENTRIES)
    with task(label if len(spans) > 1 else "", len(spans)) as advance:
        for span in spans:
            yield _encoded(part.by_user.slice(*span), encode)
            advance(1)


def sum_over(part: Interactions, encode: Encoder, by_item: Callable[[Rows], np.ndarray]) -> np.ndarray:
    """Add up figures for each item over blocks of encoded users."""
    rows = part.by_user
    spans = rows.blocks(max(_PIECE_ENTRIES, 4 * part.n_items)) or [(0, 0)]
    return reduce(np.add, pool.stream(lambda start, stop: by_item(encode(rows.slice(start, stop))), spans))


def lower_gram(part: Interactions, encode: Encoder, size: int) -> Floats:
    """Return the lower triangle of XᵀX, for the first `size` inputs."""
    sums = np.zeros((size, size), np.float32)
    for inputs in chunks(part, encode, "Counting pairs of items"):
        gram.add_gram(inputs, sums)
    return sums


def _in_pieces(encode: Encoder, rows: Rows) -> Rows:
    """Deal each very long history out into several. A crawler's would take time by its square, and say nothing."""
    inputs = encode(rows)
    lengths = inputs.lengths
    if lengths.max(initial=0) <= LONGEST_HISTORY:
        return inputs
    pieces = np.maximum(-(-lengths // LONGEST_HISTORY), 1)
    firsts, long = starts_of(pieces), np.flatnonzero(pieces > 1)
    sizes, indices, values = lengths.repeat(pieces), inputs.indices.copy(), inputs.values.copy()
    for row in long.tolist():
        own = slice(*inputs.indptr[row : row + 2])
        piece = indices[own] % pieces[row]
        order = np.argsort(piece, kind="stable")
        indices[own], values[own] = indices[own][order], values[own][order]
        sizes[firsts[row] : firsts[row + 1]] = np.bincount(piece, minlength=pieces[row])
    return Rows(starts_of(sizes), indices, values, inputs.width)


def _column_sums(part: Interactions, encode: Encoder) -> tuple[Floats, Floats, Longs]:
    """Return each input's Σx², its products with all inputs together, and its number of entries."""

    def sums(rows: Rows) -> np.ndarray:
        weights = rows.values**2, rows.values * rows.sums()[0].repeat(rows.lengths), None
        return np.array([np.bincount(rows.indices, each, part.n_items) for each in weights])

    squares, row_products, counts = sum_over(part, encode, sums)
    return squares.astype(np.float32), row_products.astype(np.float32), counts.astype(np.int64)


def _closeness(head: int, chance: Floats, scales: Floats, inputs: Rows, places: Ints) -> Rows:
    """Link the tail among some places, by (G_tj − chance_t·chance_j)·scale_j."""
    chance, scales, first = chance[places], scales[places], int(np.searchsorted(places, head))
    return gram.closest(inputs, first, TAIL_NEIGHBOURS, chance, scales, "Linking rare items")


def tail_weights(shards: Shards, encode: Encoder, head: int, penalty: float, seed: int) -> tuple[Rows, Rows]:
    """Link each tail item t to its closest items j. Return the weights from the tail to the head, and into the tail.

    With G = XᵀX, the weight from t to j is G_tj / (G_tt + penalty). The weights into t are its ridge regression
    on its neighbours, if those are related only through t: c_j / (1 + Σ c·G_t / G_tt), c_j = G_tj / (G_jj + penalty).
    Rows are inputs and columns are targets, both by place.
    """
    if head == shards.n_items:
        return Rows.empty(head, head), Rows.empty(head, head)
    if isinstance(shards, Local):
        shards = Local(sample_of(shards, MOST_TAIL_RATINGS, seed))
    encode = partial(_in_pieces, encode)
    squares, row_products, counts = shards.total(_column_sums, encode)
    # Products are measured against chance, or every rare item would be closest to the same few hits.
    chance = np.maximum(row_products, 0) * np.float32(_CHANCE_SHARE / max(row_products.sum(), 1)) ** 0.5
    scales = 1 / np.sqrt(squares + np.float32(penalty / 4))
    find = partial(_closeness, head, chance, scales)
    links = shards.links(lambda part: _encoded(part.by_user, encode), find, counts, TAIL_NEIGHBOURS)
    tail, ridged = links.row_numbers(), squares + np.float32(penalty)
    links = links.with_values(links.values / scales[links.indices] + chance[tail] * chance[links.indices])
    outward = links.with_values(links.values / ridged[tail]).keep(links.indices < head)
    alone = links.values / ridged[links.indices]
    overlap = 1 + np.bincount(tail, alone * links.values / squares[tail], links.height)
    return outward._replace(width=head), links.with_values(alone / overlap[tail]).transpose()


def add_up(parts: list[tuple[float, Rows]], height: int, width: int) -> Rows:
    """Return Σ factor × rows, each padded to one shape."""
    total = Rows.empty(height, width).to_scipy()
    for factor, rows in parts:
        indptr = np.pad(rows.indptr, (0, height - rows.height), mode="edge")
        total = total + Rows(indptr, rows.indices, rows.values * np.float32(factor), width).to_scipy()
    total.sort_indices()
    return Rows.of(total.indptr, total.indices, total.data, width)
