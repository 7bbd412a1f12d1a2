"""How `auto` learns its blend: by the likelihood of held-out liked items among the best candidates."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.kernels.blas import product
from corate.kernels.linear import lowrank
from corate.kernels.lists.topn import top_n
from corate.kernels.products import multiply, products_at
from corate.kernels.rows import Rows
from corate.models.auto.linear.evidence import Evidence, readout
from corate.models.auto.linear.ranker import Blend, GateShape, LinearRanker, RatingGate, blended, log_traits
from corate.models.validation import Validation

# Where learning starts, and what a little data cannot move far from.
DEFAULT = Blend(np.array([0.4, 0.2, 0.3, 0.3, 0.15, 0.2, 0.2, 0.05]), np.array([-0.1, -0.2]), 0.3)

# In sparse data the other scorers are mostly noise, and popularity must weigh far more than learning would make it.
_POPULARITY_FACTORS = (1, 6, 36, 216)
_CLEARLY_WORSE = 0.9
_CANDIDATES = 50
_ROUNDS = 2
_STEPS = 4
_SHARPNESS = 2.0
# The prior's precisions: of the log of a weight, and of the other numbers.
_WEIGHT_PRECISION, _PRECISION = 1.0, 10.0
_FLOOR = 1e-4
_STEEPEST = 2.0


class TuningLists(NamedTuple):
    """The lists that hold a wanted item. Each array ends in profiles × candidates."""

    scorers: Floats  # what each of SCORERS gives
    traits: Floats  # the logs of TRAITS, then the margin that the gate sees
    fixed: Floats  # the log of the gate's factor for a dislike
    worth: Floats  # of finding the candidate: 0, or its part in the profile's nDCG


class Trial(NamedTuple):
    """A blend, and its best candidates for each validation profile."""

    blend: Blend
    ranker: LinearRanker
    lists: Ints


def _try(validation: Validation, evidence: Evidence, rating_gate: RatingGate, blend: Blend) -> Trial:
    ranker = LinearRanker(rating_gate, blended(evidence, blend))
    scores = ranker.scores(validation.profiles)
    top = top_n(_CANDIDATES, validation.profiles.rows, scores.dense, scores.dense_items, scores.inputs, scores.weights)
    return Trial(blend, ranker, top.items)


def _best_start(validation: Validation, evidence: Evidence, rating_gate: RatingGate) -> Trial:
    """Take the least weight of popularity whose lists are within a standard error of the best.

    A sample would overrate popularity, as it has less evidence than the whole, so it keeps the first.
    """
    if not validation.whole:
        return _try(validation, evidence, rating_gate, DEFAULT)
    trials, qualities = [], []
    for factor in _POPULARITY_FACTORS:
        weights = np.append(DEFAULT.weights[:-1], factor * DEFAULT.weights[-1])
        trials.append(_try(validation, evidence, rating_gate, DEFAULT._replace(weights=weights)))
        qualities.append(validation.ndcg(trials[-1].lists))
        if qualities[-1].mean() < _CLEARLY_WORSE * max(map(np.mean, qualities)):
            break
    losses = max(qualities, key=np.mean) - np.array(qualities)
    return trials[np.argmax(losses.mean(axis=1) <= losses.std(axis=1) / np.sqrt(losses.shape[1]))]


def _candidates(validation: Validation, evidence: Evidence, trial: Trial) -> TuningLists:
    ranker, lists, rating_gate = trial.ranker, trial.lists, trial.ranker.rating_gate
    worth = validation.hits(lists) / validation.best_gains(10)[:, None]
    useful = np.flatnonzero(worth.any(axis=1))
    profiles, lists, worth = validation.profiles.take(useful), lists[useful], worth[useful]
    rows, items = np.repeat(np.arange(len(lists), dtype=np.int32), _CANDIDATES), lists.ravel().clip(0)
    inputs, places = ranker.tastes(profiles.rows), ranker.tastes.places[items]
    ratings = rating_gate.ratings(rating_gate.users(profiles), rows, items)
    margins = ((ratings - ranker.gate.like) * ranker.gate.per_spread).clip(
        ranker.gate.least_margin, ranker.gate.most_margin
    )
    traits = np.vstack([log_traits(evidence)[places].T, margins])
    fixed = np.where(lists.ravel() < 0, -np.inf, np.log(lowrank.gated(rating_gate.gate(GateShape(0)), ratings)))
    parts = (_scorers(evidence, inputs, rows, places), traits, fixed, worth.ravel())
    return TuningLists(*(part.reshape(*part.shape[:-1], *lists.shape).astype(np.float32) for part in parts))


def _scorers(evidence: Evidence, inputs: Rows, rows: Ints, places: Ints) -> Floats:
    in_head = places < evidence.head
    lists = Rows.of(np.arange(inputs.height + 1) * _CANDIDATES, places, [], inputs.width)
    sparse = [products_at(inputs, each, lists) for each in [*evidence.into_head, evidence.into_tail]]
    places = places * in_head
    outputs = readout(evidence.basis, evidence.popular.counts, evidence.head)
    points = multiply(inputs, evidence.basis)
    dense = [product(points * gains, outputs.T)[rows, places] for gains in evidence.filters]
    return np.vstack([*sparse, np.vstack([*dense, evidence.popularity[places]]) * in_head])


def _numbers(blend: Blend, sharpness: float) -> Doubles:
    return np.array([*np.log(blend.weights), *blend.powers, blend.slope, sharpness])


def _step(candidates: TuningLists, numbers: Doubles, prior: Doubles) -> Doubles:
    """Take a Gauss–Newton step for the model: a candidate's chance is in proportion to its score ^ sharpness."""
    count, sharpness = len(candidates.scorers), np.float32(numbers[-1])
    shares = candidates.scorers * np.exp(numbers[:count]).astype(np.float32)[:, None, None]
    linear = shares.sum(axis=0)
    shares *= (linear > _FLOOR) / np.maximum(linear, _FLOOR)
    logs = np.log(np.maximum(linear, _FLOOR)) + np.tensordot(numbers[count:-1].astype(np.float32), candidates.traits, 1)
    logs += candidates.fixed
    chances = np.exp(sharpness * (logs - logs.max(axis=1, keepdims=True)))
    chances /= chances.sum(axis=1, keepdims=True)
    slopes = np.concatenate([sharpness * shares, sharpness * candidates.traits, np.nan_to_num(logs, neginf=0)[None]])
    slopes -= np.einsum("fuc,uc->fu", slopes, chances)[:, :, None]
    slopes = slopes.reshape(len(numbers), -1)
    precisions = np.where(np.arange(len(numbers)) < count, _WEIGHT_PRECISION, _PRECISION)
    curvature = slopes * (chances * candidates.worth.sum(axis=1, keepdims=True)).ravel() @ slopes.T
    gradient = slopes @ candidates.worth.ravel() - precisions * (numbers - prior)
    change = np.linalg.solve(curvature + np.diag(precisions), gradient)
    numbers = numbers + change / max(np.abs(change).max(), 1)
    numbers[-2:] = np.clip(numbers[-2:], [0, 0.5], [_STEEPEST, np.inf])
    return numbers


def learn_blend(validation: Validation, evidence: Evidence, rating_gate: RatingGate) -> Blend:
    """Alternate between listing candidates under the blend and fitting the blend to them."""
    start, count = _best_start(validation, evidence, rating_gate), len(DEFAULT.weights)
    blend = start.blend
    numbers = prior = _numbers(blend, _SHARPNESS)
    for turn in range(_ROUNDS):
        trial = _try(validation, evidence, rating_gate, blend) if turn else start
        candidates = _candidates(validation, evidence, trial)
        for _ in range(_STEPS):
            numbers = _step(candidates, numbers, prior)
        blend = Blend(np.exp(numbers[:count]), numbers[count:-2], float(numbers[-2]))
    return blend
