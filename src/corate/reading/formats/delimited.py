"""Delimited text. Polars parses each block; the csv module takes the few that Polars cannot place line by line."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from corate import limits
from corate.errors import CorateError
from corate.kernels.logs.ingest import survey
from corate.reading.formats.streams import Stream
from corate.reading.formats.text import Parsed, Text
from corate.reading.infer.header import HEADER_WITHIN, find_start, names_columns, odd_shape
from corate.reading.options import SEPARATORS, Options
from corate.reading.table import SAMPLE_ROWS, RowBatch, Table
from corate.wording import counted, shown

_HEAD = 1 << 17
_CONTROLS = bytes([*range(9), *range(14, 27)])
_UNIT_SEPARATOR = "\x1f"  # stands in for "::", since parsers take one character

Record = tuple[int, list[str]]


class Delimited(Table):
    escaped = True

    def __init__(self, stream: Stream, options: Options, origin: str | None = None, lenient: bool = False) -> None:
        """`origin` names the spreadsheet that this text was written from. If `lenient`, broken rows are kept."""
        super().__init__(stream.name)
        self._text, self._origin = Text(stream, options.encoding), origin
        self._lenient = lenient
        self._broken: set[int] = set()
        self.unit = "row" if origin else "line"
        head = self._head()
        self._double_colon, self._quoted = False, True
        self._choose_dialect(head, options)
        records = self._first_records(head)
        if not records:
            raise CorateError(f"{self.name} is empty.")
        given = [name for name in options.columns.values() if not name.isdecimal() and name.lower() != "none"]
        start, named = find_start([cells for _, cells in records], given, options.header)
        if start:
            where = self.first(records[0][0], start)
            self.notes.append(f"Skipped {counted(start, self.unit)} above the table ({where}).")
        rows = [cells for _, cells in records[start + named :]]
        # The usual width, so that a row with a field too many is an error and not a new column.
        usual = Counter(map(len, rows)).most_common(1)[0][0] if rows and not named else 0
        self._width = max(len(records[start][1]), usual)
        if self._width > limits.MOST_COLUMNS:
            raise CorateError(f"{self.name} has {self._width:,} columns; the limit is {limits.MOST_COLUMNS:,}.")
        self.header_line, self.header = records[start] if named else (0, None)
        self.odd_shape = odd_shape([cells for _, cells in records[:start]], self.header, rows)
        first_line = records[start][0]
        self._lines_above = first_line - 1 + (self._lines_in_header(head, first_line) if named else 0)
        self.sample = self._columns(rows, range(self._width))
        self.expected_rows = stream.size * (head.count("\n") + 1) // (len(head) + 1)

    @property
    def separator(self) -> str:
        return "::" if self._double_colon else self._separator

    @property
    def form(self) -> str:
        word = next((word for word, each in SEPARATORS.items() if each == self.separator), repr(self.separator))
        return self._origin or f"{word}-separated {self._text.encoding_name}"

    def _head(self) -> str:
        """Return the first lines: enough to hold some rows, however wide."""
        blocks = []
        for block in self._text.blocks(quoted=True, size=_HEAD):
            blocks.append(block)
            if sum(each.count(b"\n") for each in blocks) >= 50 and block.strip():
                break
        head = b"".join(blocks)
        if len(head) - len(head.translate(None, _CONTROLS)) > 2 + len(head) // 50:
            raise CorateError(f"{self.name} is not a table: it holds binary data of a kind that corate does not read.")
        return head.replace(b"\r", b"").decode()

    def _choose_dialect(self, head: str, options: Options) -> None:
        """Take the separator that yields known column names, else the one that splits the most rows alike."""
        lines = "\n".join([line for line in head.split("\n") if line.strip()][:100])[: 4 * _HEAD]

        def fit(separator: str) -> tuple[int, ...]:
            rows = [[cell.strip() for cell in row] for row in self._reader(lines, separator)]
            split = [row for row in rows if len(row) > 1]
            if not split or 2 * len(split) < len(rows):
                return (0, 0, separator == ",")
            width, alike = Counter(map(len, split)).most_common(1)[0]
            headers = [row for row in split[:HEADER_WITHIN] if abs(len(row) - width) <= 1 and names_columns(row)]
            if separator == " ":  # spaces also come inside fields, and beside other separators
                return (any(set(",;|\t").isdisjoint("".join(row)) for row in headers), 1)
            return (bool(headers), 2, len(split), alike, separator != "|" or width > 2)  # pipes also join genres

        present = [each for each in SEPARATORS.values() if each in lines or each == ","]
        separator = options.separator or max(present, key=fit)
        self._double_colon = separator == "::"
        self._separator = _UNIT_SEPARATOR if self._double_colon else separator
        self._quoted = not self._double_colon
        if separator in ("\t", "|"):  # such files are often written with no quoting at all
            try:
                list(self._reader(head, separator, strict=True))
            except csv.Error:
                self._quoted = False

    def _reader(self, text: str | Iterable[str], separator: str, strict: bool = False) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LONGEST_ROW))
        lines = StringIO(text) if isinstance(text, str) else text
        if separator in ("::", _UNIT_SEPARATOR):
            lines, separator = (line.replace("::", _UNIT_SEPARATOR) for line in lines), _UNIT_SEPARATOR
        quoting: Any = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)

    def _records(self, text: str, first_line: int) -> Iterator[Record]:
        """Yield each row's line and trimmed cells."""
        lines, start = StringIO(text).readlines(), 0
        while start < len(lines):
            remaining = map(lines.__getitem__, range(start, len(lines)))
            reader = self._reader(remaining, self._separator)
            done = start
            for cells in reader:
                end = start + reader.line_num
                runs_on = end > done + 1 or (cells and cells[-1].endswith("\n"))
                if runs_on and not self._closes("".join(lines[done:end])):
                    break
                yield first_line + done, [cell.strip() for cell in cells]
                done = end
            else:
                return
            if not self._lenient:
                raise self.error(first_line + done, f"a quote is opened and not closed: {shown(lines[done].rstrip())}.")
            self._broken.add(first_line + done)
            yield first_line + done, [cell.strip() for cell in lines[done].replace('"', "").split(self.separator)]
            start = done + 1

    def _closes(self, record: str) -> bool:
        with suppress(csv.Error):
            return bool(list(self._reader(record, self._separator, strict=True)))
        return False

    @property
    def findings(self) -> list[str]:
        if not self._broken:
            return super().findings
        where = self.first(min(self._broken), len(self._broken))
        broken = f"{counted(len(self._broken), 'row')} with a quote left open or too many fields ({where})"
        return [*super().findings, f"Kept {broken}; some cells may be out of place."]

    def _first_records(self, head: str) -> list[Record]:
        records = (record for record in self._records(head, 1) if any(record[1]))
        return list(islice(records, SAMPLE_ROWS))

    def _lines_in_header(self, head: str, line: int) -> int:
        reader = self._reader(head.split("\n", line - 1)[-1], self._separator)
        next(reader)
        return int(reader.line_num)

    @staticmethod
    def _columns(rows: list[list[str]], wanted: Any) -> list[pl.Series]:
        def cells(at: int) -> list[str | None]:
            return [row[at] if at < len(row) and row[at] else None for row in rows]

        return [pl.Series(cells(at), dtype=pl.String) for at in wanted]

    def whole_lines(self) -> pl.Series:
        """Return each line that is not empty as one value, without the quotes that a CSV writer puts around it."""
        lines = pl.Series(b"".join(self._text.blocks()).decode().split("\n")).str.strip_chars()
        unquoted = lines.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"').fill_null(lines)
        return unquoted.filter(unquoted != "")

    def _read(self, wanted: list[int], types: dict[int, pl.DataType]) -> Iterator[RowBatch]:
        quickly, slowly = partial(self._parse, wanted, types), partial(self._parse_slowly, wanted)
        return self._text.parse(self._body(), 1 + self._lines_above, quickly, slowly)

    def _body(self) -> Iterator[bytes]:
        above = self._lines_above
        for block in self._text.blocks(self._quoted):
            if above:
                *skipped, block = block.split(b"\n", above)
                above -= len(skipped)
            if block:
                yield block.replace(b"::", _UNIT_SEPARATOR.encode()) if self._double_colon else block

    def _parse(self, wanted: list[int], types: dict[int, pl.DataType], block: bytes) -> Parsed:
        count, padded, respelled = survey(block, ord(self._separator))
        if padded:
            types = {}
        elif respelled:  # an id such as 007 must stay text
            types = {at: dtype for at, dtype in types.items() if not dtype.is_signed_integer()}
        has_quotes = b'"' in block
        # Polars does not see a quote after a space, nor a run of spaces as one separator.
        if padded and (self._separator == " " or b' "' in block):
            return count, None
        frame = self._frame_of(block, types, has_quotes)
        if frame is None and types:
            frame = self._frame_of(block, {}, has_quotes)
        if frame is None or len(frame) != count:
            return count, None
        frame = frame[:, wanted]
        if padded or has_quotes:  # only then can an empty cell be anything but null
            texts = pl.col(pl.String).str.strip_chars() if padded else pl.col(pl.String)
            frame = frame.with_columns(pl.when(texts != "").then(texts))
        return count, frame.get_columns()

    def _frame_of(self, block: bytes, types: dict[int, pl.DataType], has_quotes: bool) -> pl.DataFrame | None:
        schema = {str(at): types.get(at, pl.String) for at in range(self._width)}
        quote = '"' if self._quoted and has_quotes else None
        try:
            return pl.read_csv(block, has_header=False, separator=self._separator, quote_char=quote, schema=schema)
        except (pl.exceptions.PolarsError, OSError):
            return None

    def _mended(self, cells: list[str]) -> list[str]:
        """Join surplus fields in the column with the longest texts, which is the likeliest to hold a separator."""
        lengths = [
            len("".join(column.drop_nulls().head(100))) if column.str.contains("[ ,]").any() else 0
            for column in self.sample
        ]
        at = max(range(self._width), key=lambda at: (lengths[at], at))
        end = at + 1 + len(cells) - self._width
        return [*cells[:at], f"{self.separator} ".join(cells[at:end]), *cells[end:]]

    def _parse_slowly(self, wanted: list[int], block: bytes, line: int) -> RowBatch:
        lines, rows = [], []
        for number, cells in self._records(block.replace(b"\r", b"").decode(), line):
            if any(cells[self._width :]) and self._lenient:
                self._broken.add(number)
                cells = self._mended(cells)
            elif any(cells[self._width :]):
                problem = f"it has {len(cells)} fields, where the table has {self._width}"
                extra = f": {shown(cells[-1] or cells)} is one too many. Quote any field that holds the separator."
                raise self.error(number, f"{problem}. {self.odd_shape}" if self.odd_shape else problem + extra)
            lines.append(number)
            rows.append(cells)
        return RowBatch(self._columns(rows, wanted), np.array(lines, np.int64))
