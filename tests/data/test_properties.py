"""Any table reads back the same from every form, and damage never gets past a CorateError."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from contextlib import suppress
from datetime import datetime
from itertools import cycle
from random import Random

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import corate
from corate import CorateError, output

NAMES = ["user", "item", "rating", "time"]


def tables(count=25):
    """Yield random tables, the same in every run."""
    random = Random(0)
    kinds = [
        lambda: random.randint(0, 5),
        lambda: random.randint(-(10**14), 10**14) // 10 ** random.randint(0, 14),
        lambda: ("".join(random.choices('ab07 ,;|:"\n=-+@é电', k=random.randint(1, 5))) + "x").strip(),
    ]
    for _ in range(count):
        user, item = random.choices(kinds, k=2)
        size = random.choice([1, 2, random.randint(3, 19), 19])
        yield [(user(), item(), random.choice([1, 2.5, 3, 5]), random.randint(1, 9)) for _ in range(size)]


def frame(rows):
    return pl.DataFrame(rows, NAMES, schema_overrides={"rating": pl.Float64}, orient="row")


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([NAMES, *rows])
    return text.getvalue()


def written_by(writer):
    buffer = io.BytesIO()
    writer(buffer)
    return buffer.getvalue()


def as_zip(rows, file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("data.csv"), as_csv(rows), zipfile.ZIP_DEFLATED)


def as_workbook(rows, file):
    with xlsxwriter.Workbook(file, {"strings_to_formulas": False, "in_memory": True}) as book:
        book.set_properties({"created": datetime(2024, 1, 1)})  # or the bytes would follow the clock
        sheet = book.add_worksheet()
        for number, row in enumerate([NAMES, *rows]):
            sheet.write_row(number, 0, row)


FILES = {
    "csv": lambda rows: as_csv(rows).encode(),
    "semicolons": lambda rows: as_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "tabs": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "pipes": lambda rows: as_csv(rows, delimiter="|", lineterminator="\n").encode(),
    "spaces": lambda rows: as_csv(rows, delimiter=" ").encode(),
    "gzip": lambda rows: gzip.compress(as_csv(rows).encode(), mtime=0),
    "bzip2": lambda rows: bz2.compress(as_csv(rows).encode()),
    "xz": lambda rows: lzma.compress(as_csv(rows).encode(), preset=0),
    "zip": lambda rows: written_by(lambda file: as_zip(rows, file)),
    "json": lambda rows: json.dumps(frame(rows).to_dicts(), indent=1).encode(),
    "json lines": lambda rows: frame(rows).write_ndjson().encode(),
    "parquet": lambda rows: written_by(frame(rows).write_parquet),
    "excel": lambda rows: written_by(lambda file: as_workbook(rows, file)),
}
OBJECTS = {"rows": list, "polars": frame, "pandas": lambda rows: frame(rows).to_pandas()}


def latest(rows):
    """The oracle: the row with the latest time wins, and the last of those."""
    return sorted({row[:2]: row for row in sorted(rows, key=lambda row: row[3])}.values())


@pytest.mark.parametrize("form", FILES | OBJECTS)
def test_any_table_reads_back_the_same(small_blocks, form):
    for rows in tables():
        assert corate.read((FILES | OBJECTS)[form](rows), layout="long").to_frame().rows() == latest(rows), rows


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_output_reads_back_the_same(tmp_path, extension):
    for table, start in zip(tables(), cycle(["", "=", "'=", "''-", "'"])):
        rows = [(f"{start}{user}x", *rest) for user, *rest in table]
        output.write(frame(rows).iter_slices(7), tmp_path / f"out.{extension}")
        assert corate.read(tmp_path / f"out.{extension}").to_frame().rows() == latest(rows), rows


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("user", [pl.col("user"), pl.col("user") * 10**9, pl.format("customer number {}", "user")])
@pytest.mark.parametrize("order", [None, ["user"], ["user", "item"]])
def test_a_large_table_against_polars(tmp_path, monkeypatch, threads, user, order):
    monkeypatch.setattr("corate.kernels.pool._threads", threads)
    monkeypatch.setattr("corate.kernels.logs.ingest._BLOCK", 1000)
    monkeypatch.setattr("corate.reading.formats.text.BLOCK_BYTES", 50_000)
    monkeypatch.setattr("corate.reading.parse.dictionary._AT_ONCE", 100)
    columns = np.random.default_rng(0).integers(1, [900, 400, 6, 50], (40_000, 4))
    table = pl.DataFrame(columns, NAMES).with_columns(user=user)
    table = table.sort(order, maintain_order=True) if order else table
    table.write_csv(tmp_path / "large.csv")
    expected = table.sort("time", maintain_order=True).unique(NAMES[:2], keep="last").sort(NAMES[:2])
    assert corate.read(tmp_path / "large.csv").to_frame().rows() == expected.rows()
    assert corate.read(tmp_path / "large.csv", times=False).to_frame().rows() == expected.drop("time").rows()


def test_rows_that_are_sorted_only_within_each_block(monkeypatch):
    monkeypatch.setattr("corate.kernels.logs.ingest._BLOCK", 2)
    rows = [(2, 1), (2, 2), (1, 1), (1, 2)]
    assert corate.read(rows).to_frame().rows() == sorted(rows)


@pytest.mark.parametrize("form", FILES)
def test_damage_gives_an_error_or_a_sound_matrix(form):
    random = np.random.default_rng(0)
    whole = FILES[form]([(n % 7, f"é{n % 11}", n % 5 + 1, n) for n in range(40)])
    for _ in range(60):
        damaged = np.frombuffer(whole, np.uint8)[: random.choice([len(whole), random.integers(1, len(whole))])].copy()
        damaged[random.integers(len(damaged), size=random.integers(4))] = random.integers(256)
        with suppress(CorateError):
            ratings = corate.read(damaged.tobytes())
            matrix = ratings.feedback.by_user.to_scipy()
            matrix.check_format()
            assert matrix.has_canonical_format and np.isfinite(matrix.data).all()
            assert matrix.shape == (len(ratings.users), len(ratings.items))
