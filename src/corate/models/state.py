"""What a model has learned, as typed data that a file can hold."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import RLock
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from corate.kernels import pool
from corate.kernels.rows import Rows

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class State:
    """Everything that answers depend on, scoring constants included. Fields are saved by their annotations.

    To change the fields or their meaning after a release, raise `version` and extend `upgraded`.
    """

    version: ClassVar[int] = 1

    @classmethod
    def upgraded(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        """Turn the saved fields of `version`, as the file describes them, into those of the next."""
        raise ValueError(f"{cls.__name__} has no version {version}")

    def check(self, n_items: int) -> None:
        """Raise ValueError unless the fields fit together and fit the data, since kernels trust their indices."""


@dataclass(frozen=True, eq=False)
class Named(State):
    """A state with several kinds, which a file tells apart by their names."""

    name: ClassVar[str]

    @classmethod
    def kind(cls, name: str) -> "type[Named] | None":
        if cls.__dict__.get("name") == name:
            return cls
        return next(filter(None, (each.kind(name) for each in cls.__subclasses__())), None)


class Lazy(Generic[Value]):
    """A value that is learned when first asked for, once, whichever threads ask. It is saved as the value."""

    def __init__(self, learn: Callable[[], Value]) -> None:
        self._learn: Callable[[], Value] | None = learn
        self._lock = RLock()

    @staticmethod
    def of(value: Any) -> "Lazy[Any]":
        known = Lazy(lambda: value)
        known.get()
        return known

    @property
    def is_known(self) -> bool:
        return self._learn is None

    def set(self, value: Value) -> None:
        """Give the value, where it was learned together with others."""
        self._value, self._learn = value, None

    def get(self) -> Value:
        if self._learn is not None:
            with pool.holding(self._lock):
                if self._learn is not None:
                    self.set(self._learn())
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy.of, (self.get(),)


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} does not fit the rest")


def require_indices(indices: np.ndarray, count: int, what: str) -> None:
    """Require that each index is from 0 to count − 1."""
    require(not indices.size or (indices.min() >= 0 and indices.max() < count), what)


def require_order(order: np.ndarray, count: int) -> None:
    require(order.shape == (count,), "order")
    require_indices(order, count, "order")


def require_shape(part: np.ndarray | Rows, shape: tuple[int, ...], what: str) -> None:
    require(((part.height, part.width) if isinstance(part, Rows) else part.shape) == shape, what)
