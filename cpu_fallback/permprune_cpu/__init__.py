"""The back end in NumPy: the readable definition that the kernels answer to. Internal."""

from permprune_cpu.backend import numpy_backend

__all__ = ["numpy_backend"]
