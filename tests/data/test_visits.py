"""Visits, the orders within them, and visitors who log in."""

import numpy as np
import polars as pl
import pytest

import corate
from corate.reading.reader import read_events

START = 1_700_000_000


def clicks():
    """Each of 12 visits goes from one item to the next three. The table lists the last click first."""
    rows = [
        (f"u{visit % 4}", f"s{visit}", visit + step, START + 9000 * visit + 30 * step)
        for visit in range(12)
        for step in range(4)
    ]
    return pl.DataFrame(rows[::-1], ["user", "session", "item", "time"], orient="row")


def steps_of(ratings):
    events = ratings.feedback.log
    return [part.tolist() for part in np.split(ratings.to_events()["item"], np.flatnonzero(events.step_starts())[1:])]


@pytest.mark.parametrize("name", ["session", "session_id", "visit_id", "ga_session_id", "domain_sessionid"])
@pytest.mark.parametrize("has_users", [True, False])
@pytest.mark.parametrize("has_kinds", [True, False])
def test_a_visits_clicks_are_steps_in_time_order(name, has_users, has_kinds):
    table = clicks().with_columns(event=pl.lit("view")) if has_kinds else clicks()
    ratings = corate.read(table.drop([] if has_users else "user").rename({"session": name}))
    assert ratings.feedback.log.baskets is None
    assert ratings.to_events()["item"].equals(table.sort("user" if has_users else "session", "time")["item"])


def test_a_flag_makes_each_visit_a_basket():
    assert len(steps_of(corate.read(clicks(), columns="basket=session"))) == 12


def test_views_at_different_times_are_a_visit_under_any_name():
    table = clicks().rename({"session": "basket"}).with_columns(event=pl.lit("view"))
    assert corate.read(table).feedback.log.baskets is None


def test_a_visit_at_one_time_is_a_basket_unless_it_has_views():
    table = clicks().with_columns(pl.col("time").min().over("session"))
    assert len(steps_of(corate.read(table))) == 12
    assert len(steps_of(corate.read(table.with_columns(event=pl.lit("view"))))) == 48


def test_an_order_whose_lines_are_seconds_apart_is_a_basket():
    assert len(steps_of(corate.read(clicks().rename({"session": "order_id"})))) == 12


@pytest.mark.parametrize("gap", [0, 2])
@pytest.mark.parametrize("has_users", [True, False])
def test_a_visits_purchases_at_one_time_are_a_basket(gap, has_users):
    visit = [("a", "view", 0), ("b", "view", 3), ("b", "purchase", 60), ("c", "purchase", 60 + gap), ("d", "view", 65)]
    rows = [(n, n, item, kind, START + n + second) for n in range(3) for item, kind, second in visit]
    table = pl.DataFrame(rows, ["user", "session", "item", "event", "time"], orient="row")
    table = table if has_users else table.drop("user")
    assert steps_of(corate.read(table)) == [["a"], ["b"], ["b", "c"], ["d"]] * 3
    assert corate.read(table, columns="basket=none").feedback.log.baskets is None


def test_a_guests_visit_is_one_guest_and_a_login_covers_its_visit():
    is_known = (pl.col("user") != "u0") & (pl.col("time") == pl.col("time").max().over("session"))
    table = clicks().with_columns(user=pl.when(is_known).then("user"))
    ratings = corate.read(table)
    assert repr(ratings) == "48 events, 3 users, 3 guests, 15 items"
    assert ratings.feedback.log.lengths.tolist() == [12, 12, 12, 4, 4, 4]
    assert ratings.to_events()["item"].tail(4).to_list() == [8, 9, 10, 11]
    assert len(read_events(table)) == 36


TRACKED = """{visitor},user_id,event,item,time
phone,,view,a,1
phone,7,view,b,2
laptop,,view,c,3
laptop,7,buy,c,4
laptop,,view,d,5
laptop,8,view,e,6
laptop,,view,f,7
kiosk,,view,g,8
"""


@pytest.mark.parametrize("name", ["anonymous_id", "user_pseudo_id", "domain_userid", "Device ID", "clientId"])
def test_a_visitors_rows_join_the_account_that_they_log_in_to(read, name):
    events = read(TRACKED.format(visitor=name)).to_events()
    assert events["user"].to_list() == ["7"] * 4 + ["8"] * 3 + ["kiosk"]
    assert "".join(events["item"]) == "abccdefg"


def test_the_visitor_is_the_id_that_outlasts_a_login(read):
    text = "distinct_id,device_id,user_id,item\nanon1,d1,,a\nann,d1,ann,b\n"
    assert read(text).to_events().rows() == [("ann", "a"), ("ann", "b")]


def test_a_cookie_needs_no_known_name(read):
    lines = [f"h{n // 6}x,{'ann@example.com' if n < 6 else ''},{n % 7},view\n" for n in range(60)]
    assert repr(read("fp,email,sku,action\n" + "".join(lines))) == "60 events, 10 users, 7 items"


def test_a_flag_keeps_visitors_apart(read):
    ratings = read(TRACKED.format(visitor="anonymous_id"), columns="user=anonymous_id")
    assert ratings.users.values.to_list() == ["kiosk", "laptop", "phone"]


def test_a_visitor_is_not_the_account_with_the_same_id(read):
    ratings = read("visitor_id,user_id,item\n1,2,a\n1,,b\n2,,c\n2,,d\n3,,e\n")
    assert ratings.to_events().rows() == [(2, "a"), (2, "b"), (3, "e"), (None, "c"), (None, "d")]
    assert ratings.users.guests == 1


def test_a_till_is_no_visitor(read):
    lines = [f"{n},till{n % 2},{f'c{n}' if n % 3 else ''},x{n % 5}\n" for n in range(30)]
    assert repr(read("order_id,device_id,customer_id,sku\n" + "".join(lines))).endswith("20 users, 10 guests, 5 items")
