import os
import signal
from pathlib import Path

import pytest
from platformdirs import user_cache_path

# Servers in the tests get cache folders of their own, and would each compile every kernel again.
os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("corate", appauthor=False) / "tests"))

# A shell's background job ignores SIGINT, and so would every process that it starts. Tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, each with train.csv and test.csv."""
    if not os.environ.get("CORATE_DATA"):
        pytest.skip("set CORATE_DATA to a folder of real data sets")
    return Path(os.environ["CORATE_DATA"])


@pytest.fixture(scope="module", autouse=True)
def kernels_get_the_types_that_they_declare():
    """Any other type would be compiled in spite of `corate compile`."""
    from corate.kernels import ahead

    yield
    for kernel in ahead.kernels_in(ahead.modules()):
        assert set(kernel.signatures) <= ahead.signatures(kernel), kernel.__name__
