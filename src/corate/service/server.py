"""Listen, and run the workers."""

import os
import socket
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from corate.errors import CorateError
from corate.kernels import pool
from corate.service.access import Key
from corate.service.http import connections
from corate.service.http.guard import MOST_QUERY_BYTES
from corate.service.http.warming import warm
from corate.service.log import attach, service_log, without_warnings
from corate.service.state.live import Live
from corate.service.state.model_versions import ModelVersions
from corate.service.state.refit import Refitter, die_with_parent
from corate.service.state.store import Store

# An address that stands for every interface cannot be opened in a browser.
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}

UVICORN_OPTIONS: dict[str, Any] = {
    "log_config": None,
    "access_log": False,  # it would write out queries, which hold ids
    "server_header": False,
    "proxy_headers": False,
    "http": connections.Connection,
    # Far more than the guard allows, since a client that is cut off while it sends never reads why.
    "h11_max_incomplete_event_size": 64 * MOST_QUERY_BYTES,
    "ws": "none",
    "timeout_keep_alive": connections.IDLE,
    "timeout_graceful_shutdown": 10,
    "timeout_worker_healthcheck": 60,  # on a busy machine, a worker's imports alone can outlast the default
}


def bind(host: str, port: int) -> socket.socket:
    """Claim an address, so that a mistake shows before a long fit. It takes connections once a worker is ready."""
    # Naming the protocol is what makes asyncio send small answers without delay.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        cause = getattr(error, "strerror", None) or error
        raise CorateError(f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port.") from None
    return listener


@dataclass
class _Worker:
    """Makes the application, in whichever process is to run it."""

    store: Store
    versions: ModelVersions
    key: str | None = field(repr=False)
    access_log: bool
    ready: Live | None = None

    def _join_the_others(self) -> Live:
        live = Live(self.store, self.versions, warm)
        live.wait_for_the_swap()
        return live

    def __call__(self) -> Any:
        from corate.service.http.app import build

        die_with_parent()
        connections.allow_many()
        attach()
        pool.set_threads(1)  # one request is too small to share out
        try:
            live = self.ready or self._join_the_others()
        except CorateError as error:
            service_log.error("%s", error)
            sys.exit(STARTUP_FAILURE)
        self.ready = None
        return build(live, self.key, self.access_log)


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(host: str, port: int, key: Key | None) -> None:
    if key is None:
        service_log.info("There is no key, so every account on this machine can read and write.")
    elif key.file:
        service_log.info("Programs send the key in %s, as Authorization: Bearer KEY.", key.file)
        # A browser sends no server the part after the #.
        page = _url(_LOOPBACK_OF.get(host, host), port)
        service_log.info("This link opens the page with the key: %s/#key=%s", page, quote(key.secret, safe=""))
    service_log.info("Serving on %s (Ctrl-C stops it).", _url(host, port))


def run(
    listener: socket.socket,
    store: Store,
    versions: ModelVersions,
    refitter: Refitter,
    key: Key | None,
    workers: int,
    access_log: bool,
) -> None:
    """Serve until a signal says to stop."""
    secret = key.secret if key else None
    with without_warnings():
        worker = _Worker(store, versions, secret, access_log, Live(store, versions, warm))
    if workers > 1:
        worker.ready = None  # it has compiled every kernel, so the workers only load them
    config = uvicorn.Config(worker, factory=True, workers=workers, **UVICORN_OPTIONS)
    attach()
    if workers == 1:
        config.load()
    host, port = listener.getsockname()[:2]
    try:
        listener.listen(config.backlog)
    except OSError as error:
        raise CorateError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    _announce(host, port, key)
    refitter.start()
    try:
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            _run_workers(config, listener)
    finally:
        refitter.stop()


def _run_workers(config: uvicorn.Config, listener: socket.socket) -> None:
    with tempfile.TemporaryDirectory(prefix="corate-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # the workers inherit it
        supervisor = Multiprocess(config, [listener])
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise CorateError("A worker could not start.")
