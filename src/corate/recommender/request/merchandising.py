"""Weights and slots, read from the way that people write them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from corate.data.ids import valid_text
from corate.errors import CorateError
from corate.recommender.request.checks import as_list
from corate.recommender.request.conditions import Condition
from corate.wording import shown

Weights = str | Iterable[str] | Mapping[str, float]
Slots = str | Iterable[str] | Mapping[int, str]

MOST_WEIGHTS, MOST_SLOTS = 4, 10
_MOST_POWER = 4
_WITH_POWER = re.compile(r"(.*):\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*", re.DOTALL)
_SLOT = re.compile(r"\s*0*([1-9][0-9]{0,8})\s*:(.+)", re.DOTALL)


class Weight(NamedTuple):
    """Scores are multiplied by a column of numbers, to a power."""

    column: str
    power: float


class Slot(NamedTuple):
    """A row, from 1, that goes to the best item which meets a condition."""

    row: int
    condition: Condition


def _texts(given: Weights | Slots | None) -> list[str]:
    if isinstance(given, Mapping):
        return [valid_text(f"{key}:{value}") for key, value in given.items()]
    return [valid_text(str(text)) for text in as_list(given)]


def _weight(text: str) -> Weight:
    found = _WITH_POWER.fullmatch(text)  # a column's own name may hold a colon, as g:price does
    column, power = (found[1].strip(), float(found[2])) if found else (text.strip(), 1.0)
    if not column or abs(power) > _MOST_POWER:
        raise CorateError(
            f"Write a weight as COLUMN or COLUMN:POWER, such as price or margin:0.5, not {shown(text)}. "
            f"The power is from -{_MOST_POWER} to {_MOST_POWER}."
        )
    return Weight(column, power)


def read_weights(given: Weights | None) -> tuple[Weight, ...]:
    weights = tuple(map(_weight, _texts(given)))
    if len(weights) > MOST_WEIGHTS:
        raise CorateError(f"Weigh by at most {MOST_WEIGHTS} columns.")
    return weights


def _slot(text: str) -> Slot:
    found = _SLOT.fullmatch(text)
    if found is None:
        raise CorateError(
            f"Write a slot as ROW:CONDITION, such as 3:sponsored=yes, not {shown(text)}. The first row is 1."
        )
    return Slot(int(found[1]), Condition.parse(found[2]))


def read_slots(given: Slots | None) -> tuple[Slot, ...]:
    """Return the slots by row."""
    slots = sorted(map(_slot, _texts(given)))
    if len(slots) > MOST_SLOTS:
        raise CorateError(f"Give at most {MOST_SLOTS} slots.")
    if len({slot.row for slot in slots}) < len(slots):
        raise CorateError("Two slots ask for the same row. One may name several values: 3:brand=Acme|Best.")
    return tuple(slots)
