"""Ratings in memory, and reading them from what people have."""

from corate.limits import respect_address_limit

respect_address_limit()  # before Polars starts its threads
