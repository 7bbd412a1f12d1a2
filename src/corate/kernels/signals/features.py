"""Kernels that describe each candidate of a history. `places` is as wide as the catalogue, and is left all zeros."""

from typing import NamedTuple

import numpy as np

from corate.arrays import ByteMatrix, FloatCube, FloatMatrix, Floats, Ints
from corate.kernels import simd
from corate.kernels.jit import helper, kernel
from corate.kernels.products import fetch_entries, fetch_row
from corate.kernels.rows import Rows
from corate.kernels.signals.history import WeightedHistories, rough_log
from corate.kernels.signals.links import CHANNELS

RANK, PERIODS, UNITS = 64, 96, 32
_LEAST_LOG, _MOST_LOG = np.float32(-40), np.float32(20)
_AHEAD = 4
# Each weighting of a history meets the channels of the links, and then the hops, attributes and low-rank form.
HOPS, ALIKE, LOW_RANK = range(CHANNELS, CHANNELS + 3)
SCORERS = CHANNELS + 3
# After a sum for each weighting, these describe the user's own events with the candidate.
COUNT, FIRST_AGE, FIRST_BACK, LAST_AGE, LAST_BACK, LAST_GAP, MEAN_GAP, RATE, FADED, HAS, REPEATED = range(11)
_ONE = np.float32(1)
_SOON = np.float32(0.02)


class LinkTables(NamedTuple):
    """Item-to-item evidence."""

    links: Rows
    codes: ByteMatrix  # links × CHANNELS, as places in `levels`
    levels: Floats
    hops: Rows
    alike: Rows
    slots: Ints  # each item's row in the two below, of which row 0 is zeros
    from_item: FloatMatrix
    to_item: FloatMatrix


@helper
def _mark(candidates: Rows, row: int, places: Ints, marked: np.bool_) -> None:
    for at in range(candidates.indptr[row], candidates.indptr[row + 1]):
        places[candidates.indices[at]] = at + 1 if marked else 0


@helper
def _add_table(table: Rows, item: int, scorer: np.int64, weights: Floats, places: Ints, out: FloatMatrix) -> None:
    for at in range(np.uint64(table.indptr[item]), np.uint64(table.indptr[item + 1])):
        place = places[np.uint32(table.indices[at])]
        if place:
            for weighting in range(len(weights)):
                out[place - 1, weighting * SCORERS + scorer] += weights[weighting] * table.values[at]


@kernel
def add_links(
    histories: WeightedHistories,
    tables: LinkTables,
    candidates: Rows,
    candidate_slots: Ints,
    places: Ints,
    weights: Floats,
    points: FloatMatrix,
    out: FloatMatrix,
) -> None:
    """Add Σ weight × link over the recent events to `out`, which has a column for each weighting and scorer."""
    links, items = tables.links, histories.fitted_items
    decoded = points[-1]
    for row in range(len(histories.starts)):
        _mark(candidates, row, places, np.bool_(True))
        for weighting in range(len(weights)):
            simd.store(points, weighting * RANK, simd.zeros(points, RANK))

        for event in range(histories.recent[row], histories.stops[row]):
            coming = np.int64(items[min(event + 2, len(items) - 1)])
            fetch_entries(links, coming)
            fetch_entries(tables.hops, coming)
            fetch_entries(tables.alike, coming)
            fetch_row(tables.from_item, tables.slots[coming])
            item = items[event]
            point = simd.load(tables.from_item, tables.slots[item] * RANK, RANK)
            for weighting in range(len(weights)):
                weights[weighting] = histories.weights[event, weighting] * histories.scales[row, weighting]
                moved = simd.load(points, weighting * RANK, RANK) + point * weights[weighting]
                simd.store(points, weighting * RANK, moved)
            for at in range(np.uint64(links.indptr[item]), np.uint64(links.indptr[item + 1])):
                place = places[np.uint32(links.indices[at])]
                if place:
                    for channel in range(CHANNELS):
                        decoded[channel] = tables.levels[tables.codes[at, channel]]
                    link = simd.load(decoded, 0, CHANNELS)
                    for weighting in range(len(weights)):
                        to = (place - 1) * out.shape[1] + weighting * SCORERS
                        simd.store(out, to, simd.load(out, to, CHANNELS) + link * weights[weighting])
            _add_table(tables.hops, item, np.int64(HOPS), weights, places, out)
            _add_table(tables.alike, item, np.int64(ALIKE), weights, places, out)

        for pair in range(candidates.indptr[row], candidates.indptr[row + 1]):
            fetch_row(tables.to_item, candidate_slots[min(pair + _AHEAD, len(out) - 1)])
            point = simd.load(tables.to_item, candidate_slots[pair] * RANK, RANK)
            for weighting in range(len(weights)):
                product = simd.total(simd.load(points, weighting * RANK, RANK) * point)
                out[pair, weighting * SCORERS + LOW_RANK] = product
        _mark(candidates, row, places, np.bool_(False))


@kernel
def add_habits(histories: WeightedHistories, candidates: Rows, places: Ints, out: FloatMatrix) -> None:
    """Describe the user's own events with each candidate. Other candidates keep zeros."""
    n_weightings = histories.weights.shape[1]
    for row in range(len(histories.starts)):
        _mark(candidates, row, places, np.bool_(True))
        for event in range(histories.starts[row], histories.stops[row]):
            place = places[histories.items[event]]
            if not place:
                continue
            for weighting in range(n_weightings):
                out[place - 1, weighting] += histories.weights[event, weighting]
            habit = out[place - 1, n_weightings:]
            age, steps_back = histories.ages[event], histories.steps_back[event]
            if habit[COUNT] == 0:
                habit[FIRST_AGE], habit[FIRST_BACK] = age, steps_back
            else:
                habit[LAST_GAP] = abs(habit[LAST_AGE] - age)
            habit[LAST_AGE], habit[LAST_BACK] = age, steps_back
            habit[COUNT] += _ONE
            habit[FADED] += _ONE / (_ONE + age * age * np.float32(0.25))

        for pair in range(candidates.indptr[row], candidates.indptr[row + 1]):
            habit = out[pair, n_weightings:]
            count = habit[COUNT]
            if not count:
                continue
            for weighting in range(n_weightings):
                total = out[pair, weighting]
                out[pair, weighting] = np.copysign(rough_log(_ONE + 3 * abs(total)), total)
            habit[MEAN_GAP] = abs(habit[FIRST_AGE] - habit[LAST_AGE]) / max(count - _ONE, _ONE)
            habit[RATE] = count / (habit[FIRST_BACK] + 2)
            habit[FIRST_BACK] += _ONE
            habit[LAST_BACK] += _ONE
            for column in range(HAS):
                habit[column] = rough_log(_ONE + habit[column] / _SOON)
            habit[HAS] = 1
            habit[REPEATED] = count > 1
        _mark(candidates, row, places, np.bool_(False))


@kernel
def add_values(table: Rows, candidates: Rows, places: Ints, out: Floats) -> None:
    """Add what the same row of a table holds for each candidate."""
    for row in range(len(candidates.indptr) - 1):
        _mark(candidates, row, places, np.bool_(True))
        for at in range(np.uint64(table.indptr[row]), np.uint64(table.indptr[row + 1])):
            place = places[np.uint32(table.indices[at])]
            if place:
                out[place - 1] += table.values[at]
        _mark(candidates, row, places, np.bool_(False))


@kernel
def weigh_periods(timeline: FloatMatrix, slots: Ints, near: FloatCube, candidates: Rows, out: FloatMatrix) -> None:
    """Write the log of each candidate's timeline, under each of its row's weightings of the periods."""
    for row in range(len(near)):
        for pair in range(candidates.indptr[row], candidates.indptr[row + 1]):
            fetch_row(timeline, slots[min(pair + _AHEAD, len(out) - 1)])
            counts = simd.load(timeline, slots[pair] * PERIODS, PERIODS)
            for spread in range(near.shape[1]):
                weights = simd.load(near, (row * near.shape[1] + spread) * PERIODS, PERIODS)
                out[pair, spread] = rough_log(simd.total(counts * weights) + _SOON)


@kernel
def prepare(features: FloatMatrix, scales: Floats, lows: Floats, highs: Floats) -> None:
    """Turn each x that has a scale into ± log₂(1 + scale · |x|), and then keep each feature within its bounds."""
    for row in range(len(features)):
        for column in range(len(scales)):
            value = features[row, column]
            compressed = np.copysign(rough_log(_ONE + abs(value) * scales[column]), value)
            value = compressed if scales[column] > 0 else value
            features[row, column] = min(max(value, lows[column]), highs[column])


@kernel
def score_rows(
    features: FloatMatrix, inner: FloatMatrix, biases: Floats, least: Floats, outer: Floats, scores: Floats
) -> None:
    """Write exp(outer · max(row·inner + biases, least)). BLAS would wake its threads even for one list's rows."""
    for row in range(0, len(features), 2):
        next_row = min(row + 1, len(features) - 1)  # two rows share each load of the weights
        sums = next_sums = simd.load(biases, 0, UNITS)
        for column in range(features.shape[1]):
            weights = simd.load(inner, column * UNITS, UNITS)
            sums += weights * features[row, column]
            next_sums += weights * features[next_row, column]
        floors, outer_weights = simd.load(least, 0, UNITS), simd.load(outer, 0, UNITS)
        scores[row] = simd.total(simd.larger(sums, floors) * outer_weights)
        scores[next_row] = simd.total(simd.larger(next_sums, floors) * outer_weights)
    for row in range(len(scores)):
        scores[row] = np.exp(min(max(scores[row], _LEAST_LOG), _MOST_LOG))
