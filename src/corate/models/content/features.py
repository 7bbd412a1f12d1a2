"""Items as sparse vectors, made of the weighted tokens of their attributes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Doubles, Floats, Longs
from corate.data.stock import is_about_stock
from corate.forks import require_polars
from corate.kernels.rows import Rows, starts_of
from corate.models.content.fields import QUANTILES, Field, RangeField, TextField, VectorField, fields_of
from corate.models.content.trust import Tokens, learn_trust, unit_rows
from corate.models.cooccurrence import sample_of
from corate.models.shards import Shards
from corate.models.state import require

_SAMPLED_RATINGS = 1_000_000
# A field is left out unread if hardly any of its tokens recur, as in a column of ids.
_LEAST_RECURRENCE = 0.001
_LONE_TOKEN = 0.5
# An item with less than this part of the usual length is not stretched to 1, or its one weak column would rule.
_SHORT = 0.3
_TITLE = ("title", "words")
_NAMED_COLUMNS, _NAMED_TOKENS = 2, 3
_WORTH_NAMING = 0.02  # of the weightiest shared token
_BETWEEN_UNSPACED = re.compile(r"(?<=^[^\0-\u0dff]) (?=[^\0-\u0dff]$)")


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The fields that earned trust. Their tokens are numbered one field after another."""

    texts: list[TextField]
    ranges: list[RangeField]
    vectors: list[VectorField]
    weights: Floats  # of each token
    shortest: float
    shares: Doubles  # each field's part of the features' squared length

    @property
    def fields(self) -> list[Field]:
        return [*self.texts, *self.ranges, *self.vectors]

    @cached_property
    def starts(self) -> Longs:
        return starts_of(np.array([field.width for field in self.fields]))

    def check(self, width: int) -> None:
        require(self.fields and self.weights.shape == (width,) == (self.starts[-1],), "the features' weights")
        require(self.shares.shape == (len(self.fields),), "shares")
        require(all(len(field.tokens) for field in self.texts), "tokens")
        require(all(len(field.edges) < QUANTILES for field in self.ranges), "edges")
        require(all(field.anchors.shape[1:] == field.centre.shape for field in self.vectors), "anchors")

    def encode(self, attributes: pl.DataFrame) -> Rows:
        """Return the features of some items. A column that they lack is blank."""
        parts = [
            field.encode(attributes[field.column].cast(pl.String))
            if field.column in attributes.columns
            else Rows.empty(attributes.height, field.width)
            for field in self.fields
        ]
        return unit_rows(Rows.side_by_side(parts), self.weights, self.shortest)

    def trust(self) -> dict[str, float]:
        """Return each column's share."""
        trust = dict.fromkeys((field.column for field in self.fields), 0.0)
        for field, share in zip(self.fields, self.shares.tolist(), strict=True):
            trust[field.column] += share
        return trust

    def shared(self, one: Rows, other: Rows) -> str:
        """Name what two items share, the weightiest first, as in "title: toy story; genres: animation"."""
        tokens, here, there = np.intersect1d(one.indices, other.indices, assume_unique=True, return_indices=True)
        products, fields = one.values[here] * other.values[there], self.fields
        order = np.argsort(-products, kind="stable")
        tokens = tokens[order[products[order] >= _WORTH_NAMING * products.max(initial=0)]]
        names: dict[str, list[str]] = {}
        for token, place in zip(tokens.tolist(), self.starts.searchsorted(tokens, "right") - 1, strict=True):
            field = fields[place]
            label = "year" if isinstance(field, RangeField) and field.kind == "year" else field.column
            names.setdefault(label, []).append(field.name(token - int(self.starts[place])))
        columns = sorted(names, key=lambda column: not any(names[column]))  # words say more than "similar price"
        return "; ".join(_phrase(column, names[column]) for column in columns[:_NAMED_COLUMNS])


def _phrase(column: str, names: list[str]) -> str:
    """List the first names that are no part of another. Numbers and vectors have no names."""
    words = {name: set(re.findall(r"[^\W_]+", name)) for name in names if name}
    whole = [name for name, own in words.items() if not any(own < other for other in words.values())]
    named = [_BETWEEN_UNSPACED.sub("", name) for name in whole[:_NAMED_TOKENS]]
    return f"{column}: {', '.join(named)}" if named else f"similar {column}"


class Described(NamedTuple):
    """The items' features, and what makes more of them."""

    space: FeatureSpace
    features: Rows  # one row for each item, of length 1 unless little is known of it
    reliability: float  # from 0, where the attributes say nothing about who wants an item, to 1


def describe(shards: Shards, attributes: pl.DataFrame, seed: int) -> Described | None:
    """Read every column, and weigh its tokens by their rarity and their field's trust. None if items share nothing.

    A token that one item has can match only later items, so it counts less, by how seldom its field's tokens recur.
    """
    require_polars("Learning from the items' attributes")
    found, rarities, discounts = [], [], []
    for cells in (cells for cells in attributes.iter_columns() if not is_about_stock(cells.name)):
        for field, rows in fields_of(cells):
            counts = rows.column_lengths()
            recurrence = counts[counts > 1].sum() / max(rows.size, 1)
            if recurrence >= _LEAST_RECURRENCE:
                found.append((field, rows))
                rarities.append(np.log((rows.height + 1) / np.maximum(counts, 1)))
                discounts.append(np.where(counts > 1, 1, _LONE_TOKEN * recurrence))
    if not found:
        return None
    starts = starts_of(np.array([field.width for field, _ in found]))
    owners = np.repeat(np.arange(len(found)), np.diff(starts))
    tokens = Tokens(owners, np.concatenate(rarities), np.concatenate(discounts))
    parts = [rows for _, rows in found]
    # People judge similar items by the titles' words, even where another column tells more about who buys.
    lasting = np.array([isinstance(field, TextField) and (field.column, field.kind) == _TITLE for field, _ in found])
    sample = sample_of(shards, _SAMPLED_RATINGS, seed)
    weights, reliability = learn_trust(
        lambda items: Rows.side_by_side([p.take(items) for p in parts]), tokens, lasting, sample, seed
    )
    kept = [place for place in range(len(found)) if weights[starts[place] : starts[place + 1]].any()]
    kept.sort(key=lambda place: (TextField, RangeField, VectorField).index(type(found[place][0])))
    fields = [found[place][0] for place in kept]
    weights = np.concatenate([weights[starts[place] : starts[place + 1]] for place in kept])
    features = Rows.side_by_side([parts[place] for place in kept])
    lengths = np.sqrt(features.with_values(features.values * weights[features.indices]).sums()[1])
    shortest = _SHORT * float(np.median(lengths[lengths > 0]))
    features = unit_rows(features, weights, shortest)
    squares = np.bincount(features.indices, features.values**2, features.width)
    shares = np.add.reduceat(squares, starts_of(np.diff(starts)[kept])[:-1]) / squares.sum()
    space = FeatureSpace(
        [field for field in fields if isinstance(field, TextField)],
        [field for field in fields if isinstance(field, RangeField)],
        [field for field in fields if isinstance(field, VectorField)],
        weights,
        shortest,
        shares,
    )
    return Described(space, features, reliability)
