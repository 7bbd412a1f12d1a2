"""Kernels that weigh each event of a history in several ways, and sum the history up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import FloatMatrix, Floats, Ints, Longs
from corate.kernels import simd
from corate.kernels.jit import inline, kernel

_ONE = np.float32(1)
_LEAST = np.float32(1e-6)
_FADED_OUT = 20
# The columns of a history's summary. The total of each weighting follows them.
LENGTH, STEPS, LAST_AGE, FIRST_AGE, LAST_WAIT, TOTALS = range(6)


@inline
def rough_log(value: np.float32) -> np.float32:
    """Return log₂, exact at powers of two and straight between them. Unlike the real one, it vectorises."""
    return np.float32(simd.float_bits(np.float32(value))) * np.float32(2.0**-23) - np.float32(127)


class Weightings(NamedTuple):
    """One column for each weighting. An event weighs

    strength · by_class · exp(−by_position · events since − by_step · steps since − by_time · gap)
    / (1 + by_visit · gap) / basket size ^ by_size, where the gap is the time up to the history's last event.
    """

    by_position: Floats
    by_step: Floats
    by_time: Floats
    by_visit: Floats
    by_size: Floats
    by_class: FloatMatrix  # classes × weightings


class WeightedHistories(NamedTuple):
    """Row r is events starts[r]:stops[r], of which those from recent[r] on lead to other items."""

    starts: Longs
    recent: Longs
    stops: Longs
    items: Ints
    fitted_items: Ints  # each one's row in a table of the fit, whose last row is for any item that it lacks
    weights: FloatMatrix  # events × weightings
    ages: Floats
    steps_back: Floats
    scales: FloatMatrix  # rows × weightings: what gives the recent weights unit length
    summaries: FloatMatrix  # rows × (TOTALS + weightings), as logarithms


@kernel
def weigh(
    weightings: Weightings,
    strengths: Floats,
    classes: NDArray[np.uint8],
    times: Longs,
    baskets: Ints,
    now: int,
    unit: float,
    out: WeightedHistories,
) -> None:
    """Fill in `out`, which starts as zeros. Strengths, classes, times and baskets may each be empty."""
    count = len(weightings.by_step)
    for row in range(len(out.starts)):
        first, last = out.starts[row], out.stops[row] - 1
        if last < first:
            continue
        summary, squares = out.summaries[row], out.scales[row]
        absence = np.float32(max(now - times[last], 0) / unit if len(times) else 0)
        steps_back = np.float32(-1)
        step_start = last + 1
        log_size = last_wait = np.float32(0)
        for at in range(last, first - 1, -1):
            if at < step_start:
                steps_back += _ONE
                step_start = at
                while len(baskets) and step_start > first and baskets[step_start - 1] == baskets[at]:
                    step_start -= 1
                log_size = np.float32(np.log(at - step_start + 1))
            gap = np.float32(max(times[last] - times[at], 0) / unit if len(times) else 0)
            out.ages[at] = gap + absence
            out.steps_back[at] = steps_back
            if steps_back <= 1:
                last_wait = gap
            event_class = classes[at] if len(classes) else 0
            strength = strengths[at] if len(strengths) else _ONE
            for column in range(count):
                fading = weightings.by_position[column] * np.float32(last - at)
                fading += weightings.by_step[column] * steps_back
                fading += weightings.by_time[column] * gap
                fading += weightings.by_size[column] * log_size
                weight = np.exp(-fading) if fading < _FADED_OUT else np.float32(0)
                weight /= _ONE + weightings.by_visit[column] * gap
                weight *= weightings.by_class[event_class, column] * strength
                out.weights[at, column] = weight
                summary[TOTALS + column] += abs(weight)
                if at >= out.recent[row]:
                    squares[column] += weight * weight
        for column in range(count):
            squares[column] = _ONE / np.sqrt(squares[column] + _LEAST)
            summary[TOTALS + column] = rough_log(summary[TOTALS + column] + np.float32(0.1))
        summary[LENGTH] = rough_log(np.float32(last - first + 1))
        summary[STEPS] = rough_log(steps_back + _ONE)
        summary[LAST_AGE] = rough_log(absence + np.float32(0.001))
        summary[FIRST_AGE] = rough_log(out.ages[first] + np.float32(0.01))
        summary[LAST_WAIT] = rough_log(last_wait + _LEAST)


@kernel
def average_items(histories: WeightedHistories, table: FloatMatrix, means: FloatMatrix) -> None:
    """Average some first columns of `table` over each row's recent items: evenly, and then by 1 / (1 + steps back)²."""
    count = means.shape[1] // 2
    for row in range(len(histories.starts)):
        even_total = latest_total = _LEAST
        for at in range(histories.recent[row], histories.stops[row]):
            share = _ONE / (_ONE + histories.steps_back[at]) ** 2
            even_total += _ONE
            latest_total += share
            for column in range(count):
                value = table[histories.fitted_items[at], column]
                means[row, column] += value
                means[row, count + column] += value * share
        for column in range(count):
            means[row, column] /= even_total
            means[row, count + column] /= latest_total
