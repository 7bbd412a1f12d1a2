"""Later events that need no reading, as the service's posts have been checked one by one."""

from typing import NamedTuple

import polars as pl


class CheckedEvents(NamedTuple):
    table: pl.DataFrame  # as `read_later` returns it, with each person's rows together
