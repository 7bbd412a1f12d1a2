"""The service's own model files. The newest in a folder is the one to serve."""

import hashlib
import os
import shutil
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
        with suppress(OSError):  # on a full disk, the empty file still says that it failed
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._failure(generation).touch()
        with suppress(corate.CorateError), atomic(self._failure(generation)) as draft:
            draft.write_text(cause, encoding="utf-8")

    def open(self, latest_request: int) -> None:
        """Make the folder. Forget failures, and models that are ahead of a store restored from a backup."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        ahead = [self.model(each) for each in self.generations() if each > latest_request]
        for path in (*ahead, *self.folder.glob("*.failed")):
            path.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Mark this folder as in use. Remove older models, left-over drafts and folders that no server marks."""
        with suppress(OSError):
            os.utime(self.folder)
            for generation in self.generations()[:-1]:
                self.model(generation).unlink(missing_ok=True)
            for path in (*self.folder.glob(".*"), *self.folder.parent.glob("[0-9a-f]" * 16 + "-" + "[0-9a-f]" * 16)):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
