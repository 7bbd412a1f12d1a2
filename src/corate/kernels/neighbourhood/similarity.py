"""Every similarity and weighting, as a formula over a pair's running sums.

x and y are two rows' values on the n columns that both have; n_a and n_b count all their values,
and N all columns. A zero denominator gives 0.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Doubles, Floats, IntMatrix
from corate.kernels.jit import helper, inline

EUCLIDEAN, MANHATTAN, MSD, COSINE, FULL_COSINE, PEARSON, TANIMOTO, JACCARD, LOG_LIKELIHOOD = range(9)
NONE, DICE, PRODUCT, SIGNIFICANCE, SHRINK = range(5)

# A batch of pairs is an array with one row for each of these.
N, XY, X, Y, XX, YY, SQUARED_GAP, GAP, N_A, N_B, INVERSE_NORMS = np.arange(11)
SUMS, FACTS = 8, 11

# The groups of sums that a scan can gather, as bits: Σxy alone; with n; with all moments; n and the gaps.
PRODUCTS, COUNTS, MOMENTS, GAPS = 0, 1, 2, 4
_NEEDS = {EUCLIDEAN: GAPS, MANHATTAN: GAPS, MSD: GAPS, COSINE: MOMENTS, PEARSON: MOMENTS, TANIMOTO: MOMENTS}

# A correlation this close to 0 or ±1 is rounding noise. Left alone, noise would choose neighbours.
NOISE = 3e-7

# Running sums are in double precision where single would lose a correlation.
Sum = TypeVar("Sum", np.float32, np.float64)
Sums = NDArray[Sum]
Pairs = Annotated[NDArray[Sum], 2]


class Measure(NamedTuple):
    formula: int
    weighting: int = NONE
    parameter: float = 0.0  # the weighting's threshold or shrinkage
    min_overlap: int = 1
    textbook: bool = False  # map correlations to 0..1

    @property
    def needs(self) -> int:
        plain = self[:2] == (FULL_COSINE, NONE) and self.min_overlap == 1
        return _NEEDS.get(self.formula, PRODUCTS if plain else COUNTS)


class Measures(NamedTuple):
    """Several measures that share one scan, in the form that kernels take."""

    codes: IntMatrix  # formula, weighting, min_overlap, textbook
    parameters: Doubles
    needs: int
    columns: int
    x_log_x: Doubles
    # Unweighted, a few shared columns agree most easily. Meeting the best rows first spares most selecting.
    favour_rare: bool

    @staticmethod
    def of(measures: list[Measure], columns: int) -> "Measures":
        codes = np.array([(m.formula, m.weighting, m.min_overlap, m.textbook) for m in measures], np.int32)
        counts = np.arange(columns + 1.0 if LOG_LIKELIHOOD in codes[:, 0] else 0.0)
        needs = sum({measure.needs for measure in measures})
        parameters = np.array([measure.parameter for measure in measures], np.float64)
        favour_rare = measures[0].weighting == NONE and measures[0].formula in _NEEDS
        return Measures(codes, parameters, needs, columns, counts * np.log(np.maximum(counts, 1)), favour_rare)


@inline
def moments(x: Any, y: Any, both: Any) -> tuple[Any, Any, Any, Any, Any]:
    """One column's part of Σxy, Σx, Σy, Σx², Σy². `both` is 1, or 0 where x is missing and so 0 itself."""
    return x * y, x, both * y, x * x, both * (y * y)


@inline
def gaps(x: Any, y: Any, both: Any) -> tuple[Any, Any]:
    """One column's part of Σ(x−y)² and Σ|x−y|."""
    gap = x - both * y
    return gap * gap, abs(gap)


@inline
def _denoise(correlation: float) -> float:
    """Also turns the NaN of 0/0 into 0."""
    size = abs(correlation)
    return math.copysign(1.0, correlation) if size > 1 - NOISE else correlation if size > NOISE else 0.0


@inline
def _pearson(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> float:
    """(nΣxy − ΣxΣy) / √((nΣx² − (Σx)²)(nΣy² − (Σy)²)); 0 if either row is constant."""
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    varies = (spread_x > 1e-12 * n * xx) & (spread_y > 1e-12 * n * yy)
    correlation = _denoise((n * xy - x * y) / math.sqrt(spread_x * spread_y))
    return correlation if varies else 0.0


@inline
def _log_likelihood(n: int, n_a: int, n_b: int, columns: int, x_log_x: Doubles) -> float:
    """G / (1 + G), with G = 2·ΣO·ln(O/E) over the 2×2 table of counts; 0 unless n·N > n_a·n_b."""
    if n * columns <= n_a * n_b:
        return 0.0
    cells = x_log_x[n] + x_log_x[n_a - n] + x_log_x[n_b - n] + x_log_x[columns - n_a - n_b + n]
    margins = x_log_x[n_a] + x_log_x[columns - n_a] + x_log_x[n_b] + x_log_x[columns - n_b]
    g = max(2 * (cells - margins + x_log_x[columns]), 0.0)
    return g / (1 + g)


@inline
def _get(pairs: Pairs, fact: Any, pair: int) -> float:
    return np.float64(pairs[fact, pair])


@helper
def _formula(formula: int, measures: Measures, p: Pairs, count: int, out: Floats) -> None:
    # A loop for each formula, so that each one vectorises.
    if formula == EUCLIDEAN:  # 1 / (1 + √Σ(x−y)²)
        for i in range(count):
            out[i] = 1 / (1 + math.sqrt(_get(p, SQUARED_GAP, i)))
    elif formula == MANHATTAN:  # 1 / (1 + Σ|x−y|)
        for i in range(count):
            out[i] = 1 / (1 + _get(p, GAP, i))
    elif formula == MSD:  # 1 / (1 + Σ(x−y)²/n)
        for i in range(count):
            out[i] = 1 / (1 + _get(p, SQUARED_GAP, i) / _get(p, N, i))
    elif formula == COSINE:  # Σxy / √(Σx²·Σy²)
        for i in range(count):
            squares = _get(p, XX, i) * _get(p, YY, i)
            out[i] = _denoise(_get(p, XY, i) / math.sqrt(squares)) if squares > 0 else 0.0
    elif formula == FULL_COSINE:  # Σxy / (‖a‖·‖b‖)
        for i in range(count):
            out[i] = _denoise(_get(p, XY, i) * _get(p, INVERSE_NORMS, i))
    elif formula == PEARSON:
        for i in range(count):
            out[i] = _pearson(
                _get(p, N, i), _get(p, X, i), _get(p, Y, i), _get(p, XX, i), _get(p, YY, i), _get(p, XY, i)
            )
    elif formula == TANIMOTO:  # Σxy / (Σx² + Σy² − Σxy)
        for i in range(count):
            out[i] = _denoise(_get(p, XY, i) / (_get(p, XX, i) + _get(p, YY, i) - _get(p, XY, i)))
    elif formula == JACCARD:  # n / (n_a + n_b − n)
        for i in range(count):
            out[i] = _get(p, N, i) / (_get(p, N_A, i) + _get(p, N_B, i) - _get(p, N, i))
    else:
        for i in range(count):
            out[i] = _log_likelihood(int(p[N, i]), int(p[N_A, i]), int(p[N_B, i]), measures.columns, measures.x_log_x)


@helper
def _weigh(weighting: int, parameter: float, p: Pairs, count: int, out: Floats) -> None:
    if weighting == DICE:  # 2n / (n_a + n_b)
        for i in range(count):
            out[i] *= 2 * _get(p, N, i) / (_get(p, N_A, i) + _get(p, N_B, i))
    elif weighting == PRODUCT:  # (n / n_a)·(n / n_b)
        for i in range(count):
            out[i] *= _get(p, N, i) * _get(p, N, i) / (_get(p, N_A, i) * _get(p, N_B, i))
    elif weighting == SIGNIFICANCE:  # min(n, threshold) / threshold
        for i in range(count):
            out[i] *= min(_get(p, N, i), parameter) / parameter
    elif weighting == SHRINK:  # (n − 1) / (n − 1 + shrinkage)
        for i in range(count):
            out[i] *= (_get(p, N, i) - 1) / (_get(p, N, i) - 1 + parameter) if p[N, i] > 1 else 0.0


@helper
def similarities(measures: Measures, which: int, pairs: Pairs, count: int, out: Floats) -> None:
    """Write one measure's weighted similarity for `count` pairs; 0 where n is below its `min_overlap`."""
    formula, min_overlap = measures.codes[which, 0], measures.codes[which, 2]
    _formula(formula, measures, pairs, count, out)
    if measures.codes[which, 3] and formula != EUCLIDEAN:
        for i in range(count):
            out[i] = 1.0 if formula == PEARSON and pairs[N, i] < 3 else 0.5 + 0.5 * out[i]
    if measures.needs != PRODUCTS:
        _weigh(measures.codes[which, 1], measures.parameters[which], pairs, count, out)
        for i in range(count):
            out[i] = out[i] if pairs[N, i] >= min_overlap else 0.0
