"""Compare the arms of an experiment, with intervals that hold however often they are looked at.

Arrays may have leading axes, for many experiments at once.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from corate.arrays import Doubles, Mask

ALPHA = 0.05
_TIGHTEST_AT = 5000  # users in the two arms
# The intervals are asymptotic, and a few large orders would mislead them.
FEWEST_USERS = 100  # in each arm
FEWEST_ACTIVE = 30  # users with any value, in the two arms together
_UNEVEN_ODDS = 1000
_SMALLEST_LIFT = 0.01  # that is worth waiting for


class Moments(NamedTuple):
    """Sums over each arm's users of the vector (value, covariates from their past...)."""

    users: Doubles  # arm
    active: Doubles  # arm; the users whose value is not 0
    sums: Doubles  # arm × variable
    products: Doubles  # arm × variable × variable


class Means(NamedTuple):
    value: Doubles  # arm
    variance: Doubles  # arm; of that mean
    shared_variance: Doubles  # of the covariates' part, which is the same in every arm's mean


class Comparison(NamedTuple):
    """Each arm but the first against the first."""

    difference: Doubles
    margin: Doubles  # the difference is within this, either way
    lift: Doubles  # as a share of the control's value
    low: Doubles  # of the lift; NaN while the control's value might be 0
    high: Doubles
    has_enough: Mask

    @property
    def is_better(self) -> Mask:
        return self.has_enough & (self.difference > self.margin)

    @property
    def is_worse(self) -> Mask:
        return self.has_enough & (self.difference < -self.margin)


def _covariance(users: Doubles, sums: Doubles, products: Doubles) -> Doubles:
    users = users[..., None, None]
    centred = products - sums[..., :, None] * sums[..., None, :] / np.maximum(users, 1)
    return centred / np.maximum(users - 1, 1)


def _variance_of(weights: Doubles, covariance: Doubles) -> Doubles:
    return np.maximum(np.einsum("...i,...ij,...j->...", weights, covariance, weights), 0)


def adjusted_means(moments: Moments) -> Means:
    """CUPED: the mean of y − θ·(x − x̄), where θ regresses the value y on the covariates x over all users.

    A covariate that does not vary gets θ = 0.
    """
    everyone = np.maximum(moments.users.sum(-1), 1)
    all_sums = moments.sums.sum(-2)
    pooled = _covariance(everyone, all_sums, moments.products.sum(-3))
    of_covariates = pooled[..., 1:, 1:]
    theta = (np.linalg.pinv(of_covariates, 1e-12, hermitian=True) @ pooled[..., 1:, :1])[..., 0]
    weights = np.concatenate([np.ones_like(pooled[..., 0, :1]), -theta], axis=-1)[..., None, :]

    users = np.maximum(moments.users, 1)
    residual = (moments.sums * weights).sum(-1) / users
    explained = (all_sums[..., 1:] * theta).sum(-1) / everyone
    variance = _variance_of(weights, _covariance(moments.users, moments.sums, moments.products)) / users
    shared_variance = _variance_of(theta, of_covariates) / everyone
    return Means(residual + explained[..., None], variance, shared_variance[..., None])


def critical_value(users: Doubles, alpha: float) -> Doubles:
    """Return how many standard errors wide each side of the asymptotic confidence sequence is.

    With t = users · ρ², it is √(2 (t + 1) / t · ln(√(t + 1) / α)), and ρ² = (−2 ln α + ln(1 − 2 ln α)) / 5,000.
    The sequence is that of Waudby-Smith and others, arXiv:2103.06476.
    """
    rho_squared = (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / _TIGHTEST_AT
    t = np.maximum(users, 1) * rho_squared
    return np.sqrt(2 * (t + 1) / t * np.log(np.sqrt(t + 1) / alpha))


def _alpha(moments: Moments) -> float:
    """The comparisons with the control share the chance of an error (Bonferroni)."""
    return ALPHA / (moments.users.shape[-1] - 1)


def _with_control(by_arm: Doubles) -> Doubles:
    return by_arm[..., :1] + by_arm[..., 1:]


def compare(moments: Moments) -> Comparison:
    """The lift's interval is Fieller's: every ratio r for which arm − r · control might be 0.

    So it leaves out a lift of 0 exactly when the difference's interval does.
    """
    means = adjusted_means(moments)
    control, arm = means.value[..., :1], means.value[..., 1:]
    z = critical_value(_with_control(moments.users), _alpha(moments))
    margin = z * np.sqrt(_with_control(means.variance))

    # The ends solve a r² − 2 b r + c = 0.
    a = control**2 - z**2 * (means.variance[..., :1] + means.shared_variance)
    b = control * arm - z**2 * means.shared_variance
    c = arm**2 - z**2 * (means.variance[..., 1:] + means.shared_variance)
    a = np.where(a > 0, a, np.nan)
    root = np.sqrt(np.maximum(b**2 - a * c, 0))
    lift = arm / np.where(control > 0, control, np.nan) - 1

    smaller_arm = np.minimum(moments.users[..., :1], moments.users[..., 1:])
    has_enough = (smaller_arm >= FEWEST_USERS) & (_with_control(moments.active) >= FEWEST_ACTIVE)
    return Comparison(arm - control, margin, lift, (b - root) / a - 1, (b + root) / a - 1, has_enough)


def winner(comparison: Comparison) -> np.ndarray:
    """Return the place of the best arm that beats the control, 0 if the control beats every other, or else -1."""
    best = np.where(comparison.is_better, comparison.difference, -np.inf).argmax(-1) + 1
    otherwise = np.where(comparison.is_worse.all(-1), 0, -1)
    return np.where(comparison.is_better.any(-1), best, otherwise)


def users_needed(moments: Moments, shares: Doubles) -> int:
    """Estimate how many more users one experiment needs, if the leading arm's difference stays as it is, or 1%.

    It is 0 once a difference of 1% would have shown.
    """
    total = moments.users.sum()
    comparison = compare(moments)
    leader = int(comparison.difference.argmax())
    needed = max(total + FEWEST_ACTIVE, FEWEST_USERS / shares.min())
    if active := _with_control(moments.active)[leader]:
        needed = max(needed, total * FEWEST_ACTIVE / active)
    if comparison.has_enough[leader]:
        means = adjusted_means(moments)
        sought = max(abs(comparison.difference[leader]), _SMALLEST_LIFT * abs(means.value[0]))
        growths = np.geomspace(1, 1e6, 1000)
        z = critical_value(growths * _with_control(moments.users)[leader], _alpha(moments))
        margins = z * np.sqrt(_with_control(means.variance)[leader] / growths)
        needed = total * growths[margins <= sought].min(initial=growths[-1])
    return int(np.ceil(needed - total))


def is_uneven(users: Doubles, shares: Doubles) -> Mask:
    """Whether the arms' sizes belie their shares. Fair arms ever do so in at most 1 of 1,000 experiments.

    It tests the odds of a Dirichlet mixture of other shares against the given ones, which are a martingale.
    """
    prior = 100 * shares
    mixture = (gammaln(prior + users) - gammaln(prior)).sum(-1)
    mixture += gammaln(prior.sum()) - gammaln(prior.sum() + users.sum(-1))
    return mixture - (users * np.log(shares)).sum(-1) > np.log(_UNEVEN_ODDS)
