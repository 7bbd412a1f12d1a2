"""What every request passes, in plain ASGI: the guard, the limit on a body, common headers, metrics and the log."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corate.service.http.connections import Connection
from corate.service.http.guard import TOO_LARGE, Guard, Refusal
from corate.service.http.metrics import Telemetry
from corate.service.http.problems import problem
from corate.service.http.schemas import MOST_BYTES
from corate.service.log import service_log

_METHODS = ("GET", "HEAD", "POST", "DELETE")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


async def _with_whole_body(receive: Receive) -> Receive:
    """Read a body that may not have declared its length, and return a `receive` that gives it again."""
    body = bytearray()
    more = True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(400, "The request was cut short.")
        body += message.get("body", b"")
        if len(body) > MOST_BYTES:
            raise Refusal(*TOO_LARGE)
        more = message.get("more_body", False)
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class Middleware:
    def __init__(
        self, app: ASGIApp, routes: frozenset[str], guard: Guard, metrics: Telemetry, access_log: bool
    ) -> None:
        self._app = app
        self._routes = routes
        self._guard = guard
        self._metrics = metrics
        self._access_log = access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        connection = Connection.of(scope)
        status = 0

        async def respond(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
                self._record(scope, status, time.perf_counter() - started)
                if connection:
                    connection.answered()  # before it is sent, since the client may never read it
            await send(message)

        try:
            self._guard.check(scope)
            if scope["method"] == "POST":
                receive = await _with_whole_body(receive)
        except Refusal as refusal:
            await problem(refusal.status, str(refusal))(scope, receive, respond)
            return
        if connection:
            connection.answering()
        try:
            await self._app(scope, receive, respond)
        except Exception:  # FastAPI raises again what it has answered with a 500
            if status != 500:
                raise

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Nothing that a client chose is logged or becomes a label: it could be a key, an id or a forged line.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = scope["path"] if scope["path"] in self._routes else "other"
        self._metrics.record(method, route, status, seconds)
        if self._access_log:
            service_log.info("%s %s %d %.1f ms", method, route, status, 1000 * seconds)
