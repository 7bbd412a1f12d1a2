"""The service's own model files. The newest in a folder is the one to serve."""

import hashlib
import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64

import corate
from corate.files import atomic
from corate.recommender import Recommender
from corate.storage.container import SUFFIX

_ABANDONED_AFTER = 3600  # seconds
_FOLDER = re.compile(r"([0-9a-f]{16})-[0-9a-f]{16}")  # a store's identity and a source's fingerprint
_DRAFT = re.compile(r"\.corate-[0-9a-f]{12}\.\w+|\.tmp\w{6}")  # the second is safetensors' own
_OWN_FILE = re.compile(rf"\d+({re.escape(SUFFIX)}|\.failed)|{_DRAFT.pattern}")


def fingerprint(recommender: Recommender, file: Path | None) -> str:
    """Identify what is served by its content, so that a refit of an older source is never taken for this one's."""
    ratings, data = recommender.ratings, recommender.ratings.feedback
    digest = xxh3_64(repr((corate.__version__, recommender.model, recommender.fitted.seed, data.scale)).encode())
    tables = [ratings.users.values.to_frame("id"), ratings.items.values.to_frame("id"), ratings.catalog]
    for table in tables:
        digest.update(b"" if table is None else table.write_csv().encode())
    if file is None:
        for array in (*data.by_user[:3], data.times):
            digest.update(b"" if array is None else array.data)
        return digest.hexdigest()
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest()


def _lock(folder: Path, alone: bool) -> int:
    """Return a descriptor that holds a folder: shared with other servers, or alone, which fails if any holds it."""
    if sys.platform == "win32":  # it refuses to delete a mapped model anyway
        return os.open(os.devnull, os.O_RDONLY)
    import fcntl

    held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
    except OSError:
        os.close(held)
        raise
    return held


def _remove_unused(folder: Path) -> None:
    held = _lock(folder, alone=True)
    try:
        for path in folder.iterdir():
            if _OWN_FILE.fullmatch(path.name):
                path.unlink()
        folder.rmdir()
    finally:
        os.close(held)


def _abandoned(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _ABANDONED_AFTER


@dataclass(frozen=True)
class Shelf:
    """The models of one source and one store. Each is named by its generation: the refit request that it answers."""

    folder: Path
    source: str  # its fingerprint

    def model(self, generation: int) -> Path:
        return self.folder / f"{generation}{SUFFIX}"

    def _failure(self, generation: int) -> Path:
        return self.folder / f"{generation}.failed"

    def generations(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"*{SUFFIX}") if path.stem.isdecimal())

    def newest(self) -> int:
        """Return the latest generation, or -1."""
        return max(self.generations(), default=-1)

    def failure(self, generation: int) -> str | None:
        """Return why a refit failed, if it did."""
        try:
            return self._failure(generation).read_text(encoding="utf-8") or "The disk may be full."
        except FileNotFoundError:
            return None

    def record_failure(self, generation: int, cause: str) -> None:
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            try:
                with atomic(self._failure(generation)) as draft:
                    draft.write_text(cause, encoding="utf-8")
            except corate.CorateError:  # on a full disk, an empty file still says that it failed
                self._failure(generation).touch()

    def open(self, latest_request: int) -> None:
        """Make the folder, and hold it until this process ends.

        Forget failures, and models that are ahead of a store restored from a backup.
        """
        while True:  # another server may remove it before it is held
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with suppress(FileNotFoundError):
                _lock(self.folder, alone=False)
                os.utime(self.folder)
                break
        ahead = [self.model(each) for each in self.generations() if each > latest_request]
        for path in (*ahead, *self.folder.glob("*.failed")):
            path.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Remove older models, left-over drafts and folders that no server holds: they may keep deleted users."""
        with suppress(OSError):
            os.utime(self.folder)
            for generation in self.generations()[:-1]:
                self.model(generation).unlink(missing_ok=True)
            for path in self.folder.iterdir():
                if _DRAFT.fullmatch(path.name) and _abandoned(path):
                    path.unlink()
        for other in self.folder.parent.glob("*-*"):
            if (name := _FOLDER.fullmatch(other.name)) and other != self.folder and not other.is_symlink():
                with suppress(OSError):
                    # The server of another store may only be restarting.
                    if self.folder.name.startswith(name[1]) or _abandoned(other):
                        _remove_unused(other)
