"""No two threads import one library at once."""

import ast
import subprocess
import sys
from pathlib import Path

import corate

# The libraries that are entered by several of their modules, in code that runs on several threads.
_SHARED = {"scipy", "rapidfuzz"}


def imported_packages(node):
    names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
    return {name.partition(".")[0] for name in names}


def imports_within(tree, is_scope):
    scopes = filter(is_scope, ast.walk(tree))
    return {node for scope in scopes for node in ast.walk(scope) if isinstance(node, ast.Import | ast.ImportFrom)}


def holds_the_lock(node):
    return isinstance(node, ast.With) and ast.unparse(node.items[0]) == "IMPORT_LOCK"


def test_every_late_import_of_a_shared_library_holds_the_lock():
    unlocked = []
    for path in Path(corate.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        late = imports_within(tree, lambda node: isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        for node in late - imports_within(tree, holds_the_lock):
            if imported_packages(node) & _SHARED:
                unlocked.append(f"{path}:{node.lineno}")
    assert not unlocked, "put these under `with IMPORT_LOCK:`"


_FIRST_COMPILATION = """
import sys
import numba
from corate.imports import IMPORT_LOCK
import corate.kernels.jit

class Watch:
    def find_spec(self, name, *_):
        if name == "scipy.linalg":
            print(IMPORT_LOCK._is_owned())

sys.meta_path.insert(0, Watch())
numba.njit(lambda: 1)()
"""


def test_numba_does_not_import_scipy_by_itself_when_it_first_compiles():
    done = subprocess.run([sys.executable, "-c", _FIRST_COMPILATION], capture_output=True, text=True)
    assert done.stdout.split() == ["True"], done.stderr
