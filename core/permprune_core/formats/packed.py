"""The packed form of dialect `json`, which is read in bulk.

The request lists its `symbols` once. A tree is then `codes` in prefix order, each the index of a
symbol, or NEXT_CONSTANT for the next of the tree's `constants`.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from permprune_core.arrays import Floats, Ints, offsets_of, stable_order
from permprune_core.formats.builder import Parsed, constant_symbol, infer_types, needs_types
from permprune_core.formats.dialect import Scope
from permprune_core.formats.errors import TreeError
from permprune_core.formats.json import JsonNotation
from permprune_core.formats.json_numbers import stored
from permprune_core.operators import CONSTANT
from permprune_core.tree import NODE, Tree, depths

NEXT_CONSTANT = -1


class PackedNotation(JsonNotation):
    """Trees in the ordinary form may stand among the packed ones."""

    def __init__(self, scope: Scope, symbols: Sequence[object]) -> None:
        super().__init__(scope)
        read = []
        for number, node in enumerate(symbols):
            try:
                read.append(self.symbol(node))
            except TreeError as error:
                raise error.at(f"symbol {number}") from None
        read.append((constant_symbol("", 0.0), 0))  # where NEXT_CONSTANT points
        self._nodes = np.frombuffer(bytearray().join([s.record for s, _ in read]), dtype=NODE)
        self._nodes["arity"] = [min(arity, 2**31 - 1) for _, arity in read]
        self._labels = np.array([symbol.label for symbol, _ in read], dtype=object)
        self._typed = any(needs_types(symbol) for symbol, _ in read)

    def read(self, source: object) -> Parsed:
        [outcome] = self.read_all([source])
        if isinstance(outcome, TreeError):
            raise outcome
        return outcome

    def read_all(self, sources: Sequence[object]) -> list[Parsed | TreeError]:
        outcomes: dict[int, Parsed | TreeError] = {}
        arrays: dict[int, tuple[Ints, Floats]] = {}
        for number, source in enumerate(sources):
            try:
                if isinstance(source, dict) and "codes" in source:
                    arrays[number] = _arrays(source)
                else:
                    outcomes[number] = super().read(source)
            except TreeError as error:
                outcomes[number] = error
        if arrays:
            for number, problem in zip(
                list(arrays), self._problems(list(arrays.values())), strict=True
            ):
                if problem:
                    outcomes[number] = TreeError("syntax", problem)
                    del arrays[number]
        if arrays:
            outcomes.update(zip(arrays, self._unpack(list(arrays.values())), strict=True))
        return [outcomes[number] for number in range(len(sources))]

    def _problems(self, trees: list[tuple[Ints, Floats]]) -> list[str]:
        codes, offsets = _joined(trees)
        firsts, lengths = offsets[:-1], np.diff(offsets)
        unknown = (codes < NEXT_CONSTANT) | (codes >= len(self._nodes) - 1)
        totals = offsets_of(self._nodes["arity"][np.where(unknown, NEXT_CONSTANT, codes)] - 1)
        # The operands still to come must reach 0 at a tree's last node, and only there.
        complete = 1 + totals[1:] - np.repeat(totals[firsts], lengths) == 0
        malformed = (np.add.reduceat(complete, firsts) != 1) | ~complete[offsets[1:] - 1]
        miscounted = np.add.reduceat(codes == NEXT_CONSTANT, firsts) != [len(c) for _, c in trees]
        problems = {
            "A code is neither -1 nor the index of a symbol.": np.add.reduceat(unknown, firsts) > 0,
            "The codes do not make exactly one tree in prefix order.": malformed,
            "`constants` must have one number for each code of -1.": miscounted,
        }
        return np.select(list(problems.values()), list(problems), "").tolist()

    def _unpack(self, trees: list[tuple[Ints, Floats]]) -> list[Parsed]:
        codes, offsets = _joined(trees)
        prefix = self._nodes.take(codes)
        prefix["value"][codes == NEXT_CONSTANT] = np.concatenate([values for _, values in trees])
        mirrored = _postfix_sizes(prefix["arity"][::-1], offsets[-1] - offsets[::-1])
        sizes, position = mirrored[::-1], np.arange(len(codes))
        prefix["size"], prefix["origin"] = (
            sizes,
            position - np.repeat(offsets[:-1], np.diff(offsets)),
        )
        postfix = np.empty_like(position)
        postfix[position + sizes - 1 - depths(mirrored)[::-1]] = position
        nodes, labels = prefix.take(postfix), self._labels[codes].tolist()

        parsed = []
        for (own_codes, _), first in zip(trees, offsets.tolist(), strict=False):
            own = slice(first, first + len(own_codes))
            if self._typed:
                infer_types(nodes[own])
            parsed.append(Parsed(Tree(nodes[own], labels[own], codes=own_codes), []))
        return parsed

    def write(self, tree: Tree) -> dict[str, Any]:
        if tree.codes is None:
            return super().write(tree)
        nodes = tree.nodes.take(tree.nodes["origin"].argsort())
        is_constant = nodes["op"] == CONSTANT
        return {
            "codes": np.where(is_constant, NEXT_CONSTANT, tree.codes[nodes["origin"]]).tolist(),
            "constants": list(map(stored, nodes["value"][is_constant].tolist())),
        }


def _arrays(source: dict[str, Any]) -> tuple[Ints, Floats]:
    constants = source.get("constants", [])
    try:
        if source.keys() <= {"codes", "constants"} and None not in constants:
            codes = np.frombuffer(array("q", source["codes"]), dtype=np.int64)
            values = np.array(constants, dtype=np.float64)
            if len(codes) and values.ndim == 1:
                return codes, values
    except (TypeError, ValueError, OverflowError):
        pass
    raise TreeError("syntax", "A packed tree has whole-number `codes`, and a list of `constants`.")


def _joined(trees: list[tuple[Ints, Floats]]) -> tuple[Ints, Ints]:
    lengths = np.array([len(codes) for codes, _ in trees])
    return np.concatenate([codes for codes, _ in trees]), offsets_of(lengths)


def _postfix_sizes(arities: Ints, offsets: Ints) -> Ints:
    """On a stack, a subtree ends at the height at which its first leaf was pushed."""
    trees_before = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    order = stable_order(np.cumsum(1 - arities) - trees_before)
    latest_leaf = np.maximum.accumulate(np.where(arities[order] == 0, np.arange(len(order)), 0))
    sizes = np.empty_like(order)
    sizes[order] = order - order[latest_leaf] + 1
    return sizes
