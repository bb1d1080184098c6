"""The few CuPy calls that `permprune_gpu` makes, stricter than CuPy is.

Device arrays are their own type and never convert implicitly. New memory holds junk. Kernel
arguments must be contiguous and match the C signature.
"""

import ctypes
from collections import Counter
from types import SimpleNamespace

import numpy as np

from tests.engine.emulator.build import build, signatures

_POINTEES = {
    "double*": np.float64,
    "i64*": np.int64,
    "u64*": np.uint64,
    "bool*": np.bool_,
    "Node*": np.uint8,
    "Decision*": np.uint8,
    "Link*": np.int32,
}
# CuPy passes a Python int or float as 64 bits, and a NumPy scalar as it is.
_SCALARS = {
    "i64": (int, ctypes.c_longlong),
    "u64": (np.uint64, ctypes.c_ulonglong),
    "double": (float, ctypes.c_double),
}


class DeviceArray:
    def __init__(self, memory):
        self._memory = memory
        self.shape, self.size, self.dtype = memory.shape, memory.size, memory.dtype

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array reached NumPy without being downloaded")

    def __bool__(self):
        raise TypeError("a device array was used as a truth value")

    @property
    def T(self):
        return DeviceArray(self._memory.T)

    def copy(self):
        return DeviceArray(self._memory.copy())


def _memory_of(array):
    if not isinstance(array, DeviceArray):
        raise TypeError(f"expected a device array, got {type(array).__name__}")
    return array._memory


def _c_argument(c_type, argument):
    if c_type in _SCALARS:
        python_type, convert = _SCALARS[c_type]
        if type(argument) is not python_type:
            raise TypeError(f"a {c_type} parameter got {type(argument).__name__}")
        return convert(argument)
    memory = _memory_of(argument)
    if memory.dtype != _POINTEES[c_type] or not memory.flags.c_contiguous:
        raise TypeError(f"a {c_type} parameter got {memory.dtype}, or was not contiguous")
    return ctypes.c_void_p(memory.ctypes.data)


class _Module:
    def __init__(self, code, traffic):
        self._code, self._traffic = code, traffic

    def compile(self):
        self._library = build(self._code)

    def get_function(self, name):
        types, launcher = signatures(self._code)[name], getattr(self._library, f"launch_{name}")

        def launch(grid, block, arguments):
            (blocks,), (block_threads,) = grid, block
            assert type(blocks) is int and 0 < blocks < 2**31 and 0 < block_threads <= 1024
            converted = [_c_argument(*pair) for pair in zip(types, arguments, strict=True)]
            self._traffic["launches"] += 1
            self._traffic[name] += 1
            launcher(ctypes.c_uint(blocks), ctypes.c_uint(block_threads), *converted)

        return launch


class StandInCuPy:
    """`traffic` counts the launches, by kernel too, and the transfers."""

    cuda = SimpleNamespace(
        runtime=SimpleNamespace(
            deviceSynchronize=lambda: None,
            getDevice=lambda: 0,
            getDeviceProperties=lambda device: {"name": b"emulated device"},
            memGetInfo=lambda: (2**29, 2**29),
        )
    )

    def __init__(self):
        self.traffic = Counter()

    def RawModule(self, *, code, options):
        assert "--fmad=false" in options
        return _Module(code, self.traffic)

    def asarray(self, a):
        assert isinstance(a, np.ndarray) and a.dtype.kind in "biuf"
        self.traffic.update(uploads=1, bytes_up=a.nbytes)
        return DeviceArray(a.copy(order="K"))

    def asnumpy(self, a):
        self.traffic.update(downloads=1, bytes_down=_memory_of(a).nbytes)
        return _memory_of(a).copy()

    def empty(self, shape, dtype):
        memory = np.empty(shape, dtype)
        memory.view(np.uint8)[...] = 0x5A
        return DeviceArray(memory)

    def zeros(self, shape, dtype):
        return DeviceArray(np.zeros(shape, dtype))

    def ascontiguousarray(self, a):
        return DeviceArray(np.ascontiguousarray(_memory_of(a)))

    def matmul(self, x1, x2):
        # CuPy promises no layout for a product, so give the less convenient one.
        return DeviceArray(np.asfortranarray(_memory_of(x1) @ _memory_of(x2)))

    def sort(self, a, axis):
        return DeviceArray(np.sort(_memory_of(a), axis=axis))

    def lexsort(self, keys):
        return DeviceArray(np.lexsort(_memory_of(keys)))
