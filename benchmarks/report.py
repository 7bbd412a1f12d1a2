"""Keep results as JSON, and write them into the marked tables of the docs."""

import json
import os
import platform
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import Timing
from benchmarks.prepare import PACKAGES, ROOT, python_of

Row = dict[str, str]
RESULTS, PAGE = Path(__file__).with_name("results.json"), ROOT / "docs" / "benchmarks.md"
FAILED = "**FAILED**"
_OUR_PACKAGES = ["corate", "numba", "numpy", "scipy", "polars"]
_PRINT_VERSIONS = """
import importlib.metadata, platform, sys
versions = [f"{name} {importlib.metadata.version(name)}" for name in sys.argv[1:]]
print("Python " + platform.python_version(), *versions, sep=", ")
"""


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in [("s", 1), ("ms", 1e-3)] if seconds >= pair[1]), ("µs", 1e-6))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def timed(timing: Timing) -> str:
    return f"{duration(timing.seconds)} ({timing.runs})"


def size(count: int) -> str:
    return f"{count / 2**20:,.0f} MiB"


def times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f}×"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def table(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([row.get(name, "") for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else "Not measured."


def setup(threads: int, environments: set[str]) -> dict[str, str]:
    """Describe the machine, our environment and the peers' environments that were used."""
    model = re.search(r"model name\s*: (.*)", facts := Path("/proc/cpuinfo").read_text())
    vectors = next((name for flag, name in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if flag in facts), "no AVX2")
    memory = psutil.virtual_memory().total / 2**30
    found = {"Machine": f"{model[1] if model else platform.machine()} ({vectors}), {threads} cores, {memory:.0f} GiB"}
    pythons = {"corate": (sys.executable, _OUR_PACKAGES)}
    pythons |= {name: (python_of(name), PACKAGES[name]) for name in sorted(environments)}
    for name, (python, packages) in pythons.items():
        command = [python, "-c", _PRINT_VERSIONS, *(package.split("==")[0] for package in packages)]
        found[f"Environment `{name}`"] = subprocess.check_output(command, text=True).strip()
    if forced := os.environ.get("OPENBLAS_CORETYPE"):
        found["Machine"] += f", OpenBLAS held to {forced}"
    return found | {"Date": date.today().isoformat()}


def save(key: str, tables: dict[str, list[Row]], facts: dict[str, str], order: list[str]) -> None:
    """Replace one job's results, and rewrite the page."""
    results: dict[str, Any] = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results[key] = {"tables": tables, "setup": facts}
    results = {name: results[name] for name in order if name in results}
    RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")

    def rows_of(name: str) -> list[Row]:
        if name != "setup":
            return [row for result in results.values() for row in result["tables"].get(name, [])]
        distinct = dict.fromkeys(fact for result in results.values() for fact in result["setup"].items())
        return [{"Setup": fact, "Value": value} for fact, value in sorted(distinct)]

    marked = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda found: f"{found[1]}\n{table(rows_of(found[2]))}\n\n{found[3]}", PAGE.read_text()))
