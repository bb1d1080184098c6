"""The back end in NumPy: the readable definition that the CUDA back end answers to. Internal."""

from permprune_cpu.backend import CpuBackend
from permprune_cpu.cores import cores_given

__all__ = ["CpuBackend", "cores_given"]
