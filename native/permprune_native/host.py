"""The host as a device for the kernels."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from permprune_core.backend.steps import BLOCK_ROWS
from permprune_core.trees.progress import checkpoint
from permprune_gpu.device import Device, Memory
from permprune_gpu.source import kernel_parameters

_ALIGNMENT = 64  # the kernels take it for granted of every warp of lanes
_WARPS_PER_THREAD = 4


class HostDevice(Device):
    span = BLOCK_ROWS
    flip_bytes = 2**19  # stays in a core's cache while every test reads it

    def __init__(self, library: ctypes.CDLL, threads: int) -> None:
        self._threads, self.busy_warps = threads, _WARPS_PER_THREAD * threads
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, *[ctypes.c_int64] * 3)
        self._kernels = {
            name: signature((f"launch_{name}", library)) for name in kernel_parameters()
        }

    def run(self, kernel: str, warps: int, arguments: bytes) -> None:
        done = 0
        while done < warps:  # each call releases the GIL, and returns after a short while
            done = self._kernels[kernel](arguments, done, warps, self._threads)
            checkpoint()

    def empty(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory:
        dtype = np.dtype(dtype)
        room = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, dtype=np.uint8)
        start = ctypes.addressof(ctypes.c_char.from_buffer(room.data))  # quicker than `room.ctypes`
        skipped = -start % _ALIGNMENT
        return Memory(np.ndarray(shape, dtype, room, skipped), start + skipped, dtype)

    def zeros(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory:
        memory = self.empty(*shape, dtype=dtype)
        ctypes.memset(memory.address, 0, memory.array.nbytes)
        return memory

    def upload(self, array: NDArray[Any]) -> Memory:
        if array.dtype == np.float64:
            return self.copy_of(array)
        array = np.ascontiguousarray(array)
        return Memory(array, array.ctypes.data, array.dtype)

    def copy_of(self, array: NDArray[Any]) -> Memory:
        memory = self.empty(*array.shape, dtype=array.dtype)
        # NumPy copies records field by field, and their bytes far sooner.
        kind = np.dtype(f"V{array.itemsize}") if array.dtype.names else array.dtype
        memory.array.view(kind)[...] = array.view(kind)
        return memory

    def download(self, memory: Memory, items: int | None = None) -> NDArray[Any]:
        return memory.array[:items]

    def sorted_vectors(self, matrix: Memory) -> Memory:
        matrix.array.sort()
        return matrix

    def release(self) -> None:
        """Does nothing, as no memory is pooled."""
