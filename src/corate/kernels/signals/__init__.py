"""Kernels that count the default model's signals, and describe its candidates."""
