"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corate.errors import CorateError


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write, which replaces `path` if the block ends without an error.

    A link is followed and an old file's permissions are kept. A place that cannot be written fails on entry.
    A device or a pipe cannot be replaced, so it is given as it is.
    """
    try:
        given = Path(path).expanduser()
        if given.is_dir():
            raise CorateError(f"Cannot write {path}: it is a folder.")
        if given.exists() and not given.is_file():
            yield given
            return
        target = Path(os.path.realpath(given))
        if target.exists() and not os.access(target, os.W_OK):
            raise CorateError(f"Cannot write {path}: it is read-only.")
        draft = target.with_name(f".corate-{secrets.token_hex(6)}{target.suffix}")
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            mode = draft.stat().st_mode
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.chmod(mode)  # a library may have put a private file of its own in the draft's place
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise CorateError(f"Cannot write {path}: {cause}.") from error
