"""Dates that are spoiled in a few rows, or that could be read in several orders."""

from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest

import corate
from corate import CorateError


def log_of(cells, name="order_date"):
    return f"user;item;{name}\n" + "".join(f"{n};x{n % 3};{cell}\n" for n, cell in enumerate(cells))


def days_of(ratings):
    return pl.from_epoch(ratings.to_events()["time"]).dt.date().to_list()


MARCH = [date(2024, 3, day) for day in range(10, 30)]


@pytest.mark.parametrize("place", [0, 7])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%m/%d/%Y", "%d/%m/%y", "%Y%m%d"])
@pytest.mark.parametrize(
    "bad", ["0000-00-00 00:00:00", "0001-01-01", "9999-12-31", "1900-01-01", "2024-02-30", "318", "0", "#VALUE!"]
)
def test_one_bad_date_leaves_only_its_row_undated(read, bad, spelling, place):
    cells = [day.strftime(spelling) for day in MARCH]
    cells.insert(place, bad)
    ratings = read(log_of(cells))
    assert days_of(ratings) == [*MARCH[:place], MARCH[0], *MARCH[place:]]
    assert f"line {place + 2}" in ratings.findings[0]


def test_any_number_of_placeholders_are_blanks(read):
    ratings = read(log_of(["0000-00-00"] * 20 + MARCH))
    assert days_of(ratings) == [MARCH[0]] * 20 + MARCH


def test_a_typed_placeholder():
    table = pl.DataFrame({"user": range(21), "item": 1, "date": [date(1, 1, 1), *MARCH]})
    assert days_of(corate.read(table)) == [MARCH[0], *MARCH]


@pytest.mark.parametrize("step", [5 * 10**5, 3 * 10**7])
def test_a_clock_that_starts_at_zero_keeps_all_its_times(read, step):
    seconds = list(range(0, 400 * step, step))
    assert read(log_of(seconds, "time")).to_events()["time"].to_list() == seconds


def test_dates_in_both_orders_are_not_used(read):
    ratings = read(log_of([day.strftime(spelling) for day in MARCH for spelling in ("%d/%m/%Y", "%m/%d/%Y")]))
    assert ratings.feedback.log.times is None and "times are not used" in ratings.findings[0]


def test_an_unreadable_time_stops_only_if_it_decides_between_ratings(read):
    text = "user,item,rating,time\na,x,1,2024-03-01\na,x,5,2024-03-02\nb,x,3,2024-03-02\n"
    assert read(text + "c,x,2,2024-13-45\n").to_frame()["rating"].to_list() == [5, 3, 2]
    with pytest.raises(CorateError, match=r"'2024-13-45' \(line 5\).*time=none"):
        read(text + "b,x,2,2024-13-45\n")


@pytest.mark.parametrize("spelling", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%d-%m-%y", "%m/%d/%y", "%d.%m.%y"])
def test_a_year_of_two_digits_is_read_rightly_or_asked_about(read, spelling):
    days = [date(2024, 1, 31), date(2024, 2, 15), date(2024, 2, 20)]
    text = log_of([day.strftime(spelling) for day in days])
    try:
        assert days_of(read(text)) == days
    except CorateError as error:  # once 2031 has come
        assert spelling.startswith("%y") and "--dates ymd" in str(error)


@pytest.mark.parametrize("spelling", ["%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M"])
def test_a_log_of_a_few_days_is_not_spread_over_months(read, spelling):
    moments = [datetime(2024, 5, day, hour, day) for day in range(2, 7) for hour in (9, 12, 15)]
    ratings = read(log_of([moment.strftime(spelling) for moment in moments]))
    assert days_of(ratings) == [moment.date() for moment in moments]
    assert "could have the day or the month first" in ratings.findings[0]


def test_a_year_that_could_be_first_or_last(read):
    text = log_of(["24-01-11", "24-02-15", "24-02-20"])
    with pytest.raises(CorateError, match="--dates ymd or --dates dmy"):
        read(text)
    assert days_of(read(text, dates="ymd"))[0] == date(2024, 1, 11)
    assert days_of(read(text, dates="dmy"))[0] == date(2011, 1, 24)


@pytest.mark.parametrize(
    "cell", ["Mar-13-24", "Wed, 13 Mar 2024 10:00:00 GMT", "Mar 13, 2024 1:23:45 AM PDT", "March 13, 2024 at 1:23 PM"]
)
def test_dates_with_words(read, cell):
    assert days_of(read(log_of([cell]))) == [date(2024, 3, 13)]


@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbook_with_a_date_and_a_time_of_day(tmp_path, from_1904):
    with pytest.importorskip("xlsxwriter").Workbook(tmp_path / "log.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item", "date", "time"])
        sheet.write_row(1, 0, ["ann", "tea"])
        sheet.write_datetime(1, 2, date(2024, 3, 1), book.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write_datetime(1, 3, time(10, 30), book.add_format({"num_format": "hh:mm"}))
    assert (
        corate.read(tmp_path / "log.xlsx").to_events()["time"][0] == datetime(2024, 3, 1, 10, 30, 0, 0, UTC).timestamp()
    )


SPRING = [date(2024, 3, 1) + timedelta(days) for days in range(0, 60, 3)]


@pytest.mark.parametrize("name", ["order_date", "timestamp"])
@pytest.mark.parametrize("spelling", ["%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y"])
def test_dates_with_no_separators(read, spelling, name):
    cells = [day.strftime(spelling) for day in SPRING]
    assert days_of(read(log_of(cells, name))) == SPRING
    assert days_of(corate.read(pl.DataFrame({"user": range(20), "item": 1, name: list(map(int, cells))}))) == SPRING


@pytest.mark.parametrize(("name", "numbers"), [("timestamp", range(100101, 100129)), ("date", range(201001, 201013))])
def test_counters_and_months_are_not_taken_for_days(read, name, numbers):
    assert read(log_of(numbers, name)).to_events()["time"].to_list() == list(numbers)


@pytest.mark.parametrize(
    "cell",
    [
        "13-MAR-24 03.08.09.000000 PM",
        "13-MAR-24 03.08.09.000000000 PM",
        "13-MAR-2024 04.08.09.000000 PM +01:00",
        "13-MAR-24 03.08.09.000000 PM EUROPE/LONDON",
        "13.03.24 15:08:09,000000",
        "13.3.2024 15.08.09",
        "2024-03-13-15.08.09.000000",
        "13MAR2024:15:08:09",
        "13/Mar/2024:15:08:09 +0000",
    ],
)
def test_times_as_databases_and_logs_write_them(read, cell):
    moment = datetime(2024, 3, 13, 15, 8, 9, tzinfo=UTC).timestamp()
    assert read(log_of([cell] * 3)).to_events()["time"].to_list() == [moment] * 3


def test_times_that_cannot_be_read_come_with_a_spelling_that_can(read):
    assert "such as 2024-01-31 15:04:00, so times are not used" in read(log_of(["13 März 24"] * 3)).findings[0]
