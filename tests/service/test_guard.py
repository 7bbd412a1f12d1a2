"""Keys, origins and limits."""

import json
import logging

import pytest
from service.running import history

import corate
from corate.service.server import bind

ROW = [{"user": "a", "item": 1, "rating": 3}]


def test_a_port_in_use_is_named():
    with bind("127.0.0.1", 0) as taken:
        taken.listen()
        with pytest.raises(corate.CorateError, match="in use"):
            bind("127.0.0.1", taken.getsockname()[1])


def test_with_a_key_only_health_and_the_page_are_open(connect):
    client, right = connect(key="sesame"), {"authorization": "Bearer sesame"}
    paths = client.get("/openapi.json", headers=right).json()["paths"]
    closed = [(method, path) for path in paths.keys() - {"/health"} for method in paths[path]]
    assert len(closed) > 12
    for method, path in [*closed, ("get", "/openapi.json"), ("get", "/api/recommend?user=1"), ("get", "/other")]:
        for given in ("", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame", "sesame"):
            assert client.request(method, path, headers={"authorization": given}).status_code == 401
    assert [client.get(path).status_code for path in ("/health", "/", "/page.js", "/page.css")] == [200] * 4
    assert client.get("/api/recommend?user=1", headers=right | {"host": "shop.example"}).status_code == 200


def test_without_a_key_the_host_must_be_loopback(connect):
    client = connect()
    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000", "LOCALHOST"):
        assert client.get("/api/recommend?user=1", headers={"host": host}).status_code == 200
    for host in ("shop.example", "127.0.0.1.shop.example", "localhost.example:8000", "x@localhost", "localhost/x", ""):
        assert client.get("/api/recommend?user=1", headers={"host": host}).status_code == 403


def test_a_page_on_another_origin_can_neither_read_nor_write(connect):
    client = connect()
    for foreign in ({"origin": "http://127.0.0.1:9"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}):
        answers = [
            client.get("/api/recommend?user=1", headers=foreign),
            client.post("/api/ratings", json=ROW, headers=foreign),
            client.post("/api/refit", headers=foreign),
            client.options("/api/ratings", headers=foreign | {"access-control-request-method": "DELETE"}),
        ]
        assert [answer.status_code for answer in answers] == [403] * 4
    for kind in ({"content-type": "text/plain"}, {"content-type": "application/x-www-form-urlencoded"}, {}):
        assert client.post("/api/ratings", content=json.dumps(ROW), headers=kind).status_code == 415
    assert history(client, "a") == {}
    assert client.post("/api/ratings", json=ROW, headers={"origin": "http://127.0.0.1"}).status_code == 200


def test_sizes_are_limited(connect):
    client, headers = connect(), {"content-type": "application/json"}
    assert client.post("/api/ratings", content=b" " * 2**20 + b"[]", headers=headers).status_code == 413
    assert client.post("/api/ratings", content=iter([b" " * 2**19] * 3), headers=headers).status_code == 413
    assert 400 <= client.post("/api/ratings", content=b"[" * 100_000, headers=headers).status_code < 500
    assert "10000" in client.post("/api/ratings", json=ROW * 10_001).json()["error"]
    assert client.post("/api/ratings", json=ROW * 10_000).status_code == 200


def test_the_access_log_holds_nothing_that_a_client_chose(connect, caplog):
    client = connect(key="sesame", access_log=True)
    with caplog.at_level(logging.INFO, "corate.service"):
        client.get("/sesame%0Aforged?key=sesame")
        client.get("/api/recommend?user=ann%0Aforged", headers={"authorization": "Bearer sesame"})
    lines = [record.getMessage().split()[:3] for record in caplog.records if record.name == "corate.service"]
    assert lines == [["GET", "other", "401"], ["GET", "/api/recommend", "200"]]
    assert "sesame" not in caplog.text and "forged" not in caplog.text
