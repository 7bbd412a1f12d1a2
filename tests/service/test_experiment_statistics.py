"""The statistics of experiments, against gbstats and in simulations."""

import numpy as np
import pytest

from corate.service.results import statistics
from corate.service.results.experiments import Experiment
from corate.service.results.reports import judged
from corate.service.results.statistics import Moments


def moments_of(*arms):
    """Each arm is an array of users × (value, covariates...)."""
    return Moments(
        np.array([len(arm) for arm in arms], float),
        np.array([np.count_nonzero(arm[:, 0]) for arm in arms], float),
        np.array([arm.sum(0) for arm in arms]),
        np.array([arm.T @ arm for arm in arms]),
    )


def fixed_arm(users, bonus):
    past = users * 7919 % 13
    return np.column_stack([(users * 104729 % 17) ** 2 / 10 + 2 * past + bonus, past, np.zeros(len(users))])


CONTROL, BETTER = fixed_arm(np.arange(3000), 0), fixed_arm(np.arange(4000, 8000), 1.5)


def test_the_interval_is_that_of_gbstats():
    """The values are from its SequentialTwoSidedTTest with regression adjustment, in release 0.8.0."""
    found = statistics.compare(moments_of(CONTROL, BETTER))
    assert found.difference[0] == pytest.approx(1.5086089305854866, rel=1e-9)
    assert (found.difference - found.margin)[0] == pytest.approx(0.9120040118170404, rel=1e-9)
    # Its interval for a lift is the delta method's, which Fieller's approaches.
    assert [found.lift[0], found.low[0], found.high[0]] == pytest.approx([0.072579, 0.042664, 0.102493], abs=1e-3)
    # With three arms, it is the one for an alpha of 0.025, but that θ is learned from all three.
    three = statistics.compare(moments_of(CONTROL, BETTER, CONTROL))
    assert (three.difference + three.margin)[0] == pytest.approx(2.1530760855896935, rel=1e-3)


def simulated(effects, runs, looks, seed=0, buying=0.1, skew=1.5):
    """Yield many experiments' moments after each 100 users. Few users buy, and their revenue is log-normal."""
    random, arms = np.random.default_rng(seed), len(effects)
    totals = [0, 0, 0, 0]
    for _ in range(looks):
        keenness = random.gamma(1, 1, (runs, 100))
        arm = random.integers(arms, size=(runs, 100))
        buys = random.random((runs, 100)) < buying * keenness
        revenue = buys * random.lognormal(3, skew, (runs, 100)) * np.array(effects)[arm]
        variables = np.stack([revenue, np.floor(3 * keenness)], axis=-1)
        is_in = (arm[:, None, :] == np.arange(arms)[:, None]).astype(float)
        products = (variables[..., :, None] * variables[..., None, :]).reshape(runs, 100, 4)
        added = is_in.sum(-1), (is_in * buys[:, None]).sum(-1), is_in @ variables, is_in @ products
        totals = [total + part for total, part in zip(totals, added, strict=True)]
        yield Moments(*totals[:3], totals[3].reshape(runs, arms, 2, 2))


@pytest.mark.parametrize("arms", [2, 3])
def test_equal_arms_seldom_get_a_verdict_however_often_one_looks(arms):
    had_verdict, was_uneven = np.zeros(1000, bool), np.zeros(1000, bool)
    for moments in simulated([1] * arms, runs=1000, looks=100):
        had_verdict |= statistics.winner(statistics.compare(moments)) >= 0
        was_uneven |= statistics.is_uneven(moments.users, np.full(arms, 1 / arms))
    assert had_verdict.sum() <= 50
    assert was_uneven.sum() <= 3


def test_a_real_lift_is_found_and_stays_inside_its_interval():
    missed = np.zeros(200, bool)
    for moments in simulated([1, 1.5], runs=200, looks=200, skew=1):
        found = statistics.compare(moments)
        missed |= (found.has_enough & ((found.low > 0.5) | (found.high < 0.5)))[:, 0]
    assert missed.sum() <= 10
    assert (statistics.winner(found) == 1).sum() >= 180


def experiment(*arms):
    return Experiment("test", "home", "revenue", {name: {} for name in arms}, started=0)


def test_the_verdict_is_a_sentence():
    won = judged(experiment("a", "b"), moments_of(CONTROL, BETTER[:3000]))
    assert (won.verdict, won.warning) == ("b", None)
    assert won.summary.startswith("'b' wins: it brings about 7.")
    assert "more revenue for each user than 'a'" in won.summary
    lost = judged(experiment("a", "b"), moments_of(BETTER, CONTROL))
    assert lost.verdict == "a" and "less revenue" in lost.summary
    assert "do not fit" in lost.warning
    mixed = judged(experiment("a", "b", "c"), moments_of(BETTER, BETTER, CONTROL))
    assert mixed.verdict is None and mixed.summary.endswith("'c' does worse than 'a'.")
    nothing = judged(experiment("a", "b"), moments_of(CONTROL * [0, 1, 1], BETTER))
    assert (nothing.verdict, nothing.arms[1].high) == ("b", None)


def test_the_users_needed_are_about_those_that_bring_a_verdict():
    moments = moments_of(CONTROL[:221], BETTER[:221])
    needed = judged(experiment("a", "b"), moments).users_needed
    for share, verdict in ((0.8, None), (1.2, "b")):
        grown = Moments(*(part * (1 + share * needed / 442) for part in moments))
        assert judged(experiment("a", "b"), grown).verdict == verdict


def test_a_gap_that_is_known_to_be_tiny_needs_no_more_users():
    many = Moments(*(1000 * part for part in moments_of(CONTROL, CONTROL)))
    assert "too small to wait for" in judged(experiment("a", "b"), many).summary
    assert "too early" in judged(experiment("a", "b"), moments_of(0 * CONTROL, 0 * CONTROL)).summary


def test_users_are_shared_out_as_asked():
    uneven = Experiment("test", "home", "clicks", {"a": {}, "b": {}, "c": {"share": 0.1}}, started=0)
    arms = [uneven.arm_of(key) for key in range(10_000)]
    assert [arms.count(arm) for arm in "abc"] == pytest.approx([4500, 4500, 1000], abs=150)
