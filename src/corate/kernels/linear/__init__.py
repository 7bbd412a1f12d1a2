"""Kernels of the factor models and the linear rankers."""
