"""`factor`: Bayesian matrix factorisation that sets its own priors."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.interactions import Interactions, Profiles
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.blas import serial_blas
from corate.kernels.linear.factor import fold_in, table_width
from corate.kernels.linear.factor_residuals import estimate, room_for_targets
from corate.kernels.products import aligned, multiply, whole_lines
from corate.kernels.rows import Rows
from corate.limits import ensure_memory
from corate.models.base import Estimates, Fitted, Model, Scores, Terms, setting
from corate.models.factor import fitting as factor_fit
from corate.models.factor.fitting import shortened
from corate.models.factor.state import RANKING_DIRECTIONS, FactorState
from corate.models.spectral import damping, spectrum
from corate.models.state import Lazy

# How many directions of who rated what go into the priors and the items' places.
PRIOR_DIRECTIONS, PLACE_DIRECTIONS = 48, 128
WIDE_CATALOGUE = 100_000  # beyond this, memory limits both to RANKING_DIRECTIONS
FEWEST_FOR_A_SLOT = 3  # ratings; in a wide catalogue, rarer items do not get a kilobyte each
SPARSE, DENSE = 5, 60  # ratings per user and item
LARGE, HUGE = 4_000_000, 15_000_000  # ratings
# The measured weight leans high, since the items' factors have seen the ratings that it is measured on.
MOST_NEIGHBOR_WEIGHT = 1.2

_PROBED_RATINGS, _PROBED_SHARE, _PROBE_PRIOR = 200_000, 1 / 8, 3.0
_PROFILES_AT_ONCE, _PAIRS_AT_ONCE, _REMEMBERED_ENTRIES = 256, 1 << 11, 1 << 14
_NO_PLACES = np.empty((0, 0), np.float32)


@dataclass(frozen=True, kw_only=True)
class Factor(Model):
    """A rating is μ + σ·p_u·q_i, plus a weighted mean of the user's errors on similar items.

    Each p and q has a Gaussian posterior, whose prior mean is a regression on who rated what, and each user
    and item has a noise level of its own. An unknown user or item is taken to be like the rarest known ones.
    """

    name: ClassVar[str] = "factor"

    rank: int | Literal["auto"] = setting("auto", 2, 128)  # the two biases included
    sweeps: int | Literal["auto"] = setting("auto", 1, 1000)
    neighbor_weight: float | Literal["auto"] = setting("auto", 0, 2)

    def fit(self, data: Interactions, seed: int = 0) -> "FittedFactor":
        fitted = FittedFactor(self, data, seed)
        if data.scale.kind != "ratings":
            raise CorateError(f"factor needs ratings, and this data holds {data.scale.kind}. Use als, ease or auto.")
        return fitted


class FittedFactor(Fitted[Factor, FactorState]):
    knows_newcomers = True
    _latest: tuple[Rows, Floats] | None = None

    def _effort(self) -> tuple[int, int]:
        """Return the rank and the sweeps. More factors pay only where rows have the ratings to fix them."""
        shards, rank, sweeps = self.shards, self.model.rank, self.model.sweeps
        per_row = shards.size / (shards.n_users + shards.n_items)
        wide = shards.n_items > WIDE_CATALOGUE
        if rank == "auto":
            if wide or per_row < SPARSE:
                rank = 16
            elif per_row >= DENSE and shards.size <= LARGE:
                rank = 32
            else:
                rank = 24
        if sweeps == "auto":
            sweeps = 8 if wide or shards.size > HUGE else 12
        return rank, sweeps

    @serial_blas()  # BLAS's rounding depends on its threads, and a rerun must be identical
    def learn(self) -> FactorState:
        n_items, (rank, sweeps) = self.shards.n_items, self._effort()
        in_prior, in_place = PRIOR_DIRECTIONS, PLACE_DIRECTIONS
        if n_items > WIDE_CATALOGUE:
            in_prior = in_place = RANKING_DIRECTIONS
        ensure_memory(4 * n_items * (3 * table_width(rank) + 5 * in_place), "Fitting factor", "Try a lower rank.")
        seen = spectrum(self.shards, in_place, self.seed)
        fit = factor_fit.fit(self.shards, seen, in_prior, rank, sweeps, self.seed)
        centre = (seen.counts / self.shards.size).astype(np.float32) @ fit.means[:-1]
        places = np.zeros((n_items + 1, in_place + whole_lines(rank)), np.float32)
        places[:-1, :in_place] = shortened(seen.directions * seen.strengths)
        places[:-1, in_place : in_place + rank] = shortened((fit.means[:-1] - centre) @ fit.variety.astype(np.float32))
        state = FactorState(
            counts=seen.counts,
            strengths=seen.strengths,
            features=fit.feature_map,
            table=fit.table,
            factors=fit.means,
            centre=centre,
            leverage=fit.leverage,
            places=places,
            regression=fit.prior[0],
            precision=fit.prior[1],
            newcomer=fit.newcomer,
            noise=fit.noise,
            sweeps=sweeps,
            neighbor_weight=Lazy(self._neighbor_weight),
        )
        return state.with_rare_items_pooled(FEWEST_FOR_A_SLOT) if n_items > WIDE_CATALOGUE else state

    @cached_property
    def _slots(self) -> Ints:
        slots = self.state.slots
        return np.arange(self.data.n_items + 1, dtype=np.int32) if slots is None else slots

    def _by_slot(self, rows: Rows) -> Rows:
        slots = self.state.slots
        return rows if slots is None else Rows(rows.indptr, slots[rows.indices], rows.values, len(self.state.table))

    def _by_item(self, by_slot: Floats) -> Floats:
        slots = self.state.slots
        return by_slot[: self.data.n_items] if slots is None else by_slot[slots[:-1]]

    @serial_blas()
    def _neighbor_weight(self) -> float:
        """The least-squares weight of the neighbours' errors, on ratings hidden from a sample of users."""
        if self.model.neighbor_weight != "auto":
            return self.model.neighbor_weight
        rows = self.shards.sample(_PROBED_RATINGS * self.shards.n_users // self.shards.size + 1, self.seed).by_user
        hidden = (np.random.default_rng([self.seed, 2]).random(rows.size) < _PROBED_SHARE) & ~np.isnan(rows.values)
        shown, asked = rows.with_values(np.where(hidden, np.nan, rows.values)), rows.keep(hidden)
        base, extra = self._parts(shown, asked.row_numbers(), asked.indices, self.state.places).T
        errors = (self._standard(asked.values) - base) / (1 - self.state.leverage[asked.indices]).clip(0.1)
        weight = (extra @ errors + _PROBE_PRIOR) / (extra @ extra + _PROBE_PRIOR)
        return float(np.clip(weight, 0, MOST_NEIGHBOR_WEIGHT))

    def choices(self) -> dict[str, Any]:
        noise = self.state.noise**0.5 * self.data.scale.spread
        return {
            "rank": len(self.state.centre),
            "sweeps": self.state.sweeps,
            "neighbor_weight": round(self.state.neighbor_weight.get(), 2),
            "noise": float(f"{noise:.3g}"),
        }

    def _standard(self, ratings: Floats) -> Floats:
        return (ratings - self.state.features.mean) * self.state.features.per_spread

    def _user_factors(self, rows: Rows) -> Floats:
        if (latest := self._latest) and latest[0] is rows:  # a list is scored and then predicted
            return latest[1]
        state = self.state
        known = state.features, state.table, (state.regression, state.precision), state.noise
        users, by_slot = np.empty((rows.height, len(state.newcomer)), np.float32), self._by_slot(rows)
        spans = pool.blocks(rows.height, _PROFILES_AT_ONCE)
        pool.run(lambda start, stop: fold_in(by_slot.slice(start, stop), *known, users[start:stop]), spans)
        users[rows.lengths == 0] = state.newcomer
        self._latest = (rows, users) if rows.size <= _REMEMBERED_ENTRIES else None
        return users

    def user_vectors(self, profiles: Profiles) -> Floats:
        """Return vectors whose products with `item_vectors` are the estimates without the neighbours' part."""
        vectors = np.ones((profiles.rows.height, len(self.state.centre) + 1), np.float32)
        vectors[:, 1:] = self._user_factors(profiles.rows)
        return vectors

    @cached_property
    def item_vectors(self) -> Floats:
        return np.insert(self.state.factors[:-1] * self.data.scale.spread, 0, self.data.scale.mean, axis=1)

    def _parts(self, profiles: Rows, rows: Ints, items: Ints, places: Floats) -> Doubles:
        """Return p·q and the neighbours' mean error, in standard units, for pairs grouped by row."""
        state, parts = self.state, np.empty((len(rows), 2))
        users, split = self._user_factors(profiles), len(state.strengths)
        neighbours = places, self._slots, split, state.neighbor_damping
        known = profiles, state.features.mean, state.features.per_spread, users, state.factors, *neighbours
        spans = pool.blocks(len(rows), _PAIRS_AT_ONCE)

        def work(start: int, stop: int) -> None:
            estimate(*known, rows[start:stop], items[start:stop], parts[start:stop], room_for_targets(places))

        pool.run(work, spans)
        return parts

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        """Also takes empty profiles, and -1 for an unknown item."""
        scale, weight, order = self.data.scale, self.state.neighbor_weight.get(), rows.argsort(kind="stable")
        parts = self._parts(profiles.rows, rows[order], items[order], self.state.places if weight else _NO_PLACES)
        values = np.empty(len(rows))
        values[order] = parts.dot((scale.spread, scale.spread * weight)) + scale.mean
        return Estimates(values, (items < 0) | (profiles.rows.lengths == 0)[rows], "newcomer")

    @cached_property
    def _ranking(self) -> tuple[Floats, Floats]:
        """What a liked item adds to a profile's affinity, and each item's weights on [affinity, p].

        Sorting by the estimate would fill lists with little-known items, so it only tilts an affinity
        from who rated what, and tilts it less for an item that few have seen.
        """
        state, some = self.state, slice(self.state.ranking_directions)
        pulls = aligned(len(state.counts), state.ranking_directions)
        np.multiply(self._by_item(state.features.directions)[:, some], np.sqrt(state.strengths[some]), out=pulls)
        reach = pulls / damping(state.counts) ** 2
        reach /= np.linalg.norm(reach, axis=1).max() or 1
        trust = state.quality * np.sqrt(state.counts / state.counts.max(), dtype=np.float32)[:, None]
        return pulls, np.ascontiguousarray(np.hstack([reach, trust * (state.factors[:-1] - state.centre)]).T)

    def _interests(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return each profile's [affinity, p], and the length that its affinity was divided by."""
        affinity = multiply(rows.with_values(self.data.scale.preference(rows.values)), self._ranking[0])
        length = np.sqrt(np.vecdot(affinity, affinity) + 1e-8)[:, None]
        return np.concatenate([affinity / length, self._user_factors(rows)], axis=1), length

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(self._interests(profiles.rows)[0] @ self._ranking[1])

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        """An item adds its share of the affinity, and Λ⁻¹·w·q·error, by which it moves p from the prior."""
        state, (pulls, weights) = self.state, self._ranking
        interests, lengths = self._interests(profiles.rows)
        rank = len(state.centre)
        leeway = np.linalg.inv(factor_fit.unpacked(state.precision, rank)).astype(np.float32)
        indptr, entries = profiles.rows.entries_of(rows)
        shares = np.empty(len(entries), np.float32)
        for first, last in pairwise([*np.flatnonzero(np.diff(rows, prepend=-1)), len(rows)]):
            row = rows[first]
            own = profiles.rows.slice(row, row + 1)
            errors = self._standard(own.values) - state.factors[own.indices] @ interests[row, -rank:]
            moves = state.table[self._slots[own.indices], :rank] @ leeway * np.nan_to_num(errors)[:, None]
            draws = pulls[own.indices] * (self.data.scale.preference(own.values) / lengths[row])[:, None]
            shares[indptr[first] : indptr[last]] = (np.hstack([draws, moves]) @ weights[:, items[first:last]]).T.ravel()
        contributions = Rows(indptr, profiles.rows.indices[entries], shares, self.data.n_items)
        return Terms(np.vecdot(interests[rows], weights.T[items]) - contributions.sums()[0], contributions)

    def embedding(self) -> Floats:
        return self._by_item(self.state.places)

    def similar_items(self, item: int) -> Floats:
        """The mean of the cosines in who rated what and in taste, scaled down for an item with few entries."""
        places, counts = self.state.places, self.state.counts
        cosines = self._by_item(places @ places[self._slots[item]])
        return cosines * np.sqrt(counts / (counts + self.state.few_ratings), dtype=np.float32) / np.float32(2)

    def rated_alike(self, items: Ints, others: Ints) -> Floats:
        """Return each pair's cosine in taste alone: below 0 where those who like one dislike the other."""
        tastes = self.state.places[:, len(self.state.strengths) :]
        return np.einsum("ij,ij->i", tastes[self._slots[items]], tastes[self._slots[others]])
