import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, each with train.csv and test.csv."""
    if not os.environ.get("CORATE_DATA"):
        pytest.skip("set CORATE_DATA to a folder of real data sets")
    return Path(os.environ["CORATE_DATA"])
