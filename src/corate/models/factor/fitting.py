"""Fitting `factor`: a loop of passes over the users, between which only the item side is kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Longs
from corate.data.interactions import Interactions
from corate.kernels import pool
from corate.kernels.linear import factor as kernels
from corate.kernels.linear.factor import INTERCEPT, LEADING, FeatureMap, Packed, table_width
from corate.kernels.products import aligned, whole_lines
from corate.models.shards import Shards
from corate.models.spectral import Spectrum, damping
from corate.progress import task

# Starting variances, in standard units: of a bias or a factor, of the constant that multiplies the
# other side's bias, and of the noise. Each is also a weak prior, worth PRIOR_ROWS observations.
START_VARIANCE, START_CONSTANT_VARIANCE, START_NOISE = 0.2, 0.03, 0.4
PRIOR_ROWS = 5.0
LEAST_NOISE = 0.01
RIDGE = 2.5
# The regressions converge slowly when each step only goes to their current optimum.
OVERSHOOT = 1.6
# The prior of an item is firmer in proportion to this power of its popularity.
FIRMING = 0.35
# Coordinates much shorter than this share of their mean squared length are mostly noise, and stay short.
SOFTNESS = 0.6
# Noise in the starting factors, which lets them grow where who rated what says nothing.
JITTER = 0.3
BIAS_DAMPING = 10
USER, ITEM = 0, 1  # each side's own bias is this factor, and the other of the two is near 1

_USER_TABLE_BYTES = 8 << 20  # users are taken in chunks whose table stays in cache
_MOST_SUMS_BYTES = 256 << 20  # a pass returns no more than this; wider catalogues take several
_BLOCK_PRODUCTS = 1 << 22
_ROW_WORK = 4  # fetching and storing an item's sums costs as much as adding so many entries


class Prior(NamedTuple):
    """A side's factors are Normal(features · regression, covariance) before their ratings are seen."""

    regression: Doubles
    covariance: Doubles

    @staticmethod
    def initial(side: int, n_features: int, rank: int) -> "Prior":
        regression, variances = np.zeros((n_features, rank)), np.full(rank, START_VARIANCE)
        regression[0, 1 - side], variances[1 - side] = 1 / INTERCEPT, START_CONSTANT_VARIANCE
        return Prior(regression, np.diag(variances))

    def packed(self, noise: float) -> Packed:
        rank = len(self.covariance)
        regression = np.zeros((len(self.regression), whole_lines(rank)), np.float32)
        regression[:, :rank] = self.regression
        return regression, (noise * np.linalg.inv(self.covariance))[np.tril_indices(rank)].astype(np.float32)


class SufficientStatistics(NamedTuple):
    """What some rows' posteriors say about their prior and the noise. Every part adds up over rows."""

    gram: Doubles  # weighted products of [features, means]
    uncertainty: Doubles  # the weighted posterior covariances
    totals: Doubles  # [say, rows with a rating, squared error, ratings less the freedom used]
    newcomer: Doubles  # [weight, weighted means] of the rows with the fewest ratings


class Fit(NamedTuple):
    feature_map: FeatureMap
    table: Floats
    means: Floats  # of each item, then of an item that nobody has rated
    leverage: Floats  # how much of an average rating of each item the item's own factors absorb
    prior: Packed  # of users
    newcomer: Floats  # the mean of a user with no history
    variety: Doubles  # a square root of the covariance of users' means
    noise: float


def unpacked(triangle: np.ndarray, rank: int) -> Doubles:
    """Return the symmetric matrix whose lower triangle begins this array."""
    matrix, lower = np.zeros((rank, rank)), np.tril_indices(rank)
    matrix[lower] = matrix[lower[::-1]] = triangle[: len(lower[0])]
    return matrix


def _infer(
    sums: Floats, features: Floats, firmness: Floats, prior: Packed, noise: float, rank: int
) -> tuple[Floats, Floats, SufficientStatistics]:
    """Turn sums into a table in place. Return the means, the leverages and the evidence."""
    means, figures = np.empty((len(sums), rank), np.float32), np.empty((len(sums), 4), np.float32)

    def work(start: int, stop: int) -> tuple[Floats, Floats, Doubles, Doubles]:
        table, known, firm, mean, figure = (each[start:stop] for each in (sums, features, firmness, means, figures))
        kernels.infer(table, known, firm, prior, noise, mean, figure)
        return kernels.weigh(table, known, firm, mean, figure)

    spans = pool.blocks(len(sums), max(_BLOCK_PRODUCTS // rank**3, len(sums) // 64, 256)) or [(0, 0)]
    lower, moments, totals, newcomer = _together(pool.run(work, spans))
    gram = np.tril(lower[:, : len(lower)]) + np.tril(lower[:, : len(lower)], -1).T
    uncertainty = unpacked(moments[whole_lines(rank) :], rank) - gram[-rank:, -rank:]
    return means, figures[:, 3] / figures[:, 1].clip(1), SufficientStatistics(gram, uncertainty, totals, newcomer)


def _pass(
    part: Interactions,
    feature_map: FeatureMap,
    table: Floats,
    prior: Packed,
    noise: float,
    rank: int,
    items: pool.Block,
) -> tuple[np.ndarray, ...]:
    """Infer a partition's users. Return their sums for a block of items, then the parts of their evidence."""
    by_user, by_item, width = part.by_user, part.by_item, table.shape[1]
    n_features, entries = len(prior[0]), _BLOCK_PRODUCTS // width
    sums = aligned(items[1] - items[0], width)
    cursors = by_item.indptr[items[0] : items[1]].copy()
    chunk = max(_USER_TABLE_BYTES // (4 * width), len(sums) // 4, 1)
    room = aligned(min(chunk, part.n_users), width)
    item_work = by_item.indptr[items[0] : items[1] + 1] / max(part.n_users / chunk, 1) + _ROW_WORK * np.arange(
        len(sums) + 1
    )
    item_spans = pool.balanced(item_work, entries)

    def add_chunk(first: int, last: int) -> SufficientStatistics:
        users, features = room[: last - first], np.empty((last - first, n_features), np.float32)
        pool.run(
            lambda a, b: kernels.sum_users(by_user, first + a, feature_map, table, rank, users[a:b], features[a:b]),
            pool.balanced(by_user.indptr[first : last + 1], entries),
        )
        evidence = _infer(users, features, np.ones(len(users), np.float32), prior, noise, rank)[2]
        pool.run(
            lambda a, b: kernels.add_users(
                by_item, feature_map, users, first, rank, items[0] + a, cursors[a:b], sums[a:b]
            ),
            item_spans,
        )
        return evidence

    return sums, *_together([add_chunk(*span) for span in pool.blocks(part.n_users, chunk) or [(0, 0)]])


def _together(parts: Sequence[Sequence[np.ndarray]]) -> list[Doubles]:
    return [np.sum(each, axis=0, dtype=np.float64) for each in zip(*parts, strict=True)]


def _improved(side: int, prior: Prior, evidence: SufficientStatistics, overshoot: float) -> Prior:
    """Return the prior that best explains the posteriors: a ridge regression, and the spread around it."""
    n_features, rank = prior.regression.shape
    start = Prior.initial(side, n_features, rank)
    gram = evidence.gram * (per_say := evidence.totals[1] / evidence.totals[0])
    inputs, crossed = gram[:n_features, :n_features], gram[:n_features, n_features:]
    best = np.linalg.solve(inputs + RIDGE * np.eye(n_features), crossed + RIDGE * start.regression)
    misfit = np.vstack([-best, np.eye(rank)])
    scatter = misfit.T @ gram @ misfit + evidence.uncertainty * per_say
    covariance = (scatter + PRIOR_ROWS * start.covariance) / (evidence.totals[1] + PRIOR_ROWS)
    return Prior(prior.regression + overshoot * (best - prior.regression), covariance)


def _variety(evidence: SufficientStatistics) -> Doubles:
    rank, gram = len(evidence.uncertainty), evidence.gram / evidence.gram[0, 0] * INTERCEPT**2
    centre = gram[0, -rank:] / INTERCEPT
    variances, axes = np.linalg.eigh(gram[-rank:, -rank:] - np.outer(centre, centre))
    return axes * np.sqrt(variances.clip(0)) @ axes.T


def _first_table(means: Floats) -> Floats:
    """Return the table of items known exactly and weighted alike."""
    rank = means.shape[1]
    table, at = aligned(len(means), table_width(rank)), whole_lines(rank)
    table[:, :rank] = means
    for a in range(rank):
        table[:, at : at + a + 1] = means[:, a, None] * means[:, : a + 1]
        at += a + 1
    table[:, at : at + 2] = 1
    return table


def _totals(part: Interactions) -> tuple[Doubles, Longs, float]:
    """Return each item's Σ(r − μ) and number of ratings, and the users' Σlog(1 + entries)."""
    rated = part.rated.by_item
    return rated.sums(np.full(part.n_items, part.scale.mean))[0], rated.lengths, np.log1p(part.by_user.lengths).sum()


def _begin(shards: Shards, seen: Spectrum, width: int, rank: int, seed: int) -> tuple[FeatureMap, Floats, Floats]:
    """Return the users' feature map on `width` directions, and the items' features and starting table."""
    residuals, n_ratings, user_activity = shards.total(_totals)
    per_spread = 1 / shards.scale.spread if shards.scale.spread else 0.0
    strengths, directions = seen.strengths[:width], aligned(shards.n_items, width)
    np.multiply(seen.directions[:, :width], damping(seen.counts), out=directions)
    soft, n_users = SOFTNESS * float(strengths @ strengths), shards.n_users
    feature_map = FeatureMap(directions, soft / n_users, float(user_activity) / n_users, shards.scale.mean, per_spread)

    features, activity = np.empty((shards.n_items, LEADING + width), np.float32), np.log1p(seen.counts)
    features[:, 0], features[:, 1] = INTERCEPT, activity - activity.mean()
    features[:, LEADING:] = shortened(seen.directions[:, :width] * strengths, soft / shards.n_items)

    # The leading coordinates are a much nearer start than noise alone.
    means = JITTER * np.random.default_rng([seed, 1]).standard_normal((shards.n_items, rank), np.float32)
    leading = features[:, LEADING:rank] - features[:, LEADING:rank].mean(axis=0)
    means[:, LEADING : LEADING + leading.shape[1]] += leading / (leading.std(axis=0) + 0.01)
    means *= np.sqrt(START_VARIANCE)
    means[:, USER], means[:, ITEM] = 1, residuals * per_spread / (n_ratings + BIAS_DAMPING)
    return feature_map, features, _first_table(means)


def shortened(vectors: Floats, softness: float = 1e-8) -> Floats:
    """Scale rows in place to x / √(‖x‖² + softness): length 1, unless they are very short."""
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + softness)[:, None]
    return vectors


def fit(shards: Shards, seen: Spectrum, width: int, rank: int, sweeps: int, seed: int) -> Fit:
    """Alternate between users and items, improving the priors and the noise after each sweep."""
    feature_map, features, table = _begin(shards, seen, width, rank, seed)
    users, items = (Prior.initial(side, features.shape[1], rank) for side in (USER, ITEM))
    noise, firmness = START_NOISE, np.exp(FIRMING * features[:, 1])
    with task("Fitting factors", sweeps) as advance:
        for sweep in range(sweeps):
            blocks = []
            for block in pool.blocks(len(table), _MOST_SUMS_BYTES // table[0].nbytes):
                sums, *parts = shards.total(_pass, feature_map, table, users.packed(noise), noise, rank, block)
                some = slice(*block)
                blocks.append((sums, *_infer(sums, features[some], firmness[some], items.packed(noise), noise, rank)))
            tables, all_means, leverages, evidences = zip(*blocks, strict=True)
            table = np.concatenate(tables, out=table) if len(tables) > 1 else tables[0]
            of_users, of_items = SufficientStatistics(*parts), SufficientStatistics(*_together(evidences))
            overshoot = OVERSHOOT if 0 < sweep < sweeps - 1 else 1.0
            users, items = _improved(USER, users, of_users, overshoot), _improved(ITEM, items, of_items, overshoot)
            error, spare = of_users.totals[2:]
            noise = max(float(error + PRIOR_ROWS * START_NOISE) / float(spare + PRIOR_ROWS), LEAST_NOISE)
            advance(1)
    new_user, new_item = ((each.newcomer[1:] / each.newcomer[0]).astype(np.float32) for each in (of_users, of_items))
    means = np.vstack([*all_means, new_item])
    means[:-1][seen.counts == 0] = new_item
    return Fit(
        feature_map, table, means, np.concatenate(leverages), users.packed(noise), new_user, _variety(of_users), noise
    )
