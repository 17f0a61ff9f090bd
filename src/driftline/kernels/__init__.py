"""The Numba compile decorators, and the primitives that kernels share."""

from driftline.kernels.decorators import helper, inlined, kernel, row_kernel

__all__ = ["helper", "inlined", "kernel", "row_kernel"]
