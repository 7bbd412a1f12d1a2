"""The benchmarks' scorer of tasks, and their pages."""

import json
import math
import re

import pytest

from benchmarks import report
from benchmarks.tasks import score

WANTED = {"a": {"x", "y"}, "b": {"z"}}


def test_a_task_is_scored_over_every_user_who_wants_something():
    lists = {"a": ["p", "x", *"0123456789", "y"], "stranger": ["z"]}
    assert score(WANTED, lists) == pytest.approx(1 / math.log2(3) / (1 + 1 / math.log2(3)) / 2)
    assert score(WANTED, lists, "recall@20") == 0.5


def test_a_list_may_not_repeat_an_item():
    with pytest.raises(ValueError, match="repeats"):
        score(WANTED, {"b": ["z", "z"]})


def test_every_recorded_table_has_a_place_on_a_page():
    marker = re.compile(r"<!-- (?:table|figures): (\S+) -->")
    places = {name for page in report.PAGES for name in marker.findall(page.read_text())}
    assert {name for result in json.loads(report.RESULTS.read_text()).values() for name in result["tables"]} <= places


def test_every_verdict_is_in_the_diagnostics_and_none_in_the_manual():
    manual, diagnostics = (page.read_text() for page in report.PAGES)
    verdict = re.compile(r": (?:met|\*\*missed\*\*)")
    assert not verdict.search(manual)
    assert len(verdict.findall(diagnostics)) == len(verdict.findall(report.RESULTS.read_text())) > 0
