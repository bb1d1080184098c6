"""Assembles a tree from symbols in postfix order. Every dialect's reader ends here."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.trees.arrays import Records
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.operators import (
    CODES,
    CONSTANT,
    OWN,
    TABLE,
    VARIABLE,
    Meaning,
    Operator,
    Protection,
)
from permprune_core.trees.tree import NODE, Labels, Tree, prefix_positions


@dataclass(frozen=True, eq=False, slots=True)
class Symbol:
    """What one name or number in a tree stands for."""

    label: str | int | None  # None for a constant that came as a number, not as text
    operator: Operator
    record: bytes  # a NODE, but for the fields that depend on its place
    doubt: Doubt | None = None  # a warning for every tree that uses it
    overloads: Mapping[int, "Symbol"] | None = None  # what the name means at another arity
    column: int | None = None  # of a variable
    protection: Protection | None = None
    value: float = 0.0  # of a constant

    def number_in(self, labels: Labels) -> int:
        return labels.number(self.label, self.value)


_PACKING = struct.Struct("=" + "".join(NODE[name].char for name in NODE.names or ()))


def _record(
    op: int, value: float = 0, threshold: float = 0, column: int = 0, boolean: bool = False
) -> bytes:
    return _PACKING.pack(op, boolean, 0, 0, 0, 0, column, value, threshold)


def constant_symbol(label: str | None, value: float) -> Symbol:
    record = _record(CONSTANT, value, boolean=isinstance(value, bool))
    return Symbol(label, TABLE[CONSTANT], record, value=float(value))


def variable_symbol(label: str | int, column: int, doubt: Doubt | None = None) -> Symbol:
    return Symbol(label, TABLE[VARIABLE], _record(VARIABLE, column=column), doubt, column=column)


def function_symbol(
    label: str, meaning: Meaning, overloads: Mapping[int, Symbol] | None = None
) -> Symbol:
    operator, protection = meaning.operator, meaning.protection
    fallback, threshold = (protection.fallback, protection.threshold) if protection else (0, 0)
    record = _record(CODES[operator.name], fallback, threshold, boolean=operator.boolean)
    return Symbol(label, operator, record, overloads=overloads, protection=protection)


def own_symbol(label: str, arity: int, number: int) -> Symbol:
    """A call to function `number` of the batch's `own_functions`."""
    return Symbol(label, replace(TABLE[OWN], arity=arity), _record(OWN, column=number))


def records_of(symbols: Sequence[Symbol]) -> Records:
    return np.frombuffer(bytearray().join([symbol.record for symbol in symbols]), dtype=NODE)


def at_arity(symbol: Symbol, operands: int) -> Symbol:
    """What the name means with this many operands."""
    if operands != symbol.operator.arity:
        symbol = (symbol.overloads or {}).get(operands, symbol)
        check_arity(symbol, operands)
    return symbol


class Builder:
    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._symbols: list[Symbol] = []
        self._arities: list[int] = []
        self._sizes: list[int] = []
        self._starts: list[int] = []  # of the subtrees that have no parent yet

    def leaf(self, symbol: Symbol) -> None:
        self._starts.append(len(self._symbols))
        self._symbols.append(symbol)
        self._arities.append(0)
        self._sizes.append(1)

    def call(self, symbol: Symbol, operands: int) -> None:
        """Make a node of the last `operands` subtrees."""
        symbol = at_arity(symbol, operands)
        if operands > 1:
            del self._starts[1 - operands :]
        self._symbols.append(symbol)
        self._arities.append(operands)
        self._sizes.append(len(self._symbols) - self._starts[-1])

    def finish(self, types: Sequence[int] | None = None) -> Tree:
        """`types` gives each node's type, in prefix order, for a model that declares them."""
        nodes, origins = records_of(self._symbols), prefix_positions(np.array(self._sizes))
        nodes["arity"], nodes["size"], nodes["origin"] = self._arities, self._sizes, origins
        labels = {each: each.number_in(self._labels) for each in dict.fromkeys(self._symbols)}
        nodes["label"] = [labels[symbol] for symbol in self._symbols]
        if types is not None:
            nodes["type"] = np.array(types)[origins]
        elif any(map(needs_types, labels)):
            infer_types(nodes)
        return Tree(nodes, self._labels, [symbol.doubt for symbol in labels if symbol.doubt])


def build_from_prefix(
    symbols: Sequence[tuple[Symbol, int]], labels: Labels, types: Sequence[int] | None = None
) -> Tree:
    """From each node's symbol and arity, in prefix order."""
    builder = Builder(labels)
    for number in postfix_order([arity for _, arity in symbols]):
        symbol, arity = symbols[number]
        if arity:
            builder.call(symbol, arity)
        else:
            builder.leaf(symbol)
    return builder.finish(types)


def postfix_order(arities: Sequence[int]) -> list[int]:
    """The prefix positions in postfix order. The nodes must make exactly one tree."""
    order: list[int] = []
    unfinished: list[int] = []
    lacking = [1]  # operands still to come; the first cell stands for the root
    for number, arity in enumerate(arities):
        if lacking == [0]:
            raise TreeError("syntax", "the tree is complete before this node.").at(f"node {number}")
        lacking[-1] -= 1
        unfinished.append(number)
        lacking.append(arity)
        while unfinished and not lacking[-1]:
            lacking.pop()
            order.append(unfinished.pop())
    if unfinished:
        error = TreeError("wrong_arity", f"{lacking[-1]} of its arguments are missing.")
        raise error.at(f"node {unfinished[-1]}")
    if not order:
        raise TreeError("syntax", "The tree has no nodes.")
    return order


def check_arity(symbol: Symbol, operands: int) -> None:
    operator = symbol.operator
    if not operator.takes(operands):
        wanted = f"{operator.arity} or more" if operator.variadic else str(operator.arity)
        if operator.name == "piecewise":
            wanted = "an even number of"
        noun = "argument" if wanted == "1" else "arguments"
        raise TreeError(
            "wrong_arity", f"{quoted(symbol.label)} takes {wanted} {noun}, not {operands}."
        )


# Which operands of a conditional are conditions, and which are its possible results.
_CONDITIONALS = {
    "if_then_else": (slice(0, 1), slice(1, None)),
    "piecewise": (slice(1, None, 2), slice(0, None, 2)),
}


def needs_types(symbol: Symbol) -> bool:
    return symbol.operator.logical or symbol.operator.name in _CONDITIONALS


def infer_types(nodes: Records) -> None:
    """Text does not show that a variable or a conditional is Boolean, but its place does."""
    operators = [TABLE[op] for op in nodes["op"].tolist()]
    boolean, values = nodes["type"], nodes["value"].tolist()
    operands: list[list[int]] = []
    waiting: list[int] = []
    for node, arity in enumerate(nodes["arity"].tolist()):
        operands.append(waiting[len(waiting) - arity :])
        waiting[len(waiting) - arity :] = [node]
        if parts := _CONDITIONALS.get(operators[node].name):
            boolean[node] = boolean[operands[node][parts[1]]].any()

    for node in reversed(range(len(nodes))):
        read_as_boolean = operands[node] if operators[node].logical else []
        if parts := _CONDITIONALS.get(operators[node].name):
            read_as_boolean = operands[node] if boolean[node] else operands[node][parts[0]]
        for operand in read_as_boolean:
            name = operators[operand].name
            is_flag = name == "constant" and values[operand] in (0, 1)
            if is_flag or name == "variable" or name in _CONDITIONALS:
                boolean[operand] = True
