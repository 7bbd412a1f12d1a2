"""Kernels that read a table, and put its events in order."""
