"""Zeros, counts, repeats, strays and times."""

import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from corate import CorateError


def table(values, name="rating"):
    return f"user,item,{name}\n" + "".join(f"{n // 10},{n % 10},{value}\n" for n, value in enumerate(values))


def test_a_rare_zero_is_a_rating(read):
    ratings = read("a,x,0\nb,x,4\nb,y,2\n")
    assert ratings.to_frame().rows() == [("a", "x", 0), ("b", "x", 4), ("b", "y", 2)]
    assert not ratings.findings


def test_the_commonest_zero_means_seen_but_not_rated(read):
    text = table([5, *[0] * 30, *range(1, 11)])
    ratings = read(text)
    assert (len(ratings), ratings.feedback.rated.size, ratings.feedback.scale.low) == (41, 11, 1)
    assert ratings.findings == (
        "0 is taken as seen but not rated in 30 rows (first at line 3); --zero rating overrides.",
    )
    assert read(text, zero="rating").feedback.scale.low == 0
    assert read("a,x,0\nb,x,4\nb,y,2\n", zero="unrated").feedback.rated.size == 2


@pytest.mark.parametrize(
    "values",
    [
        [0] * 30 + [1] * 10,
        [1] * 500 + [0],
        [0] * 30 + list(range(-10, 11)),
        [1] * 60 + [2, 3, 4, 5] * 5,
        [5] * 500 + [1],
        [4, 5] * 500 + [1],
        [8, 9, 10] * 500 + [1],
        [3] * 50,
        list(range(101)),
        [20, 40, 60, 80, 100] * 9,
        np.random.default_rng(0).normal(size=5000).round(3).tolist(),
    ],
)
@pytest.mark.parametrize("name", ["rating", "value"])
def test_any_scale_is_left_as_it_is(read, values, name):
    ratings = read(table(values, name))
    assert (ratings.feedback.scale.kind, ratings.findings) == ("ratings", ())
    assert ratings.feedback.by_user.values.tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([1, 3, 20, 350_000], "rating"),
        (np.geomspace(1, 350_000, 200).round().tolist(), "rating"),
        (np.linspace(1, 350_000, 200).round().tolist(), "value"),
        ([1] * 900 + [2] * 80 + [3] * 15 + [6, 12, 48], "n"),
        ([1, 2, 5, 20, 350_000] * 9, "rating"),
        ([1] * 900 + [2] * 80 + [3] * 15 + [40, 350_000], "rating"),
        ([1, 2, 3], "quantity"),
        ([1, 2, 3], "play_count"),
    ],
)
def test_counts_are_strengths(read, values, name):
    ratings = read(table(values, name))
    assert (ratings.feedback.scale.kind, len(ratings)) == ("counts", len(values))
    assert "--kind ratings" in ratings.findings[0]
    assert read(table(values, name), kind="ratings").feedback.scale.kind == "ratings"


def test_counts_add_up_and_returns_cancel(read):
    ratings = read("user,item,qty\na,x,2\na,y,1\na,x,3\na,y,-1\nb,z,0\n")
    assert ratings.to_frame().rows() == [("a", "x", 5), ("a", "y", -1)]
    assert ratings.to_events()["event"].to_list() == ["purchase", "purchase", "purchase", "return"]
    assert "1 row with a negative count" in ratings.findings[1] and "1 row with a count of 0" in ratings.findings[2]


@pytest.mark.parametrize("words", [("yes", "no"), ("True", "False")])
def test_yes_and_no_are_ratings(rows, words):
    assert rows(table(words, "liked")) == [(0, 0, 1), (0, 1, 0)]


def test_events(read, rows):
    ratings = read("a,x\nb,x\nb,y\nc,z\nb,x\n")
    assert ratings.to_frame().rows() == [("a", "x"), ("b", "x"), ("b", "y"), ("c", "z")]
    assert ratings.feedback.by_user.values.tolist() == [1, 1, 1, 1]
    assert rows("a,x,1700000000\n") == rows("a,x,5,1700000000\n", kind="events") == [("a", "x", 1700000000)]
    with pytest.raises(CorateError, match="no column of ratings"):
        read("a,x\n", kind="ratings")


@pytest.mark.parametrize("times", [True, False])
@pytest.mark.parametrize(
    ("earlier", "later"), [(1, 2), (1700000000100, 1700000000900), ("2024-01-31", "2024-02-01"), ("31/1/24", "1/2/24")]
)
def test_the_later_rating_wins(read, earlier, later, times):
    ratings = read(f"a,x,1,{later}\na,x,5,{earlier}\n", times=times)
    assert ratings.feedback.by_user.values.tolist() == [1]
    assert ratings.findings == ("Merged 1 repeated row for the same user and item (line 2): the later rating wins.",)
    assert (ratings.feedback.log.times is not None) == times


def test_without_times_the_last_row_wins(rows):
    assert rows("a,x,5\nb,x,2\na,x,1\n") == [("a", "x", 1), ("b", "x", 2)]


def test_neither_a_blank_nor_an_unrated_zero_undoes_a_rating(rows):
    assert rows("a,x,5\na,x,\na,x,0\n", zero="unrated") == [("a", "x", 5)]


@pytest.mark.parametrize("blank", ["", "NaN", "nan", "NA", "n/a", "null", " ", "99"])
def test_a_row_with_no_rating_is_left_out_with_its_line(read, blank):
    ratings = read(f"user,item,rating\na,x,5\nb,y,{blank}\nc,x,3\n", missing=99)
    assert ratings.to_frame().rows() == [("a", "x", 5), ("c", "x", 3)]
    assert (len(ratings.users), len(ratings.items)) == (2, 1)
    assert ratings.findings == ("Left out 1 row with no rating (line 3).",)


@pytest.mark.parametrize("stray", [50, 11, -9, 350_000])
@pytest.mark.parametrize("name", ["rating", "value"])
def test_a_stray_does_not_become_the_scale(read, stray, name):
    text = table([1, 2, 3, 4, 5] * 100 + [stray] + [1, 2, 3, 4, 5] * 100, name)
    ratings = read(text)
    assert (len(ratings), ratings.feedback.scale.low, ratings.feedback.scale.high) == (1000, 1, 5)
    assert f"{stray} (line 502)" in ratings.findings[0]
    assert len(read(text, strays="keep")) == 1001


def test_a_common_marker_that_was_not_named_does_not_become_the_scale(read):
    ratings = read(table([99] * 500 + [-10, -2, 3, 10] * 20))
    assert (len(ratings), ratings.feedback.scale.high) == (80, 10)
    assert "500 rows" in ratings.findings[0]


def test_a_common_minus_one_below_positive_ratings_is_a_marker(read):
    text = table([-1, -1, *range(1, 11)] * 10)
    ratings = read(text)
    assert (len(ratings), ratings.feedback.rated.size, ratings.feedback.scale.low) == (120, 100, 1)
    assert "seen but not rated in 20 rows" in ratings.findings[0]
    assert len(read(text, strays="keep")) == len(read(table([-1, 0, 1, 2, 3] * 24))) == 120


MIDNIGHT = int(datetime(2024, 1, 31, tzinfo=UTC).timestamp())
AFTERNOON = MIDNIGHT + 15 * 3600 + 4 * 60


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[(AFTERNOON * unit, AFTERNOON) for unit in (1, 10**3, 10**6, 10**9, 1.0)],
        *[(day, MIDNIGHT) for day in ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", 20240131]],
        *[(day, MIDNIGHT) for day in ["31 Jan 2024", "January 31, 2024", "31-Jan-24", "2024年1月31日", 45322]],
        *[
            (f"2024-01-31{clock}", AFTERNOON)
            for clock in [" 15:04", "T15:04:00Z", "T17:04:00.5+02:00", " 15:04:00 UTC"]
        ],
        *[(moment, AFTERNOON) for moment in ["1/31/2024 3:04 PM", 202401311504, 20240131150400]],
    ],
)
def test_times(rows, written, meant):
    assert rows(f"user;item;rating;date\na;x;5;{written}\n") == [("a", "x", 5, meant)]


@pytest.mark.parametrize("times", [True, False])
@pytest.mark.parametrize(
    ("day", "later", "earlier"),
    [
        ("2024-01-31", "15:04:00", "09:30:00"),
        ("1/31/2024", "3:04 PM", "9:30 AM"),
        ("31.01.2024", "15:04", ""),
        ("2024-01-31 00:00:00", "1899-12-31 15:04:00", "1899-12-31 09:30:00"),
    ],
)
def test_a_date_and_a_time_of_day_in_two_columns(rows, day, later, earlier, times):
    text = f"Time,Date,user,item,rating\n{later},{day},a,x,5\n{earlier},{day},a,x,1\n"
    assert rows(text, times=times) == [("a", "x", 5, AFTERNOON)[: 3 + times]]


def test_a_time_of_day_as_a_number_does_not_stand_for_the_date(rows):
    text = "user,item,rating,time,date\na,x,5,1000,2024-01-31\na,x,1,2300,2024-01-30\n"
    assert rows(text) == [("a", "x", 5, MIDNIGHT)]


def test_dates_that_show_their_order_late(read, small_blocks):
    text = "".join(f"{n},x,5,2024-01-31\n" for n in range(50)) + "50,x,5,1/2/2024\n" * 20 + "51,x,5,1/31/2024\n"
    assert read(text).to_frame()["time"].to_list() == [MIDNIGHT] * 50 + [MIDNIGHT - 29 * 86400, MIDNIGHT]


def test_small_times_are_kept_and_formats_may_mix(rows):
    assert [row[3] for row in rows("a,x,5,1\na,y,4,10\n")] == [1, 10]
    mixed = "user,item,rating,time\na,x,5,2024-01-31\na,y,4,2024-01-31 15:04\na,z,4,7\n"
    assert [row[3] for row in rows(mixed)] == [MIDNIGHT, AFTERNOON, MIDNIGHT]


def test_one_late_date_settles_the_order_of_day_and_month(read, small_blocks):
    ratings = read("".join(f"{n},x,5,{n % 2 + 1}/{2 - n % 2}/2024\n" for n in range(100)) + "100,x,5,1/31/2024\n")
    assert (ratings.feedback.log.times[0], ratings.findings) == (MIDNIGHT - 29 * 86400, ())


def test_a_spreadsheets_days_with_fractions_need_no_telling_name(rows):
    assert rows("user,item,rating,time\na,x,5,45322.5\n") == [("a", "x", 5, MIDNIGHT + 12 * 3600)]


def test_ambiguous_dates_are_reported_where_the_readings_differ(read, rows):
    assert not read("a,x,5,01/01/2024\na,y,1,02/02/2024\n").findings
    assert "--dates mdy" in read("a,x,5,01/02/2024\na,y,1,01/03/2024\n").findings[0]
    assert "--dates mdy" in read("a,x,5,01/02/2024\na,y,1,02/01/2024\n").findings[0]
    repeated = "a,x,5,01/02/2024\na,x,1,02/01/2024\n"
    with pytest.raises(CorateError, match=r"'01/02/2024' \(line 1\).*--dates dmy"):
        read(repeated)
    assert [rows(repeated, dates=order)[0][2] for order in ("dmy", "mdy")] == [5, 1]


def test_bad_and_missing_times(read):
    header = "user,item,rating,time\n"
    ratings = read(header + "a,x,5,7\na,y,1,soon\n")
    assert ratings.feedback.log.times is None and "'soon' (line 3)" in ratings.findings[0]
    with pytest.raises(CorateError, match="time=none"):
        read(header + "a,x,5,7\na,x,1,soon\n")
    ratings = read(header + "a,x,5,7\na,y,1,\na,z,1,9\n")
    assert ratings.feedback.log.times.tolist() == [7, 7, 9] and "line 3" in ratings.findings[0]


def test_like(read):
    assert read("a,x,1\na,y,5\n", like=2).feedback.scale.like == 2
    with pytest.raises(CorateError, match="like"):
        read("a,x,1\n", like=math.nan)


def test_rows_that_repeat_a_time_keep_their_own_times_and_lines(read):
    days = ["2024-01-02"] * 3 + ["", "", "2024-01-01", "2024-01-02", "2024-01-02"]
    rows = "user,item,rating,time\n" + "".join(f"{n},x,{1 + n % 5},{day}\n" for n, day in enumerate(days))
    events = read(rows).to_events().filter(~pl.col("user").is_in([3, 4])).sort("user")
    assert (events["time"] - 1_704_067_200).to_list() == [86_400] * 3 + [0, 86_400, 86_400]
    assert "'soon' (line 10)" in " ".join(read(rows + "8,x,1,soon\n9,x,2,soon\n").findings)
