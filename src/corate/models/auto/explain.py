"""Why the ranker gives a score: what the score would lose without each item of the history."""

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs
from corate.data.feedback import Profiles, entry_keys, pair_keys
from corate.kernels import pool
from corate.kernels.candidates import LINEAR, LINKED, OWN
from corate.kernels.features import ALIKE, HOPS, LOW_RANK, SCORERS
from corate.kernels.links import CHANNELS
from corate.kernels.rows import Rows, starts_of
from corate.models.auto.batch import Batch
from corate.models.auto.scoring import Scorer
from corate.models.auto.signals.links import Links
from corate.models.base import Terms
from corate.models.content.matches import Matches

# Each item that is left out means scoring the history again, so a history's pairs share a number of them.
_TRIED_A_HISTORY, _TRIED_A_PAIR = 40, 3
_BLOCK_PAIRS, _BLOCK_ENTRIES = 256, 1 << 14
_OWN_TIE = 3.0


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


def _closest_ties(scorer: Scorer, batch: Batch, items: Rows, matches: Matches | None) -> Rows:
    """Return, for each pair, the items of its history that are most closely tied to it, itself first of all."""
    rows = items.row_numbers()
    own = batch.profiles.rows.take(rows)
    pairs, keys = own.row_numbers(), entry_keys(own)
    linear = batch.linear.terms(batch.profiles, rows, items.indices).contributions
    kinds_of_tie = [
        (entry_keys(linear), linear.values),
        _link_strengths(scorer.snapshot.signals.find(Links), batch, items),
    ]
    if matches is not None:
        kinds_of_tie.append((keys, matches.inward.values + matches.outward.values))
    ties = _OWN_TIE * (own.indices == items.indices[pairs])
    for tie_keys, strengths in kinds_of_tie:
        tied = np.bincount(keys.searchsorted(tie_keys), strengths, own.size)
        ties += tied / (np.bincount(pairs, np.abs(tied), items.size) + 1e-12)[pairs]
    ranks = np.empty(own.size, np.int64)
    ranks[np.lexsort((-ties, pairs))] = own.places()
    tries = np.maximum(_TRIED_A_HISTORY // items.lengths[rows], _TRIED_A_PAIR)
    return own.keep(ranks < tries[pairs])


def _scores_without(scorer: Scorer, profiles: Profiles, items: Rows, tried: Rows) -> Floats:
    """Score the pair of each tried item on its history without that item."""
    pairs = tried.row_numbers()
    keys = pair_keys(items.row_numbers()[pairs], tried.indices)
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    copies, left_out = profiles.take(distinct >> 32), distinct & 0xFFFFFFFF
    assert copies.events is not None
    rows = copies.rows.keep(copies.rows.indices != left_out.repeat(copies.rows.lengths))
    events = copies.events.keep(copies.events.items != left_out.repeat(copies.events.lengths))
    asked = Rows.of(np.append(firsts, len(keys)), items.indices[pairs[order]], np.ones(len(keys)), items.width)
    scores = np.empty(len(keys), np.float32)
    scores[order] = scorer.scores_of(copies._replace(rows=rows, events=events, stored=False), asked)
    return scores


def _terms(scorer: Scorer, profiles: Profiles, items: Rows) -> Terms:
    snapshot, mix = scorer.snapshot, scorer.ranker.mix
    scores = scorer.scores_of(profiles, items)
    matches = snapshot.matcher.terms(profiles.rows, items.row_numbers(), items.indices) if snapshot.matcher else None
    with snapshot.batch(profiles, scorer.now) as batch:
        candidates = snapshot.candidates.given(batch, mix, items)
        tried = _closest_ties(scorer, batch, items, matches)
    if not tried.size:
        return Terms(scores.astype(np.float64), tried)
    pairs = tried.row_numbers()
    losses = scores[pairs] - _scores_without(scorer, profiles, items, tried)

    # Without its only item there is no history, so that item takes its share of the first score.
    personal = candidates.parts[:, [LINEAR, LINKED, OWN]] @ mix[[LINEAR, LINKED, OWN]] / candidates.items.values
    if matches is not None:
        personal[snapshot.is_new[items.indices] | (matches.outward.sums()[0] > 0)] = 1
    is_lone = candidates.of_histories(profiles.rows.lengths == 1)
    losses = np.where(is_lone[pairs], (scores * personal)[pairs], losses)

    # Losses overlap, and together they may not exceed the score.
    overlaps = np.bincount(pairs, np.maximum(losses, 0), items.size) / np.maximum(scores, 1e-30)
    contributions = tried.with_values(losses / np.maximum(overlaps, 1)[pairs])
    return Terms(scores - contributions.sums()[0], contributions)


def _by_profile(profiles: Profiles, rows: Ints, items: Ints, width: int) -> tuple[Profiles, Rows, np.ndarray]:
    """Return the profiles that have pairs, each one's distinct items, and each pair's place among those."""
    keys, places = np.unique(pair_keys(rows, items), return_inverse=True)
    asked, firsts = np.unique(keys >> 32, return_index=True)
    distinct = Rows.of(np.append(firsts, len(keys)), keys & 0xFFFFFFFF, np.ones(len(keys)), width)
    return profiles if len(asked) == profiles.rows.height else profiles.take(asked), distinct, places


def pair_scores(scorer: Scorer, profiles: Profiles, rows: Ints, items: Ints) -> Doubles:
    asked, distinct, places = _by_profile(profiles, rows, items, scorer.snapshot.n_items)
    return scorer.scores_of(asked, distinct)[places].astype(np.float64)


def terms(scorer: Scorer, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
    asked, distinct, places = _by_profile(profiles, rows, items, scorer.snapshot.n_items)

    def work(start: int, stop: int) -> Terms:
        return _terms(scorer, asked.slice(start, stop), distinct.slice(start, stop))

    found = pool.run(work, pool.balanced(distinct.indptr / _BLOCK_PAIRS + asked.rows.indptr / _BLOCK_ENTRIES, 1))
    offsets = np.concatenate([each.offset for each in found])
    return Terms(offsets[places], Rows.stack([each.contributions for each in found]).take(places))
