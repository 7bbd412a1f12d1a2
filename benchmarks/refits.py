"""Give `corate serve` a real log's daily exports, and then spoiled ones. Only the spoiled ones should be held back.

python -m benchmarks.refits "$CORATE_DATA/tasks/basket-retail" --window 90
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.serve_load import ask, server
from benchmarks.tasks import Task


def _daily_exports(log: pl.DataFrame, count: int, window: int | None) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the export at the end of each of the last days that have events."""
    days = log["time"].dt.date()
    for day in days.unique().sort().tail(count):
        first = days.min() if window is None else day - timedelta(window - 1)
        yield str(day), log.filter(days.is_between(first, day))


def _spoiled_exports(export: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    for column in ("item", "user"):
        ids = export[column].unique().sort()
        yield f"Shuffled {column} ids", export.with_columns(pl.col(column).replace(ids, ids.shuffle(seed=0)))
    yield "No times", export.drop("time")
    yield "One time for all", export.with_columns(pl.col("time").max())


def _refit(url: str) -> dict[str, Any]:
    ask(f"{url}/api/refit", "POST")
    while (status := ask(f"{url}/api/refit"))["state"] == "running":
        time.sleep(0.5)
    return status


def refits(task: Task, days: int, window: int | None) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield each export's name, the status after its refit, and the state that it should have."""
    exports = _daily_exports(pl.read_parquet(task.folder / "train.parquet"), days + 1, window)
    with tempfile.TemporaryDirectory(prefix="corate-refits-") as folder:
        source = Path(folder, "export.parquet")
        _, export = next(exports)
        export.write_parquet(source)
        command: list[Any] = [sys.executable, "-m", "corate", "serve", source, "--refit-every", "never", "--no-key"]
        command += ["--store", Path(folder, "store.db")]
        if items := task.file("items.parquet"):
            command += ["--items", items]
        with server(command, "/health", workers=1) as url:
            for day, export in exports:
                export.write_parquet(source)
                yield day, _refit(url), "idle"
            for name, spoiled in _spoiled_exports(export):
                spoiled.write_parquet(source)
                yield name, _refit(url), "held"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="a task's folder, whose log has dates")
    parser.add_argument("--days", type=int, default=30, help="how many ordinary refits to make")
    parser.add_argument("--window", type=int, help="the days that an export holds; by default, all so far")
    options = parser.parse_args()
    wrong = 0
    for name, status, expected in refits(Task(options.task), options.days, options.window):
        print(f"{name}: {status['state']}. {status['error'] or ''}", flush=True)
        wrong += status["state"] != expected
    if wrong:
        raise SystemExit(f"{wrong} refits did not end as they should.")


if __name__ == "__main__":
    main()
