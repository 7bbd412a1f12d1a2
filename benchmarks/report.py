"""Keep results as JSON, and write them into the marked tables of the docs."""

import json
import os
import platform
import re
import subprocess
import sys
from datetime import date
from operator import itemgetter
from pathlib import Path
from typing import Any

import psutil

import corate
from benchmarks.measure import Timing
from benchmarks.prepare import PACKAGES, ROOT, python_of

Row = dict[str, str]
RESULTS = Path(__file__).with_name("results.json")
PAGES = ROOT / "docs" / "benchmarks.md", Path(__file__).with_name("diagnostics.md")
FAILED = "**FAILED**"
# A page shows a table whole, as its `figures` without these columns, or as its `targets`.
_TARGET_COLUMNS = {"Floor", "Target", "Memory target", "Limit", "`auto` against peers", "Target for `auto`"}
_NAMING_COLUMNS = {"Task", "Job", "Data", "Model", "Against"}
_MARKED = re.compile(r"(<!-- (table|figures|targets): (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_OUR_PACKAGES = ["numba", "numpy", "scipy", "polars"]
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
    """Rows about the same question are joined into one."""
    joined: dict[Any, Row] = {}
    for at, row in enumerate(rows):
        joined.setdefault(row.get("Question", at), {}).update(row)
    rows = list(joined.values())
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
        command = [python, "-E", "-c", _PRINT_VERSIONS, *(re.split(r"[=<\[]", package)[0] for package in packages)]
        found[f"Environment `{name}`"] = subprocess.check_output(command, text=True).strip()
    if forced := os.environ.get("OPENBLAS_CORETYPE"):
        found["Machine"] += f", OpenBLAS held to {forced}"
    return found | {"Date": date.today().isoformat(), "Version": corate.__version__}


def save(key: str, tables: dict[str, list[Row]], facts: dict[str, str], order: list[str]) -> None:
    """Replace one job's results, and rewrite the page."""
    results: dict[str, Any] = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results[key] = {"tables": tables, "setup": facts}
    results = {name: results[name] for name in order if name in results}
    RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    write_pages(results)


def write_pages(results: dict[str, Any]) -> None:
    for page in PAGES:
        page.write_text(
            _MARKED.sub(lambda at: f"{at[1]}\n{_section(at[2], at[3], results)}\n\n{at[4]}", page.read_text())
        )


def in_view(view: str, row: Row) -> Row:
    if view == "figures":
        return {name: cell for name, cell in row.items() if name not in _TARGET_COLUMNS}
    if view == "targets":
        return {name: cell for name, cell in row.items() if name in _TARGET_COLUMNS | _NAMING_COLUMNS}
    return row


def _section(view: str, name: str, results: dict[str, Any]) -> str:
    """Return a table, and say which of its jobs were last run on another version."""
    if name == "setup":
        by_date = sorted((result["setup"] for result in results.values()), key=itemgetter("Version", "Date"))
        latest = {fact: value for facts in by_date for fact, value in facts.items()}
        return table([{"Setup": fact, "Value": value} for fact, value in sorted(latest.items())])
    jobs = {key: result for key, result in results.items() if name in result["tables"]}
    text = table([in_view(view, row) for result in jobs.values() for row in result["tables"][name]])
    for version in sorted({result["setup"]["Version"] for result in jobs.values()} - {corate.__version__}):
        older = [f"`{key}`" for key, result in jobs.items() if result["setup"]["Version"] == version]
        text += f"\n\nMeasured on corate {version}{'' if len(older) == len(jobs) else ': ' + ', '.join(older)}."
    return text
