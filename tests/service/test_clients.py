"""HTTP clients with habits of their own."""

import json
import shutil
import subprocess

import pytest
from service.running import PATIENCE, history

_JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int turn = 1; turn < arguments.length; turn++) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0]))
                .header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString(arguments[turn]));
            System.out.println(client.send(request.build(), HttpResponse.BodyHandlers.ofString()).statusCode());
        }
    }
}
"""
_BODIES = [json.dumps([{"user": "ann", "item": item, "rating": 4}]) for item in (33, 34)]


def java(url, folder):
    (folder / "Post.java").write_text(_JAVA)
    return ["java", "Post.java", url, *_BODIES]


def curl(url, _):
    options = ["--http2", "--noproxy", "*", "-s", "-o", "answer", "-w", "%{http_code}\n", url, "--json"]
    return ["curl", *options, _BODIES[0], "--next", "-H", "Transfer-Encoding: chunked", *options, _BODIES[1]]


@pytest.mark.parametrize("client", [java, curl])
def test_a_client_that_offers_http_2_can_post(serve, tmp_path, client):
    """Both send `Upgrade: h2c` along with the body."""
    if not shutil.which({java: "javac", curl: "curl"}[client]):
        pytest.skip(f"{client.__name__} is not installed")
    server = serve("demo", "--model", "popular")
    command = client(f"{server.url}/api/ratings", tmp_path)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout.split() == ["200", "200"], done.stderr
    assert history(server.client, "ann") == {"33": 4, "34": 4}
    server.stop()
    assert "WARNING" not in server.log
