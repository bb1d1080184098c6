"""The back end in NumPy: the readable definition that the CUDA back end answers to. Internal."""

from permprune_cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
