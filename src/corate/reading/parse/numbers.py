"""Numbers as people write them."""

import re

import numpy as np
import polars as pl

from corate.errors import CorateError
from corate.reading.infer import names
from corate.reading.options import Options
from corate.reading.table import TEXT_TYPES, RowBatch, Table
from corate.wording import shown

_GROUPED = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_GROUPED_BY_POINTS = r"^\s*[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?\s*$"
_NUMBER_AND_UNIT = re.compile(r"(\d+(?:[.,]\d+)?) ?((?:/|out of|of) ?\d+\D*|[^\d.,]+)")
_EITHER_MARK = "could have a decimal mark or a thousands separator. Give --decimal comma or --decimal point."


def is_missing(texts: pl.Series, options: Options) -> pl.Series:
    markers = [*names.MISSING, (options.missing or "").strip().lower()]
    return texts.str.to_lowercase().is_in(markers).fill_null(True)


def marker_value(options: Options) -> float | None:
    """Return the missing marker, if it is a number."""
    marker = (options.missing or "").strip()
    return float(marker.replace(",", ".")) if names.is_number(marker) else None


def zero_is_unrated(options: Options) -> bool:
    """In a matrix, 0 is no rating unless another marker is named."""
    return options.zero == "unrated" if options.zero else not options.missing or marker_value(options) == 0


def check_points(table: Table, sample: pl.Series, options: Options) -> None:
    """Stop if 1.500 stands beside 30: a program that wrote three decimals would have written 30.000."""
    if options.decimal or sample.dtype != pl.String:
        return
    pointed, bare = sample.filter(sample.str.contains(".", literal=True)), sample.cast(pl.Int64, strict=False)
    grouped = len(pointed) and bare.count() and pointed.str.contains(_GROUPED_BY_POINTS).all()
    if grouped and (pointed.str.ends_with("0").any() or (bare > 10).any()):
        raise CorateError(f"{table.name}: {shown(pointed[0])} {_EITHER_MARK}")


def read_values(table: Table, batch: RowBatch, column: pl.Series, options: Options, advice: str = "") -> np.ndarray:
    """Return a column as float32, with NaN where a value is missing."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        numbers = column.cast(pl.Float32)
    elif column.dtype == pl.Duration:
        numbers = (column.dt.total_milliseconds() / 1000).cast(pl.Float32)
    elif column.dtype in TEXT_TYPES:
        numbers = _parse(table, batch, column.cast(pl.String), options, advice)
    else:
        raise table.error(batch.line(0), f"the rating {shown(column[0])} is not a number.{advice}")
    values = numbers.to_numpy()
    if np.isinf(values).any():
        row = int(np.isinf(values).argmax())
        raise table.error(batch.line(row), f"the rating {shown(column[row])} is not a finite number.")
    marker = marker_value(options)
    return values if marker is None else np.where(values == np.float32(marker), np.float32("nan"), values)


def _written_durations(texts: pl.Series) -> pl.Series:
    """Read 1:02:03 and 2:03 as seconds, and 40% as 40."""
    parts = texts.str.extract_groups(r"^(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$").struct.unnest().cast(pl.Float32)
    hours, minutes, seconds = parts.get_columns()
    percents = texts.str.extract(r"^([\d.]+) ?%$").cast(pl.Float32, strict=False)
    return (3600 * hours.fill_null(0) + 60 * minutes + seconds).fill_null(percents)


def _parse(table: Table, batch: RowBatch, texts: pl.Series, options: Options, advice: str) -> pl.Series:
    if options.decimal == "comma":
        grouped = texts.str.contains(_GROUPED_BY_POINTS)
        texts = texts.str.replace_all(".", "", literal=True).zip_with(grouped.fill_null(False), texts)
    numbers = texts.cast(pl.Float32, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers
    # A column has few spellings, so each is looked at once.
    odd = texts.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True)
    plain = odd.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    plain = plain.str.replace("−", "-").replace(names.YES_OR_NO)
    is_spaced = plain.str.contains(r"^-?\d{1,3}[ '’]\d")  # 1 500 and 1'500
    plain = plain.str.replace_all(r"[ '’](\d{3})\b", "$1").zip_with(is_spaced, plain)
    with_comma = plain.filter(plain.str.contains(r"\d,\d"))
    thousands = options.decimal == "point"
    if options.decimal is None and len(with_comma) and with_comma.str.contains(_GROUPED).all():
        thousands = with_comma.str.contains(r",.*[,.]").any()
        if not thousands:
            value = odd.filter(plain == with_comma[0])[0]
            raise table.error(batch.line(texts.index_of(value) or 0), f"{shown(value)} {_EITHER_MARK}")
    if thousands:
        spelled = plain.str.replace_all(",", "").zip_with(plain.str.contains(_GROUPED), plain)
    else:
        spelled = plain.str.replace(",", ".")
    missing = is_missing(plain, options)
    parsed = spelled.cast(pl.Float32, strict=False).set(missing, None)
    if options.strengths:
        parsed = parsed.fill_null(_written_durations(spelled))
    if len(bad := odd.filter(parsed.is_null() & ~missing)):
        if parts := _NUMBER_AND_UNIT.fullmatch(bad[0].strip()[:60]):
            advice = f"Write the number alone: {parts[1]}, without {shown(parts[2])}."
        else:
            advice = f"If it stands for no rating, give it with --missing.{advice}"
        problem = f"the rating {shown(bad[0])} is not a number. {table.odd_shape or advice}"
        raise table.error(batch.line(texts.index_of(bad[0]) or 0), problem)
    return numbers.fill_null(texts.replace_strict(odd, parsed, default=None, return_dtype=pl.Float32))
