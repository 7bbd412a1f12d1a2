import csv
import json
import os
import subprocess
import sys

import polars as pl
import pytest

from corate import CorateError, output

FRAME = pl.DataFrame({"item": [1, 2], "title": ["[red]Up", "\x1b[2JHeat\n\u202e"], "score": [0.123456, None]})
READERS = {"csv": pl.read_csv, "json": pl.read_json, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}


@pytest.mark.parametrize("extension", READERS)
def test_batches_make_one_file(tmp_path, extension):
    path = tmp_path / f"out.{extension.upper()}"
    output.write([FRAME.clear(), FRAME, FRAME.clear(), FRAME], path)
    assert READERS[extension](path).rows() == FRAME.rows() * 2


@pytest.mark.parametrize("extension", READERS)
@pytest.mark.parametrize("failure", [CorateError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_whole(write, extension, failure):
    def frames():
        yield FRAME
        raise failure

    path = write("old", f"out.{extension}")
    with pytest.raises(failure):
        output.write(frames(), path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.parametrize("name", ["out.xyz", "absent/out.csv", "folder.csv"])
def test_a_bad_place_fails_before_any_work(tmp_path, name):
    (tmp_path / "folder.csv").mkdir()
    frames = iter([FRAME])
    with pytest.raises(CorateError, match=name):
        output.write(frames, tmp_path / name)
    assert next(frames) is FRAME


def test_a_link_and_permissions_are_kept(write, tmp_path):
    target = write("old", "target.csv")
    target.chmod(0o640)
    (tmp_path / "link.csv").symlink_to(target)
    output.write([FRAME], tmp_path / "link.csv")
    assert target.read_bytes().startswith(b"item,") and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("extension", READERS)
def test_a_full_disk_is_an_error(tmp_path, extension):
    (tmp_path / f"out.{extension}").symlink_to("/dev/full")
    with pytest.raises(CorateError, match="No space left"):
        output.write([FRAME] * 1000, tmp_path / f"out.{extension}")


def test_only_formulas_are_escaped(capsys):
    formulas, others = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "=A\nB"], ["-5", "+1.5e3", "-", "a=b", "'tis", "007"]
    output.write([pl.DataFrame({"=name": formulas + others})], None, "csv")
    cells = [cell for (cell,) in csv.reader(capsys.readouterr().out.splitlines(keepends=True))]
    assert cells == ["'=name", *(f"'{text}" for text in formulas), *others]


@pytest.mark.parametrize("copies", [1, 400])
def test_a_table_shows_text_as_text(capsys, copies):
    output.write([FRAME] * copies)
    printed = capsys.readouterr().out
    assert printed.count("[red]Up") == printed.count("0.1235") == printed.count(r"\x1b[2JHeat \u202e") == copies
    assert "\x1b" not in printed


def test_no_rows_are_still_valid_output(capsys):
    output.write([], None, "json")
    assert json.loads(capsys.readouterr().out) == []
    output.write([FRAME.clear()], None, "csv")
    assert capsys.readouterr().out == "item,title,score\n"


def test_a_reader_that_stops_early_is_no_error():
    script = "import itertools, polars; from corate import output; "
    script += "output.write(itertools.repeat(polars.DataFrame({'a': range(1000)})), None, 'csv')"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
