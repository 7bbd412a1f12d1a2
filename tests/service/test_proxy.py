"""The service behind nginx, and its connections."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import pytest
import uvicorn
from service.running import PATIENCE, eventually

from corate.service.http import connections
from corate.service.server import UVICORN_OPTIONS

_NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path a; uwsgi_temp_path b; scgi_temp_path c;
  server {
    listen 127.0.0.1:PORT;
    location /bare/ { proxy_pass SERVICE/; }
    location /usual/ {
      proxy_pass SERVICE/;
      proxy_http_version 1.1;
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    }
    location /newer/ { proxy_pass SERVICE/; proxy_http_version 1.1; }  # the default since nginx 1.30
  }
}
"""
_PLACES = ("bare", "usual", "newer")


@contextmanager
def listening(app):
    """Run an application in a thread, with the service's settings, and yield its address."""
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", **UVICORN_OPTIONS))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()
        finally:
            server.should_exit = True
            thread.join()


def client_of(address, **options):
    return httpx2.Client(base_url=f"http://127.0.0.1:{address[1]}", timeout=PATIENCE, trust_env=False, **options)


@contextmanager
def nginx(folder, service):
    program = shutil.which("nginx", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if program is None:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings = _NGINX.replace("PORT", str(address[1])).replace("SERVICE", f"http://127.0.0.1:{service[1]}")
    (folder / "nginx.conf").write_text(settings)
    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process, client_of(address) as client:

        def is_up():
            assert process.poll() is None
            with suppress(httpx2.ConnectError):
                return client.get("/bare/health").status_code == 200

        try:
            eventually(is_up)
            yield client
        finally:
            process.terminate()


def test_through_nginx_the_key_and_nothing_else_opens_the_service(connect, tmp_path):
    with listening(connect(key="sesame").app) as service, nginx(tmp_path, service) as outside:
        for place in _PLACES:
            path, row = f"/{place}/api/ratings", {"user": place, "item": 33, "rating": 4}
            for wrong in ({}, {"authorization": "Bearer barley"}):
                assert outside.post(path, json=[row], headers=wrong).status_code == 401
                assert outside.get(path, params={"user": 7}, headers=wrong).status_code == 401
            right = {"authorization": "Bearer sesame"}
            assert outside.post(path, json=[row], headers=right).status_code == 200
            assert [row["item"] for row in outside.get(path, params={"user": place}, headers=right).json()] == ["33"]
            assert outside.get(f"/{place}/").status_code == 200


_HEALTH = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"
_HALF_A_BODY = (
    b"POST /api/ratings HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n["
)


def opened(address, sent=b""):
    connection = socket.create_connection(address, timeout=PATIENCE)
    connection.sendall(sent)
    return connection


def read_until_closed(connection):
    received = b""
    with connection, suppress(ConnectionResetError):
        while part := connection.recv(4096):
            received += part
    return received


def test_silent_and_half_sent_connections_are_closed_but_an_idle_one_is_kept(connect, monkeypatch):
    monkeypatch.setattr(connections, "SENDING", 1)
    with listening(connect().app) as address, opened(address, _HEALTH) as idle, opened(address, _HEALTH) as reused:
        for connection in (idle, reused):
            while not connection.recv(4096).endswith(b"}"):
                pass
        reused.sendall(_HEALTH[:20])
        for connection in [reused, *(opened(address, sent) for sent in (b"", _HEALTH[:20], _HALF_A_BODY))]:
            assert read_until_closed(connection) == b""
        idle.sendall(_HEALTH)
        assert b"200 OK" in idle.recv(4096)


def test_a_long_address_is_read_in_parts_up_to_its_limit(connect):
    with listening(connect().app) as address:
        for length, status in ((60_000, b"200"), (70_000, b"400"), (3_000_000, b"400")):
            request = _HEALTH.replace(b"/health", b"/health?" + b"x" * length)
            with opened(address, request[:-2]) as connection, client_of(address) as other:
                other.get("/health")  # by now the server has read the first part
                connection.sendall(request[-2:])
                assert connection.recv(4096).split()[1] == status


def test_past_the_limit_the_longest_silent_connection_makes_room(connect, monkeypatch):
    monkeypatch.setattr(connections.Connection, "most", 20)
    monkeypatch.setattr(connections, "SENDING", 2 * PATIENCE)
    with listening(connect().app) as address, ExitStack() as held, client_of(address) as client:
        silent = [held.enter_context(opened(address, _HEALTH[: turn % 9])) for turn in range(60)]
        assert client.get("/health").status_code == 200
        assert [read_until_closed(connection) for connection in silent[:40]] == [b""] * 40
