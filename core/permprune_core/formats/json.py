"""Our own lossless, versioned form: a flat list of nodes in prefix order.

A node's index in the list is its number in `edits`, and a deep tree needs no deep nesting.
"""

import math
import sys
from typing import Any

from permprune_core.formats.builder import (
    Builder,
    Parsed,
    Symbol,
    check_arity,
    constant_symbol,
    function_symbol,
    variable_symbol,
)
from permprune_core.formats.dialect import Dialect, Scope
from permprune_core.formats.errors import TreeError, quoted
from permprune_core.operators import CONSTANT, FUNCTIONS, TABLE, VARIABLE, meaning_of
from permprune_core.tree import Tree

VERSION = 1
_NOT_FINITE = ("inf", "-inf", "nan")  # strict JSON has no such numbers


class _Notation:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def read(self, source: object) -> Parsed:
        builder = Builder()
        unfinished: list[tuple[Symbol, int, int]] = []  # with its arity and its node number
        lacking = [1]  # operands still to come; the first cell stands for the root
        for number, node in enumerate(_node_list(source)):
            try:
                if lacking == [0]:
                    raise TreeError("syntax", "the tree is complete before this node.")
                symbol, arity = self._symbol(node)
            except TreeError as error:
                raise error.at(f"node {number}") from None
            lacking[-1] -= 1
            if arity:
                unfinished.append((symbol, arity, number))
                lacking.append(arity)
                continue
            builder.leaf(symbol)
            while unfinished and not lacking[-1]:
                lacking.pop()
                builder.call(*unfinished.pop()[:2])
        if unfinished:
            symbol, _, number = unfinished[-1]
            message = f"{quoted(symbol.label)} lacks {lacking[-1]} of its arguments."
            raise TreeError("wrong_arity", message).at(f"node {number}")
        return builder.finish()

    def write(self, tree: Tree) -> dict[str, Any]:
        nodes = []
        in_prefix_order = tree.nodes.take(tree.nodes["origin"].argsort()).tolist()
        for value, threshold, op, arity, _, boolean, _, origin in in_prefix_order:
            if op == CONSTANT:
                node: dict[str, Any] = {"constant": bool(value) if boolean else _stored(value)}
            elif op == VARIABLE:
                node = {"variable": tree.labels[origin]}
            else:
                node = {"op": TABLE[op].name}
                if arity != TABLE[op].arity:
                    node["arity"] = arity
                if TABLE[op].protection:
                    node |= {"threshold": _stored(threshold), "fallback": _stored(value)}
            nodes.append(node)
        return {"version": VERSION, "nodes": nodes}

    def _symbol(self, node: object) -> tuple[Symbol, int]:
        if isinstance(node, dict):
            if node.keys() == {"constant"}:
                value = node["constant"]
                return constant_symbol("", value if isinstance(value, bool) else _number(value)), 0
            if node.keys() == {"variable"}:
                return self._variable(node["variable"]), 0
            if "op" in node and node.keys() <= {"op", "arity", "threshold", "fallback"}:
                return self._operator(node)
        raise TreeError(
            "syntax",
            "a node is an object with `constant`, or `variable`, or `op` and optionally "
            "`arity`, `threshold` and `fallback`.",
        )

    def _variable(self, name: object) -> Symbol:
        if isinstance(name, str):
            return self._scope.terminal(name.strip())
        if type(name) is not int:
            raise TreeError("syntax", "`variable` is a column's name or its index.")
        if not 0 <= name < self._scope.width:
            raise self._scope.missing_column(name)
        return variable_symbol(name, name)

    def _operator(self, node: dict[str, Any]) -> tuple[Symbol, int]:
        if not isinstance(node["op"], str):
            raise TreeError("syntax", "`op` is an operator's name.")
        symbol = self._scope.function(node["op"])
        if rule := {key: _number(node[key]) for key in ("threshold", "fallback") if key in node}:
            try:
                symbol = function_symbol(node["op"], meaning_of(symbol.operator.name, **rule))
            except ValueError as error:
                raise TreeError("syntax", f"{error}.") from None
        arity = node.get("arity", symbol.operator.arity)
        if type(arity) is not int:
            raise TreeError("syntax", "`arity` is a whole number.")
        check_arity(symbol, arity)
        return symbol, arity


def _node_list(source: object) -> list[object]:
    if isinstance(source, dict) and source.get("version", VERSION) != VERSION:
        message = f"This release reads json trees of version {VERSION}, not "
        raise TreeError("unsupported_version", f"{message}{quoted(source['version'])}.")
    if isinstance(source, dict) and source.keys() == {"version", "nodes"}:
        nodes = source["nodes"]
        if isinstance(nodes, list) and nodes:
            return nodes
    raise TreeError(
        "syntax", "A json tree is an object with `version` and a list of one or more `nodes`."
    )


def _number(value: object) -> float:
    if isinstance(value, float) or (isinstance(value, str) and value in _NOT_FINITE):
        return float(value)
    if type(value) is int and abs(value) <= sys.float_info.max:
        return float(value)
    raise TreeError("syntax", f"expected a number, but found {quoted(value)}.")


def _stored(value: float) -> float | str:
    return value if math.isfinite(value) else repr(value)


DIALECT = Dialect("json", _Notation, functions={name: name for name in FUNCTIONS})
