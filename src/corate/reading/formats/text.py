"""Text files as blocks of whole UTF-8 lines, parsed side by side."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from io import TextIOWrapper
from typing import IO, Any

import numpy as np
import polars as pl

from corate import limits
from corate.errors import CorateError
from corate.kernels import pool
from corate.kernels.logs import ingest
from corate.progress import task
from corate.reading.formats.streams import Stream
from corate.reading.table import RowBatch

BLOCK_BYTES = 4 << 20
_HEAD = 1 << 16
_MOST_BLOCKS = 8  # at a time
_TELLING_VALUES = 200  # a later one in another encoding is then an error, not a reason to misread the rest
_VALUE = re.compile(rb'[^,;:"\t\r\n]+')
_SHOWN_FROM = 256 << 20  # bytes that take long enough to show progress
_NAMES = {"utf-8-sig": "UTF-8", "cp1252": "Windows-1252", "gb18030": "GBK", "iso8859-1": "Latin-1"}

# A block's number of lines, and its columns if each line gave one row.
Parsed = tuple[int, list[pl.Series] | None]


def _detect(data: bytes, name: str) -> str:
    import chardet

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    if found is None:
        raise CorateError(f"{name} is not text in a common encoding. If it is text, give --encoding.")
    return codecs.lookup(found).name


def _telling_values(text: bytes) -> bytes:
    lines = [line for line in text.splitlines() if not line.isascii()][: 10 * _TELLING_VALUES]
    values = dict.fromkeys(value for line in lines for value in _VALUE.findall(line) if not value.isascii())
    return b"\n".join(list(values)[:_TELLING_VALUES])


def occurrences(block: bytes, character: str) -> int:
    """Count a byte several times as fast as `bytes.count`, and without holding the GIL."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


class Text:
    """A text file. Its encoding is detected from its first distinct values that are not ASCII."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        self.stream, self.encoding = stream, encoding
        head = stream.head(_HEAD)
        if encoding is None and 0 in head:  # UTF-16 must be known before lines can be found
            self.encoding = _detect(head, stream.name)
        # Bytes are cut at line feeds as they come, unless line ends are spelled another way. Latin-1 changes no byte.
        self._wrapped_as = None if b"\n" in head or b"\r" not in head else "latin-1"
        if self.encoding and "\n".encode(self.encoding) != b"\n":
            self._wrapped_as = self.encoding

    @property
    def encoding_name(self) -> str:
        return _NAMES.get(self.encoding or "", (self.encoding or "utf-8").upper())

    def _lines(self, file: IO[Any], size: int) -> bytes:
        """Read at least `size` characters, up to a line end, as UTF-8."""
        start, rest = file.read(size), file.readline(limits.LONGEST_ROW)
        if len(rest) == limits.LONGEST_ROW:
            most = limits.size_text(limits.LONGEST_ROW)
            raise CorateError(f"{self.stream.name} has a line longer than the limit of {most}.")
        if self._wrapped_as and self._wrapped_as == self.encoding:
            return bytes((start + rest).encode())
        block: bytes = (start + rest).encode("latin-1") if self._wrapped_as else start + rest
        if self.encoding is None and not block.isascii():
            start_of_file = self.stream.head(BLOCK_BYTES).rpartition(b"\n")[0]  # a short block may have one accent
            self.encoding = _detect(_telling_values(block + b"\n" + start_of_file), self.stream.name)
        return block if self.encoding is None else block.decode(self.encoding).encode()

    def blocks(self, quoted: bool = False, size: int | None = None) -> Iterator[bytes]:
        """Yield whole lines that end in LF or CRLF. With `quoted`, a block does not end between quotes."""
        with self.stream.open() as raw:
            file: IO[Any] = TextIOWrapper(raw, self._wrapped_as) if self._wrapped_as else raw
            try:
                while block := self._lines(file, size or BLOCK_BYTES):
                    if quoted and b'"' in block and occurrences(block, '"') % 2:
                        block += self._until_quote_closes(file)
                    if b"\r" in block and ingest.has_lone_return(block):
                        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                    if self.encoding and b"\xef" in block:  # joined files have a byte-order mark at each joint
                        block = block.replace(codecs.BOM_UTF8, b"")
                    yield block if block.endswith(b"\n") else block + b"\n"
            except UnicodeError as error:
                problem = f"is not all {self.encoding_name} text"
                if isinstance(error, UnicodeDecodeError):
                    problem += f": see {repr(error.object[max(error.start - 20, 0) : error.end + 20])[1:]}"
                raise CorateError(f"{self.stream.name} {problem}. Correct it, or give --encoding.") from None

    def _until_quote_closes(self, file: IO[Any]) -> bytes:
        more = bytearray()
        while len(more) < limits.LONGEST_ROW and (line := self._lines(file, 0)):
            more += line
            if line.count(b'"') % 2:
                break
        return bytes(more)

    def parse(
        self,
        blocks: Iterable[bytes],
        line: int,
        quickly: Callable[[bytes], Parsed],
        slowly: Callable[[bytes, int], RowBatch],
    ) -> Iterator[RowBatch]:
        """Parse blocks side by side, from `line` on. One that `quickly` gives up on goes to `slowly`, with its line."""
        label = f"Reading {self.stream.name}" if self.stream.size > _SHOWN_FROM else ""
        at_once = min(2 * pool.threads(), _MOST_BLOCKS)  # each mostly waits for Polars' own threads
        with task(label, self.stream.size) as advance:
            for block, count, columns in pool.stream(lambda one: (one, *quickly(one)), zip(blocks), at_once):
                yield slowly(block, line) if columns is None else RowBatch(columns, line)
                line += count
                advance(len(block))
