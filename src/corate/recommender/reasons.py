"""One line on why each row is in its list."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corate.arrays import Ints
from corate.data.feedback import Profiles
from corate.kernels import pool
from corate.kernels.jit import kernel
from corate.kernels.rows import Rows, starts_of
from corate.models.base import Fitted
from corate.recommender.lists import Listed

Signs = NDArray[np.int8]

_BATCH_TERMS = 1 << 22
# A second reason is named only if it carries this share of the first.
_WORTH_NAMING = 0.25
_ROUNDING = 1e-5  # a term below this share of its score is no reason
_LIKED, _LIKED_TOO, _RATED, _SUPPORTERS = range(4)

_POPULAR, _AGAINST, _GENERAL = "popular with other users", "little else is left to suggest", "well liked by other users"


def because(fitted: Fitted[Any], profiles: Profiles, listed: Listed, labels: pl.Series) -> pl.Series:
    """Name the liked items that add most to each score; where there are none, say what stands behind it."""
    found = np.full((len(listed.items), 4), -1, np.int32)
    asked = np.flatnonzero(listed.evidence > 0)
    scale, values = fitted.data.scale, profiles.rows.values
    # 1 for a like, -1 for a dislike. A dislike can add to a score, but it is no reason that anyone would accept.
    liked = scale.liked(values).view(np.int8) - (scale.preference(values) < 0).view(np.int8)
    sizes = profiles.rows.lengths[listed.rows[asked]] + 100
    for start, stop in pool.balanced(starts_of(sizes), _BATCH_TERMS):
        pairs = asked[start:stop]
        rows, first = listed.rows[pairs], int(listed.rows[pairs[0]])
        terms = fitted.terms(profiles.slice(first, int(rows[-1]) + 1), rows - np.int32(first), listed.items[pairs])
        if terms.axis == "user":
            found[pairs, _SUPPORTERS] = terms.contributions.with_values(terms.contributions.values > 0).sums()[0]
        else:
            shares, least = terms.contributions.values, _ROUNDING * np.abs(listed.evidence[pairs])
            shares[shares < least.repeat(terms.contributions.lengths)] = 0
            found[pairs, :_SUPPORTERS] = _strongest(
                terms.contributions, profiles.rows, liked, rows, listed.items[pairs]
            )
    if len(found) <= 200:  # a query costs more than a short loop
        rows_found = zip(found.tolist(), listed.popular.tolist(), listed.against.tolist(), strict=True)
        return pl.Series("because", [_sentence(*row, labels) for row in rows_found], pl.String)
    cases = pl.DataFrame(found).with_columns(popular=listed.popular, against=listed.against)
    distinct = cases.unique()
    names = labels.to_list()
    sentences = [_sentence(row[:4], row[4], row[5], names) for row in distinct.iter_rows()]
    distinct = distinct.with_columns(because=pl.Series(sentences, dtype=pl.String))
    return cases.join(distinct, on=cases.columns, how="left", maintain_order="left")["because"]


def _sentence(found: Any, popular: bool, against: bool, labels: Any) -> str:
    first, second, rated, supporters = found
    if first >= 0:
        return f"because you liked {labels[first]}" + (f" and {labels[second]}" if second >= 0 else "")
    if rated >= 0:
        return f"because you rated {labels[rated]}"
    if supporters > 0:
        return f"because {supporters} user{'s' * (supporters > 1)} with similar taste liked it"
    return _POPULAR if popular else _AGAINST if against else _GENERAL


def _strongest(terms: Rows, histories: Rows, liked: Signs, rows: Ints, items: Ints) -> Ints:
    found = np.empty((terms.height, _SUPPORTERS), np.int32)

    def work(start: int, stop: int, likes: Signs) -> None:
        _find_strongest(terms, histories, liked, rows, items, start, stop, likes, found)

    pool.run(work, terms.blocks(), scratch=lambda: (np.zeros(histories.width, np.int8),))
    return found


@kernel
def _find_strongest(
    terms: Rows,
    histories: Rows,
    liked: Signs,
    rows: Ints,
    items: Ints,
    start: int,
    stop: int,
    likes: Signs,
    found: Ints,
) -> None:
    for pair in range(start, stop):
        history = range(histories.indptr[rows[pair]], histories.indptr[rows[pair] + 1])
        if pair == start or rows[pair] != rows[pair - 1]:
            for at in history:
                likes[histories.indices[at]] = liked[at]
        first = second = other = -1
        first_size = second_size = other_size = 0.0
        for at in range(terms.indptr[pair], terms.indptr[pair + 1]):
            item, size = terms.indices[at], terms.values[at]
            if item == items[pair] or likes[item] < 0:
                continue
            if likes[item] == 0:
                if size > other_size:
                    other, other_size = item, size
            elif size > first_size:
                second, second_size, first, first_size = first, first_size, item, size
            elif size > second_size:
                second, second_size = item, size
        found[pair, _LIKED], found[pair, _RATED] = first, other if first < 0 else -1
        found[pair, _LIKED_TOO] = second if second_size >= _WORTH_NAMING * first_size else -1
        if pair + 1 == stop or rows[pair] != rows[pair + 1]:
            for at in history:
                likes[histories.indices[at]] = 0
