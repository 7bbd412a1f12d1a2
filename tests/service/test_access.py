"""Which key the service asks for."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from service.running import history

import corate
from corate.service.access import Access
from corate.service.state.store import Store

posix_only = pytest.mark.skipif(os.name != "posix", reason="files have no modes here")


@pytest.fixture(autouse=True)
def _no_given_key(monkeypatch, tmp_path):
    monkeypatch.delenv("CORATE_API_KEY", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def key_of(store, host="127.0.0.1", no_key=False, is_demo=False):
    return Access.choose(host, no_key, is_demo).key_for(store)


def test_by_default_only_the_made_key_opens_the_service_even_if_the_file_is_named_like_a_demo(serve, tmp_path):
    (tmp_path / "demo").write_text("user,item,rating\n7,1,2\n7,2,5\n8,1,4\n")
    server = serve("demo", "--model", "popular", default_access=True)
    for method in ("GET", "DELETE"):
        assert server.client.request(method, "/api/ratings?user=7").status_code == 401
    file = tmp_path / "demo.store.db.key"
    key = file.read_text().strip()
    assert len(key) == 64 and str(file) in server.log
    assert server.link == f"{server.url}/#key={key}"
    server.client.headers["authorization"] = f"Bearer {key}"
    assert history(server.client, 7) == {"1": 2, "2": 5}


def test_a_demo_is_open(serve, tmp_path):
    server = serve("demo", "--model", "popular", default_access=True)
    assert history(server.client, 7)
    assert not list(tmp_path.rglob("*.key"))


@posix_only
def test_a_made_key_is_private_and_lasts_until_its_file_is_deleted(address):
    with closing(Store(address)) as store:
        key = key_of(store)
        assert key.file.stat().st_mode & 0o777 == 0o600
        assert key_of(store) == key
        key.file.unlink()
        assert key_of(store).secret != key.secret


@posix_only
def test_a_key_that_another_account_could_know_is_refused(store, monkeypatch):
    file = key_of(store).file
    file.chmod(0o644)
    with pytest.raises(corate.CorateError, match="Another account"):
        key_of(store)
    file.chmod(0o600)
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    with pytest.raises(corate.CorateError, match="Another account"):
        key_of(store)


def test_a_key_file_that_cannot_be_used_is_named(store):
    Path(f"{store.path}.key").mkdir()
    with pytest.raises(corate.CorateError, match=r"store\.db\.key.*CORATE_API_KEY"):
        key_of(store)


def test_a_given_key_closes_a_demo_too_and_is_not_written_down(store, monkeypatch, tmp_path):
    monkeypatch.setenv("CORATE_API_KEY", "sesame")
    assert key_of(store).secret == key_of(store, is_demo=True).secret == "sesame"
    assert not list(tmp_path.rglob("*.key"))
    with pytest.raises(corate.CorateError, match="Leave out one"):
        key_of(store, no_key=True)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "localhost.example"])
def test_only_loopback_is_ever_open(store, host):
    with pytest.raises(corate.CorateError, match="needs a key"):
        key_of(store, host, no_key=True)
    assert key_of(store, host, is_demo=True).secret
    assert key_of(store, "::1", no_key=True) is None
