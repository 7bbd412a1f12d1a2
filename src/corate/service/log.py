"""The service's log, on standard error. Each record is one line, whatever text it quotes."""

import logging

from corate.progress import log, show_with, silent
from corate.wording import plain

service_log = logging.getLogger("corate.service")


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def attach() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    # Uvicorn's warnings are about what a client sent. Some clients offer HTTP/2 with every request.
    for logger, level in ((service_log, logging.INFO), (logging.getLogger("uvicorn"), logging.ERROR)):
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
    log.setLevel(logging.ERROR)  # notices about one request, such as an unknown user, would flood the log
    show_with(silent)
