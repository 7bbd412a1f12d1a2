"""Kernels that find neighbours, and estimate ratings from them."""
