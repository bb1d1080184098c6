"""Our own lossless, versioned form: a flat list of nodes in prefix order.

A node's index in the list is its number in `edits`, and a deep tree needs no deep nesting.
"""

from typing import Any

from permprune_core.text import builder
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import decision_trees
from permprune_core.text.dialects.decision_trees import json_number, read_number, read_numbered
from permprune_core.text.names import unquoted
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CONSTANT, OWN, TABLE, VARIABLE, meaning_of
from permprune_core.trees.tree import ABSENT, BOOLEAN, LABEL, Tree, prefix_order

VERSION = 1


class JsonNotation(Notation):
    def read(self, source: object) -> Tree:
        document = source if isinstance(source, dict) else {}
        if (version := document.get("version", VERSION)) != VERSION:
            problem = f"This release reads json trees of version {VERSION}, not {quoted(version)}."
            raise TreeError("unsupported_version", problem)
        nodes, keys = document.get("nodes"), document.keys() - {"classes"}
        if keys != {"version", "nodes"} or not isinstance(nodes, list) or not nodes:
            problem = "A json tree is an object with `version` and a list of one or more `nodes`."
            raise TreeError("syntax", problem)
        if "classes" in document or (isinstance(nodes[0], dict) and "value" in nodes[0]):
            return decision_trees.read_decisions(document, self.scope)
        prefix = read_numbered("node", enumerate(nodes), self.read_node)
        return builder.build_from_prefix(prefix, self.scope.labels)

    def read_node(self, node: object) -> builder.SymbolNode:
        match node:
            case {"constant": value, **others} if not others:
                value = value if isinstance(value, bool) else read_number(value)
                return builder.constant_symbol(None, value), 0
            case {"label": str(text), **others} if not others:
                return builder.literal_symbol(text), 0
            case {"variable": name, **others} if not others:
                return self.scope.column(name), 0
            case {"op": name, **others} if others.keys() <= {"arity", "threshold", "fallback"}:
                return self._read_operator(name, others)
        raise TreeError(
            "syntax",
            "a node is an object with `constant`, `label` or `variable`, or with `op` and "
            "optionally `arity`, `threshold` and `fallback`.",
        )

    def _read_operator(self, name: object, fields: dict[Any, Any]) -> builder.SymbolNode:
        if not isinstance(name, str):
            raise TreeError("syntax", "`op` is an operator's name.")
        symbol = self.scope.function(name)
        if rule := {k: read_number(fields[k]) for k in ("threshold", "fallback") if k in fields}:
            try:
                symbol = builder.function_symbol(name, meaning_of(symbol.operator.name, **rule))
            except ValueError as error:
                raise TreeError("syntax", f"{error}.") from None
        if type(arity := fields.get("arity", symbol.operator.arity)) is not int:
            raise TreeError("syntax", "`arity` is a whole number.")
        return builder.at_arity(symbol, arity), arity

    def write(self, tree: Tree) -> dict[str, Any]:
        return to_json(tree, self.scope, as_sent=tree.labels is self.scope.labels)


def to_json(tree: Tree, scope: Scope, as_sent: bool = False) -> dict[str, Any]:
    """Writes a tree. `as_sent` keeps the names of variables, which only its own dialect binds."""
    if isinstance(tree, DecisionTree):
        return {"version": VERSION, **decision_trees.write_decisions(tree)}
    prefix = tree.nodes.take(prefix_order(tree.nodes)).tolist()
    return {"version": VERSION, "nodes": [json_node(each, scope, as_sent) for each in prefix]}


def json_node(record: tuple[Any, ...], scope: Scope, as_sent: bool = False) -> dict[str, Any]:
    """Writes one node of a formula."""
    op, kind, arity, _, _, label, column, value, threshold = record
    if op == CONSTANT and kind == LABEL:
        return {"label": unquoted(str(scope.labels.texts[label]), ())}
    if op == CONSTANT:
        return {"constant": bool(value) if kind == BOOLEAN else json_number(value)}
    if op == VARIABLE:
        is_spelt = as_sent and label != ABSENT
        return {"variable": scope.labels.texts[label] if is_spelt else scope.column_label(column)}
    operator = TABLE[op]
    node: dict[str, Any] = {"op": scope.labels.texts[label] if op == OWN else operator.name}
    if arity != operator.arity and op != OWN:
        node["arity"] = arity
    if operator.protection:
        node |= {"threshold": json_number(threshold), "fallback": json_number(value)}
    return node
