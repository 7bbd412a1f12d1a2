"""The cache of compiled kernels, as several processes and environments share it."""

import ast
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import corate
from corate.kernels import cache, jit

PACKAGE = Path(corate.__file__).parent
KERNEL_FILES = sorted((PACKAGE / "kernels").rglob("*.py"))


def first(values):
    return values[0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return cache.folder()


def hits(argument):
    """Call the kernel as a new process would, and count what it loaded."""
    fresh = jit.kernel(first)
    assert fresh(argument) == argument[0]
    return sum(fresh.stats.cache_hits.values())


def test_each_signature_keeps_its_own_code(folder):
    assert [hits(np.float32([1.5])), hits(np.int64([7])), hits(np.float32([2.5])), hits(np.int64([8]))] == [0, 0, 1, 1]


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[:-9], lambda whole: whole[:-9] + bytes(9)])
def test_a_damaged_file_is_a_miss_and_is_replaced(folder, damage):
    hits(np.int64([7]))
    [path] = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [hits(np.int64([7])), hits(np.int64([7]))] == [0, 1]


def test_only_files_that_have_long_been_unused_are_pruned(folder):
    hits(np.int64([7])), hits(np.int32([7]))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    hits(np.int64([7]))
    cache.prune()
    assert [hits(np.int64([7])), hits(np.int32([7]))] == [1, 0]


def test_a_folder_that_cannot_be_written_is_named_with_the_cure(folder, caplog):
    folder.write_text("a file is in the way")
    assert hits(np.int64([7])) == 0
    with caplog.at_level(logging.INFO, "corate"):
        jit._announce()
    assert str(folder) in caplog.text and "NUMBA_CACHE_DIR" in caplog.text and "reuse" not in caplog.text


def test_copies_share_code_until_a_helper_in_another_file_changes(tmp_path):
    def run(name, value):
        kernels = (
            shutil.copytree(PACKAGE, tmp_path / name / "corate", ignore=shutil.ignore_patterns("*.pyc")) / "kernels"
        )
        header = "from corate.kernels.jit import helper, kernel\n"
        (kernels / "inner.py").write_text(f"{header}@helper\ndef value(): return {value}\n")
        (kernels / "middle.py").write_text("from corate.kernels.inner import value\n")
        (kernels / "outer.py").write_text(
            f"{header}from corate.kernels import middle\n@kernel\ndef f(): return middle.value()\n"
        )
        code = "from corate.kernels.outer import f; print(f(), sum(f.stats.cache_hits.values()))"
        settings = os.environ | {"PYTHONPATH": str(tmp_path / name), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.run(
            [sys.executable, "-c", code], env=settings, capture_output=True, text=True, check=True
        ).stdout.split()

    assert [run("a", 1), run("b", 1), run("c", 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", KERNEL_FILES, ids=lambda path: path.stem)
def test_a_kernel_file_imports_nothing_that_its_key_leaves_out(path):
    keyed = {".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts) for source in cache.sources(path)}
    never_compiled = {"corate.arrays", "corate.errors", "corate.imports", "corate.limits", "corate.progress"}
    for name in imported(path):
        if name.startswith("corate"):
            assert {name, name.rpartition(".")[0]} & (keyed | never_compiled), name


def test_every_compiled_function_is_in_the_kernels_folder():
    for path in set(PACKAGE.rglob("*.py")) - set(KERNEL_FILES):
        compilers = {f"corate.kernels.jit.{name}" for name in ("kernel", "helper", "inline")} | {"corate.kernels.jit"}
        assert not [name for name in imported(path) if name in compilers or name.startswith("numba")], path


def test_a_command_goes_on_where_no_other_process_can_start(monkeypatch):
    from corate.kernels import ahead, pool

    tried = []

    def refuse(command, **_):
        tried.append(command[-1])
        raise BlockingIOError

    monkeypatch.setattr(pool, "_threads", 3)
    monkeypatch.setattr(ahead, "available_memory", lambda: 1 << 40)
    monkeypatch.setattr(ahead.subprocess, "Popen", refuse)
    ahead.compile_beside(["topn", "factor"])
    assert tried == ["topn"]
