"""Kernels in plain C, for any core."""
