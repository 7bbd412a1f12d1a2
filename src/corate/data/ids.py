"""Ids as people write them, and the numbers that models use."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from corate.arrays import Ints, Longs
from corate.kernels.logs import ingest
from corate.kernels.rows import starts_of

_FEW = 32  # ids that are quicker found one by one than by a query
_FLOATS = (float, np.floating)


def valid_text(text: str) -> str:
    """Replace lone surrogates, which Python allows and Polars does not."""
    return text.encode(errors="replace").decode()


def id_text(one: object) -> str:
    """Spell an id as text. 7.0 is 7, since pandas and spreadsheets turn whole numbers into floats."""
    if isinstance(one, _FLOATS) and float(one).is_integer():
        return str(int(one))
    return str(one).strip()


def as_ids(column: pl.Series) -> pl.Series:
    """Return a column of any type as integers or as trimmed text."""
    if column.dtype.is_integer() and column.dtype not in (pl.Int128, pl.UInt128):
        return column
    if column.dtype.is_numeric():
        column = column.fill_nan(None) if column.dtype.is_float() else column
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() == column.null_count() and (whole == column).all():
            return whole
        return whole.cast(pl.String).zip_with((whole == column).fill_null(False), column.cast(pl.String))
    if column.dtype in (pl.Object, pl.Duration) or column.dtype.is_nested():
        return pl.Series(column.name, [None if one is None else id_text(one) for one in column.to_list()], pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.cast(pl.String).str.strip_chars()


def plain_integers(texts: pl.Series, dtype: Any = pl.Int64) -> pl.Series:
    """Return the integer that each text spells, or null where it is not the usual spelling of one (007, +7)."""
    numbers = texts.cast(dtype, strict=False)
    return numbers.set((numbers.cast(pl.String) != texts).fill_null(False), None)


def typed_like(ids: pl.Series, known: pl.Series) -> pl.Series:
    """Return ids in the type of the known ones, if they all can be."""
    if ids.dtype == known.dtype:
        return ids
    if known.dtype.is_integer() and ids.dtype == pl.String:
        texts = ids.to_list()
        try:
            numbers = [None if text is None else int(text) for text in texts]
            plain = all(text is None or text == str(number) for text, number in zip(texts, numbers, strict=True))
            return pl.Series(ids.name, numbers, known.dtype) if plain else ids
        except (ValueError, TypeError, OverflowError):
            return ids
    typed = ids.cast(known.dtype, strict=False)
    return typed if typed.null_count() == ids.null_count() else ids


def with_more_ids(known: pl.Series, texts: Sequence[str | None]) -> pl.Series:
    """Return ids followed by more. They have the type of the known ones if they all can, and else are text."""
    more = typed_like(pl.Series(known.name, texts, pl.String), known)
    return pl.concat([known if known.dtype == more.dtype else known.cast(pl.String), more], rechunk=False)


class Ids:
    """Distinct ids in rising order, so that breaking a tie by number breaks it by id.

    Guests have no id, and take the numbers after the last. Nulls at the end of `values` count as guests.
    """

    def __init__(self, values: pl.Series, guests: int = 0) -> None:
        self.named, self.guests = len(values) - values.null_count(), guests + values.null_count()
        self.values = values[: self.named] if values.null_count() else values
        self._integers = values.dtype.is_integer()

    def __len__(self) -> int:
        return self.named + self.guests

    def __reduce__(self) -> tuple[type, tuple[pl.Series, int]]:
        return Ids, (self.values, self.guests)

    @cached_property
    def _numbers(self) -> memoryview:
        return np.ascontiguousarray(self.values.to_numpy()).data

    @cached_property
    def _texts(self) -> tuple[bytes, Longs]:
        return self.values.str.join("").cast(pl.Binary).item(), starts_of(self.values.str.len_bytes().to_numpy())

    def find(self, wanted: object) -> int:
        """Return an id's number, or -1. 7, "7" and among integers "7.0" are the same id; "007" is another."""
        if not self._integers:
            return ingest.find_text(*self._texts, id_text(wanted).encode(errors="surrogatepass"))
        if not isinstance(wanted, int) or isinstance(wanted, bool):
            text = id_text(wanted).removesuffix(".0")
            if len(text) > 20 or not text.removeprefix("-").isdecimal() or str(int(text)) != text:
                return -1
            wanted = int(text)
        numbers = self._numbers
        place = bisect_left(numbers, wanted)
        return place if place < len(numbers) and numbers[place] == wanted else -1

    def spelling(self, one: object) -> str:
        """Return the one text for an id that is not among these, by the rules of `find`."""
        text = valid_text(id_text(one))
        whole = text.removesuffix(".0")
        return whole if self._integers and whole.removeprefix("-").isdecimal() else text

    def hint(self, wanted: object) -> str:
        """Offer the id that differs from an unknown one only in letter case, or in a ".0" from a spreadsheet."""
        if self._integers:
            return ""
        text = valid_text(id_text(wanted)).lower()
        lower = self.values.str.to_lowercase()  # `is_in` would hang in a forked process
        near = np.flatnonzero((lower == text).to_numpy() | (lower == f"{text}.0").to_numpy())
        return f" Did you mean {self.values[int(near[0])]!r}?" if len(near) else ""

    def find_all(self, wanted: pl.Series) -> Ints:
        """Return each id's number, or -1."""
        wanted = as_ids(wanted)
        if len(wanted) <= _FEW or not self.named:
            return np.array([-1 if one is None else self.find(one) for one in wanted], np.int32)
        if self._integers and wanted.dtype == pl.String:
            wanted = plain_integers(wanted.str.strip_suffix(".0"), self.values.dtype)
        wanted = wanted.cast(self.values.dtype, strict=False)
        if self._integers and self._numbers[0] >= 0 and self._numbers[-1] < 4 * len(wanted):
            beyond = self._numbers[-1] + 1
            table = np.full(beyond + 1, -1, np.int32)
            table[self.values.to_numpy()] = np.arange(self.named)
            keys = wanted.cast(pl.UInt32, strict=False).fill_null(beyond).clip(upper_bound=beyond)
            return table.take(keys.to_numpy())
        known = self.values.to_frame("id").with_row_index("number")
        found = wanted.to_frame("id").join(known, on="id", how="left", maintain_order="left")["number"]
        return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def take(self, numbers: np.ndarray) -> pl.Series:
        """Return some numbers' ids, with null for a guest."""
        if self.guests and len(guests := np.flatnonzero(numbers >= self.named)):
            return self.values.gather(pl.Series(numbers).scatter(guests, None))
        # Indexing skips the query engine, and the hop to its threads, that `gather` goes through.
        return pl.Series(np.asarray(self._numbers).take(numbers)) if self._integers else self.values[numbers]
