"""What a table's reading keeps for the service: its cancelled rows, and whether its times have a zone."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import corate


@pytest.mark.parametrize(
    ("time", "zoned"),
    [
        (1_700_000_000, True),
        (1_700_000_000_123, True),
        ("2024-01-31T15:04:00Z", True),
        ("2024-01-31 15:04:00.5 +0530", True),
        ("2024-01-31 15:04:00 UTC", True),
        (datetime(2024, 1, 31, 15, 4, tzinfo=UTC), True),
        (datetime(2024, 1, 31, 15, 4), False),
        (date(2024, 1, 31), False),
        ("2024-01-31 15:04:00", False),
        ("2024-01-31 15:04:00 CET", False),
        (20240131150400, False),
        (45322.5, False),
    ],
)
def test_times_have_a_zone_if_they_name_one_or_count_from_the_epoch(tmp_path, time, zoned):
    frame = pl.DataFrame({"user": ["ann", "bob"], "item": ["a", "b"], "time": [time, time]})
    frame.write_csv(tmp_path / "log.csv")
    assert [corate.read(source).zoned_times for source in (frame, tmp_path / "log.csv")] == [zoned, zoned]


def test_cancelled_orders_are_kept_aside(tmp_path):
    (tmp_path / "orders.csv").write_text(
        "order_id,user,item,quantity,time,status\n"
        "1,ann,a,1,1700000000,paid\n2,bob,b,2,1700000100,cancelled\n2,,c,1,,\n3,,a,3,1700000200,on-ice\n"
    )
    assert corate.read(tmp_path / "orders.csv", events="on-ice=ignore").cancelled.rows() == [
        ("bob", "b", 2, 1700000100, "2"),
        ("bob", "c", 1, 1700000100, "2"),
        (None, "a", 3, 1700000200, "3"),
    ]


def test_impressions_and_ignored_views_are_not_cancelled_orders():
    frame = pl.DataFrame({"user": ["ann"] * 3, "item": ["a"] * 3, "event": ["impression", "view", "purchase"]})
    assert corate.read(frame, events="view=ignore").cancelled is None
