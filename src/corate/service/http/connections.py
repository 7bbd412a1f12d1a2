"""Close the connections that hold a place without asking anything. Uvicorn has no limit on either time or number."""

import asyncio
import contextlib
import math
import sys
import time
from typing import Any, ClassVar

from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

# Seconds. Longer than proxies keep an idle connection, so that none is closed just as a request is sent on it.
IDLE = 75
# Seconds to send a whole request in, from the connection's opening or, for a later request, from its first byte.
SENDING = 15
_MOST_OPEN = 10_000
_NO_ADDRESS = ("", 0)


def allow_many() -> None:
    """Let this process open as many files as it may, and keep half of them for the store and the models."""
    if sys.platform == "win32":
        return
    import resource

    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MOST_OPEN
    if ceiling != resource.RLIM_INFINITY:
        wanted = min(wanted, ceiling)
    if allowed == resource.RLIM_INFINITY or allowed >= wanted:
        allowed = wanted
    else:
        with contextlib.suppress(OSError, ValueError):  # macOS has a lower ceiling than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
            allowed = wanted
    Connection.most = allowed // 2


class Connection(asyncio.Protocol):
    """Passes everything on to Uvicorn's protocol, and keeps the time for which the client has been waited for."""

    most: ClassVar[int] = _MOST_OPEN
    # A worker's connections by the client's address, which is how ASGI names them, the longest silent first.
    _open: ClassVar[dict[tuple[str, int], "Connection"]] = {}

    def __init__(self, **arguments: Any) -> None:
        # httptools, the quicker parser, drops the body of a request that offers an upgrade, as Java's client does.
        self._http = H11Protocol(**arguments)
        self._wait_for_client(SENDING)

    @classmethod
    def of(cls, scope: Scope) -> "Connection | None":
        return cls._open.get(scope.get("client") or _NO_ADDRESS)

    def answering(self) -> None:
        """A whole request has come, so the client is no longer waited for."""
        self._wait_for_client(math.inf)

    def answered(self) -> None:
        self._wait_for_client(IDLE, between_requests=True)
        if self._open.get(self._client) is self:
            self._open[self._client] = self._open.pop(self._client)  # which moves it to the end

    def _wait_for_client(self, seconds: float, between_requests: bool = False) -> None:
        self._deadline = time.monotonic() + seconds
        self._between_requests = between_requests

    def _check_deadline(self) -> None:
        # One timer that looks again costs less than a new one for each request.
        seconds_left = self._deadline - time.monotonic()
        next_step = self._check_deadline if seconds_left > 0 else self._drop
        self._timer = asyncio.get_running_loop().call_later(min(seconds_left, SENDING), next_step)

    def _drop(self) -> None:
        self._forget()
        self._transport.abort()

    def _forget(self) -> None:
        self._timer.cancel()
        if self._open.get(self._client) is self:
            del self._open[self._client]

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        peer = transport.get_extra_info("peername") or _NO_ADDRESS
        self._client = peer[:2]
        self._open[self._client] = self
        self._http.connection_made(transport)
        self._check_deadline()
        if len(self._open) > self.most:
            longest_silent = next(each for each in self._open.values() if each._deadline < math.inf)
            longest_silent._drop()

    def data_received(self, data: bytes) -> None:
        if self._between_requests:
            self._wait_for_client(SENDING)
        self._http.data_received(data)

    def eof_received(self) -> None:
        self._http.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._forget()
        self._http.connection_lost(error)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
