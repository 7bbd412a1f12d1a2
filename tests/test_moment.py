"""The moment of a question, on its way to the model; and the keywords that carry it."""

import inspect
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

import corate
from corate import CorateError
from corate.models.popular import FittedPopular

DAY = 86_400
NEW_YEAR = 1_704_067_200  # 2024-01-01


def log(first=NEW_YEAR, step=DAY):
    """Each of ten users has two items, and the last three users end together."""
    rows = [
        (user, (user + k) % 5, 1 + 4 * k, first + step * (min(user, 7) * 3 + k)) for user in range(10) for k in (0, 1)
    ]
    return pl.DataFrame(rows, schema=["user", "item", "rating", "time"], orient="row")


@pytest.fixture(scope="module")
def rec():
    return corate.fit(log(), "popular")


@pytest.fixture
def asked(monkeypatch):
    """The profiles that the model is asked about."""
    seen = []

    def spying(method):
        def spy(self, profiles, *rest):
            seen.append(profiles)
            return method(self, profiles, *rest)

        return spy

    monkeypatch.setattr(FittedPopular, "scores", spying(FittedPopular.scores))
    monkeypatch.setattr(FittedPopular, "terms", spying(FittedPopular.terms))
    return seen


@pytest.mark.parametrize(
    "time",
    [
        date(2024, 1, 1),
        datetime(2024, 1, 1, tzinfo=UTC),
        datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))),
        np.datetime64("2024-01-01T00:00:00"),
        "2024-01-01",
        "2024-01-01T00:00:00Z",
        NEW_YEAR,
        float(NEW_YEAR),
        NEW_YEAR * 1000,
        str(NEW_YEAR),
    ],
    ids=str,
)
def test_a_moment_may_be_written_in_any_usual_way(rec, asked, time):
    rec.recommend(0, time=time)
    assert [each.time for each in asked] == [NEW_YEAR]


@pytest.mark.parametrize("time", [None, "last", NEW_YEAR])
def test_every_question_hands_its_moment_to_the_model(rec, asked, time):
    questions = [
        lambda: rec.recommend(users=[0, "stranger", 1], time=time),
        lambda: rec.recommend(visitors={"v": [1]}, time=time),
        lambda: rec.recommend_all(time=time),
        lambda: rec.rank(0, [2, 3], time=time),
        lambda: rec.explain(0, 3, time=time),
        lambda: rec.audience(3, time=time),
    ]
    for question in questions:
        asked.clear()
        question()
        assert {each.time for each in asked} == {time}


def test_an_event_with_no_time_happens_at_the_moment(rec, asked):
    moment = NEW_YEAR + 9 * DAY
    for time, expected in ((None, log()["time"].max()), (moment, moment), ("last", NEW_YEAR + DAY)):
        rec.recommend(0, history=[3], time=time)
        assert asked[-1].events.times.tolist() == [NEW_YEAR, NEW_YEAR + DAY, expected]
    rec.recommend(visitors={"v": [1, 2]}, time=moment)
    assert asked[-1].events.times.tolist() == [moment, moment]


@pytest.mark.parametrize("time", ["yesterday", "", True, float("nan"), 1e30, [1], 2024, 20240101])
def test_what_is_no_moment_is_refused(rec, time):
    with pytest.raises(CorateError, match="time"):
        rec.recommend(0, time=time)


def test_a_log_without_dates_takes_a_number_on_its_own_clock(asked):
    rec = corate.fit(log(100, 10), "popular")
    rec.recommend(0, time=250)
    assert asked[-1].time == 250
    with pytest.raises(CorateError, match="not dates"):
        rec.recommend(0, time="2024-01-01")


def test_a_visitor_with_an_empty_history_gets_what_anyone_does(rec):
    popular = rec.recommend("stranger")["item"].to_list()
    assert len(popular) == 5
    assert rec.recommend(history=[])["item"].to_list() == popular
    assert rec.recommend(visitors={7: []})["user", "item"].rows() == [(7, item) for item in popular]
    mixed = rec.recommend(visitors={"c": [], "b": [1], "a": []})
    assert mixed["user"].to_list() == ["a"] * 5 + ["b"] * 4 + ["c"] * 5
    assert mixed.filter(user="c")["item"].to_list() == popular


def test_help_shows_each_keyword_and_a_misspelled_one_gets_advice(rec):
    parameters = inspect.signature(rec.recommend).parameters
    assert [parameters[name].default for name in ("time", "mode", "predicted")] == [None, "for-you", True]
    assert "time: The moment of the question" in rec.recommend.__doc__
    with pytest.raises(CorateError, match="Did you mean 'time'"):
        rec.rank(0, [1], tiem="last")
    with pytest.raises(CorateError, match="Unknown option 'cap'"):
        rec.rank(0, [1], cap="a=1")
