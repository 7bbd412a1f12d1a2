"""Families of like products, such as every brand of pasta sauce, over which evidence is pooled."""

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.events import Events
from corate.data.interactions import pair_keys
from corate.models.auto.graph.partners import Partners, Relation, partners_of, unpooled

_LEAST_LIFT, _KEPT = 1.2, 128
_LEAST_MEAN_SIZE, _FEWEST_FAMILIES = 2, 8
_PROBED_EVENTS = 400_000


def family_partners(events: Events, families: Ints, relation: Relation, least_lift: float = _LEAST_LIFT) -> Partners:
    width = int(families.max()) + 1
    by_family = events._replace(items=families[events.items], width=width)
    return partners_of(by_family, relation, unpooled(least_lift, width), _KEPT)


def _families_by(column: pl.Series) -> Ints:
    """Number the column's values from 0. An item with a blank is a family of its own."""
    ranks = column.cast(pl.String).replace("", None).rank("dense").fill_null(0)
    families = ranks.to_numpy().astype(np.int32) - 1
    is_blank = families < 0
    families[is_blank] = families.max() + 1 + np.arange(np.count_nonzero(is_blank))
    return families


def _refined(families: Ints, others: Ints) -> Ints:
    return np.unique(pair_keys(families, others), return_inverse=True)[1].astype(np.int32)


def _evidence(events: Events, families: Ints) -> float:
    """Return Σ c·ln(c / e) − (c − e) over the pairs of families that share c baskets where chance gives e."""
    supports, lifts, steps = family_partners(events, families, "together")
    counts = supports.values * steps.repeat(supports.lengths)
    return float(np.sum(counts * np.log(lifts) - (counts - counts / lifts)))


def find_families(events: Events, attributes: pl.DataFrame) -> Ints | None:
    """Return each item's family, by the column whose shared values say most about what shares a basket, if any does.

    A second column splits the families if that says more, as a category tells "Premium" sauce from ice cream.
    """
    n_users = int(events.indptr.searchsorted(_PROBED_EVENTS))
    probed = events.slice(0, min(n_users, events.height))
    columns = [_families_by(column) for column in attributes.head(events.width)]

    def best_of(choices: list[Ints]) -> Ints | None:
        usable = [each for each in choices if _FEWEST_FAMILIES <= each.max() + 1 <= len(each) / _LEAST_MEAN_SIZE]
        evidence = [_evidence(probed, each) for each in usable]
        return usable[int(np.argmax(evidence))] if any(evidence) else None

    first = best_of(columns)
    return None if first is None else best_of([_refined(first, column) for column in columns])
