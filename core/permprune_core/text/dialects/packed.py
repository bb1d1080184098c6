"""The packed form of dialect `json`, which is read in bulk.

The request lists its `symbols` once. A tree is then `codes` in prefix order, each the index of a
symbol, or NEXT_CONSTANT for the next of the tree's `constants`.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from permprune_core.text.builder import constant_symbol, infer_types, needs_types, nodes_of
from permprune_core.text.compiled import CompiledText
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.json import JsonNotation
from permprune_core.text.dialects.json_numbers import stored
from permprune_core.text.dialects.packed_codes import (
    NEXT_CONSTANT,
    Packed,
    arrays_of,
    in_postfix_order,
    joined,
    problems_of,
)
from permprune_core.trees.arrays import Records, even_tiles
from permprune_core.trees.errors import TreeError
from permprune_core.trees.forest import Forest
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import ABSENT, Tree, prefix_order

_TREES_PER_PAUSE = 1024


def _is_packed(source: object) -> bool:
    return isinstance(source, dict) and "codes" in source


class PackedNotation(JsonNotation):
    """Trees in the ordinary form may stand among the packed ones."""

    _nodes: Records  # one for each symbol, and then one where NEXT_CONSTANT points

    @abstractmethod
    def _unpack(self, trees: list[Packed]) -> Sequence[Tree]: ...

    def _arrays(self, source: dict[str, Any]) -> Packed:
        return arrays_of(source)

    def read(self, source: object) -> Tree:
        if not _is_packed(source):
            return super().read(source)
        [outcome] = self._read_packed({0: source}).values()
        if isinstance(outcome, TreeError):
            raise outcome
        return outcome

    def read_all(self, sources: Sequence[object], compiled: CompiledText | None) -> Forest:
        packed = [(number, source) for number, source in enumerate(sources) if _is_packed(source)]
        others = (each for each in enumerate(sources) if not _is_packed(each[1]))
        parts = [self.read_each(others)]
        for tile in even_tiles(len(packed), _TREES_PER_PAUSE):
            parts.append(Forest.of(self._read_packed(dict(packed[tile])), self.scope.labels))
            checkpoint()
        return Forest.joined(parts)

    def _read_packed(self, sources: Mapping[int, Any]) -> dict[int, Tree | TreeError]:
        outcomes: dict[int, Tree | TreeError] = {}
        arrays: dict[int, Packed] = {}
        for number, source in sources.items():
            try:
                arrays[number] = self._arrays(source)
            except TreeError as error:
                outcomes[number] = error
        if arrays:
            problems = problems_of(list(arrays.values()), self._nodes["arity"])
            for number, problem in zip(list(arrays), problems, strict=True):
                if problem:
                    outcomes[number] = TreeError("syntax", problem)
                    del arrays[number]
        if arrays:
            outcomes.update(zip(arrays, self._unpack(list(arrays.values())), strict=True))
        return outcomes


class PackedExpressions(PackedNotation):
    def __init__(self, scope: Scope, symbols: Sequence[object]) -> None:
        super().__init__(scope)
        read = []
        for number, node in enumerate(symbols):
            try:
                read.append(self.symbol(node))
            except TreeError as error:
                raise error.at(f"symbol {number}") from None
        read.append((constant_symbol(None, 0.0), 0))  # where NEXT_CONSTANT points
        self._nodes = nodes_of([symbol for symbol, _ in read])
        self._nodes["arity"] = [min(arity, 2**31 - 1) for _, arity in read]
        # A label for each symbol, so that a node's label tells its code.
        self._first_label = scope.labels.extend(
            ["" if s.label is None else s.label for s, _ in read], [s.value for s, _ in read]
        )
        self._nodes["label"] = self._first_label + np.arange(len(read))
        self._nodes["label"][self._nodes["op"] == CONSTANT] = ABSENT
        self._typed = any(needs_types(symbol) for symbol, _ in read)

    def _unpack(self, trees: list[Packed]) -> list[Tree]:
        codes, offsets = joined(trees)
        prefix = self._nodes.take(codes)
        prefix["value"][codes == NEXT_CONSTANT] = np.concatenate([values for _, values in trees])
        nodes = in_postfix_order(prefix, offsets)
        parsed = []
        for (own_codes, _), first in zip(trees, offsets.tolist(), strict=False):
            own = slice(first, first + len(own_codes))
            if self._typed:
                infer_types(nodes[own])
            parsed.append(Tree(nodes[own], self.scope.labels))
        return parsed

    def write_like(self, tree: Tree, source: object) -> dict[str, Any]:
        nodes = tree.nodes.take(prefix_order(tree.nodes))
        is_constant, codes = nodes["op"] == CONSTANT, nodes["label"] - self._first_label
        has_code = (codes >= 0) & (codes < len(self._nodes))
        if not (_is_packed(source) and (is_constant | has_code).all()):
            return self.write(tree)
        return {
            "codes": np.where(is_constant, NEXT_CONSTANT, codes).tolist(),
            "constants": list(map(stored, nodes["value"][is_constant].tolist())),
        }
