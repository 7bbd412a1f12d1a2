"""Print pip constraints that hold each dependency to the lowest version that pyproject.toml allows."""

import re
import tomllib
from itertools import chain
from pathlib import Path

_LOWER_BOUND = re.compile(r"(?P<name>[\w-]+)(\[.*\])?>=(?P<version>[\d.]+)")

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if bound := _LOWER_BOUND.match(requirement):
        print(f"{bound['name']}=={bound['version']}")
