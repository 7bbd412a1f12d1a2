"""Who may ask, and how much: the checks that every request passes first."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from corate.service.http.schemas import MOST_BYTES

Headers = Mapping[bytes, bytes]


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


MOST_QUERY_BYTES = 64 << 10
TOO_LARGE = (413, f"The body is over the limit of {MOST_BYTES:,} bytes. Send it in parts.")
_NEEDS_KEY = (
    "This needs the key, sent as Authorization: Bearer KEY. "
    "It is CORATE_API_KEY, or else in the file that the service named when it started."
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


@lru_cache(64)
def _names_loopback(host_header: bytes) -> bool:
    try:
        address = urlsplit("//" + host_header.decode("ascii"))
    except ValueError:
        return False
    is_only_a_host = address.netloc.encode() == host_header and "@" not in address.netloc
    return is_only_a_host and is_loopback(address.hostname or "")


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that the time taken does not tell the key's length either."""
    return hashlib.sha256(key).digest()


class Guard:
    def __init__(self, key: str | None, public: frozenset[str]) -> None:
        """`public` holds the paths that need no key."""
        self._key_digest = _digest(key.encode()) if key else None
        self._public = public

    def check(self, scope: Scope) -> None:
        if len(scope["query_string"]) > MOST_QUERY_BYTES:
            raise Refusal(400, f"The query is over the limit of {MOST_QUERY_BYTES:,} bytes. Send it as a POST.")
        headers = dict(scope["headers"])
        # With no key, a foreign page could point its own name at this address, and count as the same origin.
        if self._key_digest is None and not _names_loopback(headers.get(b"host", b"")):
            raise Refusal(403, "With no key, the Host must be localhost or a loopback address.")
        if scope["path"] in self._public and scope["method"] in ("GET", "HEAD"):
            return
        if self._key_digest is not None and not _has_key(headers, self._key_digest):
            raise Refusal(401, _NEEDS_KEY)
        if _is_foreign(headers):
            raise Refusal(403, "A page on another origin may not use this service.")
        _check_body(scope["method"], headers)


def _has_key(headers: Headers, key_digest: bytes) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return hmac.compare_digest(_digest(given.strip()), key_digest) and scheme.lower() == b"bearer"


def _is_foreign(headers: Headers) -> bool:
    # The browser's own verdict comes first, as it holds even behind a proxy that rewrites the Host.
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    if b"origin" not in headers:
        return False
    _, _, origin_host = headers[b"origin"].partition(b"://")
    return origin_host.lower() != headers.get(b"host", b"").lower()


def _check_body(method: str, headers: Headers) -> None:
    length = int(headers.get(b"content-length", 0))
    if length > MOST_BYTES:
        raise Refusal(*TOO_LARGE)
    has_body = length > 0 or b"content-type" in headers or b"transfer-encoding" in headers
    if method == "POST" and has_body:
        media_type, _, _ = headers.get(b"content-type", b"").partition(b";")
        if media_type.strip().lower() != b"application/json":
            raise Refusal(415, "Send JSON, with Content-Type: application/json.")
