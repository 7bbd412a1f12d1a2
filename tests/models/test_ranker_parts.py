"""The pieces of auto's ranker, against plain Python."""

import math
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

import corate
from corate.data.clock import Clock, last_times
from corate.data.events import Events
from corate.kernels.rows import Rows, starts_of
from corate.models.auto.encoding import Encoding
from corate.models.auto.graph import links
from corate.models.auto.known import Known
from corate.models.auto.ranker import network
from corate.models.auto.ranker.past import LastSteps, Replay
from corate.models.auto.signals import SIGNALS
from corate.models.auto.signals.audience import Audience
from corate.models.auto.signals.links import Links
from corate.models.auto.signals.popularity import Popularity
from corate.models.auto.signals.timeline import Timeline
from corate.models.auto.stages import Stages
from corate.models.live.traffic import TrafficMeter

DAY = 86_400


def baskets(users=60, items=25, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        (user, item, 1_700_000_000 + int(day) * DAY, f"{user}-{day}")
        for user in range(users)
        for day in np.sort(rng.choice(100, rng.integers(2, 7), replace=False))
        for item in rng.choice(items, rng.integers(1, 5), replace=False)
    ]
    return pl.DataFrame(rows, ["user", "item", "time", "basket"], orient="row")


@pytest.fixture(scope="module")
def data():
    return corate.read(baskets()).feedback


@pytest.fixture(scope="module")
def encoding(data):
    return Encoding.of(data.events, data.shape, data.scale)


def histories_of(events):
    """Each user's events as (item, step, time)."""
    for user in range(events.height):
        own = events.slice(user, user + 1)
        steps = np.cumsum(np.diff(own.baskets, prepend=own.baskets[0]) != 0)
        yield list(zip(own.items.tolist(), steps.tolist(), own.times.tolist(), strict=True))


def test_links_are_the_documented_sums(data, encoding):
    events = data.events
    meter = TrafficMeter.of(events)
    found = links.learn_graph(Known(events, encoding, data.scale, meter, Rows.empty(25, 25), None, False, 0, 0))
    usual, sums, squares = (events.lengths**2).sum() / events.size, defaultdict(lambda: np.zeros(4)), Counter()
    for history in histories_of(events):
        counts = Counter(item for item, _, _ in history)
        weights = {item: count**-0.5 * (len(history) / usual) ** -0.25 for item, count in counts.items()}
        for one, step, _ in history:
            squares[one] += weights[one] ** 2
            for other, later, _ in history:
                shares = [1, later == step + 1, 0.85 ** abs(later - step), later == step]
                sums[one, other] += weights[one] * weights[other] * np.array(shares)
    table = found.strongest
    assert set(zip(table.row_numbers().tolist(), table.indices.tolist(), strict=True)) == {
        (one, other) for one, other in sums if one != other
    }
    right = [
        sums[one, other] / math.sqrt((squares[one] + 3) * (squares[other] + 3))
        for one, other in zip(table.row_numbers().tolist(), table.indices.tolist(), strict=True)
    ]
    channels = found.levels[found.codes[:, [links.NEARBY, links.NEXT, links.AROUND, links.TOGETHER]]]
    np.testing.assert_allclose(channels, right, rtol=0.03)  # a byte holds each


def test_events_fade_by_steps_and_by_time(data, encoding):
    found = encoding.weighed(data.events, data.scale, data.n_items, data.clock.now)
    right = []
    for history in histories_of(data.events):
        _, last_step, last_time = history[-1]
        for _, step, time in history:
            gap, age = (last_time - time) / data.clock.unit, max(data.clock.now - time, 0) / data.clock.unit
            right.append([math.exp((step - last_step) / 2), math.exp(-1.4 * gap), age])
    np.testing.assert_allclose(np.column_stack([found.weights[:, [2, 5]], found.ages]), right, rtol=1e-4, atol=1e-6)


def test_link_features_are_weighted_histories_times_links(data):
    snapshot, width = corate.Auto().fit(data)._snapshot, data.n_items
    signal = snapshot.signals.find(Links)
    every = Rows.of(np.arange(6) * width, np.tile(np.arange(width), 5), np.ones(5 * width), width)
    with snapshot.batch(data.profiles.slice(0, 5), data.clock.now) as batch:
        features = signal.fill(batch, snapshot.candidates.given(batch, np.ones(5, np.float32), every))
    graph, histories = signal.graph, batch.histories
    tables = [graph.strongest.with_values(graph.levels[codes]).to_dense() for codes in graph.codes.T]
    low_rank = graph.from_item[graph.slots] @ graph.to_item[graph.slots].T
    tables = np.array([*tables, graph.hops.to_dense(), np.zeros_like(low_rank), low_rank])[:, :width, :width]
    for row in range(5):
        own = slice(histories.starts[row], histories.stops[row])
        weights = histories.weights[own] / np.linalg.norm(histories.weights[own], axis=0)
        right = np.einsum("ew,sei->iws", weights, tables[:, histories.items[own]]).reshape(width, -1)
        np.testing.assert_allclose(features[row * width : (row + 1) * width], right, atol=1e-4)


def test_every_signal_fills_the_features_that_it_names():
    log = baskets()
    rng = np.random.default_rng(0)
    titles = pl.DataFrame({"item": range(25), "title": [f"thing {item % 10}" for item in range(25)]})
    logs = [
        pl.concat([log, log.with_columns(pl.col("item") // 2 * 2)]),  # items go in pairs, so titles make families
        baskets(300).with_columns(store=pl.col("user") % 2, item=pl.col("item") // 2 + pl.col("user") % 2 * 12),
        log.with_columns(event=rng.choice(["view", "purchase", "return"], len(log), p=[0.3, 0.6, 0.1])),
        log.drop("basket").with_columns(rating=rng.integers(1, 6, len(log))),
        pl.concat([baskets(400).drop("basket").with_columns(event=pl.lit(kind)) for kind in ("impression", "click")]),
    ]
    met = set()
    for each in logs:
        fitted = corate.fit(each, "auto:trend=1", items=titles, lazy=True).fitted
        snapshot, profiles = fitted._snapshot, fitted.data.profiles.slice(0, 3)
        names = [feature.name for feature in snapshot.signals.features]
        assert len(set(names)) == len(names)
        with snapshot.batch(profiles, None) as batch:
            candidates = snapshot.candidates.best(batch, np.ones(5, np.float32), 7, Rows.empty(3, 25), None)
            for signal in snapshot.signals.signals:
                features = signal.fill(batch, candidates)
                assert features.shape == (21, len(signal.features(snapshot.signals.encoding)))
                assert features.dtype == np.float32
                assert np.isfinite(features).all()
                met.add(type(signal))
    assert met == set(SIGNALS)


@pytest.mark.parametrize("question", ["for-you", "next", "cart"])
def test_a_replayed_example_knows_the_events_up_to_its_moment_and_no_others(data, encoding, question):
    events, checked = data.events, 0
    replay = Replay(events, encoding, data.scale, Stages(corate.Auto().fit(data)))
    for lesson in replay.lessons(question):
        signals = lesson.snapshot.signals
        earlier = events.keep(events.times <= lesson.now)
        fresh = Stages(corate.Auto().fit(data)).signals_on(earlier, signals.meter)
        np.testing.assert_allclose(signals.find(Popularity).totals, fresh.find(Popularity).totals, rtol=1e-3)
        assert signals.find(Timeline).period_ends.max() <= lesson.now
        examples = lesson.examples(np.random.default_rng(0))
        wanted = set(zip(examples.cuts.repeat(examples.wanted.lengths), examples.wanted.indices, strict=True))
        assert Counter(item for _, item in wanted) <= Counter(events.items[events.times > lesson.now].tolist())
        checked += examples.wanted.size
    assert checked > 20


def test_a_held_last_step_is_unknown_to_the_signals(data, encoding):
    past = LastSteps(data.events, encoding, data.scale, Stages(corate.Auto().fit(data)), seed=0)
    [lesson] = past.lessons("next")
    without_last = data.events.keep(data.events.times < last_times(data.events).repeat(data.events.lengths))
    users = np.exp(lesson.snapshot.signals.find(Audience).values[:-1, 0]) * without_last.size / 1e5 - 1
    np.testing.assert_allclose(users, without_last.aggregate("events").column_lengths(), atol=1e-2)
    assert lesson.examples(np.random.default_rng(0)).wanted.size == data.events.size - without_last.size


@pytest.mark.parametrize(
    ("change", "splits"),
    [
        (lambda log: log, {"for-you": "time", "next": "time", "cart": "time", "past": "last steps"}),
        (lambda log: log.drop("basket"), {"for-you": "time", "next": "time", "past": "last steps"}),
        (
            lambda log: log.drop("basket").with_columns(time=pl.int_range(pl.len()).over("user")),
            {"for-you": "last steps", "next": "last steps"},
        ),
        (
            lambda log: log.select(
                "user", "item", event=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("buy"))
            ).with_columns(pl.col("event").fill_null("view")),
            {"for-you": "goals"},
        ),
    ],
)
def test_each_question_gets_the_split_that_the_log_supports(change, splits):
    state = corate.fit(change(baskets())).fitted.state
    assert {question: state.ranker(question).split for question in state.questions.get()} == splits


def test_a_mistyped_year_does_not_move_the_present():
    def clock(times):
        return Clock.of(Events(np.arange(len(times) + 1), np.zeros(len(times), np.int32), 1, times=times))

    times = np.arange(10_000) * 100
    assert clock(times)[:2] == (times[-1], pytest.approx(100_000, rel=0.01))
    assert clock(np.append(times, 10**10)).now == times[-1]


def test_the_network_learns_a_product_of_features():
    rng = np.random.default_rng(0)

    def batch():
        features = rng.standard_normal((64, 10, 4), np.float32)
        best = (features[:, :, 2] * features[:, :, 3]).argmax(axis=1)
        gains = (np.arange(10) == best[:, None]).astype(np.float32).ravel()
        offsets, is_whole = np.zeros(640, np.float32), np.ones(64, bool)
        return network.Lists(
            starts_of(np.full(64, 10)), network.packed(features.reshape(-1, 4)), gains, offsets, is_whole
        )

    is_sum, is_loose = np.arange(4) == 0, np.arange(4) == 1
    learned, fresh = network.train([batch() for _ in range(60)], is_sum, is_loose, np.eye(len(is_sum))[1], 0), batch()
    picked = learned.scores(network.unpacked(fresh.features)).reshape(64, 10).argmax(axis=1)
    assert fresh.gains.reshape(64, 10)[np.arange(64), picked].mean() > 0.6
