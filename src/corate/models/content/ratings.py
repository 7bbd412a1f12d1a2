"""The predicted rating of an item with no events."""

import numpy as np

from corate.arrays import Ints
from corate.data.interactions import Profiles
from corate.models.base import Estimates
from corate.models.content.state import ContentState
from corate.models.factor.model import FittedFactor

_NEIGHBOURS = 20
_DAMPING = 2.0


def estimates(
    rating: FittedFactor, state: ContentState | None, profiles: Profiles, rows: Ints, items: Ints
) -> Estimates:
    """Take the mean of the user's predicted ratings of the 20 nearest items, weighed by their squared cosines.

    The prediction for an unknown item joins that mean with a weight of 2, and stands alone where nothing is near.
    """
    known = rating.data.n_items
    profiles, new = profiles.of_first_items(known), np.flatnonzero(items >= known)
    found = rating.estimates(profiles, rows, np.where(items < known, items, np.int32(-1)))
    if state is None or not len(new):
        return found
    distinct, places = np.unique(items[new], return_inverse=True)
    near = state.linker.index.nearest(state.features_of(distinct), distinct, _NEIGHBOURS).rows(state.known).take(places)
    pairs, weights = near.row_numbers(), near.values**2 * state.reliability
    gaps = rating.estimates(profiles, rows[new][pairs], near.indices).values - found.values[new][pairs]
    found.values[new] += np.bincount(pairs, weights * gaps, len(new)) / (
        np.bincount(pairs, weights, len(new)) + _DAMPING
    )
    assert found.fell_back is not None
    found.fell_back[new] = near.lengths == 0
    return found
