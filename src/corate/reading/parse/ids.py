"""A column of ids, numbered as it is read."""

import math

import numpy as np
import polars as pl

from corate import limits
from corate.arrays import Ints, Longs, Mask
from corate.data.ids import Ids, as_ids, plain_integers
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.counting import Keyed, count_keys
from corate.kernels.logs import ingest
from corate.output import unescape_formulas
from corate.reading.infer import names
from corate.reading.options import Options
from corate.reading.parse.dictionary import Dictionary
from corate.reading.table import Lines, RowBatch, Table, joined
from corate.wording import counted, shown

_SLICE = 1 << 23
_MANY_NUMBERS, _FEW_WORDS = 10, 3  # distinct ids


def _as_integers_if_all_are(texts: pl.Series) -> pl.Series:
    if plain_integers(texts.head(9)).has_nulls():
        return texts
    numbers = plain_integers(texts)
    return texts if numbers.has_nulls() else numbers


class IdColumn:
    """Holds integers as they are, and text as its place in a dictionary. A blank, where allowed, is number -1."""

    def __init__(self, table: Table, role: str, options: Options, may_be_blank: bool) -> None:
        self._table, self._role, self._options, self._may_be_blank = table, role, options, may_be_blank
        self._rows = 0
        self._blanks: list[Longs] = []
        self._keys: list[np.ndarray] = []
        self._key_type: type = np.int32
        self._dtype: pl.DataType = pl.Int64()
        self._dictionary: Dictionary | None = None

    def add(self, batch: RowBatch, column: pl.Series) -> None:
        if column.dtype.is_nested():
            raise self._table.error(batch.line(0), f"the {self._role} {shown(column.to_list()[0])} is not one id.")
        typed = column.dtype != pl.String
        column = as_ids(column) if typed else column
        if column.has_nulls() and not self._may_be_blank:
            raise self._empty(batch.line(column.is_null().arg_max() or 0))
        if column.has_nulls():
            self._blanks.append(self._rows + np.flatnonzero(column.is_null().to_numpy()))
        self._rows += len(column)
        column = column.drop_nulls()
        if not len(column):
            return
        if not typed and self._table.textual and self._dictionary is None:
            column = _as_integers_if_all_are(column)
        if column.dtype.is_integer() and self._dictionary is None:
            self._add_integers(column)
        else:
            self._add_text(column)

    def _empty(self, line: int) -> CorateError:
        named = any(names.match(name, "item") for name in self._table.names[:100])
        perhaps_wide = self._role == "item" and len(self._table.sample) > 3 and not named
        wide = " If this is a sheet with a column for each item, give --layout wide, and --kind events for ticks."
        advice = wide if perhaps_wide else ""
        if self._options.blank_ids is None:
            advice += " --blank-ids drop leaves such rows out."
        advice = f" {self._table.odd_shape}" if self._table.odd_shape else advice
        return self._table.error(line, f"the {self._role} id is empty.{advice}")

    def _add_integers(self, column: pl.Series) -> None:
        if not self._table.textual:
            self._dtype = column.dtype
        narrow = column.cast(pl.Int32, strict=False)
        if narrow.has_nulls():
            self._key_type = np.int64
        self._keys += [chunk.to_numpy() for chunk in (column if narrow.has_nulls() else narrow).get_chunks()]

    def _add_text(self, column: pl.Series) -> None:
        if self._dictionary is None:
            self._dictionary = Dictionary()
            integers, self._keys, self._key_type = self._keys, [], np.int32
            for part in integers:
                self._add_text(pl.Series(part))
        self._keys.append(self._dictionary.numbers(column.cast(pl.String)))

    def _distinct_texts(self, texts: pl.Series, keys: Ints, lines: Lines) -> Ids:
        """Clean each text once, however many rows have it, and renumber the rows in place."""
        texts = texts.str.strip_chars()
        lengths = texts.str.len_bytes().to_numpy()
        bad = lengths > limits.LONGEST_ID
        if not self._may_be_blank:
            bad |= lengths == 0
        if bad.any():
            row = int(bad[keys].argmax())
            problem = f"the {self._role} id is longer than the limit of {limits.LONGEST_ID:,} bytes."
            line = self._line(lines, row)
            raise self._table.error(line, problem) if lengths[keys[row]] else self._empty(line)
        texts = unescape_formulas(texts) if self._table.escaped else texts
        if self._may_be_blank:
            blanks = names.GUESTS if self._role in ("user", "visitor") else names.NO_ID
            texts = texts.set(texts.str.to_lowercase().is_in(list(blanks)), None)
        if self._table.textual:
            # pandas writes whole numbers as 7.0 once their column has a blank.
            numbers = plain_integers(texts.str.strip_suffix(".0") if texts.str.ends_with(".0").all() else texts)
            if numbers.null_count() == texts.null_count():
                texts = numbers
            elif self._role in ("user", "item"):
                self._note_odd_ones(texts, plain_integers(texts), keys, lines)
        # By two keys, Polars sorts long texts three times as fast.
        rising, order = texts.to_frame("id").with_row_index().sort("id", "index")[:, ["id", "index"]]
        is_new = rising.ne_missing(rising.shift())  # blanks come first, and none of them is new
        places = np.empty(len(texts), np.int32)
        places[order.to_numpy()] = np.cumsum(is_new.to_numpy()) - 1
        ingest.gather(places, keys, keys)
        distinct = rising.filter(is_new).alias("")
        if distinct.dtype == pl.String and self._role in ("user", "item"):
            self._note_twins(distinct)
        return Ids(distinct)

    def _note_odd_ones(self, texts: pl.Series, numbers: pl.Series, keys: Ints, lines: Lines) -> None:
        """Ids are kept as written, but some spellings suggest that an export has changed them or left them out."""
        others = numbers.is_null() & texts.is_not_null()
        marks = {"a number that a spreadsheet has rounded": texts.str.contains(r"^\d(?:[.,]\d+)?E\+[1-9]\d$")}
        if numbers.count():
            whole = texts.str.strip_suffix(".0").cast(pl.Int64, strict=False).is_in(numbers.drop_nulls().implode())
            marks["apart from the same number without .0"] = texts.str.ends_with(".0") & whole.fill_null(False)
        if numbers.count() >= _MANY_NUMBERS and others.sum() <= _FEW_WORDS:
            marks["though the others are numbers"] = others & ~texts.str.contains(r"\d")
        for why, marked in marks.items():
            if marked.any():
                rows = marked.fill_null(False).to_numpy()[keys]
                row, count = int(rows.argmax()), int(np.count_nonzero(rows))
                where = f"{counted(count, 'row')}, {self._table.first(self._line(lines, row), count)}"
                self._table.notes.append(
                    f"Kept {shown(texts[int(keys[row])])} as the {self._role} id, {why} ({where})."
                )

    def _note_twins(self, distinct: pl.Series) -> None:
        composed = distinct.filter(distinct.str.len_bytes() > distinct.str.len_chars()).str.normalize("NFC")
        if len(twins := composed.filter(~composed.is_first_distinct())):
            looks = f"{counted(len(twins), self._role + ' id')} with a look-alike, such as {shown(twins[0])}"
            self._table.notes.append(f"Kept apart {looks}: the accents are encoded differently.")

    def _filled(self) -> Mask:
        filled = np.ones(self._rows, bool)
        for blanks in self._blanks:
            filled[blanks] = False
        return filled

    def _line(self, lines: Lines, key: int) -> int:
        """Return the line of a key. Blank rows have none."""
        return lines.of(int(np.flatnonzero(self._filled())[key]) if self._blanks else key)

    def finish(self, lines: Lines) -> tuple[Ids, Ints]:
        """Return the distinct ids, and each row's number among them."""
        ids, numbers = self._number_keys(lines)
        if not self._blanks:
            return ids, numbers
        spread = np.full(self._rows, -1, np.int32)
        spread[self._filled()] = numbers
        return ids, spread

    def _number_keys(self, lines: Lines) -> tuple[Ids, Ints]:
        keys = joined(self._keys, self._key_type)
        if self._dictionary is not None:
            texts, self._dictionary = self._dictionary.texts(), None
            return self._distinct_texts(texts, keys, lines), keys
        # Seen as unsigned, a negative id is a large one.
        size = int(keys.view(np.uint32).max(initial=0)) + 1 if keys.dtype == np.int32 else math.inf
        largest_table = max(1 << 16, min(4 * len(keys), 1 << 22), len(keys) // 4)
        if size <= largest_table:
            used = count_keys(Keyed.flat(keys, int(size))) > 0
            ingest.gather(np.cumsum(used, dtype=np.int32) - np.int32(1), keys, keys)
            return Ids(pl.Series(np.flatnonzero(used)).cast(self._dtype)), keys
        column = pl.Series(keys.view(np.uint64) if self._dtype == pl.UInt64 and keys.itemsize == 8 else keys)
        ids = Ids(column.unique().sort())
        numbered = keys if keys.dtype == np.int32 else np.empty(len(keys), np.int32)
        for start, stop in pool.blocks(len(keys), _SLICE):
            numbered[start:stop] = ids.find_all(column[start:stop])
        return Ids(ids.values.cast(self._dtype)), numbered
