"""Kernels that turn scores into lists."""
