"""Sheets and matrices, which have a column for each item."""
