"""The packed form of dialect `json`, which is read in bulk.

The request lists its `symbols` once. A tree is then `codes` in prefix order, each the index of a
symbol, or NEXT_CONSTANT for the next of the tree's `constants`.
"""

from abc import abstractmethod
from array import array
from collections import UserList
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from permprune_core.text.builder import constant_symbol, infer_types, needs_types, records_of
from permprune_core.text.compiled import CompiledText
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import decision_trees
from permprune_core.text.dialects.decision_trees import json_number, read_labels, read_numbered
from permprune_core.text.dialects.json import JsonNotation
from permprune_core.trees.arrays import Bools, Floats, Ints, Records, offsets_of, stable_order
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import TreeError
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import canonical
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import ABSENT, DECISION_NODE, Batch, Tree, depths, prefix_order

NEXT_CONSTANT = -1
_TREES_PER_PAUSE = 1024


class _PackedNotation(JsonNotation):
    """Reads packed trees, and any in the ordinary form that stand among them."""

    _HAS_CONSTANTS = True
    _nodes: Records  # one for each symbol, and then one where NEXT_CONSTANT points

    @abstractmethod
    def _unpack(self, codes: Ints, offsets: Ints, constants: Floats) -> Sequence[Tree]:
        """Builds the trees whose codes, and whose constants, are joined end to end."""

    def read(self, source: object) -> Tree:
        outcome = self._read_packed({0: source})[0] if _is_packed(source) else super().read(source)
        if isinstance(outcome, TreeError):
            raise outcome
        return outcome

    def read_all(self, sources: Sequence[object], compiled: CompiledText | None) -> Forest:
        packed = [(number, source) for number, source in enumerate(sources) if _is_packed(source)]
        parts = [self.read_each(each for each in enumerate(sources) if not _is_packed(each[1]))]
        for first in range(0, len(packed), _TREES_PER_PAUSE):
            tile = dict(packed[first : first + _TREES_PER_PAUSE])
            parts.append(Forest.of(self._read_packed(tile), self.scope.labels))
            checkpoint()
        return Forest.joined(parts)

    def _read_packed(self, sources: Mapping[int, Any]) -> dict[int, Tree | TreeError]:
        outcomes: dict[int, Tree | TreeError] = {}
        codes, constants = dict[int, Ints](), dict[int, Floats]()
        for number, source in sources.items():
            try:
                codes[number], constants[number] = self._read_arrays(source)
            except TreeError as error:
                outcomes[number] = error
        counts = list(map(len, constants.values()))
        problems = self._problems(*_joined(codes), counts) if codes else []
        for number, problem in zip(list(codes), problems, strict=True):
            if problem:
                outcomes[number] = TreeError("syntax", problem)
                del codes[number], constants[number]
        if codes:
            trees = self._unpack(*_joined(codes), np.concatenate(list(constants.values())))
            outcomes.update(zip(codes, trees, strict=True))
        return outcomes

    def _read_arrays(self, source: dict[str, Any]) -> tuple[Ints, Floats]:
        constants = source.get("constants", [])
        try:
            if source.keys() <= {"codes", "constants"} and None not in constants:
                codes = np.frombuffer(array("q", source["codes"]), dtype=np.int64)
                values = np.array(constants, dtype=np.float64)
                if len(codes) and values.ndim == 1:
                    if len(values) and not self._HAS_CONSTANTS:
                        raise TreeError("syntax", "A packed decision tree has no `constants`.")
                    return codes, values
        except (TypeError, ValueError, OverflowError):
            pass
        problem = "A packed tree has whole-number `codes`, and a list of `constants`."
        raise TreeError("syntax", problem)

    def _problems(self, codes: Ints, offsets: Ints, constant_counts: list[int]) -> list[str]:
        """Says what is wrong with each tree, if anything."""
        firsts, unknown = offsets[:-1], (codes < NEXT_CONSTANT) | (codes >= len(self._nodes) - 1)
        arities = self._nodes["arity"][np.where(unknown, NEXT_CONSTANT, codes)]
        miscounted = np.add.reduceat(codes == NEXT_CONSTANT, firsts) != constant_counts
        problems = {
            "A code is neither -1 nor the index of a symbol.": np.add.reduceat(unknown, firsts) > 0,
            "The codes do not make exactly one tree in prefix order.": malformed(arities, offsets),
            "`constants` must have one number for each code of -1.": miscounted,
        }
        return np.select(list(problems.values()), list(problems), "").tolist()


class PackedFormulas(_PackedNotation):
    def __init__(self, scope: Scope, symbols: Sequence[object]) -> None:
        super().__init__(scope)
        nodes = read_numbered("symbol", enumerate(symbols), self.read_node)
        meanings = [*(symbol for symbol, _ in nodes), constant_symbol(None, 0.0)]
        self._nodes, self._is_typed = records_of(meanings), any(map(needs_types, meanings))
        self._nodes["arity"][:-1] = [min(arity, 2**31 - 1) for _, arity in nodes]
        # Each symbol gets a label, so that a node's label tells its code.
        labels = ["" if each.label is None else each.label for each in meanings]
        self._first_label = scope.labels.extend(labels, [each.value for each in meanings])
        self._nodes["label"] = self._first_label + np.arange(len(meanings))
        self._nodes["label"][self._nodes["op"] == CONSTANT] = ABSENT

    def _unpack(self, codes: Ints, offsets: Ints, constants: Floats) -> list[Tree]:
        prefix = self._nodes.take(codes)
        prefix["value"][codes == NEXT_CONSTANT] = constants
        postfix = in_postfix_order(prefix, offsets)
        trees = [postfix[first:stop] for first, stop in pairwise(offsets.tolist())]
        for nodes in trees if self._is_typed else ():
            infer_types(nodes)
        return [Tree(nodes, self.scope.labels) for nodes in trees]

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


class PackedDecisions(_PackedNotation):
    """Reads decision trees, whose symbols are decision nodes and which share their classes."""

    _HAS_CONSTANTS = False

    def __init__(self, scope: Scope, symbols: Sequence[Any], classes: object = None) -> None:
        super().__init__(scope)
        self._symbols, tests = symbols, list[float]()
        self._classes = None if classes is None else read_labels(classes, "classes")
        codes = {canonical(label): code for code, label in enumerate(self._classes or ())}

        def read_symbol(node: Any) -> tuple[float, ...]:
            split = decision_trees.read_split(node)
            value = decision_trees.read_value(node["value"], codes)
            if "count" in node or "shares" in node:
                raise TreeError("syntax", "a symbol has no `count` and no `shares`.")
            op, column, own, _ = decision_trees.bind(split, scope)
            tests.extend(own)
            return op, len(own), 0, 0, column, split.missing if split else 0, value, 0, np.nan

        records = read_numbered("symbol", enumerate(symbols), read_symbol)
        self._nodes = np.array([*records, (0,) * 9], dtype=DECISION_NODE)
        self._tests, self._first_test = np.array(tests, float), offsets_of(self._nodes["arity"])

    def _unpack(self, codes: Ints, offsets: Ints, constants: Floats) -> Sequence[Tree]:
        nodes = in_postfix_order(self._nodes.take(codes), offsets)
        batch = Batch(nodes, offsets, np.arange(len(offsets) - 1))
        symbols, links = codes[offsets[batch.tree] + nodes["origin"]], batch.links
        firsts = self._first_test[symbols[links.parent[links.children]]]
        nodes["branch"][links.children] = self._tests[firsts + links.slot[links.children]]
        values, trees = self._nodes["value"][codes], []
        for first, stop in pairwise(offsets.tolist()):
            splits = _LazySplits(codes[first:stop], self._symbols, self.scope)
            model = DecisionModel(splits, values[first:stop], self._classes, None, None, {})
            trees.append(DecisionTree(nodes[first:stop], model=model))
        return trees


class _LazySplits(UserList[Split | None]):
    """A packed tree's splits, which are needed to write it but not to score it."""

    def __init__(self, codes: Ints, symbols: Sequence[Any], scope: Scope) -> None:
        self._codes, self._symbols, self._scope = codes, symbols, scope

    @cached_property
    def data(self) -> Sequence[Split | None]:  # type: ignore[override]
        nodes = [self._symbols[code] | {"value": 0} for code in self._codes.tolist()]
        return decision_trees.read_decisions({"nodes": nodes}, self._scope).model.splits


def are_decisions(symbols: Sequence[object] | None) -> bool:
    return bool(symbols and isinstance(symbols[0], dict) and "value" in symbols[0])


def _is_packed(source: object) -> bool:
    return isinstance(source, dict) and "codes" in source


def _joined(codes: dict[int, Ints]) -> tuple[Ints, Ints]:
    trees = list(codes.values())
    return np.concatenate(trees), offsets_of(np.array(list(map(len, trees))))


def malformed(arities: Ints, offsets: Ints) -> Bools:
    """Says of each run of nodes in prefix order whether it fails to make exactly one tree."""
    # The operands still to come must reach 0 at a tree's last node, and only there.
    firsts, totals = offsets[:-1], offsets_of(arities - 1)
    complete = 1 + totals[1:] - np.repeat(totals[firsts], np.diff(offsets)) == 0
    return (np.add.reduceat(complete, firsts) != 1) | ~complete[offsets[1:] - 1]


def in_postfix_order(prefix: Records, offsets: Ints) -> Records:
    """Reorders the nodes of many trees at once, and fills in their sizes and origins."""
    # Read backwards, they are mirrored trees in postfix order. On a stack, such a subtree ends at
    # the height at which its first leaf was pushed.
    arities, lengths, position = prefix["arity"][::-1], np.diff(offsets), np.arange(len(prefix))
    order = stable_order(np.cumsum(1 - arities) - np.repeat(np.arange(len(lengths)), lengths[::-1]))
    latest_leaf = np.maximum.accumulate(np.where(arities[order] == 0, position, 0))
    sizes, postfix = np.empty_like(order), np.empty_like(order)
    sizes[order] = order - order[latest_leaf] + 1
    prefix["size"], prefix["origin"] = sizes[::-1], position - np.repeat(offsets[:-1], lengths)
    postfix[position + (sizes - 1 - depths(sizes))[::-1]] = position
    return prefix.take(postfix)
