"""How far each field can be trusted: the weights under which an item's users hold the items most like it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs, Mask
from corate.data.interactions import Interactions
from corate.kernels.products import multiply
from corate.kernels.rows import Rows
from corate.models.adam import Adam
from corate.models.content.training import FEWEST_LIKES, TargetBatch, batches_of, likes_of, only_columns

_MOST_ITEMS, _MOST_TOKENS = 6000, 200_000
_STEPS, _RATE = 64, 0.2
_RARITY_POWER, _POWER_RATE = 1.3, 0.3
_TYPICAL_RARITY = 4.0
# A field is dropped if it has less than this share of the squared length that the weightiest has.
_LEAST_SHARE = 0.03
# The gain in log-likelihood at which attributes count as wholly reliable.
_CLEAR_GAIN = 0.03


class Tokens(NamedTuple):
    """Facts about each token."""

    fields: Longs
    rarities: Doubles  # ln((items + 1) / the items that have it)
    discounts: Doubles

    def weights(self, levels: Doubles, powers: Doubles) -> Floats:
        """Return discount × e^level × (rarity / 4)^power, by the level and power of each token's field."""
        logs = levels[self.fields] + powers[self.fields] * np.log(self.rarities / _TYPICAL_RARITY)
        return (self.discounts * np.exp(logs)).astype(np.float32)


def unit_rows(rows: Rows, weights: Floats, shortest: float = 1e-15) -> Rows:
    """Weigh the columns, and divide each row by its length, or by `shortest` if that is more."""
    rows = rows.with_values(rows.values * weights[rows.indices])
    rows.values[:] /= np.sqrt(np.maximum(rows.sums()[1], shortest**2)).astype(np.float32).repeat(rows.lengths)
    return rows


def _slopes(
    features: Rows, batch: TargetBatch, span: slice, floor: float, priors: Floats
) -> tuple[float, np.ndarray, float]:
    """Judge cosines as links. Return the gain, and the loss's gradients by the logs of token weights and the floor."""
    targets = features.slice(span.start, span.stop)
    shared = np.unique(targets.indices)
    sources, columns = only_columns(features, shared), only_columns(targets, shared).to_dense().T
    cosines = multiply(sources, columns)
    outcome = batch.outcome(cosines, floor, priors)
    # A token raises the cosines of the pairs that share it, and lowers every cosine of an item that has it.
    pulls = outcome.by_links * cosines
    by_length = pulls.sum(axis=1)
    by_length[span] += pulls.sum(axis=0)
    by_token = -np.bincount(features.indices, features.values**2 * by_length.repeat(features.lengths), features.width)
    by_token[shared] += 2 * np.sum(multiply(sources.transpose(), outcome.by_links) * columns, axis=1)
    return outcome.gain, by_token, outcome.by_floor


def learn_trust(
    tokens_of: Callable[[Ints], Rows], tokens: Tokens, lasting: Mask, data: Interactions, seed: int
) -> tuple[Floats, float]:
    """Return each token's weight, and the reliability of the attributes. `tokens_of` gives some items' tokens.

    Popularity is taken as known, so a field earns trust only by telling users apart. With too few likes to
    learn from, all fields weigh the same and count as reliable. The `lasting` fields keep the least share.
    """
    count, random = int(tokens.fields[-1]) + 1, np.random.default_rng(seed)
    levels, powers, log_floor = np.zeros(count), np.full(count, _RARITY_POWER), np.array([-2.0])
    likes = likes_of(data)
    counts = likes.column_lengths()
    # Items are drawn in proportion to their likes, which keeps a sample of a sparse log connected.
    liked = np.flatnonzero(counts).astype(np.int32)
    items = liked[np.argsort(random.exponential(size=len(liked)) / counts[liked])[:_MOST_ITEMS]]
    items = random.permutation(items[: tokens_of(items).indptr.searchsorted(_MOST_TOKENS)])
    rows, spans = tokens_of(items), batches_of(len(items))[:_STEPS]
    if counts[items].sum() < FEWEST_LIKES or not spans or not rows.size:
        return tokens.weights(levels, powers), 1.0
    used, numbers = np.unique(rows.indices), np.arange(len(items), dtype=np.int32)
    rows, own = only_columns(rows, used), Tokens._make(facts[used] for facts in tokens)
    likes, priors = only_columns(likes, items), counts[items].astype(np.float32)
    fans = likes.transpose()
    batches = [TargetBatch.of(likes, fans, numbers[span], numbers, random) for span in spans]
    tilts, gains = np.zeros(count), []
    adam = Adam([levels, tilts, log_floor], _RATE, _STEPS)
    for step in range(_STEPS):
        batch, span = batches[step % len(spans)], spans[step % len(spans)]
        features = unit_rows(rows, own.weights(levels, powers))
        gain, by_token, by_floor = _slopes(features, batch, span, np.exp(log_floor[0]), priors[span])
        by_power = by_token * np.log(own.rarities / _TYPICAL_RARITY)
        gradients = [np.bincount(own.fields, each, count) for each in (by_token, by_power)]
        adam.step([*gradients, np.array([by_floor])])
        powers = np.clip(_RARITY_POWER + _POWER_RATE * tilts, 0.5, 2)
        gains.append(gain)
    features = unit_rows(rows, own.weights(levels, powers))
    shares = np.bincount(own.fields[features.indices], features.values**2, count)
    parts = shares / (_LEAST_SHARE * shares.max())
    raised = lasting & (parts > 0) & (parts < 1)
    levels[raised] -= np.log(parts[raised]) / 2
    levels[(parts < 1) & ~raised] = -np.inf
    reliability = np.clip(np.mean(gains[_STEPS // 2 :]) / _CLEAR_GAIN, 0, 1)
    return tokens.weights(levels, powers), float(reliability)
