"""Whole commands. This imports nothing of corate, so it serves the source tree and an earlier release alike."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.data import Data
from benchmarks.measure import Timer

COMMAND = "-m", "corate"


def saved_model(data: Data, model: str) -> Path:
    return data.folder / f"{model}.corate"


def full_lists(output: Path) -> int:
    return pl.scan_csv(output).filter(rank=10).select(pl.len()).collect().item()


def fit_and_list(data: Data, timed: Timer, model: str) -> int:
    """Fit and save in one process, and write everyone's list in another. Return the number of full lists."""
    saved, output = saved_model(data, model), data.folder / "lists.csv"
    timed.process(*COMMAND, "fit", data.csv, "--model", model, "-o", saved, label="fit", most=1)
    timed.process(*COMMAND, "recommend", saved, "--all", "-o", output, label="list", most=1)
    return full_lists(output)


def fit(data: Data, timed: Timer, titles: bool) -> int:
    """Return the size of the model file."""
    saved, items = saved_model(data, "auto"), ("--items", data.folder / "items.csv") if titles else ()
    timed.process(*COMMAND, "fit", data.csv, *items, "-o", saved, most=1)
    return saved.stat().st_size


def fit_and_judge(data: Data, timed: Timer) -> tuple[int, float]:
    """Return the size of the model file, and its nDCG@10 on the next clicks of other visitors."""
    file_size, output = fit(data, timed, titles=False), data.folder / "lists.parquet"
    question = "--visitors", data.folder / "visitors.parquet", "--mode", "next"
    timed.process(*COMMAND, "recommend", saved_model(data, "auto"), *question, "-o", output, label="list", most=1)
    wanted = pl.read_parquet(data.folder / "wanted.parquet").cast(pl.String)
    lists = pl.read_parquet(output).select(pl.col("user", "item").cast(pl.String), "rank")
    ranks = lists.join(wanted, on=["user", "item"])["rank"]
    return file_size, (1 / (ranks + 1).log(2)).sum() / len(wanted)


def first_run(data: Data, timed: Timer, arguments: tuple[str, ...]) -> None:
    """Run a command on the data with no compiled kernels."""
    with tempfile.TemporaryDirectory() as cache:
        timed.process(*COMMAND, arguments[0], data.csv, *arguments[1:], most=1, NUMBA_CACHE_DIR=cache)
