"""The cache of compiled kernels, as several processes share it."""

import numba
import numpy as np
import pytest

from corate.kernels import jit


def first(values):
    return values[0]


@pytest.mark.skipif(numba.version_info.short not in jit._CHECKED_VERSIONS, reason="Numba's own cache is in use")
def test_processes_that_compile_two_signatures_at_once_each_keep_their_code(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    jit.kernel(first)(np.float32([1.5]))
    [index] = tmp_path.rglob("*.nbi")
    late = index.read_bytes()
    index.unlink()  # the second process looks, and saves, before the first one's index lands
    jit.kernel(first)(np.int64([7]))
    index.write_bytes(late)
    loaded = jit.kernel(first)
    assert loaded(np.float32([2.5])) == 2.5
    assert sum(loaded.stats.cache_hits.values()) == 1
