"""Keep BLAS's threads out of the pool's way."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

_lock, _limit = Lock(), ExitStack()
_holders = 0


@cache
def _libraries(with_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, so the search is repeated once that is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Give BLAS one thread. After each call its others spin for a while, which slows the kernels that follow.

    The limit is the whole process's, so it lasts until the last of several overlapping holders leaves.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
