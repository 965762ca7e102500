"""Kernels for the vector extension (MVE) of Cortex-M55 and M85."""
