"""A description and named arrays in one safetensors file: versioned, checksummed and memory-mapped."""

import json
import math
import mmap
import os
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from corate.errors import CorateError
from corate.files import Location, Readers, atomic
from corate.kernels import pool

FORMAT = 3
SUFFIX = ".corate"

_DTYPES = {"BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4"}
_DTYPES |= {"U64": "<u8", "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_MARK = b'{"__metadata__":{"corate":'
_HASHED_BYTES = 1 << 24

Arrays = dict[str, np.ndarray]


def is_model_file(source: object) -> bool:
    """Whether a source is meant as a model file, by its name or its first bytes."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = os.path.expanduser(source)
    if path.endswith(SUFFIX):
        return True
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # a pipe can be read only once
        return False
    with open(path, "rb") as file:
        return file.read(8 + len(_MARK))[8:] == _MARK


def _checked(path: Location) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise CorateError(f"A model file is named by a path, not {path!r}.")
    return Path(path).expanduser()


def _checksum(description: Any, arrays: Arrays) -> str:
    digest = xxh3_64(json.dumps(description).encode())
    pieces: list[np.ndarray] = []
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        content = array.reshape(-1).view(np.uint8)
        pieces += [content[start:stop] for start, stop in pool.blocks(len(content), _HASHED_BYTES)]
    digest.update(b"".join(pool.run(lambda at, _: xxh3_64_digest(pieces[at].data), pool.blocks(len(pieces), 1))))
    return digest.hexdigest()


def write(path: Location, description: Any, arrays: Arrays, readers: Readers | None = None) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    label = {"format": FORMAT, "checksum": _checksum(description, arrays), "content": description}
    with atomic(_checked(path), readers) as draft:
        try:
            save_file(arrays, draft, metadata={"corate": json.dumps(label)})
        except SafetensorError as error:
            raise CorateError(f"Cannot write {path}: {error}") from error


def damaged(path: Location) -> CorateError:
    return CorateError(f"{path} is damaged or cut short. Copy it again, or fit a new model.")


def _content(file: BinaryIO) -> memoryview:
    """Map a file copy-on-write: processes share its pages, and kernels see plain arrays."""
    if sys.platform == "win32":  # where a mapped file can be neither replaced nor deleted
        file.seek(0)
        return np.fromfile(file, np.uint8).data
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def read(path: Location) -> tuple[int, Any, Arrays]:
    """Return a file's format, description and arrays."""
    try:
        with _checked(path).open("rb") as file:
            if file.read(8 + len(_MARK))[8:] != _MARK:
                raise CorateError(f"{path} is not a corate model file, or its start is damaged.")
            mapped = _content(file)
    except OSError as error:
        raise CorateError(f"Cannot open {path}: {error.strerror}.") from error
    try:
        body = 8 + int.from_bytes(mapped[:8], "little")
        header = json.loads(bytes(mapped[8 : min(body, 100_000_000)]))
        label = json.loads(header.pop("__metadata__")["corate"])
        if label["format"] > FORMAT:
            raise CorateError(f"{path} is in format {label['format']}, from a newer corate. Upgrade to open it.")
        arrays = {}
        for name, entry in header.items():
            (start, stop), shape = entry["data_offsets"], entry["shape"]
            arrays[name] = np.frombuffer(mapped, _DTYPES[entry["dtype"]], math.prod(shape), body + start).reshape(shape)
            if arrays[name].nbytes != stop - start:
                raise damaged(path)
        whole = label["format"] >= 1 and body + sum(array.nbytes for array in arrays.values()) == len(mapped)
        if not whole or label["checksum"] != _checksum(label["content"], arrays):
            raise damaged(path)
    except (ValueError, KeyError, TypeError, OverflowError, AttributeError) as error:
        raise damaged(path) from error
    return label["format"], label["content"], arrays
