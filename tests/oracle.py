"""The neighbourhood formulas, slowly and densely, sharing no code with the package. NaN is unrated."""

import math

import numpy as np


def baseline(ratings):
    mean, known = np.nanmean(ratings), ~np.isnan(ratings)
    users = np.zeros((len(ratings), 1))
    for _ in range(10):
        items = np.nansum(ratings - mean - users, axis=0) / (10 + known.sum(axis=0))
        users = (np.nansum(ratings - mean - items, axis=1) / (15 + known.sum(axis=1)))[:, None]
    return mean + users + items


def ratio(top, bottom):
    return top / bottom if abs(bottom) > 1e-12 else 0.0


def cosine(x, y):
    return ratio(x @ y, math.sqrt((x @ x) * (y @ y)))


def log_likelihood(n, n_a, n_b, columns):
    if n * columns <= n_a * n_b:
        return 0.0
    table = np.array([[n, n_a - n], [n_b - n, columns - n_a - n_b + n]], float)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / columns
    g = 2 * sum(o * math.log(o / e) for o, e in zip(table.flat, expected.flat, strict=True) if o)
    return g / (1 + g)


def pair_similarity(name, a, b):
    both = ~np.isnan(a) & ~np.isnan(b)
    x, y, n, n_a, n_b = a[both], b[both], both.sum(), np.sum(~np.isnan(a)), np.sum(~np.isnan(b))
    return {
        "euclidean": lambda: 1 / (1 + math.dist(x, y)),
        "manhattan": lambda: 1 / (1 + abs(x - y).sum()),
        "msd": lambda: 1 / (1 + np.mean((x - y) ** 2)),
        "full-cosine": lambda: cosine(np.nan_to_num(a), np.nan_to_num(b)),
        "pearson": lambda: cosine(x - x.mean(), y - y.mean()),
        "tanimoto": lambda: ratio(x @ y, x @ x + y @ y - x @ y),
        "jaccard": lambda: n / (n_a + n_b - n),
        "log-likelihood": lambda: log_likelihood(n, n_a, n_b, len(a)),
    }.get(name, lambda: cosine(x, y))()


def overlaps(rows):
    known = (~np.isnan(rows)).astype(float)
    return known @ known.T


def similarities(rows, name, expected=None):
    """Rows × rows, 0 without an overlap. `expected` is the baseline, oriented as the rows are."""
    if name == "adjusted-cosine":
        rows = rows - np.nanmean(rows, axis=0)
    elif name == "centered-cosine":
        rows = rows - np.nanmean(rows, axis=1, keepdims=True)
    elif name == "pearson-baseline":
        rows = rows - expected
    found = np.zeros((len(rows), len(rows)))
    for a, b in zip(*np.nonzero(np.triu(overlaps(rows), 1)), strict=True):
        found[a, b] = found[b, a] = pair_similarity(name, rows[a], rows[b])
    return np.where(abs(found) < 1e-9, 0, found)


def weights(rows, name, threshold=50, shrinkage=100):
    n = overlaps(rows)
    n_a, n_b = np.diag(n)[:, None], np.diag(n)
    return {
        "none": np.ones_like(n),
        "dice": 2 * n / (n_a + n_b),
        "product": n / n_a * n / n_b,
        "significance": np.minimum(n, threshold) / threshold,
        "shrink": (n - 1) / (n - 1 + shrinkage),
    }[name]


def best_first(similar):
    """The positive entries of one row of similarities, ties by number."""
    return [b for b in np.argsort(-similar.round(11), kind="stable") if similar[b] > 0]


def estimates(rows, similar, predictor, k, fixed, expected):
    """Return the clipped estimates, and where a near tie at the cut leaves the answer to rounding."""
    means, deviations = np.nanmean(rows, axis=1), np.nanstd(rows, axis=1)
    deviations[deviations < 1e-9] = np.nanstd(rows)
    found, doubtful = np.empty(rows.shape), np.zeros(rows.shape, bool)
    for a in range(len(rows)):
        order = np.array(best_first(similar[a]), int)
        for column in range(rows.shape[1]):
            pool = order if fixed else order[~np.isnan(rows[order, column])]
            if k is not None and len(pool) > k:
                gaps = abs(similar[a, pool] / similar[a, pool[k - 1]] - 1)
                tied_exactly = np.ptp(similar[a, pool[gaps < 1e-5]]) < 1e-12
                doubtful[a, column] = gaps[k] < 1e-5 and not tied_exactly
            b = pool[:k][~np.isnan(rows[pool[:k], column])]
            s, r = similar[a, b], rows[b, column]
            offset, scale, terms = {
                "mean": (0, 1, r),
                "weighted": (0, 1, r),
                "centered": (means[a], 1, r - means[b]),
                "zscore": (means[a], deviations[a], (r - means[b]) / deviations[b]),
                "baseline": (expected[a, column], 1, r - expected[b, column]),
            }[predictor]
            if len(b):
                found[a, column] = offset + scale * (terms.mean() if predictor == "mean" else s @ terms / s.sum())
            else:
                found[a, column] = np.nanmean(rows) if predictor in ("mean", "weighted") else offset
    return found.clip(np.nanmin(rows), np.nanmax(rows)), doubtful


def nearest(similar, keep):
    kept = np.zeros_like(similar)
    for a, row in enumerate(similar):
        best = best_first(row)[:keep]
        kept[a, best] = row[best]
    return kept
