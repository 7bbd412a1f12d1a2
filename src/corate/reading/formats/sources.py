"""Find the table in a source. A file's format is told by its first bytes, not by its name."""

import os
import re
import sys
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import polars as pl

from corate import limits
from corate.data.ids import plain_integers
from corate.errors import CorateError, require, unknown
from corate.forks import require_polars
from corate.reading.formats import movielens
from corate.reading.formats.database import from_database
from corate.reading.formats.delimited import Delimited
from corate.reading.formats.frames import Frame, from_json, from_object, reading
from corate.reading.formats.parts import Parts
from corate.reading.formats.streams import Stream
from corate.reading.options import Options
from corate.reading.table import Table, first_line
from corate.wording import shown

_URL = re.compile(r"[A-Za-z][\w+]+://")
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[{\]])')
_MODEL = re.compile(rb'.{8}\{"__metadata__":\{"corate":', re.DOTALL)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_DATA = re.compile(r"(^|/)([._]|(readme|licen[cs]e)[^/]*$)|\.(md|pdf|html|png|jpg|crc|corate)$", re.IGNORECASE)
_ITEM_FILES = ("movies", "items", "products")


class Found(NamedTuple):
    table: Table
    items: Stream | None = None  # the items file that came with it


def locate(source: Any, options: Options, for_items: bool = False) -> Found:
    """Open any source. In a folder or an archive, take the ratings or, with `for_items`, the items file."""
    require_polars("Reading a table")
    if isinstance(source, str) and _URL.match(source):
        if source.lower().startswith(("http", "ftp", "s3", "gs:", "hdfs", "file")):
            raise CorateError("Only database URLs are read. Download the file, and give its path.")
        return Found(from_database(source, options.query))
    if isinstance(source, str | os.PathLike) and os.fspath(source) != "-":
        if not os.fspath(source):
            raise CorateError("The name of the file is empty.")
        path = Path(os.path.expanduser(source))
        if str(source) in movielens.NAMES and not path.exists():
            path = movielens.fetch(str(source))
        if os.path.isdir(path):
            return _choose(str(path), _files_in(path), options, for_items)
        if str(source).startswith("ml-") and not path.suffix and not os.path.exists(path):
            raise unknown("file or MovieLens name", str(source), movielens.NAMES)
        source = Stream.of_path(path)
    elif isinstance(source, str | os.PathLike):
        if sys.stdin is None or sys.stdin.isatty():
            raise CorateError("Nothing is piped to standard input.")
        source = Stream.of_file(getattr(sys.stdin, "buffer", sys.stdin), "standard input")
    elif isinstance(source, bytes):
        source = Stream.of_bytes(source, "the data")
    elif callable(getattr(source, "read", None)):
        source = Stream.of_file(source, str(getattr(source, "name", "the data")))
    return _open(source, options, for_items) if isinstance(source, Stream) else Found(from_object(source))


def _open(stream: Stream, options: Options, for_items: bool, depth: int = 0) -> Found:
    head = stream.head(4096)
    if _MODEL.match(head):
        raise CorateError(f"{stream.name} is a saved model, not a table. Open it with corate.load.")
    if head.startswith(b"SQLite format 3\0") and stream.path:
        return Found(from_database(stream.path, options.query))
    if options.query:
        raise CorateError(f"--query needs a database URL or a SQLite file, and {stream.name} is neither.")
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        members = stream.members()
        if _WORKBOOK_PARTS & members.keys():
            limits.ensure_memory(
                4 * sum(each.size for each in members.values()), f"Reading {stream.name}", "Save it as CSV."
            )
            return Found(_from_workbook(stream, options))
        if depth:
            raise CorateError(f"{stream.name} is an archive inside another. Unpack it first.")
        return _choose(stream.name, members, options, for_items)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return Found(_from_workbook(stream, options))
    if options.sheet:
        raise CorateError(f"--sheet needs an Excel file, and {stream.name} is not one.")
    if head.startswith(b"%%MatrixMarket"):
        raise CorateError(f"{stream.name} is a Matrix Market file. Load it with scipy.io.mmread, and read the matrix.")
    if head.startswith(b"PAR1") and not head[4:5].isalnum():
        return Found(_from_parquet(stream.name, [stream]))
    if head.startswith(b"ARROW1\0"):
        with reading(stream.name):
            return Found(Frame.of(pl.read_ipc(stream.whole()), stream.name, "Arrow"))
    unmarked = head.translate(None, b"\0\xef\xbb\xbf\xff\xfe")  # as ASCII, with no byte-order mark
    if stream.name.lower().endswith((".json", ".jsonl")) or _JSON.match(unmarked):
        return Found(from_json(stream, options.encoding))
    return Found(Delimited(stream, options, lenient=for_items))


def _files_in(folder: Path) -> dict[str, Stream]:
    """Return a folder's files, and those of its key=value partitions."""
    files = {}
    for parent, folders, found in os.walk(folder):
        folders[:] = [name for name in folders if "=" in name]
        for path in (Path(parent, name) for name in found):
            if os.path.isfile(path):
                files[path.relative_to(folder).as_posix()] = Stream.of_path(path)
    return files


def _pick(paths: Iterable[str], for_items: bool) -> tuple[list[str], str | None]:
    """Return the files that hold the table, and the items file that goes with them."""
    names = {path: PurePosixPath(path).name.lower() for path in sorted(paths) if not _NOT_DATA.search(path)}

    def called(*wanted: str) -> list[str]:
        exact = [path for path, name in names.items() if name in wanted]
        return exact or [path for path, name in names.items() if name.partition(".")[0] in wanted]

    ratings = called(*movielens.COMPANIONS) or called("ratings")
    items = called(*movielens.COMPANIONS.values()) or called(*_ITEM_FILES)
    others = [path for path in names if path not in items]
    chosen = (items or others) if for_items else (ratings or others or items)
    return chosen, items[0] if len(items) == 1 and items != chosen else None


def files_read(folder: Path) -> list[Path]:
    """Return the files that reading a folder would take."""
    chosen, companion = _pick(_files_in(folder), for_items=False)
    return [folder / path for path in (*chosen, companion) if path]


def _choose(name: str, files: dict[str, Stream], options: Options, for_items: bool) -> Found:
    chosen, companion = _pick(files, for_items)
    parts, items = [files[path] for path in chosen], files[companion] if companion else None
    undecided = f"Cannot tell which file of {name} to read."
    if not parts:
        raise CorateError(f"{undecided} It holds none.")
    if len(parts) > 1 and all(part.head(4) == b"PAR1" for part in parts):
        return Found(_from_parquet(name, parts), items)
    if len(parts) == 1:
        table = _open(parts[0], options, for_items, depth=1).table
    else:
        try:
            table = _of_parts(name, parts, options, for_items)
        except CorateError as error:
            held = ", ".join(chosen[:10]) + (", ..." if len(chosen) > 10 else "")
            raise CorateError(f"{undecided} It holds {held}; name one. They are not one table: {error}") from None
    if "=" in (folder := PurePosixPath(chosen[0]).parent.name):
        table.notes.append(f"Took no column from folder names such as {shown(folder)}; that needs Parquet parts.")
    return Found(table, items)


def _of_parts(name: str, files: list[Stream], options: Options, for_items: bool) -> Table:
    """Return files that have one header, as daily exports do, as one table."""
    parts: list[Table] = []
    for file in files:
        if file.size:
            parts.append(part := _open(file, options, for_items, depth=1).table)
            if part.header is None:
                raise CorateError(f"{part.name} has no header.")
            if part.header != parts[0].header or len(part.sample) != len(parts[0].sample):
                raise CorateError(f"{part.name} has other columns than {parts[0].name}.")
    if not parts:
        raise CorateError("all are empty.")
    return Parts(name, parts)


def partition_types(paths: list[Path]) -> dict[str, Any]:
    """Type the keys of key=value folders as a text file's columns are, so that 007 is not 7."""
    values: dict[str, set[str]] = {}
    for path in paths:
        for folder in takewhile(lambda part: "=" in part, reversed(path.parent.parts)):
            key, _, value = folder.partition("=")
            values.setdefault(key, set()).add(value)
    texts = {
        key: pl.Series(list(found - {"__HIVE_DEFAULT_PARTITION__"}), dtype=pl.String) for key, found in values.items()
    }
    return {key: pl.String if plain_integers(each).has_nulls() else pl.Int64 for key, each in reversed(texts.items())}


def _from_parquet(name: str, parts: list[Stream]) -> Table:
    sources: Any = [part.seekable() for part in parts]
    partitioned = len(parts) > 1 and all(isinstance(each, Path) and "=" in each.parent.name for each in sources)
    with reading(name):
        frame = pl.scan_parquet(
            sources,
            glob=False,
            hive_partitioning=partitioned,
            hive_schema=partition_types(sources) if partitioned else None,
        )
    return Frame.of(frame, name, "Parquet" if len(parts) == 1 else f"Parquet, {len(parts)} parts")


def _from_workbook(stream: Stream, options: Options) -> Table:
    """Read a sheet as the text that its cells show, so that it is understood exactly as a CSV file is."""
    fastexcel = require("fastexcel", "excel")
    try:
        book = fastexcel.read_excel(stream.whole())
        if options.sheet and options.sheet not in book.sheet_names:
            raise unknown("sheet", options.sheet, book.sheet_names)
        sheets = [options.sheet] if options.sheet else book.sheet_names
        cells, sheet = pl.DataFrame(), ""
        for name in sheets:  # the first visible one with a table, passing over a cover sheet
            loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if loaded.visible != "visible" and not options.sheet:
                continue
            found = loaded.to_polars()
            if found.width > cells.width:
                cells, sheet = found, name
            if cells.width > 1:
                break
    except (CorateError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a damaged workbook can make the parser panic
        raise CorateError(f"Cannot read {stream.name} as a workbook: {first_line(error)}") from error
    if cells.is_empty():
        raise CorateError(f"{stream.name} is empty.")
    text = Stream.of_bytes(cells.write_csv(include_header=False).encode(), stream.name)
    written = Options(options.columns, header=options.header, separator=",", encoding="utf-8")
    table = Delimited(text, written, origin=f"Excel, sheet {shown(sheet)}")
    if len(sheets) > 1:
        table.notes.append(f"Read only the sheet {shown(sheet)} of {len(sheets)}; --sheet names another.")
    return table
