"""`ease`: a ridge regression of each item on all the others, in closed form."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from corate.arrays import Floats, Ints
from corate.data.interactions import Interactions, Profiles
from corate.data.scale import Scale
from corate.errors import CorateError
from corate.imports import IMPORT_LOCK
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.linear import gram
from corate.kernels.lists.topn import sparse_terms, top_n
from corate.kernels.products import multiply
from corate.kernels.rows import Rows, starts_of
from corate.limits import ensure_memory
from corate.models.base import Fitted, Model, Scores, Terms, setting
from corate.models.cooccurrence import (
    SHORT_PROFILE,
    PopularityOrder,
    add_up,
    brevity,
    lower_gram,
    places_of,
    tail_weights,
)
from corate.models.shards import Local
from corate.models.state import State, require, require_shape
from corate.models.validation import Validation
from corate.progress import task

MOST_INPUTS = 12_288
PENALTIES = (30.0, 80.0, 200.0, 500.0, 1250.0, 3000.0)
UNTUNED_PENALTY = 200.0
_TUNING_INPUTS = 1536
_BLOCK_ROWS = 512
_FEW_USERS = 1 / 3  # for each input


@dataclass(frozen=True, kw_only=True)
class EASE(Model):
    """Scores x·B, where B minimises ‖liked − X·B‖² + penalty·‖B‖² and an item's own inputs weigh 0.

    X holds "liked", or with two inputs "rated" and "liked". With two, a rating below neutral is scored as a like
    times its negative preference and the profile's `brevity`, so that it counts against similar items.
    Items outside the head are linked to their nearest neighbours instead.
    """

    name: ClassVar[str] = "ease"
    predicts: ClassVar[bool] = False

    # Per item. Without ratings the two would be the same, so one is used.
    inputs: int = setting(2, 1, 2)
    penalty: float | Literal["auto"] = setting("auto", 0.001)
    # The largest weights that each input keeps.
    keep: int | Literal["all"] = setting(400, 1)
    # The most rated items that enter the closed form.
    head: int | Literal["auto"] = setting("auto", 1)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedEASE":
        return FittedEASE(self, data, seed)


@dataclass(frozen=True)
class _Inputs:
    """Encodes ratings as the columns of X: each place has `count` in a row, with "liked" last."""

    scale: Scale
    places: Ints
    count: int

    def __call__(self, rows: Rows) -> Rows:
        liked, columns = self.scale.liked(rows.values), self.places.take(rows.indices)
        if self.count == 1:
            likes = Rows(rows.indptr, columns, self.scale.approval(rows.values), rows.width)
            return likes if liked.all() or self.scale.unit else likes.keep(likes.values != 0)
        present = np.column_stack([np.ones_like(liked), liked]).ravel()
        columns = np.column_stack([2 * columns, 2 * columns + 1]).ravel()
        return Rows(2 * rows.indptr, columns, present.astype(np.float32), 2 * rows.width).keep(present)


def _invert(products: Floats, penalty: float) -> None:
    """Turn the lower triangle of G into the whole of (G + penalty·I)⁻¹, in place."""
    with IMPORT_LOCK:
        from scipy.linalg import lapack

    products[np.diag_indices(len(products))] += penalty
    # LAPACK's rounding depends on its threads, and only a large solve gains from them.
    large = len(products) > 2 * _TUNING_INPUTS
    with nullcontext() if large else serial_blas(), task("Solving for the weights" if large else "", 3) as advance:
        factor, failed = lapack.spotrf(products.T, overwrite_a=True, clean=False)
        if failed:
            raise CorateError(f"A penalty of {penalty:g} is too small to solve ease on this data. Try a larger one.")
        advance(1)
        lapack.spotri(factor, overwrite_c=True)
        advance(2)
    gram.mirror(products)


def _inverse_through_users(inputs: Rows, size: int, penalty: float) -> Floats:
    """Return (XᵀX + penalty·I)⁻¹ for the first `size` inputs, inverting a matrix only as wide as there are users.

    By the Woodbury identity it is (I − Xᵀ·(XXᵀ + penalty·I)⁻¹·X) / penalty.
    """
    columns = inputs.transpose().slice(0, size)
    among_users = np.zeros((inputs.height, inputs.height), np.float32)
    gram.add_gram(columns, among_users)
    _invert(among_users, penalty)
    inverse = multiply(columns, multiply(columns, among_users / -penalty).T)
    inverse[np.diag_indices(size)] += 1 / penalty
    return inverse


def _weights(inverse: Floats, count: int) -> Iterator[Floats]:
    """Yield B by blocks of rows. For item i with inputs C, its column is −P[:, C]·P[C, C]⁻¹·e_liked, 0 on C."""
    head = len(inverse) // count
    own = inverse.reshape(head, count, head, count)[np.arange(head), :, np.arange(head)]
    multipliers = -np.linalg.inv(own.astype(np.float64))[:, :, -1].astype(np.float32)
    for start, stop in pool.blocks(len(inverse), _BLOCK_ROWS):
        block = inverse[start:stop, ::count] * multipliers[:, 0]
        if count == 2:
            block += inverse[start:stop, 1::2] * multipliers[:, 1]
        block[np.arange(stop - start), np.arange(start, stop) // count] = 0
        yield block


def _best_penalty(validation: Validation, count: int) -> float:
    """Compare the penalties by nDCG@10 on a small head."""
    popular = PopularityOrder.take(Local(validation.train))
    head = popular.head(_TUNING_INPUTS // count)
    encode = _Inputs(validation.train.scale, places_of(popular.order), count)
    products, seen = lower_gram(validation.train, encode, head * count), validation.profiles.rows
    inputs = encode(seen)
    inputs = inputs.keep(inputs.indices < head * count)._replace(width=head * count)

    def quality(penalty: float) -> float:
        _invert(inverse := products.copy(), penalty)
        scores = multiply(inputs, np.vstack(list(_weights(inverse, count))))
        return validation.ndcg(top_n(10, seen, scores, popular.order[:head]).items).mean()

    return PENALTIES[np.argmax(pool.each(*(partial(quality, penalty) for penalty in PENALTIES)))]


@dataclass(frozen=True, eq=False)
class EASEState(State):
    inputs: int  # per item
    penalty: float
    head: int
    # Inputs × items. With two inputs, row 2i is item i rated but not liked, and row 2i + 1 is it liked.
    weights: Rows
    short_profile: float = SHORT_PROFILE

    def check(self, n_items: int) -> None:
        require(self.inputs in (1, 2), "inputs")
        require_shape(self.weights, (self.inputs * n_items, n_items), "weights")


class FittedEASE(Fitted[EASE, EASEState]):
    dense_width = 0

    def learn(self) -> EASEState:
        model, scale, popularity = self.model, self.data.scale, PopularityOrder.take(self.shards)
        count = model.inputs if scale.kind == "ratings" and scale.spread else 1
        head = popularity.head(MOST_INPUTS // count) if model.head == "auto" else min(model.head, self.data.n_items)
        penalty = self._penalty(count)
        return EASEState(count, penalty, head, self._solve(count, penalty, head, popularity.order))

    def _penalty(self, count: int) -> float:
        if self.model.penalty != "auto":
            return self.model.penalty
        validation = Validation.split(self.shards, self.seed)
        return UNTUNED_PENALTY if validation is None else _best_penalty(validation, count)

    def _inverse(self, encode: _Inputs, size: int, penalty: float) -> Floats:
        users = self.shards.n_users
        if users <= _FEW_USERS * size:
            return _inverse_through_users(encode(self.shards.sample(users, self.seed).by_user), size, penalty)
        inverse = self.shards.total(lower_gram, encode, size)
        _invert(inverse, penalty)
        return inverse

    def _solve(self, count: int, penalty: float, head: int, order: Ints) -> Rows:
        n_items = self.data.n_items
        keep = head if self.model.keep == "all" else min(self.model.keep, head)
        ensure_memory(head * count * (4 * head * count + 32 * keep), "Fitting ease", "Set a smaller head or keep.")
        encode = _Inputs(self.data.scale, places_of(order), count)
        inverse = self._inverse(encode, head * count, penalty)
        kept = []
        for block in _weights(inverse, count):
            if count == 2:
                block[1::2] += block[::2]  # a liked item is also rated
            kept.append(gram.largest(block, keep))
        del inverse
        parts = [Rows.stack(kept)]
        for tail in tail_weights(self.shards, replace(encode, count=1), head, penalty, self.seed):
            lengths = np.zeros((tail.height, count), np.int64)
            lengths[:, -1] = tail.lengths
            parts.append(tail._replace(indptr=starts_of(lengths.ravel())))
        by_place = add_up([(1, part) for part in parts], n_items * count, n_items)
        by_item = by_place.take((count * encode.places[:, None] + np.arange(count)).ravel())
        return by_item._replace(indices=order[by_item.indices])

    def choices(self) -> dict[str, Any]:
        return {"inputs": self.state.inputs, "penalty": self.state.penalty, "head": self.state.head}

    def _inputs(self, rows: Rows) -> Rows:
        liked = self.data.scale.liked(rows.values)
        if self.state.inputs == 1:
            return rows.with_values(self.data.scale.approval(rows.values))
        preference = self.data.scale.preference(rows.values)
        disliked = preference < 0
        values = np.where(disliked, preference * brevity(rows, self.state.short_profile), np.float32(1))
        return Rows(rows.indptr, 2 * rows.indices + (liked | disliked), values, 2 * rows.width)

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(inputs=self._inputs(profiles.rows), weights=self.state.weights)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        terms = sparse_terms(self._inputs(profiles.rows), self.state.weights, rows, items)
        return Terms(
            np.zeros(len(rows)), terms._replace(indices=terms.indices // self.state.inputs, width=self.data.n_items)
        )

    def similar_items(self, item: int) -> Floats:
        """What liking the item adds to each other item's score."""
        liked = (item + 1) * self.state.inputs - 1
        return self.state.weights.slice(liked, liked + 1).to_dense()[0]
