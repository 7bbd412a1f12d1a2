"""The service's log, on standard error. Each record is one line, whatever text it quotes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from corate.progress import log, show_with, silent
from corate.wording import plain

service_log = logging.getLogger("corate.service")


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


@contextmanager
def without_warnings() -> Iterator[None]:
    """Show what the library is doing, but not its notices about questions that nobody has asked."""

    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    log.addFilter(is_shown)
    try:
        yield
    finally:
        log.removeFilter(is_shown)


def attach() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    # Uvicorn's warnings are about what a client sent. Some clients offer HTTP/2 with every request.
    for logger, level in ((service_log, logging.INFO), (logging.getLogger("uvicorn"), logging.ERROR)):
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
    log.setLevel(logging.ERROR)  # notices about one request, such as an unknown user, would flood the log
    show_with(silent)
