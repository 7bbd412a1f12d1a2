"""Which columns of facts tell what people choose, and how far to trust each, going by held-out users."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Codes, Doubles, Floats, Ints, Longs
from corate.data.events import Events
from corate.data.interactions import pair_keys
from corate.data.scale import Scale
from corate.models.context.lifts import UsefulColumn, first_choices, log_lift

_MOST_EVENTS = 400_000
_FOLDS = 5
_PRIORS = (1.0, 3.0, 10.0, 30.0, 100.0)
_SURE = 4.0  # standard errors; users serve as each other's evidence, so chance goes further than it usually does
_RIVAL_SPANS = 8
_MOST_WEIGHT, _PENALTY, _ROUNDS = 1.5, 1.0, 12
_LASTING = 0.9


class _Choices(NamedTuple):
    """Each is set against a rival: an item that another user of its fold chose at about the same time."""

    users: Ints
    folds: Longs
    items: Ints
    rivals: Ints
    amounts: Floats
    facts: Codes


def _choices(events: Events, scale: Scale, random: np.random.Generator) -> _Choices:
    assert events.facts is not None
    positions, amounts = first_choices(events, scale)
    positions, amounts = positions[amounts > 0], amounts[amounts > 0]
    users, items = events.users()[positions], events.items[positions]
    folds = (random.permutation(events.height) % _FOLDS)[users]

    groups = folds * _RIVAL_SPANS
    if events.times is not None and len(positions) >= 1000 * _RIVAL_SPANS:
        times = events.times[positions]
        groups += np.searchsorted(np.quantile(times, np.arange(1, _RIVAL_SPANS) / _RIVAL_SPANS), times)
    in_order, shuffled = np.argsort(groups, kind="stable"), np.lexsort((random.random(len(groups)), groups))
    rivals = np.empty_like(items)
    rivals[in_order] = items[shuffled]
    return _Choices(users, folds, items, rivals, amounts, events.facts[positions])


def _outside_fold(choices: _Choices, amounts: Floats, keys: np.ndarray, *others: np.ndarray) -> list[Doubles]:
    """Add up amounts by key. Return the sums at `keys`, and at any `others`, without each choice's own fold."""
    distinct, numbers = np.unique(np.concatenate([keys, *others]), return_inverse=True)
    numbers = numbers.reshape(-1, len(keys))
    by_fold = np.bincount(numbers[0] * _FOLDS + choices.folds, amounts, len(distinct) * _FOLDS).reshape(-1, _FOLDS)
    outside = by_fold.sum(axis=1, keepdims=True) - by_fold
    return [outside[each, choices.folds] for each in numbers]


def _margins(choices: _Choices, place: int) -> Doubles:
    """Return priors × choices: by how much a column's log lift favours each choice over its rival."""
    codes = choices.facts[:, place]
    amounts = choices.amounts * (codes > 0)
    own = _outside_fold(choices, amounts, pair_keys(codes, choices.items), pair_keys(codes, choices.rivals))
    of_all = _outside_fold(choices, amounts, choices.items, choices.rivals)
    [of_value], [total] = (_outside_fold(choices, amounts, keys) for keys in (codes, np.zeros_like(codes)))
    shares, priors = of_value / np.maximum(total, 1e-9), np.array(_PRIORS)[:, None]
    return log_lift(own[0], of_all[0], shares, priors) - log_lift(own[1], of_all[1], shares, priors)


def _is_sure(margins: Doubles, choices: _Choices) -> bool:
    """Each user's margins are one piece of evidence, so that a few busy users prove nothing."""
    by_user = np.bincount(choices.users, margins * choices.amounts) / np.sqrt(np.bincount(choices.users).clip(1))
    by_user = by_user[by_user != 0]
    return len(by_user) > _FOLDS and by_user.mean() * np.sqrt(len(by_user)) > _SURE * by_user.std()


def _weights(margins: Doubles, amounts: Floats) -> tuple[Doubles, float]:
    """Fit a logistic regression to columns × choices, a column at a time. Return its weights and its loss."""
    weights, totals = np.zeros(len(margins)), np.zeros(len(amounts))
    for _ in range(_ROUNDS if len(margins) > 1 else _ROUNDS // 3):
        for column, own in enumerate(margins):
            wrong = 0.5 - 0.5 * np.tanh(totals / 2)
            slope = (amounts * wrong * own).sum() - _PENALTY * weights[column]
            curve = (amounts * wrong * (1 - wrong) * own**2).sum() + _PENALTY
            step = np.clip(weights[column] + slope / curve, 0, _MOST_WEIGHT) - weights[column]
            weights[column] += step
            totals += step * own
    return weights, float((amounts * np.logaddexp(0, -totals)).sum())


def _lasts(events: Events, place: int) -> bool:
    assert events.facts is not None
    codes = events.facts[:, place]
    firsts = codes[events.indptr[:-1].repeat(events.lengths)]
    compared = (events.places() > 0) & (codes > 0) & (firsts > 0)
    return bool(np.count_nonzero(compared & (codes == firsts)) >= _LASTING * np.count_nonzero(compared))


def useful_columns(events: Events, scale: Scale, seed: int) -> tuple[UsefulColumn, ...]:
    """Return the columns whose lifts, counted on other users, surely favour what a user chose.

    Each gets the prior that does best. Their weights are fitted together, so two that say the same share one.
    """
    if events.facts is None:
        return ()
    random = np.random.default_rng([seed, 25])
    places = range(events.facts.shape[1])
    if events.size > _MOST_EVENTS:
        n_users = max(events.height * _MOST_EVENTS // events.size, 1)
        events = events.take(np.sort(random.choice(events.height, n_users, replace=False)))
    choices = _choices(events, scale, random)

    priors, margins = {}, []
    for place in places if len(choices.items) else ():
        tried = _margins(choices, place)
        best = int(np.argmin([_weights(each[None], choices.amounts)[1] for each in tried]))
        if _is_sure(tried[best], choices):
            priors[place] = _PRIORS[best]
            margins.append(tried[best])
    if not margins:
        return ()
    weights, _ = _weights(np.array(margins), choices.amounts)
    weighed = zip(priors.items(), weights.tolist(), strict=True)
    return tuple(UsefulColumn(at, prior, weight, _lasts(events, at)) for (at, prior), weight in weighed if weight > 0)
