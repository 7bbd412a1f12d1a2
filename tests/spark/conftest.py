"""One cluster of two executor processes, shared by the tests that need it."""

import pytest

from corate import CorateError

MASTER = "local-cluster[2,1,2048]"


def _lack():
    try:
        from corate.spark import cluster

        cluster.java()
        cluster.require_arrow()
    except CorateError as error:
        return str(error)
    return None


@pytest.fixture(scope="session")
def on_spark():
    """The `corate.spark` module."""
    if lack := _lack():
        pytest.skip(lack)
    import corate.spark

    return corate.spark


@pytest.fixture(scope="module")
def spark(on_spark):
    with on_spark.session(MASTER) as session:
        yield session
