"""Text files as blocks of whole UTF-8 lines, parsed side by side."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from io import TextIOWrapper
from typing import IO, Any, TypeVar

import numpy as np

from corate import limits
from corate.data.streams import Stream
from corate.errors import CorateError
from corate.kernels import pool
from corate.progress import task

BLOCK_BYTES = 4 << 20
_HEAD = 1 << 16
_SHOWN_FROM = 256 << 20  # bytes that take long enough to show progress
_NAMES = {"cp1252": "Windows-1252", "gb18030": "GBK", "iso8859-1": "Latin-1"}

Parsed = TypeVar("Parsed")


def _is_utf8(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(data.decode())
    return False


def _with_line_feeds(block: bytes) -> bytes:
    codes = np.frombuffer(block, np.uint8)
    if ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any():
        return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block.replace(b"\r", b"")  # one byte is five times as quick to replace as two


class Text:
    """A text file. It is taken as UTF-8 until its bytes say otherwise."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        self.stream, self.encoding = stream, encoding
        head = stream.head(_HEAD)
        wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 4 * head.count(0) > len(head)
        if encoding is None and wide:
            self.encoding = self._detect(head, ["utf_16", "utf_16_le", "utf_16_be", "utf_32"])
        # Bytes are cut at line feeds as they come, unless line ends are spelled another way. Latin-1 changes no byte.
        self._wrapped_as = None if b"\n" in head or b"\r" not in head else "latin-1"
        if self.encoding and "\n".encode(self.encoding) != b"\n":
            self._wrapped_as = self.encoding

    def _detect(self, data: bytes, candidates: list[str]) -> str:
        from charset_normalizer import from_bytes

        found = from_bytes(data, cp_isolation=candidates, threshold=1.0, preemptive_behaviour=False).best()
        if found is None:
            raise CorateError(f"{self.stream.name} is not text in a common encoding. If it is text, give --encoding.")
        return codecs.lookup(found.encoding).name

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
            self.encoding = "utf-8" if _is_utf8(block) else self._narrow_encoding(block)
        return block if self.encoding is None else block.decode(self.encoding).encode()

    def _narrow_encoding(self, block: bytes) -> str:
        """Judge by the words with bytes beyond ASCII, which the rest would drown."""
        words = [word for word in re.split(rb"[\x00-\x2f]+", block) if not word.isascii()][:5000]
        if 2 * sum(map(_is_utf8, words)) > len(words):
            return "utf-8"  # with damage, which decoding reports
        # Léon is also valid GBK, but Chinese has such bytes in runs, and accents mostly stand alone.
        runs = re.findall(rb"[\x80-\xff]+", b" ".join(words))
        chinese = 2 * sum(len(run) > 1 for run in runs) >= len(runs)
        return self._detect(b" ".join(words), ["cp1252", "gb18030"] if chinese else ["cp1252"])

    def blocks(self, quoted: bool = False, size: int | None = None) -> Iterator[bytes]:
        """Yield whole lines that end in line feeds. With `quoted`, a block does not end between quotes."""
        with self.stream.open() as raw:
            file: IO[Any] = TextIOWrapper(raw, self._wrapped_as) if self._wrapped_as else raw
            try:
                while block := self._lines(file, size or BLOCK_BYTES):
                    if quoted and b'"' in block and block.count(b'"') % 2:
                        block += self._until_quote_closes(file)
                    if b"\r" in block:
                        block = _with_line_feeds(block)
                    if b"\xef" in block:  # joining files leaves a byte-order mark at each joint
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

    def parse(self, work: Iterator[tuple[int, Callable[[], Parsed]]]) -> Iterator[Parsed]:
        """Run each block's work in order, a few blocks ahead of the caller. Each comes with its size in bytes."""
        workers = min(pool.threads(), 8)
        label = f"Reading {self.stream.name}" if self.stream.size > _SHOWN_FROM else ""
        ahead: deque[Future[Parsed]] = deque()
        with ThreadPoolExecutor(workers) as executor, task(label, self.stream.size) as advance:
            for size, job in work:
                ahead.append(executor.submit(job))
                if len(ahead) > workers:
                    yield ahead.popleft().result()
                advance(size)
            while ahead:
                yield ahead.popleft().result()
