"""Every call that this package makes to CuPy."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from permprune_core.backend import Stored
from permprune_gpu.source import COMPILER_OPTIONS, kernel_source

_BLOCK_THREADS = 128


class CudaUnavailableError(Exception):
    """The message is the cause."""


class Device:
    def __init__(self, cupy: Any = None) -> None:
        """Compile the kernels for the current device. The tests pass a stand-in for CuPy."""
        try:
            self._cupy = cupy or importlib.import_module("cupy")
        except ImportError as error:
            absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
            raise CudaUnavailableError("CuPy is not installed" if absent else str(error)) from error
        try:
            runtime = self._cupy.cuda.runtime
            self.name: str = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
            self.free_bytes: int = runtime.memGetInfo()[0]
            self._module = self._cupy.RawModule(code=kernel_source(), options=COMPILER_OPTIONS)
            self._module.compile()
            # cuBLAS loads on first use, and a missing library should not wait for a request.
            one = self.upload(np.ones((2, 2)))
            self.download(self.product(one, one))
        except Exception as error:  # CuPy's errors share no base class
            raise CudaUnavailableError(f"CuPy cannot use a device: {error}") from error
        self._kernels: dict[str, Any] = {}

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Run a kernel whose first parameter is its number of threads. Ints go as 64 bits."""
        if not threads:
            return
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        blocks = -(-threads // _BLOCK_THREADS)
        self._kernels[name]((blocks,), (_BLOCK_THREADS,), (threads, *arguments))

    def upload(self, array: NDArray[Any]) -> Stored:
        array = np.ascontiguousarray(array)
        return self._cupy.asarray(array.view(np.uint8) if array.dtype.names else array)

    def download(self, array: Stored) -> NDArray[Any]:
        host: NDArray[Any] = self._cupy.asnumpy(array)
        return host

    def empty(self, *shape: int, dtype: DTypeLike = np.float64) -> Stored:
        return self._cupy.empty(shape, dtype=dtype)

    def zeros(self, *shape: int, dtype: DTypeLike = np.float64) -> Stored:
        return self._cupy.zeros(shape, dtype=dtype)

    def product(self, left: Stored, right: Stored) -> Stored:
        """`left @ right.T`, by cuBLAS."""
        return self._cupy.ascontiguousarray(self._cupy.matmul(left, right.T))

    def sorted_lines(self, matrix: Stored) -> Stored:
        return self._cupy.sort(matrix, axis=1)

    def lexsort(self, keys: Stored) -> Stored:
        return self._cupy.lexsort(keys)
