"""Decision trees in the packed form. Their symbols are decision nodes, and they share `classes`."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.decision_nodes import bind
from permprune_core.text.dialects.json_decisions import read_decisions, read_split, read_value
from permprune_core.text.dialects.json_numbers import read_labels
from permprune_core.text.dialects.packed import PackedNotation
from permprune_core.text.dialects.packed_codes import Packed, arrays_of, in_postfix_order, joined
from permprune_core.trees.arrays import Ints, offsets_of
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import TreeError
from permprune_core.trees.labels import canonical
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import DECISION_NODE, Batch, Tree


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
