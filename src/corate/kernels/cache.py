"""Compiled kernels on disk, one file for each kernel and signature.

A file is named by the content of every source that its code can come from, and never by a path or a time. So an
upgrade cannot run stale code, and environments with equal kernels share theirs. Numba's own cache looks only at
a kernel's own file and fails on a damaged index, and its public hook can change only the folder.
"""

import inspect
import os
import pickle
import platform
import re
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize
from platformdirs import user_cache_path
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

UNUSED_DAYS = 30

_KERNELS = Path(__file__).parent
_SUFFIX = ".nbc"
_CHECKSUM_BYTES = 16
_IMPORTS = re.compile(r"^ *from corate\.kernels([.\w]*) import (\([^)]*\)|.*)", re.MULTILINE)


def folder() -> Path:
    """Return `corate` in NUMBA_CACHE_DIR if that is set, and else a folder in the user's cache."""
    chosen = numba.config.CACHE_DIR
    return Path(chosen, "corate") if chosen else user_cache_path("corate", appauthor=False) / "kernels"


def is_writable() -> bool:
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        _write(probe := folder() / f"probe-{secrets.token_hex(6)}{_SUFFIX}", b"?")
        probe.unlink()
        return True
    return False


def prune() -> None:
    """Delete the files that no run has used lately, such as those of an older corate."""
    for path in folder().glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > UNUSED_DAYS * 86_400:
                path.unlink()


def _write(path: Path, content: bytes) -> None:
    draft = path.with_stem(f"draft-{secrets.token_hex(6)}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """Return the hash of a file, and the files in this package that it imports."""
    text = path.read_text(encoding="utf-8")
    imported = []
    for dotted, names in _IMPORTS.findall(text):
        origin = _KERNELS.joinpath(*dotted.split("."))
        if origin.is_dir():
            imported += [origin / f"{name}.py" for name in re.findall(r"\w+", names)]
        else:
            imported.append(origin.with_suffix(".py"))
    return xxh3_128_hexdigest(text.encode()), [each for each in imported if each.is_file()]


def sources(path: Path) -> set[Path]:
    """Return a file and each file in this package that it imports, however indirectly."""
    found, waiting = set(), [path]
    while waiting:
        if (source := waiting.pop()) not in found:
            found.add(source)
            waiting += _read(source)[1]
    return found


@cache
def _digest(path: Path) -> list[tuple[str, str]]:
    return sorted((source.name, _read(source)[0]) for source in sources(path))


def _described(kind: Any) -> Any:
    """Describe an argument's type. Numba's name for a named tuple leaves out its module and its fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class.__module__, str(kind), kind.fields, [_described(each) for each in kind]
    return [_described(each) for each in kind] if isinstance(kind, numba.types.BaseTuple) else str(kind)


class KernelCache:
    """Stands in for the cache of a Numba dispatcher. A file that is missing or damaged is a miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        # Read now: a long-running process must not file its code under the sources of a later upgrade.
        self._digest = _digest(Path(inspect.getfile(function)))

    @property
    def cache_path(self) -> str:
        return str(folder())

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = sys.version_info[:2], platform.system(), numba.__version__, llvmlite.__version__, np.__version__
        checks = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        key = repr((self._digest, tools, checks, codegen.magic_tuple(), [_described(each) for each in signature]))
        return folder() / f"{self._name}-{xxh3_128_hexdigest(key.encode())}{_SUFFIX}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != xxh3_128_digest(content):
            return None
        with suppress(OSError):
            os.utime(path)  # which keeps it from being pruned
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # its code holds addresses of this process
            return
        content = serialize.dumps(result._reduce())
        with suppress(OSError):  # the notice that announced the compilation has said so
            folder().mkdir(parents=True, exist_ok=True)
            _write(self._path(signature, result.codegen), xxh3_128_digest(content) + content)
