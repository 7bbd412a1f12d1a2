"""Training one question's ranker on lists of candidates, each made as a request at its moment would be."""

from collections.abc import Callable
from itertools import pairwise
from threading import Lock

import numpy as np

from corate.arrays import Doubles, Floats
from corate.data.interactions import Profiles, among, entry_keys, values_at, without
from corate.kernels import pool
from corate.kernels.rows import Rows, starts_of
from corate.models.auto.batch import Candidates
from corate.models.auto.ranker.examples import Examples
from corate.models.auto.ranker.network import Lists, packed, train
from corate.models.auto.ranker.new_items import Trial, new_item_weights
from corate.models.auto.ranker.past import Lesson, Past
from corate.models.auto.ranker.ranker import Question, Ranker
from corate.models.auto.signals.base import Feature
from corate.models.content.priors import MatchWeights, Priors

# Lists of all that a user went on to overlap from one moment to the next, so more of them add little.
_MOST_LISTS, _MOST_LONG_TERM_LISTS, _LONG_TERM_OVERLAP = 24_000, 12_000, 4
_BLOCK_HISTORIES = 256
_PIECE_LISTS = 16  # a batch has pieces from several moments
_ALWAYS_KEPT = 8  # a later candidate that is not wanted is kept with the chance 8 / its rank
_UNSHOWN_WEIGHT, _UNSHOWN_KEPT = 0.002, 0.1
_IDEAL_GAINS = np.cumsum(1 / np.log2(np.arange(2, 12)))


class Reservoir:
    """A random sample of pieces with at most so many lists, whatever the order in which threads add them."""

    def __init__(self, most_lists: int) -> None:
        self._room, self._lock = most_lists, Lock()
        self._drawn: dict[float, Lists] = {}
        self._least_dropped = 1.0

    def add(self, pieces: list[Lists], random: np.random.Generator) -> None:
        with self._lock:
            for draw, piece in zip(random.random(len(pieces)).tolist(), pieces, strict=True):
                if draw < self._least_dropped:
                    self._drawn[draw] = piece
                    self._room -= piece.height
            while self._room < 0:
                self._least_dropped = max(self._drawn)
                self._room += self._drawn.pop(self._least_dropped).height

    def pieces(self) -> list[Lists]:
        return [self._drawn[draw] for draw in sorted(self._drawn)]


def _with_shown(
    listed: Candidates, rates: Rows, retrieved: Candidates, chances: Doubles
) -> tuple[Candidates, Doubles, Doubles]:
    """Put shown lists before the other retrieved items. Also return each one's chance to be kept, and its weight.

    A shown item weighs by how often its slot is clicked. The others were probably not seen, so they weigh little.
    """
    is_other = ~among(entry_keys(retrieved.items), entry_keys(rates))
    others = retrieved.keep(is_other)
    mean_rates = rates.sums()[0] / np.maximum(rates.lengths, 1)
    weights = np.append(rates.values / listed.of_histories(mean_rates), np.full(others.size, _UNSHOWN_WEIGHT))
    chances = np.append(np.ones(listed.size), chances[is_other] * _UNSHOWN_KEPT)
    joined, order = listed.followed_by(others)
    return joined, chances[order], weights[order]


def _lists(
    lesson: Lesson, examples: Examples, question: Question, mix: Floats, repeats: bool, random: np.random.Generator
) -> tuple[Lists, Trial]:
    """Describe the wanted candidates and a sample of the rest, for the histories that have a wanted one."""
    snapshot, events = lesson.snapshot, examples.histories
    rows = events.aggregate(snapshot.linear.rating_gate.scale.kind)
    profiles = Profiles(rows, np.full(rows.height, -1, np.int32), events, cart=question == "cart")
    profiles = profiles._replace(impressions=examples.impressions, facts=examples.facts)
    hidden = profiles.in_cart() if repeats and question != "for-you" else profiles.owned()
    wanted = without(examples.wanted, hidden)
    shown = examples.shown and without(examples.shown, hidden)
    ideals = _IDEAL_GAINS[np.clip(np.ceil(wanted.sums()[0]).astype(int), 1, len(_IDEAL_GAINS)) - 1]
    wanted = wanted.with_values(wanted.values / ideals.repeat(wanted.lengths))

    with snapshot.batch(profiles, lesson.now) as batch:
        count = min(snapshot.candidates.count, snapshot.n_items)
        candidates = snapshot.candidates.best(batch, mix, count, hidden, None)
        if snapshot.matcher is not None:
            candidates = candidates.keep(~snapshot.is_new[candidates.items.indices])
        chances = np.minimum(_ALWAYS_KEPT / (candidates.items.places() + 1), 1)
        weights = np.ones(candidates.size)
        if shown is not None:
            candidates, chances, weights = _with_shown(
                snapshot.candidates.given(batch, mix, shown), shown, candidates, chances
            )
        items = candidates.items
        gains = values_at(wanted, items)
        has_wanted = np.bincount(items.row_numbers(), gains, items.height) > 0
        chances[gains > 0] = 1
        kept = candidates.of_histories(has_wanted) & (random.random(items.size) < chances)
        candidates = candidates.keep(kept)
        features = packed(np.concatenate(snapshot.features(batch, candidates), axis=1))
        trial = Trial.of(snapshot.new_item_matches(batch), hidden, wanted, float(gains.sum()))
    offsets = np.log(weights[kept] / chances[kept]).astype(np.float32)
    lengths = candidates.items.lengths[has_wanted]
    return Lists(starts_of(lengths), features, gains[kept], offsets, np.full(len(lengths), shown is None)), trial


def _pieces(lists: Lists) -> list[Lists]:
    edges = np.linspace(0, lists.height, max(round(lists.height / _PIECE_LISTS), 1) + 1).astype(int)
    return [lists.slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def train_ranker(
    question: Question,
    past: Past,
    mix: Floats,
    features: Callable[[], list[Feature]],
    find_priors: Callable[[], Priors | None],
    repeats: bool,
    seed: int,
) -> Ranker:
    """Where people make `repeats`, their own items are candidates for every question but for-you."""
    lessons = past.lessons(question)
    is_long_term = question == "for-you" and past.split == "time"
    sample = Reservoir(_MOST_LONG_TERM_LISTS if is_long_term else _MOST_LISTS)

    def study(number: int, _: int) -> list[Trial]:
        lesson, lesson_seed = lessons[number], [seed, number, len(question)]
        examples = lesson.examples(np.random.default_rng(lesson_seed))

        def study_block(start: int, stop: int) -> Trial:
            random = np.random.default_rng([*lesson_seed, start, 1])
            lists, trial = _lists(lesson, examples.slice(start, stop), question, mix, repeats, random)
            sample.add(_pieces(lists), random)
            return trial

        return pool.run(study_block, pool.blocks(examples.wanted.height, _BLOCK_HISTORIES))

    trials = [trial for some in pool.run(study, pool.blocks(len(lessons), 1)) for trial in some]
    names, is_sum, is_loose, usual, for_carts = zip(
        *(lessons[0].snapshot.signals.features if lessons else features()), strict=True
    )
    usual_weights = np.array(usual, np.float32) + np.array(for_carts, np.float32) * (question == "cart")
    pieces = sample.pieces()
    overlap = _LONG_TERM_OVERLAP if is_long_term else 1
    network = train(pieces, np.array(is_sum), np.array(is_loose), usual_weights, seed, overlap)
    new_items = MatchWeights(0.0, 0.0, 0)
    if (priors := find_priors()) is not None:
        n_new = int(np.mean([int(each.snapshot.is_new.sum()) for each in lessons] or [0]))
        new_items = new_item_weights(trials, network.tenth_score, priors, n_new)
    return Ranker(names, mix, network, new_items, past.split)
