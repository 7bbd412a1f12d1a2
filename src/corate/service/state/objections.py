"""Signs that a source has been spoiled since the model in service was fitted on it."""

import numpy as np
import polars as pl

from corate.data.ratings import Ratings
from corate.recommender import Recommender
from corate.service.state.lineage import Lineage
from corate.service.state.source import Snapshot, Summary

_FEWEST = 10  # of anything, to judge by
_VANISHED = 0.1  # of what there was
_LEAST_AGREEMENT = 0.75
_SAMPLED_USERS = 5000


def objection(old: Recommender, new: Snapshot) -> str | None:
    """Say why a model of the new source should not replace the old model, if there is a reason."""
    if new.summary.fingerprint == Lineage.noted_in(old).rejected:
        return "The source is still the one whose model was rolled back."
    before, now = Summary.noted_in(old), new.summary
    if before.fingerprint == now.fingerprint or not (before.rows and now.rows):
        return None
    old_ratings, new_ratings = old.ratings.with_later_merged(), new.recommender.ratings.with_later_merged()
    return (
        _lost_times(before, now)
        or _vanished_kind(before, now)
        or _rewritten_past(old_ratings, new_ratings, before, now)
        or _moved_titles(old_ratings, new_ratings)
    )


def _lost_times(before: Summary, now: Summary) -> str | None:
    if before.timing.has_dates and not now.timing.has_dates:
        return "The source no longer has dates that can be read; `corate info` says why."
    if before.latest is not None and now.latest is None:
        return "The source no longer has times that can be read; `corate info` says why."
    expected = before.distinct_times * min(now.rows / before.rows, 1)
    if expected >= _FEWEST and now.distinct_times <= _VANISHED * expected:
        return f"The source has lost its times: it has {now.distinct_times:,}, and had {before.distinct_times:,}."
    return None


def _vanished_kind(before: Summary, now: Summary) -> str | None:
    """A kind whose last event is older than the whole source has only left a rolling export."""
    for family, (count, latest) in before.families.items():
        left, _ = now.families.get(family, (0, None))
        has_aged_out = latest is not None and now.earliest is not None and latest < now.earliest
        expected = count * min(now.rows / before.rows, 1)
        if count >= _FEWEST and left < _VANISHED * expected and not has_aged_out:
            return f"A kind of event has vanished: the source has {left:,} of the kind {family}, and had {count:,}."
    return None


def _rewritten_past(old: Ratings, new: Ratings, before: Summary, now: Summary) -> str | None:
    """Compare what the users in both had in the time that both cover. The share is of the smaller side.

    In a small catalogue much agrees by chance, so that part is taken from both terms, as in Cohen's kappa.
    """
    numbers = new.users.find_all(old.users.values)
    returning = np.flatnonzero(numbers >= 0)
    returning = returning[:: len(returning) // _SAMPLED_USERS + 1]
    is_dated = all(each.feedback.shape.clock in ("dates", "timeline") for each in (old, new))
    span = (now.earliest, before.latest) if is_dated else None
    old_pairs, new_pairs = _pairs(old, returning, span).unique(), _pairs(new, numbers[returning], span)
    possible = min(len(old_pairs), new_pairs.n_unique())
    agreed = _count_among(old_pairs, new_pairs)
    by_chance = _count_among(old_pairs, new_pairs.with_columns(pl.col("item").shuffle(seed=0)))
    if possible - by_chance < 2 * _FEWEST or agreed - by_chance >= _LEAST_AGREEMENT * (possible - by_chance):
        return None
    return (
        f"Only {agreed / possible:.0%} of what returning users had before is still theirs, "
        f"and chance would leave {by_chance / possible:.0%}. "
        "The ids of the items or users may have been shuffled, or this may be other data."
    )


def _count_among(pairs: pl.DataFrame, others: pl.DataFrame) -> int:
    return len(pairs.join(others, on=["user", "item"], how="semi"))


def _pairs(ratings: Ratings, users: np.ndarray, span: tuple[int | None, int | None] | None) -> pl.DataFrame:
    """Return the pair of each event within a span of time. A `user` is a place among those given."""
    events = ratings.feedback.log.take(users)
    pairs = pl.DataFrame({"user": events.users(), "item": ratings.items.take(events.items).cast(pl.String)})
    if span is not None and events.times is not None:
        pairs = pairs.filter(pl.Series(events.times).is_between(*span))
    return pairs


def _moved_titles(old: Ratings, new: Ratings) -> str | None:
    """New wording is no sign of harm, but the same titles under other ids are."""
    tables = []
    for catalog in (old.catalog, new.catalog):
        if catalog is None or "title" not in catalog:
            return None
        tables.append(catalog.select("item", "title").drop_nulls().unique("title", keep="none"))
    shared = tables[0].join(tables[1], on="title", suffix="_now")
    moved = int((shared["item"] != shared["item_now"]).sum())
    if len(shared) < _FEWEST or moved <= (1 - _LEAST_AGREEMENT) * len(shared):
        return None
    return f"{moved:,} of {len(shared):,} titles now have another id. The ids may have been shuffled."
