"""Typed values as a JSON description and named arrays. The annotations alone say how, in both directions."""

from dataclasses import fields, is_dataclass
from functools import cache
from inspect import signature
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

from corate.data.events import Events
from corate.data.interactions import Interactions
from corate.errors import CorateError
from corate.kernels.rows import Rows
from corate.models.base import Fitted
from corate.models.spec import model_class
from corate.models.state import Lazy, Named, State, require, require_indices
from corate.storage.container import Arrays

_SCALARS = (bool, int, float, str, NoneType)


class Newer(Exception):
    """The file holds something that only a later corate knows."""


@cache
def hints_of(record: type) -> dict[str, Any]:
    """Return the annotation of each field of a dataclass or a named tuple."""
    names = [each.name for each in fields(record) if each.init] if is_dataclass(record) else record._fields  # type: ignore[attr-defined]
    hints = get_type_hints(record)
    return {name: hints[name] for name in names}


def _state_type(fitted: Fitted[Any]) -> type[State]:
    return get_type_hints(fitted.learn)["return"]


def _is_record(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


def _is_scalar(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType):
        return all(map(_is_scalar, get_args(hint)))
    return hint is Any or hint in _SCALARS or get_origin(hint) is Literal


def _scalar(value: Any, hint: Any, name: str) -> Any:
    """Return a JSON value, checked against its annotation."""
    value = value.item() if isinstance(value, np.generic) else value
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if hint is Any or type(value) in options or any(value in get_args(option) for option in options):
        return value
    if type(value) is int and float in options:
        return float(value)
    raise ValueError(f"{name} cannot be {value!r}")


def _array(array: Any, hint: Any, name: str) -> np.ndarray:
    [dtype] = get_args(get_args(hint)[1]) if get_args(hint) else [Any]
    if not isinstance(array, np.ndarray) or (dtype is not Any and not np.issubdtype(array.dtype, dtype)):
        raise ValueError(f"{name} is not an array of {dtype.__name__}")
    return array


def _kind(hint: Any) -> Any:
    """Return the class behind an annotation. An alias such as NDArray is one step further from it."""
    kind = get_origin(hint) or hint
    return _kind(kind.__value__) if hasattr(kind, "__value__") else kind


def _present(hint: Any) -> Any:
    """Return A for `A | None`."""
    [option] = (option for option in get_args(hint) if option is not NoneType)
    return option


def _element_hints(hint: Any, count: int) -> tuple[Any, ...]:
    hints = get_args(hint)
    return hints[:1] * count if get_origin(hint) is list or hints[-1] is ... else hints


def encode(value: Any, hint: Any, name: str, arrays: Arrays) -> Any:
    """Describe a value as JSON. Its arrays go into `arrays`, under names that begin with `name`."""
    kind = _kind(hint)
    if _is_scalar(hint):
        return _scalar(value, hint, name)
    if kind in (Union, UnionType):
        return None if value is None else encode(value, _present(hint), name, arrays)
    if kind is Lazy:
        return encode(value.get(), get_args(hint)[0], name, arrays)
    if kind is np.ndarray:
        arrays[name] = _array(value, hint, name)
        return name
    if issubclass(kind, np.generic):
        return kind(value).item()
    if kind in (pl.DataFrame, pl.Series):
        table = value.to_frame() if kind is pl.Series else value
        stream = table.write_ipc_stream(None, compression="zstd")
        return encode(np.frombuffer(stream.getbuffer(), np.uint8), np.ndarray, name, arrays)
    if issubclass(kind, Fitted):
        return {
            "name": value.model.name,
            "settings": encode(value.model, type(value.model), f"{name}/settings", arrays),
            "seed": value.seed,
            "state": encode(value.state, _state_type(value), name, arrays),
        }
    if issubclass(kind, Named) and kind is not type(value):
        return {"name": value.name, "state": encode(value, type(value), name, arrays)}
    if _is_record(kind):
        parts = {key: encode(getattr(value, key), of, f"{name}/{key}", arrays) for key, of in hints_of(kind).items()}
        return {"version": kind.version, **parts} if issubclass(kind, State) else parts
    if kind is dict:
        return {key: encode(part, get_args(hint)[1], f"{name}/{key}", arrays) for key, part in value.items()}
    if kind in (tuple, list):
        pairs = enumerate(zip(value, _element_hints(hint, len(value)), strict=True))
        return [encode(part, of, f"{name}/{place}", arrays) for place, (part, of) in pairs]
    raise TypeError(f"a model file cannot hold {name}, a {hint}")


class Decoder:
    """Rebuilds and checks what `encode` described. A fault raises ValueError, KeyError or TypeError."""

    def __init__(self, arrays: Arrays, migrated: bool, data: Interactions | None = None) -> None:
        """Models are bound to `data`. In a `migrated` file, a field may be absent if its default is empty."""
        self._arrays, self._migrated, self._data = arrays, migrated, data

    def decode(self, saved: Any, hint: Any, name: str) -> Any:
        kind = _kind(hint)
        if _is_scalar(hint):
            return _scalar(saved, hint, name)
        if kind in (Union, UnionType):
            return None if saved is None else self.decode(saved, _present(hint), name)
        if kind is Lazy:
            return Lazy.of(self.decode(saved, get_args(hint)[0], name))
        if kind is np.ndarray:
            return _array(self._arrays[saved], hint, name)
        if issubclass(kind, np.generic):
            return kind(_scalar(saved, int | float | bool, name))
        if kind in (pl.DataFrame, pl.Series):
            table = pl.read_ipc_stream(self._arrays[saved].tobytes())  # unlike read_ipc, it starts no threads
            table = pl.DataFrame([column.rechunk() for column in table])
            return table.to_series() if kind is pl.Series else table
        if issubclass(kind, Fitted):
            return self._fitted(saved, kind, name)
        if issubclass(kind, Named):
            if (named := kind.kind(saved["name"])) is None:
                raise Newer(f"{name} is {saved['name']}")
            return self._record(saved["state"], named, name)
        if _is_record(kind):
            return self._record(saved, kind, name)
        if kind is dict:
            return {key: self.decode(part, get_args(hint)[1], f"{name}/{key}") for key, part in saved.items()}
        pairs = enumerate(zip(saved, _element_hints(hint, len(saved)), strict=True))
        return kind(self.decode(part, of, f"{name}/{place}") for place, (part, of) in pairs)

    def parts(self, saved: dict[str, Any], kind: type, hints: dict[str, Any], name: str) -> dict[str, Any]:
        """Decode the fields of a class that `hints` names. The file must hold those and no others."""
        absent = hints.keys() - saved.keys()
        if self._migrated:
            defaults = signature(kind).parameters
            absent = {key for key in absent if defaults[key].default}
        if absent:
            raise ValueError(f"{name} lacks {', '.join(sorted(absent))}")
        if unknown := saved.keys() - hints.keys():
            raise Newer(f"{name} has {', '.join(sorted(unknown))}")
        return {key: self.decode(part, hints[key], f"{name}/{key}") for key, part in saved.items()}

    def _record(self, saved: dict[str, Any], kind: type, name: str) -> Any:
        if issubclass(kind, State):
            saved = dict(saved)
            if (first := saved.pop("version")) > kind.version:
                raise Newer(f"{name} is of version {first}")
            for version in range(first, kind.version):
                saved = kind.upgraded(version, saved)
        record = kind(**self.parts(saved, kind, hints_of(kind), name))
        if isinstance(record, State):
            assert self._data is not None
            record.check(self._data.n_items)
        elif isinstance(record, Rows):
            _check_rows(record.indptr, record.indices, record.width, [record.values], name)
        elif isinstance(record, Events):
            columns = [record.values, record.times, record.kinds, record.baskets]
            _check_rows(record.indptr, record.items, record.width, columns, name)
            if record.facts is not None:
                require(record.facts.ndim == 2 and len(record.facts) == record.size, f"{name}/facts")
            if record.kinds is not None:
                require_indices(record.kinds, len(record.vocabulary), f"{name}/kinds")
        return record

    def _fitted(self, saved: dict[str, Any], kind: type, name: str) -> Fitted[Any]:
        assert self._data is not None
        try:
            model = self._record(saved["settings"], model_class(saved["name"], parts_too=True), f"{name}/settings")
            unlearned = model.fit(self._data, saved["seed"])
        except CorateError as error:
            raise Newer(error) from error
        require(isinstance(unlearned, kind), name)
        return model.restore(self._data, self._record(saved["state"], _state_type(unlearned), name), saved["seed"])


def _check_rows(indptr: np.ndarray, indices: np.ndarray, width: int, columns: list[Any], name: str) -> None:
    """Kernels trust their indices, and a checksum does not vouch for whoever wrote the file."""
    require(indptr.ndim == 1 and indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), name)
    require(all(column is None or column.shape == (indptr[-1],) for column in [indices, *columns]), name)
    require(not indices.size or indices.view(np.uint32).max() < width, name)
