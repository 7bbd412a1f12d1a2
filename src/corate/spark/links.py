"""Each item's best links to other items, found by comparing two blocks of items at a time.

A task holds all the ratings of its two blocks, so a pair's sums never cross the network. An item's best links
overall are among its best within each pair of blocks, so the tasks' short lists only need merging.
"""

import heapq
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD

from corate.arrays import Ints, Longs
from corate.kernels.lists.select import BestLists, offer_all, unpack
from corate.kernels.rows import Rows
from corate.models.shards import Find
from corate.spark.tasks import Packed, partition_ratings, per_partition, regroup, task_slots


def balanced_blocks(counts: Longs, count: int) -> list[Ints]:
    """Deal items out, most rated first, each to the block with the fewest ratings so far."""
    loads, owners = [(0, block) for block in range(count)], np.empty(len(counts), np.int32)
    order = np.argsort(-counts, kind="stable")
    for item, ratings in zip(order.tolist(), counts[order].tolist(), strict=True):
        load, owners[item] = loads[0]
        heapq.heapreplace(loads, (load + ratings + 1, loads[0][1]))
    return [np.flatnonzero(owners == block).astype(np.int32) for block in range(count)]


class Blocks(NamedTuple):
    items: list[Ints]
    width: int

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.items)), 2))


def _scatter(blocks: Blocks, index: int, encoded: Iterator[Rows]) -> Iterator[tuple[int, Any]]:
    for by_user in encoded:
        by_item = by_user.transpose()
        pieces = [Packed.of(by_item.take(items)) for items in blocks.items]
        for task, (first, second) in enumerate(blocks.pairs):
            yield task, (index, (pieces[first], pieces[second]))


def _compare(blocks: Blocks, find: Find, task: int, pieces: list[Any]) -> Iterator[tuple[int, Any]]:
    pair = blocks.pairs[task]
    members = np.concatenate([blocks.items[block] for block in pair])
    order = np.argsort(members).astype(np.int32)  # in order of id, since that breaks ties
    members, parts = members[order], []
    while pieces:
        rows = Rows.stack([piece.rows() for piece in pieces.pop(0)]).transpose(order)
        parts.append(rows._replace(indptr=np.unique(rows.indptr)))  # without the users who have none of these
    by_user = Rows.stack(parts)
    del parts, rows
    found = find(by_user, members)
    for block, other in (pair, pair[::-1]):
        inside = np.isin(members, blocks.items[block])
        lists = found.take(np.flatnonzero(inside))
        # Links within a block turn up in each of its tasks, and only one may report them.
        if other != (block + 1) % len(blocks.items):
            lists = lists.keep(~inside[lists.indices])
        yield block, (task, Rows(lists.indptr, members[lists.indices], lists.values, blocks.width))


def _merge(keep: int, _: int, found: list[Rows]) -> Iterator[Rows]:
    offers = np.sum([rows.lengths for rows in found], axis=0)
    lists = BestLists.of(np.minimum(offers + 1, 2 * keep + 16), keep)
    for rows in found:
        offer_all(rows, lists)
    room = Rows(lists.starts, *unpack(lists.keys), found[0].width)
    yield room.keep(np.arange(room.size) < np.repeat(lists.ends, room.lengths))


def _block_count(encoded: RDD, counts: Longs) -> int:
    """Blocks hold three partitions' worth of ratings at most. There are enough pairs of them for every task slot."""
    count = max(-(-int(counts.sum()) // (3 * partition_ratings(encoded.context))), 2)
    while count * (count - 1) // 2 < task_slots(encoded.context):
        count += 1
    return max(min(count, len(counts)), 2)


def best_links(encoded: RDD, find: Find, counts: Longs, keep: int) -> Rows:
    """Return what `find` would for all the items, given partitions of users × items and each item's entries."""
    blocks = Blocks(balanced_blocks(counts, _block_count(encoded, counts)), len(counts))
    pieces = per_partition(encoded, partial(_scatter, blocks))
    found = regroup(pieces, len(blocks.pairs), partial(_compare, blocks, find))
    merged = Rows.stack(regroup(found, len(blocks.items), partial(_merge, min(keep, len(counts)))).collect())
    return merged.take(np.argsort(np.concatenate(blocks.items)))
