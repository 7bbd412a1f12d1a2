"""The key that the service asks for: the operator's, one that it makes and keeps, or none."""

import hashlib
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from corate.errors import CorateError
from corate.service.http.guard import is_loopback
from corate.service.state.locks import exclusive
from corate.service.state.store import Store

KEY_VARIABLE = "CORATE_API_KEY"


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)
    file: Path | None = None  # where it is kept, if the service made it


@dataclass(frozen=True)
class Access:
    """What the command line and the environment ask for. It is checked before a long fit."""

    is_open: bool
    given_key: Key | None

    @classmethod
    def choose(cls, host: str, no_key: bool, is_demo: bool) -> "Access":
        secret = os.environ.get(KEY_VARIABLE, "").strip()
        if no_key and secret:
            raise CorateError(f"{KEY_VARIABLE} is set, and --no-key asks for no key. Leave out one of them.")
        if no_key and not is_loopback(host):
            raise CorateError(f"Other machines could reach {host!r}, so it needs a key. Leave out --no-key.")
        if secret:
            return cls(is_open=False, given_key=Key(_checked(secret, KEY_VARIABLE)))
        return cls(is_open=no_key or (is_demo and is_loopback(host)), given_key=None)

    def key_for(self, store: Store) -> Key | None:
        if self.is_open:
            return None
        return self.given_key or _kept_key(store)


def _checked(secret: str, origin: str) -> str:
    if not (secret.isascii() and secret.isprintable()):
        raise CorateError(f"{origin} must be one line of printable ASCII, since it travels in a header.")
    return secret


def _key_file(store: Store) -> Path:
    if store.path:
        return Path(f"{store.path}.key")
    digest = hashlib.sha256(store.name.encode()).hexdigest()[:8]
    return user_data_path("corate", ensure_exists=True) / f"postgresql.{digest}.key"


def _kept_key(store: Store) -> Key:
    """Read the store's key, or make it on the first run."""
    try:
        file = _key_file(store)
        # Servers that start together must end up with one key.
        with exclusive(Path(f"{file}-making")), open(file, "a+b", opener=_open_private) as content:
            _require_private(file, os.fstat(content.fileno()))
            content.seek(0)
            secret = content.read().decode("latin-1").strip()
            if not secret:
                secret = secrets.token_hex(32)
                content.write(f"{secret}\n".encode())
    except OSError as error:
        cause = f"Cannot keep a key in {error.filename or 'a file'}: {error.strerror}"
        raise CorateError(f"{cause}. Set {KEY_VARIABLE} to a secret instead.") from None
    return Key(_checked(secret, f"The key in {file}"), file)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _require_private(file: Path, status: os.stat_result) -> None:
    """In a shared folder, another account could have put a key of its own there."""
    if os.name != "posix":  # Windows has no such modes, and the file takes its folder's permissions
        return
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise CorateError(
            f"Another account could know the key in {file}. Delete that file to get a new key, or set {KEY_VARIABLE}."
        )
