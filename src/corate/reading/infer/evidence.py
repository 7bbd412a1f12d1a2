"""What a column's name and first rows show about it."""

import re
import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from corate.arrays import Doubles
from corate.data.ids import as_ids
from corate.data.kinds import Treatment, role_of
from corate.reading.infer import names
from corate.reading.parse import dates
from corate.reading.table import Table

USUAL_TOP = 10  # of a rating scale
_JUDGED = 200  # cells whose look is tested
_MANY_ROWS = 20
_TEN_YEARS = 3650 * dates.DAY
_MOST_NAMES = 40  # of kinds of event, in a sample


class Column:
    def __init__(self, table: Table, at: int, name: str) -> None:
        self.table, self.at, self.name = table, at, name

    @property
    def label(self) -> str:
        return self.table.label(self.at)

    @property
    def as_typed(self) -> str:
        """The column as --columns takes it, in a way that needs no quotes."""
        return self.name if self.name.isidentifier() and self.table.names.count(self.name) == 1 else str(self.at + 1)

    @cached_property
    def cells(self) -> list[str | None]:
        """The sample as text, with None for a blank."""
        sample = self.table.sample[self.at]
        if sample.dtype.is_nested() or sample.dtype in (pl.Object, pl.Binary, pl.Duration):
            sample = as_ids(sample)
        texts = sample.cast(pl.String).to_list()
        return [None if text is None or text.strip().lower() in names.NO_ID else text for text in texts]

    @cached_property
    def filled(self) -> list[str]:
        return [text for text in self.cells if text is not None]

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.filled)

    @property
    def is_empty(self) -> bool:
        sample = self.table.sample[self.at]
        return sample.null_count() == len(sample) > 0

    @cached_property
    def fullness(self) -> float:
        """The share of filled cells. First rows with many blanks may be unlike the rest, which are then read too."""
        sampled = len(self.filled) / max(len(self.cells), 1)
        return sampled if sampled > 0.9 or not self.table.outgrows_sample else self.table.fullness(self.at)

    @property
    def marks_no_id(self) -> bool:
        """Some cells say outright that there is none, as (not set) does, where a blank may be an oversight."""
        sample = self.table.sample[self.at]
        return sample.dtype == pl.String and bool(sample.is_in(list(names.NO_ID - names.MISSING)).any())

    def share(self, test: Callable[[str], object]) -> float:
        """Return the share of the filled cells whose text passes a test."""
        texts = self.filled[:_JUDGED]
        return sum(bool(test(text)) for text in texts) / len(texts) if texts else 0.0

    @cached_property
    def numbers(self) -> float:
        return self.share(names.is_number)

    @cached_property
    def codes(self) -> float:
        """The share of cells that look like ids: one word, with a digit or a sign such as @ in it."""
        return self.share(re.compile(r"(?=.*[\d@_:])\S+").fullmatch)

    @cached_property
    def seconds(self) -> Doubles:
        """The cells as times, NaN where they are none."""
        texts = pl.Series(self.cells, dtype=pl.String).str.strip_chars()
        of_numbers = dates.from_numbers(texts.cast(pl.Float64, strict=False).to_numpy(), self.name)
        readings = [dates.parse_dates(texts.fill_null(""), order).seconds for order in ("dmy", "mdy")]
        return min(of_numbers, *readings, key=lambda seconds: np.isnan(seconds).sum())

    @property
    def holds_only_days(self) -> bool:
        return bool((self.seconds > 0).any()) and not (self.seconds % dates.DAY > 0).any()

    @property
    def holds_numbers(self) -> bool:
        return self.share(lambda text: names.is_number(text) or text.lower() in names.YES_OR_NO) >= 0.5

    @cached_property
    def holds_dates(self) -> bool:
        return self.share(names.is_date) > 0.9

    @property
    def holds_times(self) -> bool:
        """Dates, or numbers that only make sense as epoch times."""
        looks = self.share(lambda text: names.is_date(text) or (text.isdecimal() and len(text) in (9, 10, 13)))
        return looks > 0.9 and not self.holds_long_codes

    @property
    def holds_long_codes(self) -> bool:
        """Numbers that would be times far in the future, as barcodes would."""
        return self.numbers > 0.9 and bool(np.mean(self.seconds > time.time() + _TEN_YEARS) > 0.5)

    @property
    def holds_clocks(self) -> bool:
        return self.share(lambda text: re.match(names.CLOCK, text)) > 0.9

    @cached_property
    def _values(self) -> list[float]:
        return [float(text.replace(",", ".")) for text in self.filled if names.is_number(text)]

    @property
    def is_a_scale(self) -> bool:
        return self.numbers == 1 and len(set(self._values)) > 1 and max(map(abs, self._values)) <= USUAL_TOP

    @property
    def holds_clock_numbers(self) -> bool:
        """Times of day such as 1530."""
        return max(self._values, default=0) > 100 and all(0 <= each < 2400 and each % 100 < 60 for each in self._values)

    @property
    def is_all_zero(self) -> bool:
        return len(self._values) > USUAL_TOP and not any(self._values)

    @property
    def varies(self) -> bool:
        return bool(self.filled) and max(Counter(self.filled).values()) < 0.7 * len(self.filled)

    @property
    def is_unique(self) -> bool:
        """Hardly any cell comes twice."""
        return len(self.distinct) >= 0.95 * len(self.cells)

    @property
    def has_repeats(self) -> bool:
        return len(self.distinct) < len(self.filled)

    @property
    def is_constant(self) -> bool:
        """All of many rows have one value. That the first rows of a longer table do says nothing."""
        return len(self.distinct) == 1 and len(self.filled) >= _MANY_ROWS and not self.table.outgrows_sample

    @property
    def counts_up(self) -> bool:
        return len(self._values) == len(self.cells) and all(now == last + 1 for last, now in pairwise(self._values))

    @cached_property
    def roles(self) -> dict[str, Treatment | None]:
        """What each value would mean as a kind of event, if there are few enough for that."""
        few = len(self.distinct) <= _MOST_NAMES and not self.holds_dates
        return {text: role_of(text) for text in self.distinct} if few else {}

    @property
    def known_kinds(self) -> float:
        return self.share(self.roles.get)

    @property
    def undoes_orders(self) -> bool:
        """Some cells tell of returns or cancellations."""
        return bool({"against", "ignore"} & set(self.roles.values()))

    def repeats_with(self, other: "Column") -> tuple[int, int]:
        """Count the rows whose cell in `other` came before, and those of them where this cell is as it was then."""
        earlier: dict[str, str] = {}
        repeats = same = 0
        for key, text in zip(other.cells, self.cells, strict=True):
            if key is not None and text is not None:
                repeats, same = repeats + (key in earlier), same + (earlier.get(key) == text)
                earlier[key] = text
        return repeats, same

    def follows(self, other: "Column", least: int = 1) -> bool:
        """Say whether this is a fact about what `other` names, going by at least `least` repeats of that."""
        repeats, same = self.repeats_with(other)
        return repeats >= least and same >= 0.9 * repeats

    def is_alias_of(self, other: "Column") -> bool:
        return self.follows(other, 3) and other.follows(self, 3) and len(other.distinct) > 3

    def is_name_of(self, ids: "Column") -> bool:
        """Say whether there is about one of these for each id, allowing for namesakes and for changes of name."""
        repeats, same = self.repeats_with(ids)
        return same >= 0.7 * repeats and 0.6 * len(self.distinct) <= len(ids.distinct) <= 1.5 * len(self.distinct)

    def numbers_lines_of(self, basket: "Column") -> bool:
        """Say whether this counts 1, 2, 3 or 10, 20, 30 within each basket."""
        if self.numbers < 1 or len(self._values) != len(self.cells) or len(basket.distinct) < 2:
            return False
        step = 10 if min(self._values) == 10 else 1
        lines = pairwise(zip(basket.cells, self._values, strict=True))
        return all(now == last + step if own == other else now in (0, step) for (other, last), (own, now) in lines)

    def coverage_by(self, ids: pl.Series) -> float:
        """Return the share of the distinct cells that are among some ids."""
        own = pl.Series(list(self.distinct), dtype=pl.String).str.strip_suffix(".0")
        return float(own.is_in(ids.str.strip_suffix(".0").implode()).sum()) / max(len(own), 1)


def columns_of(table: Table) -> list[Column]:
    header = table.names or [""] * len(table.sample)
    return [Column(table, at, name) for at, name in enumerate(header)]
