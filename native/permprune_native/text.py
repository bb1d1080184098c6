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
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import NODE
from permprune_gpu.source import struct_source
from permprune_native.libraries import own_file

# The sets of ranks are bit masks.
_SHAPE = np.dtype([(name, np.int32) for name in ("rank", "brackets_first", "brackets_rest")])
_DELIVER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_UTF8 = ("utf-8", "surrogatepass")  # so that any Python string comes back as it was


@cache
def text_source() -> str:
    longest_first = sorted(BINARY.items(), key=lambda item: -len(item[0]))
    signs = ", ".join(f"{{{json.dumps(sign)}, {rank:d}}}" for sign, rank in longest_first)
    codes = [f"{type(each).__name__.upper()}_{each.name} = {each:d}" for each in (*Grammar, *Rank)]
    return "\n".join(
        [
            "#include <string_view>\n#include <utility>\ntypedef long long i64;",
            f"constexpr int OP_CONSTANT = {CONSTANT}, {', '.join(codes)};",
            f"constexpr std::pair<std::string_view, int> BINARY_SIGNS[] = {{{signs}}};",
            struct_source("Node", NODE),
            struct_source("Shape", _SHAPE),
            own_file("text.cpp"),
        ]
    )


class NativeText:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.scan.restype = library.print.restype = ctypes.c_bool

    def scan(self, texts: Sequence[str], grammar: Grammar) -> Scanned:
        lengths = np.empty(len(texts), dtype=np.int64)
        nodes, tokens, arities = _call(
            self._library.scan, 3, *_joined(texts), len(texts), grammar, lengths
        )
        return Scanned(
            np.frombuffer(bytearray(nodes), dtype=NODE),
            lengths,
            tokens.decode(*_UTF8).split("\0")[:-1],
            np.frombuffer(arities, dtype=np.int64),
        )

    def print_trees(self, layout: Layout) -> list[str]:
        batch, shapes = layout.batch, []
        pieces: list[str] = []
        for shape in layout.shapes:
            pieces += (shape.opening, *shape.between, shape.closing)
            shapes.append((shape.rank, _mask(shape.brackets_first), _mask(shape.brackets_rest)))
        ends = np.empty(len(batch), dtype=np.int64)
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
    """Gives what the function delivers."""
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
