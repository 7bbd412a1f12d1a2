"""The service's own model files. The newest in a folder is the one to serve."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from corate.errors import CorateError
from corate.files import atomic
from corate.recommender import Recommender, load
from corate.service.state.locks import exclusive, lock
from corate.storage.container import SUFFIX

_ABANDONED_AFTER = 3600  # seconds
_FOLDER = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})")  # a store's identity and a source's key
_DRAFT = re.compile(r"\.corate-[0-9a-f]{12}\.\w+|\.tmp\w{6}")  # the second is safetensors' own
_TURN, _IN_USE = ".turn", ".in-use"
_OWN_FILE = re.compile(rf"\d+({re.escape(SUFFIX)}|\.failed|\.held)|{re.escape(_TURN)}|{_DRAFT.pattern}")


def models_folder(store_file: Path | None) -> Path:
    return Path(f"{store_file}.models") if store_file else user_cache_path("corate") / "models"


def last_served(models: Path, identity: str) -> Iterator[Recommender]:
    """Yield the newest model of each source that a store has lately been served with."""
    for folder in models.glob(f"{identity}-*"):
        if _FOLDER.fullmatch(folder.name):
            with suppress(CorateError):  # it is empty, damaged or being removed
                yield ModelVersions(folder).load_newest()[1]


def _remove_unused(folder: Path) -> None:
    with exclusive(folder / _IN_USE, wait=False):
        for path in folder.iterdir():
            if _OWN_FILE.fullmatch(path.name):
                path.unlink()
    folder.rmdir()


class Held(NamedTuple):
    generation: int
    reason: str


@dataclass(frozen=True)
class ModelVersions:
    """The models of one source and one store. Each is named by its generation: the refit request that it answers."""

    folder: Path

    def model(self, generation: int) -> Path:
        return self.folder / f"{generation}{SUFFIX}"

    def _failure(self, generation: int) -> Path:
        return self.folder / f"{generation}.failed"

    def _held(self, generation: int) -> Path:
        return self.folder / f"{generation}.held"

    def generations(self, of: str = SUFFIX) -> list[int]:
        """Return the generations that have a model, or a file with another suffix."""
        try:
            names = os.listdir(self.folder)
        except OSError:
            return []
        return sorted(int(stem) for stem, suffix in map(os.path.splitext, names) if suffix == of and stem.isdecimal())

    def newest(self) -> int:
        """Return the latest generation, or -1."""
        return max(self.generations(), default=-1)

    def load_newest(self) -> tuple[int, Recommender]:
        """Return the latest generation and its model."""
        while (generation := self.newest()) >= 0:
            try:
                return generation, load(self.model(generation))
            except CorateError:
                if self.newest() == generation:  # else a newer one has come, and this one was tidied away
                    raise
        raise CorateError(f"There is no model in {self.folder}. Restart the service.")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CorateError(f"Cannot keep models in {self.folder.parent}: {error.strerror}.") from None

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until no other server is making a model here, so that each is made once and never overwritten."""
        with ExitStack() as held:
            with self._failures():
                held.enter_context(exclusive(self.folder / _TURN))
            yield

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
            except CorateError:  # on a full disk, an empty file still says that it failed
                self._failure(generation).touch()

    def held(self) -> Held | None:
        """Return the latest refit that was held back, unless a later one has gone through."""
        for generation in self.generations(".held")[-1:]:
            with suppress(FileNotFoundError):
                if generation >= self.newest():
                    return Held(generation, self._held(generation).read_text(encoding="utf-8"))
        return None

    def record_held(self, generation: int, reason: str) -> None:
        with atomic(self._held(generation)) as draft:
            draft.write_text(reason, encoding="utf-8")

    def open(self) -> None:
        """Make the folder, hold it until this process ends, and forget failures."""
        with self._failures():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            while not self._hold():
                continue
            for path in self.folder.glob("*.failed"):
                path.unlink(missing_ok=True)

    def _hold(self) -> bool:
        """Return False if another server removed the folder before it was held."""
        with suppress(FileExistsError):
            self.folder.mkdir(mode=0o700)
        try:
            lock(self.folder / _IN_USE, alone=False)
        except FileNotFoundError:
            if self.folder.is_symlink():
                raise
            return False
        os.utime(self.folder)
        return True

    def tidy(self, latest_request: int, kept: Collection[int] = ()) -> None:
        """Remove older models but those `kept`, older failures, left-over drafts, and folders that no server holds.

        Any of them may keep a deleted user.
        """
        with suppress(OSError):
            os.utime(self.folder)
            for generation in self.generations()[:-1]:
                if generation not in kept:
                    self.model(generation).unlink(missing_ok=True)
            for generation in self.generations(".held")[:-1]:
                self._held(generation).unlink(missing_ok=True)
            for path in self.folder.glob("*.failed"):
                if path.stem.isdecimal() and int(path.stem) < latest_request:
                    path.unlink(missing_ok=True)
            with exclusive(self.folder / _TURN, wait=False):  # so no draft is being written
                for path in self.folder.iterdir():
                    if _DRAFT.fullmatch(path.name):
                        path.unlink()
        for other in self.folder.parent.glob("*-*"):
            if (name := _FOLDER.fullmatch(other.name)) and other != self.folder and not other.is_symlink():
                with suppress(OSError):
                    # The server of another store may only be restarting.
                    if self.folder.name.startswith(name[1]) or time.time() - other.stat().st_mtime > _ABANDONED_AFTER:
                        _remove_unused(other)
