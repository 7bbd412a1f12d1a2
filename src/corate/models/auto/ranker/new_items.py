"""How much a match by attributes is worth to an item with no events, from how such items fared in training."""

from typing import NamedTuple

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.interactions import values_at, without
from corate.kernels.rows import Rows
from corate.models.content.priors import MatchWeights, Priors

_PICKS = 2  # the best new items that are judged, for the average list
_PRIOR_HITS = 0.5


class Trial(NamedTuple):
    """What the new items that best matched some histories gained, and what the other candidates did."""

    lists: int
    other_gains: float
    matches: float  # the sum of the picks' squared matches
    found_items: Ints
    found_gains: Floats

    @staticmethod
    def of(matches: Rows, hidden: Rows, wanted: Rows, other_gains: float) -> "Trial":
        most = _PICKS * matches.height
        if matches.size > most:
            matches = matches.keep(matches.values >= np.partition(matches.values, -most)[-most])
        picks = without(matches.keep(matches.values > 0), hidden)
        gains = values_at(wanted, picks)
        is_found = gains > 0
        return Trial(matches.height, other_gains, float(picks.values.sum()), picks.indices[is_found], gains[is_found])


def new_item_weights(trials: list[Trial], tenth_score: float, priors: Priors, pool: int) -> MatchWeights:
    """Return the weight at which the picks' scores would have foretold their gains, in the network's scale.

    `pool` items were new. The gain is taken one standard error low, item by item, as one hit does not promise another.
    """
    lists, other_gains = sum(each.lists for each in trials), sum(each.other_gains for each in trials)
    measured = priors.usual
    if other_gains:
        found_items = np.concatenate([each.found_items for each in trials])
        found = np.bincount(found_items, np.concatenate([each.found_gains for each in trials]))
        gain_of_tenth = tenth_score * other_gains / lists
        usual_gain = found.sum() / len(found_items) if len(found_items) else min(other_gains / lists, 1)
        # In units of what a list's tenth item gains.
        earned = (found.sum() - np.linalg.norm(found)) / gain_of_tenth
        assumed = _PRIOR_HITS * usual_gain / gain_of_tenth
        measured = (earned + assumed) / (sum(each.matches for each in trials) + assumed / priors.usual)
    return MatchWeights(tenth_score * priors.tempered(float(measured), pool), 0.0, pool)
