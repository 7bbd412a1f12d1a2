"""What the values are: ratings or counts, whether 0 is a rating, and which lie far off the scale."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Longs, Mask
from corate.data.scale import Kind
from corate.reading.options import Options

_FEWEST_FOR_STRAYS = 20
_STRAY_SHARE = 0.01
_FEWEST_FOR_GAPS = 100
_MOST_STEPS = 24  # of a scale that is not continuous
# 99, 999 and 9999 as the coarse histogram has them. Such a marker may be the commonest value of all.
_MARKERS = (99, 996, 9984)


class Meaning(NamedTuple):
    kind: Kind
    guessed_counts: bool = False
    unrated: tuple[float, ...] = ()  # the values that mean seen but not rated
    valid: tuple[float, float] | None = None  # the bounds outside which a rating is a stray, if any is
    has_missing: bool = False
    scale: tuple[float, float] = (0, 0)  # the lowest and highest rating that is no stray, to 8 bits
    zero_is_doubtful: bool = False  # it is taken as a rating, and could as well mean none
    mostly_missing: bool = False
    unit: float = 0  # where counts are durations or weights, the usual one

    def strays(self, values: Floats) -> Mask:
        low, high = self.valid or (-np.inf, np.inf)
        return (values < low) | (values > high)


def _core(levels: Floats, counts: Longs) -> tuple[int, int]:
    """Return the first and last level of the scale.

    It is the central 98% of the values, grown for as long as the next value is no further off than it is wide.
    """
    if counts.sum() < _FEWEST_FOR_STRAYS:
        return 0, len(levels) - 1
    weights = np.where(np.isin(np.abs(levels), _MARKERS), 1, counts) if len(levels) > 3 else counts
    running = np.cumsum(weights)
    spare = max(int(running[-1] * _STRAY_SHARE), 1)
    first, last = (int(at) for at in np.searchsorted(running, [spare + 1, running[-1] - spare]))
    width = float(levels[last]) - float(levels[first])
    top = abs(float(levels[last]))
    reach = max(width, 0.8 * top) if width else max(top, 4.0)
    while last + 1 < len(levels) and float(levels[last + 1]) - float(levels[last]) <= reach:
        last += 1
    while first > 0 and float(levels[first]) - float(levels[first - 1]) <= reach:
        first -= 1
    return first, last


def _within_gaps(levels: Floats, counts: Longs, first: int, last: int) -> tuple[int, int]:
    """Narrow a scale of a few even steps, to leave out rare values beyond a gap.

    Ends that scales do have are kept: anything from 0 to 5, and 10 or 100 unless the rest stops at 5.
    """
    if counts.sum() < _FEWEST_FOR_GAPS or not 4 <= last - first <= _MOST_STEPS:
        return first, last
    steps, rare = np.diff(levels[first : last + 1]), _STRAY_SHARE * counts.sum()
    for below in (first + np.flatnonzero(steps > 1.5 * np.median(steps))).tolist():
        if levels[below] < 0 <= levels[below + 1] and counts[first : below + 1].sum() <= rare:
            first = below + 1
        may_end = levels[below] == 5 or (levels[below] > 5 and levels[last] not in (10, 100))
        rest_is_rare = counts[below + 1 : last + 1].sum() <= min(rare, counts[below] / 10)
        if may_end and below - first >= 3 and rest_is_rare:
            return first, below
    return first, last


def _are_counts(levels: Floats, counts: Longs, named: str | None) -> bool:
    """Counts are not negative, go beyond 10, and either pile up at the low end or go beyond any rating scale."""
    if counts[levels < 0].sum() > _STRAY_SHARE * counts.sum() or levels[-1] <= 10:
        return False
    levels, counts = levels[levels > 0], counts[levels > 0]
    top = float(levels[_core(levels, counts)[1]])
    median = float(levels[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])
    if top <= 10:  # a few large values, after either a scale or a tail that thins out
        return 2 * counts[0] >= counts.sum() and (named is None or (levels > top).sum() > 1)
    if top > 100:
        return named is None or median <= top / 4 or top > 1000
    return median <= top / (10 if named else 5)


def interpret(histogram: tuple[Floats, Longs], options: Options, named: str | None = None) -> Meaning:
    """Judge values by their coarse histogram, where the options do not say. `named` is what their name promises."""
    levels, counts = histogram
    known = ~np.isnan(levels)
    levels, counts, has_missing = levels[known], counts[known], not known.all()
    if not len(levels):
        return Meaning(options.kind or "ratings", has_missing=has_missing)
    # A light weight is a weak liking, where a low rating is a dislike.
    are_weights = named == "weights" and levels[0] >= 0
    are_counts = named in ("counts", "durations") or are_weights or _are_counts(levels, counts, named)
    kind: Kind = options.kind or ("counts" if are_counts else "ratings")
    if kind != "ratings":
        beyond_doubt = named == "counts" and len(levels) == 1  # such as quantities that are all 1
        return Meaning(kind, options.kind is None and not beyond_doubt, has_missing=has_missing)
    return _meaning_of_ratings(levels, counts, options)._replace(has_missing=has_missing)


def _meaning_of_ratings(levels: Floats, counts: Longs, options: Options) -> Meaning:
    unrated: list[float] = []
    keeps_strays = options.strays == "keep"
    # Below a scale of several steps that starts above 0, -1 is no rating. With 1 alone, it is a thumb down.
    if len(levels) > 2 and levels[0] == -1 and levels[1] > 0 and levels[-1] >= 4 and not keeps_strays:
        unrated.append(-1)
        levels, counts = levels[1:], counts[1:]

    zeros = counts[levels == 0].sum()
    nonzero = levels != 0
    first, last = _core(levels, counts)
    # With one other value, 0 is the "no" of a yes-or-no rating.
    starts_at_zero = levels[first] == 0 and nonzero.sum() > 1
    zero_is_commonest = starts_at_zero and zeros > max(counts[nonzero].max(), counts.sum() / 20)
    if zeros and (options.zero == "unrated" or (options.zero is None and zero_is_commonest)):
        unrated.append(0)
        if nonzero.any():
            levels, counts = levels[nonzero], counts[nonzero]
            first, last = _core(levels, counts)

    first, last = _within_gaps(levels, counts, first, last)
    scale = float(levels[first]), float(levels[last])
    valid = None
    if not keeps_strays and last - first + 1 < len(levels):
        # Levels are cut to 8 bits, so the bounds lie in the middle of the gaps.
        padded = np.concatenate([[-np.inf], levels, [np.inf]])
        valid = (padded[first : first + 2].mean(), padded[last + 1 : last + 3].mean())

    # Scales of whole stars start at 1.
    are_whole_stars = scale in ((0, 5), (0, 10)) and last - first > 2 and not (levels % 1).any()
    doubtful = are_whole_stars and zeros > _STRAY_SHARE * counts.sum() and options.zero is None
    return Meaning("ratings", unrated=tuple(unrated), valid=valid, scale=scale, zero_is_doubtful=bool(doubtful))
