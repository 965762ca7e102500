"""Kernels for the DSP extension of Cortex-M4, M7 and M33, shaped by the M4's timings."""
