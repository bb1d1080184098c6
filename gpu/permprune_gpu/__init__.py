"""The back end in CuPy and CUDA kernels, step for step as in `permprune_cpu`. Internal."""

from permprune_gpu.backend import CudaBackend
from permprune_gpu.device import CudaUnavailableError

__all__ = ["CudaBackend", "CudaUnavailableError"]
