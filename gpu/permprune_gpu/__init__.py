"""The kernels, the code that launches them on any device, and the CUDA device. Internal."""

from permprune_gpu.backend import kernel_backend
from permprune_gpu.cuda import CudaUnavailableError, cuda_backend

__all__ = ["CudaUnavailableError", "cuda_backend", "kernel_backend"]
