"""The small network that turns the evidence about two items into the strength of their link."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints
from corate.kernels.rows import Rows
from corate.models.adam import Adam
from corate.models.content.training import FEWEST_LIKES, TargetBatch, batches_of

_HIDDEN = 32
_STEPS, _PASSES, _RATE = 768, 10, 0.03
_FLOOR = 0.2
_MOST_LOG = 10
_DECAY = 0.003  # of the hidden weights at each step, so that a few popular targets are not learned by heart


class LinkNetwork(NamedTuple):
    """link = exp(direct·x + outer·max(inner·x, 0)), for a column x of inputs whose last is 1."""

    inner: Floats
    outer: Floats
    direct: Floats

    def hidden(self, inputs: Floats) -> Floats:
        hidden = self.inner @ inputs
        return np.maximum(hidden, 0, out=hidden)

    def links(self, inputs: Floats, hidden: Floats | None = None) -> Floats:
        hidden = self.hidden(inputs) if hidden is None else hidden
        return np.exp(np.minimum(self.direct @ inputs + self.outer @ hidden, _MOST_LOG))


def train(inputs: Floats, sources: Ints, targets: Ints, likes: Rows, seed: int) -> LinkNetwork:
    """Learn links under which the targets' fans are found. `inputs` is inputs × targets × sources.

    With too few likes to learn from, a link is e to the first input.
    """
    count, random, fans = len(inputs), np.random.default_rng(seed), likes.transpose()
    spans, direct = batches_of(len(targets)), np.eye(count, dtype=np.float32)[0]
    if not spans or fans.lengths[targets].sum() < FEWEST_LIKES or (sources < 0).all():
        return LinkNetwork(np.zeros((0, count), np.float32), np.zeros(0, np.float32), direct)
    # The network is trained on standard scores, and then takes this change of units into its own weights.
    is_link = sources >= 0
    sampled = slice(256) if is_link[:256].any() else slice(None)
    sample = inputs[:, sampled][:, is_link[sampled]]
    spreads = np.maximum(sample.std(axis=1), 0.05)
    standard = np.diag(1 / spreads)
    standard[:, -1] = -sample.mean(axis=1) / spreads
    standard[-1, -1] = 1
    lessons = []
    for span in spans:
        places, ranks = np.nonzero(sources[span] >= 0)
        distinct, numbers = np.unique(sources[span][places, ranks], return_inverse=True)
        batch = TargetBatch.of(likes, fans, targets[span], distinct, random)
        priors = np.ones(span.stop - span.start, np.float32)
        lessons.append((batch, standard @ inputs[:, span][:, places, ranks], numbers * len(priors) + places, priors))
    inner = random.standard_normal((_HIDDEN, count), np.float32) / np.float32(count**0.5)
    network, steps = LinkNetwork(inner, np.zeros(_HIDDEN, np.float32), direct / 2), min(_STEPS, _PASSES * len(spans))
    adam = Adam(list(network), _RATE, steps)
    for step in range(steps):
        batch, known, cells, priors = lessons[step % len(lessons)]
        hidden, table = network.hidden(known), np.zeros((batch.histories.width, len(priors)), np.float32)
        table.ravel()[cells] = links = network.links(known, hidden)
        by_logs = batch.outcome(table, _FLOOR, priors).by_links.ravel()[cells] * links
        by_inner = network.outer[:, None] * ((hidden > 0).astype(np.float32) @ (known * by_logs).T)
        adam.step([by_inner, hidden @ by_logs, known @ by_logs])
        for weights in (network.inner, network.outer):
            weights *= 1 - _DECAY * (1 - step / steps)
    return LinkNetwork(network.inner @ standard, network.outer, network.direct @ standard)
