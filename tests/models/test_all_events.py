"""A log that is larger than auto's sample still counts whole, on one machine and in partitions."""

from functools import reduce

import numpy as np
import polars as pl
import pytest

import corate
from corate.data.interactions import Interactions
from corate.models.auto import known, stages
from corate.models.auto.signals.audience import Audience
from corate.models.auto.signals.links import Links
from corate.models.auto.signals.popularity import Popularity
from corate.models.auto.signals.transitions import Transitions
from corate.models.shards import Local, added

USERS, ITEMS, STEPS = 3000, 1500, 6


def successor(item):
    return (item * 7 + 3) % ITEMS


@pytest.fixture(scope="module")
def walks():
    """Each item leads to one other, and is met about twelve times."""
    rng = np.random.default_rng(0)
    items = [rng.integers(ITEMS, size=USERS)]
    for _ in range(STEPS - 1):
        items.append(np.where(rng.random(USERS) < 0.7, successor(items[-1]), rng.integers(ITEMS, size=USERS)))
    times = 1_700_000_000 + rng.integers(10**7, size=(USERS, 1)) + 60 * np.arange(STEPS)
    users = np.arange(USERS).repeat(STEPS)
    return pl.DataFrame({"user": users, "item": np.column_stack(items).ravel(), "time": times.ravel()})


@pytest.fixture
def a_tenth_is_sampled(monkeypatch):
    monkeypatch.setattr(stages, "_SAMPLED_EVENTS", USERS * STEPS // 10)
    monkeypatch.setattr(stages, "_TRAINING_EVENTS", USERS * STEPS // 10)
    monkeypatch.setattr(known, "_BLOCK_EVENTS", 4000)


def signals_of(walks):
    return corate.Auto().fit(corate.read(walks).feedback).state.signals.get()


def first_links(signals):
    links = signals.find(Links).graph.strongest
    return links.indices[links.indptr[:-1][links.lengths > 0]]


@pytest.fixture(scope="module")
def unsampled(walks):
    return signals_of(walks)


def test_an_item_leads_on_though_the_sample_lacks_its_users(walks, a_tenth_is_sampled):
    visitors = pl.DataFrame({"user": np.arange(ITEMS), "item": np.arange(ITEMS)})
    firsts = corate.fit(walks).recommend(visitors=visitors, mode="next", n=1)
    assert (firsts["item"] == successor(firsts["user"])).mean() > 0.9  # the sample has half of these pairs


def test_counts_are_those_of_the_whole_log_at_the_size_of_the_sample(walks, unsampled, a_tenth_is_sampled):
    signals, items = signals_of(walks), np.arange(ITEMS, dtype=np.int32)
    assert (signals.find(Audience).has_events == unsampled.find(Audience).has_events).all()
    assert np.mean(first_links(signals) == first_links(unsampled)) > 0.95
    slowest, right = (each.find(Popularity).counts.at(items)[:, -1] for each in (signals, unsampled))
    assert np.corrcoef(slowest, right)[0, 1] > 0.9  # the sample sets the clock, and alone would give about 0.3
    faded_within = signals.meter.weight_a_unit * signals.encoding.lifetimes[-1]  # events of the sample
    assert slowest.sum() == pytest.approx(faded_within * -np.expm1(-len(walks) / 10 / faded_within), rel=0.1)
    assert signals.find(Transitions).counts.runs


def test_partitions_add_up_to_the_same_links(walks, unsampled, a_tenth_is_sampled, monkeypatch):
    def in_thirds(self, function, *arguments):
        thirds = (self.data.profiles.slice(*span) for span in np.array([[0, 1], [1, 2], [2, 3]]) * self.n_users // 3)
        parts = (Interactions(some.rows, self.scale, some.events) for some in thirds)
        return reduce(added, (function(part, *arguments) for part in parts))

    whole = signals_of(walks).find(Links).graph
    monkeypatch.setattr(Local, "total", in_thirds)
    joined = signals_of(walks).find(Links).graph
    np.testing.assert_allclose(joined.strongest.to_dense(), whole.strongest.to_dense(), rtol=0.1, atol=0.02)
