"""What runs the kernels, and how their arguments reach it."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from permprune_core.work import Work
from permprune_gpu.records import NUMBERS, RECORDS
from permprune_gpu.source import Parameters, kernel_parameters, struct_fields

_POINTEES = {f"{name}*": dtype for name, dtype in (NUMBERS | RECORDS).items()}
_SCALARS = {"i64": struct.Struct("q"), "u64": struct.Struct("Q"), "double": struct.Struct("d")}


@dataclass(frozen=True, slots=True)
class Memory:
    array: Any  # of the device's own kind
    address: int
    dtype: np.dtype[Any]


@dataclass(frozen=True, slots=True)
class Struct:
    kind: str
    content: bytes
    fields: dict[str, Any]  # which also keeps alive the memory that it points to


def struct_of(kind: str, **fields: Any) -> Struct:
    """One of the structs that the kernels declare. A null pointer is None."""
    declared = struct_fields()[kind]
    return Struct(kind, _packed(declared, [fields[name] for name in declared]), fields)


def _packed(parameters: Parameters, values: Iterable[Any]) -> bytes:
    words = []
    for (name, kind), value in zip(parameters.items(), values, strict=True):
        if kind in _SCALARS:
            words.append(_SCALARS[kind].pack(value))
        elif isinstance(value, Struct) and value.kind == kind:
            words.append(value.content)
        elif isinstance(value, Memory) and value.dtype == _POINTEES.get(kind):
            words.append(_SCALARS["u64"].pack(value.address))
        elif value is None and kind in _POINTEES:
            words.append(bytes(8))
        else:
            raise TypeError(f"the argument `{name}` is not a {kind}")
    return b"".join(words)


class Device(ABC):
    span: int  # the rows that a group takes, where that is free to choose
    busy_groups: int  # how many groups keep it busy
    flip_bytes: int  # how much of the flip matrix to work through at a time

    def launch(self, kernel: str, groups: int, *arguments: Any) -> Work[None]:
        packed = _packed(kernel_parameters()[kernel], arguments)
        if groups:
            yield from self.run(kernel, groups, packed)

    def spans(self, cells: int) -> int:
        return -(-cells // self.span)

    def shares(self, items: int, most: int) -> int:
        """Into how many parts to cut each item's work: a power of two."""
        return 1 << max(0, min(self.busy_groups // items, most).bit_length() - 1)

    @abstractmethod
    def run(self, kernel: str, groups: int, arguments: bytes) -> Work[None]:
        """The work may still be going on afterwards, but ends before anything later starts."""

    @abstractmethod
    def empty(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory: ...

    @abstractmethod
    def zeros(self, *shape: int, dtype: DTypeLike = np.float64) -> Memory: ...

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Memory:
        """For kernels to read. The array must not change afterwards."""

    @abstractmethod
    def download(self, memory: Memory) -> NDArray[Any]: ...

    @abstractmethod
    def sorted_vectors(self, matrix: Memory) -> Memory:
        """The matrix may be overwritten."""

    @abstractmethod
    def release(self) -> None:
        """Give back whatever memory is pooled."""
