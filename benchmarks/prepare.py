"""Make the data sets and the peers' environments, once."""

import os
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks import synthetic, synthetic_shop, synthetic_visits
from benchmarks.data import Data
from benchmarks.tasks import GOALS, REPLAYED_GOALS, Task

ROOT = Path(__file__).parent.parent
HOME = Path(os.environ.get("CORATE_BENCH_HOME", ROOT / ".data" / "bench")).resolve()
# The release that costs are compared with. The environment `release` has it, built from this repository.
EARLIER, _EARLIER_COMMIT = "0.2.0", "f66b1f0"
PACKAGES = {"release": [f"corate=={EARLIER}"]} | {
    name: packages.split()
    for line in Path(__file__).with_name("peers.txt").read_text().splitlines()
    if not line.startswith("#")
    for name, packages in [line.split(":")]
}


class Skipped(Exception):
    """A job cannot run here."""


def python_of(environment: str) -> str:
    """Return the interpreter named by CORATE_BENCH_<ENVIRONMENT>, or else one that is installed on first use."""
    if given := os.environ.get(f"CORATE_BENCH_{environment.upper()}"):
        return given
    folder, wanted = HOME / environment, PACKAGES[environment]
    python, receipt = str(folder / "bin" / "python"), folder / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != wanted:
        print(f"Installing {' '.join(wanted)} in {folder}", flush=True)
        venv.create(folder, with_pip=True, symlinks=True)
        with tempfile.TemporaryDirectory() as scratch:
            packages = [_earlier_source(Path(scratch))] if environment == "release" else wanted
            subprocess.run([python, "-E", "-m", "pip", "install", "--quiet", *packages], check=True)
        receipt.write_text(" ".join(wanted))
    return python


def _earlier_source(folder: Path) -> Path:
    archive = folder / "corate.tar.gz"
    if subprocess.run(["git", "archive", "--prefix=corate/", "-o", archive, _EARLIER_COMMIT], cwd=ROOT).returncode:
        raise Skipped(f"this copy lacks the commit of release {EARLIER}")
    return archive


def data_set(name: str) -> Data | Task:
    folder = HOME / "data" / name
    if name not in synthetic.SHAPES | synthetic_shop.SHOPS | synthetic_visits.VISITS and not os.environ.get(
        "CORATE_DATA"
    ):
        raise Skipped(f"CORATE_DATA does not name a folder with {name}")
    if name in GOALS | REPLAYED_GOALS:
        task = Task(Path(os.environ["CORATE_DATA"]).resolve() / "tasks" / name)
        if not task.file("task.json"):
            raise Skipped(f"{task.folder} has no task.json")
        return task
    if not folder.exists():
        print(f"Preparing {name} in {folder}", flush=True)
        draft = folder.with_name(f"{name}.draft")
        draft.mkdir(parents=True, exist_ok=True)
        if name in synthetic.SHAPES:
            _generate(synthetic.SHAPES[name], draft)
        elif shop := synthetic_shop.SHOPS.get(name):
            synthetic_shop.events(shop).write_csv(draft / "ratings.csv")
            synthetic_shop.catalogue(shop).write_csv(draft / "items.csv")
        elif n_events := synthetic_visits.VISITS.get(name):
            synthetic_visits.write(n_events, draft)
        elif name == "grocery-log":
            pl.read_parquet(data_set("basket-grocery").folder / "train.parquet").write_csv(draft / "ratings.csv")
        else:
            _renumber(Path(os.environ["CORATE_DATA"]) / name, draft)
        draft.rename(folder)
    return Data(folder)


def _generate(shape: synthetic.Shape, folder: Path) -> None:
    table = pl.concat(synthetic.ratings(shape))
    table.write_csv(folder / "ratings.csv")
    synthetic.catalogue(shape).write_csv(folder / "items.csv")
    np.save(folder / "lengths.npy", np.bincount(table["user"]))
    if shape.ratings < 50_000_000:  # the largest is only ever read as a whole file
        _write_parts(table.drop("timestamp").with_columns(held=pl.int_range(pl.len()) % 5 == 0), folder)


def _renumber(source: Path, folder: Path) -> None:
    if not (source / "train.csv").exists():
        raise Skipped(f"{source} has no train.csv")
    parts = [pl.read_csv(source / f"{part}.csv").with_columns(held=part == "test") for part in ("train", "test")]
    table = pl.concat(parts).with_columns(pl.col("user", "item").rank("dense") - 1)
    if (source / "ratings.csv").exists():
        shutil.copyfile(source / "ratings.csv", folder / "ratings.csv")
    else:
        table.drop("held").write_csv(folder / "ratings.csv")
    _write_parts(table, folder)


def _write_parts(table: pl.DataFrame, folder: Path) -> None:
    table.filter(~pl.col("held")).drop("held").write_csv(folder / "train.csv")
    table = table if "rating" in table else table.with_columns(rating=1)
    shape = table["user"].max() + 1, table["item"].max() + 1
    for name, part in {"all": table, "train": table.filter(~pl.col("held")), "test": table.filter("held")}.items():
        matrix = sparse.csr_matrix((part["rating"], (part["user"], part["item"])), shape, np.float32)
        sparse.save_npz(folder / f"{name}.npz", matrix, compressed=False)
