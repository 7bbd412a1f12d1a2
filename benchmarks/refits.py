"""Run the service's refit on a real log's daily exports, and then on spoiled ones. Only those should be held back.

python -m benchmarks.refits "$CORATE_DATA/tasks/basket-retail" --window 90
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl

from benchmarks.tasks import Task
from corate.cli.options import ReadOptions
from corate.cli.serve import served_source
from corate.service.state import building
from corate.service.state.store import Store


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


def refits(task: Task, days: int, window: int | None, model: str) -> Iterator[tuple[str, bool, str | None]]:
    """Yield each export's name, whether it is spoiled, and why its refit was held back if it was."""
    exports = _daily_exports(pl.read_parquet(task.folder / "train.parquet"), days + 1, window)
    with tempfile.TemporaryDirectory(prefix="corate-refits-") as folder, closing(Store(f"{folder}/store.db")) as store:
        store.create()
        file = f"{folder}/export.parquet"
        source = served_source(file, ReadOptions(items=str(task.folder / "items.parquet")), model, 0, False)
        _, export = next(exports)
        export.write_parquet(file)
        versions = building.install(source, source.snapshot(), store, Path(folder, "models"))

        def reason_to_hold(new: pl.DataFrame) -> str | None:
            new.write_parquet(file)
            building.refit(source, store, versions, store.request_refit())
            held = versions.held()
            return held.reason if held else None

        for day, export in exports:
            yield day, False, reason_to_hold(export)
        for name, spoiled in _spoiled_exports(export):
            yield name, True, reason_to_hold(spoiled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="the folder of a task with dates and an items file")
    parser.add_argument("--days", type=int, default=30, help="how many ordinary refits to make")
    parser.add_argument("--window", type=int, help="the days that an export holds; by default, all so far")
    parser.add_argument("--model", default="auto")
    options = parser.parse_args()
    wrong = 0
    for name, is_spoiled, reason in refits(Task(options.task), options.days, options.window, options.model):
        print(f"{name}: {reason or 'It went through.'}", flush=True)
        wrong += is_spoiled != (reason is not None)
    if wrong:
        raise SystemExit(f"{wrong} refits did not end as they should.")


if __name__ == "__main__":
    main()
