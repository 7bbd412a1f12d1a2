"""The README's loop runs as written, and prints what the README shows."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_guides import serving

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def steady(answer):
    """Drop a list's id, which is random, and its scores, whose last digits depend on the processor."""
    if not answer.startswith("["):
        return answer.split()
    return [row | {name: None for name in ("list", "score") if name in row} for row in json.loads(answer)]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would write to the user's own store of the demo")
def test_the_loop_prints_what_the_readme_shows(tmp_path, monkeypatch):
    for name in ("CORATE_API_KEY", "CORATE_STORE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    loop = re.search(r"```console\n(.*?)```", README, re.DOTALL)[1]
    steps = re.findall(r"^\$ (.*)\n([^$]*)", loop, re.MULTILINE)
    assert len(steps) == 4

    with serving(["corate", "serve", "demo-shop"]) as address:
        for line, shown in steps:
            words = shlex.split(line.replace("localhost:8000", address))
            command = [sys.executable, "-m", *words] if words[0] == "corate" else words
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            assert steady(printed) == steady(shown), line
