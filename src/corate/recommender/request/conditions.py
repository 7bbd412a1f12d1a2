"""Conditions, caps and boosts, read from the way that people write them."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from corate.data.ids import id_text, valid_text
from corate.errors import CorateError
from corate.recommender.request.checks import as_list, checked_n
from corate.wording import shown

Where = str | Iterable[str] | Mapping[str, Any]
Caps = str | Iterable[str] | Mapping[str, int]
Boosts = str | Iterable[str] | Mapping[str, float]

MOST_BOOSTS = 8
_MOST_FACTOR = 1e6
_CONDITION = re.compile(r"(.+?)(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL)
_RANGE_ADVICE = 'For a range, give two conditions, each by itself: "price>=1", "price<=3"'


class Condition(NamedTuple):
    """A test of one column. `=` holds for any of the values, and `!=` for none of them."""

    column: str
    operator: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{'|'.join(self.values)}"

    @staticmethod
    def parse(text: Any) -> "Condition":
        found = _CONDITION.fullmatch(valid_text(str(text)))
        if found is None:
            raise CorateError(f"Write a filter as COLUMN=VALUE, such as genres=Comedy or price<=5, not {shown(text)}.")
        column, operator, value = found.groups()
        condition = Condition(column.strip(), "=" if operator == "==" else operator, _alternatives(value))
        if operator[0] in "<>" and (len(condition.values) > 1 or "<" in value or ">" in value):
            raise CorateError(f"{shown(text)} must compare a column with one value. {_RANGE_ADVICE}.")
        return condition

    @staticmethod
    def of_entry(column: Any, wanted: Any) -> "Condition":
        """Read one entry of a dict, whose value is one value or a list of alternatives."""
        if isinstance(wanted, str):
            return Condition(str(column), "=", _alternatives(valid_text(wanted)))
        is_pair = isinstance(wanted, tuple) and len(wanted) == 2
        if isinstance(wanted, Mapping | range | slice) or (is_pair and all(map(_could_bound_a_range, wanted))):
            raise CorateError(
                f"The filter on {shown(column)}, {shown(wanted)}, could be a range or a choice of values. "
                f"{_RANGE_ADVICE}. For a choice, give a list."
            )
        values = [""] if wanted is None else [valid_text(id_text(value)) for value in as_list(wanted)]
        return Condition(str(column), "=", tuple(values))


def _alternatives(value: str) -> tuple[str, ...]:
    return tuple(part for each in value.split("|") if (part := each.strip())) or ("",)


def _could_bound_a_range(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[\d.:/T +-]+", value))
    return value is None or isinstance(value, Real | date | np.datetime64)


def read_conditions(where: Where | None) -> tuple[Condition, ...]:
    if isinstance(where, Mapping):
        return tuple(Condition.of_entry(column, wanted) for column, wanted in where.items())
    return tuple(map(Condition.parse, as_list(where)))


class Cap(NamedTuple):
    """At most `most` rows of a list may share a value of a column."""

    column: str
    most: int


def read_caps(given: Caps | None) -> tuple[Cap, ...]:
    if isinstance(given, Mapping):
        return tuple(Cap(str(column), checked_n(most, f"The cap on {shown(column)}")) for column, most in given.items())
    caps = []
    for text in as_list(given):
        found = re.fullmatch(r"(.+?)<?=\s*0*([1-9][0-9]{0,8})\s*", valid_text(str(text)))
        if found is None:
            raise CorateError(f"Write a cap as COLUMN=COUNT, such as category=2, not {shown(text)}. The least is 1.")
        caps.append(Cap(found[1].strip(), int(found[2])))
    return tuple(caps)


class Boost(NamedTuple):
    """The items that meet a condition have their scores multiplied by `factor`."""

    condition: Condition
    factor: float


def _boost(condition: str, factor: Any) -> Boost:
    try:
        number = float(factor)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not condition or math.isnan(number):
        given = f"{condition}:{factor}" if condition else factor
        raise CorateError(f"Write a boost as CONDITION:FACTOR, such as brand=Acme:1.5, not {shown(given)}.")
    if not 1 / _MOST_FACTOR <= number <= _MOST_FACTOR:
        raise CorateError(
            f"A boost's factor must be from 0.000001 to 1,000,000, not {shown(factor)}. To leave items out, use where."
        )
    return Boost(Condition.parse(condition), number)


def read_boosts(given: Boosts | None) -> tuple[Boost, ...]:
    if isinstance(given, Mapping):
        boosts = [_boost(str(condition), factor) for condition, factor in given.items()]
    else:
        splits = [str(text).rpartition(":") for text in as_list(given)]
        boosts = [_boost(condition, factor) for condition, _, factor in splits]
    if len(boosts) > MOST_BOOSTS:
        raise CorateError(f"Give at most {MOST_BOOSTS} boosts. One may name several values: brand=Acme|Best:1.5.")
    return tuple(boosts)
