"""The packed form of dialect `json`, which is read in bulk.

The request lists its `symbols` once. A tree is then `codes` in prefix order, each the index of a
symbol, or NEXT_CONSTANT for the next of the tree's `constants`.
"""

from abc import abstractmethod
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from permprune_core.text.builder import constant_symbol, infer_types, needs_types, records_of
from permprune_core.text.compiled import CompiledText
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.decision_trees import (
    bind,
    json_number,
    read_decisions,
    read_labels,
    read_split,
    read_value,
)
from permprune_core.text.dialects.json import JsonNotation
from permprune_core.trees.arrays import (
    Bools,
    Floats,
    Ints,
    Records,
    even_tiles,
    offsets_of,
    stable_order,
)
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import TreeError
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import canonical
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import ABSENT, DECISION_NODE, Batch, Tree, depths, prefix_order

NEXT_CONSTANT = -1

Packed = tuple[Ints, Floats]  # a tree's codes and constants
_TREES_PER_PAUSE = 1024


def problems_of(trees: list[Packed], arities: Ints) -> list[str]:
    """`arities` has one for each symbol, and then a 0 for NEXT_CONSTANT."""
    codes, offsets = joined(trees)
    firsts, unknown = offsets[:-1], (codes < NEXT_CONSTANT) | (codes >= len(arities) - 1)
    incomplete = malformed(arities[np.where(unknown, NEXT_CONSTANT, codes)], offsets)
    miscounted = np.add.reduceat(codes == NEXT_CONSTANT, firsts) != [len(c) for _, c in trees]
    problems = {
        "A code is neither -1 nor the index of a symbol.": np.add.reduceat(unknown, firsts) > 0,
        "The codes do not make exactly one tree in prefix order.": incomplete,
        "`constants` must have one number for each code of -1.": miscounted,
    }
    return np.select(list(problems.values()), list(problems), "").tolist()


def malformed(arities: Ints, offsets: Ints) -> Bools:
    """The operands still to come must reach 0 at a tree's last node, and only there."""
    firsts, totals = offsets[:-1], offsets_of(arities - 1)
    complete = 1 + totals[1:] - np.repeat(totals[firsts], np.diff(offsets)) == 0
    return (np.add.reduceat(complete, firsts) != 1) | ~complete[offsets[1:] - 1]


def in_postfix_order(prefix: Records, offsets: Ints) -> Records:
    """Also fills in each node's size and origin."""
    mirrored = _postfix_sizes(prefix["arity"][::-1], offsets[-1] - offsets[::-1])
    sizes, position = mirrored[::-1], np.arange(len(prefix))
    prefix["size"] = sizes
    prefix["origin"] = position - np.repeat(offsets[:-1], np.diff(offsets))
    postfix = np.empty_like(position)
    postfix[position + sizes - 1 - depths(mirrored)[::-1]] = position
    return prefix.take(postfix)


def arrays_of(source: dict[str, Any]) -> Packed:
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


def joined(trees: list[Packed]) -> tuple[Ints, Ints]:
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


class PackedFormulas(PackedNotation):
    def __init__(self, scope: Scope, symbols: Sequence[object]) -> None:
        super().__init__(scope)
        read = []
        for number, node in enumerate(symbols):
            try:
                read.append(self.symbol(node))
            except TreeError as error:
                raise error.at(f"symbol {number}") from None
        read.append((constant_symbol(None, 0.0), 0))  # where NEXT_CONSTANT points
        self._nodes = records_of([symbol for symbol, _ in read])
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
            "constants": list(map(json_number, nodes["value"][is_constant].tolist())),
        }


def are_decisions(symbols: object) -> bool:
    match symbols:
        case [{"value": _}, *_]:
            return True
    return False


class _LazySplits(Sequence[Split | None]):
    """Scoring a tree does not need them. Only writing it does."""

    def __init__(self, make: Callable[[], Sequence[Split | None]]) -> None:
        self._make = make

    @cached_property
    def _splits(self) -> Sequence[Split | None]:
        return self._make()

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, node: Any) -> Any:
        return self._splits[node]


class PackedDecisions(PackedNotation):
    def __init__(self, scope: Scope, symbols: Sequence[Any], classes: object = None) -> None:
        super().__init__(scope)
        self._symbols = symbols
        self._classes = None if classes is None else read_labels(classes, "classes")
        codes = {canonical(label): code for code, label in enumerate(self._classes or ())}
        records, conditions = [], []
        for number, node in enumerate(symbols):
            try:
                split, value = read_split(node), read_value(node["value"], codes or None)
                if "count" in node or "shares" in node:
                    raise TreeError("syntax", "a symbol has no `count` and no `shares`.")
                op, column, own, _ = bind(split, scope) if split else (CONSTANT, 0, [], None)
            except TreeError as error:
                raise error.at(f"symbol {number}") from None
            missing = split.missing if split else 0
            records.append((op, len(own), 0, 0, column, missing, value, 0, np.nan))
            conditions += own
        self._nodes = np.array([*records, (0,) * 9], dtype=DECISION_NODE)
        self._conditions = np.array(conditions, dtype=np.float64)
        self._first_condition = offsets_of(self._nodes["arity"])

    def _arrays(self, source: dict[str, Any]) -> Packed:
        codes, constants = arrays_of(source)
        if len(constants):
            raise TreeError("syntax", "A packed decision tree has no `constants`.")
        return codes, constants

    def _unpack(self, trees: list[Packed]) -> Sequence[Tree]:
        codes, offsets = joined(trees)
        nodes = in_postfix_order(self._nodes.take(codes), offsets)
        batch = Batch(nodes, offsets, np.arange(len(trees)))
        symbols, links = codes[offsets[batch.tree] + nodes["origin"]], batch.links
        firsts = self._first_condition[symbols[links.parent[links.children]]]
        nodes["branch"][links.children] = self._conditions[firsts + links.slot[links.children]]
        values, parsed = self._nodes["value"], []
        for (own, _), first in zip(trees, offsets.tolist(), strict=False):
            splits = _LazySplits(partial(self._splits_of, own))
            model = DecisionModel(splits, values[own], self._classes, None, None, {})
            parsed.append(DecisionTree(nodes[first : first + len(own)], model=model))
        return parsed

    def _splits_of(self, codes: Ints) -> Sequence[Split | None]:
        nodes = [self._symbols[code] | {"value": 0} for code in codes.tolist()]
        return read_decisions({"nodes": nodes}, self.scope).model.splits
