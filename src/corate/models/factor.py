"""`factor`: Bayesian matrix factorisation that sets its own priors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints
from corate.data.feedback import Feedback, Profiles
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.factor import INTERCEPT, LEADING, Lens, fold_in, table_width
from corate.kernels.factor_residuals import estimate
from corate.kernels.products import aligned, multiply, whole_lines
from corate.kernels.rows import Rows, starts_of
from corate.limits import ensure_memory
from corate.models import factor_fit
from corate.models.base import Estimates, Fitted, Model, Scores, Terms, setting
from corate.models.spectral import Spectrum, damping, spectrum
from corate.progress import task

SOFTNESS = 0.3  # times the mean squared length of coordinates: shorter ones are mostly noise
ACTIVITY = 1.0
ITEM_DAMPING = 10
JITTER = 0.3
VIEWS = ((0.0, 1.0, 0.3), (1.0, 1.0, 0.7), (-0.5, 1.0, 0.7), (0.5, 1.0, 0.7))
QUALITY = 0.3
AFFINITY_RANK = 32
FEATURES = 64
PLACES = 128

_PROFILES_AT_ONCE = 1 << 14
_PAIRS_AT_ONCE = 1 << 12
_CHECKED_USERS, _CHECK_EVERY = 2000, 8


class Plan(NamedTuple):
    rank: int
    fits: int
    sweeps: int
    features: int
    directions: int


@dataclass(frozen=True, kw_only=True)
class Factor(Model):
    """A rating is p_u·q_i, plus a weighted mean of the user's errors on similar items.

    Each p and q has a Gaussian posterior, whose prior mean is a regression on who rated what, and each
    user and item has a noise level of its own. An unknown user or item is taken to be like the rarest known ones.
    """

    name: ClassVar[str] = "factor"

    rank: int | Literal["auto"] = setting("auto", 2, 128)
    fits: int | Literal["auto"] = setting("auto", 1, 32)
    sweeps: int = setting(10, 1, 1000)
    neighbors: Literal["auto", "none"] = "auto"

    def fit(self, data: Feedback, seed: int = 0) -> "FittedFactor":
        if data.scale.kind != "ratings":
            raise CorateError(f"factor needs ratings, and this data holds {data.scale.kind}. Use als, ease or auto.")
        return FittedFactor(self, data, seed)

    def plan(self, n_users: int, n_items: int, size: int) -> Plan:
        """Size the work: a higher rank where rows have many ratings, and more fits where they are cheap."""
        rank = self.rank if self.rank != "auto" else 32 if size >= 60 * (n_users + n_items) else 16
        fits = self.fits if self.fits != "auto" else 3 if size <= 300_000 else 1
        features = FEATURES if n_items <= 100_000 else 32
        directions = PLACES if size <= 2_000_000 and self.neighbors == "auto" else features
        return Plan(rank, fits, self.sweeps, features, directions)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. Those that are only rounding stay near 0."""
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-8)[:, None]


def _item_totals(part: Feedback) -> tuple[Doubles, Doubles, float]:
    """Return each item's Σ(r − μ) and number of ratings, and the users' total activity."""
    by_item = part.rated.by_item
    return (
        by_item.sums(np.full(part.n_items, part.scale.mean))[0],
        by_item.lengths,
        np.log1p(part.by_user.lengths).sum(),
    )


class FittedFactor(Fitted[Factor]):
    learned = ("state", "neighbor_weight")

    @cached_property
    def state(self) -> dict[str, Any]:
        shards, scale = self.shards, self.data.scale
        plan = self.model.plan(shards.n_users, shards.n_items, shards.size)
        floats = (2 * plan.fits + 2) * table_width(plan.rank) + 5 * plan.directions
        ensure_memory(4 * floats * shards.n_items, "Fitting factor", "Lower its rank or fits.")
        seen = spectrum(shards, plan.directions, self.seed)
        residuals, n_ratings, activity = shards.total(_item_totals)
        per_spread = 1 / scale.spread if scale.spread else 0.0
        strengths = seen.strengths[: plan.features]
        energy = SOFTNESS * float(strengths @ strengths)
        directions = aligned(shards.n_items, plan.features)
        np.multiply(seen.directions[:, : plan.features], damping(seen.counts), out=directions)
        lens = Lens(directions, energy / shards.n_users, float(activity) / shards.n_users, scale.mean, per_spread)
        features = _item_features(seen, plan.features, energy / shards.n_items)
        bias = residuals * per_spread / (n_ratings + ITEM_DAMPING)
        random, fits = np.random.default_rng([self.seed, 1]), []
        with task("Fitting factors", plan.fits * plan.sweeps) as advance:
            for number in range(plan.fits):
                tilt, firm, jitter = VIEWS[number % len(VIEWS)]
                means = _starting_means(features, bias, plan.rank, jitter, random)
                shape = (1 + np.arange(plan.features)) ** tilt
                ridge = factor_fit.RIDGE * firm * np.append(np.ones(LEADING), shape / shape[:24].mean())
                fits.append(factor_fit.fit(shards, lens, features, seen.counts, means, ridge, plan.sweeps, advance))
        factors = np.hstack([each.means for each in fits]) / np.float32(plan.fits)
        share = (seen.counts / shards.size).astype(np.float32)
        tastes = [(each.means[:-1] - share @ each.means[:-1]) @ each.variety.astype(np.float32) for each in fits]
        places = np.zeros((shards.n_items + 1, plan.directions + whole_lines(plan.rank)), np.float32)
        places[:-1, : plan.directions] = _unit(seen.directions * seen.strengths)
        places[:-1, plan.directions :][:, : plan.rank] = _unit(tastes[0])
        return {
            "plan": plan._asdict(),
            "directions": directions,
            "lens": list(lens[1:]),
            "tables": np.stack([each.table for each in fits]) if plan.fits > 1 else fits[0].table[None],
            "regressions": np.stack([each.regression for each in fits]),
            "precisions": np.stack([each.precision for each in fits]),
            "newcomer": np.concatenate([each.newcomer for each in fits]),
            "factors": factors,
            "places": places,
            "leverage": np.mean([each.leverage for each in fits], axis=0),
            "counts": seen.counts,
            "strengths": seen.strengths,
            "noise": float(np.sqrt(np.mean([each.noise for each in fits]))) * scale.spread,
        }

    @cached_property
    def _lens(self) -> Lens:
        return Lens(self.state["directions"], *self.state["lens"])

    @cached_property
    def neighbor_weight(self) -> float:
        if self.model.neighbors == "none":
            return 0.0
        rows = self.shards.sample(_CHECKED_USERS, self.seed).rated.by_user
        held = np.random.default_rng([self.seed, 2]).random(rows.size) < 1 / _CHECK_EVERY
        kept, asked = rows.with_values(np.where(held, np.nan, rows.values)), rows.keep(held)
        base, extra = self._parts(kept, asked.row_numbers(), asked.indices, self.state["places"]).T
        errors = ((asked.values - self._lens.mean) * self._lens.per_spread - base) / (
            1 - self.state["leverage"][asked.indices]
        )
        return float(np.clip((extra @ errors + 3) / (extra @ extra + 3), 0, 1.2))

    def choices(self) -> dict[str, Any]:
        return {
            **self.state["plan"],
            "noise": round(self.state["noise"], 4),
            "neighbor_weight": round(self.neighbor_weight, 3),
        }

    def user_factors(self, rows: Rows) -> Floats:
        state, lens = self.state, self._lens
        fits = state["tables"], state["regressions"], state["precisions"]
        users = np.empty((rows.height, len(state["newcomer"])), np.float32)
        pool.run(
            lambda start, stop: fold_in(rows, start, lens, *fits, users[start:stop]), rows.blocks(_PROFILES_AT_ONCE)
        )
        users[rows.lengths == 0] = state["newcomer"]
        return users

    def _parts(self, profiles: Rows, rows: Ints, items: Ints, places: Floats) -> Doubles:
        lens, parts = self._lens, np.empty((len(rows), 2))
        known = (
            profiles,
            lens.mean,
            lens.per_spread,
            self.user_factors(profiles),
            self.state["factors"],
            places,
            self.state["plan"]["directions"],
        )
        pool.run(
            lambda a, b: estimate(*known, rows[a:b], items[a:b], parts[a:b]), pool.blocks(len(rows), _PAIRS_AT_ONCE)
        )
        return parts

    def estimates(self, profiles: Profiles, rows: Ints, items: Ints) -> Estimates:
        order = np.argsort(rows, kind="stable")
        parts = self._parts(profiles.rows, rows[order], items[order], self.state["places"])
        values = np.empty(len(rows))
        values[order] = parts @ (self.data.scale.spread * np.array([1, self.neighbor_weight])) + self.data.scale.mean
        return Estimates(values)

    def scores(self, profiles: Profiles) -> Scores:
        return Scores(self.user_factors(profiles.rows) @ self.state["factors"][:-1].T)

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        score = np.einsum("ij,ij->i", self.user_factors(profiles.rows)[rows], self.state["factors"][items])
        return Terms(score.astype(np.float64), Rows.empty(len(rows), self.data.n_items))


def _item_features(seen: Spectrum, width: int, softness: float) -> Floats:
    features, activity = np.empty((len(seen.counts), LEADING + width), np.float32), np.log1p(seen.counts)
    coordinates = seen.directions[:, :width] * seen.strengths[:width]
    features[:, 0], features[:, 1] = INTERCEPT, activity - activity.mean()
    features[:, LEADING:] = coordinates / np.sqrt(np.einsum("ij,ij->i", coordinates, coordinates) + softness)[:, None]
    return features


def _starting_means(features: Floats, bias: Doubles, rank: int, jitter: float, random: np.random.Generator) -> Floats:
    """Start from the items' leading coordinates, which are much nearer to the answer than noise is."""
    means = jitter * random.standard_normal((len(features), rank), np.float32)
    leading = features[:, LEADING:rank] - features[:, LEADING:rank].mean(axis=0)
    means[:, 2 : 2 + leading.shape[1]] += np.sqrt(1 - jitter**2) * leading / (leading.std(axis=0) + 1e-3)
    means *= np.sqrt(factor_fit.START_VARIANCE)
    means[:, factor_fit.USER], means[:, factor_fit.ITEM] = 1, bias
    return means
