"""Why the ranker gives a score: what it would lose without the items of the history that are tied to its item."""

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs, Mask
from corate.data.interactions import Profiles, among, entry_keys, pair_keys, values_at
from corate.kernels import pool
from corate.kernels.rows import Rows, starts_of
from corate.kernels.signals.features import ALIKE, HOPS, LOW_RANK, SCORERS
from corate.kernels.signals.links import CHANNELS
from corate.models.auto.batch import Batch
from corate.models.auto.scoring import Scorer
from corate.models.auto.signals.links import Links
from corate.models.auto.ties import Ties
from corate.models.base import Terms
from corate.models.content.matches import Matches

_BLOCK_PAIRS, _BLOCK_ENTRIES = 256, 1 << 14


def _link_strengths(links: Links, batch: Batch, items: Rows) -> tuple[Longs, Floats]:
    """Return the `pair_keys` of (pair, item) for the recent events of each pair, and how strongly they are linked."""
    histories = batch.histories
    counts = histories.stops - histories.recent
    rows = np.arange(items.height).repeat(counts)
    events = np.arange(len(rows)) + (histories.recent - starts_of(counts)[:-1])[rows]
    alone = histories._replace(starts=events, recent=events, stops=events + 1, scales=histories.scales[rows])
    indptr, pairs = items.entries_of(rows)
    sums = links.sums(alone, Rows(indptr, items.indices[pairs], items.values[:0], items.width), batch.scratch.places)
    mix = np.zeros(SCORERS, np.float32)
    mix[:CHANNELS] = links.graph.mix
    mix[[HOPS, ALIKE, LOW_RANK]] = 0.1
    sources = histories.items[events].repeat(np.diff(indptr))
    return pair_keys(pairs, sources), sums @ np.tile(mix, histories.weights.shape[1])


def _pulls(scorer: Scorer, ties: Ties, profiles: Profiles, items: Rows) -> Rows:
    """Return pairs × the items of their histories: how hard each pulls towards the pair's item, or 0 if it is not tied.

    The linear ranker, the links and the attributes have an equal say.
    """
    snapshot, rows = scorer.snapshot, items.row_numbers()
    histories = profiles.rows.take(rows)
    pairs, keys = histories.row_numbers(), entry_keys(histories)
    is_tied = ties.between(items.indices, histories)
    with snapshot.batch(profiles, scorer.now) as batch:
        linear = batch.linear.terms(profiles, rows, items.indices).contributions
        sources = [(entry_keys(linear), linear.values), _link_strengths(snapshot.signals.find(Links), batch, items)]
    if snapshot.matcher is not None:
        matches = snapshot.matcher.terms(profiles.rows, rows, items.indices)
        matched = matches.inward.values + matches.outward.values
        sources.append((keys, matched))
        is_new = snapshot.is_new[items.indices[pairs]] | snapshot.is_new[histories.indices]
        is_tied |= is_new & (matched != 0)

    pulls = np.zeros(histories.size)
    for source_keys, strengths in sources:
        sums = np.bincount(keys.searchsorted(source_keys), strengths, histories.size)
        pulls += sums / (np.bincount(pairs, np.abs(sums), items.size) + 1e-12)[pairs]
    return histories.with_values(pulls * is_tied)


def _scores_without(scorer: Scorer, profiles: Profiles, items: Rows, left_out: Rows, pairs: Longs) -> Floats:
    """Score some pairs, each on its history without the items in its row of `left_out`."""
    copies, gone = profiles.take(items.row_numbers()[pairs]), entry_keys(left_out.take(pairs))
    assert copies.events is not None
    rows = copies.rows.keep(~among(entry_keys(copies.rows), gone))
    events = copies.events.keep(~among(pair_keys(copies.events.users(), copies.events.items), gone))
    asked = Rows.of(np.arange(len(pairs) + 1), items.indices[pairs], np.ones(len(pairs)), items.width)
    return scorer.scores_of(copies._replace(rows=rows, events=events, stored=False), asked)


def _terms(scorer: Scorer, ties: Ties, profiles: Profiles, items: Rows) -> Terms:
    """Take three groups out of the history in turn: the item itself, those that pull away, and those that pull to it.

    A group's items share the change in the score by their pulls. What is left of the score is the offset.
    """
    pulls = _pulls(scorer, ties, profiles, items)
    pairs = pulls.row_numbers()
    is_itself = pulls.indices == items.indices[pairs]
    sizes = np.where(is_itself, 1, np.abs(pulls.values))
    groups: list[Mask] = [is_itself, (pulls.values < 0) & ~is_itself, (pulls.values > 0) & ~is_itself]

    scores = scorer.scores_of(profiles, items).astype(np.float64)
    contributions, is_gone = np.zeros(pulls.size), np.zeros(pulls.size, bool)
    for group in groups:
        totals = np.bincount(pairs[group], sizes[group], items.size)
        if not len(changed := np.flatnonzero(totals)):
            continue
        is_gone |= group
        losses = np.zeros(items.size)
        losses[changed] = scores[changed] - _scores_without(scorer, profiles, items, pulls.keep(is_gone), changed)
        contributions[group] = losses[pairs[group]] * sizes[group] / totals[pairs[group]]
        scores -= losses
    return Terms(scores, pulls.with_values(contributions).keep(is_gone))


def _by_profile(profiles: Profiles, rows: Ints, items: Ints, width: int) -> tuple[Profiles, Rows, np.ndarray]:
    """Return the profiles that have pairs, each one's distinct items, and each pair's place among those."""
    keys, places = np.unique(pair_keys(rows, items), return_inverse=True)
    asked, firsts = np.unique(keys >> 32, return_index=True)
    distinct = Rows.of(np.append(firsts, len(keys)), keys & 0xFFFFFFFF, np.ones(len(keys)), width)
    return profiles if len(asked) == profiles.rows.height else profiles.take(asked), distinct, places


def pair_scores(scorer: Scorer, profiles: Profiles, rows: Ints, items: Ints) -> Doubles:
    asked, distinct, places = _by_profile(profiles, rows, items, scorer.snapshot.n_items)
    return scorer.scores_of(asked, distinct)[places].astype(np.float64)


def terms(scorer: Scorer, ties: Ties, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
    asked, distinct, places = _by_profile(profiles, rows, items, scorer.snapshot.n_items)

    def work(start: int, stop: int) -> Terms:
        return _terms(scorer, ties, asked.slice(start, stop), distinct.slice(start, stop))

    found = pool.run(work, pool.balanced(distinct.indptr / _BLOCK_PAIRS + asked.rows.indptr / _BLOCK_ENTRIES, 1))
    offsets = np.concatenate([each.offset for each in found])
    return Terms(offsets[places], Rows.stack([each.contributions for each in found]).take(places))


def only_tied(linear: Terms, ties: Ties, items: Ints, matches: Matches | None) -> Terms:
    """Move the linear terms of untied items into the offset. A new or rare item is tied to those that it matches."""
    parts = linear.contributions
    is_tied = ties.between(items, parts) | (parts.indices == items.repeat(parts.lengths))
    if matches is not None:
        is_tied |= values_at(matches.inward.with_values(matches.inward.values + matches.outward.values), parts) != 0
    kept = parts.keep(is_tied)
    return Terms(linear.totals() - kept.sums()[0], kept)
