"""What happens to lists after scoring: caps, diversity, and the terms worth naming."""

import numpy as np
from numpy.typing import NDArray

from corate.arrays import FloatMatrix, Floats, IntMatrix, Ints, LongMatrix
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows


@kernel
def keep_within_caps(
    items: IntMatrix,
    scores: FloatMatrix,
    groups: Rows,
    limits: Ints,
    counts: Ints,
    kept_items: IntMatrix,
    kept_scores: FloatMatrix,
) -> None:
    """Fill each kept row with the first items that put none of their groups over its limit. `counts` is all 0."""
    for row in range(len(items)):
        kept = 0
        for place in range(items.shape[1]):
            item = items[row, place]
            if item < 0 or kept == kept_items.shape[1]:
                break
            fits = True
            for at in range(groups.indptr[item], groups.indptr[item + 1]):
                fits &= counts[groups.indices[at]] < limits[groups.indices[at]]
            if fits:
                for at in range(groups.indptr[item], groups.indptr[item + 1]):
                    counts[groups.indices[at]] += 1
                kept_items[row, kept], kept_scores[row, kept] = item, scores[row, place]
                kept += 1
        for place in range(kept_items.shape[1]):
            if place >= kept:
                kept_items[row, place], kept_scores[row, place] = -1, 0
                continue
            for at in range(groups.indptr[kept_items[row, place]], groups.indptr[kept_items[row, place] + 1]):
                counts[groups.indices[at]] = 0


def pick_varied(
    items: Ints, scores: Floats, depth: int, n: int, points: Floats, groups: Rows, loss: float, start: int, stop: int
) -> None:
    """Reorder the first `depth` positive scores of each row in place, as `Diversifier` describes."""
    scratch = np.empty(depth, np.float32), np.empty(depth, np.float32), np.zeros(groups.width, np.float32)
    _pick_varied(items[start:stop], scores[start:stop], n, points, groups, loss, *scratch)


@kernel
def _pick_varied(
    items: IntMatrix,
    scores: FloatMatrix,
    n: int,
    points: FloatMatrix,
    groups: Rows,
    loss: float,
    alike: Floats,
    kept: Floats,
    picked: Floats,
) -> None:
    for row in range(len(items)):
        count = 0
        while count < min(len(alike), items.shape[1]) and items[row, count] >= 0 and scores[row, count] > 0:
            alike[count], kept[count] = 0, 1
            count += 1
        for place in range(min(n, count)):
            best, best_score = place, np.float32(-1)
            for at in range(place, count):
                score = np.float32(scores[row, at] * (1 - loss * alike[at]) * kept[at])
                if score > best_score or (score == best_score and items[row, at] < items[row, best]):
                    best, best_score = at, score
            item = items[row, best]
            items[row, best], scores[row, best] = items[row, place], scores[row, place]
            alike[best], kept[best] = alike[place], kept[place]
            items[row, place], scores[row, place] = item, max(best_score, np.float32(1e-30))
            for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                picked[groups.indices[entry]] = groups.values[entry]
            for at in range(place + 1, count):
                other, cosine = items[row, at], np.float32(0)
                for axis in range(points.shape[1]):
                    cosine += points[item, axis] * points[other, axis]
                alike[at] = max(alike[at], cosine)
                for entry in range(groups.indptr[other], groups.indptr[other + 1]):
                    kept[at] *= 1 - loss * picked[groups.indices[entry]] * groups.values[entry]
            for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                picked[groups.indices[entry]] = 0


@kernel
def strongest_terms(
    terms: Rows,
    histories: Rows,
    signs: NDArray[np.int8],
    rows: Ints,
    items: Ints,
    least: Floats,
    entry_of: Ints,
    entries: LongMatrix,
    sizes: FloatMatrix,
) -> None:
    """Find each pair's largest terms above `least`, as entries of its history. `entries` starts as -1 and `sizes` as 0.

    Their last column is for the listed item itself, the one before for the best entry whose sign is 0,
    and the others for the best entries whose sign is 1, in order. `entry_of` is 0 for each item.
    """
    liked = entries.shape[1] - 2
    for pair in range(len(rows)):
        history = range(histories.indptr[rows[pair]], histories.indptr[rows[pair] + 1])
        if pair == 0 or rows[pair] != rows[pair - 1]:
            for at in history:
                entry_of[histories.indices[at]] = at + 1
        entries[pair, liked + 1] = entry_of[items[pair]] - 1
        for at in range(terms.indptr[pair], terms.indptr[pair + 1]):
            entry, size = entry_of[terms.indices[at]] - 1, terms.values[at]
            if entry < 0 or size <= least[pair] or signs[entry] < 0:
                continue
            if terms.indices[at] == items[pair]:
                sizes[pair, liked + 1] += size
            elif signs[entry] == 0:
                if size > sizes[pair, liked]:
                    entries[pair, liked], sizes[pair, liked] = entry, size
            elif size > sizes[pair, liked - 1]:
                place = liked - 1
                while place > 0 and size > sizes[pair, place - 1]:
                    entries[pair, place], sizes[pair, place] = entries[pair, place - 1], sizes[pair, place - 1]
                    place -= 1
                entries[pair, place], sizes[pair, place] = entry, size
        if pair + 1 == len(rows) or rows[pair] != rows[pair + 1]:
            for at in history:
                entry_of[histories.indices[at]] = 0
