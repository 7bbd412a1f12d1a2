import pytest
import samples

import corate


@pytest.fixture(scope="session")
def table():
    return samples.long(samples.matrix(60, 50, 0.3))


@pytest.fixture(scope="session")
def ratings(table):
    return corate.read(table)
