"""Ratings in memory, and reading them from what people have."""
