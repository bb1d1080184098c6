"""The few CuPy calls that `permprune_gpu` makes, stricter than CuPy is.

Device arrays are their own type and never convert implicitly. New memory holds junk. The kernels
are the host's portable build or, with `warps`, the CUDA source on real threads, which is slow.
"""

import ctypes
import math
import weakref
from collections import Counter
from types import SimpleNamespace

import numpy as np

from permprune_native.libraries import kernels_source, load
from tests.engine.emulator.build import host_libraries, warp_library

_libc = ctypes.CDLL(None)


class DeviceArray:
    """It has an allocation of exactly its own size, so that a sanitizer sees any overrun."""

    def __init__(self, content):
        address = ctypes.c_void_p()
        assert not _libc.posix_memalign(ctypes.byref(address), 256, ctypes.c_size_t(content.nbytes))
        weakref.finalize(self, _libc.free, address)
        room = (ctypes.c_char * content.nbytes).from_address(address.value)
        self._memory = np.ndarray(content.shape, content.dtype, room)
        self._memory[...] = content
        self.data = SimpleNamespace(ptr=address.value)

    def __getitem__(self, part):
        assert isinstance(part, slice) and self._memory.ndim == 1
        return DeviceArray(self._memory[part])

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array reached NumPy without being downloaded")


class _Module:
    def __init__(self, code, cupy):
        self._code, self._cupy = code, cupy

    def get_function(self, name):
        def launch(grid, block, arguments):
            (blocks,), (block_threads,), (groups, given) = grid, block, arguments
            assert type(blocks) is int and 0 < blocks < 2**31
            assert 0 < block_threads <= 1024 and block_threads % 32 == 0
            assert type(groups) is np.int64 and 32 * groups <= blocks * block_threads
            assert type(given) is np.ndarray and given.size == 1  # CuPy passes that by value
            self._cupy.traffic.update(["launches", name.removeprefix("launch_")])
            run = self._on_warps if self._cupy.warps else self._on_host
            run(name, blocks, block_threads, int(groups), given.tobytes())

        return launch

    def _on_host(self, name, blocks, block_threads, groups, given):
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, *[ctypes.c_int64] * 3)
        kernel, done = signature((name, load("portable", kernels_source(), self._cupy.folder))), 0
        while done < groups:
            done = kernel(given, done, groups, 1)

    def _on_warps(self, name, blocks, block_threads, groups, given):
        library = warp_library(self._code)
        library.run_grid.restype = ctypes.c_bool
        shape = (blocks, block_threads, ctypes.c_int64(groups))
        together = library.run_grid(getattr(library, name), *shape, given.ljust(512, b"\0"))
        assert together, f"the lanes of {name} diverged"


class StandInCuPy:
    """`traffic` counts the launches, by kernel too, and the transfers."""

    def __init__(self, warps=False, multiprocessors=4, largest_array=math.inf):
        self.traffic, self.warps, self.folder = Counter(), warps, host_libraries()
        self._largest_array = largest_array
        properties = {"name": b"emulated device", "multiProcessorCount": multiprocessors}
        runtime = SimpleNamespace(
            deviceSynchronize=lambda: None,
            getDevice=lambda: 0,
            getDeviceProperties=lambda device: properties,
            memGetInfo=lambda: (2**29, 2**29),
        )
        self.cuda = SimpleNamespace(runtime=runtime)

    def RawModule(self, *, code, options):
        assert "--fmad=false" in options
        return _Module(code, self)

    def get_default_memory_pool(self):
        return SimpleNamespace(free_all_blocks=lambda: self.traffic.update(["releases"]))

    def get_default_pinned_memory_pool(self):
        return SimpleNamespace(free_all_blocks=lambda: self.traffic.update(["pinned_releases"]))

    def asarray(self, a):
        assert isinstance(a, np.ndarray) and a.dtype.kind in "biuf" and a.flags.c_contiguous
        self.traffic.update(uploads=1, bytes_up=a.nbytes)
        return DeviceArray(a)

    def asnumpy(self, a):
        self.traffic.update(downloads=1, bytes_down=a._memory.nbytes)
        return a._memory.copy()

    def empty(self, shape, dtype):
        array = self.zeros(shape, dtype)
        array._memory.view(np.uint8)[...] = 0x5A
        return array

    def zeros(self, shape, dtype):
        content = np.zeros(shape, dtype)
        assert content.dtype.kind in "biuf"
        if content.nbytes > self._largest_array:
            raise MemoryError  # as CuPy's own error is one
        return DeviceArray(content)

    def ascontiguousarray(self, a):
        return a

    def sort(self, a, axis):
        return DeviceArray(np.sort(a._memory, axis=axis))
