"""A real PostgreSQL server on loopback. Import `postgres_url` into a test module or a conftest to use it."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def _binaries():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


@pytest.fixture(scope="session")
def postgres_url():
    with running_postgres() as url:
        yield url


@contextmanager
def running_postgres():
    """Give the SQLAlchemy URL, password included, of an empty database."""
    binaries = _binaries()
    if binaries is None:
        pytest.skip("PostgreSQL is not installed")
    pytest.importorskip("psycopg")
    # The server refuses to run as root, and its own account cannot enter pytest's folders.
    account = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="corate-postgres-") as folder, socket.socket() as probe:
        password = secrets.token_hex(8)
        Path(folder, "password").write_text(password)
        if account:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, account)

        def run(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=account, stdout=subprocess.DEVNULL, timeout=900)

        run("initdb", "-U", "corate", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        # On Linux, a bound socket that does not listen keeps the port for PostgreSQL. Elsewhere it would be in its way.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        if sys.platform != "linux":
            probe.close()
        # CREATE DATABASE gives a vacuum of its template only five seconds to leave.
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c autovacuum=off"
        run("pg_ctl", "-l", "log", "-o", settings, "-w", "-t", "600", "start")
        try:
            yield f"postgresql+psycopg://corate:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "-t", "600", "stop")


def run_sql(address, script):
    """Run statements on a database, given its URL or a SQLite file."""
    sqlalchemy = pytest.importorskip("sqlalchemy")
    engine = sqlalchemy.create_engine(address if "://" in address else f"sqlite:///{address}")
    with engine.begin() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement)
    engine.dispose()
