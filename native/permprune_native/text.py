"""Calls the compiled text reader and printer."""

import ctypes
import json
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from permprune_core.text.compiled import Grammar, Scanned
from permprune_core.text.dialects.infix import BINARY
from permprune_core.text.printer import Layout, Rank
from permprune_core.trees.arrays import Ints, offsets_of
from permprune_core.trees.tree import NODE
from permprune_gpu.source import struct_source
from permprune_native.libraries import own_file

# The sets of ranks are bit masks.
_SHAPE = np.dtype([(name, np.int32) for name in ("rank", "brackets_first", "brackets_rest")])
_DELIVER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_UTF8 = ("utf-8", "surrogatepass")  # so that any Python string comes back as it was


@cache
def text_source() -> str:
    """Returns text.cpp, after the constants and structs that it shares with Python."""
    longest_first = sorted(BINARY.items(), key=lambda item: -len(item[0]))
    signs = ", ".join(f"{{{json.dumps(sign)}, {rank:d}}}" for sign, rank in longest_first)
    codes = [f"{type(each).__name__.upper()}_{each.name} = {each:d}" for each in (*Grammar, *Rank)]
    header = [
        "#include <string_view>\n#include <utility>\ntypedef long long i64;",
        f"constexpr int {', '.join(codes)};",
        f"constexpr std::pair<std::string_view, int> BINARY_SIGNS[] = {{{signs}}};",
    ]
    structs = struct_source("Node", NODE), struct_source("Shape", _SHAPE)
    return "\n".join([*header, *structs, own_file("text.cpp")])


class NativeText:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.scan.restype = library.print.restype = ctypes.c_bool

    def scan(self, texts: Sequence[str], grammar: Grammar) -> Scanned:
        lengths = np.empty(len(texts), dtype=np.int64)
        delivered = _call(self._library.scan, 3, *_joined(texts), len(texts), grammar, lengths)
        nodes = np.frombuffer(bytearray(delivered[0]), dtype=NODE)
        tokens = delivered[1].decode(*_UTF8).split("\0")[:-1]
        return Scanned(nodes, lengths, tokens, np.frombuffer(delivered[2], dtype=np.int64))

    def print_trees(self, layout: Layout) -> list[str]:
        batch, ends = layout.batch, np.empty(len(layout.batch), dtype=np.int64)
        pieces = [text for s in layout.shapes for text in (s.opening, *s.between, s.closing)]
        shapes = [(s.rank, _mask(s.brackets_first), _mask(s.brackets_rest)) for s in layout.shapes]
        trees = (batch.nodes, layout.look, batch.roots, len(batch))
        looks = (np.array(shapes, dtype=_SHAPE), len(shapes), *_joined([*pieces, *layout.leaves]))
        [text] = _call(self._library.print, 1, *trees, *looks, ends)
        return [text[first:stop].decode(*_UTF8) for first, stop in pairwise([0, *ends.tolist()])]


def _mask(ranks: frozenset[int]) -> int:
    return sum(1 << rank for rank in ranks)


def _joined(texts: Sequence[str]) -> tuple[bytes, Ints]:
    encoded = [text.encode(*_UTF8) for text in texts]
    return b"".join(encoded), offsets_of(np.fromiter(map(len, encoded), np.int64, len(texts)))


def _call(function: Any, results: int, *arguments: Any) -> list[bytes]:
    """Calls a compiled function, and returns the results that it delivers."""
    delivered: list[bytes] = []
    deliver = _DELIVER(lambda address, length: delivered.append(ctypes.string_at(address, length)))
    if not function(*map(_in_c, arguments), deliver) or len(delivered) < results:
        raise MemoryError
    return delivered


def _in_c(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument
