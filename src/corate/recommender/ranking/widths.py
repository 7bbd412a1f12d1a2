"""Ask a model that knows only the first items, as a fallback or a model that learns only at a fit may."""

import numpy as np

from corate.arrays import Floats, Ints
from corate.kernels.rows import first_columns
from corate.models.base import Selection


def narrowed_selection(selection: Selection, known: int) -> Selection:
    allowed, top_up, among = selection.allowed, selection.top_up, selection.among
    return selection._replace(
        hidden=first_columns(selection.hidden, known),
        allowed=None if allowed is None else allowed[:known],
        top_up=None if top_up is None else top_up[top_up < known],
        among=None if among is None else first_columns(among, known),
    )


def padded_order(order: Ints, scores: Floats, count: int) -> tuple[Ints, Floats]:
    """Extend items in falling order, and their scores, to `count` items. The new ones score 0."""
    known = len(order)
    if known >= count:
        return order, scores
    not_negative = known - np.count_nonzero(scores < 0)
    new = np.arange(known, count, dtype=np.int32)
    return np.concatenate([order[:not_negative], new, order[not_negative:]]), np.pad(scores, (0, count - known))
