"""The CUDA device. Every call that this package makes to CuPy is here."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from permprune_core.backend.steps import LANES, Backend
from permprune_core.trees.progress import checkpoint
from permprune_gpu.backend import kernel_backend
from permprune_gpu.device import Device, Memory
from permprune_gpu.source import kernel_file, kernel_parameters, kernel_source

# A fused multiply-add rounds once where NumPy rounds twice, which could flip a tie.
COMPILER_OPTIONS = ("--std=c++17", "--fmad=false")
OLDEST_CUPY = (14, 1)  # 14.0 can sort wrongly when memory runs out

_WARPS_PER_BLOCK = 4
_WARPS_PER_MULTIPROCESSOR = 64
_LARGEST_TILE_BYTES = 2**32
_TILES_IN_MEMORY = 8  # values, slopes, outputs, differences and flips, with room to spare


class CudaUnavailableError(Exception):
    """The message is the cause."""


def cuda_source() -> str:
    return kernel_source(kernel_file("lanes_cuda.h"))


def cuda_backend(tile_bytes: int | None = None, cupy: Any = None) -> Backend:
    """Compiles the kernels for the current device. The tests pass a stand-in for CuPy."""
    cupy = cupy or _imported_cupy()
    try:
        device = CudaDevice(cupy)
    except Exception as error:  # CuPy's errors share no base class
        raise CudaUnavailableError(f"CuPy cannot use a device: {error}") from error
    tile_bytes = tile_bytes or min(_LARGEST_TILE_BYTES, device.free_bytes // _TILES_IN_MEMORY)
    return kernel_backend("cuda", device.name, device, tile_bytes)


def _imported_cupy() -> Any:
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:  # importing it touches libraries, settings and a cache folder
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = f"CuPy cannot be imported: {type(error).__name__}: {error}"
        raise CudaUnavailableError("CuPy is not installed" if absent else cause) from error
    if tuple(map(int, cupy.__version__.split(".")[:2])) < OLDEST_CUPY:
        oldest = ".".join(map(str, OLDEST_CUPY))
        raise CudaUnavailableError(f"CuPy {cupy.__version__} is older than {oldest}")
    return cupy


class CudaDevice(Device):
    span = LANES
    flip_bytes = 2**28

    def __init__(self, cupy: Any) -> None:
        self._cupy, runtime = cupy, cupy.cuda.runtime
        properties = runtime.getDeviceProperties(runtime.getDevice())
        self.name: str = properties["name"].decode()
        self.busy_warps = _WARPS_PER_MULTIPROCESSOR * properties["multiProcessorCount"]
        self.free_bytes: int = runtime.memGetInfo()[0]
        self._module = cupy.RawModule(code=cuda_source(), options=COMPILER_OPTIONS)
        self._kernels = {
            name: self._module.get_function(f"launch_{name}") for name in kernel_parameters()
        }
        # Whatever else is missing should show now, not in a request.
        self.download(self.sorted_vectors(self.zeros(2, 2)))

    def run(self, kernel: str, warps: int, arguments: bytes) -> None:
        # CuPy passes a NumPy array of one item by value.
        given = np.frombuffer(arguments, np.dtype([("words", np.uint64, (len(arguments) // 8,))]))
        grid, block = (-(-warps // _WARPS_PER_BLOCK),), (_WARPS_PER_BLOCK * LANES,)
        self._kernels[kernel](grid, block, (np.int64(warps), given))
        checkpoint()

    def empty(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory:
        return self._made(self._cupy.empty, shape, np.dtype(dtype))

    def zeros(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory:
        return self._made(self._cupy.zeros, shape, np.dtype(dtype))

    def _made(self, make: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Memory:
        """Allocates an array, in which records are kept as bytes."""
        array = make(shape[0] * dtype.itemsize, np.uint8) if dtype.names else make(shape, dtype)
        return Memory(array, array.data.ptr, dtype)

    def upload(self, array: NDArray[Any]) -> Memory:
        array = np.ascontiguousarray(array)
        copy = self._cupy.asarray(array.view(np.uint8) if array.dtype.names else array)
        return Memory(copy, copy.data.ptr, array.dtype)

    copy_of = upload

    def download(self, memory: Memory, items: int | None = None) -> NDArray[Any]:
        array = memory.array
        if items is not None:
            array = array[: items * (memory.dtype.itemsize if memory.dtype.names else 1)]
        host: NDArray[Any] = self._cupy.asnumpy(array)
        return host.view(memory.dtype)

    def sorted_vectors(self, matrix: Memory) -> Memory:
        array = self._cupy.ascontiguousarray(self._cupy.sort(matrix.array, axis=-1))
        return Memory(array, array.data.ptr, matrix.dtype)

    def release(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()
        self._cupy.get_default_pinned_memory_pool().free_all_blocks()
