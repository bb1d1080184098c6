"""What runs the kernels, and how their arguments reach it."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from permprune_gpu.records import NUMBERS, RECORDS
from permprune_gpu.source import Parameters, kernel_parameters, struct_fields

_POINTEES = {f"{name}*": dtype for name, dtype in (NUMBERS | RECORDS).items()}
_POINTEES |= {f"const {kind}": dtype for kind, dtype in _POINTEES.items()}
_SCALARS = {"i64": "q", "u64": "Q", "double": "d"}


class Memory(NamedTuple):
    array: Any  # of the device's own kind
    address: int
    dtype: np.dtype[Any]

    def after(self, items: int) -> "Memory":
        """Returns the rest of this memory, for a kernel's use only."""
        return Memory(self.array, self.address + items * self.dtype.itemsize, self.dtype)


class Struct(NamedTuple):
    kind: str
    content: bytes
    fields: dict[str, Any]  # which also keeps alive the memory that it points to

    def replace(self, **changes: Any) -> "Struct":
        return struct_of(self.kind, **self.fields | changes)


class _Signature:
    """Packs the values of C declarations, after checking their types."""

    def __init__(self, parameters: Parameters) -> None:
        kinds = list(enumerate(parameters.values()))
        self._parameters = list(parameters.items())
        self._pointers = [(at, _POINTEES[kind]) for at, kind in kinds if kind in _POINTEES]
        self._read_only = {at for at, kind in kinds if kind.startswith("const ")}
        self._structs = [(at, kind) for at, kind in kinds if kind in struct_fields()]
        codes = [_SCALARS.get(kind, "Q") for _, kind in kinds]
        for at, kind in self._structs:
            codes[at] = f"{8 * len(struct_fields()[kind])}s"
        self._packing = struct.Struct("".join(codes))

    def uploaded(self, values: Sequence[Any], device: "Device") -> list[Any]:
        """Returns the values, with each NumPy array for a `const` pointer on the device."""
        return [
            device.upload(value) if type(value) is np.ndarray and at in self._read_only else value
            for at, value in enumerate(values)
        ]

    def packed(self, values: Sequence[Any]) -> bytes:
        if len(values) != len(self._parameters):
            raise TypeError(f"the number of arguments is not a match for {self._parameters}")
        words = list(values)
        for at, dtype in self._pointers:
            value = values[at]
            if value is not None and (type(value) is not Memory or value.dtype != dtype):
                raise self._misfit(at)
            words[at] = value.address if value else 0
        for at, kind in self._structs:
            if type(values[at]) is not Struct or values[at].kind != kind:
                raise self._misfit(at)
            words[at] = values[at].content
        return self._packing.pack(*words)

    def _misfit(self, at: int) -> TypeError:
        return TypeError("the argument `{}` is not a {}".format(*self._parameters[at]))


@cache
def _signature(name: str) -> _Signature:
    return _Signature((kernel_parameters() | struct_fields())[name])


def struct_of(kind: str, **fields: Any) -> Struct:
    """Packs one of the structs that the kernels declare. A null pointer is None."""
    values = [fields[name] for name in struct_fields()[kind]]
    return Struct(kind, _signature(kind).packed(values), fields)


class Device(ABC):
    span: int  # the rows that a warp takes, where that is free to choose
    busy_warps: int  # how many warps keep it busy
    flip_bytes: int  # how much of the flip matrix all the tests work through before the next part

    def launch(self, kernel: str, warps: int, *arguments: Any) -> None:
        """Runs a kernel. It may be given NumPy arrays for whatever it only reads."""
        given = _signature(kernel).uploaded(arguments, self)  # these must outlive the launch
        packed = _signature(kernel).packed(given)
        if warps:
            self.run(kernel, warps, packed)

    def struct(self, kind: str, **fields: Any) -> Struct:
        """Packs one of the kernels' structs, which may be given NumPy arrays in the same way."""
        names = struct_fields()[kind]
        values = _signature(kind).uploaded([fields[name] for name in names], self)
        return Struct(kind, _signature(kind).packed(values), dict(zip(names, values, strict=True)))

    def spans(self, cells: int) -> int:
        return -(-cells // self.span)

    def shares(self, items: int, most: int) -> int:
        """Returns into how many parts to cut each item's work, which is a power of two."""
        return 1 << max(0, min(self.busy_warps // items, most).bit_length() - 1)

    @abstractmethod
    def run(self, kernel: str, warps: int, arguments: bytes) -> None:
        """Starts a kernel. It may still run afterwards, but ends before any later one starts."""

    @abstractmethod
    def empty(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory: ...

    @abstractmethod
    def zeros(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory: ...

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Memory:
        """Gives an array to the kernels to read. It must not change afterwards."""

    @abstractmethod
    def copy_of(self, array: NDArray[Any]) -> Memory:
        """Gives the kernels a copy of an array, which they may change."""

    @abstractmethod
    def download(self, memory: Memory, items: int | None = None) -> NDArray[Any]:
        """Returns all of the memory, or its first items. Later kernels may change the array."""

    @abstractmethod
    def sorted_vectors(self, matrix: Memory) -> Memory:
        """Sorts each vector, and may overwrite the matrix."""

    @abstractmethod
    def release(self) -> None:
        """Gives back whatever memory is pooled."""
