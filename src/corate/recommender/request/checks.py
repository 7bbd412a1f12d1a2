"""Checks that several options share."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from corate.errors import CorateError

MOST_N = 2**31 - 1


def as_list(values: Any) -> list[Any]:
    """Accept one value where several may be given."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def checked_n(n: Any, name: str = "n", least: int = 1) -> int:
    if not _is_whole(n) or not least <= int(n) <= MOST_N:
        raise CorateError(f"{name} must be a whole number from {least} to {MOST_N:,}, not {n!r}.")
    return int(n)
