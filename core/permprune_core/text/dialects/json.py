"""Our own lossless, versioned form: a flat list of nodes in prefix order.

A node's index in the list is its number in `edits`, and a deep tree needs no deep nesting.
"""

from typing import Any

from permprune_core.text.builder import (
    Symbol,
    build_from_prefix,
    check_arity,
    constant_symbol,
    function_symbol,
)
from permprune_core.text.dialect import Dialect, Notation, Scope
from permprune_core.text.dialects.decision_trees import (
    json_number,
    read_decisions,
    read_number,
    write_decisions,
)
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CONSTANT, FUNCTIONS, OWN, TABLE, VARIABLE, meaning_of
from permprune_core.trees.tree import ABSENT, BOOLEAN, Tree, prefix_order

VERSION = 1


class JsonNotation(Notation):
    def read(self, source: object) -> Tree:
        document = _checked(source)
        first = document["nodes"][0]
        if "classes" in document or (isinstance(first, dict) and "value" in first):
            return read_decisions(document, self.scope)
        symbols = []
        for number, node in enumerate(document["nodes"]):
            try:
                symbols.append(self.symbol(node))
            except TreeError as error:
                raise error.at(f"node {number}") from None
        return build_from_prefix(symbols, self.scope.labels)

    def write(self, tree: Tree) -> dict[str, Any]:
        return to_json(tree, self.scope, as_sent=tree.labels is self.scope.labels)

    def symbol(self, node: object) -> tuple[Symbol, int]:
        if isinstance(node, dict):
            if node.keys() == {"constant"}:
                value = node["constant"]
                return constant_symbol(
                    None, value if isinstance(value, bool) else read_number(value)
                ), 0
            if node.keys() == {"variable"}:
                return self.scope.column(node["variable"]), 0
            if "op" in node and node.keys() <= {"op", "arity", "threshold", "fallback"}:
                return self._operator(node)
        raise TreeError(
            "syntax",
            "a node is an object with `constant`, or `variable`, or `op` and optionally "
            "`arity`, `threshold` and `fallback`.",
        )

    def _operator(self, node: dict[str, Any]) -> tuple[Symbol, int]:
        if not isinstance(node["op"], str):
            raise TreeError("syntax", "`op` is an operator's name.")
        symbol = self.scope.function(node["op"])
        if rule := {
            key: read_number(node[key]) for key in ("threshold", "fallback") if key in node
        }:
            try:
                symbol = function_symbol(node["op"], meaning_of(symbol.operator.name, **rule))
            except ValueError as error:
                raise TreeError("syntax", f"{error}.") from None
        arity = node.get("arity", symbol.operator.arity)
        if type(arity) is not int:
            raise TreeError("syntax", "`arity` is a whole number.")
        check_arity(symbol, arity)
        return symbol, arity


def to_json(tree: Tree, scope: Scope, as_sent: bool = False) -> dict[str, Any]:
    """`as_sent` keeps the names of variables, which only the tree's own dialect binds."""
    if isinstance(tree, DecisionTree):
        return {"version": VERSION, **write_decisions(tree)}
    fields = ["op", "type", "arity", "label", "column", "value", "threshold"]
    prefix, nodes = tree.nodes.take(prefix_order(tree.nodes)), []
    for op, kind, arity, label, column, value, threshold in prefix[fields].tolist():
        if op == CONSTANT:
            node: dict[str, Any] = {
                "constant": bool(value) if kind == BOOLEAN else json_number(value)
            }
        elif op == VARIABLE:
            spelt = as_sent and label != ABSENT
            node = {"variable": scope.labels.texts[label] if spelt else scope.column_label(column)}
        elif op == OWN:
            node = {"op": scope.labels.texts[label]}
        else:
            node = {"op": TABLE[op].name}
            if arity != TABLE[op].arity:
                node["arity"] = arity
            if TABLE[op].protection:
                node |= {"threshold": json_number(threshold), "fallback": json_number(value)}
        nodes.append(node)
    return {"version": VERSION, "nodes": nodes}


def _checked(source: object) -> dict[str, Any]:
    if isinstance(source, dict) and source.get("version", VERSION) != VERSION:
        message = f"This release reads json trees of version {VERSION}, not "
        raise TreeError("unsupported_version", f"{message}{quoted(source['version'])}.")
    if (
        isinstance(source, dict)
        and source.keys() - {"classes"} == {"version", "nodes"}
        and isinstance(source["nodes"], list)
        and source["nodes"]
    ):
        return source
    raise TreeError(
        "syntax", "A json tree is an object with `version` and a list of one or more `nodes`."
    )


JSON = Dialect(
    "json",
    JsonNotation,
    functions={name: name for name in FUNCTIONS},
    arithmetic=("add", "sub", "mul", "div"),
)
